"""Items that measure one continuous trait t: the graded response model (Samejima 1969).

P(x_j ≤ l | t) = Φ(τ_jl − a_j t), and t | z_k ~ N(μ_k, 1). So components differ only in where they
lie on the trait. With shifts, each has a profile of its own: P(x_j ≤ l | t, z_k) =
Φ(τ_jl − δ_kj − a_j t), and t ~ N(0, 1). The integral over t is a sum over evenly spaced nodes.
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

# By whether there are shifts. Then the trait stays at 0, and each component pays for each node.
NODES = {False: np.linspace(-6, 6, 41), True: np.linspace(-4.5, 4.5, 21)}
_NO_THRESHOLD = 1e3  # It fills the places of an item that has fewer levels than others.
_STEEPEST, _MEANS = 6.0, (-3.5, 3.5)  # Beyond this slope and these means, the nodes would not do.
_LARGEST_SHIFT = 12.0  # Where a component gives one answer only, its shift would grow without end.
_FIRST_VARIANCE = 0.25  # Of a row's trait, given its score on the first principal component.
_N_FIRST_STEPS, _N_HALVINGS = 4, 5


class Items(NamedTuple):
    nodes: Floats
    slope: Floats  # (B, K, columns), the same in every component.
    thresholds: Floats  # (B, K, columns, most levels − 1): τ − δ.


@dataclass(frozen=True, eq=False)
class Trait(Nested):
    has_shifts: bool = False

    def conditional(self, parameters: Items) -> Floats:
        own = slice(None if self.has_shifts else 1)
        theta = responses(parameters.slope[:, own], parameters.thresholds[:, own], self._t)
        return theta.swapaxes(2, 3)[..., self._is_level]

    def first_posterior(self, x: Any, gamma: Floats) -> Floats:
        """Place the rows by the first principal component of what the shifts leave."""
        places, total = x.cells.places, gamma.sum(axis=1, keepdims=True)
        own, seen = gamma if self.has_shifts else total, places < self.sizes.sum()
        means = (seen * places) @ own.mT / (seen @ own.mT + TINY_SHARE)
        Z = seen * (places - means @ (own / (total + TINY_SHARE)))
        w = total / total.sum(axis=2, keepdims=True)
        Z /= np.sqrt(np.vecdot(w, Z**2) + TINY_SHARE)[..., None]
        variances, axes = np.linalg.eigh(np.nan_to_num((w * Z) @ Z.mT))
        axis = axes[..., -1] * np.where(axes[..., -1].sum(axis=1, keepdims=True) < 0, -1, 1)
        scores = axis[:, None] @ Z / np.sqrt(variances[:, -1:, None] + TINY_SHARE)
        return np.exp(-np.square(self._t[:, None] - scores.clip(-4, 4)) / (2 * _FIRST_VARIANCE))

    def maximise(self, averages: Shares, N: Floats, previous: Items | None) -> Items:
        """Fit the items at the nodes, and then standardise the trait (Liu et al. 1998)."""
        pi, t = N / N.sum(axis=1, keepdims=True), self._t
        a, tau = self._items(pi[..., None, None] * averages.answers, previous)
        shares = (averages.nodes + TINY_SHARE) / (averages.nodes + TINY_SHARE).sum(2, keepdims=True)
        mu = shares @ t
        centres = mu if self.has_shifts else np.vecdot(pi, mu)[:, None].repeat(N.shape[1], axis=1)
        sigma = np.sqrt(np.vecdot(pi, shares @ t**2 - mu**2).clip(0.1))[:, None]
        w = np.exp(-0.5 * np.square(t - ((mu - centres) / sigma).clip(*_MEANS)[..., None]))
        tau = self.padded(tau - (a[:, None] * centres[..., None])[..., None])
        a = (a * sigma).clip(-_STEEPEST, _STEEPEST)[:, None].repeat(N.shape[1], axis=1)
        return Items(w / w.sum(axis=2, keepdims=True), a, tau)

    def _items(self, answers: Floats, previous: Items | None) -> tuple[Floats, Floats]:
        """Return a and τ − δ, from each item's ordered probit on t and on the component."""
        answers = answers if self.has_shifts else answers.sum(axis=1, keepdims=True)
        B, K, Q, _ = answers.shape
        counts = np.zeros((B, K * Q, *self._is_level.shape))
        counts[..., self._is_level] = answers.reshape(B, K * Q, -1) + TINY_SHARE
        counts = counts.swapaxes(1, 2)
        U = np.column_stack([np.tile(self._t, K), np.eye(K)[:, 1:].repeat(Q, axis=0)])
        if previous is None:
            below = counts.sum(axis=2).cumsum(axis=2)
            tau = ndtri((below[..., :-1] / below[..., -1:]).clip(1e-9, 1 - 1e-9))
            beta = np.zeros((*tau.shape[:2], K))
            tau = self.padded(tau + 1e-6 * np.arange(tau.shape[2]))
        else:
            tau, firsts = previous.thresholds[:, 0], previous.thresholds[:, :K, :, 0].mT
            beta = np.concatenate([previous.slope[:, :1].mT, tau[..., :1] - firsts[..., 1:]], 2)
        for _ in range(1 if previous else _N_FIRST_STEPS):
            beta, tau = _scoring_step(counts, U, beta, tau)
        delta = (beta * (np.arange(K) > 0)).clip(-_LARGEST_SHIFT, _LARGEST_SHIFT)
        return beta[..., 0], tau[:, None] - delta.mT[..., None]

    def n_parameters(self, K: Integers) -> Integers:
        return self.sizes.sum() + (K - 1) * (len(self.columns) if self.has_shifts else 1)

    def padded(self, thresholds: Floats) -> Floats:
        """Return them with those beyond each item's last level out of reach."""
        return np.where(self._is_level[:, 1:], thresholds, _NO_THRESHOLD)

    def work(self) -> int:
        return super().work() // (1 if self.has_shifts else 4)  # Components may share most of it.

    def _answers(self, w: Floats, likelihoods: Floats, ratios: Floats, x: Any, N: Floats) -> Floats:
        """Return the shares among all rows, if the components share the items."""
        if self.has_shifts:
            return super()._answers(w, likelihoods, ratios, x, N)
        total = N.sum(axis=1, keepdims=True).repeat(self.n_nodes, axis=1)
        shares = x.cells.shares(likelihoods[:, 0] * (w.mT @ ratios), total, self.sizes.sum())
        return shares[:, None].repeat(N.shape[1], axis=1)

    @property
    def _t(self) -> Floats:
        return NODES[self.has_shifts]

    @cached_property
    def _is_level(self) -> Flags:
        return np.arange(self.sizes.max()) < self.sizes[:, None]


def items_of(nodes: Floats, slopes: list[Floats], thresholds: list[Floats]) -> Items:
    """Return the parameters of the part, from each item's own."""
    tau = np.full((len(nodes), len(slopes), max(own.shape[1] for own in thresholds)), _NO_THRESHOLD)
    for j, own in enumerate(thresholds):
        tau[:, j, : own.shape[1]] = own
    return Items(nodes, np.stack(slopes, axis=1), tau)


def responses(slope: Floats, thresholds: Floats, t: Floats) -> Floats:
    """Return (…, nodes, levels): the probability of each answer."""
    return _between(_distances(t[:, None], slope[..., None], thresholds))


def _distances(U: Floats, beta: Floats, tau: Floats) -> Floats:
    return tau[..., None, :] - (beta @ U.T)[..., None]


def _between(distances: Floats) -> Floats:
    """Return the Gaussian's mass between neighbouring thresholds. None is quite zero."""
    return np.diff(ndtr(distances), prepend=0, append=1) + TINY_SHARE


def _scoring_step(counts: Floats, U: Floats, beta: Floats, tau: Floats) -> tuple[Floats, Floats]:
    """Return β and τ of Φ(τ − U β) after a step of Fisher's scoring, halved until it gains."""
    distances, m, p = _distances(U, beta, tau), tau.shape[-1], U.shape[1]
    theta, densities = _between(distances), np.exp(-0.5 * distances**2) / math.sqrt(math.tau)
    by_tau = densities[..., None, :] * (np.eye(m + 1, m) - np.eye(m + 1, m, -1))
    J = np.concatenate([-U[:, None] * by_tau.sum(-1, keepdims=True), by_tau], axis=-1)
    J, flat = J.reshape(*tau.shape[:2], -1, p + m), (*tau.shape[:2], -1, 1)
    weights = (counts.sum(axis=-1, keepdims=True) / theta).reshape(flat)
    information = J.mT @ (weights * J) + 1e-9 * np.eye(p + m)
    step = np.linalg.solve(information, J.mT @ (counts / theta).reshape(flat))[..., 0]
    step /= np.maximum(np.abs(step).max(axis=-1, keepdims=True) / 2, 1)
    for _ in range(_N_HALVINGS):
        new = beta + step[..., :p], tau + step[..., p:]
        gains = (counts * np.log(_between(_distances(U, *new)) / theta)).sum(axis=(2, 3)) > -1e-12
        if (gains := gains & (np.diff(new[1]) >= 0).all(axis=-1)).all():
            break
        step[~gains] /= 2
    return np.where(gains[..., None], new[0], beta), np.where(gains[..., None], new[1], tau)
