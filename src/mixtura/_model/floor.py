"""The constraint Σ ⪰ diag(floor), which keeps the likelihood bounded without adding anything."""

import numpy as np

from mixtura._arrays import Floats, Integers, Stack
from mixtura._kernel.matrices import RELATIVE_FLOOR, below_floor, whiten
from mixtura._model.stacks import diagonal_like, diagonals, is_diagonal


def raise_to_floor(covariances: Stack, floor: Floats) -> tuple[Stack, Integers | None]:
    """The likeliest matrices that meet the constraint, and in how many directions each was raised.

    The second is None when nothing was.
    """
    below = below_floor(covariances, floor)
    if below is None:
        return covariances, None
    if is_diagonal(covariances):
        return np.maximum(covariances, floor), (covariances[:, 0] < floor).sum(axis=1)

    # In coordinates where Σ + F is the identity, both are well scaled and share their axes.
    low = covariances[below]
    floors = floor + RELATIVE_FLOOR * diagonals(low)
    both = low + diagonal_like(floors, low)
    W, log_determinants = whiten(both)
    W[np.isnan(log_determinants)] = 0  # Hopeless matrices stay so, for the caller to refuse.
    floor_share, axes = np.linalg.eigh((W * floors[:, None]) @ W.mT)
    shortfall = np.maximum(2 * floor_share - 1, 0)
    lift = both @ W.mT @ (axes * np.sqrt(shortfall)[:, None])

    raised, n_directions = covariances.copy(), np.zeros(len(covariances), np.int64)
    raised[below] += lift @ lift.mT
    n_directions[below] = (shortfall > 0).sum(axis=1)
    return raised, n_directions
