"""Where the rows are. The loop asks a source for statistics, and never sees a row itself."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from mixtura._arrays import Floats
from mixtura._inputs import check_finite
from mixtura._kernel.block import Block, blank_scores
from mixtura._kernel.layout import Scores, Terms
from mixtura._kernel.threads import stop_if_abandoned, thread_pool
from mixtura._model.statistics import Statistics

Result = TypeVar("Result")

# Python regains control between blocks, which is what lets Ctrl-C stop a long pass.
_BLOCK_CELLS = 1 << 23


class Source(Protocol):
    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        """Call the function on each block, with that block's item of each argument."""

    def statistics(self, terms: Terms, centres: Floats, height: int) -> Statistics:
        """One pass over all rows, with second moments of shape (K, height, d)."""

    def scores(self, terms: Terms, field: str) -> Any:
        """A field of `Scores` for each row, whatever its weight, in the source's kind of array."""


def block_statistics(block: Block, terms: Terms, centres: Floats, height: int) -> Statistics:
    stop_if_abandoned()
    return Statistics(*block.sums(terms, centres, height))


@dataclass(frozen=True)
class LocalSource:
    """Rows in this process: in memory, or mapped from a file."""

    blocks: tuple[Block, ...]

    @staticmethod
    def of(rows: Block) -> "LocalSource":
        size = _BLOCK_CELLS // max(rows.X.shape[1], 1)
        if len(rows) <= size:
            return LocalSource((rows,))
        return LocalSource(tuple(rows[start : start + size] for start in range(0, len(rows), size)))

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return list(map(function, self.blocks, *arguments))

    def statistics(self, terms: Terms, centres: Floats, height: int) -> Statistics:
        if len(self.blocks) == 1:
            return block_statistics(self.blocks[0], terms, centres, height)
        parts = (block_statistics(block, terms, centres, height) for block in self.blocks)
        return functools.reduce(operator.add, parts)

    def scores(self, terms: Terms, field: str) -> Any:
        scores, start = blank_scores(sum(map(len, self.blocks)), len(terms.constants), [field]), 0
        with thread_pool():
            for block in self.blocks:
                rows = Scores._make(table[start : start + len(block)] for table in scores)
                block.unweighted.fill(rows, terms)
                check_finite(block.extent.extremes, None)
                start += len(block)
        return getattr(scores, field)
