"""Parquet files and folders, with the types that pandas and Arrow declare and Polars ignores."""

import base64
import io
import itertools
import json
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from mixtura._io.formats.typed import explained, scans_grid
from mixtura._io.grid import Grid
from mixtura._wording import listed

PARQUET = b"PAR1"
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}
# These keep the files of deleted and replaced rows, and a log that says which files count.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def parquet_file(source: Path | bytes) -> Grid:
    with explained("The Parquet file"):
        source = source.absolute() if isinstance(source, Path) else source
        scan = _scan(source)
        return _parquet_grid([scan], [_declared_orders(source, scan.collect_schema())])


def _parquet_grid(scans: Sequence[pl.LazyFrame], orders: Sequence[Mapping[str, list[str]]]) -> Grid:
    """Join scans of one schema into a grid. `orders` are those that each file declares."""
    columns, aside, notes = list[pl.Expr](), dict[int, str](), list[str]()
    for j, (name, dtype) in enumerate(scans[0].collect_schema().items()):
        column = pl.nth(j)
        if isinstance(dtype, pl.BaseExtension):
            column = column.ext.storage()
            if dtype.ext_name() == "pandas.interval":
                closed = json.loads(dtype.ext_metadata() or "{}").get("closed", "right")
                column = _as_bands(scans, column, _BRACKETS[closed])
            else:
                aside[j] = f"values of the type {dtype.ext_name()!r}"
        elif declared := [own[name] for own in orders if name in own]:
            column, order = column.cast(pl.String), max(declared, key=len)
            if _agree(order, declared) and _distinct(scans, column).is_in(order).all():
                column = column.cast(pl.Enum(order))
            else:
                notes.append(
                    f"Column {name!r} is marked as ordered, but its parts do not store one order "
                    "of its categories; write it again as one table to keep the order."
                )
        if _INDEX.fullmatch(name):
            aside[j] = "the row index of a data frame"
        columns.append(column.alias(name))
    grid = scans_grid([scan.select(columns) for scan in scans])
    return replace(grid, aside=aside, notes=lambda: notes)


def _agree(order: list[str], declared: Sequence[list[str]]) -> bool:
    """Whether each declared list is `order`, perhaps with some categories left out."""
    return all(own == list(filter(set(own).__contains__, order)) for own in declared)


def _as_bands(scans: Sequence[pl.LazyFrame], bounds: pl.Expr, brackets: str) -> pl.Expr:
    """Turn intervals into ordered categories, spelled as pandas spells them."""

    def spelled(bounds: pl.Expr) -> pl.Expr:
        return pl.format(
            f"{brackets[0]}{{}}, {{}}{brackets[1]}", bounds.struct[0], bounds.struct[1]
        )

    bands = pl.select(spelled(pl.lit(_distinct(scans, bounds).sort()))).to_series().drop_nulls()
    return spelled(bounds).cast(pl.Enum(bands))


def _distinct(scans: Sequence[pl.LazyFrame], column: pl.Expr) -> pl.Series:
    values = pl.concat(scan.select(column) for scan in scans).drop_nulls().unique()
    return values.collect(engine="streaming").to_series()


def folder_grid(folder: Path) -> Grid:
    """Read all Parquet files below the folder as one table, as Spark, Dask and pandas write it."""
    folder = folder.absolute()
    _refuse_versioned(folder)
    inside = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    # Spark and its kin mark their own files, such as _SUCCESS, with a first character.
    visible = [p for p in inside if all(part[0] not in "._" or "=" in part for part in p.parts)]
    parts = sorted((path for path in visible if _is_parquet(folder / path)), key=_natural_order)
    if not parts:
        raise ValueError(f"The folder {folder} holds no Parquet files; name one file to read.")
    notes = []
    if others := sorted(map(str, set(visible) - set(parts))):
        notes.append(f"Left out {listed(map(repr, others))} in the folder: not Parquet.")
    with explained("The Parquet folder"):
        schemas = {part: _scan(folder / part).collect_schema() for part in parts}
        _require_same_names(schemas)
        stored = schemas[parts[0]]
        runs = itertools.groupby(parts, lambda part: (schemas[part], part.parent))
        scans = [
            _scan([folder / part for part in run]).with_columns(_partition_columns(parent, stored))
            for (_, parent), run in runs
        ]
        orders = [_declared_orders(folder / part, schemas[part]) for part in parts]
        grid = _parquet_grid(_in_common_types(scans), orders)
    keys = {j: "part of a folder's name" for j, name in enumerate(grid.names) if name not in stored}
    return replace(grid, aside={**grid.aside, **keys}, notes=lambda: [*notes, *grid.notes()])


def _partition_columns(inner: Path, stored: pl.Schema) -> list[pl.Expr]:
    """Make a column of each folder like 'site=north'. Polars would also take those above."""
    pairs = (name.split("=", 1) for name in inner.parts if "=" in name)
    keys = {unquote(key): unquote(value) for key, value in pairs}
    return [
        pl.lit(None if value == _NULL_KEY else value, pl.String).alias(key)
        for key, value in keys.items()
        if key not in stored
    ]


def _refuse_versioned(folder: Path) -> None:
    """Refuse a folder that is, holds or lies inside a Delta, Hudi or Iceberg table."""
    lineage = [folder, *folder.parents]
    inner = itertools.takewhile(lambda path: "=" in path.name or path.name == "data", lineage)
    owners = [path.parent for path in inner]
    for log, kind in _LOGS.items():
        if any(folder.rglob(log)) or any(any(owner.glob(log)) for owner in owners):
            raise ValueError(
                f"The folder {folder} holds files of {kind} table, which keep deleted and "
                "replaced rows; export the current rows to Parquet, and read those."
            )


def _scan(source: Path | list[Path] | bytes) -> pl.LazyFrame:
    return pl.scan_parquet(source, glob=False, hive_partitioning=False)


def _require_same_names(schemas: dict[Path, pl.Schema]) -> None:
    (first, usual), *others = schemas.items()
    for part, schema in others:
        if odd := sorted(usual.keys() ^ schema.keys()):
            raise ValueError(
                f"The Parquet folder cannot be read as one table: only one of {str(first)!r} and "
                f"{str(part)!r} has {listed(map(repr, odd))}; give all files the same columns."
            )


def _in_common_types(scans: Sequence[pl.LazyFrame]) -> Sequence[pl.LazyFrame]:
    """Cast the parts to the same types. One with no value or no fraction may have others."""
    if len(scans) == 1:
        return scans
    empty = [pl.DataFrame(schema=scan.collect_schema()) for scan in scans]
    worded = (frame.cast({pl.Enum: pl.String}) for frame in empty)  # Their categories may differ.
    common = pl.concat(worded, how="diagonal_relaxed").schema

    def converted(scan: pl.LazyFrame) -> pl.LazyFrame:
        own = {name: pl.nth(j) for j, name in enumerate(scan.collect_schema())}
        return scan.select(own.get(n, pl.lit(None)).cast(t).alias(n) for n, t in common.items())

    return list(map(converted, scans))


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":  # A damaged one is an error, not a file to pass over.
        return True
    with path.open("rb") as stream:
        return stream.read(len(PARQUET)) == PARQUET


def _natural_order(path: Path) -> list[str]:
    """Return a key that sorts part.2 before part.10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _declared_orders(source: Path | bytes, schema: pl.Schema) -> dict[str, list[str]]:
    """Return the categories of each ordered column in the file, from the lowest.

    Polars keeps the order of its own Enums only. Other writers mark a column as ordered in the
    Arrow schema that they attach, and store the categories in order as the column's dictionary.
    """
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
        """Return where the table has this entry, or 0 if it has none."""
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
