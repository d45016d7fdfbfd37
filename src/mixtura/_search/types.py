"""Which types a column could have, going by its values. The criterion chooses among them."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._model.variables import AUTO, DISTRIBUTIONS, LEVELLED, Variable
from mixtura._parts.linear import TINY_SHARE
from mixtura._rows import Block

# Rating scales have up to eleven points. Fewer rows than so many for each may tie by chance.
MOST_RATINGS, ROWS_PER_RATING = 11, 4
# Three levels from 0 can be nothing but codes to a count's one parameter.
_FEWEST_COUNTS = 4
# An end of a column is a pile if it holds so many rows, and so many times those of each of the next
# values. On a grid, the tail beyond a limit need not stand out, and it is enough to hold a share.
_PILE_ROWS, _PILE_EXCESS, _NEIGHBOURS, _SHARE_ON_A_GRID = 4, 4, 3, 0.02
# A pile of this share rules out a plain density. A few tied rows may still be chance. So many
# ones among counts rule out a hurdle, whose density would overstate their probability.
_LARGE_PILE = 0.02
# A component's standard deviation is at least this share of its whole column's. Narrower, a few
# close rows could earn their own component.
_NARROWEST = 0.03
# With many levels and few rows for each, probabilities of its own may cost a component more than
# all the other columns earn it. Many is over 20 on a short table, and over 200 on any.
_MANY_LEVELS, _ROWS_PER_LEVEL = (20, 200), 100

_GAUSSIAN = Variable("gaussian", "normal")


class Tally(NamedTuple):
    values: Floats
    weights: Floats


class Column(NamedTuple):
    values: Floats  # The distinct ones of a sample.
    counts: Floats  # The rows of each.
    low: float  # These are of all rows.
    high: float
    whole: bool
    levels: Tally | None  # Every value, if they are few or were asked for.
    step: float
    n_rows: float

    @property
    def width(self) -> float:
        """Of the values that one recorded value stands for. It makes a mass into a density."""
        return self.step or float(np.diff(self.values).min(initial=self.high - self.low)) or 1.0

    def rows_at(self, value: float) -> float:
        return float(self.counts[self.values == value].sum())

    def is_pile(self, end: float) -> bool:
        beside = self.counts[:: 1 if end == self.low else -1][1 : 1 + _NEIGHBOURS]
        return self.rows_at(end) >= max(_PILE_ROWS, _PILE_EXCESS * beside.max(initial=0))

    def may_be_limit(self, end: float) -> bool:
        heavy = self.rows_at(end) >= max(3 * _PILE_ROWS, _SHARE_ON_A_GRID * self.counts.sum())
        return self.is_pile(end) or (heavy and self.step > 0)


def columns_of(data: Dataset, sample: Sample, asked: Sequence[Variable]) -> list[Column]:
    tallies = [_tally(x, sample.weights[0] / sample.unit[0]) for x in sample.rows.X[0].T]
    whole = [j for j, (values, _) in enumerate(tallies) if not (values % 1).any()]
    listed = [
        j
        for j, (values, _) in enumerate(tallies)
        if len(values) <= MOST_RATINGS or asked[j].type in LEVELLED
    ]
    levels = {j: tallies[j] for j in listed}
    if not sample.is_whole and (whole or listed):
        blocks = data.source.map(functools.partial(_look, whole=whole, listed=listed))
        whole = [j for j in whole if all(j in own for own, _ in blocks)]
        levels = {j: _tally(*np.hstack([own[j] for _, own in blocks])) for j in listed}
    steps, (low, high) = sample.resolution.step[0].tolist(), data.extremes.tolist()
    n = data.weight / data.unit
    return [
        Column(x, counts, low[j], high[j], j in whole, levels.get(j), steps[j], n)
        for j, (x, counts) in enumerate(tallies)
    ]


def _look(block: Block, whole: list[int], listed: list[int]) -> tuple[list[int], dict[int, Tally]]:
    """Which of the first columns hold only whole numbers, and the levels of the second."""
    tallies = {j: _tally(block.X[:, j], block.row_weights) for j in {*whole, *listed}}
    return [j for j in whole if not (tallies[j].values % 1).any()], {j: tallies[j] for j in listed}


def _tally(x: Floats, weights: Floats) -> Tally:
    observed = ~np.isnan(x) & (weights > 0)
    values, places = np.unique(x[observed].astype(np.float64), return_inverse=True)
    return Tally(values, np.bincount(places, weights[observed]).astype(np.float64))


def candidates(asked: Variable, column: Column) -> list[Variable]:
    """The first is kept unless another type is decisively better. It has the reason for that."""
    if asked.distribution:
        return [asked]
    if asked.type != AUTO:
        return [replace(own, reason=own.reason or asked.reason) for own in _of_type(asked, column)]
    types, reason = _plausible(column)
    found = [own for name in types for own in _of_type(Variable(name), column)]
    if column.low > 0:  # Without zeros, a hurdle adds nothing but its gamma distribution.
        found = [own for own in found if (own.type, own.distribution) != ("hurdle", "lognormal")]
    return [replace(own, reason=reason * (own.type == types[0])) for own in found]


def _plausible(column: Column) -> tuple[list[str], str]:
    low, high, n = column.low, column.high, column.counts.sum()
    counts = ["count"] * (column.whole and low >= 0)
    n_levels = math.inf if column.levels is None else len(column.levels.values)
    if n_levels <= MOST_RATINGS and n >= ROWS_PER_RATING * n_levels:
        if n_levels <= 2:
            return ["categorical"], "it has two values" if n_levels == 2 else "it has one value"
        if counts and low == 0 and n_levels >= _FEWEST_COUNTS:
            return ["count", "ordinal"], "it holds small whole numbers from 0"
        return ["ordinal"], f"it has only {n_levels} values"

    small_counts = bool(counts) and column.rows_at(1) >= _LARGE_PILE * n
    piles = [end for end in (low, high) if column.is_pile(end) and len(column.values) > 2]
    large = [end for end in piles if column.rows_at(end) >= _LARGE_PILE * n]
    hurdle = ["hurdle"] * (0 <= low < high and high not in large and not small_counts)
    limits = (high,) if small_counts else (low, high)  # Small counts have zeros of their own.
    censored = ["censored"] * any(map(column.may_be_limit, limits))
    if not large:
        others = ["lognormal"] * (low > 0) + counts + hurdle + censored
        return ["gaussian", *others], "" if others else "it holds measurements of either sign"
    shares = (f"{column.rows_at(end) / n:.0%} of its values are {end:g}" for end in large)
    types = counts + hurdle + censored if large == [0] else censored + counts
    return types, " and ".join(shares)


def _of_type(asked: Variable, column: Column) -> Iterator[Variable]:
    own = [replace(asked, distribution=name) for name in DISTRIBUTIONS[asked.type]]
    if asked.type in LEVELLED:
        assert column.levels is not None
        yield from _levelled(own, column.levels, column.n_rows)
    elif asked.type == "hurdle":
        centre, spread = _centre_and_spread(column, column.values > 0, logarithmic=True)
        for variable in own:
            yield replace(
                variable, step=column.step, unit=math.exp(centre), floor=_NARROWEST * spread
            )
    elif asked.type == "censored":
        yield from _censored(own, column)
    else:
        yield from own


def _levelled(own: list[Variable], tally: Tally, n_rows: float) -> Iterator[Variable]:
    levels = own[0].levels or tuple(int(v) if v % 1 == 0 else v for v in tally.values.tolist())
    if len(own) > 1 and len(levels) > np.clip(n_rows / _ROWS_PER_LEVEL, *_MANY_LEVELS):
        common, weights = replace(own[1], levels=levels), np.zeros(len(levels))
        weights[np.searchsorted(common.values, tally.values)] = tally.weights
        yield replace(common, shares=tuple((weights / weights.sum() + TINY_SHARE).tolist()))
    yield replace(own[0], levels=levels)


def _censored(own: list[Variable], column: Column) -> Iterator[Variable]:
    ends = np.array([column.low, column.high])
    limited = np.array([column.may_be_limit(end) for end in ends])
    if not limited.any():  # It was asked for, so any tie will do.
        tied = np.array([column.rows_at(end) for end in ends])
        limited = tied >= max(tied.max(), 2)
    if not limited.any() or column.high - column.low <= column.step:
        yield replace(_GAUSSIAN, reason="it has no pile at either end, so nothing is censored")
        return
    low, high = np.where(limited, ends, [-np.inf, np.inf]).tolist()
    for variable in own if column.low > 0 else own[:1]:
        logarithmic = variable.distribution == "lognormal"
        _, spread = _centre_and_spread(column, np.isfinite(column.values), logarithmic)
        rounding = column.step / 2 / (column.high if logarithmic else 1)
        floor = max(_NARROWEST * spread, rounding)
        yield replace(variable, limits=(low, high), step=column.step, unit=spread, floor=floor)


def _centre_and_spread(column: Column, chosen: Flags, logarithmic: bool) -> tuple[float, float]:
    if not chosen.any():
        return 0.0, 1.0
    values, counts = column.values[chosen], column.counts[chosen]
    values = np.log(values) if logarithmic else values
    centre = float(np.average(values, weights=counts))
    return centre, math.sqrt(np.average((values - centre) ** 2, weights=counts)) or 1.0


def mass_correction(variable: Variable, column: Column) -> float:
    """What makes a log-likelihood with masses at piles comparable with that of a density."""
    piles = {"hurdle": (0.0,), "censored": variable.limits}.get(variable.type, ())
    return -sum(map(column.rows_at, piles)) * math.log(column.width) if piles else 0.0
