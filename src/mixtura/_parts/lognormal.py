"""The correlated columns, of which some are skewed, as a density in the data's own units.

A fit takes the logarithms once, beforehand, so this part only scores and samples its result.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._parts.logarithm import Logged, antilogarithms, log_jacobian, logarithms
from mixtura._parts.part import Part
from mixtura._parts.uniform import LogUniform, Uniform
from mixtura._rows import Block


class Transformed(NamedTuple):
    of_logarithms: Any
    log_jacobian: Floats  # (T, n)


def with_logarithms(rows: Block, logged: Logged) -> Block:
    return replace(rows, X=logarithms(rows.X, logged))


@dataclass(frozen=True, eq=False)
class InLogarithms(Part[Any, Any]):
    """p(x) = p(y) |dy/dx|, where y is the logarithm of x in the `logged` columns of the table."""

    inner: Part[Any, Any]
    logged: Logged

    is_joint = True

    def encode(self, rows: Block) -> Transformed:
        rows = with_logarithms(rows, self.logged)
        return Transformed(self.inner.encode(rows), log_jacobian(rows.X, self.logged))

    @property
    def encoding(self) -> Hashable:
        return self.inner.encoding, tuple(self.logged.items())

    def log_density(self, parameters: Any, x: Transformed) -> Floats:
        return self.inner.log_density(parameters, x.of_logarithms) + x.log_jacobian[:, None]

    def noise(self, i: int, low: float, high: float) -> Uniform:
        if (own := self._by_place.get(i)) is None:
            return Uniform(low, high)
        return LogUniform(float(own.of(low)), float(own.of(high)), logarithm=own)

    def log_noise(self, X: Floats, log_widths: Floats) -> Floats:
        """The widths are those of the logarithms."""
        jacobian = log_jacobian(logarithms(X, self._by_place), self._by_place)
        return super().log_noise(X, log_widths) + jacobian[:, None]

    def statistics(self, given: Any, x: Transformed, gamma: Floats, N: Floats) -> Any:
        return self.inner.statistics(given, x.of_logarithms, gamma, N)

    def maximise(self, averages: Any, N: Floats, previous: Any) -> Any:
        return self.inner.maximise(averages, N, previous)

    def pooled(self, mine: Any, theirs: Any, share: Floats) -> Any:
        return self.inner.pooled(mine, theirs, share)

    def sample(self, parameters: Any, z: Integers, rng: np.random.Generator) -> Floats:
        return antilogarithms(self.inner.sample(parameters, z, rng), self._by_place)

    def n_parameters(self, K: Integers) -> Integers:
        return self.inner.n_parameters(K)

    def work(self) -> int:
        return self.inner.work()

    def room(self) -> int:
        return self.inner.room()

    @property
    def _by_place(self) -> Logged:
        return {self.columns.index(j): own for j, own in self.logged.items()}
