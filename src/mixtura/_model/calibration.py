"""How surprising a row is, and the p-value of that among rows that the model did not see."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._model.mixture import Mixture, density_of, is_gaussian, variables_of
from mixtura._model.support import marked
from mixtura._model.surprise import surprise
from mixtura._rows import Block

# Of the step function that is kept. Its relative error is below 1% up to a million rows.
_MOST_STEPS = 2_000


@dataclass(frozen=True)
class Calibration:
    """The conformal p-value as a step function of `surprise`.

    A new row's p-value is the share of rows that are at least as surprising, among the held-out
    rows and itself. So if it comes from where they came from, P(p ≤ α) ≤ α.
    """

    surprises: tuple[float, ...]  # Of held-out rows, rising.
    levels: tuple[float, ...]  # The p-value up to each of those, and last the one beyond them all.
    least_weight: float = 0.0  # A lighter component holds only stray rows.
    score: int = 2  # Files without it know no clumps, and rank typed rows by log p(x).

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
        least_weight, score = float(fields.get("least_weight", 0)), int(fields.get("score", 1))
        return Calibration(surprises, levels, least_weight, score)

    def as_json(self) -> dict[str, Any]:
        steps = {"surprises": list(self.surprises), "levels": list(self.levels)}
        return {"score": self.score, "least_weight": self.least_weight} | steps

    @property
    def smallest_p_value(self) -> float:
        """1 / (n + 1) for n held-out rows. No lower rate of false alarms can be promised."""
        return self.levels[-1]

    def threshold(self, rate: float) -> float:
        """The surprise beyond which the p-value is at most this rate."""
        n_above = int(np.count_nonzero(np.greater(self.levels, rate)))
        return (-np.inf, *self.surprises, np.inf)[n_above]

    def surprise(self, mixture: Mixture, X: Floats) -> Floats:
        if self.score > 1 or is_gaussian(mixture):
            return surprise(mixture, X, self.least_weight, clumps=self.score > 1)
        rows = marked(Block(X), variables_of(mixture))
        return np.nan_to_num(-density_of(mixture).scores(rows, "log_density").log_density)

    def p_values(self, mixture: Mixture, X: Floats) -> Floats:
        """Return the p-value of each row of floats."""
        return np.take(self.levels, np.searchsorted(self.surprises, self.surprise(mixture, X)))
