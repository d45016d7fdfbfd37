"""Run the compiled pass over a batch: cut the rows into chunks, and share them among threads."""

import functools
import threading
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mixtura._arrays import Floats, Integers, read_only
from mixtura._covariance.forms import as_stack, from_stack
from mixtura._engine.fused.layout import (
    Gaps,
    Lookups,
    Outputs,
    Rows,
    Sums,
    Tile,
    space_for_gaps,
    working_space,
)
from mixtura._engine.fused.sweep import sweep
from mixtura._engine.fused.vector import TILE
from mixtura._engine.results import Scores
from mixtura._engine.terms import Terms
from mixtura._rows import Block
from mixtura._threads import run_together

_MOST_CHUNKS = 64
THREAD_WORK = 3_000_000  # Multiply-adds that repay waking a thread.
_MOST_SUMS = 1 << 20  # Entries of second moments held for all chunks of a candidate together.


def sums(
    rows: Block,
    tables: Integers,
    terms: Terms,
    centres: Floats,
    lookups: Lookups | None = None,
    rough: bool = False,
) -> tuple[Floats, Floats, Floats]:
    """See `terms.Sums`."""
    if lookups:
        lookups.counts.fill(0)
    return _run(
        rows, tables, terms, centres, outputs_for(rows, terms.constants, ()), lookups, rough
    )


def scores(
    rows: Block,
    tables: Integers,
    terms: Terms,
    wanted: Collection[str],
    lookups: Lookups | None = None,
) -> Scores:
    outputs = outputs_for(rows, terms.constants, wanted)
    if rows.weights is not None:
        rows = rows.kept("unweighted", lambda: rows.unweighted)
    _run(rows, tables, terms, terms.means[:, :0].copy(), outputs, lookups)
    return Scores(**{name: getattr(outputs, name).swapaxes(1, -1) for name in wanted})


def no_outputs() -> Outputs:
    return Outputs(
        np.empty((1, 0, 0)), np.empty((1, 0, 0)), np.empty((1, 0)), np.empty((1, 0), np.int64)
    )


def outputs_for(rows: Block, constants: Floats, wanted: Collection[str]) -> Outputs:
    B, n_states = constants.shape
    n = {name: len(rows) if name in wanted else 0 for name in Outputs._fields}
    return Outputs(
        np.empty((B, n["joint"], n_states)),
        np.empty((B, n["responsibilities"], n_states)),
        np.empty((B, n["log_density"])),
        np.empty((B, n["most_likely"]), np.int64),
    )


def _run(
    rows: Block,
    tables: Integers,
    terms: Terms,
    centres: Floats,
    outputs: Outputs,
    lookups: Lookups | None,
    rough: bool = False,
) -> tuple[Floats, Floats, Floats]:
    (B, K, d), n_states, height = centres.shape, terms.constants.shape[1], terms.whiteners.shape[2]
    work = len(rows) * (30 * n_states + (K * height * d + terms.whiteners[0].size) // 2)
    n_chunks, chunk_rows = chunks(len(rows), 0 if lookups else work, K * height * d)
    n_scalars = n_states + 2 + 2 * terms.degrees.shape[1]
    totals = [np.zeros((B * n_chunks, *shape)) for shape in ([n_scalars], [K, d], [K, height, d])]

    flat, table_steps = rows.kept("flat", lambda: flat_rows(rows, rows.X.dtype))
    W = terms.whiteners
    precisions = as_stack(from_stack(W).gram()) if rows.has_gaps else W
    shared: tuple[Any, ...] = (
        flat,
        tables[:, None] * table_steps,
        terms,
        lookups or Lookups(np.empty((0, 0), np.uint32), *np.empty((2, B, 0, 0))),
        rough,
        precisions,
        centres,
        *totals,
        outputs,
    )
    tickets, shape = (
        np.zeros(1, np.int64),
        (n_states, max(K, terms.degrees.shape[1]), height, d, chunk_rows * rows.has_gaps),
    )
    small = shape[1] * height * d + d * TILE < 1 << 14 and (n_chunks == 1 or not rows.has_gaps)
    space = _kept_space if small else _space
    shared += chunk_rows, tickets
    run_together(
        lambda: sweep(*(shared + space(threading.get_ident(), *shape))),
        min(B * n_chunks, max(B * work // THREAD_WORK, 1)),
    )
    if n_chunks > 1:
        totals = [t.reshape(B, n_chunks, *t.shape[1:]).sum(axis=1) for t in totals]
    scalars, first, second = totals
    return scalars, first, second


def flat_rows(rows: Block, dtype: DTypeLike) -> tuple[Rows, Integers]:
    """The stack as flat memory, and the steps between tables in its cells, weights and labels."""
    X = rows.X.astype(dtype, copy=False)
    size = X.itemsize
    if not X.flags.aligned or any(step < 0 or step % size for step in X.strides):
        X = X.copy()
    steps = np.array(X.strides) // size
    if X.flags.c_contiguous:
        cells = read_only(X.reshape(-1))
    else:
        span = (np.array(X.shape) - 1) @ steps + 1
        cells = np.lib.stride_tricks.as_strided(X, (span,), (size,), writeable=False)
    weights, labels = (
        read_only(np.ascontiguousarray(() if values is None else values, kind).reshape(-1))
        for values, kind in ((rows.weights, np.float64), (rows.labels, np.int32))
    )
    n = len(rows)
    table_steps = [steps[0] * (len(X) > 1), n * (len(weights) > n), n * (len(labels) > n)]
    return Rows(cells, n, int(steps[1]), int(steps[2]), weights, labels), np.array(table_steps)


def chunks(n_rows: int, work: int, n_sums: int) -> tuple[int, int]:
    """The number and size of chunks. They depend on the shape alone, never on the threads."""
    wanted = min(work // THREAD_WORK, _MOST_CHUNKS, max(_MOST_SUMS // (n_sums + 1), 4))
    chunk_rows = max(-(-n_rows // (max(wanted, 1) * TILE)), 1) * TILE
    return max(-(-n_rows // chunk_rows), 1), chunk_rows


def _space(
    thread: int, n_states: int, K: int, height: int, d: int, rows_with_gaps: int
) -> tuple[Tile, Sums, Gaps | None]:
    gaps = space_for_gaps(rows_with_gaps, height, d) if rows_with_gaps else None
    return *working_space(n_states, K, height, d), gaps


# On small tables allocation would cost more than the pass, which leaves its space clean.
_kept_space = functools.lru_cache(maxsize=64)(_space)
