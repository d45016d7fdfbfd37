"""Linear algebra on small matrices, where a call to LAPACK would cost more than its work.

A matrix is (d, d), or (1, d) if it is diagonal.
"""

import math

from mixtura._arrays import Floats
from mixtura._engine.fused.compiler import inlined, stage
from mixtura._engine.fused.vector import keep_loops_rolled


@inlined
def diagonal(A: Floats, j: int) -> float:
    return A[min(j, len(A) - 1), j]


@stage
def clear(A: Floats) -> None:
    keep_loops_rolled()
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            A[i, j] = 0


@stage
def assign(A: Floats, factor: float, B: Floats) -> None:
    """A ← factor × B"""
    keep_loops_rolled()
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            A[i, j] = factor * B[i, j]


@stage
def inner_products(A: Floats, B: Floats, product: Floats) -> None:
    """product ← Aᵀ B"""
    keep_loops_rolled()
    height, d = A.shape
    for i in range(height):
        for j in range(d):
            total = A[0, j] * B[0, j] if height == 1 else 0.0
            for p in range(d if height > 1 else 0):
                total += A[p, i] * B[p, j]
            product[i, j] = total


@stage
def whiten(A: Floats, W: Floats) -> float:
    """Set W to the inverse of A's Cholesky factor. Returns log |A|, or NaN if A is not positive."""
    keep_loops_rolled()
    height, d = A.shape
    log_determinant, product = 0.0, 1.0
    for i in range(d):
        row = min(i, height - 1)
        pivot = A[row, i]
        for j in range(row):  # Row i of the factor is W A[i], and is kept above the diagonal.
            entry = 0.0
            for p in range(j + 1):
                entry += W[j, p] * A[i, p]
            W[j, i], pivot = entry, pivot - entry * entry
        if not 0 < pivot < math.inf:
            return math.nan
        if not 1e-150 < product * pivot < 1e150:  # Take logarithms only when we must.
            log_determinant, product = log_determinant + math.log(product), 1.0
        product *= pivot
        W[row, i] = 1 / math.sqrt(pivot)
        for j in range(row):
            entry = 0.0
            for p in range(j, i):
                entry += W[p, i] * W[p, j]
            W[i, j], W[j, i] = -entry * W[i, i], 0
    return log_determinant + math.log(product)


@inlined
def rotate_columns(A: Floats, p: int, q: int, cos: float, sin: float) -> None:
    """A ← A R, for a rotation R in the plane of the axes p and q."""
    for i in range(len(A)):
        A[i, p], A[i, q] = cos * A[i, p] + sin * A[i, q], cos * A[i, q] - sin * A[i, p]


@inlined
def rotate(A: Floats, p: int, q: int, cos: float, sin: float) -> None:
    """A ← Rᵀ A R"""
    rotate_columns(A, p, q, cos, sin)
    for i in range(len(A)):
        A[p, i], A[q, i] = cos * A[p, i] + sin * A[q, i], cos * A[q, i] - sin * A[p, i]


@stage
def diagonalise(A: Floats, axes: Floats) -> None:
    """By Jacobi's method. The eigenvalues end on the diagonal of A, from the smallest up."""
    keep_loops_rolled()
    d = len(A)
    for i in range(d):
        for j in range(d):
            axes[i, j] = i == j
    for _ in range(40):
        settled = True
        for q in range(d):
            for p in range(q):
                if A[p, q] * A[p, q] > 1e-22 * abs(A[p, p] * A[q, q]):
                    ratio, settled = (A[p, p] - A[q, q]) / (2 * A[p, q]), False
                    tan = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(1 + ratio * ratio))
                    cos = 1 / math.sqrt(1 + tan * tan)
                    rotate(A, p, q, cos, tan * cos)
                    rotate_columns(axes, p, q, cos, tan * cos)
                A[p, q] = A[q, p] = 0
        if settled:
            break
    for p in range(d):
        for q in range(p + 1, d):
            if A[q, q] < A[p, p]:
                A[p, p], A[q, q] = A[q, q], A[p, p]
                rotate_columns(axes, p, q, 0.0, 1.0)


@stage
def add_to_diagonal(A: Floats, values: Floats, weight: float, plus: float) -> None:
    """diag(A) += weight × values + plus"""
    keep_loops_rolled()
    for j in range(A.shape[1]):
        A[min(j, len(A) - 1), j] += weight * values[j] + plus


@stage
def drop_correlations(A: Floats) -> None:
    keep_loops_rolled()
    for i in range(len(A)):
        for j in range(i):
            A[i, j] = A[j, i] = 0


@stage
def add_outer_products(A: Floats, V: Floats, weights: Floats) -> None:
    """A += V diag(weights) Vᵀ"""
    keep_loops_rolled()
    for i in range(len(A)):
        for j in range(i + 1):
            total = A[i, j]
            for p in range(len(A)):
                total += V[i, p] * weights[p] * V[j, p]
            A[i, j] = A[j, i] = total
