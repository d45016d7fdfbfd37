"""Iterate a batch until each of its candidates has stopped."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from mixtura import _progress
from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import joined, take
from mixtura._data.source import Source
from mixtura._em.loop import Step, begin, iterate
from mixtura._em.stopping import N_RECENT, Stop, cannot_reach
from mixtura._parts.model import Estimate, Model

# Given the candidates that are still in the batch, by their first places, the objective that each
# must be able to reach to be worth going on with.
Rivals: TypeAlias = Callable[[Integers, Model, Step], Floats]

_ITERATIONS_BETWEEN_RIVALS = 4
# Candidates that have stopped are carried along until they waste so many multiply-adds in a pass,
# which is about what taking them out costs.
_IDLE_WORK = 100_000


class Fit(NamedTuple):
    """Where the run of each candidate ended."""

    step: Step
    history: np.ndarray  # (B,) of arrays: the objective at the start and after each iteration.
    converged: Flags


@np.errstate(all="ignore")
def run(
    source: Source,
    model: Model,
    start: Estimate,
    stop: Stop,
    *,
    n_rows: int,
    plain_iterations: int = 1,
    rivals: Rivals | None = None,
    task: str | None = None,
) -> Fit:
    """Leaps begin after the `plain_iterations`, since the first steps are far from quadratic."""
    B, state = len(model), begin(source, model, start)
    places, running, bar = np.arange(B), np.ones(B, bool), None
    recent, tolerance = np.full((B, N_RECENT), np.nan), stop.tolerance * np.ones(B)
    recent[:, -1] = state.step.objective
    record = _Record(state.step.objective)

    for iteration in range(1, stop.max_iter + 1):
        if task:
            _progress.report(task, iteration)
        state = iterate(source, model, state, accelerated=iteration > plain_iterations)
        objective = state.step.objective
        later = np.concatenate([recent[:, 1:], objective[:, None]], axis=1)
        recent = np.where(state.refused[:, None], recent, later)
        record.note(places, objective)

        converged = state.stalled | (stop.left(recent) < tolerance)
        ends = converged | np.isnan(objective)
        if rivals and iteration % _ITERATIONS_BETWEEN_RIVALS == 0:
            bar = rivals(places, model, state.step)
        if bar is not None:
            ends |= cannot_reach(recent, bar)
        if (ends := ends & running).any():
            record.end(places, state.step, ends, converged)
            running = running & ~ends
            if not running.any():
                return record.fit()
            if (len(running) - running.sum()) * n_rows * model.work > _IDLE_WORK:
                model = model.take(kept := running.nonzero()[0])
                everything = state, places, running, recent, tolerance, bar
                state, places, running, recent, tolerance, bar = take(everything, kept)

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
