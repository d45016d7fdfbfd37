"""Linear algebra on small matrices, where a call to LAPACK would cost more than its work.

A matrix is (d, d), or (1, d) if it is diagonal.
"""

import math

from mixtura._arrays import Floats
from mixtura._engine.fused.compiler import inlined, reduction, stage
from mixtura._engine.fused.vector import LANES, keep_loops_rolled, lanes, lanes_of, store

_MOST_STEPS = 30  # Of QR for one eigenvalue, which usually takes two.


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
    if height >= LANES:
        for i in range(height):
            for start in range(0, d, LANES):
                j, totals = min(start, d - LANES), lanes_of(0.0)  # The last lanes may overlap.
                for p in range(d):
                    totals += A[p, i] * lanes(B, p, j)
                store(product, i, j, totals)
        return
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
    p, q = max(p, 0), max(q, 0)  # That spares each index a test of its sign.
    for i in range(len(A)):
        A[i, p], A[i, q] = cos * A[i, p] + sin * A[i, q], cos * A[i, q] - sin * A[i, p]


@inlined
def rotate(A: Floats, first: int, p: int, q: int, cos: float, sin: float) -> None:
    """A ← Rᵀ A R, for a symmetric A whose rows p and q are zero before the first column."""
    p, q = max(p, 0), max(q, 0)
    pp, pq, qq = A[p, p], A[p, q], A[q, q]
    for i in range(max(first, 0), len(A)):
        a, b = cos * A[p, i] + sin * A[q, i], cos * A[q, i] - sin * A[p, i]
        A[p, i] = A[i, p] = a
        A[q, i] = A[i, q] = b
    A[p, p] = cos * cos * pp + 2 * cos * sin * pq + sin * sin * qq
    A[q, q] = sin * sin * pp - 2 * cos * sin * pq + cos * cos * qq
    A[p, q] = A[q, p] = cos * sin * (qq - pp) + (cos * cos - sin * sin) * pq


@inlined
def _length(a: float, b: float) -> float:
    return math.sqrt(a * a + b * b)


@inlined
def _chase(A: Floats, axes: Floats, first: int, last: int) -> None:
    """One implicit QR step on these rows of a tridiagonal matrix, in its lower half."""
    half, below = (A[last - 1, last - 1] - A[last, last]) / 2, A[last, last - 1]
    shift = A[last, last] - below * below / (half + math.copysign(_length(half, below), half))
    x, bulge = A[first, first] - shift, A[first + 1, first]
    for p in range(first, last):
        length, q = _length(x, bulge), p + 1
        cos, sin = (x / length, bulge / length) if length > 1e-150 else (1.0, 0.0)
        if p > first:
            A[p, p - 1] = cos * x + sin * bulge
        change = sin * (A[q, q] - A[p, p]) + 2 * cos * A[q, p]
        A[p, p], A[q, q] = A[p, p] + sin * change, A[q, q] - sin * change
        A[q, p] = x = cos * change - A[q, p]
        if q < last:
            bulge, A[q + 1, q] = sin * A[q + 1, q], cos * A[q + 1, q]
        rotate_columns(axes, p, q, cos, sin)


@stage
def principal_axes(A: Floats, axes: Floats) -> None:
    """Set the eigenvectors, from the shortest axis to the longest.

    Givens rotations make A tridiagonal, and QR steps with Wilkinson's shift diagonal. The diagonal
    ends with each eigenvalue's share of the trace.
    """
    keep_loops_rolled()
    d, trace = len(A), 1e-300
    for i in range(d):
        trace += abs(A[i, i])
        for j in range(d):
            axes[i, j] = i == j
    assign(A, 1 / trace, A)  # So that no square overflows.
    for j in range(d - 2):
        for q in range(j + 2, d):
            length = _length(A[j + 1, j], A[q, j])
            if length > 1e-150 and A[q, j] != 0:
                cos, sin = A[j + 1, j] / length, A[q, j] / length
                rotate(A, j, j + 1, q, cos, sin)
                rotate_columns(axes, j + 1, q, cos, sin)
    for last in range(d - 1, 0, -1):
        for _ in range(_MOST_STEPS):
            first = last
            for p in range(last, 0, -1):
                if not A[p, p - 1] ** 2 > 1e-30 * abs(A[p, p] * A[p - 1, p - 1]) + 1e-130:
                    break
                first = p - 1
            if first == last:
                break
            _chase(A, axes, first, last)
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


@reduction
def add_outer_products(A: Floats, V: Floats, weights: Floats) -> None:
    """A += V diag(weights) Vᵀ"""
    for i in range(len(A)):
        for j in range(i + 1):
            total = A[i, j]
            for p in range(len(A)):
                total += V[i, p] * weights[p] * V[j, p]
            A[i, j] = A[j, i] = total
