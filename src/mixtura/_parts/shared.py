"""Columns that do not separate the groups: p(x | z) = p(x), for any type."""

from typing import Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import along, leaves, mapped, take
from mixtura._parts.wrapper import Wrapper

_FIRST = np.s_[:, :1]
_LEAST = -1e9  # A lower log density would round away what the other columns say of a row's group.


class Shared(Wrapper):
    """The inner part fits one component to the rows of all, and every component holds a copy."""

    def log_density(self, parameters: Any, x: Any) -> Floats:
        found = np.maximum(self.inner.log_density(take(parameters, _FIRST), x), _LEAST)
        return _copies(found, leaves(parameters)[0])

    def statistics(self, given: Any, x: Any, gamma: Floats, N: Floats) -> Any:
        together = gamma.sum(axis=1, keepdims=True), N.sum(axis=1, keepdims=True)
        return _copies(self.inner.statistics(take(given, _FIRST), x, *together), N)

    def maximise(self, averages: Any, N: Floats, previous: Any) -> Any:
        """The copies may differ after they were pooled or moved, so their mean is taken."""
        total = N.sum(axis=1, keepdims=True)
        return _copies(self.inner.maximise(overall(averages, N), total, take(previous, _FIRST)), N)

    def sample(self, parameters: Any, z: Integers, rng: np.random.Generator) -> Floats:
        return self.inner.sample(parameters, z, rng)

    def n_parameters(self, K: Integers) -> Integers:
        return self.inner.n_parameters(np.ones_like(K))

    def scales(self, averages: Any) -> Any:
        return self.inner.scales(averages)

    def restrained(self, leap: Any, step: Any) -> Any:
        return self.inner.restrained(leap, step)

    def loosened(self, parameters: Any, n_rows: int) -> Any:
        return self.inner.loosened(parameters, n_rows)

    def coordinates(self, X: Floats) -> Floats:
        return X[:, :0]

    def work(self) -> int:
        return len(self.columns)


def overall(averages: Any, N: Floats) -> Any:
    """Return the statistics of all components together, as those of one."""
    shares = N / N.sum(axis=1, keepdims=True)
    return mapped(lambda own: (along(shares, own) * own).sum(axis=1, keepdims=True), averages)


def _copies(tree: Any, like: Floats) -> Any:
    return mapped(lambda own: own.repeat(like.shape[1], axis=1), tree)
