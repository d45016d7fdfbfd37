"""The state of z that stands for stray points."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mixtura._arrays import Floats, Integers
from mixtura._parts.logarithm import Logged, antilogarithms, logarithms


@dataclass(frozen=True, init=False)
class Noise:
    """A uniform component over the box from `low` to `high`, with prior probability `weight`.

    Samples lie inside the box. The density keeps its value outside too, so that a new row far
    from everything counts as noise and not as the nearest Gaussian.

    A column of another type is uniform over the values that it can hold: levels, whole numbers,
    or the logarithms of lognormal and skewed ones.

    Examples
    --------
    >>> from mixtura import Mixture, Noise
    >>> Mixture([0.9], [0], [1], noise=Noise(0.1, low=-10, high=10)).predict([0, 8])
    array([ 0, -1])
    """

    weight: float
    low: tuple[float, ...]
    high: tuple[float, ...]

    def __init__(self, weight: float, low: ArrayLike, high: ArrayLike) -> None:
        low, high = (np.atleast_1d(np.asarray(corner, dtype=float)) for corner in (low, high))
        if not 0 <= weight <= 1:
            raise ValueError(f"The noise weight must lie between 0 and 1, but is {weight}.")
        if low.ndim != 1 or low.shape != high.shape:
            raise ValueError("The noise box needs one low and one high value for each column.")
        if not (np.isfinite(low) & np.isfinite(high) & (low < high)).all():
            raise ValueError("The noise box must be finite, with low below high in every column.")
        object.__setattr__(self, "weight", float(weight))
        object.__setattr__(self, "low", tuple(low.tolist()))
        object.__setattr__(self, "high", tuple(high.tolist()))

    @property
    def density(self) -> float:
        """One over the volume of the box: the density of Gaussian columns' noise."""
        return math.exp(-log_widths(self).sum())


def log_widths(noise: Noise) -> Floats:
    return np.log(np.subtract(noise.high, noise.low))


def restricted(noise: Noise | None, columns: Integers) -> Noise | None:
    """Return the same box over fewer columns."""
    return noise and Noise(noise.weight, np.take(noise.low, columns), np.take(noise.high, columns))


def rescaled(box: Noise | None, logged: Logged, way: np.ufunc) -> Noise | None:
    """Return the box taken to these columns' logarithms (`np.log`), or back (`np.exp`)."""
    move = logarithms if way is np.log else antilogarithms
    return box and Noise(box.weight, *move(np.array([box.low, box.high]), logged))
