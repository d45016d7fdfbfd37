"""Moves for a variational fit, whose bound decides how many components stay in use."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mixtura._batch import joined, take
from mixtura._equations import TINY_COUNT
from mixtura._parts.model import Statistics
from mixtura._search import moves, policy
from mixtura._search.pool import Offers, Pool
from mixtura._search.rounds import Round


def propose(pool: Pool, now: Round, rng: np.random.Generator) -> Iterator[Offers]:
    """Propose merges, deletions and splits to one cell, unless all its components earn a place."""
    K, only, step = pool.models.K, pool.cells, pool.best.step
    if len(pool.sample.rows) * K > policy.MOST_RESPONSIBILITIES:
        return
    step = step.components(np.argsort(-step.statistics.counts, kind="stable"), noise=False)
    n_used = max(int((step.statistics.counts > 0.5 * pool.sample.unit[0]).sum()), 1)
    fits = pool.described(replace(pool.models, sizes=only + n_used), step)

    q, weight = fits.Z.shape[1], pool.sample.weight[0]
    charge = (q + 1) * (q + 2) / 4 * np.log(weight + 1)  # The BIC's, which the bound's is close to.
    # On many columns the bound would merge even clusters that lie far apart, to save a covariance.
    most = policy.PLAINLY_NEEDED * charge
    _, j, losses = take(fits.merging_losses, 0)
    redundant = np.unique(j[losses < most])
    if n_used == K and not len(redundant):
        return

    def keeping(n: int, statistics: Statistics) -> Statistics:
        return statistics._replace(counts=np.where(np.arange(K) < n, statistics.counts, TINY_COUNT))

    found = [keeping(n_used - (n_used - 1 in redundant), step.statistics)]
    if (step.statistics.counts != pool.best.step.statistics.counts).any():
        found.append(step.statistics)
    if n_tried := min(pool.effort.n_moves, len(redundant)):
        handicap = np.arange(n_tried)[:, None] * np.abs(losses).min() * rng.random((n_tried, K))
        merged = moves.merge(fits, only.repeat(n_tried), 1, handicap, K, most)
        found.append(keeping(n_used - 1, merged))
    for n_pairs in sorted({len(redundant) // 3, len(redundant)} - {0, 1}):
        merged = moves.merge(fits, only, n_pairs, np.zeros((1, K)), K, most)
        found.append(keeping(n_used - n_pairs, merged))
    for n_new in sorted({min(1, K - n_used), min(n_used, K - n_used)} - {0}):
        found.append(moves.split(fits, only, n_new, np.zeros((1, K, pool.n_axes)), K))
    if n_used < K:
        found.append(moves.insert(fits, only, rng.random((1, 2)), np.zeros(1, bool), K))
    statistics = joined(found)
    yield Offers.of(only.repeat(len(statistics.counts)), statistics)
