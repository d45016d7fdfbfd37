"""The fused pass: every stage, tile after tile, with no n × K table in between."""

import math

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._engine.fused.accumulation import accumulate, collect
from mixtura._engine.fused.compiler import compiled, stage
from mixtura._engine.fused.expectation import load, log_joint, normalise, rule_out_other_states
from mixtura._engine.fused.gaps import complete, find_runs, order_by_pattern, shift_log_joint
from mixtura._engine.fused.layout import Gaps, Lookups, Outputs, Rows, Sums, Tile
from mixtura._engine.fused.tails import fatten, tabulate, weigh
from mixtura._engine.fused.vector import TILE, keep_loops_rolled, take_ticket
from mixtura._engine.terms import Terms


@compiled
def sweep(
    stack: Rows,
    offsets: Integers,
    batch: Terms,
    lookups: Lookups,
    rough: bool,
    precisions: Floats,
    centres: Floats,
    scalars: Floats,
    first: Floats,
    second: Floats,
    outputs: Outputs,
    chunk_rows: int,
    tickets: Integers,
    tile: Tile,
    sums: Sums,
    gaps: Gaps | None,
) -> None:
    """Take jobs until none is left. Threads share all but the last three arguments.

    A job is one chunk of rows for one candidate, with its own scalars, first and second. With
    lookups there must be one chunk.
    """
    keep_loops_rolled()
    n_chunks = len(scalars) // len(offsets)
    while True:
        job = take_ticket(tickets)
        if job >= len(scalars):
            return
        b, start = job // n_chunks, job % n_chunks * chunk_rows
        rows, n_rows = rows_of(stack, offsets[b]), min(chunk_rows, stack.n_rows - start)
        terms = Terms(batch[0][b], batch[1][b], batch[2][b], batch[3][b], batch[4][b])
        sweep_chunk(
            rows,
            start,
            n_rows,
            terms,
            lookups,
            rough,
            precisions[b],
            centres[b],
            scalars[job],
            first[job],
            second[job],
            outputs,
            b,
            tile,
            sums,
            gaps,
        )


@stage
def rows_of(stack: Rows, offsets: Integers) -> Rows:
    """The table of a stack whose cells, weights and labels start at these places."""
    cells, n_rows, row_step, column_step, weights, labels = stack
    return Rows(
        cells[offsets[0] :],
        n_rows,
        row_step,
        column_step,
        weights[offsets[1] :],
        labels[offsets[2] :],
    )


@stage
def sweep_chunk(
    rows: Rows,
    start: int,
    n_rows: int,
    terms: Terms,
    lookups: Lookups | None,
    rough: bool,
    precisions: Floats,
    centres: Floats,
    scalars: Floats,
    first: Floats,
    second: Floats,
    outputs: Outputs,
    b: int,
    tile: Tile,
    sums: Sums,
    gaps: Gaps | None,
) -> None:
    """Set the scalars (counts, log-likelihood, entropy), add to the moments, and fill outputs[b].

    Without centres no moments are summed, and without degrees the components are Gaussian. When
    `gaps` is None, precisions are not read and the code for missing values is not compiled.
    """
    keep_loops_rolled()
    n_states, n_used, diagonal = len(terms.constants), len(terms.means), second.shape[1] == 1
    while n_used > 1 and terms.constants[n_used - 1] == -math.inf:
        n_used -= 1
    d, K, degrees = len(tile.columns), min(len(centres), n_used), terms.degrees[:n_used]
    tabulate(degrees, d, 0 if gaps is None else d, sums.by_gaps)
    if gaps is not None:
        order_by_pattern(rows, start, n_rows, gaps)

    for top in range(0, n_rows, TILE):
        n = min(TILE, n_rows - top)
        for t in range(n):
            tile.places[t] = start + top + t
            if gaps is not None:
                tile.places[t] = start + gaps.order[top + t]
        load(rows, tile, n)

        # A tile with gaps is completed anew for each component; any other is done at once.
        n_runs = 0
        if gaps is not None:
            n_runs = find_runs(tile, n, gaps)
        width = 1 if n_runs else n_states
        for k in range(0, n_states, width):
            if gaps is not None:
                complete(terms, precisions, tile, gaps, n_runs, k, second[:0])
            log_joint(terms, tile, n, k, k + width)
            for own in range(k, min(k + width, len(degrees))):
                fatten(terms.constants[own], degrees[own], own, n, tile, sums, gaps)
            if gaps is not None:
                shift_log_joint(tile, gaps, k)
        if lookups is not None:
            look_up(lookups.places, lookups.log_densities[b][:n_used], tile, n)
        if len(rows.labels):
            rule_out_other_states(rows, tile, n)

        copy_out(tile, n, outputs.joint[b])
        note_most_likely(tile, n, outputs.most_likely[b])
        normalise(tile, n, sums.scalars)
        copy_out(tile, n, outputs.responsibilities[b])
        for t in range(n if outputs.log_density.shape[1] else 0):
            outputs.log_density[b, tile.places[t]] = tile.log_density[0, t]

        if lookups is not None:
            count(lookups.places, lookups.counts[b][:K], tile, n)
        for k in range(0, K, width):
            if gaps is not None:
                complete(terms, precisions, tile, gaps, n_runs, k, second)
            for own in range(k, min(k + width, len(degrees))):
                weigh(own, n, tile, sums)
            accumulate(tile, centres, diagonal, sums, k, min(k + width, K), rough)

    collect(sums, scalars, first, second, K)


@stage
def look_up(places: Integers, log_densities: Floats, tile: Tile, n: int) -> None:
    """Add the log densities of each row's patterns to its log joint."""
    for p in range(len(places)):
        for t in range(n):
            pattern = places[p, np.uint64(tile.places[t])]
            for k in range(len(log_densities)):
                tile.states[k, t] += log_densities[k, pattern]


@stage
def count(places: Integers, counts: Floats, tile: Tile, n: int) -> None:
    """Add each row's responsibilities to the counts of its patterns."""
    for p in range(len(places)):
        for t in range(n):
            pattern = places[p, np.uint64(tile.places[t])]
            for k in range(len(counts)):
                counts[k, pattern] += tile.states[k, t]


@stage
def copy_out(tile: Tile, n: int, table: Floats) -> None:
    keep_loops_rolled()
    for t in range(n if len(table) else 0):
        row = tile.places[t]
        for k in range(len(tile.states)):
            table[row, k] = tile.states[k, t]


@stage
def note_most_likely(tile: Tile, n: int, most_likely: Integers) -> None:
    keep_loops_rolled()
    for t in range(n if len(most_likely) else 0):
        best, peak = 0, tile.states[0, t]
        for k in range(len(tile.states)):
            best = k if tile.states[k, t] > peak else best
            peak = max(peak, tile.states[k, t])
        most_likely[tile.places[t]] = best
