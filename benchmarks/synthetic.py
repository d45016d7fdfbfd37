"""Mixtures to draw data from, and the fit that is timed on it."""

from typing import Any

import numpy as np

from mixtura import GaussianMixture, Mixture


def truth(d: int, K: int, spread: float = 1.0, seed: int = 0) -> Mixture:
    """Correlated clusters of about unit variance, with means drawn from N(0, spread²)."""
    rng = np.random.default_rng(seed)
    factors = np.eye(d) + 0.5 * rng.standard_normal((K, d, d)) / np.sqrt(d)
    means = spread * rng.standard_normal((K, d))
    return Mixture(rng.dirichlet(np.full(K, 4.0)), means, factors @ factors.mT)


def overlapping(d: int, K: int) -> Mixture:
    """Means about three standard deviations apart whatever d is, so no component can be skipped."""
    return truth(d, K, 2 / np.sqrt(d))


def start_at(mixture: Mixture, family: str) -> dict[str, Any]:
    """The arguments that start our estimator or scikit-learn's at this mixture."""
    variances = mixture.covariances.diagonal(0, 1, 2)
    return {
        "covariance_type": family,
        "weights_init": mixture.weights,
        "means_init": mixture.means,
        "precisions_init": 1 / variances
        if family == "diag"
        else np.linalg.inv(mixture.covariances),
    }


def textbook(K: int, max_iter: int = 8, **options: Any) -> GaussianMixture:
    return GaussianMixture(K, algorithm="em", max_iter=max_iter, tol=0, random_state=0, **options)
