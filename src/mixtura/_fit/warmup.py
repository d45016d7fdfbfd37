"""The beginning of a stream.

Online EM stays with the optimum that it starts in, and a first batch is often too small to show
the right one. So the first rows are kept, and searched again each time their number has doubled.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._fit.pairing import best_pairing
from mixtura._fit.problem import Problem
from mixtura._fit.specification import Specification
from mixtura._parts.model import Statistics
from mixtura._rows import Block
from mixtura._search.doubt import improved
from mixtura._search.proposals import given, k_means
from mixtura._search.rounds import challenged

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
        n_parameters = specification.n_parameters(specification.cells(d)[0], d)
        n_wanted = min(_ROWS_PER_PARAMETER * n_parameters, _MOST_CELLS // d)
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

    def search(self, specification: Specification, known: Statistics) -> tuple[Problem, Statistics]:
        """The best optimum of the rows kept, with its components in the known order."""
        data = Dataset.in_memory(self.rows)
        problem = Problem(
            [data],
            specification,
            specification.cells(data.n_columns),
            Sample.of([data], len(self.rows)),
        )
        pool = problem.pool(len(self.rows))
        pool = improved(challenged(pool, [k_means(pool.effort.n_starts), given(known)]), pool.cells)
        found = pool.best.step.statistics
        old, new = (
            own.parts[0].means[0] / problem.sample.resolution.scale for own in (known, found)
        )
        order = best_pairing(-np.square(old[:, None] - new).sum(axis=2), data.n_labelled)
        return problem, found.components(order[None], problem.model.has_noise)


def _stand_in(batch: Dataset, size: int) -> Block:
    """The batch, or a sample of it with the same total weight."""
    rows = batch.all_rows() if batch.fits_in(size) else batch.sample(size)
    weights = rows.row_weights * (batch.weight / rows.row_weights.sum())
    return replace(rows, weights=weights)
