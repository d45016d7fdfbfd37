"""A user's table, read into the matrix that is fitted."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from mixtura._arrays import Floats, Integers
from mixtura._data.labels import Classes, as_labels
from mixtura._files import PathLike
from mixtura._inputs import as_floats, as_weights, require_columns


@dataclass(frozen=True, eq=False)
class Table:
    X: Floats
    columns: tuple[str, ...]
    weights: Floats | None
    notes: tuple[str, ...]
    _labels: Any = field(repr=False)
    _frame: pl.DataFrame = field(repr=False)

    def labels_among(self, classes: Classes = None) -> tuple[Integers | None, Classes]:
        return as_labels(self._labels, len(self.X), classes)

    def cells(self) -> Iterator[pl.DataFrame]:
        yield self._frame


def read_table(
    source: PathLike,
    *,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    weights: str | None = None,
    labels: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    missing: Sequence[str] = (),
    keep_rows: bool = False,
) -> Table:
    name = str(source)
    if name.endswith(".parquet"):
        frame = pl.read_parquet(name)
    elif name.endswith(".npy"):
        frame = pl.DataFrame(np.load(name))
    else:
        frame = pl.read_csv(sys.stdin.buffer.read() if name == "-" else name, infer_schema_length=None)
    require_columns(exclude, frame.columns)
    return _table(frame, columns, exclude, weights, labels)


def read_lazy_frame(
    frame: pl.LazyFrame,
    wanted: Sequence[str] | None,
    *,
    weights: str | None = None,
    labels: str | None = None,
) -> Table:
    return _table(frame.collect(), wanted, (), weights, labels)


def _table(
    frame: pl.DataFrame,
    columns: Sequence[str] | None,
    exclude: Sequence[str],
    weights: str | None,
    labels: str | None,
) -> Table:
    require_columns([*(columns or ()), *filter(None, [weights, labels])], frame.columns)
    numeric = [name for name, dtype in frame.schema.items() if dtype.is_numeric()]
    used = [name for name in columns or numeric if name not in (*exclude, weights, labels)]
    return Table(
        np.ascontiguousarray(as_floats(frame[used])),
        tuple(used),
        as_weights(frame[weights], len(frame)) if weights else None,
        (),
        frame[labels] if labels else None,
        frame,
    )
