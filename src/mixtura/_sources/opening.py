"""From whatever a user passes as X to a source."""

import os
import sys
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.labels import Classes, as_labels
from mixtura._data.source import LocalSource, Source
from mixtura._inputs import (
    as_floats,
    as_weights,
    column_names,
    is_frame,
    library_of,
    require_columns,
)
from mixtura._limits import check_size
from mixtura._model.error_columns import ErrorColumns, errors_in_order
from mixtura._model.variables import AUTO, Types
from mixtura._refusals import Feature, refuse
from mixtura._rows import Block
from mixtura._schema.cells import as_cells
from mixtura._schema.schema import Schema
from mixtura._sources.extras import require


class Opened(NamedTuple):
    source: Source
    n_columns: int
    schema: Schema | None  # None for a bare array.
    classes: Classes
    rows: Block | None  # Unless they are in a cluster.
    has_errors: bool = False
    notes: tuple[str, ...] = ()  # On what the reader left out or decided.
    n_impossible: int = 0  # Of new rows, those that the model cannot hold.

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.schema.names if self.schema else None

    def warn(self) -> None:
        for note in self.notes:
            warnings.warn(note, stacklevel=4)

    def mapped(self, function: Callable[[Block], Block]) -> "Opened":
        rows = None if self.rows is None else function(self.rows)
        if rows is not None and rows is self.rows:
            return self
        return self._replace(source=self.source.mapped(function), rows=rows)


def is_path(X: object) -> bool:
    return isinstance(X, str | os.PathLike)


def is_lazy_frame(X: object) -> bool:
    return library_of(X) == "polars" and hasattr(X, "collect")


def is_table(X: object) -> bool:
    """Whether it is a `Table`, without importing the reader and Polars to find out."""
    reader = sys.modules.get("mixtura._io.table")
    return reader is not None and isinstance(X, reader.Table)


def is_named(role: object) -> bool:
    """Whether weights, labels or errors are given as the names of columns, and not as values."""
    return isinstance(role, str | Mapping)


def open_rows(
    X: Any,
    sample_weight: Any = None,
    labels: Any = None,
    *,
    errors: Any = None,
    classes: Classes = None,
    schema: Schema | None = None,
    types: Types | None = None,
    device: Any = None,
    keep: bool = False,
) -> Opened:
    """Open rows of any kind. Weights, labels and errors are arrays, or the names of columns.

    With a `schema`, the rows are new ones for a fitted model. With `types`, words are read too, and
    a frame is read as a file is. `keep` is for rows that will be passed over many times. A `Table`
    brings its own weights, labels and errors, by default.
    """
    has_roles = isinstance(sample_weight, str) or isinstance(labels, str)
    errors = _mapped_from_file(errors) if is_path(errors) else errors
    errors = errors or None if isinstance(errors, Mapping) else errors
    if library_of(X) == "dask":
        if device is not None:
            raise ValueError("A Dask input runs on its workers' CPUs; leave device at None.")
        return _open_dask(X, sample_weight, labels, errors, classes, schema, types, keep)
    tensor, notes = X if library_of(X) == "torch" else None, tuple[str, ...]()
    if is_path(X) and str(X).lower().endswith(".npy") and not has_roles:
        X = _mapped_from_file(X)
    if is_path(X) or is_lazy_frame(X):
        X = read_file(X, schema, types, weights=sample_weight, labels=labels, errors=errors)
        errors, notes = None if isinstance(errors, Mapping) else errors, X.notes
        sample_weight, labels = (None if isinstance(r, str) else r for r in (sample_weight, labels))
    elif has_roles and not is_table(X):
        X, sample_weight, labels = take_roles(X, column_names(X), sample_weight, labels)
    named_errors = ErrorColumns.of(errors) if isinstance(errors, Mapping) else None
    if named_errors and is_table(X):
        raise ValueError("For a Table, name the columns of errors in read_table.")
    if named_errors:
        X, errors = named_errors.split(X, column_names(X))
    present = X.columns if is_table(X) else column_names(X)
    if is_table(X):
        from mixtura._io.table import conformed

        errors = X.errors if errors is None else errors
        sample_weight, labels, classes = _unpack(X, sample_weight, labels, classes)
        table = conformed(X, schema) if schema else X
        X, schema = table.X, table._schema
    elif (schema or types is not None) and (cells := as_cells(X)) is not None:
        if schema:
            X = schema.encode(cells)
        else:
            X, schema, notes = _described(cells, types or AUTO)
    else:
        schema = _plain_schema(present)
    X, columns = _as_table(X), schema.names if schema else None
    if named_errors:
        errors, present = named_errors.arranged(errors, columns or present or ()), None
    labels, classes = as_labels(labels, len(X), classes)
    errors = errors_in_order(errors, X, columns, present)
    errors = errors if errors is not None and errors.any() else None  # So zeros change nothing.
    rows = Block(X, as_weights(sample_weight, len(X)), labels, errors)
    described = X.shape[1], schema, classes, rows, errors is not None, notes
    if device is None and tensor is None:
        return Opened(LocalSource.of(rows), *described)
    if device is not None and errors is not None:
        refuse(Feature.DEVICE, Feature.ERRORS)
    require("torch", "torch")
    from mixtura._sources.device import TorchSource

    return Opened(TorchSource.of(rows, device, tensor), *described)


def _mapped_from_file(path: Any) -> Any:
    if not str(path).lower().endswith(".npy"):
        raise ValueError(
            "errors must be an array, a .npy file, or a dict from the name of each column to that "
            f"of its errors, such as {{'x': 'x_err'}}, not {str(path)!r}."
        )
    return np.load(path, mmap_mode="r", allow_pickle=False)


def _as_table(X: Any) -> Any:
    if not is_frame(X) and np.ndim(X) != 2:
        raise ValueError(
            f"Expected a 2D table of rows and columns, but got shape {np.shape(X)}; reshape it."
        )
    if not np.shape(X)[1]:
        raise ValueError("The data has no columns to fit.")
    check_size(1, np.shape(X)[1])
    if isinstance(X, np.memmap) and X.dtype not in (np.float32, np.float64):
        from mixtura._io.spool import converted

        return converted(X, as_floats)
    return as_floats(X)


def take_roles(X: Any, names: Sequence[str] | None, *roles: Any) -> tuple[Any, ...]:
    """Return a data frame without the columns that the roles name, and the values of each role."""
    named = [role for role in roles if isinstance(role, str)]
    if names is None:
        raise ValueError(f"{named[0]!r} would name a column, but the data has no column names.")
    require_columns(named, names)
    values = (X[role] if isinstance(role, str) else role for role in roles)
    return without_columns(X, named), *values


def _open_dask(
    X: Any,
    weights: Any,
    labels: Any,
    errors: Any,
    classes: Classes,
    schema: Schema | None,
    types: Types | None,
    keep: bool,
) -> Opened:
    require("dask", "dask.array")
    from mixtura._sources.cluster import open_dask

    if isinstance(weights, str) or isinstance(labels, str):
        X, weights, labels = take_roles(X, column_names(X._meta), weights, labels)
    if own := ErrorColumns.of(errors) if isinstance(errors, Mapping) else None:
        X, errors = own.split(X, column_names(X._meta))
    notes: tuple[str, ...] = ()
    if not is_frame(X._meta):
        schema = None
    elif types is not None:
        from mixtura._sources.dask_frames import find_schema

        schema, notes = find_schema(X, _options(types=types))
    source, classes = open_dask(X, weights, labels, classes, errors, own, schema)
    if schema:
        n_columns = schema.encode(X._meta).shape[1]  # It refuses a frame that lacks a column.
    else:
        n_columns = _as_table(X._meta).shape[1] if is_frame(X._meta) else X.shape[1]
    schema = schema or _plain_schema(column_names(X._meta))
    source = source.persisted() if keep else source
    return Opened(source, n_columns, schema, classes, None, errors is not None, notes)


def _options(**keywords: Any) -> Any:
    from mixtura._io.options import as_options  # The reader loads Polars, which is slow.

    return as_options(**keywords)


def _plain_schema(names: Sequence[str] | None) -> Schema | None:
    return Schema.of_numbers(names) if names else None


def read_file(
    X: Any, schema: Schema | None, types: Types | None, exclude: Sequence[str] = (), **roles: Any
) -> Any:
    """Return the `Table` of a file or a lazy frame, with the roles that name its columns."""
    from mixtura._io.table import read_for, read_with

    named = {role: own for role, own in roles.items() if is_named(own)}
    options = _options(types=types, exclude=() if schema and schema.names else exclude, **named)
    return read_for(schema, X, options) if schema else read_with(X, options)


def without_columns(X: Any, names: Collection[str]) -> Any:
    """Return a data frame or a `Table` without the columns of these names."""
    if not is_table(X):
        return X[[name for name in X.columns if name not in names]]
    from mixtura._io.table import conformed

    return conformed(X, X._schema.only([j for j, own in enumerate(X.columns) if own not in names]))


def _described(cells: Any, types: Types) -> tuple[Floats, Schema, tuple[str, ...]]:
    """Read cells in memory as a file's are read. Without names, columns go by their positions."""
    from mixtura._io.frames import Columns
    from mixtura._io.names import made_up_name
    from mixtura._io.table import read_with

    names = column_names(cells)
    if not isinstance(types, str) and not names:
        types = {made_up_name(j): kind for j, kind in types.items() if j in range(cells.shape[1])}
    table = read_with(Columns.of(cells), _options(types=types))
    schema = table._schema if names else table._schema.renamed(table._positions)
    return table.X, schema, table.notes


def _unpack(table: Any, weights: Any, labels: Any, classes: Classes) -> tuple[Any, Any, Classes]:
    if isinstance(weights, str) or isinstance(labels, str):
        raise ValueError("For a Table, name the column of weights or labels in read_table.")
    if labels is None:
        labels, classes = table.labels_among(classes)
    return table.weights if weights is None else weights, labels, classes


def as_column_if_flat(X: Any, names: Sequence[str] | None = None) -> Any:
    """Return a series or a flat array as one column. A nameless series gets the fitted name."""
    if library_of(X) in ("pandas", "polars") and hasattr(type(X), "to_frame"):
        name = X.name if isinstance(X.name, str) and X.name else names and names[0]
        if name or library_of(X) == "pandas":
            return X.to_frame(name or 0)
        X = X.to_numpy()
    if library_of(X) not in ("numpy", "builtins") or is_path(X) or np.ndim(X) != 1:
        return X
    return X[:, None] if isinstance(X, np.ndarray) else [[cell] for cell in X]
