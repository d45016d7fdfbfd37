"""Columns that jointly follow Student's t given z (Peel and McLachlan 2000).

x | u, z_k ~ N(μ_k, Σ_k / u), where u is gamma with mean 1 and shape ν / 2. A stray row gets a small
u, and so little say. All components share their degrees of freedom ν.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from mixtura._arrays import Floats, Integers
from mixtura._batch import take
from mixtura._covariance.floor import Factored
from mixtura._covariance.forms import Matrices
from mixtura._equations import TINY_COUNT, effective_counts, mixing_weights
from mixtura._parts import gaps
from mixtura._parts.gamma import likeliest_shape, log_gap
from mixtura._parts.gaussian import Encoded, Gaussian
from mixtura._parts.normal import FIRST_DEGREES, LEAST_DEGREES, MOST_DEGREES, Moments, Normal


class T(NamedTuple):
    means: Floats
    covariances: Factored  # The scale matrices Σ.
    degrees: Floats  # (B, K): ν

    @property
    def normal(self) -> Normal:
        return Normal(self.means, self.covariances)

    @property
    def precisions(self) -> Matrices:
        return self.normal.precisions

    @property
    def precision_diagonal(self) -> Floats:
        return self.normal.precision_diagonal

    @property
    def n_raised(self) -> Integers:
        return self.normal.n_raised


class ScaledMoments(NamedTuple):
    means: Floats  # With each row weighted by γ E[u].
    scatter: Matrices  # Likewise.
    u: Floats  # The average of E[u].
    gap: Floats  # That of E[u − log u − 1].

    @staticmethod
    def of(moments: Moments, N: Floats, U: Floats, log_U: Floats) -> "ScaledMoments":
        """From the sums of γ, γ E[u] and γ E[log u]."""
        return ScaledMoments(*moments, U / N, (U - log_U) / N - 1)

    @property
    def moments(self) -> Moments:
        return Moments(self.means, self.scatter)

    def about(self, means: Floats) -> "ScaledMoments":
        return ScaledMoments(*self.moments.about(means), self.u, self.gap)


@dataclass(frozen=True, eq=False)
class Student(Gaussian):
    has_tails = True

    def log_density(self, parameters: Any, x: Encoded) -> Floats:
        """log Γ((ν + d)/2) − log Γ(ν/2) − ½ log |ν π Σ| − (ν + d)/2 log(1 + Δ²/ν)"""
        distances, log_peak, d = self._geometry(parameters.normal, x)
        half = parameters.degrees[..., None] / 2
        constant = _by_d(lambda d: gammaln(half + d / 2) - gammaln(half) - d / 2 * np.log(half), d)
        return (log_peak + constant) - (half + d / 2) * np.log1p(distances / (2 * half))

    def statistics(self, given: Any, x: Encoded, gamma: Floats, N: Floats) -> Any:
        if given is None:
            gap = np.full(N.shape, log_gap(np.array(FIRST_DEGREES / 2)))
            return ScaledMoments(*super().statistics(None, x, gamma, N), np.ones(N.shape), gap)
        # Given x, u is gamma with shape (ν + d) / 2 and rate (ν + Δ²) / 2.
        distances, _, d = self._geometry(given.normal, x)
        half = given.degrees[..., None] / 2
        rate = half + distances / 2
        scaled = gamma * ((half + d / 2) / rate)
        log_u = _by_d(lambda d: digamma(half + d / 2), d) - np.log(rate)
        U = effective_counts(scaled)
        moments = self._moments(given.normal, x, scaled, U, gamma)
        return ScaledMoments.of(moments, N, U, np.vecdot(gamma, log_u))

    def maximise(self, averages: Any, N: Floats, previous: Any) -> Any:
        """Letting the mean of u float, as α, takes far fewer steps (Liu, Rubin and Wu 1998)."""
        shares = mixing_weights(N)
        alpha, gap = (np.vecdot(shares, own)[:, None] for own in (averages.u, averages.gap))
        gap = gap - (alpha - np.log(alpha) - 1)
        degrees = 2 * likeliest_shape(gap, LEAST_DEGREES / 2, MOST_DEGREES / 2)
        moments = Moments(averages.means, averages.scatter.scaled(averages.u / alpha))
        normal = super().maximise(moments, N, previous and previous.normal)
        return T(*normal, degrees.repeat(N.shape[1], axis=1))

    def sample(self, parameters: Any, z: Integers, rng: np.random.Generator) -> Floats:
        means, half = take(parameters.means, z), parameters.degrees[z, None] / 2
        residuals = super().sample(parameters.normal, z, rng) - means
        return means + residuals / np.sqrt(rng.gamma(half, 1 / half))

    def n_parameters(self, K: Integers) -> Integers:
        return super().n_parameters(K) + 1

    def pooled(self, mine: Any, theirs: Any, share: Floats) -> Any:
        u, gap = (a + share * (b - a) for a, b in zip(mine[2:], theirs[2:], strict=True))
        moments = mine.moments.pooled(theirs.moments, share * theirs.u / (u + TINY_COUNT))
        return ScaledMoments(moments.means, moments.scatter, u, gap)

    def scales(self, averages: Any) -> Any:
        gap = np.abs(averages.gap) + 1e-9
        return ScaledMoments(*super().scales(averages.moments), np.sqrt(2 * gap), 2**0.5 * gap)

    def restrained(self, leap: Any, step: Any) -> Any:
        positive = (
            np.maximum(far, near / 10) for far, near in zip(leap[2:], step[2:], strict=True)
        )
        return ScaledMoments(*super().restrained(leap.moments, step.moments), *positive)

    def unexpanded(self, averages: Any) -> Any:
        return averages._replace(u=np.ones_like(averages.u))

    def work(self) -> int:
        return 2 * super().work() + 60

    def _geometry(self, normal: Normal, x: Encoded) -> tuple[Floats, Floats, Integers]:
        """Over each row's observed cells: Δ², −½ log |2π Σ| and their number, or one for all."""
        log_peak, d = normal.log_peak[..., None], np.array([len(self.columns)])
        log_normal = super().log_density(normal, x)
        if x.incomplete.size:
            log_peak, d = log_peak.repeat(x.X.shape[3], axis=2), (~np.isnan(x.X[0, 0])).sum(axis=0)
            log_peak[..., x.incomplete[0]] += gaps.completion(normal, x.gappy)[1]
        return np.maximum(2 * (log_peak - log_normal), 0), log_peak, d


def _by_d(function: Any, d: Integers) -> Floats:
    """function(d), taken once for each number of observed cells."""
    distinct, places = np.unique(d, return_inverse=True)
    return function(distinct)[..., places]
