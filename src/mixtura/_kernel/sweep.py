"""The fused pass: every stage, tile after tile, with no n × K table in between."""

from mixtura._arrays import Floats, Integers, Stack
from mixtura._kernel.accumulation import accumulate, collect
from mixtura._kernel.compiler import compiled, stage
from mixtura._kernel.expectation import load, log_joint, normalise, rule_out_other_states
from mixtura._kernel.gaps import complete, find_runs, order_by_pattern, shift_log_joint
from mixtura._kernel.layout import Gaps, Rows, Scores, Sums, Terms, Tile
from mixtura._kernel.vector import TILE, keep_loops_rolled, take_ticket


@compiled
def sweep(
    rows: Rows,
    terms: Terms,
    precisions: Stack,
    centres: Floats,
    scalars: Floats,
    first: Floats,
    second: Floats,
    scores: Scores,
    chunk_rows: int,
    tickets: Integers,
    tile: Tile,
    sums: Sums,
    gaps: Gaps | None,
) -> None:
    """Take chunks of rows until none is left. Threads share all but the last three arguments.

    Chunk c adds to scalars[c] (counts, log-likelihood, entropy), first[c] and second[c].
    Without centres no moments are summed. When `gaps` is None, precisions are not read and
    the code for missing values is not compiled.
    """
    keep_loops_rolled()
    n_states, K, diagonal = len(terms.constants), len(centres), second.shape[2] == 1
    while True:
        chunk = take_ticket(tickets)
        if chunk >= len(scalars):
            return
        start = chunk * chunk_rows
        n_rows = min(chunk_rows, rows.n_rows - start)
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
                    complete(terms, precisions, tile, gaps, n_runs, k, second[chunk][:0])
                log_joint(terms, tile, n, k, k + width)
                if gaps is not None:
                    shift_log_joint(tile, gaps, k)
            if len(rows.labels):
                rule_out_other_states(rows, tile, n)

            _copy_out(tile, n, scores.joint)
            _note_most_likely(tile, n, scores.most_likely)
            normalise(tile, n, sums.scalars)
            _copy_out(tile, n, scores.responsibilities)
            for t in range(n if len(scores.log_density) else 0):
                scores.log_density[tile.places[t]] = tile.log_density[0, t]

            for k in range(0, K, width):
                if gaps is not None:
                    complete(terms, precisions, tile, gaps, n_runs, k, second[chunk])
                accumulate(tile, centres, diagonal, sums, k, min(k + width, K))

        collect(sums, scalars[chunk], first[chunk], second[chunk])


@stage
def _copy_out(tile: Tile, n: int, table: Floats) -> None:
    keep_loops_rolled()
    for t in range(n if len(table) else 0):
        row = tile.places[t]
        for k in range(len(tile.states)):
            table[row, k] = tile.states[k, t]


@stage
def _note_most_likely(tile: Tile, n: int, most_likely: Integers) -> None:
    keep_loops_rolled()
    for t in range(n if len(most_likely) else 0):
        best, peak = 0, tile.states[0, t]
        for k in range(len(tile.states)):
            best = k if tile.states[k, t] > peak else best
            peak = max(peak, tile.states[k, t])
        most_likely[tile.places[t]] = best
