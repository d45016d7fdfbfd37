"""What a round of the search may offer: fresh starts, moves from a cell's fit, and others' fits."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from mixtura._arrays import Integers
from mixtura._batch import best_of_each, joined, take
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._parts.model import Model, Statistics
from mixtura._search import moves, policy, starts
from mixtura._search.components import Components
from mixtura._search.crossings import crossings
from mixtura._search.pool import Offers, Pool
from mixtura._search.rounds import Proposal, Round


def k_means(n: int, skipped: int = 0) -> Proposal:
    """Propose so many partitions in each round, after the kinds that were `skipped`.

    The cells of one table and size share them.
    """

    def propose(pool: Pool, now: Round, rng: Generator) -> Iterator[Offers]:
        if not n:
            return
        firsts = places = np.arange(len(now.cells))
        if pool.variants.any():
            _, firsts, places = np.unique(pool.size_keys[now.cells], True, True)
        attempts = range(skipped + n * now.number, skipped + n * (now.number + 1))
        model = pool.models.take(now.cells[firsts])
        statistics, votes = starts.from_k_means(
            pool.sample, pool.points(), model, attempts, pool.effort, rng
        )
        b, attempt = votes[places].nonzero()
        chosen = np.searchsorted(np.flatnonzero(votes), places[b] * votes.shape[1] + attempt)
        yield Offers(now.cells[b], take(statistics, chosen), votes[places[b], attempt])

    return propose


def given(statistics: Statistics) -> Proposal:
    """Propose these statistics, one for each cell of the round."""
    return lambda pool, now, rng: [Offers.of(now.cells, statistics)]


def split_and_merge(pool: Pool, now: Round, rng: Generator) -> Iterator[Offers]:
    """Add components, let them settle, and merge as many away (after Ueda et al. 2000).

    The first attempts follow the diagnostics. After each failed round, more is left to chance.
    """
    K, n_moves = pool.models.K, pool.effort.n_moves
    noise, draws = rng.normal(size=(n_moves, K, pool.n_axes)), rng.random((n_moves, 2))
    # Once the diagnostics have failed, perturbations do as much for less, unless K is large.
    is_wanted = (now.failures == 0) | (
        not pool.effort.n_perturbations or K >= policy.MANY_COMPONENTS
    )
    for n_failed in np.unique(now.failures[is_wanted]).tolist():
        attempts = n_failed * n_moves + np.arange(n_moves)
        chance = np.minimum(attempts / 2, 2)[:, None, None] * noise
        sizes = np.where(attempts[:, None] < 2, [1, 0], 1) * draws  # The first are the smallest.
        inserts = attempts % (3 if K < policy.MANY_COMPONENTS else 6) == 1
        for cells, fits in pool.components(now.cells[now.failures == n_failed]):
            many = max(int(fits.model.sizes.min()) // 4 >> n_failed, 1)
            n_new = np.where(inserts | (attempts > 3 * n_failed), 1, many)
            for m in np.unique(n_new).tolist():
                grown = []
                b, i = _pairs(len(cells), np.flatnonzero((n_new == m) & ~inserts))
                if len(b):
                    grown.append((b, i, moves.split(fits, b, m, chance[i], K + m)))
                b, i = _pairs(len(cells), np.flatnonzero((n_new == m) & inserts))
                if len(b):
                    anywhere = attempts[i] % 2 == 0
                    grown.append((b, i, moves.insert(fits, b, sizes[i], anywhere, K + m)))
                b, i, statistics = joined(grown)
                yield Offers.of(
                    cells[b], _merged(pool, fits.model.take(b), statistics, attempts[i])
                )


def perturb(pool: Pool, now: Round, rng: Generator) -> Iterator[Offers]:
    """Propose random changes of the best fit, which cost little and need no diagnosis."""
    if not (n := pool.effort.n_perturbations):
        return
    directions = rng.normal(size=(n, pool.models.K, pool.points().shape[1] + 1))
    draws = rng.random((n, 4))
    for cells, fits in pool.components(now.cells):
        b, i = _pairs(len(cells), np.arange(n))
        yield Offers.of(cells[b], moves.perturb(fits, b, directions[i], draws[i]))


def on_unlikely_rows(pool: Pool, now: Round, rng: Generator) -> Iterator[Offers]:
    """Add a component around the least likely rows, and merge another away."""
    n_moves = pool.effort.n_moves
    draws = rng.random((n_moves, 2)) * np.where(np.arange(n_moves)[:, None] < 2, [1, 0], 1)
    for cells, fits in pool.components(now.cells):
        b, i = _pairs(len(cells), np.arange(n_moves))
        grown = moves.insert(fits, b, draws[i], np.zeros(len(b), bool), pool.models.K + 1)
        yield Offers.of(cells[b], _merged(pool, fits.model.take(b), grown, i + 1))


def part_crossings(pool: Pool, now: Round, rng: Generator) -> Iterator[Offers]:
    """Split two clusters that cross, and merge another pair."""
    for cells, fits in pool.components(now.cells):
        b, parents, beyond = crossings(fits)
        if len(b):
            grown = moves.halve(fits, b, parents, beyond, pool.models.K + 1)
            yield Offers.of(cells[b], _merged(pool, fits.model.take(b), grown, np.ones_like(b)))


def to_other_sizes(pool: Pool, now: Round, rng: Generator) -> Iterator[Offers]:
    """Offer a split and an insertion to the next larger cell, and a merge to the next smaller."""
    K, n_variants = pool.models.K, pool.variants.max() + 1
    chance = min(now.number / 2, 1.5) * rng.normal(size=(n_variants, K, pool.n_axes))
    draws = rng.random((n_variants, K + 1, 2))
    for cells, fits in pool.components(now.cells):
        larger, smaller = pool.neighbours(1)[cells], pool.neighbours(-1)[cells]
        variants, sizes = pool.variants[cells], pool.models.sizes[cells]
        if len(b := np.flatnonzero(larger >= 0)):
            yield Offers.of(larger[b], moves.split(fits, b, 1, chance[variants[b]], K))
            own = draws[variants[b], sizes[b]]
            yield Offers.of(larger[b], moves.insert(fits, b, own, np.zeros(len(b), bool), K))
        if len(b := np.flatnonzero((smaller >= 0) & ((sizes > 2) | pool.models.has_noise))):
            yield Offers.of(smaller[b], moves.merge(fits, b, 1, -100 * _suspects(pool, fits)[b], K))


def to_other_families(pool: Pool, now: Round, rng: Generator) -> Iterator[Offers]:
    """Offer each cell the fit of another family that is new to it and suits it best."""
    if (n_variants := pool.variants.max() + 1) == 1:
        return
    _, size = np.unique(pool.size_keys, return_inverse=True)
    table, step = np.full((size.max() + 1, n_variants), -1), pool.best.step
    table[size, pool.variants] = pool.cells
    # Fits count as the same partition if their weights agree.
    weights = np.sort(step.estimate.weights[:, : pool.models.K])[table]
    alike = np.abs(weights[:, :, None] - weights[:, None]).sum(axis=3) < policy.ALIKE
    fresh = np.isin(table, now.cells) & (pool.models.sizes[table] > 1)
    gives = fresh & ~(np.triu(alike, 1) & fresh[:, None]).any(axis=2)
    row, taker, giver = np.nonzero((table >= 0)[..., None] & gives[:, None] & ~alike)
    if len(row):
        cells, statistics = table[row, taker], take(step.statistics, table[row, giver])
        first = pool.run(pool.models.take(cells), statistics, Stop(0.0, 0)).step
        kept = best_of_each(cells, np.nan_to_num(first.objective, nan=-np.inf))
        yield Offers.of(cells[kept], take(first.statistics, kept))


def _pairs(n_fits: int, attempts: Integers) -> tuple[Integers, Integers]:
    return np.arange(n_fits).repeat(len(attempts)), np.tile(attempts, n_fits)


def _merged(pool: Pool, model: Model, grown: Statistics, attempts: Integers) -> Statistics:
    """Let the grown fits settle, and merge them back to the model's sizes."""
    n_new = grown.counts.shape[1] - model.has_noise - model.K
    larger = replace(model, sizes=model.sizes + n_new, K=model.K + n_new)
    stop = Stop(0.0, policy.SETTLING_ITERATIONS)
    step = run(pool.sample.source, larger, grown, stop, n_rows=len(pool.sample.rows)).step
    fits = pool.described(larger, step)
    # Suspects go first. After the first attempt the new ones go last, which would undo the move.
    new = (np.arange(larger.K) >= model.sizes[:, None]) & (attempts[:, None] > 0)
    handicap = np.where(
        new, 10 * pool.sample.weight[model.tables, None], -100 * _suspects(pool, fits)
    )
    return moves.merge(fits, np.arange(len(model)), n_new, handicap, model.K)


def _suspects(pool: Pool, fits: Components) -> np.ndarray:
    """(B, K): the table's weight for a component that may be spurious, and otherwise 0."""
    weight = pool.sample.weight[fits.model.tables, None]
    return weight * pool.diagnosis(fits.model, fits.step).suspect()
