"""One model for each table: the best of its attempts, each of which follows the schedule."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.dataset import Dataset
from mixtura._fit import rank
from mixtura._fit.problem import Problem
from mixtura._fit.result import Result
from mixtura._fit.schedule import schedule
from mixtura._fit.search import Search
from mixtura._fit.specification import Procedure, Specification
from mixtura._model.mixture import density_of


class SingularCovarianceError(ValueError):
    """A covariance is not positive definite, which only a fit without the floor can come to."""


def fit_model(
    tables: Sequence[Dataset], specification: Specification, procedure: Procedure
) -> list[Result | Exception]:
    """Return for each table its result, or why it has none."""
    data, has_free_rank = tables[0], False
    if procedure.rough_starts:  # One that is run to the end needs a sample that shows overlap.
        problem = Problem.of(tables, specification, large=procedure.tol is None)
    elif not specification.has_factors(data.n_columns):
        is_exact = procedure.textbook or bool(procedure.start)
        problem = Problem.of(tables, specification, exact_m_step=is_exact)
    elif procedure.searches:
        problem = rank.first_problem(data, specification)
        has_free_rank = not specification.n_factors
    else:
        problem = Problem.of([data], rank.with_rank(specification, data, procedure.seed))
    attempts = list[Search]()
    for attempt in range(procedure.n_init):
        stages = schedule(problem, procedure, has_free_rank and not attempt)
        attempts.append(Search.of(problem, procedure, attempt).through(stages))
        problem = attempts[-1].problem if problem.has_factors else problem  # At one rank.
    winners = np.argmax([*map(_ranks, attempts)], axis=0) if attempts[1:] else [0] * len(tables)
    return [_outcome(attempts[own], b) for b, own in enumerate(winners)]


def _ranks(search: Search) -> Floats:
    """Rank the attempts as scikit-learn does, or by their scores where they converged."""
    fit = search.fit
    ranks = np.array([history[-2:][0] for history in fit.history])
    if search.procedure.textbook:  # It stops at any failure.
        ranks = np.where(np.isnan(fit.step.objective), np.inf, ranks)
    else:
        scores = search.diagnosis.penalised_log_likelihood()
        ranks = np.where(fit.converged, scores, np.nan_to_num(ranks, nan=-np.inf))
    return np.round(ranks / search.problem.weight, 12)  # The first wins among equals.


def _outcome(search: Search, b: int) -> Result | Exception:
    if np.isnan(search.fit.step.objective[b]) and not search.procedure.rough_starts:
        return SingularCovarianceError("A covariance became singular.")
    result = search.result(b)
    if search.procedure.rough_starts:
        score = search.diagnosis.penalised_log_likelihood(in_search=True)[b]
        return replace(result, penalised_log_likelihood=float(score))
    if not result.is_bayesian:
        return result
    # A variational pass gives the likelihood of the expected log joint, and not of the mixture.
    totals = search.problem.source.expect(*density_of(result.mixture), statistics=False)
    return replace(result, log_likelihood=float(totals.log_likelihood[0]))
