"""What the three-step methods share: how assignments err, and the variance of the third step.

Step 1 fits the mixture. Step 2 assigns each row to the groups, in proportion to its
responsibilities. Step 3 relates the groups to other variables, and allows for the errors of step 2.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, Integers
from mixtura._batch import joined, slices
from mixtura._fit.result import Result
from mixtura._inference.refits import Refitter
from mixtura._inference.replicates import batch_size, check_count, draw_entropy, replicate
from mixtura._model.mixture import Seed
from mixtura._rows import Block

# From some rows' places, their γ and the matrix D to (rows, estimates): how far each row, for
# each unit of its weight, moves the estimates of step 3.
Influence: TypeAlias = Callable[[Integers, Floats, Floats], Floats]

# Variances fall as 1 / n, so more rows than these add nothing to what refits show.
_MOST_ROWS_TO_REFIT = 20_000
_FEWEST_REFITS = 20
_MOST_CONDITION = 1e8  # Of D. Beyond it, two groups have the same responsibilities.


def classification_errors(gamma: Floats, weights: Floats) -> Floats:
    """D_ts = p(assigned to s | in group t) = Σ_n w_n γ_nt γ_ns / Σ_n w_n γ_nt."""
    joint = (gamma.mT * weights[..., None, :]) @ gamma
    return joint / np.maximum(joint.sum(axis=-1, keepdims=True), np.finfo(float).tiny)


@dataclass(frozen=True, eq=False)
class Assignments:
    """The groups are the components that have rows, and then the noise if it has any."""

    result: Result
    rows: Block
    states: Integers  # The value of z for each group.
    gamma: Floats  # (n, groups)
    D: Floats

    @staticmethod
    def of(result: Result, rows: Block) -> "Assignments":
        scores = result.density.scores(rows.unweighted, "responsibilities")
        gamma = np.nan_to_num(scores.responsibilities.astype(np.float64, copy=False))
        states = np.flatnonzero((rows.row_weights > 0) @ gamma >= 0.5)
        D = classification_errors(gamma[:, states], rows.row_weights)
        if np.linalg.cond(D) > _MOST_CONDITION:
            raise ValueError("These rows cannot tell some components apart; fit fewer.")
        return Assignments(result, rows, states, gamma[:, states], D)

    @property
    def n_components(self) -> int:
        """Of the groups, those that are not the noise."""
        return int((self.states < self.result.density.model.K).sum())

    def by_component(self, values: Floats) -> Floats:
        """From (groups, …) to (K, …), with NaN for a component that has no rows."""
        placed = np.full((self.result.density.n_states, *values.shape[1:]), np.nan)
        placed[self.states] = values
        return placed[: self.result.density.model.K]

    def covariance(
        self, influence: Influence, n_boot: int, random_state: Seed, progress: bool
    ) -> tuple[Floats, list[str]]:
        """Of the estimates of step 3, and notes on it.

        The sandwich estimate takes the mixture as known. Refits show how much its own uncertainty
        adds, which is much where groups overlap (Bakk, Oberski and Vermunt 2014).
        """
        check_count(n_boot, 0)
        if 0 < n_boot < _FEWEST_REFITS:
            raise ValueError(f"n_boot must be 0, or at least {_FEWEST_REFITS}, not {n_boot}.")
        sandwich = self._sandwich(influence)
        if not n_boot or len(self.states) == 1:
            return sandwich, []
        with _progress.progress_bar(progress):
            known, refitted = self._replicates(influence, n_boot, draw_entropy(random_state))
        if len(known) < _FEWEST_REFITS / 2:
            return sandwich, [
                f"Only {len(known)} of {n_boot} refits of the mixture were sound, so the errors "
                "take it as known and are too small; fit fewer components."
            ]
        # The same resamples serve both terms, so most of their chance variation cancels.
        return _at_least(sandwich + np.cov(refitted.T) - np.cov(known.T), sandwich / 4), []

    def _sandwich(self, influence: Influence) -> Floats:
        weights, places = self.rows.row_weights, np.arange(len(self.rows))
        variances = weights if self.result.weighting.are_counts else weights**2

        def part(some: slice) -> Floats:
            moves = influence(places[some], self.gamma[some], self.D)
            return (moves.T * variances[some]) @ moves

        return np.asarray(sum(map(part, slices(len(places), _MOST_ROWS_TO_REFIT))))

    def _replicates(self, influence: Influence, n_boot: int, seed: int) -> tuple[Floats, Floats]:
        """How far each resample moves the estimates, with the mixture as it is and refitted."""
        places = np.flatnonzero(self.rows.row_weights)
        size = min(len(places), _MOST_ROWS_TO_REFIT)
        places = np.sort(np.random.default_rng(seed).choice(places, size, replace=False))
        rows, gamma = self.rows[places], self.gamma[places]
        refitter, moves = Refitter.of(self.result, rows), influence(places, gamma, self.D)

        def of_batch(rngs: Sequence[np.random.Generator]) -> tuple[Floats, Floats]:
            weights, estimates = refitter.refits(rngs)
            if not len(weights):
                return moves[:0], moves[:0]
            found = refitter.responsibilities(refitter.rows, estimates)[:, self.states].mT
            D = classification_errors(found, weights)
            sound = np.flatnonzero(np.linalg.cond(D) <= _MOST_CONDITION)
            refitted = [weights[b] @ influence(places, found[b], D[b]) for b in sound]
            return weights[sound] @ moves, np.reshape(refitted, (-1, moves.shape[1]))

        size = batch_size(len(rows), len(self.states), n_boot)
        known, refitted = joined(replicate(of_batch, n_boot, size, seed, "Resampling"))
        scale = np.sqrt(self.rows.row_weights.sum() / rows.row_weights.sum())
        return scale * known, scale * refitted


def _at_least(covariance: Floats, floor: Floats) -> Floats:
    """With many estimates and few refits, chance alone can make some variances negative."""
    sigma = np.sqrt(floor.diagonal())
    scales = np.outer(*[np.where(sigma > 0, sigma, 1)] * 2)
    values, axes = np.linalg.eigh((covariance - floor) / scales)
    return covariance - scales * np.outer(sigma > 0, sigma > 0) * (
        (axes * values.clip(max=0)) @ axes.T
    )
