"""A batch of mixtures to fit: their parts, and the M step over all of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mixtura import _equations
from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import each, put, take
from mixtura._parts.latent import Latent, of_components
from mixtura._parts.part import Part

_WORK_OF_NORMALISING = 30  # In multiply-adds, for one row and one component.


class Statistics(NamedTuple):
    """All that the M step needs of the rows."""

    counts: Floats  # (B, states): N_k. With noise, z has one more state, the last.
    parts: tuple[Any, ...]

    @np.errstate(all="ignore")  # A candidate that has failed has no counts.
    def scaled_to(self, weight: Floats | float) -> "Statistics":
        """As if the rows had this total weight."""
        factors = weight / self.counts.sum(axis=1)
        return self._replace(counts=self.counts * factors[:, None])

    def components(self, chosen: Integers, noise: bool) -> "Statistics":
        """The (B, m) chosen components of each candidate, and the noise if there is any."""
        index = each(chosen)
        counts = (
            np.hstack([self.counts[index], self.counts[:, -1:]]) if noise else self.counts[index]
        )
        return Statistics(counts, of_components(self.parts, chosen))


class Estimate(NamedTuple):
    """Parameters, ready for a pass."""

    weights: Floats  # (B, states): π.
    log_weights: Floats  # What the E step adds for each state: log π, or its expectation.
    parts: tuple[Any, ...]
    origin: Statistics | None = None  # What the M step made it from; None for a given start.

    @staticmethod
    @np.errstate(divide="ignore")
    def of(weights: Floats, parts: tuple[Any, ...], origin: Statistics | None = None) -> "Estimate":
        return Estimate(weights, np.log(weights), parts, origin)

    def components(self, chosen: Integers, noise: bool) -> "Estimate":
        states = each(np.hstack([chosen, np.full((len(chosen), int(noise)), -1)]))
        parts, origin = (
            of_components(self.parts, chosen),
            self.origin and self.origin.components(chosen, noise),
        )
        return Estimate(self.weights[states], self.log_weights[states], parts, origin)


@dataclass(frozen=True, eq=False)
class Model:
    """B candidates, to be fitted by maximum likelihood.

    Arrays have room for K components. A candidate with fewer leaves the last places unused: they
    have no weight, and mirror its first component.
    """

    parts: tuple[Part[Any, Any], ...]
    sizes: Integers  # (B,): each candidate's number of components.
    K: int
    tables: Integers  # (B,): the table of a stack that each is fitted to.
    noise: Floats | None = None  # (B, d): the logarithms of the widths of the uniform box.
    monotone: bool = True  # Whether only rounding or a floor can make a step lose, or fail.
    rough: bool = False  # Seven digits of γ will do, and the entropy is not wanted.
    # For one candidate: a pass may skip the components that were far from a row under this.
    guide: Estimate | None = None

    # A prior keeps every component sound, and spare ones are meant to empty.
    is_bayesian: ClassVar[bool] = False

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, candidates: Any) -> Self:
        if len(self) == len(self.sizes[candidates]) == 1:
            return self
        return replace(
            self,
            parts=tuple(part.take(candidates) for part in self.parts),
            sizes=self.sizes[candidates],
            tables=self.tables[candidates],
            noise=take(self.noise, candidates),
        )

    def maximise(self, statistics: Statistics, previous: Estimate | None = None) -> Estimate:
        """The M step."""
        statistics = self.trimmed(statistics)
        N = statistics.counts[:, : self.K]
        before = (None,) * len(self.parts) if previous is None else previous.parts
        parameters = tuple(
            part.maximise(averages, N, old)
            for part, averages, old in zip(self.parts, statistics.parts, before, strict=True)
        )
        return Estimate.of(_equations.mixing_weights(statistics.counts), parameters, statistics)

    def objective(self, estimate: Estimate, found: Statistics, log_likelihood: Floats) -> Floats:
        """What the iterations raise, given an E step's results."""
        return log_likelihood

    def pooled(self, mine: Statistics, theirs: Statistics) -> Statistics:
        """Component by component, the statistics of both sets of rows together."""
        counts = mine.counts + theirs.counts
        share = (theirs.counts / np.maximum(counts, _equations.TINY_COUNT))[:, : self.K]
        pairs = zip(self.parts, mine.parts, theirs.parts, strict=True)
        return Statistics(counts, tuple(part.pooled(a, b, share) for part, a, b in pairs))

    def trimmed(self, statistics: Statistics) -> Statistics:
        """With no weight in the unused places, and the first component's statistics."""
        if self._unused is None:
            return statistics
        (b, k), counts = self._unused, statistics.counts.copy()
        counts[b, k] = 0
        return Statistics(counts, put(statistics.parts, (b, k), take(statistics.parts, (b, 0))))

    def n_parameters(self) -> Integers:
        """(B,), apart from those of the noise."""
        return self.sizes - 1 + sum(part.n_parameters(self.sizes) for part in self.parts)

    @property
    def joint(self) -> int:
        """The place of the part whose columns are correlated. There must be one."""
        return [part.is_joint for part in self.parts].index(True)

    @property
    def latent(self) -> Latent[Any, Any] | None:
        """The last part, if p(z) is more than the weights."""
        return last if isinstance(last := self.parts[-1], Latent) else None

    @property
    def has_noise(self) -> bool:
        return self.noise is not None

    @property
    def is_plain(self) -> bool:
        """Whether the M step is that of maximum likelihood, with no prior and nothing held."""
        return not self.is_bayesian and all(part.is_plain for part in self.parts)

    @cached_property
    def used(self) -> Flags:
        """(B, K)"""
        return np.arange(self.K) < self.sizes[:, None]

    @cached_property
    def work(self) -> int:
        return work_of(self.parts, self.K)

    @cached_property
    def _unused(self) -> tuple[Integers, ...] | None:
        return None if self.sizes.min() == self.K else np.nonzero(~self.used)


def work_of(parts: tuple[Part[Any, Any], ...], K: int) -> int:
    """Roughly, the multiply-adds that a pass spends on one row for one candidate."""
    return K * (_WORK_OF_NORMALISING + sum(part.work() for part in parts))
