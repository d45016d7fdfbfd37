"""The value that each stage of a fit takes and returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from mixtura._arrays import Integers
from mixtura._em.loop import Fit
from mixtura._fit.problem import Problem
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure
from mixtura._model.density import Density
from mixtura._parts.model import Estimate, Statistics
from mixtura._search import policy
from mixtura._search.degeneracy import Diagnosis
from mixtura._search.pool import Pool


@dataclass(frozen=True, eq=False)
class Search:
    """First the pool holds the optima of a sample. Then EM on every row gives the `fit`."""

    problem: Problem
    procedure: Procedure
    attempt: int  # Of the procedure's `n_init`.
    pool: Pool
    start: Estimate | Statistics | None = None  # For EM on every row, if not the pool's best.
    least_gain: float | None = None  # If set, that EM is truncated, and ends at so small a gain.
    is_brief: bool = False  # Its optimum only gives a start to another search.
    ranked: Integers | None = None  # The partition on which the number of factors was chosen.
    before_widening: Diagnosis | None = None  # It tells why components were widened.
    _fit: Fit | None = None

    @staticmethod
    def of(problem: Problem, procedure: Procedure, attempt: int = 0) -> "Search":
        return Search(problem, procedure, attempt, problem.pool(procedure.seed, attempt))

    def of_other(self, problem: Problem) -> "Search":
        """Begin a search of another problem, with the same procedure."""
        return Search.of(problem, self.procedure, self.attempt)

    def through(self, stages: Iterable["Stage"]) -> "Search":
        return reduce(lambda search, stage: stage(search), stages, self)

    def with_pool(self, pool: Pool) -> "Search":
        return replace(self, pool=pool)

    def with_fit(self, fit: Fit) -> "Search":
        return replace(self, _fit=fit)

    @property
    def fit(self) -> Fit:
        assert self._fit is not None
        return self._fit

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return self.before_widening or self.problem.diagnosis(self.problem.model, self.fit.step)

    def n_replicated(self, b: int) -> int:
        """Return how many starts and moves reached the fit of one cell, on the sample."""
        if self.pool.is_empty:
            return 1
        gain = self.fit.step.objective[b] - self.pool.best.step.objective[b]
        # If converging led on to a higher optimum, only this run is known to reach that.
        went_on = self.problem.sample.is_whole and gain > policy.AGREEMENT * self.pool.tolerance[b]
        return 1 if went_on else max(int(self.pool.n_replicated[b]), 1)

    def result(self, b: int) -> Result:
        """Return the fit of one cell."""
        problem, fit = self.problem, self.fit
        table = problem.model.tables[b]
        data, (model, step) = problem.tables[table], problem.alone(problem.model, fit.step, b)
        model = replace(model, tables=np.zeros(1, int))
        has_approach = problem.sample.is_whole and not self.pool.is_empty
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
            self.pool.best.history[b] if has_approach else np.empty(0),
            1.0 if model.is_bayesian else data.weight,
            bool(fit.converged[b]),
            self.diagnosis.causes(b, data.columns),
            entropy=float(step.entropy[0]),
            weighting=data.weighting,
            n_empty=data.n_empty,
        )


Stage = Callable[[Search], Search]
