"""What the parts share whose columns each have a continuous distribution of their own."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats


class Scale(NamedTuple):
    """What a fit needs to know of a column: numbers, or (columns,) arrays for a part."""

    unit: Any = 1.0  # A typical size. Statistics are kept in it, so the data's units do not matter.
    floor: Any = 0.0  # The least standard deviation, which keeps the likelihood bounded.
    step: Any = 0.0  # Of the grid that the column is recorded on, or 0.
    centre: Any = 0.0  # A typical value, about which statistics keep their digits.

    @staticmethod
    def stacked(scales: Iterable["Scale"]) -> "Scale":
        return Scale(*np.array([*scales]).T)


def normal_coefficients(mean: Floats, variance: Floats) -> list[Floats]:
    """Return those of 1, y and y² in log N(y | mean, variance)."""
    constant = -0.5 * (np.log(2 * np.pi * variance) + mean**2 / variance)
    return [constant, mean / variance, -0.5 / variance]
