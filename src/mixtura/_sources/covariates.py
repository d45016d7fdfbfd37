"""The covariates of the class probabilities: a table of their own, or named columns of X."""

from typing import Any

from mixtura._arrays import Floats
from mixtura._inputs import column_names, library_of, require_columns
from mixtura._model.variables import AUTO, Types
from mixtura._schema.schema import Schema
from mixtura._sources.opening import (
    as_column_if_flat,
    is_lazy_frame,
    is_path,
    is_table,
    read_file,
    without_columns,
)
from mixtura._sources.units import open_predictors


def covariate_names(covariates: Any) -> tuple[str, ...]:
    """Return the names of X's columns that stand for the covariates, if they are given so."""
    if isinstance(covariates, str):
        return (covariates,)
    are_texts = isinstance(covariates, list | tuple) and all(isinstance(c, str) for c in covariates)
    return tuple(covariates) if are_texts else ()


def open_covariates(
    X: Any, covariates: Any, weights: Any = None, labels: Any = None, types: Types = AUTO
) -> tuple[Any, Floats, Schema, tuple[str, ...]]:
    """Return X without the covariates, and these as floats with their schema and the notes.

    A file comes back as a `Table`, which holds the weights and the labels that name its columns.
    """
    if isinstance(covariates, list | tuple) and not covariates:
        raise ValueError("covariates is empty; name at least one column, or leave it at None.")
    if not (names := covariate_names(covariates)):
        return X, *open_predictors(covariates)
    if is_path(X) or is_lazy_frame(X):
        X = read_file(X, None, types, names, weights=weights, labels=labels)
        U, schema, notes = open_predictors(_columns(X, names))
        return X, U, schema, (*X.notes, *notes)
    found = open_predictors(_columns(X, names))
    return without_columns(X, names), *found


def new_covariates(X: Any, covariates: Any, schema: Schema) -> Floats:
    """Return the covariates of new rows as floats, by the schema of the fitted ones."""
    if names := covariate_names(covariates):
        covariates = X if is_path(X) else _columns(X, names)
    elif len(schema) == 1:
        covariates = as_column_if_flat(covariates, schema.names)
    return open_predictors(covariates, schema)[0]


def _columns(X: Any, names: tuple[str, ...]) -> Any:
    if is_table(X):
        from mixtura._io.table import read_beside

        return read_beside(X, names, AUTO)
    if is_lazy_frame(X):
        require_columns(names, X.collect_schema().names())
        return X.select(names)
    if (present := column_names(X._meta if library_of(X) == "dask" else X)) is None:
        raise ValueError(
            f"The covariate {names[0]!r} would be a column of X, which has no column names; "
            "pass the values as covariates, in an array or a frame."
        )
    require_columns(names, present)
    return X[list(names)]
