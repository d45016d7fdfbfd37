"""How a column's values are recorded and spread, told without any row's own value."""

from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats

_PEOPLE_OF_A_HEAP = 5  # A value that so many share is no one's own.
_VALUES_OF_A_KNOT = 3  # Any other quantile is the mean of so many neighbouring values.
_MOST_HEAPS, _MOST_KNOTS, _MOST_DECIMALS = 200, 60, 6
_VALUES_TO_SHOW_A_STEP = 5  # Among fewer, it would be the difference of two people's values.
_EDGE = 0.05  # Of the range. Draws beyond a bound come back within this, so that they form no pile.


class Lattice(NamedTuple):
    """The values that a column can be recorded as."""

    step: float = 0.0  # 0 if there is none.
    origin: float = 0.0
    low: float = -np.inf
    high: float = np.inf

    @staticmethod
    def of(x: Floats) -> "Lattice":
        """Return the widest grid of decimals that holds the values, bounded only by their sign."""
        precision, x = 2 * float(np.finfo(x.dtype).eps), np.unique(x[~np.isnan(x)]).astype(float)
        step = origin = 0.0
        for decimals in range(_MOST_DECIMALS + 1) if len(x) else ():
            scaled = x * 10**decimals
            if (error := precision * np.abs(scaled).max()) > 1e-3:
                break
            if np.abs(scaled - (whole := np.rint(scaled).astype(np.int64))).max() <= error:
                n = np.gcd.reduce(np.diff(whole)) if len(x) >= _VALUES_TO_SHOW_A_STEP else 1
                step, origin = float(n / 10**decimals), float(whole[0] % n / 10**decimals)
                break
        least = x.min(initial=np.inf)
        return Lattice(step, origin, -np.inf if least < 0 else (origin or step) * float(least > 0))

    def within(self, margin: "Empirical | None") -> "Lattice":
        """Return the grid with the bounds of a margin."""
        return self._replace(low=margin.values[0], high=margin.values[-1]) if margin else self

    @np.errstate(invalid="ignore")
    def nearest(self, x: Floats) -> Floats:
        """Return the values on the grid. One beyond a bound is reflected there."""
        step, origin, low, high = self
        edge = _EDGE * (high - low) or 1.0
        x = np.where(x < low - step / 2, low + (low - x) % edge, x)
        x = np.where(x > high + step / 2, high - (x - high) % edge, x).clip(low, high)
        if not step:
            return x
        first, last = np.ceil((low - origin) / step - 1e-3), np.floor((high - origin) / step + 1e-3)
        return (origin + step * np.rint((x - origin) / step).clip(first, last)).round(
            _MOST_DECIMALS
        )


class Empirical(NamedTuple):
    """A distribution function that runs straight from knot to knot. A heap has two, and a jump."""

    values: Floats
    shares: Floats  # From 0 to 1.

    @staticmethod
    def of(x: Floats, people: Floats, are_levels: bool) -> "Empirical | None":
        """Describe rows that each stand for so many people. None if they are too few to hide in."""
        values, places, counts = np.unique(x, return_inverse=True, return_counts=True)
        people = np.bincount(places, people).astype(float)
        rivals = np.sort(people)[:-_MOST_HEAPS].max(initial=0)
        is_heap = ((people >= _PEOPLE_OF_A_HEAP) & (people > rivals)) | are_levels
        heaps, (knots, below) = values[is_heap], _quantiles(values[~is_heap], counts[~is_heap])
        if not len(heaps) and len(knots) < 2:
            return None
        at = np.sort(np.concatenate([heaps, heaps, knots]))
        jumps = np.zeros(len(at))
        jumps[np.searchsorted(at, heaps, "right") - 1] = counts[is_heap]
        shares = jumps.cumsum() + (np.interp(at, knots, below) if len(knots) > 1 else 0)
        return Empirical(at, (shares / shares[-1]).round(6))

    def drawn_share(self, x: Floats, step: float, rng: np.random.Generator) -> Floats:
        """Return the share of rows below each value, with ties broken at random."""
        reach = step / 2 or 1e-12 * (np.ptp(self.values) + np.abs(x)) + 1e-300
        low, high = (np.interp(x + side * reach, self.values, self.shares) for side in (-1, 1))
        return low + rng.random(len(x)) * (high - low)

    def quantile(self, share: Floats) -> Floats:
        return np.interp(share, self.shares, self.values)


def _quantiles(values: Floats, counts: Any) -> tuple[Floats, Floats]:
    """Return knots, which lie closest in the tails, and the rows below each."""
    if not (n := len(values) // _VALUES_OF_A_KNOT):
        return np.empty(0), np.empty(0)
    blocks = np.arange(len(values)) * n // len(values)
    means, counts = np.bincount(blocks, values) / np.bincount(blocks), np.bincount(blocks, counts)
    below = counts.cumsum() - counts / 2
    below[0], below[-1] = 0, counts.sum()
    spaced = (n - 1) * (1 - np.cos(np.linspace(0, np.pi, _MOST_KNOTS))) / 2
    widest = np.argsort(-np.diff(means))[: _MOST_KNOTS // 6]  # So that a valley stays empty.
    kept = np.unique(np.concatenate([np.rint(spaced), widest, widest + 1]).astype(int))
    return means[kept], below[kept]
