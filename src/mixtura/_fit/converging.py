"""The stages that run EM for one model on every row."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import put, take
from mixtura._covariance.floor import raise_to_floor
from mixtura._em.loop import Fit, expect
from mixtura._em.stopping import Stop, StopOnChange
from mixtura._em.truncated import run_truncated
from mixtura._fit.problem import Problem
from mixtura._fit.search import Search
from mixtura._fit.specification import Procedure
from mixtura._fit.starting import first_estimate
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Statistics
from mixtura._search import policy, wide
from mixtura._search.doubt import improved
from mixtura._search.pool import Offers

ITERATIONS = "EM iterations"  # The name under which the passes over every row report progress.


def converge(search: Search) -> Search:
    """Run from the best start, and number the components from the largest down."""
    problem, procedure = search.problem, search.procedure
    start = search.pool.best.step.estimate if search.start is None else search.start
    if search.least_gain is None:
        fit = _converged(problem, procedure, start)
    else:
        assert isinstance(start, Statistics)
        limits = search.least_gain, procedure.max_iter, ITERATIONS
        fit = run_truncated(problem.tables[0], problem.model, start, *limits)
    if not problem.model.is_bayesian:
        fit = fit._replace(step=problem.largest_first(problem.model, fit.step))
    return search.with_fit(fit)


def converge_unless_whole(search: Search) -> Search:
    """Keep the pool's fits if its sample is all the rows, and otherwise converge on those."""
    return search.with_fit(search.pool.best) if search.problem.sample.is_whole else converge(search)


def from_one_start(search: Search) -> Search:
    """Run to the optimum that the user's start, or one partition, leads to."""
    problem, procedure = search.problem, search.procedure
    cautious = procedure.start and problem.tables[0].fits_in(policy.FEW_ROWS_FOR_A_START)
    n_plain = policy.PLAIN_ITERATIONS_FROM_A_START if cautious else 1
    start = first_estimate(problem, procedure, search.attempt)
    return search.with_fit(_converged(problem, procedure, start, n_plain))


def revive_dead_components(search: Search) -> Search:
    """Move the components that a given start has left with too few rows."""
    problem, procedure, fit, pool = search.problem, search.procedure, search.fit, search.pool
    if procedure.textbook or procedure.start is None or not fit.converged[0]:
        return search
    if not (before := problem.diagnosis(problem.model, fit.step)).too_few_rows.any():
        return search
    pool = replace(pool, effort=pool.effort._replace(n_more=0))  # The others keep their places.
    pool = improved(pool.offered(Offers.of(pool.cells, fit.step.statistics)), pool.cells)
    revived = _converged(problem, procedure, pool.best.step.estimate)
    after = problem.diagnosis(problem.model, revived.step)
    is_likelier = after.penalised_log_likelihood()[0] > before.penalised_log_likelihood()[0]
    is_sounder = after.too_few_rows.sum() < before.too_few_rows.sum()
    return search.with_fit(revived) if is_likelier and is_sounder else search


def widen_small(search: Search) -> Search:
    """Give a least spread to each component that has too few rows for a covariance of its own."""
    problem, diagnosis = search.problem, search.diagnosis
    if not diagnosis.too_few_rows.any():
        return search
    model, step, part = diagnosis.model, diagnosis.step, diagnosis.model.parts[0]
    if not isinstance(part, Gaussian) or part.floor is None or part.constraints is None:
        return search
    (family,), d = part.constraints.families, len(part.columns)
    if "E" in family.name:  # One component cannot be widened without the others.
        return search
    b, k = diagnosis.too_few_rows.nonzero()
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
    step = expect(problem.source, model, step.estimate._replace(parts=(normal, *others)))
    return replace(search.with_fit(search.fit._replace(step=step)), before_widening=diagnosis)


def _converged(
    problem: Problem, procedure: Procedure, start: Estimate | Statistics, n_plain: int = 1
) -> Fit:
    model, stop = problem.model, _stopping_rule(problem, procedure)
    if procedure.textbook:
        model, n_plain = replace(model, monotone=False), stop.max_iter
    return problem.run(model, start, stop, plain_iterations=n_plain, task=ITERATIONS)


def _stopping_rule(problem: Problem, procedure: Procedure) -> Stop:
    bayesian, data = problem.model.is_bayesian, problem.tables[0]
    if procedure.tol is None:  # A variational bound is compared as a total, and not per row.
        return (_StopOnFall if problem.has_factors and not problem.sample.is_whole else Stop)(
            np.minimum(problem.tolerance, 1e-4 * data.unit if bayesian else np.inf),
            procedure.max_iter,
        )
    scale = np.ones(1) if bayesian else problem.weight
    return StopOnChange(
        procedure.tol * scale, procedure.max_iter, before=procedure.bound_before * scale[0]
    )


@dataclass(frozen=True, eq=False)
class _StopOnFall(Stop):
    """Where the groups are clear, each gain is a small share of the last, and two show that."""

    def left(self, recent: Floats) -> Floats:
        before, last = np.abs(np.diff(recent[:, -3:])).T
        falls = wide.STEEP_FALL * last < before
        return np.fmin(super().left(recent), np.where(falls, wide.STEEP_FALL * last, np.inf))
