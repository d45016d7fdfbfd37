"""Fits from a few starts and no moves, for the many models that are only compared."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mixtura._em.loop import Step
from mixtura._em.stopping import Stop
from mixtura._fit.folds import partial_table
from mixtura._fit.problem import Problem
from mixtura._fit.specification import Specification
from mixtura._parts.model import Model
from mixtura._rows import Block
from mixtura._search import policy, prediction
from mixtura._search.proposals import k_means
from mixtura._search.rounds import challenged


class RoughFit(NamedTuple):
    model: Model
    step: Step
    merit: float  # The log-likelihood, less what suspect components and tied values have earned.


def rough_fits(blocks: Sequence[Block], K: int, family: str, seed: int) -> list[RoughFit]:
    """One for each block, which must have K rows. Small ones run as one batch."""
    tables, d = [partial_table(rows) for rows in blocks], blocks[0].X.shape[1]
    small = max(map(len, blocks)) <= policy.MOST_ROWS_IN_A_STACK and d <= policy.MOST_PLAIN_COLUMNS
    groups = [tables] if small else [[data] for data in tables]
    specification = Specification((K,), (family,))
    return [fit for group in groups for fit in _together(Problem.of(group, specification), seed)]


def _together(problem: Problem, seed: int) -> list[RoughFit]:
    model, pool = problem.model, problem.pool(seed)
    n_more = 0 if pool.effort.by_inertia else prediction.STARTS_BY_COLUMNS
    step = challenged(pool, [k_means(pool.effort.n_starts + n_more)]).best.step
    if not problem.sample.is_whole:
        stop = Stop(prediction.TOLERANCE * problem.weight, prediction.MOST_ITERATIONS)
        step = problem.run(model, step.estimate, stop).step
    merits = problem.diagnosis(model, step).penalised_log_likelihood(in_search=True)
    fits = (problem.alone(model, step, b) for b in range(len(model)))
    return [
        RoughFit(replace(own, tables=0 * own.tables), last, float(merit))
        for (own, last), merit in zip(fits, merits, strict=True)
    ]
