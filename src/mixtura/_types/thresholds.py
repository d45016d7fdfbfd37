"""Ratings as a Gaussian value that is cut at thresholds: the ordered probit (McCullagh 1980).

The components share a column's thresholds, and each has its own location and spread. The scale is
that of the levels' places 1 to L, since the outer thresholds are held at 1.5 and L − 0.5.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from mixtura._arrays import Flags, Floats, Integers
from mixtura._parts.linear import TINY_SHARE
from mixtura._parts.part import Part
from mixtura._parts.wrapper import Wrapper
from mixtura._types.variable import Parameters, Variable

PROBITS = _ONE_SPREAD, _OWN_SPREADS = "ordered probit with one spread", "ordered probit"
# In steps of the scale. The likelihood of a component on one level rises without end as it narrows.
_LEAST_SPREAD, _LEAST_WIDTH = 0.1, 1e-6
_N_HALVINGS = 4


class Cuts(NamedTuple):
    probabilities: Floats  # (B, K, columns, L). They follow from the rest.
    location: Floats  # (B, K, columns)
    spread: Floats
    thresholds: Floats  # (B, K, columns, L − 1), the same in every component.


class Tallies(NamedTuple):
    """The M step has no closed form, so it climbs from the parameters that gave these shares."""

    shares: Floats  # (B, K, columns, L)
    location: Floats
    spread: Floats
    widths: Floats  # (B, K, columns, L − 2): between the thresholds.


@dataclass(frozen=True, eq=False)
class OrderedProbit(Wrapper):
    """It wraps the free probabilities of columns that all have L levels, and constrains them."""

    n_levels: int
    has_one_spread: Flags  # For each column, whether its components share their spread.

    def log_density(self, parameters: Cuts, x: Any) -> Floats:
        return self.inner.log_density(_flat(parameters.probabilities), x)

    def statistics(self, given: Cuts | None, x: Any, gamma: Floats, N: Floats) -> Tallies:
        shares = self.inner.statistics(given, x, gamma, N).reshape(*N.shape, -1, self.n_levels)
        if given is not None:
            return Tallies(shares, given.location, given.spread, np.diff(given.thresholds))
        places, theta = np.arange(1.0, self.n_levels + 1), shares / shares.sum(-1, keepdims=True)
        mean = theta @ places
        spread = np.sqrt(theta @ places**2 - mean**2)
        return Tallies(shares, mean, spread, np.ones_like(shares[..., 2:]))

    def maximise(self, averages: Tallies, N: Floats, previous: Cuts | None) -> Cuts:
        """Take a step in the locations and spreads, and then one in the thresholds."""
        weights = (N / N.sum(axis=1, keepdims=True) + TINY_SHARE)[..., None]
        counts = weights * (_levels_first(averages.shares) + TINY_SHARE)
        tau = _ends(1.5, _over_components(weights * _levels_first(averages.widths)))
        mu, sigma = self._relocated(counts, tau, averages.location, averages.spread)
        theta, tau = _recut(counts, tau, mu, sigma)
        unit = (tau[-1] - tau[0]) / (self.n_levels - 2)
        mu, tau = 1.5 + (mu - tau[0]) / unit, 1.5 + (tau - tau[0]) / unit
        thresholds = _levels_last(tau).repeat(N.shape[1], axis=1)
        return Cuts(_levels_last(theta), mu, sigma / unit, thresholds)

    def sample(self, parameters: Cuts, z: Integers, rng: np.random.Generator) -> Floats:
        return self.inner.sample(_flat(parameters.probabilities), z, rng)

    def n_parameters(self, K: Integers) -> Integers:
        n_spreads = self.has_one_spread.sum() + K * (~self.has_one_spread).sum()
        return (K + self.n_levels - 3) * len(self.columns) + n_spreads

    def scales(self, averages: Tallies) -> Tallies:
        shares, _, spread, widths = averages
        return Tallies(self.inner.scales(shares), spread, spread, np.ones_like(widths))

    def restrained(self, leap: Tallies, step: Tallies) -> Tallies:
        return super().restrained(leap, step)._replace(location=leap.location)

    def _relocated(
        self, counts: Floats, tau: Floats, mu: Floats, sigma: Floats
    ) -> tuple[Floats, Floats]:
        """Return the EM step for the mean and the spread of the Gaussian value behind a rating."""
        u, n = (tau - mu) / sigma, counts.sum(axis=0)
        pulls = _rises(counts / probabilities(u)) * _density(u) / n
        # With t the standardised value, these are E[t] and E[t²] over the component's rows.
        first, second = pulls.sum(axis=0), 1 + (pulls * u).sum(axis=0)
        variance = sigma**2 * (second - first**2)
        pooled = _over_components(n * variance) / _over_components(n)
        variance = np.maximum(np.where(self.has_one_spread, pooled, variance), _LEAST_SPREAD**2)
        return mu + sigma * first, np.sqrt(variance)


class Thresholded(Variable):
    """A column of ordered levels or steps. The next base class gives each its own probability."""

    signed = ("location", "thresholds")

    @property
    def n_levels(self) -> int:
        return len(self.levels)

    @property
    def is_frugal(self) -> bool:
        return self.distribution in PROBITS

    @property
    def detail(self) -> str:
        spread = " and spread" * (self.distribution == _OWN_SPREADS)
        return f"each group has its own location{spread} on the scale" * self.is_frugal

    @property
    def kind(self) -> Hashable:
        return (OrderedProbit, self.type, self.n_levels) if self.is_frugal else super().kind

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> Part[Any, Any]:
        free = super().part(columns, alike)
        has_one_spread = np.array([own.distribution == _ONE_SPREAD for own in alike])
        return (
            OrderedProbit(columns, free, self.n_levels, has_one_spread) if self.is_frugal else free
        )

    def split(self, parameters: Any, alike: Sequence[Any]) -> list[Parameters]:
        if not self.is_frugal:
            return super().split(parameters, alike)
        axis = parameters.location.ndim - 1
        each = (Cuts(*(own.take(i, axis) for own in parameters)) for i in range(len(alike)))
        return [cuts._asdict() for cuts in each]

    def joined(self, each: Sequence[Parameters]) -> Any:
        if not self.is_frugal:
            return super().joined(each)
        axis = each[0]["location"].ndim
        return Cuts(*(np.stack([own[name] for own in each], axis) for name in Cuts._fields))

    @property
    def n_steps(self) -> int:
        return 5 if self.is_frugal else 2

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return Cuts._fields if self.is_frugal else super().parameter_names

    def shape_of(self, name: str) -> tuple[int, ...]:
        return {"probabilities": (L := self.n_levels,), "thresholds": (L - 1,)}.get(name, ())

    def check_together(self, p: Parameters) -> None:
        super().check_together(p)
        if not self.is_frugal:
            return
        theta, mu, sigma, tau = (p[name].T for name in Cuts._fields)
        if len(tau) < 2 or (np.diff(tau, axis=0) <= 0).any():
            raise ValueError("it needs two thresholds or more, which must rise")
        if np.abs(probabilities((tau - mu) / sigma) - theta).max() > 1e-6:
            raise ValueError(
                "its probabilities must be those of its location, spread and thresholds"
            )


# From here on the levels are the first axis, which makes the arithmetic much faster.


def probabilities(u: Floats) -> Floats:
    """Return θ_l = Φ(u_l) − Φ(u_(l−1)), for u = (τ − μ) / σ. None is quite zero."""
    below = ndtr(u)
    return np.concatenate([below[:1], _rises(below), 1 - below[-1:]]) + TINY_SHARE


def _recut(counts: Floats, tau: Floats, mu: Floats, sigma: Floats) -> tuple[Floats, Floats]:
    """Return θ and τ after a step of Fisher's scoring in τ, halved until it loses nothing."""
    theta, widths = probabilities(u := (tau - mu) / sigma), _rises(tau)
    slopes, weights = _density(u) / sigma, counts.sum(axis=0) / theta
    step = _solve_tridiagonal(
        _over_components(slopes**2 * (weights[:-1] + weights[1:])) + 1e-9,
        -_over_components(slopes[:-1] * slopes[1:] * weights[1:-1]),
        -_over_components(slopes * _rises(counts / theta)),
    ).clip(-1, 1)
    least = np.maximum(widths / 4, _LEAST_WIDTH)
    for _ in range(_N_HALVINGS):
        moved = _ends(tau[0] + step[0], np.maximum(widths + _rises(step), least))
        found = probabilities((moved - mu) / sigma)
        loses = _over_components((counts * np.log(found / theta)).sum(axis=0)) < -1e-12
        if not loses.any():
            return found, moved
        step = np.where(loses, step / 2, step)
    return np.where(loses, theta, found), np.where(loses, tau, moved)


def _solve_tridiagonal(diagonal: Floats, beside: Floats, b: Floats) -> Floats:
    """Solve the symmetric systems by Thomas's algorithm, in place."""
    for i in range(1, len(b)):
        factor = beside[i - 1] / diagonal[i - 1]
        diagonal[i] -= factor * beside[i - 1]
        b[i] -= factor * b[i - 1]
    b[-1] /= diagonal[-1]
    for i in reversed(range(len(b) - 1)):
        b[i] = (b[i] - beside[i] * b[i + 1]) / diagonal[i]
    return b


def _ends(first: Floats | float, widths: Floats) -> Floats:
    """Return the thresholds that begin at the first, and lie these widths apart."""
    return first + np.concatenate([0 * widths[:1], widths.cumsum(axis=0)])


def _density(u: Floats) -> Floats:
    return np.exp(-0.5 * u * u) / math.sqrt(math.tau)


def _rises(values: Floats) -> Floats:
    return values[1:] - values[:-1]


def _over_components(values: Floats) -> Floats:
    return values.sum(axis=-2, keepdims=True)


def _levels_first(values: Floats) -> Floats:
    return values.transpose(3, 0, 1, 2).copy()


def _levels_last(values: Floats) -> Floats:
    return values.transpose(1, 2, 3, 0).copy()


def _flat(theta: Floats) -> Floats:
    return theta.reshape(*theta.shape[:-2], -1)
