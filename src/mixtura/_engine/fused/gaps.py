"""Missing values in a tile, by the formulas of `_parts.gaps`.

The stages for complete rows serve here too, and rows of one pattern share its covariance.
"""

import math

import numpy as np

from mixtura._arrays import Floats
from mixtura._engine.fused.compiler import inlined, stage
from mixtura._engine.fused.layout import BUCKETS, Gaps, Rows, Tile
from mixtura._engine.fused.vector import (
    LANES,
    STRIP,
    TILE,
    if_less,
    keep_loops_rolled,
    lanes,
    lanes_of,
    store,
    strip,
    strip_of,
)
from mixtura._engine.terms import Terms
from mixtura._parts.normal import LOG_2PI


@stage
def order_by_pattern(rows: Rows, start: int, n: int, gaps: Gaps) -> None:
    """Put the n rows from `start` on in an order that groups equal patterns: a counting sort."""
    keep_loops_rolled()
    keys, places = gaps.keys, gaps.places
    for key in range(len(places)):
        places[key] = 0
    for t in range(n):
        key = 0
        for j in range(gaps.columns.shape[1]):
            cell = rows.cells[np.uint64((start + t) * rows.row_step + j * rows.column_step)]
            key = 2 * key + (key >> 48) + math.isnan(cell)
        keys[t] = np.uint64(key) % np.uint64(BUCKETS)
        places[keys[t] + 1] += 1
    for key in range(BUCKETS):
        places[key + 1] += places[key]
    for t in range(n):
        gaps.order[places[keys[t]]] = t
        places[keys[t]] += 1


@stage
def find_runs(tile: Tile, n: int, gaps: Gaps) -> int:
    """Fill in the runs that have gaps, and return how many there are."""
    keep_loops_rolled()
    columns, changes = tile.columns, gaps.changes
    d = len(columns)
    for t in range(0, TILE, STRIP):
        count = change = strip_of(0.0)
        for j in range(d):
            gap = if_less(strip(columns, j, t), math.inf, 0.0, 1.0)
            step = gap - if_less(strip(columns, j, t + 1), math.inf, 0.0, 1.0)
            count += gap
            change += step * step
        store(changes, 0, t, count)
        store(changes, 1, t + 1, change)
    changes[1, 0] = 1

    n_runs = 0
    for t in range(n):
        n_missing = int(changes[0, t])
        if n_missing and changes[1, t]:
            missing, observed = 0, n_missing
            for j in range(d):
                is_gap = math.isnan(columns[j, t])
                gaps.columns[n_runs, missing if is_gap else observed] = j
                missing += is_gap
                observed += not is_gap
            gaps.bounds[n_runs, 0], gaps.bounds[n_runs, 2] = t, n_missing
            n_runs += 1
        if n_missing:
            gaps.bounds[n_runs - 1, 1] = t + 1
    return n_runs


@inlined
def _conditional_covariance(precisions: Floats, k: int, gaps: Gaps, run: int) -> float:
    """Set gaps.covariance to C by Gauss–Jordan elimination, and return log |C|."""
    C, order, m = gaps.covariance, gaps.columns, gaps.bounds[run, 2]
    height = m if precisions.shape[1] > 1 else 0
    for a in range(height):
        for b in range(m):
            C[a, b] = precisions[k, order[run, a], order[run, b]]
    log_determinant, product = 0.0, 1.0
    for a in range(m):
        if height:
            variance = 1 / C[a, a]
            C[a, a] = 1
            for b in range(m):
                C[a, b] *= variance
            for other in range(m):
                if other != a:
                    factor, C[other, a] = C[other, a], 0
                    for b in range(m):
                        C[other, b] -= factor * C[a, b]
        else:
            variance = C[0, a] = 1 / precisions[k, 0, order[run, a]]
        if not 1e-150 < product * variance < 1e150:  # Take logarithms only when we must.
            log_determinant, product = log_determinant + math.log(product), 1.0
        product *= variance
    return log_determinant + math.log(product)


@inlined
def _fill(tile: Tile, means: Floats, precisions: Floats, k: int, gaps: Gaps, run: int) -> None:
    """Write the conditional means into the run's gaps."""
    columns, order = tile.columns, gaps.columns
    start, stop, m = gaps.bounds[run, 0], gaps.bounds[run, 1], gaps.bounds[run, 2]
    coupled = m if precisions.shape[1] > 1 else 0
    for t in range(start, stop, LANES):
        for a in range(coupled):
            i, pull = order[run, a], lanes_of(0.0)
            for b in range(m, len(columns)):
                j = order[run, b]
                pull += precisions[k, i, j] * (lanes(columns, j, t) - means[k, j])
            store(gaps.pull, a, 0, pull)
        for a in range(m):
            i = order[run, a]
            value = lanes_of(means[k, i])
            for b in range(coupled):
                value -= gaps.covariance[a, b] * lanes(gaps.pull, b, 0)
            lane = lanes(gaps.lane_numbers, 0, 0)
            store(columns, i, t, if_less(lane, float(stop) - t, value, lanes(columns, i, t)))


@stage
def complete(
    terms: Terms, precisions: Floats, tile: Tile, gaps: Gaps, n_runs: int, k: int, second: Floats
) -> None:
    """Fill the tile's gaps as state k expects them, and set gaps.shifts.

    Once the responsibilities are known, pass the second moments: γ C is added to them.
    """
    keep_loops_rolled()
    order = gaps.columns
    for t in range(0, TILE, STRIP):
        store(gaps.shifts, 0, t, strip_of(0.0))
    for run in range(n_runs):
        start, stop, m = gaps.bounds[run, 0], gaps.bounds[run, 1], gaps.bounds[run, 2]
        shift = 0.0
        if k == len(terms.means):
            for a in range(m):
                shift += terms.noise_log_widths[order[run, a]]
        else:
            shift = 0.5 * (m * LOG_2PI + _conditional_covariance(precisions, k, gaps, run))
            _fill(tile, terms.means, precisions, k, gaps, run)
        if len(second):
            _add_uncertainty(tile, gaps, run, k, second)
        else:
            for t in range(start, stop):
                gaps.shifts[0, t] = shift


@inlined
def _add_uncertainty(tile: Tile, gaps: Gaps, run: int, k: int, second: Floats) -> None:
    C, order = gaps.covariance, gaps.columns
    start, stop, m = gaps.bounds[run, 0], gaps.bounds[run, 1], gaps.bounds[run, 2]
    count = 0.0
    for t in range(start, stop):
        count += tile.states[k, t]
    for a in range(m):
        i = order[run, a]
        second[k, min(np.int64(i), second.shape[1] - 1), i] += count * C[min(a, len(C) - 1), a]
        for b in range(a if len(C) > 1 and second.shape[1] > 1 else 0):
            second[k, i, order[run, b]] += count * C[a, b]


@stage
def shift_log_joint(tile: Tile, gaps: Gaps, k: int) -> None:
    """Make state k's density that of the observed columns alone."""
    for t in range(0, TILE, STRIP):
        store(tile.states, k, t, strip(tile.states, k, t) + strip(gaps.shifts, 0, t))
