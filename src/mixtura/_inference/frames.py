"""Results as tables."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from polars import DataFrame


def by_component(**columns: Any) -> "DataFrame":
    """A row for each cell of arrays that broadcast to (K, m). NaN becomes an empty cell."""
    import polars as pl

    arrays = np.broadcast_arrays(*columns.values())
    cells = {name: array.ravel() for name, array in zip(columns, arrays, strict=True)}
    components = np.indices(arrays[0].shape)[0].ravel()
    return pl.DataFrame({"component": components, **cells}).fill_nan(None)
