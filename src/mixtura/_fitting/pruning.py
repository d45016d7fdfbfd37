"""A variational fit from beginning to end. The bound decides how many components stay in use."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixtura import _progress
from mixtura._data.source import Source
from mixtura._fitting.exploration import effort, fresh_starts, improve
from mixtura._fitting.landscape import Landscape, Peak
from mixtura._fitting.loop import Step, expect, steps
from mixtura._fitting.merging import disjoint, merge, redundant_pairs
from mixtura._fitting.rule import Estimate, Rule
from mixtura._fitting.splitting import insert, split
from mixtura._fitting.stopping import Fit, Stop, run
from mixtura._fitting.task import Task
from mixtura._model.statistics import TINY_COUNT, Moments
from mixtura._model.terms import SingularCovarianceError

_MOST_ITERATIONS = 200  # In a trial.


@dataclass(frozen=True, eq=False, kw_only=True)
class VariationalTask(Task):
    bayes: Rule

    @cached_property
    def rule(self) -> Rule:
        return self.bayes

    @cached_property
    def landscape(self) -> Landscape:
        """Of maximum likelihood, which proposes the moves."""
        return Task(self.data, replace(self.specification, ridge=None), self.stop).landscape

    def with_enough_rows(self, start: Moments) -> Task:
        return self

    def merit(self, fit: Fit) -> float:
        return fit.step.objective

    def n_degenerate(self, step: Step) -> int:
        return 0  # The prior keeps every covariance sound, and spare components are meant to empty.

    def resume(self, start: Estimate, rng: np.random.Generator) -> Fit:
        return self.finish(start)

    def explore(self, start: Moments, rng: np.random.Generator) -> Peak:
        sample, K = self.sample, self.specification.n_components
        n_starts = effort(sample, K, self.rule.diagonal) // 3 if K > 1 else 0
        fits = [
            self._prune(sample.source, sample.weight, partition, rng)
            for partition in (start, *fresh_starts(sample, start, n_starts, rng))
        ]
        fit = max(fits, key=self.merit)
        if not sample.is_whole:  # More rows can support more components.
            fit = self._prune(
                self.data.source, self.data.weight, fit.step.moments, rng, thorough=False
            )
        return Peak(fit, self.merit(fit))

    def _prune(
        self,
        source: Source,
        weight: float,
        start: Moments,
        rng: np.random.Generator,
        thorough: bool = True,
    ) -> Fit:
        """Take the first move that raises the bound, until none does."""
        stop = Stop(1e-5 * weight, _MOST_ITERATIONS)

        def climb(moments: Moments, rival: float) -> Fit:
            estimate = self.rule.estimate(
                self._padded(moments.scaled(weight / moments.counts.sum()))
            )
            return run(
                steps(source, self.rule, estimate, True),
                replace(stop, rival=rival),
                self.rule.monotone,
            )

        fit = climb(start, -np.inf)
        for n_moves in range(4 * self.specification.n_components):
            _progress.report("Merging and deleting components", n_moves)
            better = None
            with suppress(SingularCovarianceError):
                trials = (
                    climb(move, self.merit(fit)) for move in self._moves(fit, weight, rng, thorough)
                )
                better = next(
                    (t for t in trials if self.merit(t) > self.merit(fit) + stop.tolerance), None
                )
            if better is None:
                break
            fit = better
        return fit

    def _moves(
        self, fit: Fit, weight: float, rng: np.random.Generator, thorough: bool
    ) -> Iterator[Moments]:
        """Moments of the components in use, after a merge, a deletion, a split or an exchange."""
        moments, sample, landscape = fit.step.moments, self.sample, self.landscape
        order = np.argsort(-moments.counts, kind="stable")
        K = max(int((moments.counts > 0.5 * sample.unit).sum()), 1)
        used = moments.take(order[:K]).scaled(sample.weight / weight)
        step = expect(sample.source, landscape.rule, landscape.rule.estimate(used))
        if (np.diff(order[:K]) != 1).any() or order[0]:
            yield used  # Stick-breaking prefers the largest first.
        if K > 1:
            pairs = redundant_pairs(sample, step)
            if K > 5 and thorough:
                yield merge(used, disjoint(pairs, K // 3))
            yield from (merge(used, [pair]) for pair in pairs[: 3 if thorough else 1])
            yield used.take(np.arange(K - 1))
        if self.specification.n_components > K:
            yield split(sample, step, 1, rng)
            yield insert(sample, step, rng)
            yield split(sample, step, min(K, self.specification.n_components - K), rng)
        if K > 1 and thorough:
            yield improve(landscape, landscape.peak(used), 3, rng).step.moments

    def _padded(self, used: Moments) -> Moments:
        """Largest first, then empty components up to the full number."""
        order, K = np.argsort(-used.counts, kind="stable"), self.specification.n_components
        padded = used.take(np.append(order, np.zeros(K - len(order), int)))
        padded.counts[len(order) :] = TINY_COUNT
        return padded


def table_moments(task: Task) -> Moments:
    """The mean and covariance of all rows, by EM where there are gaps."""
    single = Task(
        task.data,
        replace(task.specification, n_components=1, ridge=None),
        Stop(1e-10 * task.data.weight, 200),
    )
    with _progress.listening(None):
        return single.finish(
            single.scaled_up(single.first_partition(np.random.default_rng(0)))
        ).step.moments
