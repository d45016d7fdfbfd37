"""A fitted model again, on resamples of its rows. A resample is a set of row weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import take
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._data.weights import Weighting
from mixtura._em.loop import Step
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._engine import passes
from mixtura._fit.pairing import best_pairing
from mixtura._fit.problem import Problem
from mixtura._fit.result import Result, required_result
from mixtura._model.variables import logged_columns
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.lognormal import with_logarithms
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block
from mixtura._sources.fitted import as_in_the_fit, rows_for

_ROWS_TO_MATCH = 40  # Of each component, by which a refit's components are recognised.


class Refits(NamedTuple):
    """The refits that converged, with no more degenerate components than the original."""

    row_weights: Floats  # (B, n)
    estimate: Estimate  # With the components in the original's order.


@dataclass(frozen=True, eq=False)
class Refitter:
    """Runs EM from the original's parameters, so that each refit stays with the same optimum."""

    rows: Block  # With the logarithms of lognormal columns.
    problem: Problem
    original: Step
    n_degenerate: int
    weighting: Weighting

    @staticmethod
    def of(result: Result, rows: Block) -> "Refitter":
        if logged := logged_columns(result.specification.variables or ()):
            rows = with_logarithms(rows, logged)
        problem = Problem.of([Dataset.in_memory(rows)], result.specification.in_logarithms())
        step = problem.run(problem.model, _start(result, problem.model), Stop(0.0, 1)).step
        n_degenerate = problem.diagnosis(problem.model, step).degenerate.sum()
        return Refitter(rows, problem, step, int(n_degenerate), result.weighting)

    def refits(self, rngs: Sequence[np.random.Generator]) -> Refits:
        """Refit to one resample for each generator, as one batch."""
        weights = np.array([resampled(self.rows, self.weighting, rng) for rng in rngs])
        copies = np.zeros(len(rngs), int)
        batch = self.problem.model.take(copies)
        fit = run(
            self._source(weights),
            replace(batch, tables=np.arange(len(rngs))),
            take(self.original.estimate, copies),
            Stop(2e-3 * self.problem.tables[0].unit, 1000),
            n_rows=len(self.rows),
        )
        n_degenerate = self.problem.diagnosis(batch, fit.step).degenerate.sum(axis=1)
        sound = fit.converged & (n_degenerate <= self.n_degenerate)
        # Components with known parameters cannot trade places.
        held = self.problem.specification.fixed
        estimate = fit.step.estimate if held else self.aligned(fit.step.estimate)
        return take(Refits(weights, estimate), sound)

    def aligned(self, estimate: Estimate) -> Estimate:
        """Put each refit's components in the order that shares most rows with the original's."""
        model, (rows, gamma) = self.problem.model, self._landmarks
        shared = gamma @ self.responsibilities(rows, estimate)[:, : model.K].mT
        order = np.tile(np.arange(model.K), (len(shared), 1))
        for b in np.flatnonzero((shared > shared.diagonal(0, 1, 2)[..., None]).any(axis=(1, 2))):
            order[b] = best_pairing(np.nan_to_num(shared[b]))
        return estimate.components(order, model.has_noise)

    def responsibilities(self, rows: Block, estimate: Estimate) -> Floats:
        """Return the (B, states, n) responsibilities for some of `self.rows`."""
        batch = self.problem.model.take(np.zeros(len(estimate.weights), int))
        scores = passes.scores(rows.unweighted, batch, estimate, ["responsibilities"])
        return scores.responsibilities.astype(np.float64, copy=False)

    @cached_property
    def _landmarks(self) -> tuple[Block, Floats]:
        """A few rows of each component, and their (K, n) responsibilities."""
        rows = self.problem.sample.rows.table(0)
        gamma = self.responsibilities(rows, self.original.estimate)[0, : self.problem.model.K]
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


def _start(result: Result, model: Model) -> Estimate:
    """Return the fitted parameters, with covariances in the form that the model takes."""
    estimate = result.density.estimate
    part, (first, *others) = model.parts[0], estimate.parts
    if result.is_bayesian or not isinstance(part, Gaussian):
        return estimate
    normal = part.given(first.means, first.covariances.matrices)
    return Estimate.of(estimate.weights, (first._replace(**normal._asdict()), *others))


def rows_in_memory(
    model: Any, caller: str, X: Any, sample_weight: Any, labels: Any, errors: Any
) -> tuple[Result, Block]:
    """Return a fitted estimator's result and its rows, with the weights that the fit gave them."""
    result = required_result(model, caller)
    if (rows := rows_for(result.mixture, X, sample_weight, labels, errors)) is None:
        raise ValueError("The bootstrap runs in one process; pass an array or a file, not Dask.")
    result.specification.check(result.cell, Dataset.in_memory(rows))
    return as_in_the_fit(result, rows)


def resampled(rows: Block, weighting: Weighting, rng: np.random.Generator) -> Floats:
    """Return a resample's weights. Counts draw that many observations; other rows keep theirs."""
    n, weights = len(rows), rows.weights
    if weights is None:
        return np.bincount(rng.integers(n, size=n), minlength=n).astype(np.float64)
    if weighting.are_counts:
        return rng.multinomial(round(weights.sum()), weights / weights.sum()).astype(np.float64)
    present = np.flatnonzero(weights)
    return weights * np.bincount(rng.choice(present, len(present)), minlength=n)


def thinned(rows: Block, weighting: Weighting, rng: np.random.Generator, share: float) -> Floats:
    """Return the weights of a resample that keeps each observation with this chance, none twice.

    A few repeated rows would pass for a tight group, and a thorough search finds such groups.
    """
    weights = rows.row_weights
    n_observations = np.ceil(weights) if weighting.are_counts else np.ones(len(weights))
    kept = rng.binomial(n_observations.astype(np.int64), share)
    return weights * kept / np.maximum(n_observations, 1)
