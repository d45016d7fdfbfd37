"""What the model says of every row, summed up a batch at a time."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._model.entropy import entropy_terms
from mixtura._model.posterior import posterior
from mixtura._plots.scene import Scene
from mixtura._rows import UNKNOWN, Block
from mixtura._threads import thread_pool

N_LISTED = 8

_BATCH_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Leaders:
    """The few rows with the highest score, highest first."""

    index: Integers
    score: Floats

    @staticmethod
    def among(index: Integers, score: Floats) -> "Leaders":
        if len(score) > N_LISTED:
            contenders = score >= np.partition(score, -N_LISTED)[-N_LISTED]
            index, score = index[contenders], score[contenders]
        best = np.argsort(-score, kind="stable")[:N_LISTED]
        return Leaders(index[best], score[best])

    def __add__(self, other: "Leaders") -> "Leaders":
        return Leaders.among(np.append(self.index, other.index), np.append(self.score, other.score))


@dataclass(frozen=True, eq=False)
class Survey:
    """Arrays run over the groups, with noise last. All but counts of rows are weighted."""

    assigned_rows: Integers
    shared: Floats  # [a, b]: b's responsibility, summed over the rows of the a-th compared state.
    weight: float
    doubt: float  # Σ (1 − a row's largest responsibility)
    entropy: float
    n_incomplete: int
    n_labelled: int
    most_uncertain: Leaders
    least_likely: Leaders

    @staticmethod
    def of(rows: Block, scene: Scene, compared: Integers) -> "Survey":
        size = max(_BATCH_CELLS // max(scene.density.n_states, rows.X.shape[1]), 1)
        with thread_pool():
            starts = range(0, len(rows), size)
            parts = (_survey(rows[at : at + size], scene, compared, at) for at in starts)
            return functools.reduce(operator.add, parts)

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def n_rows(self) -> int:
        return int(self.assigned_rows.sum())


def _survey(rows: Block, scene: Scene, compared: Integers, start: int) -> Survey:
    index = start + np.flatnonzero(~rows.ungrouped)
    rows = rows if len(index) == len(rows) else rows[index - start]
    (gamma, log_density), weights = posterior(rows, scene.density), rows.row_weights
    gamma = scene.grouping.summed(gamma)
    n_states, z, present = gamma.shape[1], gamma.argmax(axis=1), np.flatnonzero(weights)
    # Summing the others tells small doubts apart, where 1 − γ would round them all to 0.
    doubt = gamma.sum(axis=1, where=z[:, None] != np.arange(n_states))
    return Survey(
        np.bincount(z, minlength=n_states),
        ((compared[:, None] == z) * weights) @ gamma,
        float(weights.sum()),
        float(weights @ doubt),
        float((weights @ entropy_terms(gamma)).sum()),
        int(np.isnan(rows.X).any(axis=1).sum()),
        int((rows.row_labels != UNKNOWN).sum()),
        Leaders.among(index[present], doubt[present]),
        Leaders.among(index[present], -log_density[present]),
    )
