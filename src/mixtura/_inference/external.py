"""Covariates and outcomes as numbers: one column for a measurement, one for each category."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._inputs import column_names, is_frame, library_of, require_columns
from mixtura._model.variables import AUTO
from mixtura._schema.cells import columns_of
from mixtura._schema.column import Column
from mixtura._schema.names import expand_ranges
from mixtura._schema.spelling import text_of
from mixtura._sources.opening import is_path, is_table
from mixtura._wording import counted

if TYPE_CHECKING:
    from mixtura._io.table import Table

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
    given: Any, X: Any, n_rows: int, categorical: Collection[str | int] | None, role: str
) -> tuple[list[External], tuple[str, ...]]:
    """Read the variables as a table's columns are read, and return them with the reader's notes.

    `given` is a table, one column, a dict of columns, or the names of columns of X.
    """
    table, flags = _table_of(given, X, n_rows, role)
    if (length := len(table.X)) != n_rows:
        raise ValueError(
            f"The {role} {table.columns[0]!r} has {counted(length, 'row')}, but X has {n_rows:,}; "
            "they must be the same rows, in the same order."
        )
    chosen = [categorical] if isinstance(categorical, str | int) else list(categorical or ())
    require_columns([c for c in chosen if c not in range(len(table.columns))], table.columns)  # type: ignore[misc]
    variables, notes = [], [note for note in table.notes if note not in getattr(X, "notes", ())]
    for j, (column, x) in enumerate(zip(table._schema, table.X.T, strict=True)):
        name, x = str(column.name), x.astype(np.float64)
        is_chosen, is_named = name in chosen or j in chosen, column.scale == "codes"
        if is_named and categorical is None and len(np.unique(x[~np.isnan(x)])) > 2:
            is_chosen = True
            notes.append(
                f"Took the numbers in {name!r} for codes of categories; "
                "categorical=() takes them as measurements."
            )
        are_categories = is_chosen or (
            column.scale not in ("numbers", "codes") and name not in flags
        )
        variables.append(
            _categories(column, x) if are_categories else External(name, _numbers(column, x))
        )
    return variables, tuple(notes)


def _numbers(column: Column, x: Floats) -> Floats:
    return np.array(column.decode(x), float)  # True is 1.


def _categories(column: Column, x: Floats) -> External:
    name, values = str(column.name), np.unique(x[~np.isnan(x)])
    if len(values) > _MOST_CATEGORIES:
        raise ValueError(
            f"{name!r} has {len(values):,} categories, and the limit is {_MOST_CATEGORIES}; "
            "convert it to numbers, join rare categories, or leave it out."
        )
    places = np.where(np.isnan(x), np.nan, np.searchsorted(values, x))
    return External(name, places, tuple(map(text_of, column.decode(values))))


def _table_of(given: Any, X: Any, n_rows: int, role: str) -> tuple["Table", list[str]]:
    """Also the names of the columns that came as true and false, which count as 1 and 0."""
    from mixtura._io.frames import Columns  # Polars is slow to load.
    from mixtura._io.options import Options
    from mixtura._io.table import read_beside, read_table, read_with

    given, present = [given] if isinstance(given, str) else given, column_names(X)
    is_text = isinstance(given, list | tuple) and all(isinstance(item, str) for item in given)
    if is_table(given):
        return given, []
    if is_text and 0 < len(given) < n_rows and is_table(X):
        return read_beside(X, given, AUTO), []
    if is_text and 0 < len(given) < n_rows and is_path(X):
        return read_table(X, columns=given, categories=True), []
    if is_text and present and (len(given) != n_rows or set(given) <= set(present)):
        require_columns(given := expand_ranges(given, present), present)
        given = {name: X[name] for name in given}
    if not (columns := _columns(given, role)):
        raise ValueError(f"Give at least one {role}.")
    if len({len(cells) for cells in columns.values()}) > 1:
        name, cells = next(pair for pair in columns.items() if len(pair[1]) != n_rows)
        columns = {name: cells}  # Its length is refused.
    table = read_with(Columns([*columns.values()], [*columns]), Options(tuple(columns), types=AUTO))
    return table, [
        name for name, own in zip(columns, table._grid.types, strict=True) if str(own) == "Boolean"
    ]


def _columns(given: Any, role: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): _flat(str(name), cells) for name, cells in given.items()}
    if is_frame(given):
        return dict(zip(map(str, given.columns), columns_of(given), strict=True))
    if library_of(given) in ("pandas", "polars") and hasattr(given, "name"):
        return {str(given.name or f"{role} 0"): given}
    table = _as_array(given)
    if table.ndim not in (1, 2):
        raise ValueError(f"The {role}s must be a column or a table, not of shape {table.shape}.")
    return {f"{role} {j}": cells for j, cells in enumerate(np.atleast_2d(table.T)) if table.size}


def _flat(name: str, cells: Any) -> Any:
    if library_of(cells) in ("pandas", "polars") and not is_frame(cells):
        return cells
    if (array := _as_array(cells)).ndim != 1 or array.dtype.kind == "c":
        raise ValueError(f"{name!r} must be one column of numbers or of categories.")
    return array


def _as_array(cells: Any) -> np.ndarray:
    if isinstance(cells, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(cells), np.array(None), cells.data)
    # Left to itself, NumPy would make text of the numbers in a list that also holds words.
    return np.asarray(cells, dtype=object if isinstance(cells, list | tuple) else None)
