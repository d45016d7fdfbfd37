"""The best optimum of one model on a sample."""

from dataclasses import replace

import numpy as np

from mixtura._arrays import Integers
from mixtura._data.dataset import Dataset
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._engine import passes
from mixtura._engine.terms import is_gaussian
from mixtura._fit.problem import Problem
from mixtura._fit.simpler import prefer_simpler_groups
from mixtura._fit.specification import Procedure, Specification
from mixtura._fit.starting import first_partition
from mixtura._parts.model import Statistics
from mixtura._rows import Block
from mixtura._search import policy, pruning, starts
from mixtura._search.bulk import split_and_merged
from mixtura._search.coordinates import coordinates, n_coordinates
from mixtura._search.driver import Driver
from mixtura._search.nesting import wins_only_by_nesting


def explored(
    problem: Problem,
    procedure: Procedure,
    attempt: int,
    brief: bool = False,
    if_clear: bool = False,
) -> tuple[Problem, Driver]:
    """The driver that holds it, and the problem with the sample that it took.

    A few starts on a small sample settle most fits. A doubtful one gets more starts, and then
    moves on a large sample. With `if_clear`, only a fit whose partition is clear gets moves.
    """
    cells, seed = np.arange(len(problem.model)), (procedure.seed, attempt)
    driver = problem.driver(*seed)
    first, later = driver.effort.attempts()
    driver.start(
        first, besides=procedure.partition and first_partition(problem, procedure, attempt)
    )
    if problem.model.K == 1 and not problem.model.has_noise:
        return problem, driver
    if problem.shares_covariance and driver.Z.shape[1] > 1 and not driver.effort.by_inertia:
        driver.start(starts.BY_COLUMNS)
    many = not brief and problem.model.K >= policy.MANY_COMPONENTS  # Their faults are hard to see.
    if (doubtful := driver.doubtful(cells) | many).any() and later:
        driver.start(later, cells[doubtful])
        doubtful = driver.doubtful(cells) | (many & ~driver.agreed(cells))
    if doubtful.any() and (larger := problem.with_large_sample()) is not problem:
        problem, driver = larger, driver.on(larger.sample, larger.model)
        doubtful = doubtful if many else driver.doubtful(cells)
    if if_clear and doubtful.any() and not _partition(problem.sample.rows, driver)[1]:
        return problem, driver

    # Clusters that overlap differ in their covariances. On a large sample, a shared one would take
    # long and hide that.
    ties = many and doubtful.any() and not (driver.effort.by_inertia and driver.overlaps())
    if ties and (tied := _with_shared_covariance(problem)):
        _improve_many(driver, tied.driver(*seed, 2))
    else:
        driver.improve(cells[doubtful], patience=policy.BRIEF_PATIENCE if brief else None)
    if doubtful.any() and not brief and not driver.effort.is_cheap and _may_cross(problem):
        driver.part_crossings(cells[doubtful])
    return problem, driver


def _may_cross(problem: Problem) -> bool:
    """Whether the components are Gaussians with their own orientations, and more axes than a split
    looks along."""
    d = problem.tables[0].n_columns
    return (
        is_gaussian(problem.model, d)
        and policy.N_LONG_AXES + 1 < d <= policy.MOST_PLAIN_COLUMNS
        and problem.specification.family(problem.cells[0], d).orientation == "V"
    )


def is_explored_in_projection(problem: Problem) -> bool:
    d, K = problem.tables[0].n_columns, problem.model.K
    return (
        K > 1
        and not problem.specification.parts
        and d > policy.MOST_PLAIN_COLUMNS >= n_coordinates(d, K)
    )


def from_projection(
    problem: Problem, procedure: Procedure, attempt: int
) -> tuple[Statistics, bool]:
    """The best partition of a wide table's principal components, and whether it is clear.

    With hundreds of columns EM hardly moves a row from its first component, so starts and moves
    on all of them would cost much and find little.
    """
    rows = replace(
        problem.sample.rows.table(0),
        X=coordinates(problem.sample, problem.model.K)[0].T,
        errors=None,
        reused=False,
    )
    plain = Specification(
        problem.specification.sizes,
        problem.specification.covariance_types,
        prior=problem.specification.prior,
    )
    small = Problem.of([Dataset.in_memory(rows)], plain)
    # Where it is not clear, moves on all the columns follow if truncation makes them cheap.
    small, found = explored(small, Procedure(procedure.seed), attempt, True, is_truncated(problem))
    prefer_simpler_groups(small, found, procedure.seed, attempt, always=True)
    (z, is_clear), sample = _partition(rows, found), problem.sample
    if is_clear:
        return starts.from_partition(sample, problem.model, z), is_clear

    # The other columns can still tell more, to a model too simple to fit their noise.
    simple = _with_family(problem, "EEI").model
    start = starts.from_partition(sample, simple, z)
    if is_truncated(problem):
        rng = np.random.default_rng([procedure.seed, attempt])
        return split_and_merged(sample, simple, start, 1, rng), is_clear
    stop = Stop(0.0, policy.LLOYD_ITERATIONS // 2)
    estimate = run(sample.source, simple, start, stop, n_rows=len(rows)).step.estimate
    z = passes.scores(sample.rows, simple, estimate, ["joint"]).joint[:, : simple.K].argmax(axis=1)
    return starts.from_partition(sample, problem.model, z), is_clear


def _partition(rows: Block, driver: Driver) -> tuple[Integers, bool]:
    """The likeliest component of each row under the best fit, and whether that is clear."""
    scores = passes.scores(rows, driver.cells, driver.best.step.estimate, ["responsibilities"])
    gamma = scores.responsibilities
    is_clear = bool(gamma.max(axis=1).mean() >= policy.CLEAR_PARTITION)
    return gamma[:, : driver.cells.K].argmax(axis=1), is_clear


def is_truncated(problem: Problem) -> bool:
    """Whether the many iterations that overlapping components take go over near ones only."""
    rows = problem.sample.rows
    return starts.are_passes_dear(rows, problem.model) and not problem.sample.n_labelled


def pruned(problem: Problem, procedure: Procedure, attempt: int) -> tuple[Problem, Driver]:
    """For variational Bayes: maximum likelihood places the components, and the bound prunes."""
    plain = replace(problem, specification=replace(problem.specification, priors=None, ridge=None))
    if is_explored_in_projection(plain):
        statistics, _ = from_projection(plain, procedure, attempt)
    else:
        plain, found = explored(plain, procedure, attempt, brief=True)
        prefer_simpler_groups(plain, found, procedure.seed, attempt)
        statistics = found.best.step.statistics
    problem = problem if plain.sample is problem.sample else replace(problem, sample=plain.sample)
    driver = problem.driver(procedure.seed, attempt)
    if driver.effort.is_cheap or problem.shares_covariance:
        # The prior lets a few outlying rows have a component, which maximum likelihood denies them.
        driver.start(range(driver.effort.n_starts), besides=statistics)
    else:
        driver.offer(np.zeros(1, int), statistics)
    if driver.effort.is_cheap and problem.shares_covariance:
        driver.start(starts.REPEATED)
    pruning.prune(driver)
    return problem, driver


def _with_shared_covariance(problem: Problem) -> Problem | None:
    """For Gaussian components of their own volumes, the same with one covariance for all."""
    specification, (cell,), d = problem.specification, problem.cells, problem.tables[0].n_columns
    family = specification.family(cell, d)
    if family.volume == "E" or specification.parts or d > policy.MOST_PLAIN_COLUMNS:
        return None
    return _with_family(problem, "EEI" if family.is_diagonal else "EEE")


def _with_family(problem: Problem, name: str) -> Problem:
    cell = problem.cells[0]._replace(covariance_type=name)
    return replace(problem, specification=problem.specification.of_cell(cell), cells=[cell])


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
    driver.improve(only, patience=None if driver.doubtful(only)[0] else 1)
    if wins_only_by_nesting(driver.sample, driver.cells, driver.best.step, placed[0].step):
        driver.best, driver.merit = placed
