"""The shape of a gamma distribution.

It is the M step of gamma amounts, and of two mixtures over a gamma variable u of mean 1: the
negative binomial, whose rate is μ u, and Student's t, whose covariance is Σ / u.
"""

import numpy as np
from scipy.special import digamma

from mixtura._arrays import Floats


def log_gap(shape: Floats) -> Floats:
    """log E[u] − E[log u] = log a − ψ(a), for a gamma variable of shape a."""
    return np.log(shape) - digamma(shape)


def likeliest_shape(gap: Floats, least: float, most: Floats | float) -> Floats:
    """The shape within these bounds whose `log_gap` is nearest to the given one.

    Minka's (2002) closed form is within 1.5%, and the product a · gap(a) changes so slowly with a
    that each step gains a digit or more.
    """
    gap = np.maximum(gap, 0.25 / most)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(5):
        shape = shape * log_gap(shape) / gap
    return np.clip(shape, least, most)
