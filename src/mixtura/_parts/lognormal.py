"""The correlated columns, of which some are lognormal, as a density in the data's own units.

A fit takes the logarithms once, beforehand, so this part only scores and samples its result.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._parts.part import Part
from mixtura._parts.uniform import LogUniform, Uniform
from mixtura._rows import Block


class Encoded(NamedTuple):
    of_logarithms: Any
    log_jacobian: Floats  # (T, n)


@np.errstate(divide="ignore", invalid="ignore")
def with_logarithms(rows: Block, columns: tuple[int, ...]) -> Block:
    X = rows.X.astype(np.float64)
    X[..., columns] = np.log(X[..., columns])
    return replace(rows, X=X)


def log_jacobian(logarithms: Floats, columns: tuple[int, ...]) -> Floats:
    """For each row, log |dy/dx| = −Σ_j log x_j over its observed cells in these columns."""
    return -np.nansum(logarithms[..., columns], axis=-1)


@dataclass(frozen=True, eq=False)
class Lognormal(Part[Any, Any]):
    """p(x) = p(y) |dy/dx|, with y = log x in the `logged` columns of the table."""

    inner: Part[Any, Any]
    logged: tuple[int, ...]

    is_joint = True

    def encode(self, rows: Block) -> Encoded:
        rows = with_logarithms(rows, self.logged)
        return Encoded(self.inner.encode(rows), log_jacobian(rows.X, self.logged))

    @property
    def encoding(self) -> Hashable:
        return self.inner.encoding, self.logged

    def log_density(self, parameters: Any, x: Encoded) -> Floats:
        return self.inner.log_density(parameters, x.of_logarithms) + x.log_jacobian[:, None]

    def noise(self, i: int, low: float, high: float) -> Uniform:
        is_logged = self.columns[i] in self.logged
        return LogUniform(math.log(low), math.log(high)) if is_logged else Uniform(low, high)

    def log_noise(self, X: Floats, log_widths: Floats) -> Floats:
        """The widths are those of the logarithms."""
        logarithms = np.log(X[..., np.isin(self.columns, self.logged)], dtype=np.float64)
        return super().log_noise(X, log_widths) - np.nansum(logarithms, axis=-1)[:, None]

    def statistics(self, given: Any, x: Encoded, gamma: Floats, N: Floats) -> Any:
        return self.inner.statistics(given, x.of_logarithms, gamma, N)

    def maximise(self, averages: Any, N: Floats, previous: Any) -> Any:
        return self.inner.maximise(averages, N, previous)

    def pooled(self, mine: Any, theirs: Any, share: Floats) -> Any:
        return self.inner.pooled(mine, theirs, share)

    def sample(self, parameters: Any, z: Integers, rng: np.random.Generator) -> Floats:
        X, logged = self.inner.sample(parameters, z, rng), np.isin(self.columns, self.logged)
        X[:, logged] = np.exp(X[:, logged].clip(-700, 700))
        return X

    def n_parameters(self, K: Integers) -> Integers:
        return self.inner.n_parameters(K)

    def work(self) -> int:
        return self.inner.work()

    def room(self) -> int:
        return self.inner.room()
