"""More columns of a table that has been read, for the same rows."""

from collections.abc import Sequence
from dataclasses import replace

from mixtura._io.options import Options
from mixtura._io.table import Table, _table


def read_beside(table: Table, columns: Sequence[str], *, categories: bool = False) -> Table:
    """From the cells that were kept, since standard input cannot be read twice."""
    read = table._precedent
    options = Options(
        tuple(columns),
        decimal=read.decimal,
        missing=read.missing,
        keep_rows=True,  # Only the fitted columns say whether the last row holds their sums.
        categories=categories,
    )
    more = _table(table._grid, options)
    return replace(more, X=more.X[: len(table.X)])
