"""How often each value occurs in a column."""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers

_SAMPLE_CELLS = 1 << 18
_LEAST_SAMPLE_ROWS = 1000


class Tally(NamedTuple):
    values: Floats  # In rising order, without NaN.
    counts: Integers

    def part(self, chosen: slice | Flags) -> "Tally":
        return Tally(self.values[chosen], self.counts[chosen])

    def mirrored(self) -> "Tally":
        """About zero, so that what is written for the high end serves the low end too."""
        return Tally(-self.values[::-1], self.counts[::-1])


def tallies_of(X: Floats, extremes: Floats) -> list[Tally]:
    """Of a sample if X is large, with each column's lowest and highest value added to it."""
    size = max(_SAMPLE_CELLS // X.shape[1], _LEAST_SAMPLE_ROWS)
    if len(X) > size:
        rows = np.sort(np.random.default_rng(0).choice(len(X), size, replace=False))
        X = X[rows]
        is_new = [extremes[0] < np.fmin.reduce(X), extremes[1] > np.fmax.reduce(X)]
        X = np.vstack([X, np.where(is_new, extremes, np.nan).astype(X.dtype)])
    return [Tally(*np.unique(x[~np.isnan(x)], return_counts=True)) for x in X.T]
