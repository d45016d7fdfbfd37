"""What a pass learns from the rows, and all that the M step needs of them."""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers, Stack
from mixtura._kernel.compiler import compiled
from mixtura._kernel.vector import keep_loops_rolled
from mixtura._model.stacks import in_form, outer_like

# A mean that moved further than this many standard deviations has cost its variance digits.
_FAR = 300.0
# A lone variance is known only down to the rounding of its mean. As in scikit-learn, a diagonal
# fit with reg_covar=0 thus survives a component of one row.
_EPSILON = 2.0**-53
# Stands in for an empty component's count, which is divided by and taken the logarithm of.
TINY_COUNT = 1e-100


class Moments(NamedTuple):
    """Bishop's N_k, x̄_k and S_k. With noise, `counts` has one more entry, the last."""

    counts: Floats
    means: Floats
    scatter: Stack

    @property
    def sizes(self) -> Floats:
        """The counts of the Gaussian components."""
        return self.counts[: len(self.means)]

    def in_form(self, diagonal: bool) -> "Moments":
        return self._replace(scatter=in_form(self.scatter, diagonal))

    def take(self, components: Integers) -> "Moments":
        """These components in this order, and the noise."""
        counts = np.concatenate([self.counts[components], self.counts[len(self.means) :]])
        return Moments(counts, self.means[components], self.scatter[components])

    def scaled(self, factor: float) -> "Moments":
        return self._replace(counts=self.counts * factor)

    def pooled_with(self, other: "Moments") -> "Moments":
        """Component by component, the moments of both sets of rows together."""
        share = (other.sizes / (self.sizes + other.sizes))[:, None]
        gap = other.means - self.means
        scatter = (1 - share[..., None]) * self.scatter + share[..., None] * other.scatter
        scatter += (share * (1 - share))[..., None] * outer_like(gap, scatter)
        return Moments(self.counts + other.counts, self.means + share * gap, scatter)

    @staticmethod
    def of(X: Floats, responsibilities: Floats, diagonal: bool) -> "Moments":
        """From an (n, K) table of weighted responsibilities."""
        counts = responsibilities.sum(axis=0) + TINY_COUNT
        means = responsibilities.T @ X / counts[:, None]
        scatter = []
        for gamma, mean in zip((responsibilities / counts).T, means, strict=True):
            r = X - mean
            scatter.append((gamma @ r**2)[None] if diagonal else (gamma * r.T) @ r)
        return Moments(counts, means, np.array(scatter))


class Statistics(NamedTuple):
    """Sums over rows. They add up, wherever they were computed.

    Moments are taken about centres near the means, which keeps data at 1e9 ± 1 exact.
    """

    scalars: Floats  # Σ γ for each state, then the log-likelihood and the entropy.
    first: Floats  # Σ γ (x − centre)
    second: Stack  # Σ γ (x − centre)(x − centre)ᵀ

    def __add__(self, other: "Statistics") -> "Statistics":  # type: ignore[override]
        return Statistics(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    @property
    def log_likelihood(self) -> float:
        return self.scalars.item(-2)

    @property
    def entropy(self) -> float:
        return self.scalars.item(-1)

    def moments(self, centres: Floats) -> tuple[Moments, bool]:
        """The central moments, and whether the centres were near enough for them to be exact."""
        counts = self.scalars[:-2] + TINY_COUNT
        means, scatter = np.empty(centres.shape), np.empty(self.second.shape)
        exact = _centre(counts, self.first, self.second, centres, means, scatter)
        return Moments(counts, means, scatter), exact


@compiled
def _centre(
    counts: Floats, first: Floats, second: Stack, centres: Floats, means: Floats, scatter: Stack
) -> bool:
    keep_loops_rolled()
    K, height, d = second.shape
    exact = True
    for k in range(K):
        for i in range(d):
            shift, row = first[k, i] / counts[k], min(i, height - 1)
            means[k, i] = centres[k, i] + shift
            for j in range(i if height == 1 else 0, i + 1):
                moment = (second[k, row, j] - shift * first[k, j]) / counts[k]
                scatter[k, row, j] = scatter[k, min(j, height - 1), i] = moment
            least = (_EPSILON * means[k, i]) ** 2 if height == 1 else 0.0
            scatter[k, row, i] = max(scatter[k, row, i], least)
            moved = means[k, i] - centres[k, i]
            exact &= moved**2 <= _FAR**2 * scatter[k, row, i]
    return exact
