"""First partitions: k-means++ and k-means, in coordinates that do not depend on the units."""

import math
from dataclasses import dataclass

import numpy as np

from mixtura._arrays import Floats, Stack
from mixtura._fitting.landscape import Sample
from mixtura._fitting.loop import steps
from mixtura._fitting.rule import Estimate
from mixtura._fitting.stopping import Stop, run
from mixtura._kernel.block import Block
from mixtura._kernel.layout import Terms
from mixtura._kernel.matrices import whiten
from mixtura._model.floor import raise_to_floor
from mixtura._model.stacks import pooled
from mixtura._model.statistics import TINY_COUNT, Moments, Statistics
from mixtura._model.terms import NO_NOISE

_SHARP = 1e6  # Components this much narrower than the metric assign every row outright.
_LLOYD_ITERATIONS = 10
NOISE_SHARE = 0.15  # Of the rows, at the start.


@dataclass(frozen=True, eq=False)
class _KMeans:
    """Lloyd's algorithm is EM with equal weights and one vanishing covariance."""

    whitener: Stack
    diagonal = monotone = True

    def at(self, centres: Floats) -> Estimate:
        K = len(centres)
        whiteners = np.repeat(_SHARP * self.whitener, K, axis=0)
        terms = Terms(np.zeros(K), centres, whiteners, NO_NOISE)
        return Estimate(np.full(K, 1 / K), centres, whiteners[:0], terms, np.zeros(K))

    def estimate(self, moments: Moments, previous: Estimate | None = None) -> Estimate:
        return self.at(moments.means)

    def objective(self, estimate: Estimate, moments: Moments, log_likelihood: float) -> float:
        return log_likelihood / _SHARP**2


def standardised(sample: Sample) -> Stack:
    """The metric of each column's robust spread."""
    return sample.resolution.scale[None, None] ** 2


def within(sample: Sample, moments: Moments) -> Stack:
    """The metric of the pooled covariance within components. With one, it whitens the table."""
    scatter = pooled(moments.scatter, moments.sizes)
    return raise_to_floor(scatter, sample.resolution.floor(scatter.shape[1] == 1))[0]


def k_means(
    sample: Sample, K: int, metric: Stack, diagonal: bool, rng: np.random.Generator
) -> Moments:
    """The moments of a k-means partition under distances whitened by `metric`."""
    rule = _KMeans(whiten(metric)[0])
    start = rule.at(_seeds(sample, K, rule, rng))
    stop = Stop(1e-3 * sample.weight, _LLOYD_ITERATIONS)
    return nearest(
        sample, run(steps(sample.source, rule, start), stop).step.moments.means, metric, diagonal
    )


def nearest(sample: Sample, centres: Floats, metric: Stack, diagonal: bool) -> Moments:
    """The moments of the rows nearest to each centre."""
    block, rule = sample.block, _KMeans(whiten(metric)[0])
    labels = block.scores(rule.at(centres).terms, ["most_likely"]).most_likely
    # Gaps count with the metric's own spread here, not with the vanishing one.
    terms = _KMeans(rule.whitener / _SHARP).at(centres).terms
    height = 1 if diagonal else centres.shape[1]
    partition = Block(block.X, block.weights, labels)
    return Statistics(*partition.sums(terms, centres, height)).moments(centres)[0]


def around(sample: Sample, means: Floats, metric: Stack, diagonal: bool) -> Moments:
    """Counts and one pooled scatter for given means, some of which may have no row near them."""
    moments = nearest(sample, means, metric, diagonal)
    scatter = pooled(moments.scatter, moments.counts).repeat(len(means), axis=0)
    return Moments(moments.counts + sample.unit, means, scatter)


def whole(sample: Sample, diagonal: bool) -> Moments:
    """The moments of all rows as one component."""
    unlabelled = Sample(Block(sample.block.X, sample.block.weights), sample.resolution, 1, 0, True)
    return nearest(
        unlabelled, sample.resolution.centre[None].copy(), standardised(sample), diagonal
    )


def _seeds(sample: Sample, K: int, rule: _KMeans, rng: np.random.Generator) -> Floats:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007). A labelled class is seeded at its mean."""
    rows, weights = Block(sample.block.X), sample.block.row_weights

    def distances(centres: Floats) -> Floats:
        joint = rows.scores(rule.at(centres).terms, ["joint"]).joint
        return np.maximum(-np.ascontiguousarray(joint.T), 0)

    seeds = dict(sample.class_means)
    closest = np.full(len(rows), np.inf)
    for seed in seeds.values():
        closest = np.minimum(closest, distances(seed[None])[0])
    for k in sorted(set(range(K)) - set(seeds)):
        odds = np.cumsum(weights * (closest + 1) if seeds else weights)
        places = rng.random(2 + int(math.log(K)) if seeds else 1) * odds[-1]
        candidates = sample.filled(rows.X[np.searchsorted(odds, places)])
        trials = np.minimum(closest, distances(candidates))
        best = np.einsum("cn,n->c", trials, weights).argmin()
        seeds[k], closest = candidates[best], trials[best]
    return np.array([seeds[k] for k in range(K)])


def with_noise(moments: Moments, share: float | None) -> Moments:
    """The same moments, with this share of the rows given to noise if there is any."""
    if share is None:
        return moments
    counts = np.append((1 - share) * moments.sizes, share * moments.sizes.sum() + TINY_COUNT)
    return moments._replace(counts=counts)
