"""The beginning of a stream.

Online EM stays with the optimum that it starts in, and a first batch is often too small to show
the right one. So the first rows are kept, and searched again each time their number has doubled.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mixtura._data.dataset import Dataset
from mixtura._fitting.specification import Specification
from mixtura._fitting.stopping import Stop, default_tolerance
from mixtura._fitting.task import Task
from mixtura._kernel.block import Block
from mixtura._model.statistics import Moments

_ROWS_PER_PARAMETER = 50
_MOST_CELLS = 1 << 19


class WarmUp(NamedTuple):
    rows: Block
    n_searched: int  # How many of them the last search had.
    n_wanted: int

    @staticmethod
    def after(first: Dataset, specification: Specification) -> "WarmUp | None":
        """None if the first batch was large enough."""
        d = first.n_columns
        n_wanted = min(_ROWS_PER_PARAMETER * specification.n_parameters(d), _MOST_CELLS // d)
        if first.n_weighted >= n_wanted:
            return None
        return WarmUp(_stand_in(first, n_wanted), first.n_weighted, n_wanted)

    def extended(self, batch: Dataset) -> "WarmUp":
        return self._replace(rows=Block.joined([self.rows, _stand_in(batch, self.n_wanted)]))

    @property
    def is_due(self) -> bool:
        return len(self.rows) >= min(2 * self.n_searched, self.n_wanted)

    def after_search(self) -> "WarmUp | None":
        n = len(self.rows)
        return self._replace(n_searched=n) if n < self.n_wanted else None

    def search(self, specification: Specification, known: Moments) -> tuple[Task, Moments]:
        """The best optimum of the rows kept, with its components in the known order."""
        data, rng = Dataset.in_memory(self.rows), np.random.default_rng(len(self.rows))
        task = Task(data, specification, Stop(default_tolerance(data)), sample_rows=len(self.rows))
        found = task.explore(known, rng).step.moments
        fixed, scale = data.n_labelled, data.resolution.scale
        apart = cdist(known.means[fixed:] / scale, found.means[fixed:] / scale, "sqeuclidean")
        order = np.append(np.arange(fixed), fixed + linear_sum_assignment(apart)[1])
        return task, found.take(order)


def _stand_in(batch: Dataset, size: int) -> Block:
    """The batch, or a sample of it with the same total weight."""
    rows = batch.all_rows() if batch.fits_in(size) else batch.sample(size)
    weights = rows.row_weights * (batch.weight / rows.row_weights.sum())
    return Block(rows.X, weights, rows.row_labels)
