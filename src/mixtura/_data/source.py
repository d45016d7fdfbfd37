"""Where the rows are. The loop asks a source for totals, and never sees a row itself."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from mixtura._batch import slices
from mixtura._engine import passes
from mixtura._engine.results import Totals
from mixtura._inputs import check_finite
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block
from mixtura._threads import thread_pool

Result = TypeVar("Result")

# Python regains control between blocks, which is what lets Ctrl-C stop a long pass.
_BLOCK_CELLS = 1 << 23


class Source(Protocol):
    @property
    def is_local(self) -> bool:
        """Whether its passes run in this process, on the CPU."""

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        """Call the function on each block, with that block's item of each argument."""

    def mapped(self, function: Callable[..., Block], *arguments: Sequence[Any]) -> "Source":
        """Return the source of the blocks that the function makes of these."""

    def expect(self, model: Model, estimate: Estimate, statistics: bool = True) -> Totals:
        """One pass over all rows, for each candidate."""

    def scores(self, model: Model, estimate: Estimate, field: str) -> Any:
        """A field of `Scores` for one candidate, with the rows first, in the source's arrays."""


@dataclass(frozen=True)
class LocalSource:
    """Rows in this process: in memory, or mapped from a file."""

    blocks: tuple[Block, ...]
    is_local = True

    @staticmethod
    def of(rows: Block) -> "LocalSource":
        size = _BLOCK_CELLS // max(rows.X.shape[-1], 1)
        if len(rows) <= size:
            return LocalSource((rows,))
        return LocalSource(tuple(rows[some] for some in slices(len(rows), size)))

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return list(map(function, self.blocks, *arguments))

    def mapped(self, function: Callable[..., Block], *arguments: Sequence[Any]) -> "LocalSource":
        return LocalSource(tuple(self.map(function, *arguments)))

    def expect(self, model: Model, estimate: Estimate, statistics: bool = True) -> Totals:
        return total(
            (passes.expect(rows, model, estimate, statistics) for rows in self.blocks), model
        )

    def scores(self, model: Model, estimate: Estimate, field: str) -> Any:
        with thread_pool():
            parts = (block_scores(rows, model, estimate, field) for rows in self.blocks)
            first = next(parts)
            if len(self.blocks) == 1:
                return first
            table = np.empty((sum(map(len, self.blocks)), *first.shape[1:]), first.dtype)
            table[: (start := len(first))] = first
            for part in parts:
                table[start : (start := start + len(part))] = part
        return table


def total(parts: Iterable[Totals], model: Model) -> Totals:
    return functools.reduce(lambda a, b: a.plus(b, model), parts)


def block_scores(rows: Block, model: Model, estimate: Estimate, field: str) -> Any:
    """Return a field of `Scores` as users get it, in which a row without a group has z = −1."""
    check_finite(rows.extent.extremes, None)
    found = getattr(passes.scores(rows.unweighted, model, estimate, [field]), field)[0]
    return (
        np.where(rows.ungrouped, -1, found)
        if field == "most_likely"
        else np.ascontiguousarray(found.T)
    )
