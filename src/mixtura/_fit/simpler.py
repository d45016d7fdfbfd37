"""Groups with about as few rows as columns, which their own covariances cannot find.

Such a covariance fits any handful of rows closely, so the likeliest partition is one of chance,
however far apart the real groups lie. A family with one shape for all components still sees them.
"""

from dataclasses import replace

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import best_of_each, take
from mixtura._covariance.families import FACTOR
from mixtura._em.loop import Step
from mixtura._fit.problem import Problem
from mixtura._search import policy
from mixtura._search.components import Components
from mixtura._search.criteria import Cell
from mixtura._search.driver import Driver

_DIAGONAL, _DENSE = ("EEI", "VEI"), ("EEE", "VEE")


def prefer_simpler_groups(
    problem: Problem, driver: Driver, *seed: int, always: bool = False
) -> None:
    """Restart from a simpler family's groups, where they are clear and have the better BIC.

    The likelihood has the last word if every component of both fits has enough rows for its
    covariance. With `always` it does not, which suits a fit that is wanted only for its partition.
    """
    specification, cell, sample = problem.specification, problem.cells[0], problem.sample
    n_columns, K = problem.tables[0].n_columns, cell.n_components
    if K == 1 or cell.covariance_type == FACTOR or specification.prior or not sample.is_whole:
        return
    d, family = (
        len(specification.gaussian_columns(n_columns)),
        specification.family(cell, n_columns),
    )
    if d < 2 or not (always or family.rows_needed(d) > d):
        return

    def is_scarce(step: Step) -> Flags:
        enough = policy.TIMES_NEEDED_TO_TRUST * family.rows_needed(d) * sample.unit
        return step.statistics.counts[:, :K].min(axis=1) < enough

    scarce = is_scarce(driver.best.step)
    in_doubt = scarce | (sample.weight < policy.rows_to_explore(K, d + 1) * sample.unit)
    if not in_doubt.any():
        return
    simple, best = _best_of(problem, _DIAGONAL + _DENSE * (not family.is_diagonal), d, seed)
    fits = Components(sample, simple.Z, simple.cells.take(best), take(simple.best.step, best))
    chosen = in_doubt & (always | scarce | is_scarce(fits.step)) & _are_clear(fits)
    if len(cells := np.flatnonzero(chosen & (_bic(simple)[best] < _bic(driver)))):
        driver.forget(cells)
        driver.offer(cells, take(fits.step.statistics, cells))


def _best_of(
    problem: Problem, names: tuple[str, ...], d: int, seed: tuple[int, ...]
) -> tuple[Driver, Integers]:
    """The fits of these families, and each table's best among those that its rows support."""
    K, sample = problem.model.K, problem.sample
    specification = replace(problem.specification, covariance_types=names)
    cells = [Cell(K, name) for name in names]
    driver = replace(problem, specification=specification, cells=cells).driver(*seed)
    driver.start(range(driver.effort.n_starts))
    driver.improve(np.arange(len(driver.cells)))
    enough = sample.weight >= (K + policy.TIMES_NEEDED_TO_TRUST * d) * sample.unit
    supported = enough[driver.cells.tables] | (driver.variants < len(_DIAGONAL))
    return driver, best_of_each(driver.cells.tables, np.where(supported, -_bic(driver), -np.inf))


def _bic(driver: Driver) -> Floats:
    """Of each cell, without unearned credit."""
    unit, weight = (a[driver.cells.tables] for a in (driver.sample.unit, driver.sample.weight))
    return -2 * driver.merit / unit + driver.cells.n_parameters() * np.log(weight / unit)


def _are_clear(fits: Components) -> Flags:
    return fits.weighted.max(axis=1).sum(axis=1) >= policy.CLEAR_PARTITION * fits.N.sum(axis=1)
