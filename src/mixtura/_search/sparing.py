"""A search over many families whose runs are not compiled, and so cost several times as much."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import best_of_each, take
from mixtura._em.loop import Fit
from mixtura._parts.model import Estimate, Statistics
from mixtura._search import policy
from mixtura._search.driver import Driver


class SparingDriver(Driver):
    """Only the best family of each size looks for better optima. The others get its groups, and a
    few iterations to show that they suit them better."""

    _most_iterations = policy.MOST_ITERATIONS

    def explore(self, scores: Callable[[], Floats]) -> None:
        """`scores` gives the criterion of each cell's best fit so far."""

        def leaders() -> Flags:
            own, chosen = scores(), np.zeros(len(self.cells), bool)
            chosen[best_of_each(self._row_keys, -own)] = True
            sizes, tables = self.cells.sizes, self.cells.tables
            best = sizes[best_of_each(tables, -own)][tables]
            return chosen & (sizes <= best + policy.SIZES_BEYOND_THE_BEST)

        with self._briefly():
            self.start(range(1))
        cells = np.flatnonzero(leaders())
        self.start(range(1, self.effort.n_starts), cells, take(self.best.step.statistics, cells))
        before = np.full(len(self.cells), -np.inf)
        for _ in range(policy.N_EXCHANGES):
            changed = leaders() & (self.merit > before + policy.CLOSE)
            if not changed.any():
                return
            before = self.merit
            with self._briefly():
                self.exchange(1, changed)
            if len(cells := np.flatnonzero(leaders() & ~self.best.converged)):
                self.offer(cells, take(self.best.step.statistics, cells))

    def _run(
        self, cells: Integers, start: Estimate | Statistics, max_iter: int
    ) -> tuple[Fit, Floats]:
        return super()._run(cells, start, min(max_iter, self._most_iterations))

    @contextmanager
    def _briefly(self) -> Iterator[None]:
        self._most_iterations = policy.BRIEF_ITERATIONS
        yield
        self._most_iterations = policy.MOST_ITERATIONS
