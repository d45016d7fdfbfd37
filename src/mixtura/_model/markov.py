"""A fitted hidden Markov model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._files import PathLike
from mixtura._latent import chain
from mixtura._model import document
from mixtura._model.latent import Proportions
from mixtura._model.mixture import (
    Mixture,
    arguments_of,
    assembled,
    density_of,
    emissions_of,
    schema_of,
)
from mixtura._model.units import Steps
from mixtura._rows import IMPOSSIBLE, Block


class Smoothed(NamedTuple):
    probabilities: Floats  # (n, K): of each row's state, given all its unit's rows.
    log_density: Floats  # (n,): of each row, given the earlier ones.
    last: Floats  # (units, K): the probabilities at each unit's last step.


@dataclass(frozen=True, eq=False)
class HiddenMarkov:
    """p(z_1 = k) = initial_k and p(z_t = k | z_t−1 = j) = transitions_jk, with x_t given z_t.

    It is the `model_` of a `HiddenMarkovModel`. `mixture` holds the states, `initial` is (K,),
    `transitions` is (K, K), and `interval` is the time of one step or None.

    Examples
    --------
    >>> from mixtura import Mixture
    >>> states = Mixture([0.5, 0.5], [0, 10], [1, 1])
    >>> chain = HiddenMarkov(states, np.array([1, 0]), np.array([[0.5, 0.5], [0.25, 0.75]]))
    >>> chain.durations.tolist(), chain.given(chain.ahead(chain.initial, 2)).weights.tolist()
    ([2.0, 4.0], [0.375, 0.625])
    """

    mixture: Mixture  # Its components are the states, and its weights their shares of the rows.
    initial: Floats
    transitions: Floats
    interval: float | None = None  # The time of one step, if the fitted times were on a grid.

    @property
    @np.errstate(divide="ignore")
    def durations(self) -> Floats:
        """(K,): the expected number of steps in a stay in each state."""
        return 1 / (1 - self.transitions.diagonal())

    def smoothed(self, rows: Block, steps: Steps) -> Smoothed:
        """Run the forward and backward passes. A row that no state can hold counts as empty."""
        log_densities, impossible = self._log_densities(rows, steps)
        parameters = self.initial[None], self.transitions[None], np.array([len(self.initial)])
        (gamma,), (log_p,), _ = chain.smoothed(
            log_densities[None], steps.starts, np.ones(len(steps.starts)), *parameters
        )
        last = gamma.T[np.append(steps.starts[1:], True)]
        return Smoothed(
            gamma.T[steps.of_rows], np.where(impossible, -np.inf, log_p[steps.of_rows]), last
        )

    def path(self, rows: Block, steps: Steps) -> Integers:
        """Return each row's state on the likeliest path."""
        log_densities, _ = self._log_densities(rows, steps)
        path = chain.likeliest_path(log_densities, steps.starts, self.initial, self.transitions)
        return path[steps.of_rows]

    def ahead(self, probabilities: Floats, n_steps: int = 1) -> Floats:
        """Return the probabilities of the states so many steps after these."""
        return probabilities @ np.linalg.matrix_power(self.transitions, n_steps)

    def given(self, probabilities: Floats) -> Mixture:
        """Return the distribution of a row whose states have these (K,) probabilities."""
        latent, own = Proportions.of(np.asarray(probabilities, float), None), self.mixture
        return assembled(schema_of(own), latent, emissions_of(own), None)

    def sample(self, starts: Flags, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """Draw rows and their states, with a new unit wherever `starts` is true."""
        z = chain.random_path(starts, self.initial, self.transitions, rng)
        return density_of(self.mixture).draw(z, None, rng), z

    def save(self, path: PathLike) -> None:
        own = {"initial": self.initial.tolist(), "transitions": self.transitions.tolist()}
        arguments = arguments_of(self.mixture)
        document.write(path, arguments, document.CHAIN, **own, interval=self.interval)

    @staticmethod
    def load(path: PathLike) -> "HiddenMarkov":
        with document.opened(path, document.CHAIN) as (arguments, fields):
            K = (mixture := Mixture(**arguments)).n_components
            return HiddenMarkov(
                mixture,
                document.probabilities(fields, "initial", K),
                document.probabilities(fields, "transitions", K, K),
                fields.get("interval") and float(document.numbers(fields, "interval", least=0)),
            )

    def _log_densities(self, rows: Block, steps: Steps) -> tuple[Floats, Flags]:
        """Return log p(x | z) as (K, steps), and which rows are impossible."""
        density = density_of(self.mixture)
        flat = density.estimate._replace(log_weights=np.zeros((1, len(self.initial))))
        found = density._replace(estimate=flat).scores(rows.unweighted, "joint").joint
        impossible = np.zeros(len(rows), bool) if rows.faults is None else rows.faults == IMPOSSIBLE
        found[impossible] = 0
        return np.ascontiguousarray(steps.spread(np.maximum(found, -1e300), 0.0).T), impossible
