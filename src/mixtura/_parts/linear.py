"""Log densities that are linear in some terms t(x), whose statistics are the averages of t(x).

A pass is then two matrix products. Terms are (T, terms, n), and are zero where a cell is missing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers

# Stands in for a share of zero, which is divided by and taken the logarithm of.
TINY_SHARE = 1e-12
# A probability of zero would stay zero under EM. So a partition's shares are moved this far
# towards even ones.
SOFTENING = 0.15
_MOST_LEVELS_AS_TERMS = 24  # For each column. With more, a sparse product is faster.


def product(left: Floats, right: Floats) -> Floats:
    """left @ right. Candidates that share their table share one call to BLAS."""
    if len(right) > 1:
        return left @ right
    return (left.reshape(-1, left.shape[2]) @ right[0]).reshape(*left.shape[:2], -1)


def combined(coefficients: list[Floats], terms: Floats) -> Floats:
    """(B, K, n): the terms, times their (B, K, columns) coefficients, in the same order.

    One more term follows those: the part of the log density that no parameter touches.
    """
    ones = np.ones((*coefficients[0].shape[:2], 1))
    return product(np.concatenate([*coefficients, ones], axis=2), terms)


def averaged(gamma: Floats, terms: Floats, N: Floats, n_kinds: int) -> list[Floats]:
    """1/N_k Σ_n γ_nk t(x_n): a (B, K, columns) array for each kind of term."""
    averages = product(gamma, terms[:, :-1].mT) / N[..., None]
    return list(averages.reshape(*N.shape, n_kinds, -1).transpose(2, 0, 1, 3))


def as_terms(kinds: list[Floats], constant: Floats) -> Floats:
    """From (T, columns, n) arrays."""
    return np.concatenate([*kinds, constant.sum(axis=1, keepdims=True)], axis=1, dtype=np.float64)


class Indicators(NamedTuple):
    """Which of L levels each cell holds, where the levels of all columns are numbered together."""

    places: Integers  # (T, columns, n), with L for a gap.
    terms: Floats | None  # (T, L, n): the same as zeros and ones, if the levels are few.
    sparse: np.ndarray | None = None  # (T,) of sparse (n, L) matrices and their transposes.

    @staticmethod
    def of(places: Integers, L: int) -> "Indicators":
        T, n_columns, n = places.shape
        if _MOST_LEVELS_AS_TERMS * n_columns < L:
            return Indicators(places, None, np.fromiter((_sparse(p, L) for p in places), object, T))
        terms = np.zeros((T, L + 1, n))
        np.put_along_axis(terms, places, 1, axis=1)
        return Indicators(places, terms[:, :L])

    def looked_up(self, values: Floats) -> Floats:
        """(B, K, n): the sum of the (B, K, L) values of each row's levels."""
        if self.terms is not None:
            return product(values, self.terms)
        return self._of_each_table(values, lambda own, pair: pair[0] @ own)

    def shares(self, gamma: Floats, N: Floats, L: int) -> Floats:
        """(B, K, L): the share of each component's rows that hold each level."""
        if self.terms is not None:
            return product(gamma, self.terms.mT) / N[..., None]
        return self._of_each_table(gamma, lambda own, pair: pair[1] @ own) / N[..., None]

    def _of_each_table(self, array: Floats, times: Callable[[Floats, Any], Floats]) -> Floats:
        """A sparse product is fast with the components along the last axis."""
        assert self.sparse is not None
        tables = array.reshape(len(self.sparse), -1, array.shape[2])
        found = [times(own.T, matrix).T for own, matrix in zip(tables, self.sparse, strict=True)]
        return np.array(found, order="C").reshape(*array.shape[:2], -1)


def _sparse(places: Integers, L: int) -> Any:
    from scipy.sparse import csr_array  # It is slow to load.

    is_held = places.T < L
    starts = np.append(0, is_held.sum(axis=1).cumsum())
    matrix = csr_array((np.ones(starts[-1]), places.T[is_held], starts), (len(is_held), L))
    return matrix, matrix.T
