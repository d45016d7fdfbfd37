"""Gaussian rows with missing cells.

With Λ = Σ⁻¹, the missing columns M given the observed O have covariance C = (Λ_MM)⁻¹ and mean
μ_M − C Λ_MO (x_O − μ_O). A row completed with that mean has the distance of its observed part,
and |Σ_OO| = |Σ| / |C|. So a pattern of gaps costs the cube of their number, not of d.

X is one table, (d, n). Parameters have any leading axes.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import slices
from mixtura._covariance.floor import Factored
from mixtura._covariance.forms import Dense, Diagonal, Matrices
from mixtura._parts.normal import LOG_2PI, Moments, Normal

_MOST_ENTRIES = 1 << 20


class Conditional(NamedTuple):
    """For r rows that each lack m cells, the distribution of those given the others."""

    rows: Integers  # (r,)
    columns: Integers  # (r, m)
    means: Floats  # (…, r, m)
    covariances: Floats  # (…, r, m, m)
    log_determinants: Floats  # (…, r)


class _Group(NamedTuple):
    """Rows that each lack m cells, in the order of their P patterns."""

    rows: Integers  # (r,)
    patterns: Integers  # (P, m): the missing columns.
    of_rows: Integers  # (r,): the place of each row's pattern.
    firsts: Integers  # (P,): the place of each pattern's first row.


class _Completion(NamedTuple):
    X: Floats  # (…, d, n), with each gap at its conditional mean.
    shifts: Floats  # (…, n): ½ log |2π C|
    uncertainties: list[tuple[_Group, Floats]]  # With the (…, P, m, m) covariances C.


class Gappy:
    """A table with its patterns of gaps. A pass completes it once, for all that it asks."""

    def __init__(self, X: Floats) -> None:
        self.X, self.missing = X, np.isnan(X)
        self.groups = [*_by_number_of_gaps(self.missing)]
        self._last: tuple[Normal, _Completion] | None = None

    def completed(self, normal: Normal) -> _Completion:
        if (last := self._last) and all(map(operator.is_, last[0], normal)):
            return last[1]
        X = np.broadcast_to(self.X, (*normal.means.shape, self.X.shape[1])).copy()
        found = _Completion(X, np.zeros((*X.shape[:-2], X.shape[-1])), [])
        for group, means, C, log_determinants in _of_groups(normal, self):
            X[..., group.patterns[group.of_rows], group.rows[:, None]] = means
            shifts = 0.5 * (C.shape[-1] * LOG_2PI + log_determinants)
            found.shifts[..., group.rows] = shifts[..., group.of_rows]
            found.uncertainties.append((group, C))
        self._last = normal, found
        return found


def conditionals(normal: Normal, X: Floats) -> Iterator[Conditional]:
    for (rows, M, own, _), means, C, log_determinants in _of_groups(normal, Gappy(X)):
        yield Conditional(rows, M[own], means, C[..., own, :, :], log_determinants[..., own])


def _of_groups(normal: Normal, table: Gappy) -> Iterator[tuple[_Group, Floats, Floats, Floats]]:
    """Yield groups with each row's conditional means, and each pattern's C and log |C|."""
    precisions = normal.precisions
    pulls = precisions.times(np.where(table.missing, 0, table.X - normal.means[..., None]))
    for whole in table.groups:
        n_entries = normal.means[..., 0].size * whole.patterns.shape[1] ** 2
        for group in _in_pieces(whole, _MOST_ENTRIES // n_entries):
            rows, M, own, _ = group
            if isinstance(precisions, Diagonal):
                among_gaps = Dense.of_diagonal(precisions.values[..., M])
            else:
                among_gaps = Dense(precisions.values[..., M[:, :, None], M[:, None, :]])
            W, log_determinants = among_gaps.whitener()
            C, pull = W.gram().values, pulls[..., M[own], rows[:, None]]
            shift = np.einsum("...ij,...j->...i", C[..., own, :, :], pull)
            yield group, normal.means[..., M[own]] - shift, C, -log_determinants


def completion(normal: Normal, X: Floats | Gappy) -> tuple[Floats, Floats]:
    """The rows with each gap at its conditional mean, and ½ log |2π C| for each row."""
    return (X if isinstance(X, Gappy) else Gappy(X)).completed(normal)[:2]


def log_density(normal: Normal, table: Gappy) -> Floats:
    """log N(x_O | μ_O, Σ_OO)"""
    completed, shifts, _ = table.completed(normal)
    return normal.log_density(completed) + shifts


def moments(
    given: Normal,
    table: Gappy,
    gamma: Floats,
    N: Floats,
    form: type[Matrices],
    plain: Floats,
) -> Moments:
    """Those of the completed rows, with each row's C added to the scatter of its gaps.

    C is weighted by `plain` in the place of γ. They differ only for Student's t.
    """
    completed, _, uncertainties = table.completed(given)
    (means, S), d = Moments.of(gamma, completed, N, form), len(table.X)
    total, starts = S.values.ravel(), np.arange(0, S.values.size, S.values.size // N.size)[:, None]
    for (rows, M, _, firsts), C in uncertainties:
        shares = np.add.reduceat(plain[..., rows], firsts, axis=-1) / N[..., None]
        weighted = shares[..., None, None] * C
        places = M[:, :, None] * d + M[:, None, :] if form is Dense else M
        weighted = weighted if form is Dense else weighted.diagonal(0, -2, -1)
        total = total + np.bincount((starts + places.ravel()).ravel(), weighted.ravel(), len(total))
    return Moments(means, form(total.reshape(S.values.shape)))


def from_observed_cells(X: Floats, gamma: Floats) -> Normal:
    """Independent columns, where there are no parameters yet. A column that a component has no
    value in gets the mean and variance of the whole table."""
    observed, centre = ~np.isnan(X), np.zeros((len(X), 1))
    centre[observed.any(axis=1), 0] = np.nanmean(X[observed.any(axis=1)], axis=1)
    y, weights = np.where(observed, X - centre, 0), gamma + 1e-9 * gamma.mean()
    counts = weights @ observed.T + 1e-300
    m = weights @ y.T / counts
    squares = weights @ (y * y).T / counts
    variances = np.maximum(squares - m * m, 1e-12 * squares + 1e-200)
    return Normal(centre[:, 0] + m, Factored.of(Diagonal(variances)))


def _by_number_of_gaps(missing: Flags) -> Iterator[_Group]:
    n_missing = missing.sum(axis=0)
    for m in (np.flatnonzero(np.bincount(n_missing)[1:]) + 1).tolist():
        rows = np.flatnonzero(n_missing == m)
        columns = np.nonzero(missing.T[rows])[1].reshape(-1, m)
        order = np.lexsort(columns.T)
        yield _grouped(rows[order], columns[order])


def _grouped(rows: Integers, columns: Integers) -> _Group:
    is_first = np.append(True, (columns[1:] != columns[:-1]).any(axis=1))
    return _Group(rows, columns[is_first], np.cumsum(is_first) - 1, np.flatnonzero(is_first))


def _in_pieces(group: _Group, size: int) -> list[_Group]:
    rows, patterns, own, _ = group
    if len(rows) <= size:
        return [group]
    return [_grouped(rows[some], patterns[own[some]]) for some in slices(len(rows), size)]
