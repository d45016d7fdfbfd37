"""The M step's sums on one tile: Σ γ r and Σ γ r rᵀ, with r = x − centre.

With few columns, vector lanes run over rows. With many, or when a component has few of the
tile's rows, they run over columns, and the rows that do not matter are skipped.
"""

import math

from mixtura._arrays import Floats
from mixtura._engine.fused.compiler import inlined, stage
from mixtura._engine.fused.layout import BATCH, PANEL, Sums, Tile
from mixtura._engine.fused.vector import (
    LANES,
    TILE,
    Vector,
    add_to,
    dot,
    if_less,
    keep_loops_rolled,
    lanes,
    lanes_of,
    store,
    total,
)
from mixtura._engine.fused.vector import tile as whole

# A row adds nothing to a component's moments below this γ, in an exact pass and in a rough one.
_NEGLIGIBLE, _ROUGHLY_NEGLIGIBLE = 1e-18, 1e-10
_Four = tuple[Vector, Vector, Vector, Vector]


@inlined
def _slot(d: int, i: int, j: int, diagonal: bool) -> int:
    """Where second moment (i, j ≤ i) starts in by_lane. The d first moments come before."""
    return LANES * (d + (i if diagonal else (i * (i + 1) >> 1) + j))


@inlined
def _four_residuals(columns: Floats, centres: Floats, k: int, j: int, t: int) -> _Four:
    return (
        lanes(columns, j, t) - centres[k, j],
        lanes(columns, j + 1, t) - centres[k, j + 1],
        lanes(columns, j + 2, t) - centres[k, j + 2],
        lanes(columns, j + 3, t) - centres[k, j + 3],
    )


@inlined
def _plus_product(sums: _Four, a: Vector, b: _Four) -> _Four:
    return sums[0] + a * b[0], sums[1] + a * b[1], sums[2] + a * b[2], sums[3] + a * b[3]


@inlined
def _add_four(by_lane: Floats, k: int, slot: int, sums: _Four) -> None:
    add_to(by_lane, k, slot, sums[0])
    add_to(by_lane, k, slot + LANES, sums[1])
    add_to(by_lane, k, slot + 2 * LANES, sums[2])
    add_to(by_lane, k, slot + 3 * LANES, sums[3])


@stage
def _add_squares(tile: Tile, centres: Floats, k: int, by_lane: Floats) -> None:
    """The 4 × 4 squares of second moments that lie wholly below the diagonal."""
    keep_loops_rolled()
    columns, d, zero = tile.columns, len(tile.columns), lanes_of(0.0)
    for i in range(4, d - 3, 4):
        for j in range(0, i, 4):
            s0 = s1 = s2 = s3 = (zero, zero, zero, zero)
            for t in range(0, TILE, LANES):
                gamma = lanes(tile.states, k, t)
                a = _four_residuals(columns, centres, k, i, t)
                b = _four_residuals(columns, centres, k, j, t)
                s0 = _plus_product(s0, gamma * a[0], b)
                s1 = _plus_product(s1, gamma * a[1], b)
                s2 = _plus_product(s2, gamma * a[2], b)
                s3 = _plus_product(s3, gamma * a[3], b)
            _add_four(by_lane, k, _slot(d, i, j, False), s0)
            _add_four(by_lane, k, _slot(d, i + 1, j, False), s1)
            _add_four(by_lane, k, _slot(d, i + 2, j, False), s2)
            _add_four(by_lane, k, _slot(d, i + 3, j, False), s3)


@inlined
def _add_diagonal(tile: Tile, centres: Floats, k: int, by_lane: Floats) -> None:
    columns, d, gamma = tile.columns, len(tile.columns), whole(tile.states, k, 0)
    for i in range(d):
        r = whole(columns, i, 0) - centres[k, i]
        add_to(by_lane, k, i * LANES, gamma * r)
        add_to(by_lane, k, _slot(d, i, i, True), dot(gamma * r, r))


@inlined
def _add_by_lane(tile: Tile, centres: Floats, k: int, by_lane: Floats) -> None:
    columns, d = tile.columns, len(tile.columns)
    for i in range(d):
        r = whole(columns, i, 0) - centres[k, i]
        weighted = whole(tile.states, k, 0) * r
        add_to(by_lane, k, i * LANES, weighted)
        add_to(by_lane, k, _slot(d, i, i, False), dot(weighted, r))
        beyond_squares = i & ~3 if i < d & ~3 else 0
        for j in range(beyond_squares, i):
            r = whole(columns, j, 0) - centres[k, j]
            add_to(by_lane, k, _slot(d, i, j, False), dot(weighted, r))
    if d >= 8:
        _add_squares(tile, centres, k, by_lane)


@inlined
def _add_outer_products(R: Floats, n: int, by_row: Floats, top: int) -> None:
    """Add the lower triangle of R[:n]ᵀ R[:n] from row `top` on, PANEL rows at a time."""
    for panel in range(by_row.shape[1] // PANEL):
        i = max(panel * PANEL, 0)
        for j in range(0, i + PANEL, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = lanes_of(0.0)
            for t in range(n):
                r = lanes(R, t, j)
                s0 += R[t, i] * r
                s1 += R[t, i + 1] * r
                s2 += R[t, i + 2] * r
                s3 += R[t, i + 3] * r
                s4 += R[t, i + 4] * r
                s5 += R[t, i + 5] * r
                s6 += R[t, i + 6] * r
                s7 += R[t, i + 7] * r
            add_to(by_row, top + i, j, s0)
            add_to(by_row, top + i + 1, j, s1)
            add_to(by_row, top + i + 2, j, s2)
            add_to(by_row, top + i + 3, j, s3)
            add_to(by_row, top + i + 4, j, s4)
            add_to(by_row, top + i + 5, j, s5)
            add_to(by_row, top + i + 6, j, s6)
            add_to(by_row, top + i + 7, j, s7)


@stage
def _transpose(tile: Tile) -> None:
    keep_loops_rolled()
    for t in range(TILE):
        for j in range(len(tile.columns)):
            tile.rows[t, j] = tile.columns[j, t]


@stage
def _add_by_row(tile: Tile, centres: Floats, k: int, sums: Sums, negligible: float) -> None:
    keep_loops_rolled()
    padded = sums.by_row.shape[1]
    top = k * (1 + padded)
    for j in range(centres.shape[1]):
        sums.centre[0, j] = centres[k, j]
    n_active = 0
    for t in range(TILE):
        sums.active[n_active] = t
        n_active += tile.states[k, t] > negligible * tile.weights[0, t]

    for start in range(0, n_active, BATCH):
        n = min(BATCH, n_active - start)
        for row in range(n):
            t = sums.active[start + row]
            root = math.sqrt(tile.states[k, t])
            for j in range(0, padded, LANES):
                r = root * (lanes(tile.rows, t, j) - lanes(sums.centre, 0, j))
                store(sums.residuals, row, j, r)
                add_to(sums.by_row, top, j, root * r)
        _add_outer_products(sums.residuals, n, sums.by_row, top + 1)


@stage
def accumulate(
    tile: Tile, centres: Floats, diagonal: bool, sums: Sums, first: int, last: int, rough: bool
) -> None:
    """Add the tile to the moments of the components from first up to last."""
    keep_loops_rolled()
    d, padded = centres.shape[1], sums.by_row.shape[1]
    # Multiply-adds per row that matters, and for a whole tile.
    by_row_cost = padded * (padded + PANEL + 16) // 2
    by_lane_cost = TILE * d * (d + 5) // 2 if sums.by_lane.shape[1] else 2**62
    transposed, negligible = False, _ROUGHLY_NEGLIGIBLE if rough else _NEGLIGIBLE
    for k in range(max(first, 0), last):
        threshold = negligible * whole(tile.weights, 0, 0)
        n_active = total(if_less(threshold, whole(tile.states, k, 0), 1.0, 0.0))
        if n_active == 0:
            continue
        if padded and n_active * by_row_cost < by_lane_cost:
            if not transposed:
                _transpose(tile)
                transposed = True
            _add_by_row(tile, centres, k, sums, negligible)
        elif diagonal:
            _add_diagonal(tile, centres, k, sums.by_lane)
        else:
            _add_by_lane(tile, centres, k, sums.by_lane)


@stage
def collect(sums: Sums, scalars: Floats, first: Floats, second: Floats, K: int) -> None:
    """Add the running sums to a chunk's results, and clear them. K components have moments."""
    keep_loops_rolled()
    _, height, d = second.shape
    diagonal, padded = height == 1, sums.by_row.shape[1]
    for i in range(len(scalars)):
        scalars[i] = total(lanes(sums.scalars, i, 0))
    for k in range(K):
        top = k * (1 + padded)
        for i in range(d):
            if sums.by_lane.shape[1]:
                first[k, i] += total(lanes(sums.by_lane, k, i * LANES))
            if padded:
                first[k, i] += sums.by_row[top, i]
            for j in range(i if diagonal else 0, i + 1):
                moment = second[k, 0 if diagonal else i, j]
                if sums.by_lane.shape[1]:
                    moment += total(lanes(sums.by_lane, k, _slot(d, i, j, diagonal)))
                if padded:
                    moment += sums.by_row[top + 1 + i, j]
                second[k, 0 if diagonal else i, j] = second[k, 0 if diagonal else j, i] = moment
    for running in (sums.scalars, sums.by_lane[:K], sums.by_row[: K * (1 + padded)]):
        for i in range(len(running)):
            for j in range(0, running.shape[1], LANES):
                store(running, i, j, lanes_of(0.0))
