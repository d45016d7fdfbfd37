"""Parquet files, with the types that pandas and Arrow declare and Polars does not apply."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from mixtura._io.formats.orders import declared_orders
from mixtura._io.formats.typed import explained, scans_grid
from mixtura._io.grid import Grid

PARQUET = b"PAR1"
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


def parquet_file(source: Path | bytes) -> Grid:
    with explained("The Parquet file"):
        source = source.absolute() if isinstance(source, Path) else source
        scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        return parquet_grid([scan], [declared_orders(source, scan.collect_schema())])


def parquet_grid(scans: Sequence[pl.LazyFrame], orders: Sequence[Mapping[str, list[str]]]) -> Grid:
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
