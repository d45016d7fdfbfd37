"""From whatever a user passes as X to a source."""

import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixtura._data.labels import Classes, as_labels
from mixtura._data.source import LocalSource, Source
from mixtura._inputs import (
    as_floats,
    as_weights,
    check_finite,
    column_names,
    is_frame,
    library_of,
    require_columns,
)
from mixtura._limits import check_size
from mixtura._model.error_columns import ErrorColumns
from mixtura._model.mixture import Mixture, errors_in_order
from mixtura._parts.deconvolution import NOT_WITH_TYPES
from mixtura._rows import Block
from mixtura._sources.extras import require
from mixtura._wording import counted


class Opened(NamedTuple):
    source: Source
    n_columns: int
    columns: tuple[str, ...] | None
    classes: Classes
    rows: Block | None  # Unless they are in a cluster.
    has_errors: bool = False


def is_path(X: object) -> bool:
    return isinstance(X, str | os.PathLike)


def is_lazy_frame(X: object) -> bool:
    return library_of(X) == "polars" and hasattr(X, "collect")


def is_table(X: object) -> bool:
    """Whether it is a `Table`, without importing the reader and Polars to find out."""
    reader = sys.modules.get("mixtura._io.table")
    return reader is not None and isinstance(X, reader.Table)


def open_rows(
    X: Any,
    sample_weight: Any = None,
    labels: Any = None,
    *,
    errors: Any = None,
    classes: Classes = None,
    wanted: Sequence[str] | None = None,
    device: Any = None,
    keep: bool = False,
) -> Opened:
    """Weights and labels are arrays, or the names of columns. So are errors, by column.

    From a file or a lazy frame, only the `wanted` columns are read. `keep` is for rows that will
    be passed over many times. A `Table` brings its own weights, labels and errors, by default.
    """
    roles = [role for role in (sample_weight, labels) if isinstance(role, str)]
    errors = _mapped_from_file(errors) if is_path(errors) else errors
    errors = errors or None if isinstance(errors, Mapping) else errors
    if library_of(X) == "dask":
        if device is not None:
            raise ValueError("A Dask input runs on its workers' CPUs; leave device at None.")
        return _open_dask(X, sample_weight, labels, errors, classes, wanted, keep)

    columns, tensor = None, X if library_of(X) == "torch" else None
    if is_path(X) and str(X).lower().endswith(".npy") and not roles:
        X = _mapped_from_file(X)
    if is_path(X) or is_lazy_frame(X):
        X = _read(X, sample_weight, labels, errors, wanted)
        errors = None if isinstance(errors, Mapping) else errors
        sample_weight, labels = (None if isinstance(r, str) else r for r in (sample_weight, labels))
    present = None
    if is_table(X):
        if isinstance(errors, Mapping):
            raise ValueError("For a Table, name the columns of errors in read_table.")
        present, errors = X.columns, X.errors if errors is None else errors
        X, columns, sample_weight, labels, classes = _unpack(
            X, sample_weight, labels, classes, wanted
        )
    elif roles:
        X, sample_weight, labels = take_roles(X, column_names(X), sample_weight, labels)
    if isinstance(errors, Mapping):
        own = ErrorColumns.of(errors)
        X, values = own.split(X, column_names(X))
        errors = own.arranged(values, [*X.columns])
    columns = columns or column_names(X)

    X = _as_table(X)
    labels, classes = as_labels(labels, len(X), classes)
    errors = errors_in_order(errors, X, columns, present)
    errors = errors if errors is not None and errors.any() else None  # So zeros change nothing.
    rows = Block(X, as_weights(sample_weight, len(X)), labels, errors)
    described = X.shape[1], columns, classes, rows, errors is not None
    if device is None and tensor is None:
        return Opened(LocalSource.of(rows), *described)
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
        from mixtura._io.spool import spooled_floats

        return spooled_floats(X)
    return as_floats(X)


def take_roles(X: Any, names: Sequence[str] | None, *roles: Any) -> tuple[Any, Any, Any]:
    """Split the columns that are named as weights or labels from a data frame."""
    named = [role for role in roles if isinstance(role, str)]
    if names is None:
        raise ValueError(f"{named[0]!r} would name a column, but the data has no column names.")
    require_columns(named, names)
    weights, labels = (X[role] if isinstance(role, str) else role for role in roles)
    return X[[name for name in names if name not in named]], weights, labels


def _open_dask(
    X: Any,
    weights: Any,
    labels: Any,
    errors: Any,
    classes: Classes,
    wanted: Sequence[str] | None,
    keep: bool,
) -> Opened:
    require("dask", "dask.array")
    from mixtura._sources.cluster import open_dask

    def names() -> tuple[str, ...] | None:
        return column_names(X._meta)

    if isinstance(weights, str) or isinstance(labels, str):
        X, weights, labels = take_roles(X, names(), weights, labels)
    if own := ErrorColumns.of(errors) if isinstance(errors, Mapping) else None:
        X, errors = own.split(X, names())
    if wanted and (present := names()):
        require_columns(wanted, present)
        X = X[list(wanted)]
    source, classes = open_dask(X, weights, labels, classes, errors, own)
    n_columns = _as_table(X._meta).shape[1] if is_frame(X._meta) else X.shape[1]
    source = source.persisted() if keep else source
    return Opened(source, n_columns, names(), classes, None, errors is not None)


def _read(X: Any, weights: Any, labels: Any, errors: Any, wanted: Sequence[str] | None) -> Any:
    from mixtura._io.table import read_lazy_frame, read_table

    roles = {"weights": weights, "labels": labels}
    named: dict[str, Any] = {role: name for role, name in roles.items() if isinstance(name, str)}
    named["errors"] = errors if isinstance(errors, Mapping) else None
    table = (
        read_table(X, columns=wanted, **named)
        if is_path(X)
        else read_lazy_frame(X, wanted, **named)
    )
    for note in table.notes:
        warnings.warn(note, stacklevel=2)
    return table


def _unpack(
    table: Any, weights: Any, labels: Any, classes: Classes, wanted: Sequence[str] | None
) -> tuple[Any, ...]:
    if isinstance(weights, str) or isinstance(labels, str):
        raise ValueError("For a Table, name the column of weights or labels in read_table.")
    X, columns = table.X, table.columns
    if wanted and tuple(wanted) != columns:
        from mixtura._io.spool import spooled_floats

        require_columns(wanted, columns)
        X, columns = spooled_floats(X, [columns.index(name) for name in wanted]), tuple(wanted)
    if labels is None:
        labels, classes = table.labels_among(classes)
    return X, columns, table.weights if weights is None else weights, labels, classes


def open_for_mixture(
    mixture: Mixture, X: Any, sample_weight: Any = None, labels: Any = None, errors: Any = None
) -> Opened:
    """The mixture's columns of anything that a fit takes."""
    if mixture.n_columns == 1:
        X = as_column_if_flat(X)
    classes = tuple(name for name in mixture.classes or () if name is not None) or None
    if type(mixture) is not Mixture:
        from mixtura._sources.typed import open_for  # It builds on this module.

        if errors is not None:
            raise ValueError(NOT_WITH_TYPES)
        return open_for(mixture, X, sample_weight, labels, classes)
    if mixture.columns and (names := column_names(X)):
        roles = [role for role in (sample_weight, labels) if isinstance(role, str)]
        require_columns([*mixture.columns, *roles], names)
        if isinstance(errors, Mapping):
            roles += [name for name in ErrorColumns.of(errors).names if name in names]
        elif errors is not None:
            cells = as_floats(X[list(mixture.columns)])
            errors = errors_in_order(errors, cells, mixture.columns, names)
        X = X[[*mixture.columns, *roles]]
    opened = open_rows(
        X, sample_weight, labels, errors=errors, classes=classes, wanted=mixture.columns
    )
    if opened.n_columns != mixture.n_columns:
        raise ValueError(
            f"The model has {counted(mixture.n_columns, 'column')}, so it is expecting "
            f"{mixture.n_columns} features, but the data has {opened.n_columns}."
        )
    return opened


def rows_for(
    mixture: Mixture, X: Any, sample_weight: Any = None, labels: Any = None, errors: Any = None
) -> Block | None:
    """The same, checked. None if the rows are in a cluster."""
    if (rows := open_for_mixture(mixture, X, sample_weight, labels, errors).rows) is None:
        return None
    check_finite(rows.extent.extremes, mixture.columns)
    if rows.labels is not None and rows.labels.max(initial=0) >= (K := mixture.n_components):
        raise ValueError(f"The labels are out of range for {counted(K, 'component')}.")
    return rows


def as_column_if_flat(X: Any) -> Any:
    flat = library_of(X) in ("numpy", "builtins") and not is_path(X) and np.ndim(X) == 1
    return np.reshape(X, (-1, 1)) if flat else X
