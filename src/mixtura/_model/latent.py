"""p(z): the shares of the components, and that of the noise."""

from dataclasses import dataclass

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._model.noise import Noise
from mixtura._model.parameters import checked_weights


@dataclass(frozen=True, eq=False)
class Proportions:
    weights: Floats  # (K,): π. With the weight of the noise, they sum to 1.
    noise: Noise | None = None

    @staticmethod
    def of(prior: Floats, box: Noise | None) -> "Proportions":
        """Return those with this p(z), whose last state is the noise if there is a box."""
        noise = box and Noise(prior[-1], box.low, box.high)
        return Proportions(checked_weights(prior[: len(prior) - bool(box)], noise), noise)

    @property
    def prior(self) -> Floats:
        """p(z), over all its states."""
        return np.append(self.weights, self.noise.weight) if self.noise else self.weights

    def sample(self, n: int, rng: np.random.Generator) -> Integers:
        """Return n places among the states."""
        return rng.choice(len(self.prior), size=n, p=self.prior)
