"""The Vuong-Lo-Mendell-Rubin test of K − 1 against K components.

Twice the gain in log-likelihood is compared with a weighted sum of χ² variables (Vuong 1989). As in
Mplus, the weights come from the robust covariances of both models' parameters (Vermunt 2024).
"""

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.design import Design
from mixtura._inference.information import Information


def vlmr_p_value(smaller: Information, larger: Information, design: Design) -> float:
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

    It is Imhof's (1961) integral. Its long tail is a slow wave, which has a quadrature of its own.
    """
    from scipy.integrate import quad  # Slow to load.

    if not (scale := np.linalg.norm(weights)) > 0:
        return np.nan
    weights, x = weights / scale, x / scale

    def amplitude(u: float) -> complex:
        return complex(np.exp(-np.log(1 - 2j * u * weights).sum() / 2) / u)

    def head(u: float) -> float:
        return float((amplitude(u) * np.exp(-1j * u * x)).imag)

    end, options = 10 / max(abs(x), 1), {"epsabs": 1e-9, "limit": 200, "full_output": True}
    total = quad(head, 0, end, **options)[0]
    total += quad(lambda u: amplitude(u).imag, end, np.inf, weight="cos", wvar=x, **options)[0]
    total -= quad(lambda u: amplitude(u).real, end, np.inf, weight="sin", wvar=x, **options)[0]
    return min(max(0.0, round(0.5 + total / np.pi, 7)), 1.0)
