"""When to stop. A small step is not convergence: what counts is the gain still to come."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mixtura._data.dataset import Dataset
from mixtura._fitting.loop import Step

MAX_ITER = 10_000


class Fit(NamedTuple):
    """Where a run of the loop ended."""

    step: Step
    history: tuple[float, ...]  # The objective at the start and after each iteration.
    converged: bool
    approach: tuple[float, ...] = ()  # The history of the run on the same rows that led here.


def remaining_gain(history: Sequence[float]) -> float:
    """Aitken's projection, from the gains of the last two iterations and the two before."""
    if len(history) < 2:
        return math.inf
    by_last_gain = 1000 * abs(history[-1] - history[-2])  # Holds for any rate up to 0.999.
    if len(history) < 5:
        return by_last_gain
    late, early = abs(history[-1] - history[-3]), abs(history[-3] - history[-5])
    return min(late * early / (early - late), by_last_gain) if late < early else by_last_gain


def default_tolerance(data: Dataset) -> float:
    """Per row: 1e-8 up to 20,000 cells, rising to 1e-6 at two million, where passes are dear."""
    return min(max(5e-13 * data.n_weighted * data.n_columns, 1e-8), 1e-6) * data.weight


@dataclass(frozen=True)
class Stop:
    """Stop when less than `tolerance` is left to gain, or the run cannot catch its `rival`."""

    tolerance: float
    max_iter: int = MAX_ITER
    rival: float = -math.inf

    def reached(self, history: Sequence[float]) -> bool:
        return remaining_gain(history) < self.tolerance

    def hopeless(self, history: Sequence[float]) -> bool:
        return len(history) > 4 and history[-1] + 8 * (history[-1] - history[-3]) < self.rival


@dataclass(frozen=True)
class StopOnChange(Stop):
    """scikit-learn's rule: the objective changed by less than `tolerance`, one iteration ago."""

    before: float = -math.inf  # The objective that a warm start continues from.

    def reached(self, history: Sequence[float]) -> bool:
        if len(history) < 2:
            return False
        return (
            abs(history[-2] - (history[-3] if len(history) > 2 else self.before)) < self.tolerance
        )


def run(steps: Iterable[Step], stop: Stop, monotone: bool = False) -> Fit:
    """Consume the steps. If `monotone`, end before the first that falls: no more can be gained."""
    remaining = iter(steps)
    last = next(remaining)
    history = [last.objective]
    for step in itertools.islice(remaining, stop.max_iter):
        if (
            monotone
            and last.estimate.origin
            and step.objective < last.objective - last.rounding_error
        ):
            return Fit(last, (*history, last.objective), True)
        last = step
        history.append(step.objective)
        if stop.reached(history):
            return Fit(step, tuple(history), True)
        if stop.hopeless(history):
            break
    return Fit(last, tuple(history), False)
