"""The stages that only factor analysers have. Their rank and their partition go together."""

from dataclasses import replace

import numpy as np

from mixtura._arrays import Integers
from mixtura._covariance.families import FACTOR
from mixtura._data.dataset import Dataset
from mixtura._engine import passes
from mixtura._fit import exploring
from mixtura._fit.problem import Problem
from mixtura._fit.search import Search
from mixtura._fit.specification import Procedure, Specification
from mixtura._parts.model import Estimate, Model
from mixtura._search import factor_starts, proposals, starts, wide
from mixtura._search.criteria import Cell
from mixtura._search.doubt import doubtful, improved
from mixtura._search.rounds import challenged


def choose(search: Search) -> Search:
    """Move to the rank that the best partition asks for."""
    problem, pool = search.problem, search.pool
    z = _partition(problem, pool.models, pool.best.step.estimate)
    if search.ranked is not None and (z != search.ranked).mean() <= wide.ROWS_MOVED:
        return search
    if (rank := _best_rank(problem, z)) != problem.specification.n_factors:
        problem = replace(problem, specification=replace(problem.specification, n_factors=rank))
        search = search.of_other(problem)
        # The lower rank may have misjudged the graph's partition.
        own = proposals.given(starts.from_partition(problem.sample, problem.model, z[None]))
        pool = challenged(search.pool, [own, factor_starts.from_graph])
    return replace(search, pool=pool, ranked=z)


def regroup(search: Search) -> Search:
    """Challenge the fit with the factors' own move, and with the usual ones where passes allow."""
    pool = challenged(search.pool, [factor_starts.regroup], n_rounds=search.pool.models.K - 1)
    if not pool.effort.by_inertia:
        pool = improved(pool, pool.cells[doubtful(pool, pool.cells)], pool.effort.patience)
    return search.with_pool(pool)


def first_problem(data: Dataset, specification: Specification) -> Problem:
    """Return the problem at the rank that was asked for, or else at a first guess."""
    d = len(specification.gaussian_columns(data.n_columns))
    size = data.n_weighted // max(specification.sizes)
    rank = specification.n_factors or min(wide.FIRST_RANK, wide.highest_rank(d, size))
    return Problem.of([data], replace(specification, n_factors=rank), large=True)


def with_rank(specification: Specification, data: Dataset, seed: int) -> Specification:
    """Return it with the number of factors chosen, if it needs one. All sizes share it."""
    if specification.n_factors or not specification.has_factors(data.n_columns):
        return specification
    sizes = [K for K in specification.sizes if data.n_weighted >= K] or specification.sizes
    largest = specification.of_cell(Cell(max(sizes), FACTOR))
    try:
        largest.check(Cell(max(sizes), FACTOR), data)
    except ValueError:  # A search goes on without factors, and a single fit says why it cannot.
        return replace(specification, n_factors=1)
    search = exploring.start(Search.of(first_problem(data, largest), Procedure(seed)))
    rank = rank_for(search.problem, search.pool.models, search.pool.best.step.estimate)
    return replace(specification, n_factors=rank)


def rank_for(problem: Problem, model: Model, estimate: Estimate) -> int:
    """Return the rank that suits this fit's partition."""
    return _best_rank(problem, _partition(problem, model, estimate))


def _partition(problem: Problem, model: Model, estimate: Estimate) -> Integers:
    """Return each row's most likely state, of which the last may be the noise."""
    return passes.scores(problem.sample.rows, model, estimate, ["joint"]).joint[0].argmax(axis=0)


def _best_rank(problem: Problem, z: Integers) -> int:
    groups = [np.flatnonzero(z == k) for k in range(problem.model.K)]
    sample = problem.sample.correlated
    return factor_starts.best_rank(sample, groups, sample.resolution.finest[0])
