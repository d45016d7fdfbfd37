"""A survey's strata and primary sampling units, from arrays or from named columns of X."""

from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Integers
from mixtura._inputs import column_names, library_of, require_columns
from mixtura._model.variables import Types
from mixtura._schema.cells import distinct
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import text_of
from mixtura._sources.opening import (
    is_lazy_frame,
    is_named,
    is_path,
    is_table,
    read_file,
    take_roles,
    without_columns,
)


class Surveyed(NamedTuple):
    """X and its other roles, as `open_rows` takes them, beside the codes of the design."""

    X: Any
    sample_weight: Any
    labels: Any
    errors: Any
    strata: Integers | None = None
    psu: Integers | None = None
    notes: tuple[str, ...] = ()  # The reader's, if a file had to be read.


def surveyed(
    given: Surveyed, strata: Any, psu: Any, schema: Schema | None = None, types: Types | None = None
) -> Surveyed:
    """Return the rows without the columns that are named as strata or PSUs, and with their codes.

    A file is read with the `schema` of a fitted model, or for the `types` of one to be fitted.
    """
    if (strata is not None or psu is not None) and library_of(given.X) == "dask":
        raise ValueError("strata and psu need the rows in one process; pass a frame or a file.")
    if names := [role for role in (strata, psu) if isinstance(role, str)]:
        if is_path(given.X) or is_lazy_frame(given.X):
            given = _read(given, names, schema, types)
        if is_table(given.X):
            X, strata, psu = _from_table(given.X, names, strata, psu)
        else:
            X, strata, psu = take_roles(given.X, column_names(given.X), strata, psu)
        given = given._replace(X=X)
    return given._replace(strata=_codes(strata, "strata"), psu=_codes(psu, "psu"))


def _read(
    given: Surveyed, names: list[str], schema: Schema | None, types: Types | None
) -> Surveyed:
    roles = dict(zip(("weights", "labels", "errors"), given[1:4], strict=True))
    table = read_file(given.X, schema, types, names, **roles)
    weights, labels, errors = (None if is_named(own) else own for own in roles.values())
    return Surveyed(table, weights, labels, errors, notes=table.notes)


def _from_table(table: Any, names: list[str], *roles: Any) -> tuple[Any, ...]:
    """Return the table without these columns, and the cells of each role."""
    import polars as pl

    require_columns(names, table._grid.names)
    cells = pl.concat(batch.select(*dict.fromkeys(names)) for batch in table.cells())
    values = (cells[role] if isinstance(role, str) else role for role in roles)
    return without_columns(table, names), *values


def _codes(cells: Any, role: str) -> Integers | None:
    """Return a number for each different label, in the order of their texts, and −1 for a gap."""
    if cells is None:
        return None
    if np.ndim(cells) != 1:
        raise ValueError(f"{role} must be the name of a column, or one label for each row.")
    values, places = distinct(np.array(cells, object) if isinstance(cells, list | tuple) else cells)
    texts = np.array([text_of(value) for value in values])
    return np.where(texts == "", -1, np.unique(texts, return_inverse=True)[1])[places]
