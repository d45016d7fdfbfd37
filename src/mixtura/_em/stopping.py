"""When to stop. A small step is not convergence: what counts is the gain still to come."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._data.dataset import Dataset

MAX_ITER = 10_000
SPAN = 100  # Iterations, which is longer than most plateaus.
N_RECENT = 5  # The rules see so many of the last objectives, (B, 5), with NaN before the start.


@np.errstate(divide="ignore", invalid="ignore")
def remaining_gain(recent: Floats) -> Floats:
    """Aitken's projection, from the gains of the last two iterations and the two before."""
    late, early = np.abs(recent[:, 4] - recent[:, 2]), np.abs(recent[:, 2] - recent[:, 0])
    by_last_gain = 1000 * np.abs(recent[:, 4] - recent[:, 3])  # Holds for any rate up to 0.999.
    return np.fmin(late * early / np.maximum(early - late, 0), by_last_gain)


def default_tolerance(data: Dataset) -> float:
    """Per row: 1e-8 up to 20,000 cells, rising to 1e-6 at two million, where passes are dear."""
    return min(max(5e-13 * data.n_weighted * data.n_columns, 1e-8), 1e-6) * data.weight


@dataclass(frozen=True, eq=False)
class Stop:
    """Stop when less than `tolerance` is left to gain, or a run cannot reach its rival.

    A run has also converged if a `SPAN` of iterations gained less than `creep`.
    Each of the three is one number, or one for each candidate.
    """

    tolerance: Floats | float
    max_iter: int = MAX_ITER
    rivals: Floats | float = -math.inf
    creep: Floats | float = field(default=-math.inf, kw_only=True)

    def take(self, candidates: Integers) -> Self:
        tolerance, rivals, creep = (
            np.take(a, candidates, mode="clip") for a in (self.tolerance, self.rivals, self.creep)
        )
        return replace(self, tolerance=tolerance, rivals=rivals, creep=creep)

    def left(self, recent: Floats) -> Floats:
        """What is compared with the tolerance."""
        return remaining_gain(recent)


@dataclass(frozen=True, eq=False)
class StopOnChange(Stop):
    """scikit-learn's rule: the objective changed by less than `tolerance`, one iteration ago."""

    before: float = -math.inf  # The objective that a warm start continues from.

    def left(self, recent: Floats) -> Floats:
        return np.abs(recent[:, 3] - np.where(np.isnan(recent[:, 2]), self.before, recent[:, 2]))


@dataclass(frozen=True, eq=False)
class StopOnPace(Stop):
    """The last four iterations gained less than `tolerance` each, or even less is left."""

    def left(self, recent: Floats) -> Floats:
        return np.fmin((recent[:, 4] - recent[:, 0]) / 4, remaining_gain(recent))


def cannot_reach(recent: Floats, rivals: Floats) -> Flags:
    """Whether sixteen more iterations at the pace of the last two would still fall short."""
    return (recent[:, 4] + 8 * (recent[:, 4] - recent[:, 2]) < rivals) & ~np.isnan(recent[:, 0])
