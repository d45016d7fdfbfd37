"""The Vuong-Lo-Mendell-Rubin test of K − 1 against K components.

Twice the gain in log-likelihood is compared with a weighted sum of χ² variables (Vuong 1989). As in
Mplus, the weights come from the robust covariances of both models' parameters (Vermunt 2024).
"""

import math

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.design import SurveyDesign
from mixtura._inference.information import Information


def vlmr_p_value(smaller: Information, larger: Information, design: SurveyDesign) -> float:
    """Return the p-value of the smaller model, against the larger."""
    gain = larger.refitter.first.log_likelihood - smaller.refitter.first.log_likelihood
    scores, p = np.hstack([larger.scores(), smaller.scores()]), len(larger.matrix)
    # Without the design, which the variance of the scores brings in once.
    squares = (scores.T * design.weights) @ scores
    V = np.zeros(squares.shape)
    V[:p, :p] = larger.inverse @ squares[:p, :p] @ larger.inverse.T
    V[p:, p:] = -smaller.inverse @ squares[p:, p:] @ smaller.inverse.T
    weights = np.linalg.eigvals(V @ design.variance(scores)).real
    return weighted_chi_squared_tail(2 * float(gain[0]), weights)


def weighted_chi_squared_tail(x: float, weights: Floats) -> float:
    """Return P(Σ_j λ_j z_j² > x) for standard normal z, to within about 1e-7.

    It is Imhof's (1961) integral, along a ray that is turned into the complex plane. There its
    waves die out, and in log u the trapezoid rule converges at once.
    """
    if not (scale := np.linalg.norm(weights)) > 0:
        return np.nan
    weights, x = weights / scale, x / scale
    angle = min(0.5, 2 / math.sqrt(len(weights)))  # Any wider, and the integrand would swell.
    turn, step = -math.copysign(angle, x), angle / 4
    u = np.exp(np.arange(-25 - math.log1p(abs(x)), 40, step) + 1j * turn)
    integrand = np.exp(-np.log(1 - 2j * u[:, None] * weights).sum(axis=1) / 2 - 1j * u * x)
    return min(max(0.0, round(0.5 + float(turn + step * integrand.imag.sum()) / np.pi, 7)), 1.0)
