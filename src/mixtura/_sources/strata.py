"""A survey's strata and primary sampling units, from arrays or from named columns of X."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Integers
from mixtura._inputs import column_names, library_of, require_columns
from mixtura._model.variables import Types
from mixtura._schema.cells import distinct
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import text_of
from mixtura._sources.opening import is_lazy_frame, is_path, is_table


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
        X, cells = _split(given.X, names)
        given = given._replace(X=X)
        strata, psu = (cells[role] if isinstance(role, str) else role for role in (strata, psu))
    return given._replace(strata=_codes(strata, "strata"), psu=_codes(psu, "psu"))


def _read(
    given: Surveyed, names: list[str], schema: Schema | None, types: Types | None
) -> Surveyed:
    from mixtura._io.options import as_options  # The reader loads Polars, which is slow.
    from mixtura._io.table import read_for, read_with

    roles = dict(zip(("weights", "labels", "errors"), given[1:4], strict=True))
    named: dict[str, Any] = {
        role: own for role, own in roles.items() if isinstance(own, str | Mapping)
    }
    options = as_options(types=types, exclude=() if schema and schema.names else names, **named)
    table = read_for(schema, given.X, options) if schema else read_with(given.X, options)
    weights, labels, errors = (None if role in named else own for role, own in roles.items())
    return Surveyed(table, weights, labels, errors, notes=table.notes)


def _split(X: Any, names: list[str]) -> tuple[Any, Any]:
    """Return X without these columns, and a frame that has them."""
    if not is_table(X):
        if (present := column_names(X)) is None:
            raise ValueError(f"{names[0]!r} would name a column, but the data has no column names.")
        require_columns(names, present)
        return X[[name for name in present if name not in names]], X
    import polars as pl

    from mixtura._io.table import conformed

    require_columns(names, X._grid.names)
    cells = pl.concat(batch.select(*dict.fromkeys(names)) for batch in X.cells())
    kept = [j for j, name in enumerate(X.columns) if name not in names]
    return conformed(X, X._schema.only(kept)), cells


def _codes(cells: Any, role: str) -> Integers | None:
    """Return a number for each different label, in the order of their texts, and −1 for a gap."""
    if cells is None:
        return None
    if np.ndim(cells) != 1:
        raise ValueError(f"{role} must be the name of a column, or one label for each row.")
    values, places = distinct(np.array(cells, object) if isinstance(cells, list | tuple) else cells)
    texts = np.array([text_of(value) for value in values])
    return np.where(texts == "", -1, np.unique(texts, return_inverse=True)[1])[places]
