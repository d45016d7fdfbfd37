"""Results as tables."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from polars import DataFrame


class Naming(NamedTuple):
    """How a result numbers and names its groups."""

    clusters: tuple[int, ...] | None = None  # Each component's. None: each is its own.
    names: tuple[str, ...] | None = None

    @property
    def word(self) -> str:
        """What a table calls a group."""
        return "cluster" if self.clusters or self.names else "component"

    def title(self, k: int) -> str:
        """'2', or '2 (anxious)'."""
        return f"{k} ({self.names[k]})" if self.names else str(k)

    def named(self, column: str, groups: Sequence[int]) -> dict[str, Sequence[Any]]:
        """Return a column of groups, and one of their names if they have any."""
        names = {f"{column}_name": [self.names[k] for k in groups]} if self.names else {}
        return {column: groups, **names}


def frame_of(columns: Mapping[str, Sequence[Any]]) -> "DataFrame":
    """A Polars table of Python's own values, in which NaN becomes an empty cell.

    It runs no query, since that needs Polars' threads, and would hang in a forked process.
    """
    import polars as pl

    def series(name: str, cells: Sequence[Any]) -> pl.Series:
        dtype = pl.Series(cells, strict=False).dtype  # Floats, even if all of them are NaN.
        dtype = pl.String() if dtype == pl.Null else dtype  # As a reader of CSV would take it.
        return pl.Series(name, [c if c == c else None for c in cells], dtype, strict=False)

    return pl.DataFrame([series(*column) for column in columns.items()])


def by_group(naming: Naming, *, without: int | None = None, **columns: Any) -> "DataFrame":
    """A row for each cell of arrays that broadcast to (K, m), except for one group's."""
    arrays = np.broadcast_arrays(*columns.values())
    components = np.indices(arrays[0].shape)[0]
    kept = components != without
    cells = {name: array[kept].tolist() for name, array in zip(columns, arrays, strict=True)}
    return frame_of(naming.named(naming.word, components[kept].tolist()) | cells)
