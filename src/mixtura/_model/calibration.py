"""How surprising a row is, and the p-value of that among rows that the model did not see."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._batch import slices
from mixtura._model.density import Density
from mixtura._model.mixture import Mixture, density_of, is_gaussian, sample_rows, variables_of
from mixtura._model.support import impossible_cells
from mixtura._rows import Block

# Of the step function that is kept. Its relative error is below 1% up to a million rows.
_MOST_STEPS = 2_000
_ROWS_AT_ONCE = 1 << 16
_DRAWS = 64  # They give the entropy of a missing cell to about a tenth.


@dataclass(frozen=True)
class Calibration:
    """The conformal p-value as a step function of `surprise`.

    A new row's p-value is the share of rows that are at least as surprising, among the held-out
    rows and itself. So if it comes from where they came from, P(p ≤ α) ≤ α.
    """

    surprises: tuple[float, ...]  # Of held-out rows, rising.
    levels: tuple[float, ...]  # The p-value up to each of those, and last the one beyond them all.
    least_weight: float = 0.0  # A lighter component holds only stray rows.

    def __post_init__(self) -> None:
        rising, falling = np.diff(self.surprises) > 0, np.diff([1, *self.levels, 0]) <= 0
        if len(self.levels) != len(self.surprises) + 1 or not (rising.all() and falling.all()):
            raise ValueError(
                'its "calibration" needs rising "surprises", and one more of "levels", falling '
                "from 1 to 0."
            )

    @staticmethod
    def of(surprises: Floats, weights: Floats, least_weight: float) -> "Calibration":
        """Return the calibration by held-out rows and their weights. A new row has weight 1."""
        steps, places = np.unique(surprises, return_inverse=True)
        at_least = 1 + np.cumsum(np.append(np.bincount(places, weights), 0)[::-1])[::-1]
        kept = np.arange(len(steps))
        if len(steps) > _MOST_STEPS:  # All of the tail stays, and the other p-values round up.
            kept = np.unique(len(steps) - np.geomspace(1, len(steps), _MOST_STEPS).astype(int))
        levels = at_least[np.append(0, kept + 1)] / at_least[0]
        return Calibration(tuple(steps[kept].tolist()), tuple(levels.tolist()), least_weight)

    @staticmethod
    def from_json(fields: Any) -> "Calibration":
        if not isinstance(fields, dict) or not fields.keys() >= {"surprises", "levels"}:
            raise ValueError('its "calibration" must have the fields "surprises" and "levels".')
        surprises, levels = (tuple(map(float, fields[name])) for name in ("surprises", "levels"))
        return Calibration(surprises, levels, float(fields.get("least_weight", 0)))

    def as_json(self) -> dict[str, Any]:
        steps = {"surprises": list(self.surprises), "levels": list(self.levels)}
        return {"least_weight": self.least_weight} | steps

    @property
    def smallest_p_value(self) -> float:
        """1 / (n + 1) for n held-out rows. No lower rate of false alarms can be promised."""
        return self.levels[-1]

    def threshold(self, rate: float) -> float:
        """The surprise beyond which the p-value is at most this rate."""
        n_above = int(np.count_nonzero(np.greater(self.levels, rate)))
        return (-np.inf, *self.surprises, np.inf)[n_above]

    def surprise(self, mixture: Mixture, X: Floats) -> Floats:
        return surprise(mixture, X, self.least_weight)

    def p_values(self, mixture: Mixture, X: Floats) -> Floats:
        """Return the p-value of each row of floats."""
        return np.take(self.levels, np.searchsorted(self.surprises, self.surprise(mixture, X)))


def surprise(mixture: Mixture, X: Floats, least_weight: float = 0.0) -> Floats:
    """−log of the share of rows that the mixture expects at a lower density than x.

    Under component k, with m cells observed, 2 (log of its peak − log p(x)) is about χ²_m. So the
    share is about Σ_k π_k P(χ²_m ≥ 2 log peak_k − 2 log p(x)). Unlike log p(x) itself, that means
    the same whichever cells are missing, and in any units.

    Noise and the components below `least_weight` take no part, since stray rows are what they hold.
    A mixture that is not Gaussian has no such formula. It gets −log p(x), and for the cells that
    a row lacks, what they add to that on average.
    """
    cells = impossible_cells(X, variables_of(mixture))
    X, impossible = np.where(cells, np.nan, X) if cells.any() else X, cells.any(axis=1)
    if not is_gaussian(mixture):
        found = _entropy_of_gaps(mixture, np.isnan(X)) - _log_density(mixture, X)
    else:
        density = ordinary_components(mixture, least_weight)
        parts = [_surprise(density, X[some]) for some in slices(len(X), _ROWS_AT_ONCE)]
        found = np.concatenate([np.empty(0), *parts])
    return np.where(impossible, np.finfo(float).max, np.nan_to_num(found))


def _log_density(mixture: Mixture, X: Floats) -> Floats:
    return density_of(mixture).scores(Block(X), "log_density").log_density


def _entropy_of_gaps(mixture: Mixture, missing: Flags) -> Floats:
    """H(missing cells | observed cells) for each row, from a fixed sample of the mixture."""
    if not missing.any():
        return np.zeros(len(missing))
    patterns, places = np.unique(missing, axis=0, return_inverse=True)
    drawn, means = sample_rows(mixture, _DRAWS, 0)[0], []
    for some in slices(len(patterns), _ROWS_AT_ONCE // _DRAWS):
        masked = np.where(patterns[some, None], np.nan, drawn).reshape(-1, drawn.shape[1])
        means.append(_log_density(mixture, masked).reshape(-1, _DRAWS).mean(axis=1))
    entropies = np.concatenate(means) - _log_density(mixture, drawn).mean()
    return np.where(patterns.any(axis=1), entropies, 0)[places.ravel()]


def ordinary_components(mixture: Mixture, least_weight: float) -> Density:
    """Return the density without noise and the lighter components, with unchanged weights."""
    weights = mixture.weights
    kept = np.flatnonzero((weights >= min(least_weight, weights.max())) & (weights > 0))
    return density_of(mixture).only(kept)


def _surprise(density: Density, X: Floats) -> Floats:
    from scipy.special import log_ndtr, logsumexp  # SciPy is slow to load.

    missing, weights = np.isnan(X), density.estimate.weights[0]
    m = np.count_nonzero(~missing, axis=1)[:, None]
    peaks = np.column_stack([_log_peaks(density, k, missing) for k in range(len(weights))])
    chi_squared = 2 * (peaks - density.scores(Block(X), "log_density").log_density[:, None])
    # The cube root of χ²_m / m is nearly normal (Wilson and Hilferty 1931), and far in the tail
    # the logarithm of that does not underflow.
    variance = 2 / (9 * np.maximum(m, 1))
    z = (np.cbrt(chi_squared / np.maximum(m, 1)) - 1 + variance) / np.sqrt(variance)
    return np.where(m[:, 0] > 0, -logsumexp(log_ndtr(-z), axis=1, b=weights / weights.sum()), 0)


def _log_peaks(density: Density, k: int, missing: Flags) -> Floats:
    """log π_k N(μ_k | μ_k, Σ_k) over each row's observed columns."""
    alone = density.only(np.array([k]))
    patterns = missing if missing.any() else missing[:1]
    at_mean = np.where(patterns, np.nan, alone.joint[1].means[0])
    return alone.scores(Block(at_mean), "joint").joint[:, 0]
