"""How often each value occurs in a column."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mixtura._arrays import Flags, Floats, Integers

_SAMPLE_CELLS = 1 << 18
_LEAST_SAMPLE_ROWS = 1000


class Tally(NamedTuple):
    values: Floats  # In rising order, without NaN.
    counts: Integers

    def part(self, chosen: slice | Flags) -> "Tally":
        return Tally(self.values[chosen], self.counts[chosen])

    def without(self, values: ArrayLike) -> "Tally":
        return self.part(~np.isin(self.values, values))

    def mirrored(self) -> "Tally":
        """Negate the values, so that code for the high end serves the low end too."""
        return Tally(-self.values[::-1], self.counts[::-1])


def sampled_rows(n_rows: int, n_columns: int) -> Integers:
    """Return the places of the rows by which a table is judged: all of a small one."""
    size = max(_SAMPLE_CELLS // n_columns, _LEAST_SAMPLE_ROWS)
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def with_extremes(sample: Floats, extremes: Floats) -> Floats:
    """Add to a sample each column's lowest and highest value, where it lacks them."""
    is_new = np.array([extremes[0] < np.fmin.reduce(sample), extremes[1] > np.fmax.reduce(sample)])
    added = np.where(is_new, extremes, np.nan).astype(sample.dtype)
    return np.vstack([sample, added[is_new.any(axis=1)]])


def tallies_of(X: Floats) -> list[Tally]:
    return [Tally(*np.unique(x[np.isfinite(x)], return_counts=True)) for x in X.T]
