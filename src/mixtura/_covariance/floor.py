"""The constraint Σ ⪰ diag(floor), which keeps the likelihood bounded without adding anything."""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import put
from mixtura._covariance.forms import Dense, Diagonal, Matrices

# A direction with less than this share of its columns' variances is lost in rounding.
RELATIVE_FLOOR = 1e-12


class Factored(NamedTuple):
    """Covariances, with what a density needs of them."""

    matrices: Matrices
    whiteners: Matrices  # Wᵀ W = Σ⁻¹
    log_determinants: Floats
    n_raised: Integers  # The directions in which the floor holds each one up.

    @staticmethod
    def of(matrices: Matrices) -> "Factored":
        W, log_determinants = matrices.whitener()
        return Factored(matrices, W, log_determinants, np.zeros(log_determinants.shape, int))


@np.errstate(all="ignore")
def raise_to_floor(covariances: Matrices, floor: Floats) -> Factored:
    """The likeliest matrices that meet the constraint. `floor` broadcasts to their diagonals."""
    if isinstance(covariances, Diagonal):
        raised = Diagonal(np.maximum(covariances.values, floor))
        return Factored(raised, *raised.whitener(), (covariances.values < floor).sum(axis=-1))

    found, floors = Factored.of(covariances), floor + RELATIVE_FLOOR * covariances.diagonal
    # tr(F Σ⁻¹) bounds the largest eigenvalue of F Σ⁻¹, which must not exceed 1.
    W = found.whiteners.values
    above = np.einsum("...ij,...ij,...j->...", W, W, floors) < 1
    if above.all():
        return found
    return put(found, ~above, _raised(Dense(covariances.values[~above]), floors[~above]))


def _raised(low: Dense, floors: Floats) -> Factored:
    # In coordinates where Σ + F is the identity, both are well scaled and share their axes.
    both = low.plus(Dense.of_diagonal(floors))
    (W,), _ = both.whitener()
    whitened_floor = (W * floors[:, None]) @ W.mT
    # What is far from positive stays so, and is refused for its likelihood.
    whitened_floor[~np.isfinite(whitened_floor)] = 0
    floor_share, axes = np.linalg.eigh(whitened_floor)
    shortfall = np.maximum(2 * floor_share - 1, 0)
    lift = both.values @ W.mT @ (axes * np.sqrt(shortfall)[:, None])
    raised = low.plus(Dense(lift @ lift.mT))
    return Factored(raised, *raised.whitener(), (shortfall > 0).sum(axis=1))
