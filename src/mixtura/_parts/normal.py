"""The parameters and the statistics of Gaussian components."""

import math
from typing import NamedTuple

import numpy as np

from mixtura import _equations
from mixtura._arrays import Floats, Integers
from mixtura._covariance.floor import Factored
from mixtura._covariance.forms import Diagonal, Matrices

LOG_2PI = math.log(2 * math.pi)
# Distances are capped here, so that a row at any finite place has finite responsibilities.
FARTHEST = 1e300
# Beyond the most degrees of freedom, Student's t is as good as Gaussian, and EM would creep on.
LEAST_DEGREES, FIRST_DEGREES, MOST_DEGREES = 0.5, 6.0, 200.0


class Normal(NamedTuple):
    means: Floats
    covariances: Factored

    @property
    def log_peak(self) -> Floats:
        """log N(μ | μ, Σ) = −½ log |2π Σ|"""
        return -0.5 * (self.covariances.log_determinants + self.means.shape[-1] * LOG_2PI)

    @property
    def precisions(self) -> Matrices:
        """Λ = Σ⁻¹"""
        return self.covariances.whiteners.gram()

    @property
    def precision_diagonal(self) -> Floats:
        return self.precisions.diagonal

    @property
    def n_raised(self) -> Integers:
        return self.covariances.n_raised

    @np.errstate(over="ignore", invalid="ignore")
    def distances(self, X: Floats) -> Floats:
        """Δ² = (x − μ)ᵀ Σ⁻¹ (x − μ), for X of shape (…, d, n)."""
        whitened = self.covariances.whiteners.times(X - self.means[..., None])
        return np.fmin(np.einsum("...dn,...dn->...n", whitened, whitened), FARTHEST)

    def log_density(self, X: Floats) -> Floats:
        """log N(x | μ, Σ) = −½ log |2π Σ| − ½ Δ²"""
        return self.log_peak[..., None] - 0.5 * self.distances(X)


class Moments(NamedTuple):
    """Bishop's x̄_k and S_k."""

    means: Floats
    scatter: Matrices

    @staticmethod
    def of(gamma: Floats, X: Floats, N: Floats, form: type[Matrices]) -> "Moments":
        mu = _equations.means(gamma, X, N)
        mu += _equations.means(gamma, X - mu[..., None], N)  # Mends the rounding of a long sum.
        return Moments(mu, form.of_rows(gamma, X, mu, N)).resolvable()

    def pooled(self, other: "Moments", share: Floats) -> "Moments":
        """The moments of two sets of rows together, of which the other holds this share."""
        gap = other.means - self.means
        within = self.scatter.scaled(1 - share).plus(other.scatter.scaled(share))
        between = self.scatter.outer(gap).scaled(share * (1 - share))
        # From the nearer end, since the other may be an empty component at any distance.
        near_mine, weight = (share < 0.5)[..., None], share[..., None]
        means = np.where(near_mine, self.means + weight * gap, other.means - (1 - weight) * gap)
        return Moments(means, within.plus(between))

    def about(self, means: Floats) -> "Moments":
        """With these means in the place of the rows' own, and the scatter about them."""
        return Moments(means, self.scatter.plus(self.scatter.outer(self.means - means)))

    def resolvable(self) -> "Moments":
        """A lone variance is known only down to the rounding of its mean.

        As in scikit-learn, a diagonal fit with reg_covar=0 thus survives a component of one row.
        """
        if not isinstance(self.scatter, Diagonal):
            return self
        least = np.square(2.0**-53 * self.means)
        return Moments(self.means, Diagonal(np.maximum(self.scatter.values, least)))
