"""EM for a Gaussian mixture, as in Bishop, Pattern Recognition and Machine Learning, section 9.2.

Rows run along the last axis: X is (d, n), and γ is (K, n). Any axes before those are a batch.
"""

import numpy as np

from mixtura._arrays import Floats

# Stands in for the count of an empty component, which is divided by and taken the logarithm of.
TINY_COUNT = 1e-100


def responsibilities(log_joint: Floats, dtype: type = np.float64) -> tuple[Floats, Floats]:
    """γ(z_nk) = π_k N(x_n | μ_k, Σ_k) / Σ_j π_j N(x_n | μ_j, Σ_j)  (9.23), and log p(x_n).

    `log_joint` is log π_k + log N(x_n | μ_k, Σ_k). The exponentials are taken in `dtype`.
    """
    largest = log_joint.max(axis=-2, keepdims=True)  # Dividing by it prevents underflow.
    joint = np.exp(log_joint - largest, dtype=dtype)
    marginal = joint.sum(axis=-2, keepdims=True, dtype=np.float64)
    gamma = joint / marginal
    return gamma, (np.log(marginal) + largest)[..., 0, :]


def effective_counts(gamma: Floats) -> Floats:
    """N_k = Σ_n γ(z_nk)  (9.27)"""
    return gamma.sum(axis=-1) + TINY_COUNT


def means(gamma: Floats, X: Floats, N: Floats) -> Floats:
    """μ_k = 1/N_k Σ_n γ(z_nk) x_n  (9.24). X is (1, d, n), or (K, d, n) if it depends on k."""
    return (X @ gamma[..., None])[..., 0] / N[..., None]


def covariances(gamma: Floats, X: Floats, mu: Floats, N: Floats) -> Floats:
    """Σ_k = 1/N_k Σ_n γ(z_nk) (x_n − μ_k)(x_n − μ_k)ᵀ  (9.25)"""
    residuals = X - mu[..., None]
    return (gamma[..., None, :] * residuals) @ residuals.mT / N[..., None, None]


def mixing_weights(N: Floats) -> Floats:
    """π_k = N_k / N  (9.26)"""
    return N / N.sum(axis=-1, keepdims=True)
