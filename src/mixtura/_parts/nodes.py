"""Columns of levels that depend on each other within a component.

They are independent given a second hidden variable, whose values are the nodes:

    p(x | z_k = 1) = Σ_q w_kq Π_j θ_kqj(x_j)

Arrays run over the levels of all columns, one after another, as in the inner part.
"""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import take
from mixtura._parts.linear import SOFTENING, TINY_SHARE, Indicators
from mixtura._parts.wrapper import Wrapper
from mixtura._rows import Block

_N_SWEEPS = 3  # Of proportional fitting. The next M step goes on from where they end.


class Shares(NamedTuple):
    """Of a component's rows."""

    nodes: Floats  # (B, K, Q)
    answers: Floats  # (B, K, Q, L)


class Encoded(NamedTuple):
    cells: Indicators
    n_unseen: Integers | None
    last: np.ndarray  # (1,) of objects: what `log_density` last found, for `statistics`.


@dataclass(frozen=True, eq=False)
class Nested(Wrapper):
    """Its parameters are a named tuple that starts with `nodes`, the (B, K, Q) weights w."""

    levels: tuple[Floats, ...]  # For each column, in rising order.
    n_nodes: int

    @abstractmethod
    def conditional(self, parameters: Any) -> Floats:
        """Return θ: (B, K, Q, L), or (B, 1, Q, L) if it is the same in all components."""

    @abstractmethod
    def first_posterior(self, x: Any, gamma: Floats) -> Floats:
        """Return (B or 1, Q, n): each row's share in each node, at the start."""

    def encode(self, rows: Block) -> Encoded:
        cells, n_unseen = self.inner.encode(rows)
        return Encoded(cells, n_unseen, np.array([None]))

    @property
    def encoding(self) -> Hashable:
        return type(self), self.inner.encoding

    def log_density(self, parameters: Any, x: Any) -> Floats:
        likelihoods, top = self._likelihoods(parameters, x)
        x.last[0] = parameters, likelihoods
        found = np.log(_mixed(parameters.nodes, likelihoods)) + top
        return found if x.n_unseen is None else found + x.n_unseen * np.log(TINY_SHARE)

    def statistics(self, given: Any, x: Any, gamma: Floats, N: Floats) -> Shares:
        if given is None:
            likelihoods = self.first_posterior(x, gamma)[:, None]
            w = np.ones((*N.shape, self.n_nodes))
        else:
            last, x.last[0], w = x.last[0], None, given.nodes
            likelihoods = last[1] if last and last[0] is given else self._likelihoods(given, x)[0]
        ratios = gamma / _mixed(w, likelihoods)
        nodes = w * (likelihoods @ ratios[..., None])[..., 0] / N[..., None]
        return Shares(nodes, self._answers(w, likelihoods, ratios, x, N))

    def sample(self, parameters: Any, z: Integers, rng: np.random.Generator) -> Floats:
        theta, q = (
            self.conditional(take(parameters, None))[0],
            drawn_places(parameters.nodes[z], rng),
        )
        each = zip(self.levels, self.by_column(theta), strict=True)
        return np.column_stack([v[drawn_places(own[z % len(own), q], rng)] for v, own in each])

    def by_column(self, values: Floats) -> list[Floats]:
        return np.split(values, self.sizes.cumsum()[:-1], axis=-1)

    @cached_property
    def sizes(self) -> Integers:
        return np.array([len(own) for own in self.levels])

    def work(self) -> int:
        return self.n_nodes * (20 + self.inner.work())

    def room(self) -> int:
        return self.n_nodes

    def _answers(self, w: Floats, likelihoods: Floats, ratios: Floats, x: Any, N: Floats) -> Floats:
        """Return the share of each component's rows that is at each node and holds each level."""
        rows = (w[..., None] * likelihoods * ratios[:, :, None]).reshape(len(w), w[0].size, -1)
        shares = x.cells.shares(rows, N.repeat(self.n_nodes, axis=1), self.sizes.sum())
        return shares.reshape(*w.shape, -1)

    def _likelihoods(self, parameters: Any, x: Any) -> tuple[Floats, Floats]:
        """Return Π_j θ_kqj(x_j) over its largest value among the nodes, and the log of that."""
        theta = self.conditional(parameters)
        logs = x.cells.looked_up(np.log(theta).reshape(len(theta), -1, theta.shape[-1]))
        logs = logs.reshape(*theta.shape[:3], -1)
        top = logs.max(axis=2)
        logs -= top[:, :, None]  # In place, since this is the largest array of a pass.
        return np.exp(logs, out=logs), top


class Tables(NamedTuple):
    nodes: Floats
    conditional: Floats


@dataclass(frozen=True, eq=False)
class Joined(Nested):
    """A question and its follow-ups. The nodes are the question's levels.

    A follow-up has θ_kql ∝ α_kl ψ_ql, so its odds ratios with the question are the same in all
    components. These are the direct effects of Hagenaars (1988).
    """

    question: int  # Its place among the columns.

    def conditional(self, parameters: Tables) -> Floats:
        return parameters.conditional

    def first_posterior(self, x: Any, gamma: Floats) -> Floats:
        places = x.cells.places[:, self.question, None] - self.sizes[: self.question].sum()
        return (places == np.arange(self.n_nodes)[:, None]) + TINY_SHARE

    def maximise(self, averages: Shares, N: Floats, previous: Tables | None) -> Tables:
        """Match each follow-up's totals in the components, and those at the nodes, by turns."""
        weights = N / N.sum(axis=1, keepdims=True) + TINY_SHARE
        counts = weights[..., None, None] * (averages.answers + TINY_SHARE)
        n, theta = self._totals(counts), previous.conditional if previous else np.ones_like(counts)
        for axis in (1, 2) * _N_SWEEPS:
            theta = theta * counts.sum(axis, keepdims=True) / (n * theta).sum(axis, keepdims=True)
            theta = np.maximum(theta / self._totals(theta), TINY_SHARE)
        nodes = averages.nodes + TINY_SHARE
        return Tables(nodes / nodes.sum(axis=2, keepdims=True), theta)

    def n_parameters(self, K: Integers) -> Integers:
        free = self.sizes.sum() - len(self.columns)
        return K * free + (self.n_nodes - 1) * (free - self.n_nodes + 1)

    def loosened(self, parameters: Tables, n_rows: int) -> Tables:
        nodes = np.maximum(parameters.nodes, 1 / n_rows)
        return parameters._replace(nodes=nodes / nodes.sum(axis=2, keepdims=True))

    def statistics(self, given: Any, x: Any, gamma: Floats, N: Floats) -> Shares:
        found = super().statistics(given, x, gamma, N)
        if given is not None:
            return found
        # A share of zero would stay zero, so a partition's move towards those of all rows.
        overall = super().statistics(None, x, gamma.sum(1, keepdims=True), N.sum(1, keepdims=True))
        return Shares(*(a + SOFTENING * (b - a) for a, b in zip(found, overall, strict=True)))

    def _totals(self, values: Floats) -> Floats:
        """Return each column's sum over its levels, at each of its levels."""
        starts = self.sizes.cumsum() - self.sizes
        return np.add.reduceat(values, starts, axis=-1).repeat(self.sizes, axis=-1)


def drawn_places(probabilities: Floats, rng: np.random.Generator) -> Integers:
    """Draw a place for each row of probabilities."""
    return (probabilities[:, :-1].cumsum(axis=1) <= rng.random((len(probabilities), 1))).sum(axis=1)


def _mixed(w: Floats, likelihoods: Floats) -> Floats:
    return (w[:, :, None] @ likelihoods)[:, :, 0]
