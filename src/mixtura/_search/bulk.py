"""Split and merge of many components at once, from their statistics alone.

k-means cannot see that overlapping clusters differ in spread, so some components still cover two
of them. The widest are split, EM shows which halves stay apart, and as many pairs are merged.
"""

import math
from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import each, put, take
from mixtura._covariance.forms import Matrices
from mixtura._data.sample import Sample
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._parts.model import Model, Statistics
from mixtura._parts.normal import Moments
from mixtura._search import policy


def split_and_merged(
    sample: Sample, model: Model, statistics: Statistics, n_rounds: int, rng: np.random.Generator
) -> Statistics:
    """For one Gaussian candidate."""
    statistics = _settled(sample, model, statistics)
    for _ in range(n_rounds):
        grown = _split(statistics, model, math.ceil(policy.SHARE_OF_SPLITS * model.K), rng)
        statistics = _settled(sample, _resized(model, grown), grown)
        while (larger := _resized(model, statistics)).K > model.K:
            statistics = _merged(statistics, larger, larger.K - model.K)
    return statistics


def _resized(model: Model, like: Statistics) -> Model:
    K = like.counts.shape[1] - model.has_noise
    return replace(model, K=K, sizes=np.array([K]))


def _settled(sample: Sample, model: Model, statistics: Statistics) -> Statistics:
    """After a few iterations of truncated EM."""
    start = model.maximise(statistics.scaled_to(sample.weight))
    listed = replace(model, guide=None if sample.rows.has_gaps else start, rough=True)
    stop, n_rows = Stop(0.0, policy.SETTLING_OF_SPLITS), len(sample.rows)
    return run(sample.source, listed, start, stop, n_rows=n_rows).step.statistics


def _split(statistics: Statistics, model: Model, n: int, rng: np.random.Generator) -> Statistics:
    """Halve the n widest, each along a random direction, which EM then turns."""
    K, N, ((means, S),) = model.K, statistics.counts[:, : model.K], statistics.parts
    S, d = _with_ridge(S, _variances_within(statistics)), means.shape[2]
    parents = np.argsort(-np.log(N) - policy.WIDTH_AGAINST_ROWS * S.whitener()[1] / d)[:, :n]
    directions = rng.standard_normal((1, n, d, 1)) / np.sqrt(d)
    offsets = policy.OFFSET_OF_HALVES * take(S, each(parents)).cholesky().times(directions)[..., 0]

    grown = statistics.components(np.hstack([np.arange(K)[None], parents]), model.has_noise)
    for halves, sign in ((parents, -1), (K + np.arange(n)[None], +1)):
        grown.counts[each(halves)] /= 2
        grown.parts[0].means[each(halves)] += sign * offsets
    return grown


def _merged(statistics: Statistics, model: Model, most_pairs: int) -> Statistics:
    """Pool the cheapest pairs that share no component."""
    i, j, losses = _merging_losses(statistics, model.K)
    free, pairs = np.ones(model.K, bool), list[Integers]()
    for pair in np.column_stack([i, j])[np.argsort(losses)[: 2 * most_pairs]]:
        if free[pair].all() and len(pairs) < most_pairs:
            free[pair] = False
            pairs.append(pair)
    kept, gone = np.transpose(pairs)[:, None]
    one, two = (statistics.components(k, noise=False) for k in (kept, gone))
    statistics = put(statistics, each(kept), model.pooled(one, two))
    return statistics.components(np.delete(np.arange(model.K), gone)[None], model.has_noise)


def _merging_losses(statistics: Statistics, K: int) -> tuple[Integers, Integers, Floats]:
    """Each component i, a near one j, and Runnalls's (2007) bound on what merging them loses."""
    (N, (moments,)), within = take(statistics, 0), _variances_within(statistics)
    points = (moments.means - np.median(moments.means, axis=0)) / np.sqrt(within)
    distances = np.vecdot(points, points) - 2 * points @ points.T
    np.fill_diagonal(distances, np.inf)
    n_near = min(policy.N_NEIGHBOURS, K - 1)
    i, j = np.arange(K).repeat(n_near), np.argpartition(distances, n_near)[:, :n_near].ravel()

    def cost(N: Floats, of: Moments) -> Floats:
        return N * _with_ridge(of.scatter, within).whitener()[1] / 2

    both, apart = N[i] + N[j], cost(N[:K], moments)
    merged = take(moments, i).pooled(take(moments, j), N[j] / both)
    return i, j, cost(both, merged) - apart[i] - apart[j]


def _variances_within(statistics: Statistics) -> Floats:
    """(d,): those of a typical component, and above zero in a constant column."""
    means, S = take(statistics.parts[0], 0)
    return np.median(S.diagonal, axis=0) + np.square(1e-9 * np.abs(means).max(axis=0)) + 1e-200


def _with_ridge(S: Matrices, within: Floats) -> Matrices:
    return S.plus(S.of_diagonal(policy.RIDGE_OF_MERGES * within + 1e-9 * S.diagonal))
