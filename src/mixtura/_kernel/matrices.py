"""Linear algebra on stacks of small matrices, where a call to LAPACK costs more than its work.

Cholesky and Jacobi also keep their accuracy when the columns' units differ by many orders.
"""

import math

import numpy as np

from mixtura._arrays import Flags, Floats, Stack
from mixtura._kernel.compiler import compiled, inlined, stage
from mixtura._kernel.vector import keep_loops_rolled

# A direction with less than this share of its columns' variances is lost in rounding.
RELATIVE_FLOOR = 1e-12


@stage
def cholesky(A: Stack, k: int, less: Floats, L: Stack) -> bool:
    """Factor A[k] − diag(less) into L[k], and say whether that is positive definite."""
    keep_loops_rolled()
    _, height, d = A.shape
    for i in range(d):
        row = min(i, height - 1)
        for j in range(i if height == 1 else 0, i + 1):
            rest = A[k, row, j]
            for p in range(min(j, row)):
                rest -= L[k, i, p] * L[k, j, p]
            if j < i:
                L[k, i, j], L[k, j, i] = rest / L[k, j, j], 0
            elif math.inf > rest > less[i]:
                L[k, row, i] = math.sqrt(rest - less[i])
            else:
                return False
    return True


@compiled
def whiten_into(covariances: Stack, zero: Floats, W: Stack, log_determinants: Floats) -> None:
    keep_loops_rolled()
    K, height, d = W.shape
    for k in range(K):
        log_determinants[k] = 0 if cholesky(covariances, k, zero, W) else math.nan
        for i in range(d):  # Invert the triangle in place, row by row.
            row = min(i, height - 1)
            log_determinants[k] += 2 * math.log(W[k, row, i])
            W[k, row, i] = 1 / W[k, row, i]
            for p in range(row):
                factor, W[k, i, p] = -W[k, i, p] * W[k, i, i], 0
                for j in range(p + 1):
                    W[k, i, j] += factor * W[k, p, j]


def whiten(covariances: Stack) -> tuple[Stack, Floats]:
    """Lower triangular W with Wᵀ W = Σ⁻¹, and log |Σ|, which is NaN unless Σ is positive."""
    W, log_determinants = np.empty(covariances.shape), np.empty(len(covariances))
    whiten_into(covariances, np.zeros(covariances.shape[2]), W, log_determinants)
    return W, log_determinants


@compiled
def _find_below(covariances: Stack, floor: Floats, less: Floats, L: Stack, below: Flags) -> bool:
    keep_loops_rolled()
    K, height, d = covariances.shape
    found = False
    for k in range(K):
        for j in range(d):
            less[j] = floor[j] + RELATIVE_FLOOR * covariances[k, min(j, height - 1), j]
        below[k] = not cholesky(covariances, k, less, L)
        found |= below[k]
    return found


def below_floor(covariances: Stack, floor: Floats) -> Flags | None:
    """Which matrices are under diag(floor) in some direction; None if none is."""
    below = np.empty(len(covariances), np.bool_)
    space = np.empty(len(floor)), np.empty(covariances.shape)
    return below if _find_below(covariances, floor, *space, below) else None


@inlined
def rotate_columns(A: Stack, k: int, p: int, q: int, cos: float, sin: float) -> None:
    for i in range(A.shape[1]):
        a, b = A[k, i, p], A[k, i, q]
        A[k, i, p], A[k, i, q] = cos * a + sin * b, cos * b - sin * a


@inlined
def rotate_symmetric(A: Stack, k: int, p: int, q: int, cos: float, sin: float) -> None:
    """A[k] ← Rᵀ A[k] R, for a rotation R in the plane of axes p and q."""
    rotate_columns(A, k, p, q, cos, sin)
    for i in range(A.shape[1]):
        a, b = A[k, p, i], A[k, q, i]
        A[k, p, i], A[k, q, i] = cos * a + sin * b, cos * b - sin * a


@compiled
def _diagonalise(A: Stack, axes: Stack, variances: Stack) -> None:
    """Jacobi's method, then a selection sort."""
    keep_loops_rolled()
    K, d, _ = A.shape
    for k in range(K):
        for i in range(d):
            axes[k, i, i] = 1
        for _ in range(40):
            settled = True
            for q in range(d):
                for p in range(q):
                    if A[k, p, q] ** 2 > 1e-26 * abs(A[k, p, p] * A[k, q, q]):
                        settled = False
                        ratio = (A[k, p, p] - A[k, q, q]) / (2 * A[k, p, q])
                        tan = math.copysign(1, ratio) / (abs(ratio) + math.sqrt(1 + ratio**2))
                        cos = 1 / math.sqrt(1 + tan**2)
                        rotate_symmetric(A, k, p, q, cos, tan * cos)
                        rotate_columns(axes, k, p, q, cos, tan * cos)
                        A[k, p, q] = A[k, q, p] = 0
            if settled:
                break
        for p in range(d):
            for q in range(p + 1, d):
                if A[k, q, q] > A[k, p, p]:
                    A[k, p, p], A[k, q, q] = A[k, q, q], A[k, p, p]
                    rotate_columns(axes, k, p, q, 0.0, 1.0)
            variances[k, 0, p] = A[k, p, p]


def principal_axes(matrices: Stack) -> tuple[Stack, Stack]:
    """Eigenvectors in columns, and eigenvalues as diagonal matrices, largest first."""
    K, d, _ = matrices.shape
    axes, variances = np.zeros((K, d, d)), np.empty((K, 1, d))
    _diagonalise(matrices.copy(), axes, variances)
    return axes, variances
