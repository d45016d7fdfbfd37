"""Formats whose columns have types: Parquet, NumPy arrays and lazy frames."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mixtura._forks import refuse_fork
from mixtura._io.grid import Batch, Grid
from mixtura._io.names import made_up_name
from mixtura._io.spool import batch_rows
from mixtura._limits import check_size

_BARE_SCAN = re.compile(r"Parquet SCAN .*(\n(PROJECT|ESTIMATED ROWS).*)*\s*")
_BATCHES_PER_SLICE = 8  # Each slice of a Parquet file has its row group looked up again.


def lazy_grid(frame: pl.LazyFrame) -> Grid:
    """Return the grid of a lazy frame. Only a bare scan is cheap to read slice by slice."""
    if _BARE_SCAN.fullmatch(frame.explain()):
        return scans_grid([frame])

    def frames(columns: Sequence[int]) -> Iterable[pl.DataFrame]:
        return frame.select(pl.nth(columns)).collect_batches(chunk_size=batch_rows(len(columns)))

    return _grid(frame.collect_schema(), frames, None)


def load_array(source: Path | IO[bytes]) -> NDArray[Any]:
    try:
        return np.load(source, "r" if isinstance(source, Path) else None, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"The .npy file cannot be read as numbers: {error}") from None


def array_grid(array: NDArray[Any]) -> Grid:
    fields = array.dtype.names
    if array.ndim == 1 and not fields:
        array = array[:, None]
    if array.ndim != (1 if fields else 2) or array.dtype.kind not in ("V" if fields else "biufU"):
        raise ValueError(
            f"The .npy file holds {array.dtype} of shape {array.shape}; "
            "save a table of rows and columns of real numbers."
        )
    if not fields:
        check_size(1, array.shape[1])
    names = fields or tuple(map(made_up_name, range(array.shape[1])))

    def part(rows: NDArray[Any], columns: Iterable[int]) -> pl.DataFrame:
        values = {names[j]: rows[names[j]] if fields else rows[:, j] for j in columns}
        return pl.DataFrame({n: np.array(v, v.dtype.newbyteorder("=")) for n, v in values.items()})

    def frames(columns: Sequence[int]) -> Iterable[pl.DataFrame]:
        size = batch_rows(len(columns))
        return (part(array[start : start + size], columns) for start in range(0, len(array), size))

    grid = _grid(part(array[:0], range(len(names))).schema, frames, len(array))
    return grid if fields else replace(grid, unnamed=frozenset(range(len(names))))


def scans_grid(scans: Sequence[pl.LazyFrame]) -> Grid:
    """Read the scans one after another, in slices, since the streaming engine reads far ahead."""
    heights = [scan.select(pl.len()).collect().item() for scan in scans]

    def frames(columns: Sequence[int]) -> Iterable[pl.DataFrame]:
        refuse_fork()
        size = batch_rows(len(columns))
        for scan, height in zip(scans, heights, strict=True):
            chosen = scan.select(pl.nth(columns))
            for start in range(0, height, size * _BATCHES_PER_SLICE):
                with explained("The Parquet data"):
                    rows = chosen.slice(start, size * _BATCHES_PER_SLICE).collect()
                yield from rows.iter_slices(size)

    return _grid(scans[0].collect_schema(), frames, sum(heights))


def _grid(
    schema: pl.Schema, frames: Callable[[Sequence[int]], Iterable[pl.DataFrame]], n_rows: int | None
) -> Grid:
    def batches(columns: Sequence[int]) -> Iterator[Batch]:
        done = 0
        for frame in filter(len, frames(columns)):
            cells = frame.clone()
            cells.columns = [str(j) for j in columns]
            yield Batch(np.arange(done, done + len(frame)) + 1, cells)
            done += len(frame)

    types = tuple(schema.dtypes())
    ordered = frozenset(j for j, dtype in enumerate(types) if dtype == pl.Enum)
    return Grid(tuple(schema.names()), types, batches, n_rows=n_rows, ordered=ordered)


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn an error of Polars into a ValueError that names what was being read."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0].partition(", hint:")[0].rstrip(".")
        raise ValueError(f"{what} cannot be read as one table: {cause}.") from None
