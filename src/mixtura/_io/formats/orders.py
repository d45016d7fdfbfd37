"""The order of categories that a Parquet file declares.

Polars keeps that of its own Enums only. Other writers mark a column as ordered in the Arrow
schema that they attach, and store the categories in order as the column's dictionary.
"""

import base64
import io
import struct
from collections.abc import Iterator
from pathlib import Path

import polars as pl


def declared_orders(source: Path | bytes, schema: pl.Schema) -> dict[str, list[str]]:
    """Give the categories of each ordered column in the file, from the lowest."""
    orders = {n: t.categories.to_list() for n, t in schema.items() if isinstance(t, pl.Enum)}
    categorical = {j: name for j, name in enumerate(schema) if schema[name] == pl.Categorical}
    attached = pl.read_parquet_metadata(source).get("ARROW:schema") if categorical else None
    if attached and (ordered := categorical.keys() & _ordered_fields(base64.b64decode(attached))):
        from arro3.core import dictionary_dictionary
        from arro3.io import read_parquet

        # A longer batch could span two dictionaries, which are then joined in no order.
        rows = read_parquet(
            io.BytesIO(source) if isinstance(source, bytes) else source, batch_size=1
        )
        if (first := next(iter(rows), None)) is not None:
            orders |= {
                categorical[j]: pl.Series(dictionary_dictionary(first[j])).to_list()
                for j in ordered
            }
    return orders


def _ordered_fields(message: bytes) -> Iterator[int]:
    """Yield the positions of the ordered fields in an Arrow schema.

    It is a FlatBuffer, and the numbers of the entries are those in Arrow's Message.fbs and
    Schema.fbs. Neither Polars nor arro3 shows this flag.
    """

    def number(place: int, form: str = "<i") -> int:
        return struct.unpack_from(form, message, place)[0]

    def target(place: int) -> int:
        return place + number(place)

    def entry(table: int, index: int) -> int:
        """Where the table has this entry, or 0 if it has none."""
        offsets, slot = table - number(table), 4 + 2 * index
        offset = number(offsets + slot, "<H") if slot < number(offsets, "<H") else 0
        return offset and table + offset

    root = target(8 if number(0) == -1 else 4)  # After the length, and since Arrow 0.15 a mark.
    fields = target(entry(target(entry(root, 2)), 1))  # Message.header, then Schema.fields.
    for j in range(number(fields)):
        dictionary = entry(target(fields + 4 + 4 * j), 4)  # Field.dictionary.
        flag = dictionary and entry(target(dictionary), 2)  # DictionaryEncoding.isOrdered.
        if flag and message[flag]:
            yield j
