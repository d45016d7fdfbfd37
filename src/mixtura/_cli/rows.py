"""A table's rows, as a model takes them."""

from mixtura._io.table import Table
from mixtura._rows import Block
from mixtura._sources.opening import open_rows


def rows_of(table: Table) -> Block:
    """With their weights, labels and measurement errors, all checked."""
    rows = open_rows(table).rows
    assert rows is not None
    return rows
