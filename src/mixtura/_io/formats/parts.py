"""A folder of Parquet files, as Spark, Dask and pandas write one table."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from mixtura._io.formats.orders import declared_orders
from mixtura._io.formats.parquet import PARQUET, parquet_grid
from mixtura._io.formats.typed import explained
from mixtura._io.grid import Grid
from mixtura._wording import listed

# These keep the files of deleted and replaced rows, and a log that says which files count.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def folder_grid(folder: Path) -> Grid:
    """All Parquet files below the folder, in the order of their names and numbers."""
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
        schemas = {part: _schema(folder / part) for part in parts}
        _require_same_names(schemas)
        stored = schemas[parts[0]]
        runs = itertools.groupby(parts, lambda part: (schemas[part], part.parent))
        scans = [
            pl.scan_parquet(
                [folder / part for part in run], glob=False, hive_partitioning=False
            ).with_columns(_keys(parent, stored))
            for (_, parent), run in runs
        ]
        orders = [declared_orders(folder / part, schemas[part]) for part in parts]
        grid = parquet_grid(_in_common_types(scans), orders)
    keys = {j: "part of a folder's name" for j, name in enumerate(grid.names) if name not in stored}
    return replace(grid, aside={**grid.aside, **keys}, notes=lambda: [*notes, *grid.notes()])


def _keys(inner: Path, stored: pl.Schema) -> list[pl.Expr]:
    """Make a column of each folder like 'site=north'. Polars would also take those above."""
    pairs = (name.split("=", 1) for name in inner.parts if "=" in name)
    keys = {unquote(key): unquote(value) for key, value in pairs}
    return [
        pl.lit(None if value == _NULL_KEY else value, pl.String).alias(key)
        for key, value in keys.items()
        if key not in stored
    ]


def _refuse_versioned(folder: Path) -> None:
    """The table may be the folder, lie below it, or have it as a partition."""
    lineage = [folder, *folder.parents]
    inner = itertools.takewhile(lambda path: "=" in path.name or path.name == "data", lineage)
    owners = [path.parent for path in inner]
    for log, kind in _LOGS.items():
        if any(folder.rglob(log)) or any(any(owner.glob(log)) for owner in owners):
            raise ValueError(
                f"The folder {folder} holds files of {kind} table, which keep deleted and "
                "replaced rows; export the current rows to Parquet, and read those."
            )


def _schema(path: Path) -> pl.Schema:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False).collect_schema()


def _require_same_names(schemas: dict[Path, pl.Schema]) -> None:
    (first, usual), *others = schemas.items()
    for part, schema in others:
        if odd := sorted(usual.keys() ^ schema.keys()):
            raise ValueError(
                f"The Parquet folder cannot be read as one table: only one of {str(first)!r} and "
                f"{str(part)!r} has {listed(map(repr, odd))}; give all files the same columns."
            )


def _in_common_types(scans: Sequence[pl.LazyFrame]) -> Sequence[pl.LazyFrame]:
    """A part with no value in a column stores nulls, and one with no fraction stores integers."""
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
    """part.2 comes before part.10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
