"""The M step of variational Bayes (Bishop, section 10.2), with scikit-learn's priors and bound."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln

from mixtura._arrays import Floats, Stack
from mixtura._fitting.rule import Estimate
from mixtura._kernel.matrices import whiten
from mixtura._kernel.passes import precisions_of
from mixtura._model.families import Family
from mixtura._model.stacks import outer_like
from mixtura._model.statistics import Moments
from mixtura._model.terms import gaussian_terms


@dataclass(frozen=True, eq=False)
class Prior:
    """π from a Dirichlet or by stick-breaking; Λ ~ Wishart(W₀, ν₀); μ | Λ ~ N(m₀, (β₀ Λ)⁻¹)."""

    stick_breaking: bool
    concentration: float  # α₀
    mean_precision: float  # β₀
    mean: Floats  # m₀
    degrees_of_freedom: float  # ν₀
    scale: Stack  # W₀⁻¹, as a stack of one.


class Posterior(NamedTuple):
    concentration: Floats  # (K,) for a Dirichlet, or (2, K) for the sticks' beta distributions.
    mean_precision: Floats
    means: Floats
    degrees_of_freedom: Floats
    covariances: Stack  # E[Λ]⁻¹ = W⁻¹ / ν


@dataclass(frozen=True, eq=False)
class VariationalBayes:
    family: Family
    prior: Prior
    ridge: Stack  # Added to each component's scatter.
    monotone: bool

    @property
    def diagonal(self) -> bool:
        return self.family.is_diagonal

    def posterior(self, moments: Moments) -> Posterior:
        prior, N = self.prior, moments.counts
        beta = prior.mean_precision + N
        offset = moments.means - prior.mean
        spread = (prior.mean_precision / beta)[:, None, None] * outer_like(offset, prior.scale)
        scale, evidence = N[:, None, None] * (moments.scatter + self.ridge + spread), N
        if self.family.volume == "E":
            scale, evidence = (
                np.broadcast_to(scale.mean(axis=0), scale.shape),
                np.full_like(N, N.mean()),
            )
        if self.family.shape == "I":
            scale = np.broadcast_to(scale.mean(axis=2, keepdims=True), scale.shape)
        nu = prior.degrees_of_freedom + evidence

        if prior.stick_breaking:
            later = np.append(np.cumsum(N[:0:-1])[::-1], 0)
            concentration = np.array([1 + N, prior.concentration + later])
        else:
            concentration = prior.concentration + N
        means = prior.mean + (N / beta)[:, None] * offset
        covariances = np.ascontiguousarray((prior.scale + scale) / nu[:, None, None])
        return Posterior(concentration, beta, means, nu, covariances)

    def estimate(self, moments: Moments, previous: Estimate | None = None) -> Estimate:
        """Terms for E[log π_k] + E[log N(x | μ_k, Λ_k⁻¹)], which differ from EM's by constants."""
        q, d = self.posterior(moments), moments.means.shape[1]
        weights, expected_log_weights = _expected_weights(q.concentration)
        nu = q.degrees_of_freedom
        log_determinant_gap = digamma(_halves(nu, d)).sum(axis=1) + d * np.log(2 / nu)
        log_weights = expected_log_weights + (log_determinant_gap - d / q.mean_precision) / 2
        factors = gaussian_terms(log_weights, q.means, q.covariances)
        return Estimate(weights, q.means, q.covariances, *factors, None, moments)

    def objective(self, estimate: Estimate, moments: Moments, log_likelihood: float) -> float:
        """The lower bound after the M step that follows, without its constant terms."""
        q, d = self.posterior(moments), moments.means.shape[1]
        nu = q.degrees_of_freedom
        log_scale = whiten(q.covariances)[1] + d * np.log(nu)
        wishart = nu / 2 * (d * math.log(2) - log_scale) + gammaln(_halves(nu, d)).sum(axis=1)
        if self.prior.stick_breaking:
            dirichlet = betaln(*q.concentration).sum()
        else:
            dirichlet = gammaln(q.concentration).sum() - gammaln(q.concentration.sum())
        entropy = log_likelihood - _expected_log_joint(estimate, moments)
        return float(entropy + wishart.sum() + dirichlet - d / 2 * np.log(q.mean_precision).sum())


def _halves(nu: Floats, d: int) -> Floats:
    """(ν + 1 − i) / 2 for i = 1 … d."""
    return (nu[:, None] - np.arange(d)) / 2


def _expected_weights(concentration: Floats) -> tuple[Floats, Floats]:
    """E[π] and E[log π]."""
    if concentration.ndim == 1:
        total = concentration.sum()
        return concentration / total, digamma(concentration) - digamma(total)
    total = concentration.sum(axis=0)
    taken, left = concentration / total
    log_taken, log_left = digamma(concentration) - digamma(total)
    weights = taken * np.append(1, np.cumprod(left[:-1]))
    return weights / weights.sum(), log_taken + np.append(0, np.cumsum(log_left[:-1]))


def _expected_log_joint(estimate: Estimate, moments: Moments) -> float:
    """The log-likelihood less this is the entropy of what is hidden: z and the missing cells."""
    spread = moments.scatter + outer_like(moments.means - estimate.means, moments.scatter)
    distances = (precisions_of(estimate.terms.whiteners) * spread).sum(axis=(1, 2))
    return float(moments.counts @ (estimate.terms.constants - distances / 2))
