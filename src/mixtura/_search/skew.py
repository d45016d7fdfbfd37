"""The generalised logarithm that makes a column most nearly Gaussian within given groups."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from mixtura._arrays import Floats
from mixtura._parts.logarithm import Logarithm
from mixtura._types.profile import Profile

# The first centres are at these quantiles, and so many standard deviations beyond either end.
_INSIDE, _BEYOND = (0.03, 0.15, 0.5, 0.85, 0.97), (0.03, 0.3, 1.5)
# The width spans this share of the distinct values, or a few close rows would earn a sharp peak.
_LEAST_SPAN, _FEWEST_SPANNED = 0.03, 5
# Before any groups are known, a narrow one would be used to close the gaps between them.
_FIRST_SPAN = 0.5
_STRIDES = (1.0, 0.5, 0.25)  # Of the rounds that follow, in widths.


def best_logarithm(
    column: Profile, scores_of: Callable[[Sequence[Logarithm]], Floats], is_first: bool
) -> Logarithm:
    """Return the one with the lowest score: from a coarse grid, and then by a compass search."""
    x, (_, spread) = column.values, column.centre_and_spread(logarithmic=False)
    n_spanned = min(
        max(int((_FIRST_SPAN if is_first else _LEAST_SPAN) * len(x)), _FEWEST_SPANNED), len(x) - 1
    )

    @cache
    def reach_of(centre: float) -> float:
        return float(np.partition(np.abs(x - centre), n_spanned)[n_spanned])

    def allowed(centre: float, width: float) -> Logarithm:
        """Round both, so that they are short to print and are no row's own value."""
        reach, outside = reach_of(centre), max(column.low - centre, centre - column.high, 0)
        width = max(width, (reach - outside) if outside else reach, outside / 4, column.step)
        digits = 1 - math.floor(math.log10(width := width or spread))
        return Logarithm(round(float(centre), digits) + 0.0, round(float(width), digits))

    def best_of(found: Sequence[Logarithm]) -> Logarithm:
        distinct = [*dict.fromkeys(found)]  # Many come to the same least width.
        return distinct[int(np.fmin(scores_of(distinct), np.inf).argmin())]

    beyond = spread * np.array(_BEYOND)
    grid = [allowed(c, 0) for c in (*(column.low - beyond), *(column.high + beyond))]
    for least in (allowed(c, 0) for c in np.quantile(x, _INSIDE)):
        grid += [allowed(least.centre, least.width * times) for times in (1, 4, 16)]
    best = best_of(grid)
    for stride in _STRIDES:
        moves = itertools.product((0, -stride, stride), repeat=2)
        best = best_of([allowed(best.centre + a * best.width, best.width * 2**b) for a, b in moves])
    return best
