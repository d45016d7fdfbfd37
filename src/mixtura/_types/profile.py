"""What a column's values look like, from which each type judges whether it is worth trying."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats

# Rating scales have up to eleven points. Fewer rows than so many for each may tie by chance.
MOST_RATINGS, _ROWS_PER_RATING = 11, 4
# An end of a column is a pile if it holds so many rows, and so many times those of each of the next
# values. On a grid, the tail beyond a limit need not stand out, and it is enough to hold a share.
_PILE_ROWS, _PILE_EXCESS, _NEIGHBOURS, _SHARE_ON_A_GRID = 4, 4, 3, 0.02
# A pile of this share rules out a plain density. A few tied rows may still be chance.
_LARGE_PILE = 0.02
_SMALL = 10  # From here on, rounding to whole numbers hides little of a density.
# A column is in steps if all but this share of its rows hold one of so many common values. Such a
# value has several rows, and is not many times rarer than one beside it. A heap has clearly more
# than so many times the rows of either neighbour.
_OFF_STEPS, _N_STEPS, _ROWS_PER_STEP, _RARER, _HEAP = 0.1, range(4, 32), 4, 6, 1.5
# A valley is a bin with under this share of the density on either side. Smaller bins are too noisy.
_VALLEY, _ROWS_PER_BIN, _MOST_BINS = 0.5, 40, 16


class Frequencies(NamedTuple):
    values: Floats
    weights: Floats

    @staticmethod
    def of(x: Floats, weights: Floats) -> "Frequencies":
        """Return the distinct values that have weight, and the weight of each."""
        observed = ~np.isnan(x) & (weights > 0)
        values, places = np.unique(x[observed].astype(np.float64), return_inverse=True)
        return Frequencies(values, np.bincount(places, weights[observed]).astype(np.float64))


@dataclass(frozen=True, eq=False)
class Profile:
    name: str | int
    values: Floats  # The distinct ones of a sample.
    counts: Floats  # The rows of each.
    low: float  # This and the rest are of all rows.
    high: float
    is_whole: bool
    levels: Frequencies | None  # Every value, if they are few or a type with levels was asked for.
    step: float  # Of the grid that the column is recorded on, or 0.
    n_rows: float

    @property
    def width(self) -> float:
        """The range that one recorded value stands for, which turns a mass into a density."""
        return self.step or float(np.diff(self.values).min(initial=self.high - self.low)) or 1.0

    @property
    def n_ratings(self) -> int:
        """The number of values if they are as few as those of a rating scale, and otherwise 0."""
        n = 0 if self.levels is None else len(self.levels.values)
        return n if n <= MOST_RATINGS and self.counts.sum() >= _ROWS_PER_RATING * n else 0

    @cached_property
    def odd_steps(self) -> Floats | None:
        """The edges between its common values, if they are few, and unevenly spaced or heaped.

        So it is with scale scores, and no smooth density fits them. A rare value, such as the mean
        of fewer items, goes with the nearest common one.
        """
        beside = np.pad(self.counts, 1)
        common = self.counts >= np.maximum(
            _ROWS_PER_STEP, np.maximum(beside[2:], beside[:-2]) / _RARER
        )
        x, counts = self.values[common], self.counts[common]
        if self.n_ratings or self.holds_small_counts or len(x) not in _N_STEPS:
            return None
        if self.counts[~common].sum() > _OFF_STEPS * (self.counts.sum() - counts.max()):
            return None
        most = _HEAP * np.maximum(counts[2:], counts[:-2])
        if np.median(np.diff(x)) < 1.5 * self.step and (counts[1:-1] < most + 3 * most**0.5).all():
            return None
        first, last = self.low - (x[1] - x[0]) / 2, self.high + (x[-1] - x[-2]) / 2
        return np.array([first, *(x[:-1] + x[1:]) / 2, last])

    @property
    def holds_counts(self) -> bool:
        return self.is_whole and self.low >= 0

    @property
    def holds_small_counts(self) -> bool:
        """Whether ones are so common that a density would overstate their probability."""
        return self.holds_counts and self.share_at(1) >= _LARGE_PILE

    @property
    def is_rounded_measurement(self) -> bool:
        """Whether it holds whole numbers that are hardly ever small, as prices and ages are."""
        return (
            self.is_whole
            and self.counts[self.values < _SMALL].sum() < _LARGE_PILE * self.counts.sum()
        )

    @cached_property
    def large_piles(self) -> list[float]:
        """The ends that hold too many rows for a plain density."""
        ends = (self.low, self.high) if len(self.values) > 2 else ()
        return [end for end in ends if self.is_pile(end) and self.share_at(end) >= _LARGE_PILE]

    @property
    def has_pile_off_zero(self) -> bool:
        return any(end != 0 for end in self.large_piles)

    @property
    def piles_in_words(self) -> str:
        shares = (f"{self.share_at(end):.0%} of its values are {end:g}" for end in self.large_piles)
        return " and ".join(shares)

    @cached_property
    def has_valley(self) -> bool:
        """Whether its values lie in heaps, which may be groups whatever the other columns say."""
        if self.n_ratings or len(self.values) < 3:
            return False
        n_bins = int(np.clip(self.counts.sum() / _ROWS_PER_BIN, 5, _MOST_BINS))
        edges, counts = self.binned(np.linspace(0, 1, n_bins + 1)[1:-1])
        density = counts / np.diff(edges)
        left, right = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
        return bool((density < _VALLEY * np.minimum(left, right)).any())

    def binned(self, levels: Floats) -> tuple[Floats, Floats]:
        """Return edges that lie between values, near these quantiles, and the rows of each bin."""
        shares = self.counts.cumsum()[:-1] / self.counts.sum()
        inner = (self.values[:-1] + self.values[1:]) / 2
        if len(inner):
            inner = inner[np.unique(np.abs(shares - levels[:, None]).argmin(axis=1))]
        edges = np.array([self.low - self.width / 2, *inner, self.high + self.width / 2])
        counts = np.bincount(np.searchsorted(inner, self.values), self.counts, len(inner) + 1)
        return edges, counts.astype(np.float64)

    def rows_at(self, value: float) -> float:
        return float(self.counts[self.values == value].sum())

    def share_at(self, value: float) -> float:
        return self.rows_at(value) / (self.counts.sum() or 1)

    def is_pile(self, end: float) -> bool:
        beside = self.counts[:: 1 if end == self.low else -1][1 : 1 + _NEIGHBOURS]
        return self.rows_at(end) >= max(_PILE_ROWS, _PILE_EXCESS * beside.max(initial=0))

    def may_be_limit(self, end: float) -> bool:
        heavy = self.rows_at(end) >= max(3 * _PILE_ROWS, _SHARE_ON_A_GRID * self.counts.sum())
        return self.is_pile(end) or (heavy and self.step > 0)

    def centre_and_spread(self, logarithmic: bool) -> tuple[float, float]:
        """Return the mean and standard deviation of the values, or of the positive ones' logs."""
        chosen: Flags = self.values > (0 if logarithmic else -np.inf)
        if not chosen.any():
            return 0.0, 1.0
        values, counts = self.values[chosen], self.counts[chosen]
        values = np.log(values) if logarithmic else values
        centre = float(np.average(values, weights=counts))
        return centre, math.sqrt(np.average((values - centre) ** 2, weights=counts)) or 1.0
