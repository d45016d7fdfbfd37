"""Cross-conformal calibration (Vovk 2015): each row is scored by a fit that did not see it."""

import math
from collections.abc import Callable

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.dataset import Dataset
from mixtura._fit.folds import Deck, fit_blocks
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure
from mixtura._model.calibration import Calibration, surprise
from mixtura._search import policy, prediction

_BEYOND_ALL = 1e300  # The surprise of a row that no fit could score. It can only raise p-values.


def calibrate(
    result: Result,
    data: Dataset,
    seed: int = 0,
    rate: float = 0.01,
    finish: Callable[[Result], Result] = lambda result: result,
) -> Calibration:
    """For `result.mixture`, from the rows that it was fitted to.

    `rate` is the smallest p-value of interest. It decides how much of a large table is used.
    `finish` repeats whatever was done to the result after its fit.
    """
    enough = max(prediction.ENOUGH_TO_CALIBRATE, math.ceil(prediction.ENOUGH_ALARMS / rate))
    deck = Deck.of(data, 2 * enough)
    least_weight = min(policy.FEW_ROWS / float(deck.rows.row_weights.sum()), prediction.STRAY_SHARE)
    folds = deck.folds(prediction.FOLDS_TO_CALIBRATE, enough, seed)
    # No fit starts from the whole table's optimum, since the held-out rows helped to choose that.
    procedure = Procedure(seed, tol=prediction.TOLERANCE)
    fits = fit_blocks([fold.kept for fold in folds], result.specification, procedure)
    surprises, weights = list[Floats]([np.empty(0)]), list[Floats]([np.empty(0)])
    for (_, rows), own in zip(folds, fits, strict=True):
        unscored = np.full(len(rows), _BEYOND_ALL)
        surprises.append(surprise(finish(own).mixture, rows.X, least_weight) if own else unscored)
        weights.append(rows.row_weights)
    return Calibration.of(np.concatenate(surprises), np.concatenate(weights), least_weight)
