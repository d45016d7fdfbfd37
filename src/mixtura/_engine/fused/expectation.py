"""The E step on one tile: load, distances, normalise."""

import math

import numpy as np

from mixtura._arrays import Floats
from mixtura._engine.fused.compiler import inlined, stage
from mixtura._engine.fused.elementary import LOWEST_EXPONENT, exp, log
from mixtura._engine.fused.layout import Rows, Tile
from mixtura._engine.fused.vector import (
    STRIP,
    TILE,
    Vector,
    add_to,
    if_less,
    keep_loops_rolled,
    store,
    strip,
    strip_of,
    zero_strip,
)
from mixtura._engine.terms import Terms
from mixtura._parts.normal import FARTHEST


@stage
def load(rows: Rows, tile: Tile, n: int) -> None:
    """Copy the n rows named in tile.places, as float64."""
    keep_loops_rolled()
    cells, columns, d = rows.cells, tile.columns, len(tile.columns)
    for t in range(n):
        start = tile.places[t] * rows.row_step
        for j in range(d):
            columns[j, t] = cells[np.uint64(start + j * rows.column_step)]
    for t in range(0, TILE, STRIP):
        store(tile.weights, 0, t, strip_of(1.0))
    for t in range(0 if len(rows.weights) else max(n, 0), TILE):
        tile.weights[0, t] = rows.weights[tile.places[t]] if t < n else 0
        if tile.weights[0, t] == 0:  # A masked row may hold anything, and 0 × ∞ is NaN.
            for j in range(d):
                columns[j, t] = 0


@inlined
def _diagonal_distance(columns: Floats, t: int, means: Floats, W: Floats, k: int) -> Vector:
    distance = strip_of(0.0)
    for j in range(len(columns)):
        y = W[k, 0, j] * (strip(columns, j, t) - means[k, j])
        distance += y * y
    return distance


@inlined
def full_distance(columns: Floats, t: int, means: Floats, W: Floats, k: int) -> Vector:
    """|W (x − μ)|², four rows of the triangle at a time once the short odd ones are done."""
    d = len(columns)
    distance = zero_strip(columns)
    for i in range(d & 3):
        y = zero_strip(columns)
        for j in range(i + 1):
            y += W[k, i, j] * (strip(columns, j, t) - means[k, j])
        distance += y * y
    for block in range(d >> 2):
        i = (d & 3) + 4 * block
        y0 = y1 = y2 = y3 = zero_strip(columns)
        for j in range(i + 1):
            r = strip(columns, j, t) - means[k, j]
            y0 += W[k, i, j] * r
            y1 += W[k, i + 1, j] * r
            y2 += W[k, i + 2, j] * r
            y3 += W[k, i + 3, j] * r
        r = strip(columns, i + 1, t) - means[k, i + 1]
        y1 += W[k, i + 1, i + 1] * r
        y2 += W[k, i + 2, i + 1] * r
        y3 += W[k, i + 3, i + 1] * r
        r = strip(columns, i + 2, t) - means[k, i + 2]
        y2 += W[k, i + 2, i + 2] * r
        y3 += W[k, i + 3, i + 2] * r
        y3 += W[k, i + 3, i + 3] * (strip(columns, i + 3, t) - means[k, i + 3])
        distance = distance + y0 * y0 + y1 * y1 + y2 * y2 + y3 * y3
    return distance


@stage
def log_joint(terms: Terms, tile: Tile, n: int, first: int, last: int) -> None:
    """states[k] = log p(x, z_k = 1) for the states from first up to last."""
    columns, means, W = tile.columns, terms.means, terms.whiteners
    for k in range(max(first, 0), last):  # The max spares each index a test of its sign.
        for t in range(0, n, STRIP):
            if k == len(means) or terms.constants[k] == -math.inf:
                distance = strip_of(0.0)  # Noise, or a place that the candidate leaves unused.
            elif W.shape[1] == 1:
                distance = _diagonal_distance(columns, t, means, W, k)
            else:
                distance = full_distance(columns, t, means, W, k)
            distance = if_less(distance, FARTHEST, distance, FARTHEST)
            store(tile.states, k, t, terms.constants[k] - 0.5 * distance)


@stage
def rule_out_other_states(rows: Rows, tile: Tile, n: int) -> None:
    """A labelled row can have come from its own component only."""
    keep_loops_rolled()
    for t in range(n):
        label = rows.labels[tile.places[t]]
        if label >= 0:
            for k in range(len(tile.states)):
                if k != label:
                    tile.states[k, t] = -math.inf


@stage
def normalise(tile: Tile, n: int, scalars: Floats) -> None:
    """Turn the log joint into weighted responsibilities; add up counts, likelihood and entropy."""
    states = tile.states
    n_states = len(states)
    for t in range(0, n, STRIP):
        peak = strip_of(-FARTHEST)
        for k in range(n_states):
            joint = strip(states, k, t)
            peak = if_less(peak, joint, joint, peak)

        mass, surprise = strip_of(1e-300), strip_of(0.0)
        for k in range(n_states):
            below = strip(states, k, t) - peak
            below = if_less(LOWEST_EXPONENT, below, below, LOWEST_EXPONENT)
            odds = exp(below)
            store(states, k, t, odds)
            mass += odds
            surprise -= odds * below

        weight, log_mass = strip(tile.weights, 0, t), log(mass)
        share = weight / mass
        for k in range(n_states):
            responsibility = strip(states, k, t) * share
            store(states, k, t, responsibility)
            add_to(scalars, k, 0, responsibility)
        store(tile.log_density, 0, t, peak + log_mass)
        add_to(scalars, n_states, 0, weight * (peak + log_mass))
        add_to(scalars, n_states + 1, 0, weight * log_mass + share * surprise)

    for t in range((n + STRIP - 1) // STRIP * STRIP, TILE, STRIP):
        for k in range(n_states):
            store(states, k, t, strip_of(0.0))
