"""Score tests, which need no fit of the larger model.

What each row says for the larger model is first cleared of its regression on the scores of the
fitted one. The total of the rest does not depend on the errors of the estimates (Neyman's C(α)).
"""

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.design import Design
from mixtura._inference.wald import Test, upper_tail

_ROUNDING = 1e-9  # A direction with less than this share of the largest sum of squares is none.
_EXPLAINED = 1e-7  # The same, for what a regression leaves.


def orthonormal(values: Floats, weights: Floats, most: int | None = None) -> Floats:
    """Return columns that span the same as these, and whose weighted Gram matrix is I."""
    squares, axes = np.linalg.eigh((values.T * weights) @ values)
    kept = np.flatnonzero(squares > _ROUNDING * squares.max(initial=0))[::-1][:most]
    return values @ (axes[:, kept] / np.sqrt(squares[kept]))


def residuals(values: Floats, scores: Floats, weights: Floats) -> Floats:
    """Return what the weighted regression on the scores leaves of the values."""
    basis = orthonormal(scores, weights)
    return values - basis @ ((basis.T * weights) @ values)


def design_effects(
    values: Floats, design: Design, weights: Floats, most: int | None = None
) -> tuple[Floats, Floats]:
    """Return the values made orthonormal under these weights, and their variance by the design."""
    values = orthonormal(values, weights, most)
    return values, design.variance(values)


def score_test(values: Floats, basis: Floats, design: Design) -> Test:
    """Test that the (n, q) values have a mean of 0, given an `orthonormal` basis of the scores.

    A survey may have fewer PSUs than there are values, too few to invert their covariance. So the
    statistic takes the rows as independent, and its distribution is matched to the design in mean
    and variance (Rao and Scott 1984).
    """
    weights, values = design.weights, orthonormal(values, design.weights)
    values = values - basis @ ((basis.T * weights) @ values)
    left = np.linalg.eigvalsh((values.T * weights) @ values)
    if not (df := int((left > _EXPLAINED).sum())):
        return Test()
    values, V = design_effects(values, design, design.squares, df)
    statistic, df = float(np.square(weights @ values).sum()), len(V)
    if design.strata is None and design.psu is None:
        return Test(statistic, df, upper_tail(statistic, df, np.inf))
    if not V.trace() > 0:
        return Test(df=df)
    # The squares of estimated effects are too large by their own sampling variance.
    unevenness = np.square(V).sum() / V.trace() ** 2 - 1 / design.degrees
    effective, ratio = 1 / max(unevenness, 1 / df), statistic / V.trace()
    return Test(
        df * ratio, df, upper_tail(effective * ratio, effective, effective * design.degrees)
    )
