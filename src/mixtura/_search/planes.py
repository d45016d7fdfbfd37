"""The search for mixtures of factor analysers: their starts, and their rank."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import joined, take
from mixtura._covariance.low_rank import LowRank
from mixtura._data.sample import Sample
from mixtura._parts.analyser import Analyser
from mixtura._parts.factor import Cells, Factor
from mixtura._parts.model import Statistics
from mixtura._rows import Block
from mixtura._search import starts, wide
from mixtura._search.driver import Driver
from mixtura._search.neighbours import graph_coordinates, on_sphere
from mixtura._threads import parallel_map


class FactorDriver(Driver):
    """Its first starts include a partition of the graph of neighbours. It has one table."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        each = wide.RANKING_TOLERANCE if len(self.cells) == 1 else wide.TOLERANCE_IN_A_SEARCH
        by_size = each * self.cells.n_parameters() * self.sample.unit[0]
        self.tolerance = np.maximum(self.tolerance, by_size)

    def start(
        self, attempts: range, cells: Integers | None = None, besides: Statistics | None = None
    ) -> None:
        if len(self.cells) > 1:  # In a search, the other sizes give each cell more starts.
            attempts = attempts[: wide.STARTS_IN_A_SEARCH]
        if besides is None and not attempts.start and self.cells.K > 1:
            chosen = range(len(self.cells)) if cells is None else cells.tolist()
            besides = joined([self._from_graph(cell) for cell in chosen])
        super().start(attempts, cells, besides)

    def exchange(self, n_rounds: int = wide.N_EXCHANGES, *others: Any, **options: Any) -> None:
        super().exchange(n_rounds, *others, **options)

    def _from_graph(self, cell: int) -> Statistics:
        model = self.cells.take([cell])
        Z = on_sphere(self._graph[: model.sizes[0]])[None]
        attempts, rng = range(wide.GRAPH_EFFORT.n_starts), self.rng(wide.GRAPH_STAGE)
        return take(
            starts.from_k_means(self.sample, Z, model, attempts, wide.GRAPH_EFFORT, rng)[0], [0]
        )

    @cached_property
    def _graph(self) -> Floats:
        return graph_coordinates(self.sample, self.cells.K)


def best_rank(sample: Sample, groups: Sequence[Integers], floor: Floats) -> int:
    """The rank at which these groups of rows best predict those of theirs that are held out."""
    rows, d = sample.rows.table(0), sample.rows.X.shape[2]
    groups = [own for own in groups if len(own) >= wide.RANK_FOLDS]
    if not groups:
        return 1
    limit = wide.highest_rank(d, len(rows) // len(groups))

    def scores(own: Integers, most: int) -> Floats:
        n_folds = min(-(-wide.ROWS_HELD_OUT * wide.RANK_FOLDS // len(rows)), wide.RANK_FOLDS)
        total = np.zeros(most)
        for fold in range(n_folds):
            held = np.arange(len(own)) % wide.RANK_FOLDS == fold
            fitted, tested = rows[own[~held]], rows[own[held]]
            mean, covariance = _fitted(fitted, most, floor)
            cells = Cells(tested.X[None], take(tested.errors, None)).of(0, slice(None))
            for q in range(most):
                cut = covariance.truncated(q + 1)
                analyser = Analyser(mean, cut.loadings, cut.uniquenesses)
                total[q] += tested.row_weights @ analyser.log_density(*cells)
        return total

    for most in wide.RANKS_TRIED:
        most = min(most, limit)
        total = np.sum([*parallel_map(partial(scores, most=most), groups)], axis=0)
        if (best := int(total.argmax()) + 1) < most - 1 or most == limit:
            break
    return best


def _fitted(rows: Block, rank: int, floor: Floats) -> tuple[Floats, LowRank]:
    """One analyser, with its strongest factor first."""
    part = Factor(tuple(range(rows.X.shape[1])), rank, floor[None, None])
    x, gamma, factors = part.encode(rows.stack), rows.row_weights[None, None], None
    for _ in range(wide.RANK_ITERATIONS):
        N = gamma.sum(axis=2)
        factors = part.maximise(part.statistics(factors, x, gamma, N), N, factors)
    assert factors is not None
    return factors.means[0, 0], take(factors.covariances, (0, 0)).ordered()
