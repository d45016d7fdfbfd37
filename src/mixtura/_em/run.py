"""Iterate a batch until each of its candidates has stopped."""

from dataclasses import replace

import numpy as np

from mixtura import _progress
from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import joined, take
from mixtura._data.source import Source
from mixtura._em import compiled
from mixtura._em.loop import Fit, Step, begin, iterate
from mixtura._em.stopping import N_RECENT, SPAN, Stop, cannot_reach
from mixtura._parts.model import Estimate, Model, Statistics

# Candidates that have stopped are carried along until they have wasted so many multiply-adds,
# and so many rows' for each candidate, which is about what taking them out costs.
_IDLE_WORK, _IDLE_ROWS = 100_000, 40
# Where unused places waste more than this in a pass, the small candidates run as a batch of their
# own. That costs the interpreter's time once more.
_WASTED_WORK = 4e6


def run(
    source: Source,
    model: Model,
    start: Estimate | Statistics,
    stop: Stop,
    *,
    n_rows: int,
    plain_iterations: int = 1,
    task: str | None = None,
) -> Fit:
    """From parameters, or from the M step of some statistics.

    Leaps begin after the `plain_iterations`, since the first steps are far from quadratic.
    """
    if isinstance(start, Estimate):  # It may have come from other rows.
        start = start._replace(origin=None)
    if (rows := compiled.suitable_rows(source, model, stop.max_iter)) is not None:
        return compiled.run(rows, model, start, stop, plain_iterations)
    groups = _by_size(model.sizes, n_rows * model.work / model.K)
    if len(groups) == 1 and model.sizes.max() == model.K:
        model = compiled.with_m_step(source, model, stop.max_iter)
        estimate = start if isinstance(start, Estimate) else model.maximise(start)
        return run_in_step(source, model, estimate, stop, n_rows, plain_iterations, task)

    found = []
    for some in groups:
        K = int(model.sizes[some].max())
        narrow = take(start, some).components(
            np.tile(np.arange(K), (len(some), 1)), model.has_noise
        )
        own = replace(model.take(some), K=K), narrow, stop.take(some)
        fit = run(source, *own, n_rows=n_rows, plain_iterations=plain_iterations, task=task)
        found.append((some, fit._replace(step=fit.step.with_room(model.K, model.has_noise))))
    places, fit = joined(found)
    return take(fit, np.argsort(places))


def _by_size(sizes: Integers, work_of_component: float) -> list[Integers]:
    """Return all the candidates, or else the small and the large ones if that spares enough."""
    ordered = np.sort(sizes)
    spared = np.arange(1, len(sizes) + 1) * (ordered[-1] - ordered) * work_of_component
    if spared.max() < _WASTED_WORK:
        return [np.arange(len(sizes))]
    is_small = sizes <= ordered[spared.argmax()]
    return [np.flatnonzero(is_small), np.flatnonzero(~is_small)]


@np.errstate(all="ignore")
def run_in_step(
    source: Source,
    model: Model,
    start: Estimate,
    stop: Stop,
    n_rows: int,
    plain_iterations: int = 1,
    task: str | None = None,
) -> Fit:
    B, state = len(model), begin(source, model, start)
    places, running, rivals = np.arange(B), np.ones(B, bool), stop.rivals * np.ones(B)
    recent, tolerance = np.full((B, N_RECENT), np.nan), stop.tolerance * np.ones(B)
    recent[:, -1] = state.step.objective
    record, idle_rows = _Record(state.step.objective), 0

    for iteration in range(1, stop.max_iter + 1):
        if task:
            _progress.report(task, iteration)
        state = iterate(source, model, state, accelerated=iteration > plain_iterations)
        objective = state.step.objective
        later = np.concatenate([recent[:, 1:], objective[:, None]], axis=1)
        recent = np.where(state.refused[:, None], recent, later)
        record.note(places, objective)

        converged = state.stalled | (stop.left(recent) < tolerance)
        if iteration >= SPAN:
            converged |= objective - record.before(SPAN)[places] < stop.take(places).creep
        ends = converged | np.isnan(objective)
        ends |= cannot_reach(recent, rivals)
        if (ends := ends & running).any():
            record.end(places, state.step, ends, converged)
            running = running & ~ends
            if not running.any():
                return record.fit()
        idle_rows += int(len(running) - running.sum()) * n_rows
        if (idle_rows - _IDLE_ROWS * len(running)) * model.work > _IDLE_WORK:
            model, idle_rows = model.take(kept := running.nonzero()[0]), 0
            everything = state, places, running, recent, tolerance, rivals
            state, places, running, recent, tolerance, rivals = take(everything, kept)

    record.end(places, state.step, running, ~running)
    return record.fit()


class _Record:
    """The objectives of a run, and the step at which each candidate ended."""

    def __init__(self, first: Floats) -> None:
        self._objectives = [first]
        self._lengths, self._converged = np.zeros(len(first), int), np.zeros(len(first), bool)
        self._ends: list[tuple[Integers, Step]] = []

    def note(self, places: Integers, objective: Floats) -> None:
        self._objectives.append(np.empty(len(self._lengths)))
        self._objectives[-1][places] = objective

    def before(self, n_iterations: int) -> Floats:
        return self._objectives[-1 - n_iterations]

    def end(self, places: Integers, step: Step, ends: Flags, converged: Flags) -> None:
        ended = places[ends]
        self._lengths[ended], self._converged[ended] = len(self._objectives), converged[ends]
        self._ends.append((ended, step if ends.all() else take(step, ends.nonzero()[0])))

    def fit(self) -> Fit:
        places, step = joined(self._ends)
        if len(self._ends) > 1:
            step = take(step, np.argsort(places))
        table, history = np.array(self._objectives).T, np.empty(len(places), object)
        for b, length in enumerate(self._lengths.tolist()):
            history[b] = table[b, :length]
        return Fit(step, history, self._converged)
