"""Columns of categories or ratings: latent class analysis (Lazarsfeld and Henry 1968)."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._parts.linear import SOFTENING, TINY_SHARE, Indicators
from mixtura._parts.part import Part
from mixtura._parts.uniform import Uniform
from mixtura._rows import Block
from mixtura._schema.spelling import text_of
from mixtura._types.axes import Axis, Indicator, NamedAxis
from mixtura._types.profile import Profile
from mixtura._types.thresholds import PROBITS, Thresholded
from mixtura._types.variable import Parameters, Proposal, Summary, Variable

_MOST_COORDINATES = 12  # Of one column. Its rarer levels do not steer starts and moves.
_MOST_DRAWN = 8  # Levels of one column: those in which the components differ most.
# With many levels and few rows for each, probabilities of its own may cost a component more than
# all the other columns earn it. Many is over 20 on a short table, and over 200 on any.
_MANY_LEVELS, _ROWS_PER_LEVEL = (20, 200), 100
_OWN, _COMMON = "levels", "common levels"  # The second is what version 2 files call shared levels.
# With fewer levels, a location and a spread save nothing. More make the M step slow.
_LEVELS_FOR_THRESHOLDS = range(4, 32)


class Answers(NamedTuple):
    cells: Indicators
    n_unseen: Integers | None  # (T, 1, n): of the cells that hold no level, if there are any.


@dataclass(frozen=True, eq=False)
class OwnLevels(Part[Floats, Floats]):
    """p(x_j = l | z_k = 1) = θ_kjl. Arrays run over the L levels of all columns, one after another.

    A value that is no level is as unlikely in every component as a level that it never showed.
    """

    levels: tuple[Floats, ...]  # For each column, in rising order.
    ordered: tuple[bool, ...]

    def encode(self, rows: Block) -> Answers:
        places = self._places(X := super().encode(rows))
        unseen = (places == self._L) & ~np.isnan(X)
        return Answers(
            Indicators.of(places, self._L), unseen.sum(1, keepdims=True) if unseen.any() else None
        )

    @cached_property
    def encoding(self) -> Hashable:
        return OwnLevels, self.columns, np.concatenate(self.levels).tobytes()

    def log_density(self, parameters: Floats, x: Answers) -> Floats:
        found = x.cells.looked_up(np.log(parameters))
        return found if x.n_unseen is None else found + x.n_unseen * np.log(TINY_SHARE)

    def noise(self, i: int, low: float, high: float) -> Uniform:
        return Uniform(piles=tuple(self.levels[i].tolist()))

    def log_noise(self, X: Floats, log_widths: Floats) -> Floats:
        return super().log_noise(X, np.broadcast_to(np.log(self._sizes), log_widths.shape))

    def statistics(self, given: Floats | None, x: Answers, gamma: Floats, N: Floats) -> Floats:
        shares = x.cells.shares(gamma, N, self._L)
        if given is None:
            return (1 - SOFTENING) * shares + SOFTENING / np.repeat(self._sizes, self._sizes)
        return shares

    def maximise(self, averages: Floats, N: Floats, previous: Floats | None) -> Floats:
        """θ_kjl is the level's share of the component's rows in which column j is observed."""
        return self._normalised(averages + TINY_SHARE)

    def loosened(self, parameters: Floats, n_rows: int) -> Floats:
        """A level that a component lacks in the sample may be merely rare."""
        return self._normalised(np.maximum(parameters, 1 / n_rows))

    def sample(self, parameters: Floats, z: Integers, rng: np.random.Generator) -> Floats:
        X = np.empty((len(z), len(self.columns)))
        for j, theta in enumerate(np.split(parameters, self._starts[1:], axis=1)):
            for k in np.unique(z):
                X[z == k, j] = rng.choice(self.levels[j], (z == k).sum(), p=theta[k])
        return X

    def n_parameters(self, K: Integers) -> Integers:
        return K * (self._L - len(self.columns))

    @property
    def n_patterns(self) -> float:
        return math.prod(map(float, self._sizes))

    def work(self) -> int:
        return int(2 * np.minimum(self._sizes, 24).sum())

    def coordinates(self, X: Floats) -> Floats:
        """The rank of an ordered level, or an indicator for each of the commonest levels."""
        places, found = self._places(X), [X[:, :0]]
        for j in range(len(self.columns)):
            own, size = places[:, j, None] - self._starts[j], self._sizes[j]
            gaps = places[:, j, None] == self._L
            if not self.ordered[j] and size > 2:
                commonest = np.argsort(-np.bincount(own[~gaps], minlength=size), kind="stable")
                own = own == commonest[:_MOST_COORDINATES, None]
            found.append(np.where(gaps, np.nan, own))
        return np.concatenate(found, axis=1)

    def _normalised(self, shares: Floats) -> Floats:
        return shares / np.add.reduceat(shares, self._starts, axis=2).repeat(self._sizes, axis=2)

    def _places(self, X: Floats) -> Integers:
        places = np.empty(X.shape, np.intp)
        for j, levels in enumerate(self.levels):
            nearest = np.searchsorted(levels[:-1], X[:, j])
            places[:, j] = np.where(levels[nearest] == X[:, j], self._starts[j] + nearest, self._L)
        return places

    @cached_property
    def _sizes(self) -> Integers:
        return np.array([len(levels) for levels in self.levels])

    @cached_property
    def _starts(self) -> Integers:
        return np.cumsum(self._sizes) - self._sizes

    @cached_property
    def _L(self) -> int:
        return int(self._sizes.sum())


class Levelled(Variable):
    """What ratings and categories share: a probability for each level."""

    def candidates(self, column: Profile) -> Sequence[Variable]:
        assert column.levels is not None
        seen = column.levels.values.tolist()
        levels = self.levels or tuple(int(v) if v % 1 == 0 else v for v in seen)
        return [replace(self, distribution=_OWN, levels=levels)]

    @property
    def kind(self) -> Hashable:
        return Levelled

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> Part[Any, Any]:
        levels, ordered = zip(*((own.values, own.is_ordered) for own in alike), strict=True)
        return OwnLevels(columns, levels, ordered)

    def split(self, parameters: Any, alike: Sequence[Any]) -> list[Parameters]:
        ends = np.cumsum([len(own.levels) for own in alike])
        return [{"probabilities": theta} for theta in np.split(parameters, ends[:-1], axis=-1)]

    def joined(self, each: Sequence[Parameters]) -> Any:
        return np.concatenate([own["probabilities"] for own in each], axis=-1)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return ("probabilities",)

    def shape_of(self, name: str) -> tuple[int, ...]:
        return (len(self.levels),)

    def settings(self) -> dict[str, Any]:
        return {"levels": list(self.levels)}

    def with_settings(self, entry: Mapping[str, Any]) -> Self:
        own = replace(self, levels=tuple(entry["levels"]))
        keys = set(map(text_of, own.levels)) - {""}
        if not 0 < len(keys) == len(own.levels) or not (np.diff(own.values) > 0).all():
            raise ValueError("its levels must be different names, or numbers that rise")
        is_common = self.distribution == _COMMON
        return replace(own, distribution=_OWN, is_shared=True) if is_common else own

    def check(self, name: str, values: Floats) -> None:
        super().check(name, values)
        if name == "probabilities" and np.abs(values.sum(axis=1) - 1).max() > 1e-6:
            raise ValueError("each component's probabilities must sum to 1")

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        """Return the mean and the variance of the levels' values, or NaN for names."""
        x = self.values + (np.nan if self.has_names and self.levels != (False, True) else 0)
        mean = p["probabilities"] @ x
        return mean, np.vecdot(p["probabilities"], np.square(x - mean[..., None]))

    def cdf(self, p: Parameters, x: Floats) -> Floats:
        return (x >= self.values) @ p["probabilities"].T

    def summaries(self, p: Parameters) -> list[Summary]:
        shares = np.moveaxis(p["probabilities"], -1, 0)
        return [Summary("share", *own) for own in zip(self.level_names, shares, strict=True)]

    def caption(self, p: Parameters) -> str:
        return "share of each category"

    def trait(self, p: Parameters, k: int) -> str:
        return f"median {self.level_names[np.argmax(p['probabilities'][k].cumsum() >= 0.5)]}"

    def imputed(self, p: Parameters, gamma: Floats, noise_mean: float) -> Floats:
        """Return the median of ordered levels, and the likeliest of others."""
        of_noise = (1 - gamma.sum(axis=1, keepdims=True)) / len(self.levels)
        shares = (gamma[:, None] @ p["probabilities"])[:, 0] + of_noise
        best = (shares.cumsum(axis=1) >= 0.5 if self.is_ordered else shares).argmax(axis=1)
        return self.values[best]

    def axes(self, p: Parameters, weights: Floats, draws: Floats) -> Sequence[Axis]:
        names, values = self.level_names, self.values
        if self.is_ordered and len(names) > 2:
            return [NamedAxis(tuple(names)) if self.has_names else Axis()]
        return [Indicator(c, values[c], names[c]) for c in self._telling(p, weights)]

    def _telling(self, p: Parameters, weights: Floats) -> list[int]:
        """Return the places of the levels that best tell the components apart."""
        if len(self.levels) <= 2:  # The first of two says nothing more.
            return [len(self.levels) - 1]
        overall = np.average(p["probabilities"], axis=0, weights=weights)
        if self.is_shared:
            return [int(overall.argmax())]
        differences = weights @ np.abs(p["probabilities"] - overall) + 1e-6 * overall
        return sorted(np.argsort(-differences, kind="stable")[:_MOST_DRAWN].tolist())


class Ordinal(Thresholded, Levelled):
    """Its probabilities are free, or follow from a location and a spread over thresholds."""

    type = "ordinal"
    distributions: ClassVar[Mapping[str, Any]] = dict.fromkeys([_OWN, *PROBITS])

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        return Proposal(f"it has only {column.n_ratings} values") if column.n_ratings > 2 else None

    def candidates(self, column: Profile) -> Sequence[Variable]:
        (free,) = super().candidates(column)
        names = self.distributions if len(free.levels) in _LEVELS_FOR_THRESHOLDS else [_OWN]
        return [replace(free, distribution=name) for name in names]


class Categorical(Levelled):
    type, is_ordered = "categorical", False
    distributions: ClassVar[Mapping[str, Any]] = {_OWN: None, _COMMON: None}

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        reason = {1: "it has one value", 2: "it has two values"}.get(column.n_ratings)
        return Proposal(reason) if reason else None

    def is_costly(self, column: Profile) -> bool:
        return len(self.levels) > np.clip(column.n_rows / _ROWS_PER_LEVEL, *_MANY_LEVELS)
