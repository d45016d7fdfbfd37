"""Cross-conformal calibration (Vovk 2015): each row is scored by a fit that did not see it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._fit.folds import Folds, fit_blocks
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure
from mixtura._model.calibration import Calibration
from mixtura._model.mixture import Mixture
from mixtura._model.surprise import surprise
from mixtura._rows import Block
from mixtura._search import policy, prediction

# The same model for each block of rows, or None where they allow none. No such fit may start from
# the whole table's optimum, since the held-out rows helped to choose that.
Refit = Callable[[Sequence[Block]], Sequence[Mixture | None]]

_BEYOND_ALL = 1e300  # The surprise of a row that no fit could score. It can only raise p-values.
_RATE = 0.01  # The smallest p-value of interest, where no detector names one.


def calibrate(result: Result, data: Dataset, seed: int = 0) -> Calibration:
    """Return the calibration of a fitted model, from the rows that it was fitted to."""

    def refit(blocks: Sequence[Block]) -> list[Mixture | None]:
        procedure = Procedure(seed, tol=prediction.TOLERANCE)
        return [
            own.mixture if own else None
            for own in fit_blocks(blocks, result.specification, procedure)
        ]

    return cross_conformal(refit, data, seed, _RATE, prediction.FOLDS_TO_CALIBRATE)


def cross_conformal(
    refit: Refit, data: Dataset, seed: int, rate: float, n_folds: int
) -> Calibration:
    """Score each row by a refit to the other folds, and return the p-values that this gives.

    `rate` is the smallest p-value of interest. It decides how much of a large table is used.
    """
    enough = max(prediction.ENOUGH_TO_CALIBRATE, math.ceil(prediction.ENOUGH_ALARMS / rate))
    table = Folds.of(data, 2 * enough)
    least_weight = min(
        policy.FEW_ROWS / float(table.rows.row_weights.sum()), prediction.STRAY_SHARE
    )
    if not (folds := table.split(n_folds, enough, seed)):
        return Calibration((), (1.0,))
    surprises = [
        surprise(own, rows.X, least_weight) if own else np.full(len(rows), _BEYOND_ALL)
        for (_, rows), own in zip(folds, refit([fold.kept for fold in folds]), strict=True)
    ]
    weights = [fold.held_out.row_weights for fold in folds]
    return Calibration.of(np.concatenate(surprises), np.concatenate(weights), least_weight)
