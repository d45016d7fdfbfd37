"""The fast path of the loop: whole runs of Gaussian mixtures on small tables, in compiled code.

It takes the same steps as the loop in NumPy, and the tests hold it to that.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from mixtura._covariance.forms import Diagonal
from mixtura._data.source import LocalSource, Source
from mixtura._em.acceleration import RADIUS, n_pairs
from mixtura._em.loop import Fit, Step
from mixtura._em.stopping import Stop, StopOnChange
from mixtura._engine import compiling
from mixtura._engine.terms import is_gaussian
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._rows import Block
from mixtura._threads import stop_if_abandoned

_MOST_DENSE_COLUMNS = 20  # Beyond this, LAPACK makes the faster M step.
# Multiply-adds in a candidate's pass. With more, one candidate does better with all cores on its
# pass; and in a batch, Ctrl-C would wait too long for the call to return.
_MOST_WORK_ALONE, _MOST_WORK = 1.5e7, 2e7
_MOST_HISTORY = 1 << 24  # Objectives that a call makes room for.
_USUAL_PASSES = 12  # Of a candidate in a run.

_is_off: ContextVar[bool] = ContextVar("is_off", default=False)


@contextmanager
def avoided(is_avoided: bool = True) -> Iterator[None]:
    """Around work that NumPy does sooner than the compiled runs would load, or compile."""
    token = _is_off.set(is_avoided or _is_off.get())
    try:
        yield
    finally:
        _is_off.reset(token)


def is_ready() -> bool:
    """Whether the runs need no compiling."""
    return compiling.can_compile() and compiling.is_compiled(compiling.RUNS)


def takes(model: Model, d: int) -> bool:
    """Whether the compiled runs have its M step, and make it faster than NumPy does."""
    if not model.is_plain or not is_gaussian(model, d) or model.guide:
        return False
    return d <= _MOST_DENSE_COLUMNS or model.parts[0].form is Diagonal  # type: ignore[attr-defined]


def suitable_rows(source: Source, model: Model, max_iter: int) -> Block | None:
    """The rows as a stack, if the compiled runs can take the model and are the faster way."""
    if not isinstance(source, LocalSource) or len(source.blocks) > 1 or _is_off.get():
        return None
    (rows,) = source.blocks
    if not rows.reused or not takes(model, rows.X.shape[-1]):
        return None
    if (work := len(rows) * model.work) > (_MOST_WORK if len(model) > 1 else _MOST_WORK_ALONE):
        return None
    job = len(model) * work, min(max_iter + 1, _USUAL_PASSES)
    return rows.stack if compiling.is_worthwhile(compiling.RUNS, rows, *job) else None


def run(
    rows: Block, model: Model, start: Estimate | Statistics, stop: Stop, plain_iterations: int
) -> Fit:
    from mixtura._engine.fused import batches

    stop_if_abandoned()
    each = np.ones(len(model))
    limits = batches.Limits(
        stop.tolerance * each,
        stop.rivals * each,
        min(stop.max_iter, _MOST_HISTORY // len(model)),
        stop.before if isinstance(stop, StopOnChange) else math.nan,
        plain_iterations,
        n_pairs(model, model.work),
        RADIUS,
    )
    estimate, totals, histories, converged = batches.run(rows, model, start, limits)
    history = np.fromiter(histories, object, len(histories))
    return Fit(Step(estimate, *totals, totals.log_likelihood), history, converged)
