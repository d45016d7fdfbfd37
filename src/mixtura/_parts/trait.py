"""Items that measure one continuous trait t: the graded response model (Samejima 1969).

P(x_j ≤ l | t) = Φ(τ_jl − a_j t), and t | z_k ~ N(μ_k, 1). So components differ only in where they
lie on the trait. The integral over t is a sum over evenly spaced nodes, which serve all of them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from mixtura._arrays import Flags, Floats, Integers
from mixtura._parts.linear import TINY_SHARE
from mixtura._parts.nodes import Nested, Shares

NODES = np.linspace(-6, 6, 41)
_NO_THRESHOLD = 1e3  # It fills the places of an item that has fewer levels than others.
_STEEPEST, _FARTHEST = 6.0, 3.5  # Beyond this slope and this mean, the nodes would not do.
_FIRST_VARIANCE = 0.25  # Of a row's trait, given its score on the first principal component.
_N_FIRST_STEPS, _N_HALVINGS = 4, 5


class Items(NamedTuple):
    nodes: Floats
    slope: Floats  # (B, K, columns), the same in every component.
    thresholds: Floats  # (B, K, columns, most levels − 1), likewise.


@dataclass(frozen=True, eq=False)
class Trait(Nested):
    def conditional(self, parameters: Items) -> Floats:
        theta = responses(parameters.slope[:, :1], parameters.thresholds[:, :1])
        return theta.swapaxes(2, 3)[..., self._is_level]

    def first_posterior(self, x: Any, weights: Floats) -> Floats:
        places, w = x.cells.places, weights[:, None] / weights.sum(axis=1)[:, None, None]
        seen = (places < self.sizes.sum()) * w
        mean = np.vecdot(seen, places) / (seen.sum(axis=2) + TINY_SHARE)
        Z = (seen > 0) * (places - mean[..., None])
        Z /= np.sqrt(np.vecdot(w, Z**2) + TINY_SHARE)[..., None]
        variances, axes = np.linalg.eigh(np.nan_to_num((w * Z) @ Z.mT))
        axis = axes[..., -1] * np.where(axes[..., -1].sum(axis=1, keepdims=True) < 0, -1, 1)
        scores = axis[:, None] @ Z / np.sqrt(variances[:, -1:, None] + TINY_SHARE)
        return np.exp(-np.square(NODES[:, None] - scores.clip(-4, 4)) / (2 * _FIRST_VARIANCE))

    def maximise(self, averages: Shares, N: Floats, previous: Items | None) -> Items:
        """Fit the items at the nodes, and then standardise the trait (Liu et al. 1998)."""
        pi = N / N.sum(axis=1, keepdims=True)
        counts = np.zeros((len(N), len(NODES), *self._is_level.shape))
        counts[..., self._is_level] = np.einsum("bk,bkql->bql", pi, averages.answers) + TINY_SHARE
        counts = counts.swapaxes(1, 2)
        if previous is None:
            below = counts.sum(axis=2).cumsum(axis=2)
            tau = ndtri((below[..., :-1] / below[..., -1:]).clip(1e-9, 1 - 1e-9))
            a, tau = np.zeros(tau.shape[:2]), self.padded(tau + 1e-6 * np.arange(tau.shape[2]))
        else:
            a, tau = previous.slope[:, 0], previous.thresholds[:, 0]
        for _ in range(1 if previous else _N_FIRST_STEPS):
            a, tau = _scoring_step(counts, a, tau)

        shares = (averages.nodes + TINY_SHARE) / (averages.nodes + TINY_SHARE).sum(2, keepdims=True)
        mu = shares @ NODES
        centre = np.vecdot(pi, mu)[:, None]
        sigma = np.sqrt(np.vecdot(pi, shares @ NODES**2 - mu**2).clip(0.1))[:, None]
        mu = ((mu - centre) / sigma).clip(-_FARTHEST, _FARTHEST)
        w = np.exp(-0.5 * np.square(NODES - mu[..., None]))
        a, tau = (a * sigma).clip(-_STEEPEST, _STEEPEST), self.padded(tau - (a * centre)[..., None])
        copies = (own[:, None].repeat(N.shape[1], axis=1) for own in (a, tau))
        return Items(w / w.sum(axis=2, keepdims=True), *copies)

    def n_parameters(self, K: Integers) -> Integers:
        return self.sizes.sum() + K - 1

    def padded(self, thresholds: Floats) -> Floats:
        """Return them with those beyond each item's last level out of reach."""
        return np.where(self._is_level[:, 1:], thresholds, _NO_THRESHOLD)

    def work(self) -> int:
        return super().work() // 4  # The components share most of it.

    def _answers(self, w: Floats, likelihoods: Floats, ratios: Floats, x: Any, N: Floats) -> Floats:
        """Return the shares among all rows, since the components share the items."""
        total = N.sum(axis=1, keepdims=True).repeat(self.n_nodes, axis=1)
        shares = x.cells.shares(likelihoods[:, 0] * (w.mT @ ratios), total, self.sizes.sum())
        return shares[:, None].repeat(N.shape[1], axis=1)

    @cached_property
    def _is_level(self) -> Flags:
        return np.arange(self.sizes.max()) < self.sizes[:, None]


def items_of(nodes: Floats, slopes: list[Floats], thresholds: list[Floats]) -> Items:
    """Return the parameters of the part, from each item's own."""
    tau = np.full((len(nodes), len(slopes), max(own.shape[1] for own in thresholds)), _NO_THRESHOLD)
    for j, own in enumerate(thresholds):
        tau[:, j, : own.shape[1]] = own
    return Items(nodes, np.stack(slopes, axis=1), tau)


def responses(slope: Floats, thresholds: Floats) -> Floats:
    """Return (…, nodes, levels): the probability of each answer. None is quite zero."""
    return np.diff(ndtr(_distances(slope, thresholds)), prepend=0, append=1) + TINY_SHARE


def _distances(slope: Floats, thresholds: Floats) -> Floats:
    return thresholds[..., None, :] - slope[..., None, None] * NODES[:, None]


def _scoring_step(counts: Floats, a: Floats, tau: Floats) -> tuple[Floats, Floats]:
    """Return a and τ after a step of Fisher's scoring, halved for each item until it gains."""
    theta, m = responses(a, tau), tau.shape[-1]
    densities = np.exp(-0.5 * _distances(a, tau) ** 2) / math.sqrt(math.tau)
    by_tau = densities[..., None, :] * (np.eye(m + 1, m) - np.eye(m + 1, m, -1))
    J = np.concatenate([-NODES[:, None, None] * by_tau.sum(-1, keepdims=True), by_tau], axis=-1)
    J, flat = J.reshape(*a.shape, -1, m + 1), (*a.shape, -1, 1)
    weights = (counts.sum(axis=-1, keepdims=True) / theta).reshape(flat)
    information = J.mT @ (weights * J) + 1e-9 * np.eye(m + 1)
    step = np.linalg.solve(information, J.mT @ (counts / theta).reshape(flat))[..., 0]
    step /= np.maximum(np.abs(step).max(axis=-1, keepdims=True) / 2, 1)
    for _ in range(_N_HALVINGS):
        new = a + step[..., 0], tau + step[..., 1:]
        gains = (counts * np.log(responses(*new) / theta)).sum(axis=(2, 3)) > -1e-12
        if (gains := gains & (np.diff(new[1]) >= 0).all(axis=-1)).all():
            break
        step[~gains] /= 2
    return np.where(gains, new[0], a), np.where(gains[..., None], new[1], tau)
