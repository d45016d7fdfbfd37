"""Inverse Cholesky factors of many matrices. One that is not positive spoils only its own."""

import numpy as np

from mixtura._arrays import Floats

# Beyond this size, LAPACK's work outweighs the cost of calling it for each matrix. Elimination's
# own calls are shared, so for so many matrices it wins up to twice the size.
_LARGEST_BY_ELIMINATION, _MANY = 10, 32


@np.errstate(all="ignore")
def inverse_cholesky(A: Floats) -> tuple[Floats, Floats]:
    """Lower triangular W with Wᵀ W = A⁻¹, and log |A|, which is finite only if A is positive."""
    d = A.shape[-1]
    largest = _LARGEST_BY_ELIMINATION * (2 if A.size >= _MANY * d * d else 1)
    method = _by_elimination if d <= largest else _by_lapack
    W, log_determinants = method(A.reshape(-1, d, d))
    return W.reshape(A.shape), log_determinants.reshape(A.shape[:-2])


def _by_elimination(A: Floats) -> tuple[Floats, Floats]:
    """Reduce [A | I] to [Lᵀ | L⁻¹], with the matrices along the last axis."""
    n, d, _ = A.shape
    table = np.zeros((d, 2 * d, n))
    table[:, :d] = A.T
    diagonal_of_W = table.reshape(2 * d * d, n)[d :: 2 * d + 1]
    diagonal_of_W[:] = 1
    for j in range(d):
        row = table[j, j + 1 : d + j + 1]
        row /= np.sqrt(table[j, j])
        if j + 1 < d:
            table[j + 1 :, j + 1 : d + j + 1] -= row[: d - j - 1, None] * row
    return table[:, d:].transpose(2, 0, 1).copy(), -2 * np.log(diagonal_of_W).sum(axis=0)


def _by_lapack(A: Floats) -> tuple[Floats, Floats]:
    L = _factors(A)
    return _inverse_of_triangle(L), 2 * np.log(L.diagonal(0, 1, 2)).sum(axis=1)


def _factors(A: Floats) -> Floats:
    """With NaN for a matrix that is not positive. NumPy says only that there is one."""
    try:
        return np.linalg.cholesky(A)
    except np.linalg.LinAlgError:
        if len(A) == 1:
            return np.full(A.shape, np.nan)
        return np.concatenate([*map(_factors, np.array_split(A, 2))])


def _inverse_of_triangle(L: Floats) -> Floats:
    """By halves, so that nearly all of the work is matrix products. NumPy has no such routine."""
    d = L.shape[-1]
    if d <= 16:
        return np.linalg.inv(L.mT).mT  # An upper triangle is solved without exchanging rows.
    W, h = np.zeros(L.shape), d // 2
    W[:, :h, :h], W[:, h:, h:] = map(_inverse_of_triangle, (L[:, :h, :h], L[:, h:, h:]))
    W[:, h:, :h] = -W[:, h:, h:] @ L[:, h:, :h] @ W[:, :h, :h]
    return W
