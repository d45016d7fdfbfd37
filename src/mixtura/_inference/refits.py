"""A fitted model again, on resamples of its rows. A resample is a set of row weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._batch import take
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._em.loop import Step
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._fit.problem import Problem
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure, Start
from mixtura._fit.starting import first_estimate, start_at
from mixtura._parts.model import Estimate
from mixtura._rows import Block
from mixtura._sources.opening import rows_for


class Refits(NamedTuple):
    """A batch, with one candidate for each resample."""

    row_weights: Floats  # (B, n)
    estimate: Estimate
    sound: Flags  # Whether it converged, with no more degenerate components than the original.


@dataclass(frozen=True, eq=False)
class Refitter:
    """Runs EM from the original's parameters, so that each refit stays with the same optimum."""

    rows: Block
    problem: Problem
    original: Step
    n_degenerate: int

    @staticmethod
    def of(result: Result, rows: Block) -> "Refitter":
        problem = Problem.of([Dataset.in_memory(rows)], result.specification)
        as_it_is = result.is_bayesian or result.specification.parts
        start = Start(estimate=result.density.estimate) if as_it_is else start_at(result.mixture)
        estimate = first_estimate(problem, Procedure(start=start))
        step = problem.run(problem.model, estimate, Stop(0.0, 1)).step
        n_degenerate = problem.diagnosis(problem.model, step).degenerate.sum()
        return Refitter(rows, problem, step, int(n_degenerate))

    def refits(self, rngs: Sequence[np.random.Generator]) -> Refits:
        weights = np.array([resampled(self.rows, rng) for rng in rngs])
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
        return Refits(weights, fit.step.estimate, sound)

    def _source(self, weights: Floats) -> LocalSource:
        """A stack of tables that share their rows, and differ in their weights."""
        if len(weights) == 1:
            return LocalSource.of(replace(self.rows, weights=weights[0]))
        counted = np.flatnonzero(self.rows.row_weights)
        stack = replace(self.rows[counted].stack, weights=weights.take(counted, 1), reused=True)
        return LocalSource((stack,))


def rows_in_memory(result: Result, X: Any, sample_weight: Any, labels: Any) -> Block:
    if (rows := rows_for(result.mixture, X, sample_weight, labels)) is None:
        raise ValueError("The bootstrap runs in one process; pass an array or a file, not Dask.")
    return rows


def are_counts(weights: Floats) -> bool:
    """Whole weights say how often a row was observed. Others say how much it stands for."""
    return bool((weights == np.rint(weights)).all())


def resampled(rows: Block, rng: np.random.Generator) -> Floats:
    """Counts draw that many observations. With other weights, rows are drawn and keep theirs."""
    n, weights = len(rows), rows.weights
    if weights is None:
        return np.bincount(rng.integers(n, size=n), minlength=n).astype(np.float64)
    if are_counts(weights):
        return rng.multinomial(round(weights.sum()), weights / weights.sum()).astype(np.float64)
    present = np.flatnonzero(weights)
    return weights * np.bincount(rng.choice(present, len(present)), minlength=n)
