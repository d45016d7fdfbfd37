"""Fits from a few starts and no moves, for the many models that are only compared."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._fit.problem import Problem
from mixtura._fit.result import Result
from mixtura._fit.single import result_at, stopping_rule
from mixtura._fit.specification import Procedure, Specification
from mixtura._search import starts


def fit_roughly(
    tables: Sequence[Dataset], specification: Specification, procedure: Procedure
) -> list[Result | Exception]:
    """Return each table's best start, with its penalised log-likelihood."""
    # A fit that is run to the end can tell overlapping components apart, if its sample shows them.
    problem = Problem.of(tables, specification, large=procedure.tol is None)
    model, driver = problem.model, problem.driver(procedure.seed)
    driver.start(range(min(procedure.rough_starts, driver.effort.n_starts)))
    by_columns = range(starts.BY_COLUMNS.start, procedure.rough_starts)
    if by_columns and model.K > 1 and driver.Z.shape[1] > 1 and not driver.effort.by_inertia:
        driver.start(by_columns)
    fit = driver.best
    if not problem.sample.is_whole:
        fit = problem.run(model, fit.step.estimate, stopping_rule(problem, procedure))
    diagnosis, no_approach = problem.diagnosis(model, fit.step), np.empty((len(model), 0))
    return [
        replace(result_at(problem, diagnosis, fit, no_approach, b), penalised_log_likelihood=value)
        for b, value in enumerate(diagnosis.merit(in_search=True).tolist())
    ]
