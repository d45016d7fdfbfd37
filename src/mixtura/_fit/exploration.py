"""The best optimum of one model on a sample."""

from dataclasses import replace

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._engine import passes
from mixtura._fit.problem import Problem
from mixtura._fit.specification import Procedure, Specification
from mixtura._fit.starting import first_partition
from mixtura._parts.model import Statistics
from mixtura._search import policy, pruning, starts
from mixtura._search.driver import Driver
from mixtura._search.nesting import wins_only_by_nesting


def explored(problem: Problem, procedure: Procedure, attempt: int) -> tuple[Problem, Driver]:
    """The driver that holds it, and the problem with the sample that it took.

    Starts on a small sample settle most fits. A doubtful one gets moves, on a large sample.
    """
    cells, seed = np.arange(len(problem.model)), (procedure.seed, attempt)
    driver = _started(problem, procedure, attempt)
    if not (doubtful := driver.doubtful(cells)).any() and (
        problem.sample.is_whole or not driver.overlap
    ):
        return problem, driver
    if (larger := problem.with_large_sample()) is not problem:
        problem, found, agreed = larger, driver.best.step.statistics, driver.agreed
        driver = problem.driver(*seed, 1)
        driver.offer(cells, found)
        driver.agreed = agreed
        doubtful = driver.doubtful(cells)

    if problem.model.is_bayesian:
        driver.improve(cells[doubtful])
        pruning.prune(driver)
    elif doubtful.any() and (tied := _with_shared_covariance(problem)):
        _improve_many(driver, tied.driver(*seed, 2))
    else:
        driver.improve(cells[doubtful])
    return problem, driver


def _started(problem: Problem, procedure: Procedure, attempt: int) -> Driver:
    driver, cells = problem.driver(procedure.seed, attempt), np.arange(len(problem.model))
    projects = problem.tables[0].n_columns > policy.MOST_PLAIN_COLUMNS >= driver.Z.shape[1]
    if projects and len(cells) == 1 < problem.model.K:
        driver.offer(cells, _from_projection(problem, driver, procedure.seed, attempt))
        driver.agreed[:] = True
    else:
        driver.start()
    if procedure.partition is not None:
        driver.offer(cells, first_partition(problem, procedure, attempt))
    if problem.model.is_bayesian:
        pruning.prune(driver)
    return driver


def _from_projection(problem: Problem, driver: Driver, seed: int, attempt: int) -> Statistics:
    """The best partition of a wide table's principal components, where passes are cheap."""
    rows = replace(problem.sample.rows.table(0), X=driver.Z[0].T, reused=False)
    plain = Specification(problem.specification.sizes, problem.specification.covariance_types)
    projected, found = explored(
        Problem.of([Dataset.in_memory(rows)], plain), Procedure(seed), attempt
    )
    z = passes.scores(rows, projected.model, found.best.step.estimate, ["most_likely"]).most_likely
    return starts.from_partition(problem.sample, problem.model, z)


def _with_shared_covariance(problem: Problem) -> Problem | None:
    """For many Gaussian components of their own volumes, the same with one covariance for all."""
    specification, (cell,), d = problem.specification, problem.cells, problem.tables[0].n_columns
    family, many = specification.family(cell, d), cell.n_components >= policy.MANY_COMPONENTS
    if not many or family.volume == "E" or specification.parts or d > policy.MOST_PLAIN_COLUMNS:
        return None
    cell = cell._replace(covariance_type="EEI" if family.is_diagonal else "EEE")
    return replace(problem, specification=specification.of_cell(cell), cells=[cell])


def _improve_many(driver: Driver, tied: Driver) -> None:
    """Components that share their covariance can neither swallow two clusters nor fit tails, so
    they find the places of many clusters more surely. Then they are set free."""
    only, (started, merit) = np.zeros(1, int), (driver.best, driver.merit)
    tied.offer(only, started.step.statistics)
    tied.improve(only, patience=1)
    driver.forget()
    driver.offer(only, tied.best.step.statistics)
    placed = driver.best, driver.merit
    if merit[0] > driver.merit[0]:
        driver.best, driver.merit = started, merit
    driver.improve(only)
    if wins_only_by_nesting(driver.sample, driver.cells, driver.best.step, placed[0].step):
        driver.best, driver.merit = placed
