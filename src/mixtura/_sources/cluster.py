"""Rows in Dask partitions. The pass runs where each one lives; parameters and statistics travel."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array
from dask.delayed import delayed

from mixtura._arrays import Floats
from mixtura._data.labels import Classes, classes_among, distinct_labels, encoded, label_array
from mixtura._data.source import LocalSource, Result, block_statistics
from mixtura._inputs import as_floats, as_weights, library_of
from mixtura._kernel.block import Block, blank_scores
from mixtura._kernel.layout import Terms
from mixtura._kernel.threads import single_threaded
from mixtura._model.statistics import Statistics
from mixtura._sources.extras import require
from mixtura._sources.partitions import column_of, partitions_of, recut

_FAN_IN = 8


@dataclass(frozen=True)
class DaskSource:
    blocks: Sequence[Any]  # Each a delayed Block.
    lengths: Sequence[float]  # NaN where Dask does not know.

    def persisted(self) -> "DaskSource":
        """Kept by the workers. If one dies, Dask makes its blocks again elsewhere.

        Workers spill to disk. Dask's local schedulers cannot, so there a large table stays lazy.
        """
        if (room := _room()) < math.inf and sum(self.map(sys.getsizeof)) > room:
            return self
        return DaskSource(dask.persist(*self.blocks), self.lengths)

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return list(dask.compute(*map(_task(function), self.blocks, *arguments)))

    def statistics(self, terms: Terms, centres: Floats, height: int) -> Statistics:
        """The tree is fixed, so the sum does not depend on which worker did what, or when."""
        task = _task(block_statistics, terms=terms, centres=centres, height=height)
        parts, total = [task(block) for block in self.blocks], _task(_total)
        while len(parts) > 1:
            parts = [total(*parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
        return parts[0].compute()

    def scores(self, terms: Terms, field: str) -> Any:
        like = getattr(blank_scores(0, len(terms.constants), [field]), field)
        task = _task(_block_scores, terms=terms, field=field)
        parts = [
            dask.array.from_delayed(task(block), (length, *like.shape[1:]), like.dtype)
            for block, length in zip(self.blocks, self.lengths, strict=True)
        ]
        return dask.array.concatenate(parts)


def _room() -> float:
    """The bytes that may be kept: any number on a cluster, else half of this machine's memory."""
    require("dask", "distributed")
    from distributed import default_client, system

    try:
        default_client()
    except ValueError:
        return system.MEMORY_LIMIT / 2
    return math.inf


def _task(function: Callable[..., Any], **shared: Any) -> Any:
    """Dask has given each task a core, so the pass must not start threads of its own."""
    call = functools.partial(single_threaded, functools.partial(function, **shared))
    return delayed(call, name=f"mixtura-{function.__name__.strip('_')}", pure=False)


def _total(*parts: Statistics) -> Statistics:
    return functools.reduce(operator.add, parts)


def _block_scores(block: Block, terms: Terms, field: str) -> Any:
    return LocalSource((block,)).scores(terms, field)


def open_dask(X: Any, weights: Any, labels: Any, classes: Classes) -> tuple[DaskSource, Classes]:
    """X is a Dask array or data frame. Weights and labels are any arrays of its length."""
    if getattr(X, "ndim", None) != 2:
        raise ValueError("The data must be a Dask data frame, or a Dask array of two dimensions.")
    if isinstance(X, dask.array.Array) and X.numblocks[1] > 1:
        X = X.rechunk({1: -1})
    if weights is None and labels is None:
        parts, lengths = partitions_of(X, optimise=True)
        lengths = [math.nan if library_of(n) == "dask" else n for n in lengths]
        return DaskSource(list(map(_task(_block), parts)), lengths), classes

    # Optimised apart, columns of one frame would each repeat its shuffles, in another row order.
    rows = partitions_of(X, optimise=False)
    weights, labels = column_of("sample_weight", weights), column_of("labels", labels)
    lengths, n_weights, n_labels, found = dask.compute(
        rows.lengths, weights.lengths, labels.lengths, list(map(_task(_distinct), labels.parts))
    )
    weight_parts = recut("sample_weight", weights.parts, n_weights, lengths)
    label_parts = recut("labels", labels.parts, n_labels, lengths)
    named = classes_among(set().union(*found))
    make = _task(_block, classes=named and (classes or named))
    blocks = list(map(make, rows.parts, weight_parts, label_parts))
    return DaskSource(blocks, lengths), classes or named


def _distinct(labels: Any) -> set[Any]:
    return distinct_labels(label_array(labels))


def _block(X: Any, weights: Any = None, labels: Any = None, classes: Classes = None) -> Block:
    known = None if labels is None else encoded(labels, classes)
    return Block(as_floats(X), as_weights(weights, len(X)), known)
