"""The pass over rows with measurement errors, by the formulas of `_parts.deconvolution`.

Each row has its own matrix to invert for each component, so the vector lanes run over rows. The
sweep operator (Goodnight 1979) turns the lower triangle of [Σ + E, r; rᵀ, 0] into that of
[−P, u; uᵀ, −Δ²], with r = x − μ. Its pivots give the determinant, and it skips a missing cell.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._covariance.forms import Dense
from mixtura._engine.fused.compiler import compiled, inlined, stage
from mixtura._engine.fused.elementary import log
from mixtura._engine.fused.expectation import load, normalise, rule_out_other_states
from mixtura._engine.fused.layout import PITCH, Outputs, Rows, Tile, aligned, working_space
from mixtura._engine.fused.passes import THREAD_WORK, chunks, flat_rows, outputs_for
from mixtura._engine.fused.sweep import copy_out, note_most_likely, rows_of
from mixtura._engine.fused.vector import (
    LANES,
    STRIP,
    TILE,
    Vector,
    add_to,
    if_less,
    keep_loops_rolled,
    store,
    strip,
    strip_of,
    take_ticket,
)
from mixtura._engine.results import Scores, Totals
from mixtura._equations import TINY_COUNT
from mixtura._parts.deconvolution import true_moments, unless_impossible
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.normal import FARTHEST, LOG_2PI
from mixtura._rows import Block
from mixtura._threads import run_together


class _Parameters(NamedTuple):
    """Of one candidate, or of a batch."""

    log_weights: Floats
    means: Floats
    covariances: Floats
    noise_log_widths: Floats


class _Space(NamedTuple):
    """One thread's."""

    tile: Tile
    errors: Tile  # The same, with the errors as its columns.
    triangles: Floats  # (K × entries, PITCH)
    pivot_column: Floats  # (d + 1, STRIP)
    scalars: Floats  # (states + 2, LANES)
    sums: Floats  # (K × entries, LANES): of γ (u uᵀ − P), and in the last row of γ u.


def expect(rows: Block, model: Model, estimate: Estimate, statistics: bool) -> Totals:
    (normal,), outputs = estimate.parts, outputs_for(rows, estimate.log_weights, ())
    scalars, sums = _run(rows, model, estimate, statistics, outputs)
    N, d = scalars[:, :-2] + TINY_COUNT, rows.X.shape[2]
    log_likelihood = scalars[:, -2] + unless_impossible(normal).sum(axis=1)
    if not statistics:
        return Totals(Statistics(N, ()), log_likelihood, scalars[:, -1])
    (i, j), square = np.tril_indices(d + 1), np.empty((len(N), model.K, d + 1, d + 1))
    square[..., i, j] = square[..., j, i] = sums / N[:, : model.K, None]
    with np.errstate(all="ignore"):
        moments = true_moments(normal, square[..., d, :d], Dense(square[..., :d, :d]))
    return Totals(Statistics(N, (moments,)), log_likelihood, scalars[:, -1])


def scores(rows: Block, model: Model, estimate: Estimate, wanted: Collection[str]) -> Scores:
    outputs = outputs_for(rows, estimate.log_weights, wanted)
    _run(rows.unweighted, model, estimate, False, outputs)
    return Scores(**{name: getattr(outputs, name).swapaxes(1, -1) for name in wanted})


def _run(
    rows: Block, model: Model, estimate: Estimate, statistics: bool, outputs: Outputs
) -> tuple[Floats, Floats]:
    assert rows.errors is not None
    (normal,), (B, n_states), (_, n, d) = estimate.parts, estimate.weights.shape, rows.X.shape
    widths = np.empty((B, 0)) if model.noise is None else model.noise
    arrays = estimate.log_weights, normal.means, normal.covariances.matrices.dense, widths
    parameters = _Parameters(*(np.array(array, order="C") for array in arrays))
    errors = replace(rows, X=rows.errors.reshape(len(rows.errors), n, -1), errors=None)
    (cells, steps), (own, own_steps) = (flat_rows(t, t.X.dtype) for t in (rows, errors))

    work, n_entries = n * model.work, model.K * (d + 1) * (d + 2) // 2
    n_chunks, chunk_rows = chunks(n, work, n_entries)
    scalars = np.zeros((B * n_chunks, n_states + 2))
    sums = np.zeros((B * n_chunks, n_entries * statistics))
    offsets: Integers = model.tables[:, None, None] * np.array([steps, own_steps])
    tickets = np.zeros(1, np.int64)

    def take_jobs() -> None:
        tile = working_space(n_states, 0, 1, d)[0]
        space = _Space(
            tile,
            tile._replace(columns=aligned(errors.X.shape[2], PITCH)),
            aligned(n_entries, PITCH),
            aligned(d + 1, STRIP),
            aligned(n_states + 2, LANES),
            aligned(n_entries, LANES),
        )
        table = cells, own, rows.has_correlated_errors, offsets, chunk_rows
        _sweep(*table, parameters, scalars, sums, outputs, tickets, space)

    run_together(take_jobs, min(B * n_chunks, max(B * work // THREAD_WORK, 1)))
    return (
        scalars.reshape(B, n_chunks, -1).sum(axis=1),
        sums.reshape(B, n_chunks, model.K, -1).sum(axis=1),
    )


@compiled
def _sweep(
    stack: Rows,
    all_errors: Rows,
    correlated: bool,
    offsets: Integers,
    chunk_rows: int,
    batch: _Parameters,
    scalars: Floats,
    sums: Floats,
    outputs: Outputs,
    tickets: Integers,
    space: _Space,
) -> None:
    """Take jobs until none is left. A job is one chunk of rows for one candidate."""
    keep_loops_rolled()
    tile, n_chunks = space.tile, len(scalars) // len(offsets)
    while True:
        job = take_ticket(tickets)
        if job >= len(scalars):
            return
        b, start = job // n_chunks, job % n_chunks * chunk_rows
        rows, errors = rows_of(stack, offsets[b, 0]), rows_of(all_errors, offsets[b, 1])
        own = _Parameters(batch[0][b], batch[1][b], batch[2][b], batch[3][b])
        end = min(start + chunk_rows, stack.n_rows)
        for top in range(start, end, TILE):
            n = min(TILE, end - top)
            for t in range(n):
                tile.places[t] = top + t
            load(rows, tile, n)
            load(errors, space.errors, n)
            _log_joint(own, correlated, space, n)
            if len(rows.labels):
                rule_out_other_states(rows, tile, n)
            copy_out(tile, n, outputs.joint[b])
            note_most_likely(tile, n, outputs.most_likely[b])
            normalise(tile, n, space.scalars)
            copy_out(tile, n, outputs.responsibilities[b])
            for t in range(n if outputs.log_density.shape[1] else 0):
                outputs.log_density[b, top + t] = tile.log_density[0, t]
            if sums.shape[1]:
                _accumulate(own, space, n)
        _collect(space.scalars, scalars[job])
        _collect(space.sums, sums[job])


@inlined
def _place(i: int, j: int) -> int:
    """In a lower triangle, row after row."""
    return i * (i + 1) // 2 + j


@inlined
def _if_seen(cells: Vector, value: Vector) -> Vector:
    return if_less(cells, math.inf, value, 0.0)


@stage
def _log_joint(own: _Parameters, correlated: bool, space: _Space, n: int) -> None:
    keep_loops_rolled()
    tile, (K, d) = space.tile, own.means.shape
    for k in range(len(tile.states)):
        for t in range(0, n, STRIP):
            log_density = strip_of(0.0)
            if k == K:
                for j in range(d):
                    width = strip_of(own.noise_log_widths[j])
                    log_density -= _if_seen(strip(tile.columns, j, t), width)
            elif own.log_weights[k] > -math.inf:
                _fill(own, k, correlated, space, t)
                log_density = _swept(space, k * _place(d + 1, 0), t)
            store(tile.states, k, t, own.log_weights[k] + log_density)


@inlined
def _fill(own: _Parameters, k: int, correlated: bool, space: _Space, t: int) -> None:
    A, errors, d = space.triangles, space.errors.columns, own.means.shape[1]
    first = k * _place(d + 1, 0)
    for i in range(d):
        for j in range(i + 1):
            error = strip_of(0.0)
            if correlated:
                error = strip(errors, i * d + j, t)
            elif i == j:
                error = strip(errors, i, t) * strip(errors, i, t)
            store(A, first + _place(i, j), t, own.covariances[k, i, j] + _if_seen(error, error))
        x = strip(space.tile.columns, i, t)
        store(A, first + _place(d, i), t, _if_seen(x, x - own.means[k, i]))
    store(A, first + _place(d, d), t, strip_of(0.0))


@inlined
def _swept(space: _Space, first: int, t: int) -> Vector:
    """Sweep one component's triangle on each observed cell. Returns log N(x | μ, Σ + E)."""
    A, column, d = space.triangles, space.pivot_column, len(space.tile.columns)
    log_determinant = strip_of(0.0)
    for p in range(d):
        for i in range(d + 1):
            store(column, i, 0, strip(A, first + _place(max(i, p), min(i, p)), t))
        x, pivot = strip(space.tile.columns, p, t), strip(column, p, 0)
        inverse = _if_seen(x, 1.0 / pivot)
        log_determinant += _if_seen(x, if_less(0.0, pivot, log(pivot) + LOG_2PI, FARTHEST))
        for i in range(d + 1):
            factor, row = strip(column, i, 0) * inverse, first + _place(i, 0)
            for j in range(i + 1):
                store(A, row + j, t, strip(A, row + j, t) - factor * strip(column, j, 0))
        for i in range(d + 1):
            store(A, first + _place(max(i, p), min(i, p)), t, strip(column, i, 0) * inverse)
        store(A, first + _place(p, p), t, 0.0 - inverse)
    distance = 0.0 - strip(A, first + _place(d, d), t)
    return -0.5 * (log_determinant + if_less(distance, FARTHEST, distance, FARTHEST))


@stage
def _accumulate(own: _Parameters, space: _Space, n: int) -> None:
    keep_loops_rolled()
    A, (K, d) = space.triangles, own.means.shape
    for k in range(K):
        first = k * _place(d + 1, 0)
        u = first + _place(d, 0)
        for t in range(0, n if own.log_weights[k] > -math.inf else 0, STRIP):
            gamma = strip(space.tile.states, k, t)
            for i in range(d):
                weighted, row = gamma * strip(A, u + i, t), first + _place(i, 0)
                add_to(space.sums, u + i, 0, weighted)
                for j in range(i + 1):
                    excess = weighted * strip(A, u + j, t) + gamma * strip(A, row + j, t)
                    add_to(space.sums, row + j, 0, excess)


@stage
def _collect(by_lane: Floats, totals: Floats) -> None:
    """Add up the lanes, and leave them at zero."""
    keep_loops_rolled()
    for i in range(len(totals)):
        for lane in range(LANES):
            totals[i] += by_lane[i, lane]
            by_lane[i, lane] = 0
