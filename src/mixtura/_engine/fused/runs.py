"""Whole runs of EM in one call: `_em.loop` and `_em.run` in compiled form, for small tables.

There an iteration takes microseconds, and the interpreter would take a hundred times as long.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._engine.fused.compiler import compiled, inlined, stage
from mixtura._engine.fused.layout import Gaps, Outputs, Rows, Sums, Tile
from mixtura._engine.fused.leaps import Memory, propose
from mixtura._engine.fused.matrices import assign, clear, inner_products
from mixtura._engine.fused.maximisation import Constraints, Covariances, Scratch, maximise
from mixtura._engine.fused.sweep import rows_of, sweep_chunk
from mixtura._engine.fused.tails import likeliest_shape
from mixtura._engine.fused.vector import keep_loops_rolled, take_ticket
from mixtura._engine.terms import FAR, Terms
from mixtura._equations import TINY_COUNT
from mixtura._parts.normal import LEAST_DEGREES, LOG_2PI, MOST_DEGREES

# Numba compiles a function anew for each literal that it is called with, but not for these.
_whole: Callable[[int], int] = np.int64  # type: ignore[assignment]


class Batch(NamedTuple):
    """The settings of each candidate."""

    offsets: Integers  # (B, 3): see `rows_of`.
    sizes: Integers
    noise: Floats  # (B, d), or (B, 0) without noise.
    rules: Flags
    floors: Floats
    tolerances: Floats
    rivals: Floats
    creeps: Floats


class Settings(NamedTuple):
    ridge: float
    cycles: int
    given: bool  # Whether the runs start from the parameters, and not from statistics.
    monotone: bool
    rough: bool
    max_iter: int
    plain_iterations: int
    radius: float
    span: int  # The iterations over which a run must gain its `creeps`.
    before: float  # For scikit-learn's stopping rule; NaN for our own.


class Steps(NamedTuple):
    """The arrays of a `Step`. On entry they hold the starts, and on return the ends.

    Statistics are flat, with room for all K components. The first is where the parameters came
    from, and the second what the E step found.
    """

    statistics: Floats  # (B, 2, statistics)
    weights: Floats
    means: Floats
    matrices: Floats
    whiteners: Floats
    log_determinants: Floats
    n_raised: Integers
    degrees: Floats  # (B, K), or (B, 0) for Gaussians.
    totals: Floats  # (B, 2): the log-likelihood and the entropy.


class Record(NamedTuple):
    history: Floats  # (B, max_iter + 1)
    n_iter: Integers
    converged: Flags


class Space(NamedTuple):
    """One thread's, beside that of the pass."""

    steps: Steps  # Two: the current one and the trial, for just the components in use.
    constants: Floats
    precisions: Floats
    centres: Floats
    scalars: Floats
    first: Floats
    second: Floats
    recent: Floats
    memory: Memory
    scratch: Scratch
    nothing: Outputs


@inlined
def _covariances(steps: Steps, b: int) -> Covariances:
    return Covariances(
        steps.matrices[b], steps.whiteners[b], steps.log_determinants[b], steps.n_raised[b]
    )


@inlined
def _m_step(
    steps: Steps,
    new: int,
    K: int,
    n_states: int,
    constraints: Constraints,
    warm: bool,
    scratch: Scratch,
) -> None:
    """Set step `new` from its first statistics. The other step is the previous one."""
    keep_loops_rolled()
    (height, d), statistics, total = steps.matrices.shape[2:], steps.statistics[new, 0], 0.0
    for k in range(n_states):
        total += statistics[k]
    for k in range(n_states):
        steps.weights[new, k] = statistics[k] / total
    tails = n_states + K * d * (1 + height)  # Where the averages of u start, and then of its gap.
    n_tailed, n_rows, alpha, gap = min(K, steps.degrees.shape[1]), 0.0, 0.0, 0.0
    for k in range(n_tailed):
        n_rows += statistics[k]
        alpha += statistics[k] * statistics[tails + k]
        gap += statistics[k] * statistics[tails + K + k]
    if n_tailed:
        alpha /= n_rows
        gap = gap / n_rows - (alpha - math.log(alpha) - 1)
        nu = 2 * likeliest_shape(gap, LEAST_DEGREES / 2, MOST_DEGREES / 2)
        for k in range(K):
            steps.degrees[new, k] = nu
    for k in range(K):
        scale = statistics[tails + k] / alpha if n_tailed else 1.0
        for j in range(d):
            steps.means[new, k, j] = statistics[n_states + k * d + j]
            for i in range(height):
                steps.matrices[new, k, i, j] = (
                    scale * statistics[n_states + (K + k * height + i) * d + j]
                )
    maximise(
        statistics[:K],
        constraints,
        _covariances(steps, 1 - new),
        warm,
        _covariances(steps, new),
        scratch,
    )


@inlined
def _central(space: Space, K: int, n_states: int, found: Floats) -> bool:
    """The statistics from the sums, whose centres move to the means. Says whether that was far."""
    keep_loops_rolled()
    (height, d), largest, jumped = space.second.shape[1:], 0.0, False
    for k in range(n_states):
        found[k] = space.scalars[k] + TINY_COUNT
        largest = max(largest, found[k])
    for k in range(K):
        scatter, size = n_states + (K + k * height) * d, found[k]
        if space.steps.degrees.shape[1]:
            at, tails = n_states + 2 + 2 * k, n_states + K * d * (1 + height)
            size = space.scalars[at] + TINY_COUNT
            found[tails + k] = size / found[k]
            found[tails + K + k] = (size - space.scalars[at + 1]) / found[k] - 1
        for j in range(d):
            shift = space.first[k, j] / size
            space.centres[k, j] = found[n_states + k * d + j] = mean = space.centres[k, j] + shift
            for i in range(height):
                other = space.first[k, i if height > 1 else j]
                found[scatter + i * d + j] = (space.second[k, i, j] - other * shift) / size
            if height == 1:
                found[scatter + j] = max(found[scatter + j], (2.0**-53 * mean) ** 2)
            variance = found[scatter + (j * d if height > 1 else 0) + j]
            jumped |= shift * shift > FAR * FAR * variance and found[k] > 1e-9 * largest
    return jumped


@inlined
def _e_step(
    rows: Rows,
    noise: Floats,
    at: int,
    K: int,
    rough: bool,
    space: Space,
    tile: Tile,
    sums: Sums,
    gaps: Gaps | None,
) -> float:
    """Set the second statistics and the totals of step `at`, and return its log-likelihood."""
    keep_loops_rolled()
    steps, n_states, d, check = space.steps, len(tile.states), len(tile.columns), 0.0
    for k in range(n_states):
        log_volume = (steps.log_determinants[at, k] + d * LOG_2PI) / 2 if k < K else 0.0
        for j in range(0 if k < K else d):
            log_volume += noise[j]
        space.constants[k], check = math.log(steps.weights[at, k]) - log_volume, check + log_volume
    if math.isnan(check):
        steps.totals[at, 0] = math.nan
        return math.nan
    for k in range(K):
        if gaps is not None:
            inner_products(steps.whiteners[at, k], steps.whiteners[at, k], space.precisions[k])
    assign(space.centres[:K], 1.0, steps.means[at])

    terms = Terms(
        space.constants[:n_states],
        steps.means[at][:K],
        steps.whiteners[at],
        noise,
        steps.degrees[at][:K],
    )
    scalars, first, second = space.scalars, space.first[:K], space.second[:K]
    for _ in range(2):
        for k in range(K):
            clear(second[k])
        clear(first)
        sweep_chunk(
            rows,
            _whole(0),
            rows.n_rows,
            terms,
            None,
            rough,
            space.precisions,
            space.centres[:K],
            scalars,
            first,
            second,
            space.nothing,
            _whole(0),
            tile,
            sums,
            gaps,
        )
        if not _central(space, K, n_states, steps.statistics[at, 1]):
            break
    steps.totals[at, 0], steps.totals[at, 1] = scalars[n_states], scalars[n_states + 1]
    return scalars[n_states]


@stage
def _copy(
    source: Steps, b: int, K_source: int, target: Steps, c: int, K_target: int, n_noise: int
) -> None:
    """From one step to another with more or less room. Unused places mirror the first."""
    keep_loops_rolled()
    (height, d), old, new = source.matrices.shape[2:], source.statistics[b], target.statistics[c]
    for k in range(K_target + n_noise):
        own, used = (
            (K_source if k == K_target else k if k < K_source else 0),
            k < K_source or k == K_target,
        )
        target.weights[c, k] = source.weights[b, own] * used
        new[0, k], new[1, k] = old[0, own] * used, old[1, own] * used + TINY_COUNT * (not used)
        if k == K_target:
            break
        target.log_determinants[c, k], target.n_raised[c, k] = (
            source.log_determinants[b, own],
            source.n_raised[b, own],
        )
        assign(target.matrices[c, k], 1.0, source.matrices[b, own])
        assign(target.whiteners[c, k], 1.0, source.whiteners[b, own])
        for j in range(d):
            target.means[c, k, j] = source.means[b, own, j]
        for i in range((1 + height) * d):
            to = K_target + n_noise + i + (k if i < d else K_target - 1 + k * height) * d
            at = K_source + n_noise + i + (own if i < d else K_source - 1 + own * height) * d
            new[0, to], new[1, to] = old[0, at], old[1, at]
        for i in range(2 if source.degrees.shape[1] else 0):
            to = K_target * (1 + i + (1 + height) * d) + n_noise + k
            at = K_source * (1 + i + (1 + height) * d) + n_noise + own
            new[0, to], new[1, to] = old[0, at], old[1, at]
            target.degrees[c, k] = source.degrees[b, own]
    target.totals[c, 0], target.totals[c, 1] = source.totals[b, 0], source.totals[b, 1]


@stage
def _gain_left(recent: Floats, before: float) -> float:
    """`Stop.left`, or `StopOnChange.left` if `before` is a number."""
    if not math.isnan(before):
        return abs(recent[3] - (before if math.isnan(recent[2]) else recent[2]))
    late, early, by_last = (
        abs(recent[4] - recent[2]),
        abs(recent[2] - recent[0]),
        1000 * abs(recent[4] - recent[3]),
    )
    return min(late * early / (early - late), by_last) if late < early else by_last


@compiled
def run_each(
    stack: Rows,
    batch: Batch,
    settings: Settings,
    ends: Steps,
    record: Record,
    tickets: Integers,
    space: Space,
    whole_tile: Tile,
    sums: Sums,
    gaps: Gaps | None,
) -> None:
    """Take candidates until none is left. Threads share all but the last four arguments."""
    keep_loops_rolled()
    steps, recent, n_noise = space.steps, space.recent, min(batch.noise.shape[1], 1)
    room, height, d = ends.matrices.shape[1:]
    while True:
        b = take_ticket(tickets)
        if b >= len(batch.sizes):
            return
        K, rows, noise, floor = (
            batch.sizes[b],
            rows_of(stack, batch.offsets[b]),
            batch.noise[b],
            batch.floors[b],
        )
        n_states, constraints = (
            K + n_noise,
            Constraints(batch.rules[b], floor, settings.ridge, settings.cycles),
        )
        places, columns, cells, states, weights, log_density = whole_tile
        tile = Tile(places, columns, cells, states[:n_states], weights, log_density)

        at, n_pairs, objective, converged, iteration = _whole(1), _whole(-1), math.nan, False, 0
        _copy(ends, b, room, steps, 1 - at, K, n_noise)
        for i in range(5):
            recent[i] = math.nan
        for iteration in range(settings.max_iter + 1):
            new, leaps = 1 - at, False
            origin, found, proposal = (
                steps.statistics[at, 0],
                steps.statistics[at, 1],
                steps.statistics[new, 0],
            )
            has_origin = iteration > settings.given
            if iteration > settings.plain_iterations and has_origin:
                shape = n_states, K, height, d, min(K, ends.degrees.shape[1])
                leaps = propose(
                    origin, found, shape, floor, space.memory, n_pairs, settings.radius, proposal
                )
                n_pairs += 1
            for i in range(len(found) if iteration and not leaps else 0):
                proposal[i] = found[i]
            if iteration or not settings.given:
                _m_step(steps, new, K, n_states, constraints, iteration > 0, space.scratch)
            trial = _e_step(rows, noise, new, K, settings.rough, space, tile, sums, gaps)

            error = 1e-13 * abs(objective)
            refused = leaps and not trial - objective > error
            falls = (trial - objective < -error and has_origin) or (
                math.isnan(trial) and iteration > 0
            )
            converged = not leaps and falls and settings.monotone
            if refused:
                n_pairs = 0
            else:
                at, objective = (at, objective) if converged else (new, trial)
                for i in range(5):
                    recent[i] = recent[i + 1] if i < 4 else objective
            record.history[b, iteration] = objective
            converged |= _gain_left(recent, settings.before) < batch.tolerances[b]
            if iteration >= settings.span:
                gain = objective - record.history[b, iteration - settings.span]
                converged |= gain < batch.creeps[b]
            outrun = recent[4] + 8 * (recent[4] - recent[2]) < batch.rivals[b] and not math.isnan(
                recent[0]
            )
            if converged or outrun or math.isnan(objective):
                break
        record.n_iter[b], record.converged[b] = iteration, converged
        _copy(steps, at, K, ends, b, room, n_noise)
