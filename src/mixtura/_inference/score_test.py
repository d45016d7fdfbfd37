"""Score tests, which need no fit of the larger model.

What each row says for the larger model is first cleared of its regression on the scores of the
fitted one. The total of the rest does not depend on the errors of the estimates (Neyman's C(α)).
"""

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.design import SurveyDesign
from mixtura._inference.wald import Test, upper_tail

_ROUNDING = 1e-9  # A direction with less than this share of the largest sum of squares is none.
_EXPLAINED = 1e-7  # The same, for what a regression leaves.


def orthonormal(
    values: Floats, weights: Floats, most: int | None = None, least: float = _ROUNDING
) -> Floats:
    """Return columns that span the same as these, and whose weighted Gram matrix is I."""
    squares, axes = np.linalg.eigh((values.T * weights) @ values)
    kept = np.flatnonzero(squares > least * squares.max(initial=0))[::-1][:most]
    return values @ (axes[:, kept] / np.sqrt(squares[kept]))


def residuals(values: Floats, scores: Floats, weights: Floats) -> Floats:
    """Return what the weighted regression on the scores leaves of the values."""
    basis = orthonormal(scores, weights)
    return values - basis @ ((basis.T * weights) @ values)


def score_test(values: Floats, basis: Floats, expected: Floats, design: SurveyDesign) -> Test:
    """Test that a few values have a mean of 0, given an `orthonormal` basis of the scores.

    The study's own rows come first. Those after them were drawn from the model, and only they have
    `expected` weights. The variance is the larger of the two kinds': real rows understate it where
    a cell is empty, and the model where one row sits in a cell that it takes for nearly impossible.
    """
    values = orthonormal(values, expected)
    values = values - basis @ ((values.T * expected) @ basis).T
    df = int((np.linalg.eigvalsh((values.T * expected) @ values) > _EXPLAINED).sum())
    values = orthonormal(values, expected, df)[: len(design.weights)]
    if not df:
        return Test()
    excess = float(design.weights @ np.square(values).sum(axis=1)) / df
    if design.is_complex:
        return rao_scott(values, design, min(excess, 1))
    statistic = float(np.square(design.weights @ values).sum()) / max(excess, 1)
    return Test(statistic, df, upper_tail(statistic, df, np.inf))


def rao_scott(values: Floats, design: SurveyDesign, excess: float = 1.0) -> Test:
    """Test that (n, q) values, which are orthonormal in expectation, have a mean of 0.

    A survey may have too few PSUs to invert their covariance. So their sum of squares is matched
    to its distribution under the design, in mean and variance (Rao and Scott 1984). The variance
    is divided by `excess`, where chance has made the rows' own too small.
    """
    if not (df := values.shape[1]) or not (V := design.variance(values)).trace() > 0:
        return Test()
    ratio = excess * float(np.square(design.weights @ values).sum() / V.trace())
    # The squares of estimated design effects are too large by their own sampling variance.
    effective = 1 / max(np.square(V).sum() / V.trace() ** 2 - 1 / design.degrees, 1 / df)
    p_value = upper_tail(effective * ratio, effective, effective * design.degrees)
    return Test(df * ratio, df, p_value)
