"""The schema of a Dask data frame, found from all its partitions without moving them."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask
import numpy as np
import polars as pl
from dask.delayed import delayed

from mixtura._arrays import Floats, Integers
from mixtura._io.columns.choice import choose
from mixtura._io.columns.tally import sampled_rows, with_extremes
from mixtura._io.columns.values import refined
from mixtura._io.frames import Columns, as_series, frame_grid
from mixtura._io.grid import Batch, Grid, as_text
from mixtura._io.options import Options
from mixtura._rows import Block, Extent, whole_extent
from mixtura._schema.schema import Schema


def find_schema(frame: Any, options: Options) -> tuple[Schema, tuple[str, ...]]:
    """Return what the reader would find in the whole frame, and its notes."""
    parts, grid = frame.to_delayed(), _grid(frame)
    choice = choose(replace(grid, remote_fold=functools.partial(_fold, parts, grid)), options)
    schema = choice.schema if grid.has_header else choice.schema.renamed(choice.positions)
    encoded = [delayed(schema.encode)(part) for part in parts]
    lengths, extents = dask.compute(
        [*map(delayed(len), encoded)], [*map(delayed(_extent), encoded)]
    )
    index, ends = sampled_rows(sum(lengths), len(schema)), np.cumsum(lengths)
    places = np.split(index, np.searchsorted(index, ends[:-1]))
    drawn = dask.compute(*map(delayed(_rows_at), encoded, places, ends - lengths))
    if not len(index):
        return schema, choice.notes
    sample = with_extremes(np.concatenate(drawn), whole_extent(extents).extremes)
    schema, notes = refined(schema, sample, options, chosen_by_us=True)
    return schema, (*choice.notes, *notes)


def _grid(frame: Any) -> Grid:
    """The columns' names and types. Categories that Dask has not listed are text."""
    grid = frame_grid(Columns.of(frame._meta))
    types = (
        pl.String() if dtype == pl.Enum and not frame.iloc[:, j].cat.known else dtype
        for j, dtype in enumerate(grid.types)
    )
    return replace(grid, types=tuple(types), n_rows=None, batches=_no_batches)


def _no_batches(columns: Sequence[int]) -> Any:
    raise AssertionError("The partitions stay on their workers.")


def _fold(
    parts: Sequence[Any], grid: Grid, step: Callable[..., Any], state: Any, columns: Sequence[int]
) -> Any:
    task, carried = (
        delayed(functools.partial(_step, step, grid, columns)),
        delayed((state, 0), traverse=False),
    )
    for part in parts:
        carried = task(carried, part)
    return carried.compute()[0]


def _step(
    step: Callable[..., Any],
    grid: Grid,
    columns: Sequence[int],
    carried: tuple[Any, int],
    part: Any,
) -> tuple[Any, int]:
    state, done = copy.deepcopy(carried)  # Dask may run a task twice.
    if not len(part):
        return carried
    cells = {str(j): _as_type(as_series(part.iloc[:, j]), grid.types[j]) for j in columns}
    return step(
        state, grid, Batch(done + 1 + np.arange(len(part)), pl.DataFrame(cells))
    ), done + len(part)


def _as_type(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    return as_text(cells) if dtype == pl.String else cells


def _extent(X: Floats) -> Extent:
    return Block(X).extent


def _rows_at(X: Floats, places: Integers, start: int) -> Floats:
    return X[places - start]
