"""The pass of truncated EM, in which a row belongs only to the components in its list.

Vector lanes run over columns, which are padded with zeros to whole registers. Distances have the
precision of the components, and every sum over rows is in float64.
"""

import math
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._engine.fused.compiler import compiled, inlined, stage
from mixtura._engine.fused.expectation import normalise
from mixtura._engine.fused.layout import Rows, Tile
from mixtura._engine.fused.listing import FARTHEST, Lists
from mixtura._engine.fused.vector import (
    LANES,
    STRIP,
    add_to,
    keep_loops_rolled,
    lanes,
    lanes_of,
    store,
    strip,
    strip_of,
    take_ticket,
    total,
    zero_lanes,
    zero_strip,
)

# A smaller responsibility adds to no moment. That moves none by a hundredth of its standard error.
NEGLIGIBLE = 1e-5


class Components(NamedTuple):
    constants: Floats  # (states,)
    means: Floats  # (K, padded d), less the origin.
    whiteners: Floats  # (K × height, padded d): each Wᵀ, or its diagonal.
    centres: Floats  # (K, padded d) in float64: what the moments are about.
    origin: Floats  # (d,)


class Moments(NamedTuple):
    """Of each chunk: see `terms.Sums`. Only the lower triangle of a second moment is whole."""

    scalars: Floats  # (chunks, states + 2)
    first: Floats  # (chunks, K, padded d)
    second: Floats  # (chunks, K × height, padded d)


class Space(NamedTuple):
    """One thread's. Of the tile, `rows` has the cells, and `states` runs over places in a list."""

    tile: Tile
    shifted: Floats  # (STRIP, padded d): the cells less the origin, in the components' precision.
    scalars: Floats  # (room + 3, LANES)


@stage
def _load(rows: Rows, start: int, n: int, origin: Floats, space: Space) -> None:
    cells, shifted = space.tile.rows, space.shifted
    for t in range(STRIP):
        space.tile.weights[0, t] = rows.weights[start + t] if t < n and len(rows.weights) else t < n
    for t in range(n):
        row, own = rows.cells[(start + t) * rows.row_step :], cells[t]
        if rows.column_step == 1:  # Apart, so that it is done a register at a time.
            for j in range(len(origin)):
                own[j] = row[j]
        else:
            for j in range(len(origin)):
                own[j] = row[np.uint64(j * rows.column_step)]
        for j in range(len(origin)):
            shifted[t, j] = own[j] - origin[j]


@inlined
def _distance(x: Floats, t: int, means: Floats, W: Floats, k: int, height: int) -> float:
    """|W (x − μ)|²"""
    squares, long_squares = zero_lanes(x), zero_strip(x)
    n_strips = x.shape[1] // STRIP if height == 1 and x.shape[1] >= 2 * STRIP else 0
    for piece in range(n_strips):
        i = piece * STRIP
        long = strip(W, k, i) * (strip(x, t, i) - strip(means, k, i))
        long_squares += long * long
    for register in range(n_strips * STRIP // LANES, x.shape[1] // LANES if height == 1 else 0):
        i = register * LANES
        y = lanes(W, k, i) * (lanes(x, t, i) - lanes(means, k, i))
        squares += y * y
    for register in range(x.shape[1] // LANES if height > 1 else 0):
        i, y = register * LANES, zero_lanes(x)
        for j in range(min(i + LANES, height)):
            y += lanes(W, k * height + j, i) * (x[t, j] - means[k, j])
        squares += y * y
    return total(squares) + total(long_squares) if n_strips else total(squares)


@stage
def _log_joint(components: Components, lists: Lists, start: int, n: int, space: Space) -> int:
    """Fill the states, with the noise after the longest list. Returns the length of that."""
    keep_loops_rolled()
    constants, means, W, _, _ = components
    states, height, longest = space.tile.states, len(W) // len(means), 0
    for t in range(n):
        longest = max(longest, lists.lengths[start + t])
    for place in range(longest):
        store(states, place, 0, strip_of(-math.inf))
    store(states, longest, 0, strip_of(constants[-1] if len(constants) > len(means) else -math.inf))
    for t in range(n):
        near = lists.components[start + t]
        for place in range(lists.lengths[start + t]):
            k = near[place]
            distance = _distance(space.shifted, t, means, W, k, height)
            states[place, t] = constants[k] - 0.5 * (distance if distance < FARTHEST else FARTHEST)
    return longest


@stage
def _accumulate(
    centres: Floats, lists: Lists, start: int, n: int, tile: Tile, sums: Moments, chunk: int
) -> None:
    """Add γ, γ r and γ r rᵀ, with r = x − centre."""
    keep_loops_rolled()
    counts, first, second = sums.scalars[chunk], sums.first[chunk], sums.second[chunk]
    x, height, n_registers = tile.rows, len(second) // len(first), first.shape[1] // LANES
    for t in range(n):
        near, least = lists.components[start + t], NEGLIGIBLE * tile.weights[0, t]
        for place in range(lists.lengths[start + t]):
            k, gamma = near[place], tile.states[place, t]
            if not gamma > least:
                continue
            counts[k] += gamma
            for register in range(n_registers if height == 1 else 0):
                j = register * LANES
                r = lanes(x, t, j) - lanes(centres, k, j)
                add_to(first, k, j, gamma * r)
                add_to(second, k, j, gamma * r * r)
            for register in range(n_registers if height > 1 else 0):
                j = register * LANES
                weighted = gamma * (lanes(x, t, j) - lanes(centres, k, j))
                add_to(first, k, j, weighted)
                for i in range(j, height):
                    add_to(second, k * height + i, j, weighted * (x[t, i] - centres[k, i]))
        if len(counts) > len(centres) + 2:
            counts[len(centres)] += tile.states[-1, t]


@compiled
def sweep_lists(
    rows: Rows,
    lists: Lists,
    components: Components,
    sums: Moments,
    chunk_rows: int,
    tickets: Integers,
    space: Space,
) -> None:
    """Take chunks until none is left. Threads share all but the last argument."""
    keep_loops_rolled()
    places, columns, cells, states, weights, log_density = space.tile
    while True:
        chunk = take_ticket(tickets)
        if chunk >= len(sums.scalars):
            return
        end = min((chunk + 1) * chunk_rows, rows.n_rows)
        for start in range(chunk * chunk_rows, end, STRIP):
            n = min(STRIP, end - start)
            _load(rows, start, n, components.origin, space)
            n_states = _log_joint(components, lists, start, n, space) + 1
            tile = Tile(places, columns, cells, states[:n_states], weights, log_density)
            for i in range(n_states, n_states + 2):
                store(space.scalars, i, 0, lanes_of(0.0))
            normalise(tile, n, space.scalars)
            sums.scalars[chunk, -2] += total(lanes(space.scalars, n_states, 0))
            sums.scalars[chunk, -1] += total(lanes(space.scalars, n_states + 1, 0))
            _accumulate(components.centres, lists, start, n, tile, sums, chunk)
