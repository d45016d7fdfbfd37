"""Gaussian rows that were recorded in bins, or seen only within limits (McLachlan and Jones 1988).

A binned cell is an interval, so the E step takes the moments of the true row within it. Limits
hide rows: if component k has the share P_k within them, each row that is seen stands for 1 / P_k.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._covariance.forms import Dense, Diagonal
from mixtura._equations import mixing_weights
from mixtura._parts.deconvolution import unless_impossible
from mixtura._parts.gaussian import Encoded, Gaussian
from mixtura._parts.logarithm import Logged, antilogarithms, log_jacobian, logarithms
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.normal import LOG_2PI, Moments, Normal
from mixtura._rows import Block

_REACH, _FARTHEST = 40.0, 1e6  # In standard deviations. Nothing lies beyond the first.
_LEAST_LOG_SHARE = -200.0  # So that 1 / P_k stays finite.


class Window(NamedTuple):
    """How each column was recorded, in the data's own units."""

    width: tuple[float, ...]  # Of its bins, or 0.
    low: tuple[float, ...]  # Its limits, which are infinite where it has none.
    high: tuple[float, ...]
    reason: str = ""  # Why it has bins, if nobody asked for them.

    @property
    def is_binned(self) -> Flags:
        return np.array(self.width) > 0

    @property
    def is_cut(self) -> Flags:
        return np.isfinite(self.low) | np.isfinite(self.high)

    def outside(self, X: Floats) -> Flags:
        """Flag the cells that lie beyond the limits."""
        return np.less(X, self.low) | np.greater(X, self.high)

    def edges(self, X: Floats) -> Floats:
        """(2, …, d): the interval of each cell. That of a gap runs from limit to limit."""
        half = np.array(self.width) / 2
        low, high = np.fmax(X - half, self.low), np.fmin(X + half, self.high)
        return np.where(self.outside(X), [X - half, X + half], [low, high])


class BinnedRows(NamedTuple):
    plain: Encoded
    low: Floats | None  # (T, 1, n, d). None if every cell is a point.
    high: Floats | None
    offset: Floats  # (T, 1, n)


class Within(NamedTuple):
    """A Gaussian's probability of a box, and its moments there."""

    log_probability: Floats
    mean: Floats
    covariance: Floats


@dataclass(frozen=True, eq=False)
class Windowed(Gaussian):
    """Its statistics are those of the true rows, hidden ones too, so the M step is the plain one.

    Its density is the probability of a row's bins. `Truncated` divides it by that of the limits.
    """

    window: Window = field(kw_only=True)
    logged: Logged = field(kw_only=True)  # The columns of the table that hold logarithms.

    @property
    def is_monotone(self) -> bool:  # type: ignore[override]
        return bool((self.window.is_binned | self.window.is_cut).sum() == 1)

    @property
    def plain(self) -> Gaussian:
        """The part for rows that are seen exactly, wherever they lie."""
        return Gaussian(*(getattr(self, own.name) for own in fields(Gaussian)))

    def encode(self, rows: Block) -> Any:
        binned = self.window.is_binned
        # The fit adds the logarithms' Jacobian, which the probability of a bin does not have.
        offset = -log_jacobian(rows.X, {j: own for j, own in self.logged.items() if binned[j]})
        if not binned.any() and not rows.extent.has_gaps[self.window.is_cut].any():
            return BinnedRows(super().encode(rows), None, None, offset[:, None])
        low, high = self._as_fitted(self.window.edges(antilogarithms(rows.X, self.logged)))
        return BinnedRows(super().encode(rows), low[:, None], high[:, None], offset[:, None])

    @property
    def encoding(self) -> Hashable:
        return super().encoding, self.window, tuple(self.logged.items())

    def log_density(self, parameters: Normal, x: Any) -> Floats:
        if x.low is None:
            return super().log_density(parameters, x.plain)
        found = _of_each(parameters, x.low, x.high).log_probability
        return found + x.offset + unless_impossible(parameters)[..., None]

    def statistics(self, given: Normal | None, x: Any, gamma: Floats, N: Floats) -> Moments:
        shares = (gamma / N[..., None])[:, :, None]
        if given is not None and x.low is not None:
            _, means, covariances = _of_each(given, x.low, x.high)
            mu = (shares @ means)[:, :, 0]
            S = Dense.of_rows(gamma, means.mT, mu, N).values
            S = S + np.einsum("bkn,bknij->bkij", shares[:, :, 0], covariances)
            seen = Moments(mu, self.form.like(Dense(S)))
        else:
            seen = super().statistics(given, x.plain, gamma, N)
        if given is not None:
            return self._with_hidden_rows(seen, given) if self.window.is_cut.any() else seen
        if x.low is None:
            return seen
        # A start spreads each row evenly over its bin.
        spread = shares @ np.nan_to_num(np.square(x.high - x.low) / 12, posinf=0)
        return Moments(seen.means, seen.scatter.plus(self.form.like(Diagonal(spread[:, :, 0]))))

    def maximise(self, averages: Moments, N: Floats, previous: Normal | None) -> Normal:
        if previous is not None and self.window.is_cut.any():
            N = N / self.shares_seen(previous)
        return super().maximise(averages, N, previous)

    def shares_seen(self, parameters: Normal) -> Floats:
        """(B, K): P_k"""
        return np.exp(np.maximum(self._inside(parameters).log_probability, _LEAST_LOG_SHARE))

    def work(self) -> int:
        d = len(self.columns)
        return super().work() + any(self.window.width) * d * (100 + 4 * d * d)

    def room(self) -> int:
        return len(self.columns) * (4 * len(self.columns) if self.window.is_binned.any() else 1)

    def _with_hidden_rows(self, seen: Moments, given: Normal) -> Moments:
        """All rows have the component's own moments, but for what the seen ones differ by."""
        log_P, mean, covariance = self._inside(given)
        P, mu = np.exp(log_P), given.means
        expected = Moments(mean, self.form.like(Dense(covariance))).about(mu).scatter
        excess = seen.about(mu).scatter.values - expected.values
        shift = P[..., None] * (seen.means - mean)
        S = self.form.like(given.covariances.matrices).plus(self.form(excess).scaled(P))
        return Moments(mu + shift, self.form(S.values - self.form.outer(shift).values))

    def _inside(self, parameters: Normal) -> Within:
        low, high = self._as_fitted(np.array([self.window.low, self.window.high]))
        is_pair = self.form is Dense and self.window.is_cut.sum() == 2
        moments = within_two if is_pair else within
        return moments(parameters.means, parameters.covariances.matrices.dense, low, high)

    def _as_fitted(self, ends: Floats) -> Floats:
        """Return the part's columns of some ends. One below the range of a logarithm is −∞."""
        return np.fmax(logarithms(ends, self.logged), -np.inf)[..., self.columns]


@dataclass(frozen=True, eq=False)
class Truncated(Model):
    """Its weights π are those before the cut. The rows that are seen have π_k P_k / Σ_j π_j P_j."""

    def maximise(self, statistics: Statistics, previous: Estimate | None = None) -> Estimate:
        seen, part = super().maximise(statistics, previous), self.parts[0]
        assert isinstance(part, Windowed)
        P = part.shares_seen(seen.parts[0])
        return seen._replace(
            weights=mixing_weights(seen.weights / P), log_weights=seen.log_weights - np.log(P)
        )


def _of_each(normal: Normal, low: Floats, high: Floats) -> Within:
    """(B, K, n, …): for each component and row."""
    S = normal.covariances.matrices.dense
    return within(normal.means[:, :, None], S[:, :, None], low, high)


@np.errstate(all="ignore")
def within(mu: Floats, Sigma: Floats, low: Floats, high: Floats) -> Within:
    """Condition N(μ, Σ) on the box from low to high, one column after another.

    A side of no length is an exact value, and gives a density. After an interval the rest is taken
    to be Gaussian again (Mendell and Elston 1974), which is exact unless a later interval's column
    is correlated with it.
    """
    log_p, rows = np.zeros(mu.shape[:-1]), tuple(range(low.ndim - 1))
    is_free: Any = (np.isinf(low) & np.isinf(high)).all(axis=rows)
    for j in np.argsort(~(low == high).any(axis=rows), kind="stable"):
        if is_free[j]:
            continue
        sigma, is_point = np.sqrt(Sigma[..., j, j]), low[..., j] == high[..., j]
        a = (low[..., j] - mu[..., j]) / sigma
        found: Any = -0.5 * (a * a + LOG_2PI) - np.log(sigma), a, np.zeros(())
        if not is_point.all():
            interval = _standard_interval(a, (high[..., j] - mu[..., j]) / sigma)
            found = [np.where(is_point, *pair) for pair in zip(found, interval, strict=True)]
        (own, mean, variance), slopes = found, Sigma[..., j] / sigma[..., None]
        log_p, mu = log_p + own, mu + slopes * mean[..., None]
        Sigma = Sigma - Dense.outer(slopes).values * (1 - variance)[..., None, None]
    return Within(log_p, mu, np.broadcast_to(Sigma, (*mu.shape, mu.shape[-1])))


@np.errstate(all="ignore")
def within_two(mu: Floats, Sigma: Floats, low: Floats, high: Floats) -> Within:
    """The same for limits in two correlated columns, by Gauss–Legendre quadrature over one."""
    j, (nodes, weights) = int(np.isfinite([low, high]).any(axis=0).argmax()), _quadrature()
    centre, reach = mu[..., j, None], 7 * np.sqrt(Sigma[..., j, j, None])
    first = np.maximum(low[j], np.minimum(high[j], centre) - reach)
    half = (np.minimum(high[j], np.maximum(low[j], centre) + reach) - first) / 2
    x = (first + half * (1 + nodes))[..., None]
    ends = (np.where(np.arange(len(low)) == j, x, own) for own in (low, high))
    log_p, means, covariances = within(mu[..., None, :], Sigma[..., None, :, :], *ends)
    total = np.logaddexp.reduce(log_p := log_p + np.log(half * weights), axis=-1)
    shares = np.exp(log_p - total[..., None])
    mean = np.einsum("...q,...qi->...i", shares, means)
    spreads = covariances + Dense.outer(means - mean[..., None, :]).values
    return Within(total, mean, np.einsum("...q,...qij->...ij", shares, spreads))


@cache
def _quadrature() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(40)


def _standard_interval(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
    """log P(a < t < b), and the mean and the variance there, of a standard normal t."""
    from scipy.special import log_ndtr  # It is slow to load, and a plain fit does without it.

    sign, length = np.where(a > -b, -1, 1), np.minimum(b - a, 2 * _REACH)
    b = np.minimum(b, -a).clip(-_FARTHEST, _REACH)  # Mirrored, since Φ keeps its digits below 0.
    a, log_below = b - length, log_ndtr(b)
    log_p = log_below + np.log(-np.expm1(np.minimum(log_ndtr(a) - log_below, -1e-300)))
    at_a, at_b = (np.exp(np.minimum(-0.5 * (t * t + LOG_2PI) - log_p, 300)) for t in (a, b))
    mean = (at_a - at_b).clip(a, b)
    variance = (1 + a * at_a - b * at_b - mean**2).clip(0, np.minimum(length**2 / 12, 1))
    return log_p, sign * mean, variance
