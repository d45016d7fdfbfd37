"""How much of the uncertainty about z lies between each two components."""

import math

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._kernel.compiler import compiled
from mixtura._kernel.vector import keep_loops_rolled


def pair_entropies(gamma: Floats, least: float = 0.0) -> Floats:
    """(K, K): by how much the entropy falls if two components become one.

    That is Σ (γ_i + γ_j) log(γ_i + γ_j) − γ_i log γ_i − γ_j log γ_j, over responsibilities above
    `least`. They may carry the rows' weights.
    """
    K = gamma.shape[1]
    lower = np.zeros((K, K))
    _add_pairs(np.ascontiguousarray(gamma), least, np.empty(K, np.int64), np.empty(K), lower)
    return lower + lower.T


@compiled
def _add_pairs(gamma: Floats, least: float, active: Integers, own: Floats, lower: Floats) -> None:
    keep_loops_rolled()
    for t in range(len(gamma)):
        n_active = 0
        for k in range(gamma.shape[1]):
            active[n_active] = k
            n_active += gamma[t, k] > least
        for a in range(n_active if n_active > 1 else 0):
            own[a] = gamma[t, active[a]] * math.log(gamma[t, active[a]])
            for b in range(a):
                both = gamma[t, active[a]] + gamma[t, active[b]]
                lower[active[a], active[b]] += both * math.log(both) - own[a] - own[b]
