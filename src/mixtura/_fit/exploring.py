"""The stages that find the best optimum of one model on a sample."""

from dataclasses import replace

import numpy as np

from mixtura._batch import joined, take
from mixtura._data.sample import Sample
from mixtura._em.stopping import Stop
from mixtura._fit.problem import Problem
from mixtura._fit.search import Search
from mixtura._fit.starting import first_partition
from mixtura._search import factor_starts, policy, proposals, pruning
from mixtura._search.doubt import doubtful, improved, starts_agree
from mixtura._search.nesting import wins_only_by_nesting
from mixtura._search.pool import Pool
from mixtura._search.rounds import challenged
from mixtura._search.unlikely import with_unlikely_rows


def start(search: Search) -> Search:
    """Run from the first partitions, and from the user's."""
    problem, procedure, pool = search.problem, search.procedure, search.pool
    offers = [proposals.k_means(pool.effort.n_starts)]
    if procedure.partition:
        offers.append(proposals.given(first_partition(problem, procedure, search.attempt)))
    if problem.has_factors:
        offers.append(factor_starts.from_graph)
    return search.with_pool(challenged(pool, offers))


def start_roughly(search: Search) -> Search:
    """Run from the few starts of a model that is only compared with others."""
    n_starts, effort = search.procedure.rough_starts, search.pool.effort
    n_starts = min(n_starts, effort.n_starts) if effort.by_inertia else n_starts
    return search.with_pool(challenged(search.pool, [proposals.k_means(n_starts)]))


def enlarge_sample(search: Search) -> Search:
    """Move a doubtful fit to a sample that is large enough for overlapping components."""
    problem = search.problem
    if problem.sample.is_whole or not _in_doubt(search.pool).any():
        return search
    if (larger := problem.with_large_sample()) is problem:
        return search
    other = search.of_other(larger)
    return other.with_pool(replace(other.pool, seed=search.pool.seed).continuing(search.pool))


def improve(search: Search) -> Search:
    """Challenge the doubtful fits with more starts and with moves."""
    problem, pool = search.problem, search.pool
    cells, patience = (
        pool.cells[_in_doubt(pool)],
        policy.BRIEF_PATIENCE if search.is_brief else None,
    )
    if not len(cells):
        return search
    if not search.is_brief and (tied := _with_shared_covariance(problem, pool)):
        pool = _placed_and_improved(pool, search.of_other(tied).pool)
    else:
        pool = improved(pool, cells, patience)
    if not search.is_brief and not pool.effort.is_cheap and _may_cross(problem):
        pool = challenged(pool, [proposals.part_crossings], cells, pool.models.K)
    return search.with_pool(pool)


def look_closer(search: Search) -> Search:
    """Move a spare component on a sample that is large enough to show a faint cluster."""
    problem, pool = search.problem, search.pool
    size = policy.CLOSER_LOOK * len(problem.sample.rows)
    if search.is_brief or pool.models.K == 1 or problem.tables[0].n_weighted < 4 * size:
        return search
    if not any(fits.have_spares().any() for _, fits in pool.components(pool.cells)):
        return search
    sample = Sample.of(problem.tables, size, problem.sample.parts)
    other = search.of_other(replace(problem, sample=sample))
    closer = replace(other.pool, effort=policy.Effort(0, n_moves=pool.effort.n_moves))
    return other.with_pool(improved(closer.continuing(pool), pool.cells, policy.CLOSER_PATIENCE))


def cover_rare_rows(search: Search) -> Search:
    """Offer a component to rows that the sample lacks, and let all the rows decide."""
    problem, pool = search.problem, search.pool
    if problem.sample.is_whole or problem.model.K == 1:
        return search
    model, step = problem.model, pool.best.step
    if not (sample := with_unlikely_rows(problem.tables[0], problem.sample, model, step.estimate)):
        return search
    rival = Pool.of(sample, pool.models, pool.variants, pool.seed).continuing(pool)
    rival = challenged(rival.forgetful(), [proposals.on_unlikely_rows], n_rounds=model.K)
    both = model.take(np.zeros(2, int))
    found = problem.run(both, joined([step, rival.best.step]).estimate, Stop(0.0, 1)).step
    winner = problem.diagnosis(both, found).penalised_log_likelihood().argmax()
    return replace(search, start=take(found.estimate, [winner]))


def prune(search: Search) -> Search:
    """Merge, delete and split the components of a variational fit until its bound stops rising."""
    problem, pool = search.problem, search.pool
    pool = challenged(pool, [pruning.propose], n_rounds=4 * pool.models.K)
    if not problem.sample.is_whole:  # More rows can support more components.
        whole = Pool.of(pool.sample, pool.models, pool.variants, pool.seed, problem.tables[0])
        pool = challenged(whole.continuing(pool), [pruning.propose], n_rounds=4 * pool.models.K)
    # The bound depends on the order, so that must be settled first.
    statistics = problem.largest_first(problem.model, pool.best.step).statistics
    return replace(search, pool=pool, start=statistics.scaled_to(problem.weight))


def _in_doubt(pool: Pool) -> np.ndarray:
    """Among many components a fault is hard to see, so only starts that agree settle them."""
    if pool.models.K == 1 and not pool.models.has_noise:
        return np.zeros(len(pool.models), bool)
    many = pool.models.K >= policy.MANY_COMPONENTS
    return doubtful(pool, pool.cells) | (many & ~starts_agree(pool))


def _may_cross(problem: Problem) -> bool:
    """Whether components have their own orientations, and more axes than a split looks along."""
    d = problem.tables[0].n_columns
    return (
        not problem.specification.parts
        and policy.N_LONG_AXES + 1 < d <= policy.MOST_PLAIN_COLUMNS
        and problem.specification.family(problem.cells[0], d).orientation == "V"
    )


def _with_shared_covariance(problem: Problem, pool: Pool) -> Problem | None:
    """For many components of their own volumes, return the same with one covariance for all."""
    specification, d = problem.specification, problem.tables[0].n_columns
    if (
        pool.models.K < policy.MANY_COMPONENTS
        or specification.parts
        or d > policy.MOST_PLAIN_COLUMNS
    ):
        return None
    # Clusters that overlap differ in their covariances, which a shared one would hide.
    if pool.effort.by_inertia and any(
        f.overlap.max() > policy.OVERLAP for _, f in pool.components(pool.cells)
    ):
        return None
    family = specification.family(problem.cells[0], d)
    return (
        None if family.volume == "E" else problem.in_family("EEI" if family.is_diagonal else "EEE")
    )


def _placed_and_improved(pool: Pool, tied: Pool) -> Pool:
    """Place the components under a shared covariance, and then set them free.

    While they share it, they can neither swallow two clusters nor fit tails.
    """
    tied = improved(tied.continuing(pool), tied.cells, patience=1)
    placed = pool.forgetful().continuing(tied)
    best = placed if placed.scores[0] > pool.scores[0] else pool
    best = improved(best, best.cells, None if doubtful(best, best.cells)[0] else 1)
    is_nested = wins_only_by_nesting(pool.sample, pool.models, best.best.step, placed.best.step)
    return placed if is_nested else best
