"""Results as tables."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from polars import DataFrame


def frame_of(columns: Mapping[str, Sequence[Any]]) -> "DataFrame":
    """A Polars table of Python's own values, in which NaN becomes an empty cell.

    It runs no query, since that needs Polars' threads, and would hang in a forked process.
    """
    import polars as pl

    def series(name: str, cells: Sequence[Any]) -> pl.Series:
        dtype = pl.Series(cells, strict=False).dtype  # Floats, even if all of them are NaN.
        return pl.Series(name, [c if c == c else None for c in cells], dtype, strict=False)

    return pl.DataFrame([series(*column) for column in columns.items()])


def by_group(unit: str, *, without: int | None = None, **columns: Any) -> "DataFrame":
    """A row for each cell of arrays that broadcast to (K, m), except for one group's."""
    arrays = np.broadcast_arrays(*columns.values())
    components = np.indices(arrays[0].shape)[0]
    named = {unit: components, **dict(zip(columns, arrays, strict=True))}
    return frame_of({name: array[components != without].tolist() for name, array in named.items()})
