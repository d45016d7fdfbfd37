"""EM from a fitted model's parameters, on its rows or on resamples, which are sets of weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import take
from mixtura._data.dataset import Dataset
from mixtura._data.design import SurveyDesign
from mixtura._data.source import LocalSource
from mixtura._data.weights import Weighting
from mixtura._em.loop import Step, expect
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._engine import passes
from mixtura._fit.pairing import best_pairing
from mixtura._fit.problem import Problem
from mixtura._fit.specification import Specification
from mixtura._model.variables import logged_columns
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.lognormal import with_logarithms
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block

_ROWS_TO_MATCH = 40  # Of each component, by which a refit's components are recognised.


@dataclass(frozen=True, eq=False)
class Refitter:
    """Runs EM from the original's parameters, so that each refit stays with the same optimum."""

    as_fitted: Callable[[Block], Block]  # Takes the logarithms of lognormal columns.
    rows: Block  # As fitted.
    problem: Problem
    start: Estimate

    @staticmethod
    def of(
        specification: Specification, estimate: Estimate, rows: Block, exact_m_step: bool = False
    ) -> "Refitter":
        logged = logged_columns(specification.variables or ())

        def as_fitted(rows: Block) -> Block:
            return with_logarithms(rows, logged) if logged else rows

        tables = [Dataset.in_memory(rows := as_fitted(rows))]
        problem = Problem.of(tables, specification.in_logarithms(), exact_m_step=exact_m_step)
        return Refitter(as_fitted, rows, problem, _in_the_form_of(problem.model, estimate))

    @cached_property
    def first(self) -> Step:
        """The E step at the original's parameters."""
        return expect(self.problem.source, self.problem.model, self.start)

    @cached_property
    def original(self) -> Step:
        """The step after that."""
        model = self.problem.model
        return expect(self.problem.source, model, model.maximise(self.first.statistics, self.start))

    def refits(self, design: SurveyDesign, rngs: Sequence[np.random.Generator]) -> Estimate:
        """Refit to one resample for each generator, as one batch.

        Return those that converged with no more degenerate components than the original, and with
        their components in its order.
        """
        copies, problem = np.zeros(len(rngs), int), self.problem
        batch = problem.model.take(copies)
        fit = run(
            self._source(np.array([design.resampled(rng) for rng in rngs])),
            replace(batch, tables=np.arange(len(rngs))),
            take(self.original.estimate, copies),
            Stop(2e-3 * problem.tables[0].unit, 1000),
            n_rows=len(self.rows),
        )
        n_degenerate = problem.diagnosis(batch, fit.step).degenerate.sum(axis=1)
        sound = fit.converged & (n_degenerate <= self._n_degenerate)
        # Components with known parameters cannot trade places.
        held = problem.specification.fixed
        return take(fit.step.estimate if held else self.aligned(fit.step.estimate), sound)

    def aligned(self, estimate: Estimate) -> Estimate:
        """Put each refit's components in the order that shares most rows with the original's."""
        model, (rows, gamma) = self.problem.model, self._landmarks
        shared = gamma @ self._responsibilities(rows, estimate).mT
        order = np.tile(np.arange(model.K), (len(shared), 1))
        for b in np.flatnonzero((shared > shared.diagonal(0, 1, 2)[..., None]).any(axis=(1, 2))):
            order[b] = best_pairing(np.nan_to_num(shared[b]))
        return estimate.components(order, model.has_noise)

    def _responsibilities(self, rows: Block, estimate: Estimate) -> Floats:
        """Return the (B, K, n) responsibilities for some of `self.rows`."""
        batch = self.problem.model.take(np.zeros(len(estimate.weights), int))
        scores = passes.scores(rows.unweighted, batch, estimate, ["responsibilities"])
        return scores.responsibilities[:, : batch.K].astype(np.float64, copy=False)

    @cached_property
    def _n_degenerate(self) -> int:
        return int(self.problem.diagnosis(self.problem.model, self.original).degenerate.sum())

    @cached_property
    def _landmarks(self) -> tuple[Block, Floats]:
        """A few rows of each component, and their (K, n) responsibilities."""
        rows = self.problem.sample.rows.table(0)
        (gamma,) = self._responsibilities(rows, self.original.estimate)
        z = gamma.argmax(axis=0)
        of_each = (np.flatnonzero(z == k) for k in np.unique(z))
        chosen = np.concatenate([own[:: -(-len(own) // _ROWS_TO_MATCH)] for own in of_each])
        return rows[chosen], gamma[:, chosen]

    def _source(self, weights: Floats) -> LocalSource:
        """A stack of tables that share their rows, and differ in their weights."""
        if len(weights) == 1:
            return LocalSource.of(replace(self.rows, weights=weights[0]))
        counted = np.flatnonzero(self.rows.row_weights)
        stack = replace(self.rows[counted].stack, weights=weights.take(counted, 1), reused=True)
        return LocalSource((stack,))


def _in_the_form_of(model: Model, estimate: Estimate) -> Estimate:
    """Return the fitted parameters, with covariances in the form that the model takes."""
    part, (first, *others) = model.parts[0], estimate.parts
    if model.is_bayesian or not isinstance(part, Gaussian):
        return estimate._replace(origin=None)
    normal = part.given(first.means, first.covariances.matrices)
    return estimate._replace(parts=(first._replace(**normal._asdict()), *others), origin=None)


def thinned(rows: Block, weighting: Weighting, rng: np.random.Generator, share: float) -> Floats:
    """Return the weights of a resample that keeps each observation with this chance, none twice."""
    return SurveyDesign(rows.row_weights, weighting.are_counts).thinned(rng, share)
