"""Run the compiled pass over a table: cut it into chunks, and share them among threads."""

import functools
import threading

import numpy as np

from mixtura._arrays import Floats, Stack
from mixtura._kernel.layout import (
    Gaps,
    Rows,
    Scores,
    Sums,
    Terms,
    Tile,
    space_for_gaps,
    working_space,
)
from mixtura._kernel.sweep import sweep
from mixtura._kernel.threads import run_together
from mixtura._kernel.vector import TILE

NO_SCORES = Scores(np.empty((0, 0)), np.empty((0, 0)), np.empty(0), np.empty(0, np.int64))

_MOST_CHUNKS = 64
_CHUNK_WORK = 6_000_000  # Multiply-adds that repay waking a thread.
_MOST_SUMS = 1 << 20  # Entries of second moments held for all chunks together.


def run_pass(
    rows: Rows, has_gaps: bool, terms: Terms, centres: Floats, height: int, scores: Scores
) -> tuple[Floats, Floats, Stack]:
    """Fill the scores; return the scalars (counts, log-likelihood, entropy) and the moments."""
    (K, d), n_states = centres.shape, len(terms.constants)
    n_chunks, chunk_rows = _chunks(rows.n_rows, n_states, K * height * d, terms.whiteners.size)
    scalars = np.zeros((n_chunks, n_states + 2))
    first, second = np.zeros((n_chunks, K, d)), np.zeros((n_chunks, K, height, d))
    precisions = precisions_of(terms.whiteners) if has_gaps else terms.whiteners
    shared = rows, terms, precisions, centres, scalars, first, second, scores, chunk_rows
    tickets = np.zeros(1, np.int64)
    shape = n_states, K, height, d, chunk_rows * has_gaps, precisions.shape[1]

    if n_chunks == 1 and second.size + d * TILE < 1 << 14:
        sweep(*shared, tickets, *_kept_space(threading.get_ident(), *shape))
        return scalars[0], first[0], second[0]
    run_together(lambda: sweep(*shared, tickets, *_space(*shape)), n_chunks)
    return scalars.sum(axis=0), first.sum(axis=0), second.sum(axis=0)


def precisions_of(whiteners: Stack) -> Stack:
    """Λ = Wᵀ W."""
    return whiteners**2 if whiteners.shape[1] == 1 else whiteners.mT @ whiteners


@functools.lru_cache(maxsize=256)
def _chunks(n_rows: int, n_states: int, n_sums: int, n_terms: int) -> tuple[int, int]:
    """The number and size of chunks. They depend on the shape alone, never on the threads."""
    work = n_rows * (30 * n_states + (n_sums + n_terms) // 2)
    wanted = min(work // _CHUNK_WORK, _MOST_CHUNKS, max(_MOST_SUMS // (n_sums + 1), 4))
    chunk_rows = max(-(-n_rows // (max(wanted, 1) * TILE)), 1) * TILE
    return max(-(-n_rows // chunk_rows), 1), chunk_rows


def _space(
    n_states: int, K: int, height: int, d: int, rows_with_gaps: int, precision_height: int
) -> tuple[Tile, Sums, Gaps | None]:
    gaps = space_for_gaps(rows_with_gaps, precision_height, d) if rows_with_gaps else None
    return *working_space(n_states, K, height, d), gaps


@functools.lru_cache(maxsize=64)
def _kept_space(thread: int, *shape: int) -> tuple[Tile, Sums, Gaps | None]:
    """On small tables allocation would cost more than the pass, which leaves its space clean."""
    return _space(*shape)
