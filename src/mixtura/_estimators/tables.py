"""Give rows back in the kind of table that the user gave, with its dtypes."""

from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._inputs import is_frame, library_of
from mixtura._schema.schema import Schema


class TableKind(NamedTuple):
    """The kind of a table, without its rows."""

    library: str | None = None  # None for a file or a `Table`, which have no kind.
    dtypes: Any = None  # Of a frame, by column and in its order. Of an array, its one dtype.
    is_flat: bool = False

    @staticmethod
    def of(X: Any, table: Any) -> "TableKind":
        """`table` is X, or X as a column if it is flat."""
        is_flat, table = table is not X, getattr(table, "_meta", table)
        if library_of(table) == "polars":
            return TableKind("polars", dict(table.collect_schema()), is_flat)
        if is_frame(table):
            return TableKind("pandas", dict(table.dtypes.items()), is_flat)
        if isinstance(table, np.ndarray | list | tuple):
            return TableKind("numpy", getattr(table, "dtype", None), is_flat)
        return TableKind()

    def table(self, X: Floats, schema: Schema) -> Any:
        """Return rows of floats as such a table of the schema's columns."""
        if self.library not in ("pandas", "polars"):
            found = schema.decode(X, None if self.library else "polars")
            if self.library and not schema.has_levels:
                found = _array(found, self.dtypes)
            return found[:, 0] if self.is_flat else found
        labels = [*self.dtypes]
        names = [own.name if schema.names else labels[int(own.name)] for own in schema]
        columns = [
            _series(self.library, name, column.decode(x), self.dtypes.get(name))
            for name, column, x in zip(names, schema, X.T, strict=True)
        ]
        if self.is_flat:
            return columns[0]
        if self.library == "polars":
            import polars

            return polars.DataFrame(columns)
        import pandas

        return pandas.concat(columns, axis=1)


def with_cells(X: Any, table: Any, schema: Schema, given: Floats, filled: Floats) -> Any:
    """Return a copy of X in which the gaps are filled. Its other cells stay as they are."""
    if not is_frame(table):
        found = TableKind.of(X, table).table(filled, schema)
        if not isinstance(X, np.ndarray) or found.shape == X.shape:
            return found
        copy = X.astype(object)  # The fit left some of its columns out.
        copy[:, [int(own.name) for own in schema]] = found
        return copy
    library, labels = library_of(table), [*table.columns]
    is_whole = len(labels) == len(schema)
    table = table.copy() if library == "pandas" else table
    for j in np.flatnonzero(np.isnan(given).any(axis=0)):
        column, x = schema.columns[j], filled[:, j]
        by_name = schema.names and all(isinstance(own, str) for own in labels)
        name = column.name if by_name else labels[j if is_whole else int(column.name)]
        old = table[name] if name in labels else None
        cells = column.decode(x)
        if column.levels and old is not None:
            cells = np.where(np.isnan(given[:, j]), cells, np.array(old.to_list(), object))
        new = _series(library, name, cells, None if old is None else old.dtype)
        if library == "pandas":
            table[name] = new.set_axis(table.index)
        else:
            table = table.with_columns(new)
    return table if is_frame(X) else table[labels[0]].rename(getattr(X, "name", ""))


def _array(X: Floats, dtype: Any) -> Any:
    """Return the numbers in this dtype, if it can hold them."""
    if dtype is None or dtype.kind not in "iuf":
        return X
    with np.errstate(invalid="ignore"):
        cast = (X if dtype.kind == "f" else np.rint(X)).astype(dtype)
    return cast if dtype.kind == "f" or (cast == np.rint(X)).all() else X


def _series(library: str, name: Any, cells: Any, dtype: Any) -> Any:
    """Return a series of this dtype. Numbers that came as text stay numbers."""
    if library == "pandas":
        import pandas

        if cells.dtype == object:
            found = pandas.Series(cells, name=name)
            known = getattr(dtype, "categories", None)
            fits = dtype is not None and (known is None or found.dropna().isin(known).all())
            return found.astype(dtype) if fits and dtype.kind in "Ob" else found.infer_objects()
        own = getattr(dtype, "numpy_dtype", dtype)
        found = pandas.Series(_array(cells, own if isinstance(own, np.dtype) else None), name=name)
        fits = found.dtype == own or found.isin(getattr(dtype, "categories", ())).all()
        return found.astype(dtype) if fits and dtype is not None else found
    import polars

    if cells.dtype == object:
        found = polars.Series(name, cells.tolist(), strict=False)
        fits = dtype is not None and not dtype.is_numeric() and dtype != polars.Null
    else:
        fits = dtype is not None and dtype.is_numeric()
        found = polars.Series(name, np.rint(cells) if fits and dtype.is_integer() else cells)
    cast = found.cast(dtype, strict=False) if fits else found
    return cast if cast.null_count() == found.null_count() else found
