"""The distribution of one column in the noise component."""

from dataclasses import dataclass

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._parts.logarithm import NATURAL, Logarithm


@dataclass(frozen=True)
class Uniform:
    """Uniform from `low` to `high`. Each pile is as likely as that whole range, if there is one."""

    low: float = 0.0
    high: float = 0.0
    piles: tuple[float, ...] = ()

    @property
    def mean(self) -> float:
        return (sum(self.piles) + self._has_range * (self.low + self.high) / 2) / self._n_shares

    def cdf(self, x: Floats) -> Floats:
        inside = np.interp(x, [self.low, self.high], [0, self._has_range])
        return (inside + (x[:, None] >= self.piles).sum(axis=1)) / self._n_shares

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        x = rng.uniform(self.low, self.high, n)
        if self.piles:
            share = rng.integers(self._n_shares, size=n)
            x[share < len(self.piles)] = np.take(self.piles, share[share < len(self.piles)])
        return x

    @property
    def _has_range(self) -> bool:
        return self.low < self.high

    @property
    def _n_shares(self) -> int:
        return len(self.piles) + self._has_range


@dataclass(frozen=True)
class LogUniform(Uniform):
    """The logarithm is uniform from `low` to `high`."""

    logarithm: Logarithm = NATURAL

    @property
    def mean(self) -> float:
        first, last = np.add(*self.logarithm.halves(np.array([self.low, self.high])))
        return float(self.logarithm.centre + (last - first) / (self.high - self.low))

    def cdf(self, x: Floats) -> Floats:
        return super().cdf(np.fmax(self.logarithm.of(x), self.low))

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.logarithm.inverse(super().sample(n, rng))


def log_uniform(observed: Flags, inside: Flags, n_piles: Floats, log_widths: Floats) -> Floats:
    """(B, 1, n): the log density of such columns, from (T, n, columns) flags of their cells."""
    return -np.log1p(n_piles) @ observed.mT[:, None] - log_widths[:, None] @ inside.mT
