"""Gaussian components over some columns M, given the values of the others, O."""

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._covariance.forms import Dense, Matrices
from mixtura._covariance.low_rank import LowRank


def conditioned(
    S: Matrices, given: Integers, rest: Integers, offsets: Floats
) -> tuple[Floats, Matrices]:
    """Σ_MO Σ_OO⁻¹ (x_O − μ_O) and Σ_MM − Σ_MO Σ_OO⁻¹ Σ_OM, from the (K, O) offsets x_O − μ_O."""
    if isinstance(S, LowRank):
        return _through_factors(S.restricted(given), S.restricted(rest), offsets)
    between = S.dense[:, given[:, None], rest]
    slopes = np.linalg.solve(S.restricted(given).dense, between).mT
    left = S.restricted(rest).dense - slopes @ between
    return np.vecdot(slopes, offsets[:, None]), Dense((left + left.mT) / 2)


def _through_factors(given: LowRank, rest: LowRank, offsets: Floats) -> tuple[Floats, LowRank]:
    """Given x_O, the factors are N(V Wᵀ Ψ⁻¹ (x_O − μ_O), V), with V = (I + Wᵀ Ψ⁻¹ W)⁻¹ = Rᵀ R."""
    G = given.loadings.mT / given.uniquenesses[:, None]
    (R,), _ = Dense(np.eye(given.rank) + G @ given.loadings).whitener()
    loadings = rest.loadings @ R.mT
    shifts = loadings @ (R @ (G @ offsets[..., None]))
    return shifts[..., 0], LowRank.of(loadings, rest.uniquenesses)
