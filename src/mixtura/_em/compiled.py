"""The fast path of the loop: whole runs of correlated columns on small tables, in compiled code.

It takes the same steps as the loop in NumPy, and the tests hold it to that.
"""

import math
from dataclasses import fields, replace
from typing import Any, TypeGuard

import numpy as np

from mixtura._covariance.constraints import Constraints
from mixtura._covariance.forms import Diagonal
from mixtura._data.source import LocalSource, Source
from mixtura._em.acceleration import RADIUS, n_pairs
from mixtura._em.loop import Fit, Step
from mixtura._em.stopping import SPAN, Stop, StopOnChange
from mixtura._engine import compiling
from mixtura._engine.terms import has_terms, is_elliptical
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._rows import Block
from mixtura._threads import stop_if_abandoned

_MOST_DENSE_COLUMNS = 48  # Beyond this, LAPACK makes the faster M step.
# Multiply-adds in a candidate's pass. With more, one candidate does better with all cores on its
# pass; and in a batch, Ctrl-C would wait too long for the call to return.
_MOST_WORK_ALONE, _MOST_WORK = 1.5e7, 2e7
_MOST_HISTORY = 1 << 24  # Objectives that a call makes room for.
_WORK_OF_A_CUBE = 20  # An M step in NumPy takes as long as so many multiply-adds for each d³.
_USUAL_PASSES = 12  # Of a candidate in a run.


def is_ready() -> bool:
    """Whether the runs need no compiling."""
    return compiling.can_compile() and compiling.is_compiled(compiling.RUNS)


def takes(model: Model, d: int) -> bool:
    """Whether the compiled runs have its M step, and make it faster than NumPy does."""
    if not model.is_plain or not is_elliptical(model, d) or model.guide:
        return False
    return d <= _MOST_DENSE_COLUMNS or model.parts[0].form is Diagonal  # type: ignore[attr-defined]


def _is_prepared(source: Source) -> TypeGuard[LocalSource]:
    """Whether it is one block for many passes, on which compiled code is not being avoided."""
    if not isinstance(source, LocalSource) or len(source.blocks) > 1:
        return False
    return source.blocks[0].reused and not compiling.is_avoided()


def suitable_rows(source: Source, model: Model, max_iter: int) -> Block | None:
    """The rows as a stack, if the compiled runs can take the model and are the faster way."""
    if not _is_prepared(source):
        return None
    (rows,) = source.blocks
    if not takes(model, rows.X.shape[-1]):
        return None
    if (work := len(rows) * model.work) > (_MOST_WORK if len(model) > 1 else _MOST_WORK_ALONE):
        return None
    job = len(model) * work, min(max_iter + 1, _USUAL_PASSES)
    return rows.stack if compiling.is_worthwhile(compiling.RUNS, rows, *job) else None


def with_m_step(source: Source, model: Model, max_iter: int) -> Model:
    """Return the model with a compiled M step for its covariances, where that is the faster."""
    joint: Any = model.parts[0]
    if not _is_prepared(source) or not has_terms(joint) or joint.constraints is None:
        return model
    if joint.form is Diagonal or (d := len(joint.columns)) > _MOST_DENSE_COLUMNS:
        return model
    job = len(model) * model.K * _WORK_OF_A_CUBE * d**3, min(max_iter + 1, _USUAL_PASSES)
    if model.is_bayesian or not compiling.is_worthwhile(compiling.M_STEP, source.blocks[0], *job):
        return model
    from mixtura._engine.fused.batches import CompiledConstraints

    own = CompiledConstraints(*(getattr(joint.constraints, f.name) for f in fields(Constraints)))
    return replace(model, parts=(replace(joint, constraints=own), *model.parts[1:]))


def run(
    rows: Block, model: Model, start: Estimate | Statistics, stop: Stop, plain_iterations: int
) -> Fit:
    from mixtura._engine.fused import batches

    stop_if_abandoned()
    each = np.ones(len(model))
    limits = batches.Limits(
        stop.tolerance * each,
        stop.rivals * each,
        stop.creep * each,
        min(stop.max_iter, _MOST_HISTORY // len(model)),
        stop.before if isinstance(stop, StopOnChange) else math.nan,
        plain_iterations,
        n_pairs(model, model.work),
        RADIUS,
        SPAN,
    )
    estimate, totals, histories, converged = batches.run(rows, model, start, limits)
    history = np.fromiter(histories, object, len(histories))
    return Fit(Step(estimate, *totals, totals.log_likelihood), history, converged)
