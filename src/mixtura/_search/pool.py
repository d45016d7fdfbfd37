"""The best optimum so far of each cell: a table, a number of components and a covariance family.

A single fit has one cell, a search has many sizes and families, and a bootstrap has many tables.
All that is offered to a pool at once runs as one batch.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import best_of_each, joined, put, slices, take
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._data.source import Source
from mixtura._em.loop import Fit, Step
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._search import policy
from mixtura._search.components import Components
from mixtura._search.coordinates import coordinates
from mixtura._search.degeneracy import Diagnosis


class Offers(NamedTuple):
    """Statistics to run EM from, each for one cell."""

    cells: Integers
    statistics: Statistics
    n_starts: Integers  # The independent starts that each stands for. A move is none.

    @staticmethod
    def of(cells: Integers, statistics: Statistics) -> "Offers":
        return Offers(cells, statistics, np.zeros(len(cells), int))


@dataclass(frozen=True, eq=False)
class Pool:
    """Its arrays run over the cells."""

    sample: Sample
    models: Model
    variants: Integers  # The place of each cell's covariance family.
    points: Callable[[], Floats]  # (T, q, n): the rows as starts and moves see them.
    source: Source  # The sample, or all the rows.
    weight: Floats  # Of the source's rows.
    tolerance: Floats  # Enough to rank optima.
    effort: policy.Effort
    seed: tuple[int, ...]
    scores: Floats  # Penalised log-likelihoods. NaN before the first offers.
    bars: Floats  # A run that cannot reach this objective is given up.
    n_starts: Floats
    n_agreeing: Floats  # The starts that reached the best optimum.
    n_replicated: Floats  # The starts and moves that did.
    _best: tuple[Fit, Components] | None = None

    @staticmethod
    def of(
        sample: Sample,
        models: Model,
        variants: Integers,
        seed: tuple[int, ...],
        data: Dataset | None = None,
    ) -> "Pool":
        """Return an empty pool. EM runs on the sample, or on all of its `data` if that is given."""
        weight = np.array([data.weight]) if data else sample.weight
        tolerance = policy.ranking_tolerance(weight, sample.unit, sample.is_whole or bool(data))
        return Pool(
            sample,
            replace(models, rough=True),
            variants,
            functools.cache(functools.partial(coordinates, sample, models.K)),
            data.source if data else sample.source,
            weight[models.tables],
            tolerance[models.tables],
            policy.effort((data.n_weighted if data else len(sample.rows)) * models.work, models.K),
            seed,
            np.full(len(models), np.nan),
            np.full(len(models), -np.inf),
            *np.zeros((3, len(models))),
        )

    @property
    def cells(self) -> Integers:
        return np.arange(len(self.models))

    @property
    def is_empty(self) -> bool:
        return self._best is None

    @property
    def best(self) -> Fit:
        assert self._best is not None
        return self._best[0]

    def offered(self, offers: Offers, max_iter: int = policy.MOST_ITERATIONS) -> "Pool":
        """Run EM from each offer for as long as it might win its cell, and keep the winners."""
        cells, statistics = offers.cells, offers.statistics.scaled_to(self.weight[offers.cells])
        if self.models.is_bayesian:  # Stick-breaking charges for any other order.
            order = np.argsort(-statistics.counts, kind="stable")
            statistics = statistics.components(order, noise=False)
        fit, scores = self._ranked(cells, statistics, max_iter)
        pool = self._with_winners(cells, fit, scores)

        least = pool.scores - policy.AGREEMENT * self.tolerance
        reached, stays = scores > least[cells], self.scores > least
        agreeing, replicated = (
            np.bincount(cells, n * reached, len(least))
            for n in (offers.n_starts, np.maximum(offers.n_starts, 1))
        )
        return replace(
            pool,
            n_starts=self.n_starts + np.bincount(cells, offers.n_starts, len(least)),
            n_agreeing=self.n_agreeing * stays + agreeing,
            n_replicated=self.n_replicated * stays + replicated,
        )

    def forgetful(self, cells: Integers | None = None) -> "Pool":
        """Return a pool in which these cells, or all, take their next offer however poor."""
        forgotten = np.isin(self.cells, self.cells if cells is None else cells)
        return replace(self, scores=np.where(forgotten, -np.finfo(float).max, self.scores))

    def continuing(self, other: "Pool") -> "Pool":
        """Start from the fits of a pool of the same cells, on other rows or in another family."""
        pool = self.offered(Offers.of(self.cells, other.best.step.statistics))
        return replace(pool, n_starts=other.n_starts, n_agreeing=other.n_agreeing)

    def holding(self, other: "Pool", sources: Integers, is_kept: Flags) -> "Pool":
        """Take over the fits of another pool's cells. Those not kept only lend their statistics."""
        fit = take(other.best, sources)
        step = fit.step.with_room(self.models.K, self.models.has_noise)
        step = step._replace(objective=np.where(is_kept, step.objective, np.nan))
        return replace(
            self,
            seed=other.seed,
            scores=np.where(is_kept, other.scores[sources], -np.inf),
            n_starts=is_kept * other.n_starts[sources],
            n_agreeing=is_kept * other.n_agreeing[sources],
            n_replicated=is_kept * other.n_replicated[sources],
            _best=(fit._replace(step=step), self.described(self.models, step)),
        )

    def has_gained(self, before: "Pool") -> Flags:
        """Flag the cells that rose by more than further convergence would explain."""
        return ~(self.scores <= before.scores + policy.AGREEMENT * self.tolerance)

    def components(self, cells: Integers) -> Iterator[tuple[Integers, Components]]:
        """Yield some of these cells at a time, with how their rows lie. Cells are in order."""
        assert self._best is not None
        entries, cells = len(self.sample.rows) * self.models.K, cells[self.scores[cells] > -np.inf]
        if entries > policy.MOST_RESPONSIBILITIES or not len(cells):
            return
        for some in slices(len(cells), policy.RESPONSIBILITIES_AT_ONCE // (entries * self.n_axes)):
            if len(own := cells[some]) == len(self.models):
                yield own, self._best[1]
            else:
                yield own, self.described(self.models.take(own), take(self.best.step, own))

    def described(self, model: Model, step: Step) -> Components:
        return Components(self.sample, self.points, model, step)

    def diagnosis(self, model: Model, step: Step) -> Diagnosis:
        return Diagnosis(self.sample, model, step, self.sample.unit)

    def run(self, model: Model, start: Estimate | Statistics, stop: Stop) -> Fit:
        return run(self.source, model, start, stop, n_rows=len(self.sample.rows))

    def neighbours(self, change: int) -> Integers:
        """Return for each cell the one with so many more components and all else equal, or −1."""
        models = self.models
        keys = (models.tables * (self.variants.max() + 1) + self.variants) * (models.K + 2)
        keys = keys + models.sizes
        order = np.argsort(keys)
        found = order[np.searchsorted(keys[order], keys + change) % len(keys)]
        return np.where(keys[found] == keys + change, found, -1)

    @property
    def size_keys(self) -> Integers:
        """Equal for the cells that differ only in their family."""
        return self.models.tables * (self.models.K + 1) + self.models.sizes

    @property
    def n_axes(self) -> int:
        """The number of axes across which a component may be split."""
        return min(self.points().shape[1], policy.N_LONG_AXES + 1)

    def _run(
        self, cells: Integers, start: Estimate | Statistics, max_iter: int
    ) -> tuple[Fit, Floats]:
        rivals = np.fmax(self.scores - policy.AGREEMENT * self.tolerance, self.bars)[cells]
        model = self.models.take(cells)
        fit = self.run(model, start, Stop(self.tolerance[cells], max_iter, rivals))
        return fit, self.diagnosis(model, fit.step).penalised_log_likelihood()

    def _ranked(self, cells: Integers, start: Statistics, max_iter: int) -> tuple[Fit, Floats]:
        """Race the offers of each table that has much work in them, and just run the others."""
        tables, work = self.models.tables[cells], len(self.sample.rows) * self.models.work
        is_light = np.bincount(tables)[tables] * work < policy.LIGHT_BATCH
        if self.effort.is_cheap or is_light.all() or len(set(cells.tolist())) == len(cells):
            return self._run(cells, start, max_iter)
        if not is_light.any():
            return self._raced(cells, start, max_iter)
        light, heavy = np.flatnonzero(is_light), np.flatnonzero(~is_light)
        both = [self._ranked(cells[own], take(start, own), max_iter) for own in (light, heavy)]
        return take(joined(both), np.argsort(np.append(light, heavy)))

    def _raced(self, cells: Integers, start: Statistics, max_iter: int) -> tuple[Fit, Floats]:
        """Run all briefly, then each cell's leader, then the rest that might still beat it.

        That spares dear passes (after Biernacki et al. 2003).
        """
        (fit, scores), pool = self._run(cells, start, policy.FIRST_ITERATIONS), self
        recent = np.array([history[-1] - history[-3:][0] for history in fit.history])
        within_reach, leaders = scores + policy.GAIN_MULTIPLIER * recent, np.zeros(len(cells), bool)
        leaders[best_of_each(cells, scores)] = True
        for group in (leaders, ~leaders):
            may_win = within_reach > np.fmax(pool.scores, self.bars)[cells]
            if len(some := np.flatnonzero(group & ~fit.converged & may_win)):
                further = pool._run(cells[some], take(fit.step.estimate, some), max_iter)
                fit, scores = put((fit, scores), some, further)
            pool = replace(pool, scores=np.fmax(pool.scores, _highest(cells, scores, pool.scores)))
        return fit, scores

    def _with_winners(self, cells: Integers, fit: Fit, scores: Floats) -> "Pool":
        winners = best_of_each(cells, scores)
        if not self.is_empty:
            winners = winners[scores[winners] > (self.scores + self.tolerance)[cells[winners]]]
        if not len(winners):
            return self
        best, found = take((fit, scores), winners) if len(cells) > 1 else (fit, scores)
        if len(winners) < len(self.models):
            best, found = put((self.best, self.scores), cells[winners], (best, found))
        return replace(self, scores=found, _best=(best, self.described(self.models, best.step)))


def _highest(cells: Integers, scores: Floats, like: Floats) -> Floats:
    highest = np.full_like(like, -np.inf)
    np.maximum.at(highest, cells, scores)
    return highest
