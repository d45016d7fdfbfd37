"""Hand a batch to the compiled runs, and take its ends back."""

import functools
import threading
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._batch import flat, shaped
from mixtura._covariance.constraints import Constraints
from mixtura._covariance.floor import Factored
from mixtura._covariance.forms import Dense, Diagonal, Matrices, as_stack
from mixtura._engine.fused.layout import aligned, space_for_gaps, working_space
from mixtura._engine.fused.leaps import Memory
from mixtura._engine.fused.maximisation import Covariances, Scratch, maximise_each
from mixtura._engine.fused.passes import flat_rows, no_outputs
from mixtura._engine.fused.runs import Batch, Record, Settings, Space, Steps, run_each
from mixtura._engine.fused.vector import LANES
from mixtura._engine.results import Totals
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.normal import Moments, Normal
from mixtura._rows import Block
from mixtura._threads import run_together

_THREAD_WORK = 400_000  # Multiply-adds in a pass of each candidate, which repay waking a thread.


class Limits(NamedTuple):
    tolerances: Floats
    rivals: Floats
    creeps: Floats
    max_iter: int
    before: float  # NaN, unless scikit-learn's stopping rule applies.
    plain_iterations: int
    n_pairs: int
    radius: float
    span: int


def run(
    rows: Block, model: Model, start: Estimate | Statistics, limits: Limits
) -> tuple[Estimate, Totals, list[Floats], Flags]:
    """Where each candidate ends, its history, and whether it converged."""
    (part,), B, K, d = model.parts, len(model), model.K, rows.X.shape[2]
    assert isinstance(part, Gaussian)
    assert part.constraints is not None
    shape: tuple[int, ...] = K + model.has_noise, K, 1 if part.form is Diagonal else d, d
    shape += (K * part.has_tails,)
    ends, given = _steps(B, *shape), isinstance(start, Estimate)
    if isinstance(start, Estimate):
        ((means, (matrices, W, log_determinants, n_raised), *degrees),) = start.parts
        parameters = (
            start.weights,
            means,
            as_stack(matrices),
            as_stack(W),
            log_determinants,
            n_raised,
            *degrees,
        )
        for array, values in zip(ends[1:], parameters, strict=False):
            array[...] = values
    else:
        ends.statistics[:, 0] = flat(start)

    stack, table_steps = rows.kept("flat float64", lambda: flat_rows(rows, np.float64))
    noise = np.empty((B, 0)) if model.noise is None else model.noise.copy()
    floors = np.zeros((B, d)) if part.floor is None else part.floor[:, 0].copy()
    offsets, rules = model.tables[:, None] * table_steps, part.constraints.rules
    batch = Batch(offsets, model.sizes.copy(), noise, rules, floors, *limits[:3])
    settings = Settings(
        float(part.ridge), part.constraints.cycles, given, model.monotone, model.rough,
        int(limits.max_iter), int(limits.plain_iterations), limits.radius, limits.span,
        float(limits.before),
    )  # fmt: skip
    record = Record(np.empty((B, limits.max_iter + 1)), np.empty(B, np.int64), np.empty(B, bool))
    shared = stack, batch, settings, ends, record, np.zeros(1, np.int64)
    sizes = *shape, limits.n_pairs, len(rows) * rows.has_gaps
    run_together(
        lambda: run_each(*shared, *_space(threading.get_ident(), *sizes)),
        min(B, 1 + B * len(rows) * model.work // _THREAD_WORK),
    )

    matrices, W = (part.form(a[:, :, 0] if part.form is Diagonal else a) for a in ends[3:5])
    normal: Any = Normal(ends.means, Factored(matrices, W, ends.log_determinants, ends.n_raised))
    moments: Any = Moments(ends.means, matrices)
    if part.has_tails:
        from mixtura._parts.student import ScaledMoments, T

        normal, moments = (
            T._make([*normal, ends.degrees]),
            ScaledMoments(*moments, *[ends.degrees] * 2),
        )
    like = Statistics(ends.weights, (moments,))
    origin = None if given and not limits.max_iter else shaped(ends.statistics[:, 0], like)
    totals = Totals(shaped(ends.statistics[:, 1], like), *ends.totals.T)
    histories = [
        row[: n + 1].copy() for row, n in zip(record.history, record.n_iter.tolist(), strict=True)
    ]
    return Estimate.of(ends.weights, (normal,), origin), totals, histories, record.converged


class CompiledConstraints(Constraints):
    """The same M step of dense covariances, for runs that the interpreter leads."""

    def maximise(
        self, S: Matrices, N: Floats, floor: Floats | None, previous: Factored | None
    ) -> Factored:
        B, K, d, _ = S.values.shape
        A, W = np.array(S.values, order="C"), np.zeros(S.values.shape)
        found = before = Covariances(A, W, np.empty((B, K)), np.zeros((B, K), np.int64))
        if previous is not None:
            matrices, log_determinants = _plain(previous[0].dense), _plain(previous[2])
            before = found._replace(matrices=matrices, log_determinants=log_determinants)
        floors = np.zeros((B, d)) if floor is None else _plain(floor[:, 0])
        shared = _plain(N), self.rules, floors, self.cycles, before, previous is not None, found
        tickets = np.zeros(1, np.int64)
        run_together(
            lambda: maximise_each(*shared, tickets, _scratch(K, d, d)),
            min(B, 1 + B * K * d**3 // _THREAD_WORK),
        )
        return Factored(Dense(A), Dense(W), *found[2:])


def _plain(array: Floats) -> Floats:
    """Return it in the one layout that is compiled for."""
    return array if array.flags.c_contiguous and array.flags.writeable else array.copy()


def _scratch(K: int, height: int, d: int) -> Scratch:
    shapes = (K, height, d), (4, height, d), (2, d), (K,)
    return Scratch._make([*map(np.zeros, shapes), aligned(height * d + d, K + -K % LANES)])


def _steps(B: int, n_states: int, K: int, height: int, d: int, n_tailed: int) -> Steps:
    return Steps(
        np.zeros((B, 2, n_states + K * d * (1 + height) + 2 * n_tailed)),
        np.zeros((B, n_states)),
        np.zeros((B, K, d)),
        np.zeros((B, K, height, d)),
        np.zeros((B, K, height, d)),
        np.zeros((B, K)),
        np.zeros((B, K), np.int64),
        np.zeros((B, n_tailed)),
        np.zeros((B, 2)),
    )


@functools.lru_cache(maxsize=32)  # Allocation would cost more than a small run.
def _space(
    thread: int,
    n_states: int,
    K: int,
    height: int,
    d: int,
    n_tailed: int,
    n_pairs: int,
    rows_with_gaps: int,
) -> tuple[Any, ...]:
    steps = _steps(2, n_states, K, height, d, n_tailed)
    size = steps.statistics.shape[2]
    memory = Memory._make([np.zeros((4, size)), *np.zeros((4, n_pairs, size)), np.zeros(n_pairs)])
    shapes = (
        (n_states,),
        (K, height, d),
        (K, d),
        (n_states + 2 + 2 * n_tailed,),
        (K, d),
        (K, height, d),
        (5,),
    )
    space = Space._make(
        [steps, *map(np.zeros, shapes), memory, _scratch(K, height, d), no_outputs()]
    )
    gaps = space_for_gaps(rows_with_gaps, height, d) if rows_with_gaps else None
    return space, *working_space(n_states, K, height, d), gaps
