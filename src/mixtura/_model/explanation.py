"""Which cells make a row an outlier."""

import numpy as np
from scipy.special import ndtri

from mixtura._arrays import Floats
from mixtura._model.calibration import Calibration, ordinary_components
from mixtura._model.conditional import in_slices
from mixtura._model.mixture import Mixture


def residuals(mixture: Mixture, calibration: Calibration, X: Floats) -> Floats:
    """Φ⁻¹ P(X_j ≤ x_j | the row's other cells), which is N(0, 1) under the mixture. NaN at gaps."""
    density, z = ordinary_components(mixture, calibration.least_weight), np.empty(X.shape)
    for j in range(X.shape[1]):
        for rows, given in in_slices(density, X, [j]):
            z[rows, j] = given.normal_scores(X[rows, j, None])[:, 0]
    return z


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
