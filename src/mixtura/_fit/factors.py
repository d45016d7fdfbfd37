"""A mixture of factor analysers from beginning to end. Its rank and its partition go together."""

from dataclasses import dataclass, replace

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._covariance.families import FACTOR
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._em.stopping import Stop
from mixtura._engine import passes
from mixtura._fit.hundreds import ITERATIONS
from mixtura._fit.plan import plan_of
from mixtura._fit.problem import Problem
from mixtura._fit.result import Result
from mixtura._fit.selection import select
from mixtura._fit.single import fit_model, result_at, stopping_rule
from mixtura._fit.specification import Procedure, Specification
from mixtura._fit.starting import first_partition
from mixtura._parts.model import Estimate, Model
from mixtura._search import policy, wide
from mixtura._search.criteria import Cell
from mixtura._search.planes import FactorDriver, best_rank

_ONLY = np.zeros(1, int)


@dataclass(frozen=True, eq=False)
class _StopOnFall(Stop):
    """Where the groups are clear, each gain is a small share of the last, and two show that."""

    def left(self, recent: Floats) -> Floats:
        before, last = np.abs(np.diff(recent[:, -3:])).T
        falls = wide.STEEP_FALL * last < before
        return np.fmin(super().left(recent), np.where(falls, wide.STEEP_FALL * last, np.inf))


def fit_factors(
    data: Dataset, specification: Specification, procedure: Procedure
) -> Result | Exception:
    """The search on a sample, and then EM on every row."""
    if procedure.start or procedure.textbook or procedure.max_iter < policy.ENOUGH_TO_EXPLORE:
        problem = Problem.of([data], with_rank(specification, data, procedure.seed))
        return fit_model(problem, procedure)[0]
    problem, driver = _explored(data, specification, procedure)
    model, stop = problem.model, stopping_rule(problem, procedure)
    if procedure.tol is None and not problem.sample.is_whole:
        stop = _StopOnFall(stop.tolerance, stop.max_iter)
    fit = problem.run(model, driver.best.step.estimate, stop, task=ITERATIONS)
    fit = fit._replace(step=problem.largest_first(model, fit.step))
    return result_at(problem, problem.diagnosis(model, fit.step), fit, driver.best.history, 0)


def select_with_factors(
    data: Dataset, specification: Specification, seed: int
) -> Result | Exception:
    """All sizes share one rank. That of the largest comes first, and then that of the winner.

    The largest size cuts the clusters into pieces, whose few rows may show too few factors.
    """

    def searched(own: Specification) -> Result | Exception:
        return select([data], own, plan_of(own, data), seed)[0]

    first = searched(with_rank(specification, data, seed))
    if specification.n_factors or not isinstance(first, Result) or first.cell[1] != FACTOR:
        return first
    problem = Problem.of([data], first.specification, large=True)
    rank = _best_rank(problem, _partition(problem.sample, *first.density))
    if rank == first.specification.n_factors:
        return first
    second = searched(replace(specification, n_factors=rank))
    return second if isinstance(second, Result) and second.cell[1] == FACTOR else first


def with_rank(specification: Specification, data: Dataset, seed: int) -> Specification:
    """With the number of factors chosen, if it needs one. A search has one for all its sizes."""
    if specification.n_factors or not specification.has_factors(data.n_columns):
        return specification
    sizes = [K for K in specification.sizes if data.n_weighted >= K] or specification.sizes
    largest = specification.of_cell(Cell(max(sizes), FACTOR))
    try:
        largest.check(Cell(max(sizes), FACTOR), data)
    except ValueError:  # A search goes on without factors, and a single fit says why it cannot.
        return replace(specification, n_factors=1)
    problem, driver = _started(data, largest, Procedure(seed))
    return replace(specification, n_factors=_best_rank(problem, _best_partition(driver)))


def _explored(
    data: Dataset, specification: Specification, procedure: Procedure
) -> tuple[Problem, FactorDriver]:
    """A wrong partition asks for a wrong rank, so that is chosen again if the partition changes."""
    problem, driver = _started(data, specification, procedure)
    z = _best_partition(driver)
    if not specification.n_factors:
        problem, driver = _at_best_rank(problem, driver, procedure.seed)
    if driver.merit[0] > -np.inf:
        driver.regroup(0)
        if not driver.effort.by_inertia and driver.doubtful(_ONLY)[0]:
            driver.improve(_ONLY)
    if not specification.n_factors and (_best_partition(driver) != z).mean() > wide.ROWS_MOVED:
        problem, driver = _at_best_rank(problem, driver, procedure.seed)
    return problem, driver


def _started(
    data: Dataset, specification: Specification, procedure: Procedure
) -> tuple[Problem, FactorDriver]:
    size = data.n_weighted // max(specification.sizes)
    d = len(specification.gaussian_columns(data.n_columns))
    rank = specification.n_factors or min(wide.FIRST_RANK, wide.highest_rank(d, size))
    problem = Problem.of([data], replace(specification, n_factors=rank), large=True)
    driver = _driver(problem, procedure.seed)
    for attempt in range(procedure.n_init):
        other = _driver(problem, procedure.seed, attempt) if attempt else driver
        own = procedure.partition and first_partition(problem, procedure, attempt)
        other.start(range(other.effort.n_starts), besides=own)
        driver = other if other.merit[0] > driver.merit[0] else driver
    return problem, driver


def _at_best_rank(
    problem: Problem, driver: FactorDriver, seed: int
) -> tuple[Problem, FactorDriver]:
    z = _best_partition(driver)
    if (rank := _best_rank(problem, z)) == problem.specification.n_factors:
        return problem, driver
    problem = replace(problem, specification=replace(problem.specification, n_factors=rank))
    driver = _driver(problem, seed, rank)
    driver.start_from(z)
    return problem, driver


def _driver(problem: Problem, *seed: int) -> FactorDriver:
    driver = problem.driver(*seed)
    assert isinstance(driver, FactorDriver)
    return driver


def _best_partition(driver: FactorDriver) -> Integers:
    return _partition(driver.sample, driver.cells, driver.best.step.estimate)


def _partition(sample: Sample, model: Model, estimate: Estimate) -> Integers:
    """Each row's most likely state, of which the last may be the noise."""
    return passes.scores(sample.rows, model, estimate, ["joint"]).joint[0].argmax(axis=0)


def _best_rank(problem: Problem, z: Integers) -> int:
    groups = [np.flatnonzero(z == k) for k in range(problem.model.K)]
    return best_rank(sample := problem.sample.correlated, groups, sample.resolution.finest[0])
