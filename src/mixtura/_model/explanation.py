"""Which cells make a row an outlier."""

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri, ndtri_exp

from mixtura._arrays import Floats
from mixtura._model.calibration import Calibration
from mixtura._model.conditional import in_slices
from mixtura._model.mixture import Mixture, density_of, emissions_of
from mixtura._model.surprise import deviances, ordinary, without_clumps
from mixtura._rows import Block


def residuals(mixture: Mixture, calibration: Calibration, X: Floats) -> Floats:
    """Φ⁻¹ P(X_j ≤ x_j | the row's other cells), which is N(0, 1) under the mixture. NaN at gaps.

    A value that the mixture cannot hold gets infinity.
    """
    mixture, X, impossible = ordinary(mixture, X, calibration.least_weight)
    mixture, z = without_clumps(mixture), np.empty(X.shape)
    for j in emissions_of(mixture).joint_columns:
        for rows, given in in_slices(density_of(mixture), X, [j]):
            z[rows, j] = given.normal_scores(X[rows, j, None])[:, 0]
    for j in emissions_of(mixture).independent if len(X) else ():
        z[:, j] = _of_independent_column(mixture, X, j)
    return np.where(impossible, np.inf, np.where(np.isnan(X), np.nan, z))


def _of_independent_column(mixture: Mixture, X: Floats, j: int) -> Floats:
    """Return the z-score with the same tail. It is negative below the median, if there is one."""
    is_own, column = np.arange(X.shape[1]) == j, emissions_of(mixture).marginals[j]
    others = Block(np.where(is_own, np.nan, X))
    gamma = density_of(mixture).scores(others, "responsibilities").responsibilities
    sizes = np.sqrt(np.maximum(deviances(mixture, np.where(is_own, X, np.nan))[0], 0))
    is_low = column.variable.is_ordered & (np.vecdot(gamma, column.cdf(X[:, j])) < 0.5)
    return np.where(is_low, 1, -1) * ndtri_exp(logsumexp(log_ndtr(-sizes), axis=1, b=gamma))


def culprits(
    mixture: Mixture, calibration: Calibration, X: Floats, rate: float, most: int
) -> list[list[int]]:
    """A flagged row loses its worst cell until it is not flagged, and no cell is extreme alone."""
    found: list[list[int]] = [[] for _ in X]
    rows = np.flatnonzero(calibration.p_values(mixture, X) <= rate)
    rest, extreme = X[rows], -ndtri(rate / (2 * X.shape[1]))  # With Bonferroni's correction.
    for _ in range(most):
        sizes = np.nan_to_num(np.abs(residuals(mixture, calibration, rest)), nan=-1)
        unusual = (calibration.p_values(mixture, rest) <= rate) | (sizes.max(axis=1) > extreme)
        rows, rest, worst = rows[unusual], rest[unusual], sizes[unusual].argmax(axis=1)
        rest[np.arange(len(rest)), worst] = np.nan
        for row, column in zip(rows, worst.tolist(), strict=True):
            found[row].append(column)
    return found
