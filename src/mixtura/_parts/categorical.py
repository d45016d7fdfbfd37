"""Columns of categories or ratings: latent class analysis (Lazarsfeld and Henry 1968)."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._parts.linear import SOFTENING, TINY_SHARE, Indicators
from mixtura._parts.part import Part
from mixtura._rows import Block

_MOST_COORDINATES = 12  # Of one column. Its rarer levels do not steer starts and moves.


class Answers(NamedTuple):
    cells: Indicators
    n_unseen: Integers | None  # (T, 1, n): of the cells that hold no level, if there are any.


@dataclass(frozen=True, eq=False)
class Categorical(Part[Floats, Floats]):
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
        return Categorical, self.columns, np.concatenate(self.levels).tobytes()

    def log_density(self, parameters: Floats, x: Answers) -> Floats:
        found = x.cells.looked_up(np.log(parameters))
        return found if x.n_unseen is None else found + x.n_unseen * np.log(TINY_SHARE)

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


@dataclass(frozen=True, eq=False)
class CommonLevels(Part[Floats, Floats]):
    """p(x_j = l | z) = θ_jl in every component, so θ is the levels' shares in the whole table.

    EM has nothing to estimate, and a single zero for each component stands for the parameters.
    """

    each: Categorical
    shares: Floats  # (L,): θ

    def encode(self, rows: Block) -> Floats:
        theta = np.tile(self.shares, (len(rows.X), 1, 1))
        return self.each.log_density(theta, self.each.encode(rows))

    def log_density(self, parameters: Floats, x: Floats) -> Floats:
        return parameters + x

    def statistics(self, given: Floats | None, x: Floats, gamma: Floats, N: Floats) -> Floats:
        return np.zeros((*N.shape, 1))

    def maximise(self, averages: Floats, N: Floats, previous: Floats | None) -> Floats:
        return averages

    def sample(self, parameters: Floats, z: Integers, rng: np.random.Generator) -> Floats:
        return self.each.sample(self.shares[None], np.zeros_like(z), rng)

    def n_parameters(self, K: Integers) -> Integers:
        return self.each.n_parameters(np.ones_like(K))

    @property
    def n_patterns(self) -> float:
        return self.each.n_patterns

    def coordinates(self, X: Floats) -> Floats:
        return X[:, :0]
