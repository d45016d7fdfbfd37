"""A table's rows, as a model takes them."""

from mixtura._data.dataset import recoded
from mixtura._io.table import Table
from mixtura._rows import Block
from mixtura._schema.schema import Schema
from mixtura._sources.opening import open_rows


def rows_of(table: Table, schema: Schema | None = None) -> Block:
    """Return the rows with their weights, labels and errors, and with the levels of a schema."""
    rows = open_rows(table).rows
    assert rows is not None
    return recoded(rows, schema, table._schema) if schema else rows
