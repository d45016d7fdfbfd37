"""The move that removes components: merge the pairs that are most redundant."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from mixtura._arrays import Flags, Integers
from mixtura._fitting.geometry import squared_distances
from mixtura._fitting.landscape import Sample
from mixtura._fitting.loop import Step
from mixtura._kernel.matrices import whiten
from mixtura._model.entropy import pair_entropies
from mixtura._model.statistics import Moments

Pair: TypeAlias = tuple[int, int]

_NEIGHBOURS = 5


def redundant_pairs(sample: Sample, step: Step, unwanted: Flags | None = None) -> list[Pair]:
    """Neighbours (i < j), in the order of a bound on the likelihood that merging them loses.

    Pairs with an unwanted component come first. Two labelled classes never make a pair.
    """
    i, j = _neighbours(step, sample.n_labelled)
    parts = Moments(step.moments.sizes, step.moments.means, step.estimate.covariances)
    merged = parts.take(i).pooled_with(parts.take(j))

    # The expected log joint, up to a constant, is Σ N_k (log N_k − ½ log |Σ_k|).
    apart = parts.counts * (np.log(parts.counts) - step.estimate.log_determinants / 2)
    together = merged.counts * (np.log(merged.counts) - whiten(merged.scatter)[1] / 2)
    tables = sample.responsibilities(step.estimate.terms)
    entropy = sum(pair_entropies(gamma, 0.005 * sample.unit) for _, gamma in tables)
    loss = apart[i] + apart[j] - together + np.asarray(entropy)[i, j]

    wanted = np.ones(len(i)) if unwanted is None else ~(unwanted[i] | unwanted[j])
    order = np.lexsort([loss, wanted])
    return list(zip(i[order].tolist(), j[order].tolist(), strict=True))


def _neighbours(step: Step, n_labelled: int) -> tuple[Integers, Integers]:
    K = len(step.estimate.means)
    near = np.ones((K, K), bool)
    if K > 2 * _NEIGHBOURS:
        distances = squared_distances(step.estimate)
        distances[:n_labelled, :n_labelled] = np.inf
        near = distances <= np.sort(distances, axis=1)[:, [_NEIGHBOURS - 1]]
    i, j = np.nonzero(near | near.T)
    allowed = (i < j) & (j >= n_labelled)
    return i[allowed], j[allowed]


def disjoint(pairs: Iterable[Pair], most: int) -> list[Pair]:
    """The first pairs that share no component."""
    chosen: list[Pair] = []
    taken: set[int] = set()
    for pair in pairs:
        if len(chosen) < most and taken.isdisjoint(pair):
            chosen.append(pair)
            taken.update(pair)
    return chosen


def merge(moments: Moments, pairs: list[Pair]) -> Moments:
    """Pool each pair into its first place. The last components move into the vacant ones."""
    K, (i, j) = len(moments.means), np.array(pairs).T
    parts = moments._replace(counts=moments.sizes)
    counts, means, scatter = (field.copy() for field in moments)
    counts[i], means[i], scatter[i] = parts.take(i).pooled_with(parts.take(j))

    order = np.arange(K - len(pairs))
    order[j[j < len(order)]] = [k for k in range(len(order), K) if k not in j]
    return Moments(counts, means, scatter).take(order)
