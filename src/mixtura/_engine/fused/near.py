"""Run the truncated pass: make or find the rows' lists, and share the rows among threads.

A row's list depends only on that row and on the guide, the parameters that it is made under. So a
block may keep its lists or make them again, and how a table is cut into blocks changes nothing.
"""

import numpy as np
from numpy.typing import DTypeLike

from mixtura._arrays import Floats
from mixtura._batch import flat, take
from mixtura._covariance.forms import from_stack
from mixtura._engine.fused.layout import PITCH, Rows, Tile, aligned
from mixtura._engine.fused.listing import ROWS_OF_A_JOB, Lists, fill_lists
from mixtura._engine.fused.passes import chunks, flat_rows
from mixtura._engine.fused.truncated import Components, Moments, Space, sweep_lists
from mixtura._engine.fused.vector import LANES, STRIP
from mixtura._engine.terms import Terms
from mixtura._rows import Block
from mixtura._threads import run_together

# A list has the components within this log joint of the row's best, and at most so many. The last
# of them has a responsibility of 1e-4 or less, which leaves them room to move.
DEPTH, ROOM = 10.0, 24
# Float32 serves while every mean is within so many of its standard deviations of the origin, which
# keeps four digits of each residual, and while no standard deviation nears the end of its range.
_FAR_FOR_FLOAT32, _EXTREME_FOR_FLOAT32 = 1e3, 1e15


def sums(rows: Block, guide: Terms, terms: Terms, centres: Floats) -> tuple[Floats, Floats, Floats]:
    """See `terms.Sums`. There is one candidate, and the rows have no gaps and no labels."""
    cells, _ = rows.stack.kept("flat", lambda: flat_rows(rows.stack, rows.X.dtype))
    kept, key = rows.kept("lists", dict[bytes, Lists]), flat(guide).tobytes()
    if (lists := kept.get(key)) is None:
        kept.clear()
        lists = kept[key] = lists_of(cells, take(guide, 0))

    constants, means, W, *_ = terms = take(terms, 0)
    (K, height, d), (origin, precision) = W.shape, _frame(terms)
    transposed = W.reshape(K, d) if height == 1 else W.mT.reshape(K * d, d)
    components = Components(
        constants,
        _padded(means - origin, precision),
        _padded(transposed, precision),
        _padded(centres[0] if centres.size else means, np.float64),
        origin,
    )
    width = components.means.shape[1]
    n_chunks, chunk_rows = chunks(cells.n_rows, cells.n_rows * ROOM * height * d, 8 * W.size)
    found = Moments(
        np.zeros((n_chunks, len(constants) + 2)),
        aligned(n_chunks * K, width).reshape(n_chunks, K, width),
        aligned(n_chunks * K * height, width).reshape(n_chunks, K * height, width),
    )
    shared = cells, lists, components, found, chunk_rows, np.zeros(1, np.int64)
    run_together(lambda: sweep_lists(*shared, _space(width, precision)), n_chunks)

    scalars, first, second = (values.sum(axis=0, keepdims=True) for values in found)
    second = second[..., :d].reshape(1, K, height, d)
    if height > 1:
        second = np.tril(second) + np.tril(second, -1).mT
    return scalars, first[..., :d], second


def lists_of(rows: Rows, guide: Terms) -> Lists:
    (K, _, d), (origin, precision) = guide.whiteners.shape, _frame(guide)
    means = guide.means - origin
    pulls = from_stack(guide.whiteners).times(means[..., None])[..., 0].astype(precision)
    terms = Terms._make(values.astype(precision) for values in guide._replace(means=means))
    lists = Lists(np.empty((rows.n_rows, ROOM), np.uint16), np.zeros(rows.n_rows, np.uint8))
    shared = rows, origin, terms, pulls, DEPTH, lists, np.zeros(1, np.int64)
    run_together(
        lambda: fill_lists(*shared, aligned(d, STRIP, precision), aligned(K, STRIP, precision)),
        rows.n_rows // ROWS_OF_A_JOB + 1,
    )
    return lists


def _frame(terms: Terms) -> tuple[Floats, DTypeLike]:
    """An origin among the means, and the precision that suffices for distances about it."""
    origin, W = terms.means.mean(axis=0), from_stack(np.abs(terms.whiteners))
    reach = W.times(np.abs(terms.means - origin)[..., None]).max()
    extreme = max(W.values.max(), 1 / W.diagonal.min())
    safe = reach < _FAR_FOR_FLOAT32 and extreme < _EXTREME_FOR_FLOAT32
    return origin, np.float32 if safe else np.float64


def _padded(matrix: Floats, dtype: DTypeLike) -> Floats:
    n, d = matrix.shape
    padded = aligned(n, d + -d % LANES, dtype)
    padded[:, :d] = matrix
    return padded


def _space(width: int, precision: DTypeLike) -> Space:
    tile = Tile(
        places=np.empty(0, np.int64),
        columns=aligned(0, PITCH),
        rows=aligned(STRIP, width),
        states=aligned(ROOM + 1, PITCH),
        weights=aligned(1, PITCH),
        log_density=aligned(1, PITCH),
    )
    return Space(tile, aligned(STRIP, width, precision), aligned(ROOM + 3, LANES))
