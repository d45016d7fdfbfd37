"""Variational Bayes (Bishop, section 10.2), with scikit-learn's priors and bound."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln

from mixtura._arrays import Floats
from mixtura._batch import mapped
from mixtura._covariance.families import Family
from mixtura._covariance.floor import Factored
from mixtura._covariance.forms import Matrices
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.normal import Normal


@dataclass(frozen=True, eq=False)
class Prior:
    """π from a Dirichlet or by stick-breaking; Λ ~ Wishart(W₀, ν₀); μ | Λ ~ N(m₀, (β₀ Λ)⁻¹)."""

    stick_breaking: bool
    concentration: float  # α₀
    mean_precision: float  # β₀
    mean: Floats  # m₀
    degrees_of_freedom: float  # ν₀
    scale: Matrices  # W₀⁻¹


class Hyperparameters(NamedTuple):
    concentration: (
        Floats  # (B, K) for a Dirichlet, or (B, K, 2) for the sticks' beta distributions.
    )
    mean_precision: Floats
    means: Floats
    degrees_of_freedom: Floats
    covariances: Matrices  # E[Λ]⁻¹ = W⁻¹ / ν


@dataclass(frozen=True, eq=False, kw_only=True)
class VariationalModel(Model):
    """Its one part is Gaussian. The E step is EM's, with expected parameters in their place."""

    family: Family
    prior: Prior
    ridge: Matrices  # Added to each component's scatter.

    is_bayesian: ClassVar[bool] = True

    def posterior(self, statistics: Statistics) -> Hyperparameters:
        prior, N, ((means, S),) = self.prior, *statistics
        beta, offset = prior.mean_precision + N, means - prior.mean
        spread = S.outer(offset).scaled(prior.mean_precision / beta)
        scale, evidence = S.plus(self.ridge).plus(spread).scaled(N), N
        if self.family.volume == "E":
            scale, evidence = mapped(_mean_over_components, (scale, N))
        if self.family.shape == "I":
            scale = scale.of_diagonal(scale.diagonal.mean(axis=2, keepdims=True) + 0 * offset)
        nu = prior.degrees_of_freedom + evidence

        if prior.stick_breaking:
            concentration = np.stack([1 + N, prior.concentration + _sum_of_later(N)], axis=2)
        else:
            concentration = prior.concentration + N
        means = prior.mean + (N / beta)[..., None] * offset
        return Hyperparameters(
            concentration, beta, means, nu, scale.plus(prior.scale).scaled(1 / nu)
        )

    def maximise(self, statistics: Statistics, previous: Estimate | None = None) -> Estimate:
        return expected_estimate(self.posterior(statistics), statistics)

    def objective(self, estimate: Estimate, found: Statistics, log_likelihood: Floats) -> Floats:
        """The lower bound after the M step that follows, without its constant terms."""
        q = self.posterior(found)
        nu, d = q.degrees_of_freedom, q.means.shape[2]
        log_scale = q.covariances.whitener()[1] + d * np.log(nu)
        wishart = nu / 2 * (d * math.log(2) - log_scale) + gammaln(_halves(nu, d)).sum(axis=2)
        if self.prior.stick_breaking:
            dirichlet = betaln(q.concentration[..., 0], q.concentration[..., 1]).sum(axis=1)
        else:
            dirichlet = gammaln(q.concentration).sum(axis=1) - gammaln(q.concentration.sum(axis=1))
        entropy = log_likelihood - _expected_log_joint(estimate, found)
        return entropy + dirichlet + (wishart - d / 2 * np.log(q.mean_precision)).sum(axis=1)


def expected_estimate(q: Hyperparameters, origin: Statistics | None) -> Estimate:
    """E[log π_k] + E[log N(x | μ_k, Λ_k⁻¹)] differs from EM's log joint by constants."""
    weights, expected_log_weights = _expected_weights(q.concentration)
    nu, d = q.degrees_of_freedom, q.means.shape[2]
    log_determinant_gap = digamma(_halves(nu, d)).sum(axis=2) + d * np.log(2 / nu)
    log_weights = expected_log_weights + (log_determinant_gap - d / q.mean_precision) / 2
    return Estimate(weights, log_weights, (Normal(q.means, Factored.of(q.covariances)),), origin)


def _mean_over_components(values: Floats) -> Floats:
    return values.mean(axis=1, keepdims=True).repeat(values.shape[1], axis=1)


def _sum_of_later(values: Floats) -> Floats:
    later = np.zeros(values.shape)
    later[:, :-1] = np.cumsum(values[:, :0:-1], axis=1)[:, ::-1]
    return later


def _halves(nu: Floats, d: int) -> Floats:
    """(ν + 1 − i) / 2 for i = 1 … d."""
    return (nu[..., None] - np.arange(d)) / 2


def _expected_weights(concentration: Floats) -> tuple[Floats, Floats]:
    """E[π] and E[log π]."""
    total = concentration.sum(axis=-1, keepdims=True)
    shares, log_shares = concentration / total, digamma(concentration) - digamma(total)
    if concentration.ndim == 2:
        return shares, log_shares
    # A component takes its share of what the earlier ones have left of the stick.
    weights, log_weights = shares[..., 0].copy(), log_shares[..., 0].copy()
    weights[:, 1:] *= np.cumprod(shares[:, :-1, 1], axis=1)
    log_weights[:, 1:] += np.cumsum(log_shares[:, :-1, 1], axis=1)
    return weights / weights.sum(axis=1, keepdims=True), log_weights


def _expected_log_joint(estimate: Estimate, found: Statistics) -> Floats:
    """The log-likelihood less this is the entropy of what is hidden: z and the missing cells."""
    (normal,), ((means, S),) = estimate.parts, found.parts
    distances = normal.precisions.trace_with(S.plus(S.outer(means - normal.means)))
    return np.vecdot(found.counts, estimate.log_weights + normal.log_peak - distances / 2)
