"""The stages that take a start from the search of a simpler problem."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import best_of_each, take
from mixtura._data.dataset import Dataset
from mixtura._em.loop import Step
from mixtura._em.stopping import Stop
from mixtura._engine import passes
from mixtura._fit import exploring
from mixtura._fit.problem import Problem
from mixtura._fit.search import Search, Stage
from mixtura._fit.specification import Specification
from mixtura._parts.model import Statistics
from mixtura._rows import Block
from mixtura._search import policy, proposals, starts
from mixtura._search.bulk import split_and_merged
from mixtura._search.components import Components
from mixtura._search.coordinates import n_coordinates
from mixtura._search.doubt import improved
from mixtura._search.pool import Offers, Pool
from mixtura._search.rounds import challenged

_DIAGONAL, _DENSE = ("EEI", "VEI"), ("EEE", "VEE")


def by_likelihood(stages: Sequence[Stage]) -> Stage:
    """Return the stage that starts a variational fit where these put a maximum-likelihood one."""

    def stage(search: Search) -> Search:
        problem = search.problem
        plain = replace(problem.specification, priors=None, ridge=None)
        found = replace(search.of_other(replace(problem, specification=plain)), is_brief=True)
        found = found.through(stages)
        if found.problem.sample is not problem.sample:
            search = search.of_other(replace(problem, sample=found.problem.sample))
        start = found.pool.best.step.statistics if found.start is None else found.start
        assert isinstance(start, Statistics)
        # The prior lets a few outlying rows have a component, which the likelihood denies them.
        effort, is_tied = search.pool.effort, problem.shares_covariance
        n_starts = effort.n_starts * (effort.is_cheap or is_tied)
        n_starts += policy.STARTS_UNDER_A_PRIOR * (effort.is_cheap and is_tied)
        offers = [proposals.given(start), proposals.k_means(n_starts)]
        return search.with_pool(challenged(search.pool, offers))

    return stage


def in_one_family(stages: Sequence[Stage]) -> Stage:
    """Return the stage that starts every family where these put the most general one of its size.

    That suits a chain, whose passes are dear and whose states are told apart by time.
    """

    def stage(search: Search) -> Search:
        problem, pool, asked = search.problem, search.pool, search.problem.specification
        d = problem.tables[0].n_columns
        ranked = sorted(
            problem.cells,
            key=lambda cell: (not asked.family(cell, d).is_diagonal, asked.n_parameters(cell, d)),
        )
        scouts = sorted({cell.n_components: cell for cell in ranked}.values())
        found = search.of_other(replace(problem, cells=scouts)).through(stages).pool
        donors = np.searchsorted(found.models.sizes, pool.models.sizes)
        pool = pool.offered(Offers.of(pool.cells, take(found.best.step.statistics, donors)))
        return search.with_pool(replace(pool, n_replicated=found.n_replicated[donors]))

    return stage


def is_wide(problem: Problem) -> bool:
    """Whether starts and moves are better made on the table's principal components."""
    d, K = problem.tables[0].n_columns, problem.model.K
    is_narrower = d > policy.MOST_PLAIN_COLUMNS >= n_coordinates(d, K)
    return K > 1 and not problem.specification.parts and is_narrower


def start_from_projection(search: Search) -> Search:
    """Start from the best partition of a wide table's principal components.

    With hundreds of columns EM hardly moves a row from its first component, so starts and moves
    on all of them would cost much and find little.
    """
    problem, pool, asked = search.problem, search.pool, search.problem.specification
    rows = replace(problem.sample.rows.table(0), X=pool.points()[0].T, errors=None, reused=False)
    plain = Specification(asked.sizes, asked.covariance_types, prior=asked.prior)
    small = search.of_other(Problem.of([Dataset.in_memory(rows)], plain))
    small = replace(small, is_brief=True).through([exploring.start, exploring.enlarge_sample])
    # Truncation makes moves on all the columns cheap, and those mend an unclear partition better.
    is_truncated = starts.are_passes_dear(problem.sample.rows, problem.model)
    is_truncated &= not problem.sample.n_labelled
    if not is_truncated or _partition(rows, small.pool)[1]:
        small = exploring.improve(small)
    z, is_clear = _partition(rows, prefer(small, always=True).pool)
    start = starts.from_partition(problem.sample, problem.model, z)
    if not is_clear:
        start = _refined(search, z, is_truncated)
    if not problem.sample.is_whole:
        return search.with_pool(pool.offered(Offers.of(pool.cells, start)))
    if is_truncated and not is_clear and search.procedure.tol is None:
        search = replace(search, least_gain=problem.tolerance.item())
    return replace(search, start=start)


def _refined(search: Search, z: Integers, is_truncated: bool) -> Statistics:
    """Let all the columns refine a partition, under a model too simple to fit their noise."""
    problem, sample = search.problem, search.problem.sample
    simple = problem.in_family("EEI").model
    start = starts.from_partition(sample, simple, z)
    if is_truncated:
        return split_and_merged(sample, simple, start, 1, np.random.default_rng(search.pool.seed))
    estimate = search.pool.run(simple, start, Stop(0.0, policy.LLOYD_ITERATIONS // 2)).step.estimate
    z = passes.scores(sample.rows, simple, estimate, ["joint"]).joint[:, : simple.K].argmax(axis=1)
    return starts.from_partition(sample, problem.model, z)


def _partition(rows: Block, pool: Pool) -> tuple[Integers, bool]:
    """Return the likeliest component of each row under the best fit, and whether that is clear."""
    scores = passes.scores(rows, pool.models, pool.best.step.estimate, ["most_likely"])
    return scores.most_likely, bool(_are_clear(pool.described(pool.models, pool.best.step))[0])


def prefer(search: Search, always: bool = False) -> Search:
    """Restart from a simpler family's groups, where they are clear and have the better BIC.

    A covariance of its own fits any handful of rows closely. So if a group has about as few rows
    as columns, the likeliest partition is one of chance, however far apart the real groups lie.
    With enough rows the likelihood has the last word, unless just the partition is wanted `always`.
    """
    problem, pool = search.problem, search.pool
    specification, sample, n_columns = (
        problem.specification,
        problem.sample,
        problem.tables[0].n_columns,
    )
    d, K = len(specification.gaussian_columns(n_columns)), problem.model.K
    if K == 1 or d < 2 or specification.prior or not sample.is_whole:
        return search
    family = specification.family(problem.cells[0], n_columns)
    if not (always or family.rows_needed(d) > d):
        return search

    def is_scarce(step: Step) -> Flags:
        enough = policy.TIMES_NEEDED_TO_TRUST * family.rows_needed(d) * sample.unit
        return step.statistics.counts[:, :K].min(axis=1) < enough

    scarce = is_scarce(pool.best.step)
    in_doubt = scarce | (sample.weight < policy.rows_to_explore(K, d + 1) * sample.unit)
    if not in_doubt.any():
        return search
    simple, best = _best_of(search, _DIAGONAL + _DENSE * (not family.is_diagonal), d)
    fits = simple.described(simple.models.take(best), take(simple.best.step, best))
    chosen = in_doubt & (always | scarce | is_scarce(fits.step)) & _are_clear(fits)
    if not len(cells := np.flatnonzero(chosen & (_bic(simple)[best] < _bic(pool)))):
        return search
    offers = Offers.of(cells, take(fits.step.statistics, cells))
    return search.with_pool(pool.forgetful(cells).offered(offers))


def _best_of(search: Search, names: tuple[str, ...], d: int) -> tuple[Pool, Integers]:
    """Return the fits of these families, and each table's best that its rows support."""
    pool = search.of_other(search.problem.in_family(*names)).pool
    pool = improved(challenged(pool, [proposals.k_means(pool.effort.n_starts)]), pool.cells, 1)
    sample, tables = pool.sample, pool.models.tables
    enough = sample.weight >= (pool.models.K + policy.TIMES_NEEDED_TO_TRUST * d) * sample.unit
    supported = enough[tables] | (pool.variants < len(_DIAGONAL))
    return pool, best_of_each(tables, np.where(supported, -_bic(pool), -np.inf))


def _bic(pool: Pool) -> Floats:
    unit = pool.sample.unit[pool.models.tables]
    return -2 * pool.scores / unit + pool.models.n_parameters() * np.log(pool.weight / unit)


def _are_clear(fits: Components) -> Flags:
    return fits.weighted.max(axis=1).sum(axis=1) >= policy.CLEAR_PARTITION * fits.N.sum(axis=1)
