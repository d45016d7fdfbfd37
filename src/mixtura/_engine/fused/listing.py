"""Each row's list of near components: those whose log joint is within a depth of the row's best."""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._engine.fused.compiler import compiled, inlined, stage
from mixtura._engine.fused.expectation import full_distance
from mixtura._engine.fused.layout import Rows
from mixtura._engine.fused.vector import (
    STRIP,
    Vector,
    at_least,
    if_less,
    keep_loops_rolled,
    lowest_bit,
    store,
    strip,
    take_ticket,
    zero_strip,
)
from mixtura._engine.terms import Terms

ROWS_OF_A_JOB = 1024
FARTHEST = 1e30  # Distances are capped here, within the range of float32.
_BISECTIONS, _ALL_LANES = 6, (1 << STRIP) - 1


class Lists(NamedTuple):
    components: Integers  # (n, room)
    lengths: Integers  # (n,)


@inlined
def _note(joint: Floats, constants: Floats, k: int | np.uint64, distance: Vector) -> None:
    store(joint, k, 0, constants[k] - 0.5 * if_less(distance, FARTHEST, distance, FARTHEST))


@stage
def _diagonal_log_joint(terms: Terms, pulls: Floats, columns: Floats, joint: Floats) -> None:
    """With W x − W μ as one multiply-add, for four components at a time. The last may repeat."""
    keep_loops_rolled()
    W, last = terms.whiteners, len(pulls) - 1
    for k in range(0, last + 1, 4):
        a, b, c, e = (
            np.uint64(k),
            np.uint64(min(k + 1, last)),
            np.uint64(min(k + 2, last)),
            np.uint64(min(k + 3, last)),
        )
        sum_a = sum_b = sum_c = sum_e = zero_strip(columns)
        for j in range(len(columns)):
            x = strip(columns, j, 0)
            y_a, y_b = W[a, 0, j] * x - pulls[a, j], W[b, 0, j] * x - pulls[b, j]
            y_c, y_e = W[c, 0, j] * x - pulls[c, j], W[e, 0, j] * x - pulls[e, j]
            sum_a, sum_b = sum_a + y_a * y_a, sum_b + y_b * y_b
            sum_c, sum_e = sum_c + y_c * y_c, sum_e + y_e * y_e
        _note(joint, terms.constants, a, sum_a)
        _note(joint, terms.constants, b, sum_b)
        _note(joint, terms.constants, c, sum_c)
        _note(joint, terms.constants, e, sum_e)


@inlined
def _n_at_least(joint: Floats, bars: Vector) -> Vector:
    n = zero_strip(joint)
    for k in range(len(joint)):
        n += if_less(strip(joint, k, 0), bars, 0.0, 1.0)
    return n


@stage
def _choose(joint: Floats, depth: float, start: int, n: int, lists: Lists) -> None:
    """List what reaches each row's bar, which bisection raises where a list would overflow."""
    keep_loops_rolled()
    peak, room = strip(joint, 0, 0), lists.components.shape[1]
    for k in range(len(joint)):
        peak = if_less(peak, strip(joint, k, 0), strip(joint, k, 0), peak)
    low, full = peak - depth, zero_strip(joint) + (room + 0.5)
    bars = if_less(_n_at_least(joint, low), full, low, peak)
    for _ in range(0 if at_least(low, bars) == _ALL_LANES else _BISECTIONS):
        middle = 0.5 * (low + bars)
        n_listed = _n_at_least(joint, middle)
        low, bars = if_less(n_listed, full, low, middle), if_less(n_listed, full, middle, bars)

    components, lengths = lists
    for k in range(len(joint)):
        entering = at_least(strip(joint, k, 0), bars) & ((1 << n) - 1)
        while entering:
            row, entering = np.uint64(start + lowest_bit(entering)), entering & (entering - 1)
            if lengths[row] < room:  # More may be tied at the peak.
                components[row, lengths[row]] = k
                lengths[row] += 1


@compiled
def fill_lists(
    rows: Rows,
    origin: Floats,
    terms: Terms,
    pulls: Floats,
    depth: float,
    lists: Lists,
    tickets: Integers,
    columns: Floats,
    joint: Floats,
) -> None:
    """Take rows until none is left. The means are less the origin, and `pulls` are W μ.

    Each thread has its own `columns`, (d, STRIP), and `joint`, (K, STRIP), in the terms' precision.
    """
    keep_loops_rolled()
    while True:
        first = take_ticket(tickets) * ROWS_OF_A_JOB
        if first >= rows.n_rows:
            return
        for start in range(first, min(first + ROWS_OF_A_JOB, rows.n_rows), STRIP):
            n = min(STRIP, rows.n_rows - start)
            for t in range(n):
                for j in range(len(origin)):
                    cell = np.uint64((start + t) * rows.row_step + j * rows.column_step)
                    columns[j, t] = rows.cells[cell] - origin[j]
            if terms.whiteners.shape[1] == 1:
                _diagonal_log_joint(terms, pulls, columns, joint)
            else:
                for k in range(len(pulls)):
                    distance = full_distance(columns, 0, terms.means, terms.whiteners, k)
                    _note(joint, terms.constants, k, distance)
            _choose(joint, depth, start, n, lists)
