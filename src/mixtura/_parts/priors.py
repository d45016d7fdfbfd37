"""Priors for Gaussian components with few rows.

Each acts as so many imaginary rows. It changes the moments and the counts that the M step sees,
so it serves every covariance family. Settings are (B, 1, …), one for each candidate.
"""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.forms import Matrices
from mixtura._parts.normal import Moments


class Conjugate(NamedTuple):
    """μ | Σ ~ N(m, Σ / κ), with an inverse Wishart for Σ (Fraley and Raftery 2007). Its mode is

    μ_k = (N_k x̄_k + κ m) / (N_k + κ)
    Σ_k = (N_k S_k + κ N_k / (κ + N_k) (x̄_k − m)(x̄_k − m)ᵀ + Λ) / (N_k + ν)
    """

    mean: Floats  # m
    pull: Floats  # κ in the first equation.
    kappa: Floats  # κ in the second.
    scale: Matrices  # Λ
    rows: Floats  # ν

    def applied(self, moments: Moments, N: Floats) -> tuple[Moments, Floats]:
        (means, S), own = moments, _mirrored(N)
        offset = means - self.mean
        spread = S.outer(offset).scaled(self.kappa / (self.kappa + own))
        scatter = S.plus(spread).scaled(own).plus(self.scale).scaled(1 / (own + self.rows))
        means = means - (self.pull / (own + self.pull))[..., None] * offset
        return Moments(means, scatter), N + self.rows * (N > 0)


class Shrinkage(NamedTuple):
    """Three weighted averages, after Friedman (1989). With S̄ the scatter of all components:

    P   = (N S̄ + ρ diag S̄) / (N + ρ)
    v_k = (N_k diag S_k + τ diag S̄) / (N_k + τ)
    Σ_k = (N_k S_k + ν T_k) / (N_k + ν), where T_k has the variances v_k and P's correlations

    Full, tied and diagonal covariances are its extremes. No column's unit shows in it.
    """

    nu: Floats
    tau: Floats
    rho: Floats

    def applied(self, moments: Moments, N: Floats) -> tuple[Moments, Floats]:
        (means, S), own = moments, _mirrored(N)
        pooled, total = S.pooled(N), N.sum(axis=1, keepdims=True)
        P = _average(pooled, total, S.of_diagonal(pooled.diagonal), self.rho)
        v = _average(S, own, pooled, self.tau).diagonal
        ratios = np.divide(v, P.diagonal, out=np.ones(v.shape), where=P.diagonal > 0)
        T = type(S)(P.values * S.outer(np.sqrt(np.abs(ratios))).values)
        return Moments(means, _average(S, own, T, self.nu)), N


def _average(A: Matrices, a: Floats, B: Matrices, b: Floats) -> Matrices:
    """(a A + b B) / (a + b)"""
    return A.scaled(a / (a + b)).plus(B.scaled(b / (a + b)))


def _mirrored(N: Floats) -> Floats:
    """An unused place has no count, and must mirror the first component."""
    return np.where(N > 0, N, N[:, :1])
