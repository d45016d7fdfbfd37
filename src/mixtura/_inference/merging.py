"""Any number of clusters from a mixture's components, by entropy (Baudry et al. 2010)."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mixtura._arrays import Floats, Integers, read_only
from mixtura._data.dataset import Dataset
from mixtura._fit.groups import groups_of, sample_for_groups
from mixtura._inputs import as_weights
from mixtura._model.entropy import entropy_terms, pair_entropies
from mixtura._model.mixture import NOISE, Mixture, block_of, density_of
from mixtura._model.posterior import cluster_responsibilities, most_likely_cluster


@dataclass(frozen=True, eq=False)
class Clustering:
    """One level of `merge_components`. Noise is never merged, and stays −1.

    Attributes
    ----------
    n_clusters, cluster_of_component : the number of clusters, and each component's.
    entropy : of the rows' probabilities of the clusters, in total.
    mixture : the `Mixture` whose components were merged.
    """

    n_clusters: int
    cluster_of_component: Integers
    entropy: float
    mixture: Mixture = field(repr=False)

    def responsibilities(self, X: Any) -> Floats:
        """The probability of each cluster for each row, with a last column for any noise."""
        return cluster_responsibilities(self.mixture.responsibilities(X), self.cluster_of_component)

    def predict(self, X: Any) -> Integers:
        """The most likely cluster of each row, or −1 for noise and for a row without a group."""
        rows = block_of(self.mixture, X)
        gamma = density_of(self.mixture).scores(rows, "responsibilities").responsibilities
        return np.where(
            rows.ungrouped, NOISE, most_likely_cluster(gamma, self.cluster_of_component)
        )


class MergedClusters(list[Clustering]):
    """The result of `merge_components`: a list with a `Clustering` for K clusters down to 1.

    Its `suggested_n_clusters` is the fewest that keep groups apart, and `at(n)` gives one level.
    """

    suggested_n_clusters: int

    def at(self, n_clusters: int) -> Clustering:
        """Return the level with so many clusters."""
        if not 1 <= n_clusters <= len(self):
            raise ValueError(f"n_clusters must lie between 1 and {len(self)}, not {n_clusters}.")
        return self[len(self) - n_clusters]


def merge_components(mixture: Mixture, X: Any, sample_weight: Any = None) -> MergedClusters:
    """Merge a mixture's components into ever fewer clusters, and return the `MergedClusters`.

    Each step merges the two clusters whose union lowers the entropy most. The suggested number is
    reached before the first merge of components of different groups.

    Parameters
    ----------
    mixture : a `Mixture`, such as an estimator's `mixture_`.
    X, sample_weight : an array or a data frame of rows, and their weights.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import GaussianMixture, merge_components
    >>> X = load_iris().data
    >>> mixture = GaussianMixture(3, random_state=0).fit(X).mixture_
    >>> merge_components(mixture, X).at(2).predict(X[[0, 50, 100]])
    array([1, 0, 0])
    """
    if not isinstance(mixture, Mixture):
        raise TypeError("merge_components takes a Mixture, such as an estimator's mixture_.")
    rows = block_of(mixture, X)
    rows = replace(rows, weights=as_weights(sample_weight, len(rows)), faults=None)
    groups = groups_of(mixture, sample_for_groups(Dataset.in_memory(rows), mixture.n_components))
    gamma = density_of(mixture).scores(rows.unweighted, "responsibilities").responsibilities
    gamma, weights, K = np.nan_to_num(gamma), rows.row_weights, mixture.n_components
    levels, clusters = MergedClusters(), np.arange(K)
    for n_clusters in range(K, 0, -1):
        summed = cluster_responsibilities(gamma, clusters)
        levels.append(
            Clustering(
                n_clusters,
                read_only(clusters),
                float(weights @ entropy_terms(summed).sum(axis=1)),
                mixture,
            )
        )
        if n_clusters > 1:
            gains = pair_entropies(
                summed[:, :n_clusters] * weights[:, None], 1e-15 * weights.mean()
            )
            i, j = max(
                zip(*np.triu_indices(n_clusters, 1), strict=True),
                key=lambda pair: gains[pair],
            )
            clusters = np.where(clusters == j, i, clusters - (clusters > j))
    levels.suggested_n_clusters = min(
        own.n_clusters
        for own in levels
        if len({*zip(own.cluster_of_component, groups, strict=True)}) == own.n_clusters
    )
    return levels
