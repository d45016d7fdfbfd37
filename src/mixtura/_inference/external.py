"""Covariates and outcomes as numbers: one column for a measurement, one for each category."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._inputs import column_names, is_frame, library_of, require_columns
from mixtura._sources.opening import is_path, is_table
from mixtura._wording import counted

_MOST_CATEGORIES = 50


class External(NamedTuple):
    """A variable that the mixture was not fitted to."""

    name: str
    values: Floats  # (n,), with NaN for a gap. For categories, the place of each row's.
    categories: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """Of its columns."""
        return [f"{self.name}={category}" for category in self.categories] or [self.name]

    @property
    def columns(self) -> Floats:
        """(n, names): the values, or a 0 or 1 for each category. A gap is 0."""
        if self.categories:
            return (self.values[:, None] == np.arange(len(self.categories))).astype(np.float64)
        return np.nan_to_num(self.values)[:, None]

    def within(self, rows: Any) -> "External":
        """With gaps outside these rows, and without the categories that they lack."""
        values = np.where(rows, self.values, np.nan)
        present = np.unique(values[~np.isnan(values)])
        if len(present) < 2:
            raise ValueError(
                f"{self.name!r} has {'only one value' if len(present) else 'no value'} in the rows "
                "that can be used, so it cannot differ between groups; leave it out."
            )
        if not self.categories:
            return self._replace(values=values)
        places = np.where(np.isnan(values), np.nan, np.searchsorted(present, values))
        return External(self.name, places, tuple(self.categories[int(c)] for c in present))


def externals_of(
    given: Any, X: Any, n_rows: int, categorical: Collection[str | int], role: str
) -> list[External]:
    """`given` is a table, one column, a dict of columns, or the names of columns of X."""
    columns = _named_columns(given, X, n_rows, role)
    if not columns:
        raise ValueError(f"Give at least one {role}.")
    names = [name for name, _ in columns]
    chosen = [categorical] if isinstance(categorical, str | int) else list(categorical)
    places = range(len(names))
    require_columns([c for c in chosen if c not in places], names)  # type: ignore[misc]
    variables = []
    for j, (name, column) in enumerate(columns):
        variable = _variable(name, column, name in chosen or j in chosen)
        if (length := len(variable.values)) != n_rows:
            raise ValueError(
                f"The {role} {name!r} has {counted(length, 'row')}, but X has {n_rows:,}; "
                "they must be the same rows, in the same order."
            )
        variables.append(variable)
    return variables


def _named_columns(given: Any, X: Any, n_rows: int, role: str) -> list[tuple[str, Any]]:
    given, present = [given] if isinstance(given, str) else given, column_names(X)
    is_text = isinstance(given, list | tuple) and all(isinstance(item, str) for item in given)
    if is_text and 0 < len(given) < n_rows and (is_path(X) or is_table(X)):
        given = _read(X, given)
    elif is_text and present and (len(given) != n_rows or set(given) <= set(present)):
        require_columns(given, present)
        return [(name, X[name]) for name in given]
    if isinstance(given, Mapping):
        return [(str(name), column) for name, column in given.items()]
    if is_table(given):
        return [
            (name, External(name, x, tuple(map(str, given.levels[name]))))
            if name in given.levels
            else (name, x)
            for name, x in zip(given.columns, given.X.T, strict=True)
        ]
    if is_frame(given):
        pairs = given.items() if library_of(given) == "pandas" else given.to_dict().items()
        return [(str(name), column) for name, column in pairs]
    if library_of(given) in ("pandas", "polars"):
        return [(str(given.name or f"{role} 0"), given)]
    table = _as_array(given)
    if table.ndim not in (1, 2):
        raise ValueError(f"The {role}s must be a column or a table, not of shape {table.shape}.")
    return [(f"{role} {j}", column) for j, column in enumerate(np.atleast_2d(table.T))]


def _read(X: Any, names: Sequence[str]) -> Any:
    """These columns of a file, or of the file that a `Table` came from."""
    from mixtura._io.table import read_beside, read_table  # Polars is slow to load.

    if is_path(X):
        table = read_table(X, columns=names, categories=True)
    else:
        table = read_beside(X, names, categories=True)
    for note in table.notes:
        if is_path(X) or note not in X.notes:
            warnings.warn(note, stacklevel=5)
    return table


def _variable(name: str, column: Any, is_categorical: bool) -> External:
    if isinstance(column, External):
        return column
    cells, order = _as_array(column), _declared_order(column)
    if cells.ndim != 1 or cells.dtype.kind in "cmM":
        raise ValueError(f"{name!r} must be one column of numbers or of categories.")
    if cells.dtype.kind not in "biuf":
        cells = np.array([None if _is_gap(cell) else cell for cell in cells.tolist()], object)
    numeric = cells.dtype != object or all(
        isinstance(cell, int | float | np.number | np.bool_ | None) for cell in cells
    )
    if numeric and not order and not is_categorical:
        if np.isinf(values := cells.astype(np.float64)).any():
            raise ValueError(f"{name!r} holds infinity; mark those cells as missing (NaN).")
        return External(name, values)

    found = {cell for cell in cells.tolist() if not _is_gap(cell)}
    if len(found) > _MOST_CATEGORIES:
        raise ValueError(
            f"{name!r} has {len(found):,} categories, and the limit is {_MOST_CATEGORIES}; "
            "convert it to numbers, join rare categories, or leave it out."
        )
    categories = order or (sorted(found) if numeric else sorted(found, key=str))
    places = {category: float(place) for place, category in enumerate(categories)}
    values = np.array([places.get(cell, np.nan) for cell in cells.tolist()])
    return External(name, values, tuple(map(_spelled, categories)))


def _as_array(column: Any) -> np.ndarray:
    if library_of(column) == "pandas" and not isinstance(column.dtype, np.dtype):
        return column.to_numpy(object, na_value=None)
    if library_of(column) == "polars" and column.dtype.is_decimal():
        return column.cast(float).to_numpy()
    if isinstance(column, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(column), np.array(None), column.data)
    # Left to itself, NumPy would make text of the numbers in a list that also holds words.
    return np.asarray(column, dtype=object if isinstance(column, list | tuple) else None)


def _declared_order(column: Any) -> Sequence[Any]:
    """The categories of pandas' Categorical or Polars' Enum."""
    dtype = getattr(column, "dtype", None)
    declares = library_of(column) == "pandas" or type(dtype).__name__ == "Enum"
    return list(getattr(dtype, "categories", ())) if declares else []


def _is_gap(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell or cell == ""


def _spelled(category: Any) -> str:
    return f"{category:.15g}" if isinstance(category, float) else str(category)
