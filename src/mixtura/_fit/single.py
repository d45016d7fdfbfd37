"""One model from beginning to end: the search on a sample, then the last passes on every row."""

import math
from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import best_of_each, joined, put, take
from mixtura._covariance.floor import raise_to_floor
from mixtura._em.loop import Fit, Step, expect
from mixtura._em.stopping import Stop, StopOnChange
from mixtura._em.truncated import run_truncated
from mixtura._fit.exploration import (
    explored,
    from_projection,
    is_explored_in_projection,
    is_truncated,
    pruned,
)
from mixtura._fit.hundreds import ITERATIONS, fit_of_hundreds, has_hundreds
from mixtura._fit.problem import Problem
from mixtura._fit.result import Result
from mixtura._fit.simpler import prefer_simpler_groups
from mixtura._fit.specification import Procedure
from mixtura._fit.starting import first_estimate
from mixtura._model.density import Density
from mixtura._model.mixture import density_of
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Statistics
from mixtura._search import policy, pruning
from mixtura._search.degeneracy import Diagnosis
from mixtura._search.driver import Driver
from mixtura._search.unlikely import with_unlikely_rows


class SingularCovarianceError(ValueError):
    """A covariance is not positive definite, which only a fit without the floor can come to."""


def fit_model(problem: Problem, procedure: Procedure) -> list[Result | Exception]:
    """For each table, its result or why it has none."""
    searches = procedure.max_iter >= policy.ENOUGH_TO_EXPLORE and not procedure.textbook
    searches &= procedure.start is None
    attempts = [
        (_searched if searches else _started)(problem, procedure, attempt)
        for attempt in range(procedure.n_init)
    ]
    problem, model = attempts[-1][0], attempts[-1][0].model
    fit, approach = joined([attempt[1:] for attempt in attempts])
    if procedure.n_init > 1:
        tables = np.tile(model.tables, procedure.n_init)
        ranks = _ranks(problem.diagnosis(model.take(tables), fit.step), fit, procedure)
        # Runs that differ only in rounding are equals, of which the first wins.
        fit, approach = take(
            (fit, approach), best_of_each(tables, np.round(ranks / problem.weight[tables], 12))
        )

    diagnosis = problem.diagnosis(model, fit.step)
    if searches and diagnosis.starved.any():
        fit = fit._replace(step=_widened(problem, diagnosis))
    return [
        SingularCovarianceError("A covariance became singular.")
        if np.isnan(fit.step.objective[b])
        else _with_own_likelihood(problem, result_at(problem, diagnosis, fit, approach, b))
        for b in range(len(model))
    ]


def result_at(
    problem: Problem, diagnosis: Diagnosis, fit: Fit, approach: np.ndarray, b: int
) -> Result:
    table = diagnosis.model.tables[b]
    data, (model, step) = problem.tables[table], problem.alone(diagnosis.model, fit.step, b)
    model = replace(model, tables=np.zeros(1, int))
    return Result(
        problem.specification,
        Density(model, step.estimate),
        model,
        step.statistics,
        float(step.log_likelihood[0]),
        data.n_weighted,
        data.schema,
        data.classes,
        problem.boxes[table],
        fit.history[b],
        approach[b] if problem.sample.is_whole else np.empty(0),
        1.0 if model.is_bayesian else data.weight,
        bool(fit.converged[b]),
        diagnosis.causes(b, data.columns),
        entropy=float(step.entropy[0]),
        weighting=data.weighting,
        n_empty=data.n_empty,
    )


def stopping_rule(problem: Problem, procedure: Procedure) -> Stop:
    bayesian, data = problem.model.is_bayesian, problem.tables[0]
    if procedure.tol is None:  # A variational bound is compared as a total, and not per row.
        return Stop(
            np.minimum(problem.tolerance, 1e-4 * data.unit if bayesian else np.inf),
            procedure.max_iter,
        )
    scale = np.ones(1) if bayesian else problem.weight
    return StopOnChange(
        procedure.tol * scale, procedure.max_iter, before=procedure.bound_before * scale[0]
    )


def _searched(
    problem: Problem, procedure: Procedure, attempt: int
) -> tuple[Problem, Fit, np.ndarray]:
    if problem.model.is_bayesian:
        problem, driver = pruned(problem, procedure, attempt)
        step = driver.best.step if problem.sample.is_whole else _pruned_on_all_rows(problem, driver)
        # Its bound depends on the order, so that must be settled first.
        start = problem.largest_first(problem.model, step).statistics.scaled_to(problem.weight)
        return problem, _converged(problem, procedure, start), driver.best.history

    if has_hundreds(problem) and procedure.partition is None:
        fit = fit_of_hundreds(problem, procedure, attempt)
        return problem, fit, _no_history(fit)
    if is_explored_in_projection(problem) and procedure.partition is None:
        statistics, is_clear = from_projection(problem, procedure, attempt)
        if problem.sample.is_whole:
            if is_clear or procedure.tol is not None or not is_truncated(problem):
                fit = _converged(problem, procedure, statistics)
            else:
                limits = problem.tolerance.item(), procedure.max_iter, ITERATIONS
                fit = run_truncated(problem.tables[0], problem.model, statistics, *limits)
            return problem, _largest_first(problem, fit), _no_history(fit)
        driver = problem.driver(procedure.seed, attempt)
        driver.offer(np.zeros(1, int), statistics)
    else:
        problem, driver = explored(problem, procedure, attempt)
        prefer_simpler_groups(problem, driver, procedure.seed, attempt)
    step = driver.best.step if problem.sample.is_whole else _with_rare_cluster(problem, driver)
    return (
        problem,
        _largest_first(problem, _converged(problem, procedure, step.estimate)),
        driver.best.history,
    )


def _largest_first(problem: Problem, fit: Fit) -> Fit:
    return fit._replace(step=problem.largest_first(problem.model, fit.step))


def _no_history(like: Fit) -> np.ndarray:
    return np.fromiter((history[:0] for history in like.history), object, len(like.history))


def _started(
    problem: Problem, procedure: Procedure, attempt: int
) -> tuple[Problem, Fit, np.ndarray]:
    """The optimum that one start leads to. Only components that die are moved."""
    model, given = problem.model, procedure.start is not None
    cautious = given and problem.tables[0].fits_in(policy.FEW_ROWS_FOR_A_START)
    n_plain = policy.PLAIN_ITERATIONS_FROM_A_START if cautious else 1
    fit = _converged(problem, procedure, first_estimate(problem, procedure, attempt), n_plain)
    no_approach = _no_history(fit)
    if procedure.textbook or not given or not fit.converged[0]:
        return problem, fit, no_approach
    if (before := problem.diagnosis(model, fit.step)).starved.any():
        driver, only = problem.driver(procedure.seed, attempt), np.zeros(1, int)
        driver.offer(only, fit.step.statistics)
        driver.improve(only)
        revived = _converged(problem, procedure, driver.best.step.estimate)
        after = problem.diagnosis(model, revived.step)
        if after.starved.sum() < before.starved.sum() and after.merit()[0] > before.merit()[0]:
            fit = revived
    return problem, fit, no_approach


def _converged(
    problem: Problem, procedure: Procedure, start: Estimate | Statistics, n_plain: int = 1
) -> Fit:
    model, stop = problem.model, stopping_rule(problem, procedure)
    if procedure.textbook:
        model, n_plain = replace(model, monotone=False), stop.max_iter
    return problem.run(model, start, stop, plain_iterations=n_plain, task=ITERATIONS)


def _with_rare_cluster(problem: Problem, driver: Driver) -> Step:
    """The sample's fit, or one with a component on unlikely rows, as all the rows decide."""
    model, step, only = problem.model, driver.best.step, np.zeros(1, int)
    if model.K == 1 or not (
        sample := with_unlikely_rows(problem.tables[0], problem.sample, model, step.estimate)
    ):
        return step
    rival = driver.on(sample)
    rival.improve(only, at_unlikely_rows=True)
    both = model.take(only.repeat(2))
    found = problem.run(both, joined([step, rival.best.step]).estimate, Stop(0.0, 1)).step
    return take(found, [problem.diagnosis(both, found).merit().argmax()])


def _pruned_on_all_rows(problem: Problem, driver: Driver) -> Step:
    """More rows can support more components."""
    on_all = driver.on(problem.sample, data=problem.tables[0])
    pruning.prune(on_all)
    return on_all.best.step


def _ranks(diagnosis: Diagnosis, fit: Fit, procedure: Procedure) -> Floats:
    bounds = np.array([history[-2:][0] for history in fit.history])  # As scikit-learn ranks them.
    if procedure.textbook:
        return np.where(np.isnan(fit.step.objective), np.inf, bounds)  # It stops at any failure.
    return np.where(fit.converged, diagnosis.merit(), np.nan_to_num(bounds, nan=-np.inf))


def _widened(problem: Problem, diagnosis: Diagnosis) -> Step:
    """With a least spread for each component that has too few rows for a covariance of its own."""
    model, step, part = diagnosis.model, diagnosis.step, diagnosis.model.parts[0]
    if not isinstance(part, Gaussian) or part.floor is None or part.constraints is None:
        return step
    (family,), d = part.constraints.families, len(part.columns)
    if "E" in family.name:  # One component cannot be widened without the others.
        return step
    b, k = diagnosis.starved.nonzero()
    rows, n = np.maximum(diagnosis.rows[b, k], 1), diagnosis.rows[b].sum(axis=1)
    n_flat = np.full(len(b), d) if family.is_diagonal else np.maximum(d + 1 - rows, 1)
    charge = (1 + d + family.n_parameters(1, d)) * np.log(np.maximum(n, math.e)) / 2
    narrowing = np.exp(-policy.STARVED_GAIN * charge / (rows * n_flat))
    local = problem.sample.resolution.restricted(part.columns).local_scale[model.tables[b]]
    floor = np.square(narrowing[:, None] * local)
    floor = floor.mean(axis=1, keepdims=True) + 0 * floor if family.shape == "I" else floor

    normal, *others = step.estimate.parts
    raised = raise_to_floor(take(normal.covariances.matrices, (b, k)), floor)
    normal = normal._replace(covariances=put(normal.covariances, (b, k), raised))
    return expect(problem.source, model, step.estimate._replace(parts=(normal, *others)))


def _with_own_likelihood(problem: Problem, result: Result) -> Result:
    """A variational pass gives that of the expected log joint, and not that of the mixture."""
    if not result.is_bayesian:
        return result
    totals = problem.source.expect(*density_of(result.mixture), statistics=False)
    return replace(result, log_likelihood=float(totals.log_likelihood[0]))
