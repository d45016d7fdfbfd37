"""Intervals and tests for estimates that are about normal."""

from statistics import NormalDist

import numpy as np

from mixtura._arrays import Floats


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def interval(estimates: Floats, errors: Floats, level: float) -> Floats:
    """The low ends and the high ends, on a new first axis."""
    reach = NormalDist().inv_cdf((1 + level) / 2) * errors
    return np.array([estimates - reach, estimates + reach])


def p_value(estimates: Floats, covariance: Floats) -> float:
    """Of the hypothesis that all are 0, by χ² = θᵀ V⁻¹ θ. NaN if there is nothing to test."""
    from scipy.special import chdtrc  # Slow to load.

    if not len(estimates) or not np.isfinite(covariance).all():
        return np.nan
    return float(chdtrc(len(estimates), estimates @ np.linalg.solve(covariance, estimates)))
