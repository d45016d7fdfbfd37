"""The M step of maximum likelihood, and what the loop asks of any M step."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from mixtura._arrays import Floats, Integers, Stack
from mixtura._kernel.layout import Terms
from mixtura._model.families import Family
from mixtura._model.noise import Noise, log_widths
from mixtura._model.stacks import diagonal_like
from mixtura._model.statistics import Moments
from mixtura._model.terms import gaussian_terms


class Estimate(NamedTuple):
    """Parameters, ready for a pass."""

    weights: Floats  # Of every state of z.
    means: Floats
    covariances: Stack
    terms: Terms
    log_determinants: Floats
    n_raised: Integers | None = None  # Per component, the directions held up by the floor.
    origin: Moments | None = None  # What the M step made it from; None for a given start.


class Rule(Protocol):
    @property
    def diagonal(self) -> bool:
        """Whether the M step needs the variances alone."""

    @property
    def monotone(self) -> bool:
        """Whether only rounding or the floor can make an iteration lower the objective."""

    def estimate(self, moments: Moments, previous: Estimate | None = None) -> Estimate:
        """The M step."""

    def objective(self, estimate: Estimate, moments: Moments, log_likelihood: float) -> float:
        """What the iterations raise, given an E step's results."""


@dataclass(frozen=True, eq=False)
class MaximumLikelihood:
    """Covariances are held above `floor`; without one, `ridge` is added to their diagonals."""

    family: Family
    floor: Floats | None
    ridge: float = 0.0
    noise: Noise | None = None  # Its box is fixed, and its weight is where EM starts.

    @property
    def diagonal(self) -> bool:
        return self.family.is_diagonal

    @property
    def monotone(self) -> bool:
        return not self.ridge

    def estimate(self, moments: Moments, previous: Estimate | None = None) -> Estimate:
        scatter = moments.scatter
        if self.ridge:
            scatter = scatter + diagonal_like(np.full(scatter.shape[2], self.ridge), scatter)
        covariances, n_raised = self.family.covariances(
            scatter, moments.sizes, self.floor, previous and previous.covariances
        )
        weights = moments.counts / sum(moments.counts.tolist())
        factors = gaussian_terms(np.log(weights), moments.means, covariances, self._log_widths)
        return Estimate(weights, moments.means, covariances, *factors, n_raised, moments)

    def given(self, weights: Floats, means: Floats, covariances: Stack) -> Estimate:
        """An estimate with just these parameters. `weights` covers every state."""
        with np.errstate(divide="ignore"):
            factors = gaussian_terms(np.log(weights), means, covariances, self._log_widths)
        return Estimate(weights, means, covariances, *factors)

    def objective(self, estimate: Estimate, moments: Moments, log_likelihood: float) -> float:
        return log_likelihood

    @cached_property
    def _log_widths(self) -> Floats:
        return log_widths(self.noise)
