"""Open tables whose rows belong together. They are gathered here, so no unit is ever cut."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._inputs import (
    as_floats,
    as_weights,
    column_names,
    is_frame,
    library_of,
    require_columns,
)
from mixtura._model.regression import RegressionMixture, Visits
from mixtura._model.units import Units
from mixtura._model.variables import AUTO, Types
from mixtura._schema.cells import as_cells, distinct, stored_numbers
from mixtura._schema.column import Column
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import MISSING_MARKS, text_of
from mixtura._sources.opening import (
    as_column_if_flat,
    is_lazy_frame,
    is_path,
    is_table,
    open_rows,
    take_roles,
)
from mixtura._sources.times import as_times
from mixtura._wording import folded, listed, named_row


def with_roles(
    X: Any,
    units: Any,
    *roles: Any,
    schema: Schema | None = None,
    types: Types = AUTO,
    columns: Sequence[str] | None = None,
) -> tuple[Any, ...]:
    """Return X without the columns that are named for a role, and the values of each role.

    A file comes back as a `Table`: of the schema's columns, of those given, or of all others.
    """
    X, units, *values = map(_gathered, (X, units, *roles))
    X = X.to_frame() if hasattr(X, "to_frame") else X
    named = [role for role in (units, *values) if isinstance(role, str)]
    if is_path(X):
        from mixtura._io.options import as_options
        from mixtura._io.table import read_for, read_with

        exclude = () if schema or columns else named
        asked = as_options(exclude=exclude, types=types, columns=columns)
        X = read_for(schema, X, asked) if schema else read_with(X, asked)
    if not named:
        return as_column_if_flat(X), units, *values
    if is_table(X):
        if fitted := [name for name in named if name in X.columns]:
            raise ValueError(f"Leave {fitted[0]!r} out of the Table's columns, to name it here.")
        own = [_beside(X, role) if isinstance(role, str) else role for role in values]
        return X, _cells(X, units) if isinstance(units, str) else units, *own
    return take_roles(X, column_names(X), units, *values)


def _gathered(values: Any) -> Any:
    if is_path(values) and str(values).lower().endswith(".npy"):
        return np.load(values, mmap_mode="r", allow_pickle=False)
    if library_of(values) == "dask":
        return values.compute()
    return values.collect() if is_lazy_frame(values) else values


def _cells(table: Any, name: str) -> Any:
    import polars

    batches = table.cells()
    require_columns([name], (first := next(batches)).columns)
    return polars.concat([first[name], *(batch[name] for batch in batches)])


def _beside(table: Any, name: str) -> Any:
    """Return another column of a table's source: as the reader takes it, or else as its cells."""
    from mixtura._io.table import read_beside

    cells = _cells(table, name)
    try:
        return read_beside(table, [name]).X[:, 0]
    except ValueError:
        return cells


def _flat(name: str, values: Any, n: int) -> Any:
    if is_frame(values) or library_of(values) not in ("pandas", "polars"):
        values = np.asarray(values)
        values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != (n,):
        raise ValueError(
            f"{name} must have one value for each of the {n:,} rows, not the shape {values.shape}."
        )
    return values


def _refuse_gaps(name: str, gaps: Any) -> None:
    if gaps.any():
        where = named_row(int(gaps.argmax()))
        raise ValueError(f"The {name} is missing in {where}; fill it in, or leave the row out.")


def units_of(units: Any, n: int, are_rows: bool = True) -> Units:
    """Number the units. Without any, each row is one, or else all are one series."""
    if units is None:
        return (
            Units(np.arange(n), np.arange(n)) if are_rows else Units(np.zeros(n, int), np.zeros(1))
        )
    values = _flat("units", units, n)
    if stored_numbers(values) is None:
        found, places = distinct(values)
        _refuse_gaps("unit", np.array([not text_of(own) for own in found])[places])
        values = np.array(found, object)[places]
    else:
        _refuse_gaps("unit", np.isnan(stored_numbers(values)))  # type: ignore[arg-type]
        values = places = np.asarray(values)
    _, firsts, places = np.unique(places, return_index=True, return_inverse=True)
    return Units(np.argsort(np.argsort(firsts))[places], values[np.sort(firsts)])


def times_of(time: Any, n: int, complete: bool = True) -> Any:
    """Return the times as floats, or as NumPy's dates."""
    times = as_times(_flat("time", time, n))
    if complete:
        _refuse_gaps("time", ~np.isfinite(times))
    return times


def open_predictors(X: Any, schema: Schema | None = None) -> tuple[Floats, Schema, tuple[str, ...]]:
    """Return every column of a table as floats, with its schema and the reader's notes."""
    X, _ = with_roles(X, None, schema=schema)
    if not is_table(X) and not np.shape(X)[-1]:
        return np.empty((len(X), 0)), Schema(()), ()
    if schema is None and (names := column_names(X)):  # None is left out for its looks.
        from mixtura._io.options import as_options
        from mixtura._io.table import read_with

        X = read_with(X, as_options(columns=names, types=AUTO, keep_rows=True))
    opened = open_rows(X, schema=schema, types=AUTO)
    assert opened.rows is not None
    if schema and opened.n_columns != len(schema):
        raise ValueError(f"X has {opened.n_columns} features, but the model has {len(schema)}.")
    if as_cells(X) is None and np.isinf(opened.rows.X).any():
        raise ValueError("A predictor is infinite; correct it, or mark it as missing (NaN).")
    schema = schema or opened.schema or Schema.of_numbers(range(opened.n_columns))
    return np.asarray(opened.rows.X, float), schema, X.notes if is_table(X) else opened.notes


def open_visits(
    X: Any, y: Any, units: Any, weights: Any, response: str, model: RegressionMixture | None = None
) -> tuple[Visits, tuple[str, ...]]:
    """Open a long table for a regression, or for a fitted one. Also return the reader's notes."""
    schema = model.design.schema if model else None
    X, units, y, weights = with_roles(X, units, y, weights, schema=schema)
    weights = X.weights if weights is None and is_table(X) else weights
    X, schema, notes = open_predictors(X, schema)
    found = units_of(units, len(X))
    y, outcome = _response(np.full(len(X), np.nan) if y is None else y, len(X), response, model)
    return Visits(X, schema, y, outcome, found, found.each(as_weights(weights, len(X)))), notes


def open_growth(
    time: Any,
    y: Any,
    units: Any,
    weights: Any,
    data: Any,
    response: str,
    model: RegressionMixture | None = None,
) -> tuple[Visits, tuple[str, ...]]:
    """The same for trajectories. A y with several columns is wide: a row for each unit."""
    name, notes = time if isinstance(time, str) else "time", tuple[str, ...]()
    if data is not None:
        columns: Sequence[str] = [y] if isinstance(y, str) else y
        y, units, time, weights = with_roles(data, units, time, weights, columns=columns)
        if not is_table(y):
            require_columns(columns, column_names(y) or ())
            y = y[list(columns)]
    elif any(isinstance(own, str) for own in (time, units, weights)):
        raise ValueError("To name columns, pass their table as data=.")
    y, units, time, weights = map(_gathered, (y, units, time, weights))
    if is_path(y) or is_table(y) or is_frame(y):
        y, own, notes = open_predictors(y)
        y = own.decode(y)
    if y is not None and np.ndim(y) == 2 and np.shape(y)[1] > 1:
        n, T = np.shape(y)
        time = np.arange(T) if time is None else np.asarray(time)
        if time.shape not in ((T,), (n, T)):
            raise ValueError(
                f"A wide table of shape {(n, T)} needs {T} times, or one for each cell."
            )
        y, time = np.reshape(y, -1), np.broadcast_to(time, (n, T)).ravel()
        units = np.repeat(
            np.arange(n) if units is None else np.asarray(_flat("units", units, n)), T
        )
        weights = None if weights is None else np.repeat(as_floats(as_weights(weights, n)), T)
    elif units is None and model is None:
        raise ValueError("A long table needs units, to say whose each row is.")
    t = times_of(time, len(time), complete=False)
    if t.dtype.kind != "f":
        t = (t - np.zeros(1, t.dtype)) / np.timedelta64(1, "D")
    visits, _ = open_visits(t[:, None], y, units, weights, response, model)
    return visits._replace(schema=Schema.of_numbers([name])), notes


def _response(
    y: Any, n: int, response: str, model: RegressionMixture | None
) -> tuple[Floats, Column]:
    """Return y as floats. Of two values, the later in order is a yes, and becomes 1."""
    cells = _flat("y", y, n)
    if model is not None:
        return np.asarray(model.outcome.encode(cells), float), model.outcome
    if (numbers := stored_numbers(cells)) is None:
        values = [v for v in distinct(cells)[0] if folded(text_of(v)) not in {"", *MISSING_MARKS}]
        if not all(type(v) in (int, float) for v in values):
            if len(levels := sorted(values, key=lambda v: folded(text_of(v)))) != 2:
                raise ValueError(
                    f"The response must hold numbers, or two values such as no and yes, but it "
                    f"holds {listed(map(repr, levels))}."
                )
            if response not in (AUTO, "binary"):
                raise ValueError(f"The response holds words, so it cannot be {response}.")
            return (column := Column("y", tuple(levels))).encode(cells), column
        numbers = Column("y").encode(cells)
    two = np.unique(numbers[np.isfinite(numbers)]).tolist()
    is_coded = len(two) == 2 and two != [0, 1] and response in (AUTO, "binary")
    column = Column("y", tuple(two) if is_coded else ())
    return np.asarray(column.encode(numbers), float), column
