"""Rows in Dask partitions. The pass runs where each one lives; parameters and statistics travel."""

import functools
import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array
import numpy as np
from dask.delayed import delayed

from mixtura._data.labels import Classes, classes_among, encoded, label_array, label_counts
from mixtura._data.source import Result, block_scores, total
from mixtura._engine import passes
from mixtura._engine.results import Totals
from mixtura._inputs import as_errors, as_floats, as_weights, column_names, library_of
from mixtura._model.error_columns import ErrorColumns
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block
from mixtura._schema.schema import Schema
from mixtura._sources.extras import require
from mixtura._sources.partitions import column_of, partitions_of, recut, table_of
from mixtura._threads import single_threaded

_FAN_IN = 8


@dataclass(frozen=True)
class DaskSource:
    blocks: Sequence[Any]  # Each a delayed Block.
    lengths: Sequence[float]  # NaN where Dask does not know.
    is_local = False

    def persisted(self) -> "DaskSource":
        """Kept by the workers. If one dies, Dask makes its blocks again elsewhere.

        Workers spill to disk. Dask's local schedulers cannot, so there a large table stays lazy.
        """
        if (room := _room()) < math.inf and sum(self.map(sys.getsizeof)) > room:
            return self
        return DaskSource(dask.persist(*self.blocks), self.lengths)

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return list(dask.compute(*map(_task(function), self.blocks, *arguments)))

    def mapped(self, function: Callable[..., Block], *arguments: Sequence[Any]) -> "DaskSource":
        return DaskSource(list(map(_task(function), self.blocks, *arguments)), self.lengths)

    def expect(self, model: Model, estimate: Estimate, statistics: bool = True) -> Totals:
        """The tree is fixed, so the sum does not depend on which worker did what, or when."""
        task = _task(passes.expect, model=model, estimate=estimate, statistics=statistics)
        parts, add = [task(block) for block in self.blocks], _task(_total, model=model)
        while len(parts) > 1:
            parts = [add(*parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
        return parts[0].compute()

    def scores(self, model: Model, estimate: Estimate, field: str) -> Any:
        no_rows = Block(np.empty((0, sum(len(part.columns) for part in model.parts))))
        like = block_scores(no_rows, model, estimate, field)
        task = _task(block_scores, model=model, estimate=estimate, field=field)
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
    name = getattr(function, "func", function).__name__.strip("_")
    return delayed(call, name=f"mixtura-{name}", pure=False)


def _total(*parts: Totals, model: Model) -> Totals:
    return total(parts, model)


def open_dask(
    X: Any,
    weights: Any,
    labels: Any,
    classes: Classes,
    errors: Any = None,
    named_errors: ErrorColumns | None = None,
    schema: Schema | None = None,
) -> tuple[DaskSource, Classes]:
    """X is a Dask array or data frame. Weights, labels and errors are any arrays of its length.

    With `named_errors`, the errors are the columns of those names. A `schema` encodes the cells.
    """
    if getattr(X, "ndim", None) != 2:
        raise ValueError("The data must be a Dask data frame, or a Dask array of two dimensions.")
    if isinstance(X, dask.array.Array) and X.numblocks[1] > 1:
        X = X.rechunk({1: -1})
    if weights is None and labels is None and errors is None:
        parts, lengths = partitions_of(X, optimise=True)
        lengths = [math.nan if library_of(n) == "dask" else n for n in lengths]
        return DaskSource(list(map(_task(_block, schema=schema), parts)), lengths), classes

    # Optimised apart, columns of one frame would each repeat its shuffles, in another row order.
    rows = partitions_of(X, optimise=False)
    weights, labels = column_of("sample_weight", weights), column_of("labels", labels)
    errors, names = table_of("errors", errors), list(map(_task(_distinct), labels.parts))
    lengths, n_weights, n_labels, n_errors, found = dask.compute(
        rows.lengths, weights.lengths, labels.lengths, errors.lengths, names
    )
    error_parts = recut("errors", errors.parts, n_errors, lengths)
    weight_parts = recut("sample_weight", weights.parts, n_weights, lengths)
    label_parts = recut("labels", labels.parts, n_labels, lengths)
    named = classes_among(sum(found, Counter()))
    make = _task(
        _block, classes=named and (classes or named), named_errors=named_errors, schema=schema
    )
    blocks = list(map(make, rows.parts, weight_parts, label_parts, error_parts))
    return DaskSource(blocks, lengths), classes or named


def _distinct(labels: Any) -> Counter[Any]:
    return label_counts(label_array(labels))


def _block(
    X: Any,
    weights: Any = None,
    labels: Any = None,
    errors: Any = None,
    classes: Classes = None,
    named_errors: ErrorColumns | None = None,
    schema: Schema | None = None,
) -> Block:
    known = None if labels is None else encoded(labels, classes)
    cells, columns = (schema.encode(X), schema.names) if schema else (as_floats(X), column_names(X))
    if named_errors:
        errors = named_errors.arranged(errors, columns or ())
    return Block(cells, as_weights(weights, len(X)), known, as_errors(errors, cells, columns))
