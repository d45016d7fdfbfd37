"""Take the cells out of a column: a series of pandas or Polars, or a flat array."""

from collections import Counter
from typing import Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._inputs import is_frame, library_of


def distinct(cells: Any) -> tuple[list[Any], Integers]:
    """Return the column's values, and the place of each cell's among them."""
    if library_of(cells) == "pandas":
        places, values = cells.factorize()
        return [*values.tolist(), None], np.where(places < 0, len(values), places)
    if library_of(cells) == "polars" and str(cells.dtype) != "Object":
        values = cells.unique(maintain_order=True)
        places = cells.replace_strict(values, range(len(values)), return_dtype=int)
        return values.to_list(), places.to_numpy()
    seen = dict[Any, int]()
    plain = (None if _is_null(value) else value for value in np.asarray(cells).tolist())
    places = [seen.setdefault(value, len(seen)) for value in plain]
    return list(seen), np.array(places, np.intp)


def _is_null(value: Any) -> bool:
    return type(value).__name__ == "NAType" or value != value


def tally(cells: Any) -> Counter[Any]:
    """Count the rows of each value."""
    values, places = distinct(cells)
    return +Counter(dict(zip(values, np.bincount(places).tolist(), strict=False)))


def stored_numbers(cells: Any) -> Floats | None:
    """Return the cells as floats if their type is one of numbers. True and false are not."""
    if library_of(cells) == "polars":
        return cells.cast(float).to_numpy() if cells.dtype.is_numeric() else None
    if cells.dtype.kind not in "iuf":
        return None
    return cells.to_numpy(float, na_value=np.nan) if library_of(cells) == "pandas" else cells


def columns_of(X: Any) -> list[Any]:
    """Return the columns of a data frame or of a two-dimensional array."""
    if is_frame(X):
        return X.get_columns() if library_of(X) == "polars" else [c for _, c in X.items()]
    return list(X.T)


def lists_of(X: Any) -> list[list[Any]]:
    """Return the same columns as lists. For a few rows, that is quicker than making series."""
    if library_of(X) == "polars":
        return [column.to_list() for column in X.get_columns()]
    return (X if isinstance(X, np.ndarray) else X.to_numpy(object)).T.tolist()


def as_cells(X: Any) -> Any:
    """Return X as a frame or a two-dimensional array if it may hold words, and otherwise None."""
    if is_frame(X):
        return X
    if isinstance(X, list | tuple):
        X = np.array(X, object)
    if not isinstance(X, np.ndarray) or X.ndim != 2 or X.dtype.kind not in "OUSb":
        return None
    has_words = X.dtype.kind != "O" or any(isinstance(cell, str | bool) for cell in X.flat)
    return X if has_words else None
