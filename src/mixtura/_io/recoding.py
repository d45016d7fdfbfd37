"""Files for models with column types: read their categories, and number them as a model does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import slices
from mixtura._inputs import require_columns
from mixtura._io.options import Options
from mixtura._io.requests import Types, asked_types, numbers_as, words_as
from mixtura._io.spool import Spool, batch_rows
from mixtura._io.table import Table, read_with
from mixtura._model.levels import Levels, as_number, codes_of
from mixtura._model.mixture import Mixture
from mixtura._model.typed import variables_of
from mixtura._model.variables import AUTO, LEVELLED, Variable, checked_type

_ROWS_LOOKED_AT = 100_000

Conversion = Callable[[Floats], Floats]


def to_fit(types: Types) -> dict[str, Any]:
    """The reading options for these types."""
    if isinstance(types, str):
        return {"categories": checked_type(types) in (AUTO, *LEVELLED)}
    named = {name: checked_type(kind) for name, kind in types.items() if isinstance(name, str)}
    return {
        "categories": True,
        "as_words": tuple(name for name, kind in named.items() if kind in LEVELLED),
        "as_numbers": tuple(name for name, kind in named.items() if kind not in (AUTO, *LEVELLED)),
    }


def to_apply(mixture: Mixture) -> dict[str, Any]:
    """The reading options for new rows of a model."""
    pairs = zip(mixture.columns or (), variables_of(mixture), strict=False)
    return {"as_words": tuple(name for name, variable in pairs if variable.has_names)}


def read_to_fit(source: Any, types: Types, **roles: Any) -> Table:
    return read_with(source, Options(**roles, **to_fit(types)))


def read_for(mixture: Mixture, source: Any, **roles: Any) -> Table:
    return read_with(source, Options(mixture.columns, **roles, **to_apply(mixture)))


def described(table: Table, types: Types) -> tuple[Table, tuple[Variable, ...]]:
    """With its variables. Categories that are all spelled as numbers become those numbers."""
    numbers = {
        name: values
        for name, levels in table.levels.items()
        if None not in (values := [None if isinstance(v, bool) else as_number(v) for v in levels])
        and len(set(values)) == len(values)
    }
    changes = {name: _by_code(np.array(values)) for name, values in numbers.items()}
    levels = {name: own for name, own in table.levels.items() if name not in numbers}
    table = _converted(table, table.columns, changes, levels)
    asked = asked_types(types, table.columns, len(table.columns))
    return table, tuple(
        words_as(asked[j], name, levels[name])
        if name in levels
        else numbers_as(asked[j], name, table.X[:_ROWS_LOOKED_AT, j])
        for j, name in enumerate(table.columns)
    )


def recoded(table: Table, mixture: Mixture) -> Table:
    """The mixture's columns, with each named level at its place among the mixture's."""
    names, changes, levels = mixture.columns or table.columns, {}, {}
    require_columns(names, table.columns)
    for name, variable in zip(names, variables_of(mixture), strict=False):
        own, where = table.levels.get(name), f"column {name!r}"
        if variable.has_names:
            levels[name] = variable.levels
            if own is None:
                changes[name] = _by_value(variable.levels, where)
            elif own != variable.levels:
                changes[name] = _by_code(codes_of(own, variable.levels, where))
        elif own is not None:
            raise ValueError(f"The model has numbers in {where}, but the data has {own[0]!r}.")
    return _converted(table, names, changes, levels)


def _by_code(values: Floats) -> Conversion:
    return lambda x: np.append(values, np.nan)[np.nan_to_num(x, nan=len(values)).astype(np.intp)]


def _by_value(levels: Levels, where: str) -> Conversion:
    def converted(x: Floats) -> Floats:
        values, places = np.unique(x, return_inverse=True)
        return codes_of(values.tolist(), levels, where)[places]

    return converted


def _converted(
    table: Table,
    names: Sequence[str],
    changes: Mapping[str, Conversion],
    levels: Mapping[str, Levels],
) -> Table:
    if not changes and tuple(names) == table.columns:
        return table
    spool, places = Spool(np.float64, len(names)), [table.columns.index(name) for name in names]
    for some in slices(len(table.X), batch_rows(len(table.columns))):
        rows = table.X[some, places].astype(np.float64)
        for j, name in enumerate(names):
            rows[:, j] = changes[name](rows[:, j]) if name in changes else rows[:, j]
        spool.append(rows)
    positions = tuple(table._positions[j] for j in places)
    return replace(
        table, X=spool.array(), columns=tuple(names), levels=levels, _positions=positions
    )
