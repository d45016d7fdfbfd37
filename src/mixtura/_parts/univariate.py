"""What the parts share whose columns each have a continuous distribution of their own."""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats


class Scale(NamedTuple):
    """(columns,) each. Only the step is part of the model; the others serve its fit."""

    unit: Floats  # A typical size. Statistics are kept in it, so the data's units do not matter.
    floor: Floats  # The least standard deviation, which keeps the likelihood bounded.
    step: Floats  # Of the grid that the column is recorded on, or 0.


def normal_coefficients(mean: Floats, variance: Floats) -> list[Floats]:
    """Those of 1, y and y² in log N(y | mean, variance)."""
    constant = -0.5 * (np.log(2 * np.pi * variance) + mean**2 / variance)
    return [constant, mean / variance, -0.5 / variance]
