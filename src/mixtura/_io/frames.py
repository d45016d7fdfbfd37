"""Tables in memory as a `Grid`: frames of pandas and Polars, arrays of objects, or columns."""

import datetime
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mixtura._inputs import column_names, library_of
from mixtura._io.grid import Batch, Grid
from mixtura._io.names import made_up_name
from mixtura._schema.cells import columns_of, distinct, stored_numbers
from mixtura._schema.spelling import text_of


class Columns(NamedTuple):
    """The columns of a table in memory: series or flat arrays of one length."""

    cells: Sequence[Any]
    names: Sequence[str] | None

    @staticmethod
    def of(X: Any) -> "Columns":
        return Columns(columns_of(X), column_names(X))


def frame_grid(columns: Columns) -> Grid:
    """Return the columns as one batch."""
    cells, names = columns
    if names and len(set(names)) < len(names):
        raise ValueError("The data has columns of the same name; rename them.")
    frame = pl.DataFrame(as_series(own).alias(str(j)) for j, own in enumerate(cells))

    def batches(chosen: Sequence[int]) -> Iterator[Batch]:
        if len(frame):
            yield Batch(np.arange(len(frame)) + 1, frame[[str(j) for j in chosen]])

    return Grid(
        tuple(names or map(made_up_name, range(len(cells)))),
        tuple(frame.dtypes),
        batches,
        n_rows=len(frame),
        unnamed=frozenset(() if names else range(len(cells))),
        in_memory=True,
        ordered=frozenset(j for j, own in enumerate(cells) if _is_ordered(own.dtype)),
    )


def _is_ordered(dtype: Any) -> bool:
    return isinstance(dtype, pl.Enum) or getattr(dtype, "ordered", False)


def as_series(cells: Any) -> pl.Series:
    """Return any column as one of Polars. Objects get the type that they all have, or are text."""
    if library_of(cells) == "polars" and cells.dtype != pl.Object:
        return cells
    if (numbers := stored_numbers(cells)) is not None:
        single = str(cells.dtype).lower() == "float32"
        return pl.Series(np.ascontiguousarray(numbers, np.float32 if single else np.float64))
    values, places = distinct(cells)
    texts = [text_of(value) or None for value in values]
    if (categories := getattr(cells.dtype, "categories", None)) is not None:
        order = dict.fromkeys(filter(None, map(text_of, categories)))
        return pl.Series(texts, dtype=pl.Enum([*order])).gather(places)
    present = [value for value, text in zip(values, texts, strict=True) if text]

    def all_are(kind: Any) -> bool:
        return all(isinstance(value, kind) for value in present)

    if getattr(cells.dtype, "kind", "") in ("m", "M") or (present and all_are(_TIMES)):
        return pl.repeat(None, len(places), dtype=pl.Date, eager=True)  # They are never read.
    for kind, dtype in ((bool, pl.Boolean), (int | float | Decimal | np.number, pl.Float64)):
        if present and all_are(kind):
            numbers = np.array(
                [float(v) if t else np.nan for v, t in zip(values, texts, strict=True)]
            )
            return pl.Series(numbers[places], nan_to_null=True).cast(dtype)
    return pl.Series(texts, dtype=pl.String).gather(places)


_TIMES = datetime.date | datetime.time | datetime.timedelta
