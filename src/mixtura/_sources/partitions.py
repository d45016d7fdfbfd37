"""Dask collections as lists of parts, and one value per row cut to match the data's parts."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.array
import numpy as np
from dask.delayed import delayed

from mixtura._data.labels import label_array
from mixtura._inputs import as_floats, library_of


class Partitions(NamedTuple):
    parts: Sequence[Any]  # Delayed, or already in memory.
    lengths: Sequence[Any]  # Delayed where Dask does not know them.


def partitions_of(collection: Any, *, optimise: bool) -> Partitions:
    """Of a data frame, a series, or an array that is cut along its rows alone."""
    parts = collection.to_delayed(optimize_graph=optimise)
    if isinstance(collection, dask.array.Array):
        parts = list(parts.flat)
        if not math.isnan(collection.shape[0]):
            return Partitions(parts, collection.chunks[0])
    return Partitions(parts, list(map(delayed(len), parts)))


def column_of(name: str, values: Any) -> Partitions:
    """Weights or labels, in Dask or not, as parts that are NumPy arrays. None has no parts."""
    if values is None:
        return Partitions([], [])
    if np.ndim(values) != 1:
        raise ValueError(f"{name} must have one value for each row, in one dimension.")
    if library_of(values) != "dask":
        return Partitions([label_array(values)], [len(values)])
    parts, lengths = partitions_of(values, optimise=False)
    return Partitions(list(map(delayed(label_array), parts)), lengths)


def table_of(name: str, values: Any) -> Partitions:
    """The same for numbers of any shape after the rows."""
    if values is None:
        return Partitions([], [])
    if not np.ndim(values):
        raise ValueError(f"{name} must have an entry for each row and column.")
    if library_of(values) != "dask":
        return Partitions([as_floats(values)], [len(values)])
    if isinstance(values, dask.array.Array):
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    parts, lengths = partitions_of(values, optimise=False)
    return Partitions(list(map(delayed(as_floats), parts)), lengths)


def recut(name: str, parts: Sequence[Any], own: Sequence[int], wanted: Sequence[int]) -> list[Any]:
    """The same values, in parts of the wanted lengths."""
    if not parts:
        return [None] * len(wanted)
    if sum(own) != sum(wanted):
        raise ValueError(
            f"{name} must have one value for each of the {sum(wanted):,} rows, "
            f"but has {sum(own):,}."
        )
    edges = [0, *itertools.accumulate(own)]

    def between(start: int, stop: int) -> Any:
        overlapping = range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop))
        pieces = [parts[i][max(start - edges[i], 0) : stop - edges[i]] for i in overlapping]
        return delayed(np.concatenate)(pieces) if pieces else parts[0][:0]

    return list(itertools.starmap(between, itertools.pairwise([0, *itertools.accumulate(wanted)])))
