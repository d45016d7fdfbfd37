"""The only EM loop, as pure steps on a frozen state. Every candidate of a batch steps together."""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import put, take
from mixtura._data.source import Source
from mixtura._em.acceleration import Memory, propose
from mixtura._parts.model import Estimate, Model, Statistics


class Step(NamedTuple):
    """Parameters, and what the E step found under them."""

    estimate: Estimate
    statistics: Statistics
    log_likelihood: Floats
    entropy: Floats
    objective: Floats  # NaN for a candidate whose parameters are impossible.

    def components(self, chosen: Integers, noise: bool) -> "Step":
        """With the (B, m) chosen components in that order, and then the noise."""
        return self._replace(
            estimate=self.estimate.components(chosen, noise),
            statistics=self.statistics.components(chosen, noise),
        )

    def with_room(self, K: int, noise: bool) -> "Step":
        """With K places: the first of its own, and then unused ones."""
        B, n_states = self.estimate.weights.shape
        places = np.arange(K)
        unused = places[n_states - noise :]
        wide = self.components(
            np.tile(np.where(places < n_states - noise, places, 0), (B, 1)), noise
        )
        wide.estimate.weights[:, unused], wide.estimate.log_weights[:, unused] = 0, -np.inf
        wide.statistics.counts[:, unused] = 0
        return wide


class Fit(NamedTuple):
    """Where the run of each candidate ended."""

    step: Step
    history: np.ndarray  # (B,) of arrays: the objective at the start and after each iteration.
    converged: Flags


class State(NamedTuple):
    step: Step
    memory: Memory | None  # The accelerator's.
    refused: Flags  # The last iteration was a leap that did not gain, so the step is as it was.
    stalled: Flags  # It was an EM step that lost to rounding or a floor, so no more can be gained.


def expect(source: Source, model: Model, estimate: Estimate) -> Step:
    """The E step."""
    statistics, log_likelihood, entropy = source.expect(model, estimate)
    objective = model.objective(estimate, statistics, log_likelihood)
    return Step(estimate, statistics, log_likelihood, entropy, objective)


def begin(source: Source, model: Model, start: Estimate) -> State:
    none = np.zeros(len(model), bool)
    return State(expect(source, model, start), None, none, none)


@np.errstate(all="ignore")
def iterate(source: Source, model: Model, state: State, accelerated: bool) -> State:
    """An M step and an E step. If `accelerated`, the M step is from extrapolated statistics."""
    step, memory, origin = state.step, state.memory, state.step.estimate.origin
    statistics, leaps = step.statistics, np.zeros(len(model), bool)
    if accelerated and origin is not None:
        statistics, leaps, memory = propose(model, origin, statistics, memory)
    new = expect(source, model, model.maximise(statistics, step.estimate))

    # A change below the rounding error must not decide anything.
    gain, error = new.objective - step.objective, 1e-13 * np.abs(step.objective)
    refused = leaps & ~(gain > error)
    # A given start may lie outside the family, and be likelier than its first step.
    falls = ((gain < -error) & (origin is not None)) | (np.isnan(gain) & ~np.isnan(step.objective))
    stalled = ~leaps & falls & model.monotone
    if (stay := refused | stalled).any():
        old = step._replace(estimate=step.estimate._replace(origin=origin or step.statistics))
        new = old if stay.all() else put(new, stay, take(old, stay))
        memory = memory and memory.forgotten(stay)
    return State(new, memory, refused, stalled)
