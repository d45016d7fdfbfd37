"""How much of the uncertainty about z lies between each two components."""

import numpy as np

from mixtura._arrays import Floats


def entropy_terms(p: Floats) -> Floats:
    """−p log p, which is 0 at 0."""
    return -p * np.log(p + (p == 0))


def pair_entropies(gamma: Floats, least: float = 0.0) -> Floats:
    """(K, K): by how much the entropy falls if two components become one.

    That is Σ (γ_i + γ_j) log(γ_i + γ_j) − γ_i log γ_i − γ_j log γ_j, over the rows in which γ_i is
    above `least`. The (n, K) responsibilities may carry the rows' weights.
    """
    K = gamma.shape[1]
    upper, own = np.zeros((K, K)), entropy_terms(gamma)
    for i in range(K - 1):
        rows = np.flatnonzero(gamma[:, i] > least)
        together = entropy_terms(gamma[rows, i, None] + gamma[rows, i + 1 :])
        upper[i, i + 1 :] = (own[rows, i, None] + own[rows, i + 1 :] - together).sum(axis=0)
    return upper + upper.T
