"""z given covariates, by a multinomial logit (Dayton and Macready 1988)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._equations import mixing_weights, responsibilities
from mixtura._parts.latent import Latent, Posterior
from mixtura._parts.linear import product
from mixtura._parts.newton import Equations


@dataclass(frozen=True, eq=False)
class Logit(Latent[Floats, Equations]):
    """p(z_k = 1 | u) ∝ π_k exp(β_kᵀ u). Its columns are u: a 1, and then whitened covariates.

    Each class takes a Newton step of its own, as in a Poisson regression of γ_k on u (Baker 1994).
    """

    is_monotone = False

    def posterior(
        self, parameters: Floats, pi: Floats, log_densities: Floats, x: Floats, weights: Floats
    ) -> Posterior:
        eta = product(parameters, x) + np.log(pi + 1e-300)[..., None]
        prior, log_total = responsibilities(eta)
        gamma, log_p = responsibilities(log_densities + eta)
        working = prior * eta + gamma - prior
        return Posterior(
            gamma, log_p - log_total, Equations.of(x, weights * prior, weights * working)
        )

    def statistics(self, given: Any, x: Floats, gamma: Floats, N: Floats) -> Equations:
        p = len(self.columns)
        return Equations(np.zeros((*N.shape, p, p)), np.zeros((*N.shape, p)))

    def maximise(self, averages: Equations, N: Floats, previous: Floats | None) -> Floats:
        """The equations are those of the whole logit, from which log π is taken away."""
        (H, target), pi = averages, mixing_weights(N)
        beta = Equations(H, target - H[..., 0] * np.log(pi + 1e-300)[..., None]).solved(previous)
        return beta - pi[:, None] @ beta  # Only differences between classes count.

    def scales(self, averages: Equations) -> Equations:
        return averages.scales()

    def restrained(self, leap: Equations, step: Equations) -> Equations:
        return leap

    def n_parameters(self, K: Integers) -> Integers:
        return (K - 1) * (len(self.columns) - 1)
