"""Fit every cell of a grid of K and family, and choose among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._data.dataset import Dataset
from mixtura._fitting import starts
from mixtura._fitting.criteria import Criteria, Entry, Verdict, judge
from mixtura._fitting.grid import Cell, Grid
from mixtura._fitting.landscape import Peak, sample_size
from mixtura._fitting.loop import Step
from mixtura._fitting.specification import Specification
from mixtura._fitting.stopping import Fit, Stop, default_tolerance
from mixtura._fitting.task import Task
from mixtura._kernel.passes import precisions_of
from mixtura._kernel.threads import parallel_map
from mixtura._limits import check_size
from mixtura._model.families import family_named
from mixtura._model.stacks import diagonals
from mixtura._model.terms import SingularCovarianceError

_N_FINISHED = 8  # Of the cells fitted on a sample, those that go on to iterate over every row.


class Selection(NamedTuple):
    verdict: Verdict
    task: Task
    fit: Fit


@dataclass(frozen=True, eq=False)
class Search:
    data: Dataset
    sizes: Sequence[int]
    covariance_types: Sequence[str]
    criterion: str
    ridge: float | None = None
    noise: bool | float = False

    def run(self, seed: int) -> Selection:
        check_size(max(self.sizes), self.data.n_columns, diagonal=True)
        obstacles = self._obstacles()
        cells = [cell for cell in self._tasks if cell not in obstacles]
        if not cells:
            raise ValueError(next(iter(obstacles.values())))
        landscapes = {cell.covariance_type: self._tasks[cell].landscape for cell in cells}
        sample = self._tasks[cells[0]].sample
        grid = Grid(sample, landscapes, cells, starts.NOISE_SHARE if self.noise else None, seed)
        peaks = grid.search(lambda cell, step: self._score(cell, step, on_sample=True))
        fits = self._finish_all(peaks) if sample.is_whole else self._finish_best(peaks)
        if not fits:
            raise ValueError("Every model collapsed; leave reg_covar at its default, or raise it.")

        entries = {
            cell: self._entry(cell, fits[cell].step)
            if cell in fits
            else self._unfitted(cell, obstacles)
            for cell in self._tasks
        }
        verdict = judge(entries, self.criterion, self.data)
        return Selection(verdict, self._tasks[verdict.winner], fits[verdict.winner])

    @cached_property
    def _tasks(self) -> dict[Cell, Task]:
        d, K = self.data.n_columns, max(self.sizes)
        families = {name: family_named(name, d) for name in self.covariance_types}
        most = max(Specification(K, family).n_parameters(d) for family in families.values())
        rows, stop = (
            sample_size(self.data.n_weighted // 2, K, most // K),
            Stop(default_tolerance(self.data)),
        )
        return {
            Cell(K, name): Task(
                self.data, Specification(K, family, self.ridge, self.noise), stop, sample_rows=rows
            )
            for K in self.sizes
            for name, family in families.items()
        }

    def _obstacles(self) -> dict[Cell, str]:
        """Why some cells are not worth fitting."""
        impossible, starved = {}, {}
        for cell, task in self._tasks.items():
            try:
                task.specification.check(self.data)
            except ValueError as error:
                impossible[cell] = str(error)
            needed = cell.n_components * task.specification.family.rows_needed(self.data.n_columns)
            if needed > self.data.weight / self.data.unit + 1e-6:
                starved[cell] = f"too few rows: its covariances need {needed:g}"
        return impossible if len(starved | impossible) == len(self._tasks) else starved | impossible

    def _finish(self, cell: Cell, found: Fit, stop: Stop) -> Fit | None:
        task = self._tasks[cell]
        try:
            with _progress.listening(None):
                return task.settle(found, stop)
        except SingularCovarianceError:
            return None

    def _finish_all(self, peaks: dict[Cell, Peak]) -> dict[Cell, Fit]:
        stop = Stop(default_tolerance(self.data), max_iter=1000)
        light = self._tasks[next(iter(peaks))].sample.is_light(max(self.sizes)) if peaks else True
        inline = light or not self.data.is_local
        fits = parallel_map(
            lambda cell: self._finish(cell, peaks[cell].fit, stop), peaks, inline=inline
        )
        found = list(_progress.tracked("Converging", fits, len(peaks)))
        return {cell: fit for cell, fit in zip(peaks, found, strict=True) if fit}

    def _finish_best(self, peaks: dict[Cell, Peak]) -> dict[Cell, Fit]:
        """Score every cell on all rows, then iterate the likely winners while they can win."""
        fits = {}
        for cell in _progress.tracked("Scoring on every row", peaks, len(peaks)):
            if fit := self._finish(cell, peaks[cell].fit, Stop(0.0, max_iter=0)):
                fits[cell] = fit
        on_sample = sorted(
            fits, key=lambda cell: self._score(cell, peaks[cell].step, on_sample=True)
        )
        on_all = sorted(fits, key=lambda cell: self._score(cell, fits[cell].step))
        finalists = list(dict.fromkeys([*on_all[:1], *on_sample[:3], *on_all]))[:_N_FINISHED]

        lowest = math.inf
        for cell in _progress.tracked("Converging on every row", finalists, len(finalists)):
            step = fits[cell].step
            rival = step.objective + (self._score(cell, step) - lowest) / 2
            stop = replace(self._tasks[cell].stop, rival=rival)
            fits[cell] = self._finish(cell, fits[cell], stop) or fits[cell]
            if not self._tasks[cell].inspector.degenerate(fits[cell].step).any():
                lowest = min(lowest, self._score(cell, fits[cell].step))
        return fits

    def _criteria(self, cell: Cell, step: Step, n: float) -> Criteria:
        n_parameters = self._tasks[cell].specification.n_parameters(self.data.n_columns)
        return Criteria(step.log_likelihood, step.entropy, n_parameters, n)

    def _rounding_loss(self, step: Step) -> float:
        """What is lost when a row is scored by its cell of the grid: about ½ tr(Σ⁻¹ diag(h²/12)).

        Only the part owed to a spread below one step counts. Above that, a grid fools no one.
        """
        precisions = diagonals(precisions_of(step.estimate.terms.whiteners))
        per_column = np.maximum(precisions * self.data.resolution.rounding - 1 / 12, 0) / 2
        return float(step.moments.sizes @ per_column.sum(axis=1))

    def _score(self, cell: Cell, step: Step, on_sample: bool = False) -> float:
        """The criterion, less the credit that is owed to rounding or to suspect components."""
        task = self._tasks[cell]
        inspector = task.landscape.inspector if on_sample else task.inspector
        earned = inspector.merit(step, in_search=True) - self._rounding_loss(step)
        criteria = self._criteria(cell, step, task.sample.weight if on_sample else self.data.weight)
        return getattr(criteria, self.criterion) + 2 * (step.objective - earned)

    def _entry(self, cell: Cell, step: Step) -> Entry:
        inspector = self._tasks[cell].inspector
        causes = inspector.causes(step, self.data.columns)
        by_chance = step.objective - inspector.merit(step, in_search=True)
        by_rounding = self._rounding_loss(step) >= by_chance
        return Entry(
            criteria=self._criteria(cell, step, self.data.weight),
            score=self._score(cell, step),
            smallest=float(step.moments.sizes.min()),
            fault=next((f"component {k} {cause}" for k, cause in causes.items()), None),
            only_piles=bool(inspector.piles(step)[list(causes)].all()),
            doubt="the rounding of the data"
            if by_rounding
            else "a narrow component of very few rows",
        )

    def _unfitted(self, cell: Cell, obstacles: dict[Cell, str]) -> Entry:
        n_parameters = self._tasks[cell].specification.n_parameters(self.data.n_columns)
        reason = obstacles.get(cell, "a covariance became singular").rstrip(".")
        criteria = Criteria(math.nan, math.nan, n_parameters, self.data.weight)
        return Entry(criteria, math.inf, math.nan, f"not fitted: {reason}")
