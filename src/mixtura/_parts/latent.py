"""The seam for a p(z) that is more than the weights."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import each, take
from mixtura._parts.part import Averages, Parameters, Part


class Posterior(NamedTuple):
    gamma: Floats  # (B, K, n), without the rows' weights.
    log_density: Floats  # (B, n): of each row, given those before it.
    sums: Any  # The latent part's statistics, times N_k.


@dataclass(frozen=True, eq=False)
class Latent(Part[Parameters, Averages]):
    """The last part of a model. It tilts the weights: p(z_k = 1 | ·) ∝ π_k × a factor.

    So it has a part's form, and a component with no weight is unused here too. Its columns are
    given, and not modelled. `statistics` is asked only after a partition or a move, and must say
    that nothing is known of the factors.
    """

    @abstractmethod
    def posterior(
        self, parameters: Parameters, pi: Floats, log_densities: Floats, x: Any, weights: Floats
    ) -> Posterior:
        """The E step, from the (B, K, n) log p(x | z), which it may overwrite."""

    def log_density(self, parameters: Parameters, x: Any) -> Floats:
        raise TypeError("A latent part has no density of its own.")

    def sample(self, parameters: Parameters, z: Integers, rng: np.random.Generator) -> Floats:
        raise TypeError("A latent part has no density of its own.")

    def coordinates(self, X: Floats) -> Floats:
        return X[:, :0]


class Links(NamedTuple):
    """Figures for each state of a chain. `following` has room for more states than there are."""

    first: Floats  # (B, K)
    last: Floats  # (B, K)
    following: Floats  # (B, K, room): for each next state.


def of_components(parts: tuple[Any, ...], chosen: Integers) -> tuple[Any, ...]:
    """Return the parameters or statistics of the (B, m) chosen components."""
    parts = take(parts, each(chosen))
    if not parts or not isinstance(links := parts[-1], Links):
        return parts
    following = np.zeros_like(links.following)
    following[..., : chosen.shape[1]] = np.take_along_axis(links.following, chosen[:, None], 2)
    return (*parts[:-1], links._replace(following=following))
