"""The cells by which the user asks the report to name rows."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from mixtura._forks import refuse_fork
from mixtura._inputs import column_names
from mixtura._io.names import find_columns
from mixtura._sources.opening import is_lazy_frame, is_path, is_table

_MOST_LETTERS = 200


class Identities(NamedTuple):
    column: str
    of_row: dict[int, str]


def identities(
    X: Any, column: str, fitted: Sequence[str] | None, rows: Collection[int]
) -> Identities:
    """The cells of these rows in a column of X, which is a file, a `Table` or a data frame."""
    if not isinstance(column, str):
        raise TypeError("id must be the name of a column of X.")
    name, found, start = column, dict[int, str](), 0
    for batch in _batches(X, fitted):
        if (names := column_names(batch)) is None:
            raise ValueError(f"id={column!r} would name a column, but X has no column names.")
        if (name := names[find_columns([column], names)[0]]) in (fitted or ()):
            raise ValueError(f"Column {name!r} is the id, but it was fitted; fit without it.")
        cells = getattr(batch[name], "iloc", batch[name])
        found |= {row: _text(cells[row - start]) for row in rows if 0 <= row - start < len(batch)}
        if (start := start + len(batch)) > max(rows):
            break
    return Identities(name, found)


def _batches(X: Any, fitted: Sequence[str] | None) -> Iterable[Any]:
    """Data frames that together have the rows of the fit, with all of their columns."""
    if is_path(X):
        from mixtura._io.table import read_table  # Polars is slow to load.

        X = read_table(X, columns=fitted, categories=fitted is not None)
    if is_lazy_frame(X):
        refuse_fork()
        return X.collect_batches()
    return X.cells() if is_table(X) else [X]


def _text(cell: object) -> str:
    if cell is None or type(cell).__name__ == "NAType" or cell != cell:
        return ""
    text = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
    return text if len(text) <= _MOST_LETTERS else f"{text[:_MOST_LETTERS]}…"
