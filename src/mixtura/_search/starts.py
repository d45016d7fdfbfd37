"""First partitions: k-means under several metrics, since each misses some kind of cluster."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import slices, take
from mixtura._covariance.forms import Dense, Diagonal
from mixtura._data.sample import Sample
from mixtura._engine import passes
from mixtura._engine.arrays import statistics_of_partition
from mixtura._engine.terms import is_gaussian
from mixtura._equations import TINY_COUNT
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._rows import UNKNOWN, Block
from mixtura._search import policy

STANDARDISED, WHITENED, ONE_COLUMN = range(3)
_MOST_DISTANCES = 1 << 16  # At once.
# Attempts go round these kinds: a metric, and whether k-means++ and Lloyd refine the random seeds.
_KINDS = np.array(
    [
        (STANDARDISED, 1),
        (WHITENED, 1),
        (ONE_COLUMN, 1),
        (STANDARDISED, 0),
        (ONE_COLUMN, 1),
        (WHITENED, 0),
    ]
)


def from_k_means(
    sample: Sample,
    Z: Floats,
    model: Model,
    attempts: range,
    effort: policy.Effort,
    rng: np.random.Generator,
) -> tuple[Statistics, Integers]:
    """The statistics of each distinct partition, and how often each occurs: (B, attempts), with 0
    for one that has occurred before. Where passes are dear, only the tightest partition counts."""
    B, attempts = len(model), attempts if model.K > 1 else attempts[:1]
    places = np.zeros(len(attempts), int) if effort.by_inertia else np.array(attempts)
    metrics, refined = _KINDS[places % len(_KINDS)].T
    Y = _measured(Z, sample.weights, metrics, places // 3)  # A third of them take one column.
    z, inertia = _k_means(sample, Y, model, refined > 0, effort, rng)
    if inertia is None:
        votes = _votes(z, model.K, len(metrics))
    else:
        votes = np.eye(len(metrics), dtype=int)[inertia.reshape(B, -1).argmin(axis=1)]
    distinct = votes.ravel().nonzero()[0]
    return from_partition(sample, model.take(distinct // len(metrics)), z[distinct]), votes


def _k_means(
    sample: Sample,
    points: Floats,
    model: Model,
    refines: Flags,
    effort: policy.Effort,
    rng: np.random.Generator,
) -> tuple[Integers, Floats | None]:
    """Partition the (T, attempts, q, n) points for each candidate, and give inertias if wanted.

    A labelled row stays with its class.
    """
    K, (owners, attempts) = model.K, np.divmod(np.arange(len(model) * len(refines)), len(refines))
    tables, refined = model.tables[owners], refines[attempts]
    Y, weights = points[tables, attempts], sample.weights[tables]
    labels = take(sample.rows.labels, tables)
    draws = rng.random((K, len(refines), 2 + int(math.log(K))))[:, attempts]
    draws[:, ~refined] = draws[:, ~refined, :1]  # One candidate for each seed, so no greed.
    centres, unused = _seeds(Y, weights, labels, draws), np.where(model.used[owners], 0, np.inf)

    weighted = np.concatenate([weights[:, None], weights[:, None] * Y], axis=1)
    for _ in range(effort.lloyd_iterations if K > 1 else 0):
        sums: Any = sum(
            members @ weighted[..., some].mT
            for some, members in _members(Y, centres, unused, labels)
        )
        moved = centres.copy()
        np.divide(
            sums[..., 1:], sums[..., :1], moved, where=refined[:, None, None] & (sums[..., :1] > 0)
        )
        if (moved == centres).all():
            break
        centres = moved
    z = _nearest(Y, centres, unused, labels)
    if len(refines) == 1 or not effort.by_inertia:
        return z, None
    residuals = Y - centres[np.arange(len(Y))[:, None], z].mT
    return z, np.vecdot(np.einsum("mqn,mqn->mn", residuals, residuals), weights)


def from_partition(sample: Sample, model: Model, z: Integers) -> Statistics:
    """The statistics of the (B, n) partitions, with a first share for the noise, if any."""
    rows, part = sample.rows, model.parts[0]
    if len(model) > 1 or not are_passes_dear(sample.rows, model) or rows.has_gaps:
        return with_noise(statistics_of_partition(rows, model, z), model)
    # Under any parameters, a pass gives each labelled row to its own component, and is faster.
    assert isinstance(part, Gaussian)
    centre, scale = (
        np.tile(values, (1, model.K, 1))
        for values in (sample.resolution.centre, sample.resolution.scale)
    )
    anywhere = Estimate.of(np.ones((1, model.K)), (part.given(centre, Diagonal(scale**2)),))
    totals = passes.expect(rows.labelled(z.reshape(1, -1)), replace(model, noise=None), anywhere)
    return with_noise(totals.statistics, model)


def are_passes_dear(rows: Block, model: Model) -> bool:
    """For diagonal Gaussians, whose M step costs nothing beside them."""
    return (
        len(rows) * model.work >= policy.WORK_OF_HUNDREDS
        and is_gaussian(model, rows.X.shape[-1])
        and model.parts[0].form is Diagonal  # type: ignore[attr-defined]
    )


def with_noise(statistics: Statistics, model: Model) -> Statistics:
    if not model.has_noise:
        return statistics
    N, share = statistics.counts, policy.NOISE_SHARE
    noise = share * N.sum(axis=1, keepdims=True) + TINY_COUNT
    return statistics._replace(counts=np.hstack([(1 - share) * N, noise]))


def nearest_to(sample: Sample, means: Floats) -> Integers:
    """(1, n): the nearest of the given (K, d) means to each row, in standardised columns."""
    centre, scale = sample.resolution.centre[0], sample.resolution.scale[0]
    Y = np.nan_to_num((sample.rows.X - centre) / scale).mT
    return _nearest(Y, ((means - centre) / scale)[None], np.zeros((1, 1)), sample.rows.labels)


def _measured(Z: Floats, weights: Floats, metrics: Integers, turns: Integers) -> Floats:
    """(T, attempts, q, n): the points, changed so that each metric is the Euclidean one.

    Single columns take `turns`, from the one that shows the clearest levels.
    """
    Y = Z[:, None].repeat(len(metrics), axis=1)
    q, single = Z.shape[1], np.flatnonzero(metrics == ONE_COLUMN)
    if q == 1 or not (len(single) or WHITENED in metrics):
        return Y
    shares = (weights / weights.sum(axis=1, keepdims=True))[:, None]
    R = Z - np.vecdot(shares, Z)[..., None]
    S = (shares * R) @ R.mT
    S += np.eye(q) * (1e-9 * S + 1e-9)  # A column may be constant, or the sum of others.
    Y[:, metrics == WHITENED] = Dense(S).whitener()[0].times(R)[:, None]
    if len(single):
        # Kurtosis less squared skewness is at least 1, and the nearer to it the clearer the levels.
        R /= np.sqrt(S.diagonal(0, 1, 2))[..., None]
        cubes = shares * R * R * R
        by_levels = np.argsort(
            np.vecdot(cubes, R) - cubes.sum(axis=2) ** 2 + 9 * (R == 0).all(axis=2)
        )
        Y[:, single] *= (by_levels[:, turns[single] % q, None] == np.arange(q))[..., None]
    return Y


def _seeds(Y: Floats, weights: Floats, labels: Integers | None, draws: Floats) -> Floats:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007). A labelled class is seeded at its mean."""
    (M, q, n), K = Y.shape, len(draws)
    each, norms = np.arange(M), np.einsum("mqn,mqn->mn", Y, Y)[:, None]
    centres: Floats = np.zeros((M, K, q))
    odds, closest, order = weights, np.full((M, n), np.inf), range(K)
    if labels is not None:
        centres = _means(Y, weights * (labels != UNKNOWN), labels % K, np.full((M, K, q), np.nan))
        known = ~np.isnan(centres[..., 0])
        order = np.argsort(~known.all(axis=0), kind="stable").tolist()
    for k in order:
        bounds = odds.cumsum(axis=1)[:, None]
        places = draws[k, :, : 1 if k == order[0] else None, None] * bounds[..., -1:]
        candidates = Y[each[:, None], :, (bounds >= places).argmax(axis=2)]
        if labels is not None:
            candidates = np.where(known[:, k, None, None], centres[:, k, None], candidates)
        trials = (-2 * candidates) @ Y
        trials += norms
        trials += np.vecdot(candidates, candidates)[..., None]
        np.minimum(trials, closest[:, None], out=trials)
        best = np.vecdot(trials, weights[:, None]).argmin(axis=1)
        centres[:, k], closest = candidates[each, best], trials[each, best]
        odds = weights * (np.abs(closest) + 1e-9)  # Rounding may leave a zero below zero.
    return centres


def _distances(Y: Floats, centres: Floats, unused: Floats) -> Iterator[tuple[slice, Floats]]:
    """For some rows at a time, (M, K, rows): ½ |y − c|², less what is the same for every centre."""
    offsets = (np.vecdot(centres, centres) / 2 + unused)[..., None]
    for some in slices(Y.shape[2], _MOST_DISTANCES // offsets.size + 256):
        products = centres @ Y[..., some]
        yield some, np.subtract(offsets, products, out=products)


def _members(
    Y: Floats, centres: Floats, unused: Floats, labels: Integers | None
) -> Iterator[tuple[slice, Floats]]:
    """The same, with 1 where a centre is the row's own and 0 elsewhere."""
    for some, distances in _distances(Y, centres, unused):
        members = np.equal(distances, distances.min(axis=1, keepdims=True), out=distances)
        if labels is not None:
            known = labels[:, None, some]
            members = np.where(
                known == UNKNOWN, members, known == np.arange(centres.shape[1])[:, None]
            )
        yield some, members


def _nearest(Y: Floats, centres: Floats, unused: Floats, labels: Integers | None) -> Integers:
    places = np.arange(float(centres.shape[1]))[:, None]
    found = [
        np.multiply(m, places, out=m).max(axis=1) for _, m in _members(Y, centres, unused, labels)
    ]
    return np.concatenate(found, axis=1).astype(int)


def _means(Y: Floats, weights: Floats, z: Integers, otherwise: Floats) -> Floats:
    M, K, q = otherwise.shape
    places = (z + K * np.arange(M)[:, None]).ravel()
    sums = [np.bincount(places, (weights * Y[:, j]).ravel(), M * K) for j in range(q)]
    counts = np.bincount(places, weights.ravel(), M * K).reshape(M, K, 1)
    return np.divide(np.array(sums).T.reshape(M, K, q), counts, otherwise.copy(), where=counts > 0)


def _votes(z: Integers, K: int, n_attempts: int) -> Integers:
    """Two partitions count as the same if their parts have the same sums of row numbers."""
    M, n = z.shape
    places = (z + K * np.arange(M)[:, None]).ravel()
    sums = np.bincount(places, np.arange(1.0, n + 1)[None].repeat(M, 0).ravel(), M * K).reshape(
        -1, n_attempts, K
    )
    sums.sort()
    same = (sums[:, :, None] == sums[:, None]).all(axis=3)
    return same.sum(axis=2) * (same.argmax(axis=2) == np.arange(n_attempts))
