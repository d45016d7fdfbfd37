"""Divide the rows of a table by the levels of one of its columns."""

from dataclasses import replace

import numpy as np
import polars as pl

from mixtura._arrays import Integers
from mixtura._io.table import Table
from mixtura._schema.names import find_columns


def rows_by_level(table: Table, column: str) -> tuple[str, dict[str, Integers]]:
    """Return the column's own name, and each level's rows, in the order of their first rows.

    A row whose cell is empty, or given to --missing, has no level. Letter case counts.
    """
    name, cells = column, []
    for batch in table.cells():
        own = batch.to_series(find_columns([column], batch.columns)[0])
        name, own = own.name, own.alias("level")
        text = (own.fill_nan(None) if own.dtype.is_float() else own).cast(pl.String)
        text = text.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
        text = text.str.replace(r"^(-?\d+)\.0$", "$1")  # One file may have 3 where another has 3.0.
        cells.append(text.replace(["", *table._read_options.missing], None))
    rows = pl.concat(cells).to_frame().with_row_index().drop_nulls()
    groups = rows.group_by("level", maintain_order=True).agg("index")
    if groups.is_empty():
        raise ValueError(f"Column {name!r} is empty, so it cannot divide the rows.")
    return name, {level: np.array(places, np.intp) for level, places in groups.iter_rows()}


def rows_at(table: Table, places: Integers) -> Table:
    """Return a table of these rows alone, to be fitted. Its `cells` are still those of all rows."""
    X, weights, errors = (
        None if own is None else own[places] for own in (table.X, table.weights, table.errors)
    )
    assert X is not None
    labels = table._labels and replace(table._labels, codes=table._labels.codes[places])
    return replace(table, X=X, weights=weights, errors=errors, _labels=labels)
