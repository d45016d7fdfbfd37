"""Gaussian rows with missing cells.

With Λ = Σ⁻¹, the missing columns M given the observed O have covariance C = (Λ_MM)⁻¹ and mean
μ_M − C Λ_MO (x_O − μ_O). A row completed with that mean has the distance of its observed part,
and |Σ_OO| = |Σ| / |C|. So a row costs the cube of its number of gaps, not of d.

X is one table, (d, n). Parameters have any leading axes.
"""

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


def conditionals(normal: Normal, X: Floats) -> Iterator[Conditional]:
    missing, precisions = np.isnan(X), normal.precisions
    pulls = precisions.times(np.where(missing, 0, X - normal.means[..., None]))
    for rows, M in _by_number_of_gaps(missing, normal.log_peak.size):
        if isinstance(precisions, Diagonal):
            among_gaps = Dense.of_diagonal(precisions.values[..., M])
        else:
            among_gaps = Dense(precisions.values[..., M[:, :, None], M[:, None, :]])
        W, log_determinants = among_gaps.whitener()
        C = W.gram().values
        means = normal.means[..., M] - np.vecdot(C, pulls[..., M, rows[:, None]][..., None, :])
        yield Conditional(rows, M, means, C, -log_determinants)


def completion(normal: Normal, X: Floats) -> tuple[Floats, Floats]:
    """The rows with each gap at its conditional mean, and ½ log |2π C| for each row."""
    completed, shifts = _copies(normal, X), np.zeros((*normal.log_peak.shape, X.shape[1]))
    for rows, M, means, _, log_determinants in conditionals(normal, X):
        completed[..., M, rows[:, None]] = means
        shifts[..., rows] = 0.5 * (M.shape[1] * LOG_2PI + log_determinants)
    return completed, shifts


def log_density(normal: Normal, X: Floats) -> Floats:
    """log N(x_O | μ_O, Σ_OO)"""
    completed, shifts = completion(normal, X)
    return normal.log_density(completed) + shifts


def moments(
    given: Normal | None,
    X: Floats,
    gamma: Floats,
    N: Floats,
    form: type[Matrices],
    plain: Floats,
) -> Moments:
    """Those of the completed rows, with each row's C added to the scatter of its gaps.

    C is weighted by `plain` in the place of γ. They differ only for Student's t.
    """
    normal, d = given or _from_observed_cells(X, gamma), len(X)
    completed, uncertainty = _copies(normal, X), np.zeros((N.size, d * d if form is Dense else d))
    for rows, M, means, C, _ in conditionals(normal, X):
        completed[..., M, rows[:, None]] = means
        weighted = (plain[..., rows] / N[..., None])[..., None, None] * C
        places = M[:, :, None] * d + M[:, None, :] if form is Dense else M
        weighted = weighted if form is Dense else weighted.diagonal(0, -2, -1)
        starts = np.arange(0, uncertainty.size, uncertainty.shape[1])[:, None]
        np.add.at(uncertainty.reshape(-1), (starts + places.ravel()).ravel(), weighted.ravel())
    means, S = Moments.of(gamma, completed, N, form)
    return Moments(means, S.plus(form(uncertainty.reshape(S.values.shape))))


def _from_observed_cells(X: Floats, gamma: Floats) -> Normal:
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


def _copies(normal: Normal, X: Floats) -> Floats:
    return np.broadcast_to(X, (*normal.log_peak.shape, *X.shape)).copy()


def _by_number_of_gaps(missing: Flags, n_components: int) -> Iterator[tuple[Integers, Integers]]:
    n_missing = missing.sum(axis=0)
    for m in (np.flatnonzero(np.bincount(n_missing)[1:]) + 1).tolist():
        rows = np.flatnonzero(n_missing == m)
        for some in slices(len(rows), _MOST_ENTRIES // (n_components * m * m)):
            yield rows[some], np.nonzero(missing.T[rows[some]])[1].reshape(-1, m)
