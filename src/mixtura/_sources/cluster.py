"""Rows in Dask partitions. The pass runs where each one lives; parameters and statistics travel."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array
import numpy as np
from dask.delayed import delayed

from mixtura._arrays import Floats
from mixtura._data.labels import Classes, classes_among, distinct_labels, encoded, label_array
from mixtura._data.source import LocalSource, Result, block_statistics
from mixtura._inputs import as_floats, as_weights, library_of
from mixtura._kernel.block import Block, blank_scores
from mixtura._kernel.layout import Terms
from mixtura._kernel.threads import single_threaded
from mixtura._model.statistics import Statistics

_FAN_IN = 8


@dataclass(frozen=True)
class DaskSource:
    blocks: Sequence[Any]  # Each a delayed Block.
    lengths: Sequence[float]  # NaN where Dask does not know.

    def persisted(self) -> "DaskSource":
        """Kept in the workers' memory. If one dies, Dask makes its blocks again elsewhere."""
        return DaskSource(dask.persist(*self.blocks), self.lengths)

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return list(dask.compute(*map(_task(function), self.blocks, *arguments)))

    def statistics(self, terms: Terms, centres: Floats, height: int) -> Statistics:
        task = _task(
            functools.partial(block_statistics, terms=terms, centres=centres, height=height)
        )
        parts = [task(block) for block in self.blocks]
        while len(parts) > 1:
            parts = [
                delayed(_total)(*parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)
            ]
        return parts[0].compute()

    def scores(self, terms: Terms, field: str) -> Any:
        like = getattr(blank_scores(0, len(terms.constants), [field]), field)
        task = _task(functools.partial(_block_scores, terms=terms, field=field))
        parts = [
            dask.array.from_delayed(task(block), (length, *like.shape[1:]), like.dtype)
            for block, length in zip(self.blocks, self.lengths, strict=True)
        ]
        return dask.array.concatenate(parts)


def _task(function: Callable[..., Any]) -> Any:
    return delayed(functools.partial(single_threaded, function), name="mixtura", pure=False)


def _total(*parts: Statistics) -> Statistics:
    return functools.reduce(operator.add, parts)


def _block_scores(block: Block, terms: Terms, field: str) -> Any:
    return LocalSource((block,)).scores(terms, field)


def open_dask(X: Any, weights: Any, labels: Any, classes: Classes) -> tuple[DaskSource, Classes]:
    """X is a Dask array or data frame. Weights and labels are any arrays of its length."""
    if isinstance(X, dask.array.Array):
        if X.ndim != 2:
            raise ValueError(f"The data must have two dimensions, but has shape {X.shape}.")
        X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
    parts, lengths = _partitions(X), getattr(X, "chunks", [[np.nan] * X.npartitions])[0]
    if (weights is not None or labels is not None) and np.isnan(lengths).any():
        lengths = dask.compute(*map(delayed(len), parts))

    weight_parts = _aligned("sample_weight", weights, lengths)
    label_parts = _aligned("labels", labels, lengths)
    if labels is not None and classes is None:
        found = dask.compute(*map(delayed(_distinct), label_parts))
        classes = classes_among(set().union(*found))
    make = delayed(functools.partial(_block, classes=classes), name="block", pure=False)
    return DaskSource(list(map(make, parts, weight_parts, label_parts)), lengths), classes


def _partitions(collection: Any) -> list[Any]:
    return (
        list(np.ravel(collection.to_delayed()))
        if isinstance(collection, dask.array.Array)
        else collection.to_delayed()
    )


def _aligned(name: str, values: Any, lengths: Sequence[int]) -> list[Any]:
    """Cut one value per row into the partitions of the data."""
    if values is None:
        return [None] * len(lengths)
    if library_of(values) != "dask":
        values = dask.array.from_array(label_array(values), chunks=-1)
    elif not isinstance(values, dask.array.Array):
        values = values.map_partitions(label_array, meta=np.empty(0, object))
    if np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    if values.shape != (sum(lengths),):
        raise ValueError(
            f"{name} must have one value for each of the {sum(lengths):,} rows, "
            f"but its shape is {values.shape}."
        )
    bounds = np.cumsum([0, *lengths])
    return [values[start:stop] for start, stop in zip(bounds, bounds[1:], strict=False)]


def _distinct(labels: Any) -> set[Any]:
    return distinct_labels(label_array(labels))


def _block(X: Any, weights: Any, labels: Any, classes: Classes) -> Block:
    known = None if labels is None else encoded(label_array(labels), classes)
    return Block(as_floats(X), as_weights(weights, len(X)), known)
