"""Clusters made of several components, by entropy (Baudry et al. 2010)."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixtura._arrays import Floats, Integers, read_only
from mixtura._inputs import as_weights
from mixtura._model.entropy import entropy_terms, pair_entropies
from mixtura._model.mixture import NOISE, Mixture, block_of, density_of, emissions_of, is_gaussian
from mixtura._model.parameters import covariance_arguments
from mixtura._model.posterior import cluster_responsibilities, most_likely_cluster

# The share of the uncertainty between two components that is left once x is seen. Two equal
# Gaussians have this much when they are three standard deviations apart.
_OVERLAP = 0.24
# On the way from one of those means to the other, the density falls to this share of its ends. A
# small component in the tail of a large one overlaps it little, but has no valley in between.
_SHALLOW_VALLEY = 0.65
_POINTS_ON_THE_WAY, _MOST_COMPONENTS = 17, 64


@dataclass(frozen=True, eq=False)
class Clustering:
    """One level of merging. Noise is never merged, and stays −1."""

    n_clusters: int
    cluster_of_component: Integers
    entropy: float
    mixture: Mixture = field(repr=False)

    def responsibilities(self, X: Any) -> Floats:
        """(n, n_clusters), with one more column if there is noise."""
        return cluster_responsibilities(self.mixture.responsibilities(X), self.cluster_of_component)

    def predict(self, X: Any) -> Integers:
        """The most likely cluster of each row, or −1 for noise and for a row without a group."""
        rows = block_of(self.mixture, X)
        gamma = density_of(self.mixture).scores(rows, "responsibilities").responsibilities
        return np.where(
            rows.ungrouped, NOISE, most_likely_cluster(gamma, self.cluster_of_component)
        )


class MergedClusters(list[Clustering]):
    """The levels from K clusters down to 1, with the number that the entropies suggest."""

    suggested_n_clusters: int

    def at(self, n_clusters: int) -> Clustering:
        if not 1 <= n_clusters <= len(self):
            raise ValueError(f"n_clusters must lie between 1 and {len(self)}, not {n_clusters}.")
        return self[len(self) - n_clusters]


def merge_components(mixture: Mixture, X: Any, sample_weight: Any = None) -> MergedClusters:
    """Merge, again and again, the two clusters whose union lowers the entropy most.

    The suggested number is reached before the first merge of clusters that are well separated.
    """
    if not isinstance(mixture, Mixture):
        raise TypeError("merge_components takes a Mixture, such as an estimator's mixture_.")
    gamma, K = mixture.responsibilities(X), mixture.n_components
    weights = as_weights(sample_weight, len(gamma))
    weights = np.ones(len(gamma)) if weights is None else weights
    weighted = gamma * weights[:, None]
    overlapping = _overlap(weighted[:, :K]) > _OVERLAP
    if K <= _MOST_COMPONENTS and (continuous := _in_one_space(mixture)):
        overlapping |= _valleys(continuous) > _SHALLOW_VALLEY

    levels, clusters, suggested = MergedClusters(), np.arange(K), None
    for n_clusters in range(K, 0, -1):
        merged = cluster_responsibilities(gamma, clusters)
        levels.append(
            Clustering(
                n_clusters,
                read_only(clusters),
                float(weights @ entropy_terms(merged).sum(axis=1)),
                mixture,
            )
        )
        if n_clusters > 1:
            gains = pair_entropies(
                merged[:, :n_clusters] * weights[:, None], 1e-15 * weights.mean()
            )
            i, j = max(
                zip(*np.triu_indices(n_clusters, 1), strict=True), key=lambda pair: gains[pair]
            )
            if not suggested and not overlapping[np.ix_(clusters == i, clusters == j)].any():
                suggested = n_clusters
            clusters = np.where(clusters == j, i, clusters - (clusters > j))
    levels.suggested_n_clusters = suggested or 1
    return levels


def _overlap(weighted: Floats) -> Floats:
    """(K, K): the entropy between two components, over what it would be if they coincided."""
    sizes = weighted.sum(axis=0) + math.ulp(1)
    coinciding = (
        entropy_terms(sizes)[:, None] + entropy_terms(sizes) - entropy_terms(sizes[:, None] + sizes)
    )
    return pair_entropies(weighted, 1e-15 * sizes.sum() / len(weighted)) / np.maximum(
        coinciding, 1e-300
    )


def _in_one_space(mixture: Mixture) -> Mixture | None:
    """With lognormal columns in logarithms. None if a column is discrete, and has no valleys."""
    if is_gaussian(mixture):
        return mixture
    joint, weights = emissions_of(mixture).correlated, mixture.weights
    if joint is None or emissions_of(mixture).independent:
        return None
    return Mixture(weights / weights.sum(), joint.means, **covariance_arguments(joint.matrices))


def _valleys(mixture: Mixture) -> Floats:
    """(K, K): the lowest density on the line between two means, over that at the lower end.

    This is Hennig's (2010) ratio, with the other components counted, since they may fill a valley.
    """
    means, way = mixture.means, np.linspace(0, 1, _POINTS_ON_THE_WAY)[:, None]
    lines = (mean + way * (means - mean)[:, None] for mean in means)
    heights = np.array([mixture.logpdf(np.vstack([*points])) for points in lines])
    heights = heights.reshape(len(means), len(means), len(way))
    return np.exp(heights.min(axis=2) - heights[..., [0, -1]].min(axis=2))
