"""Covariances in scikit-learn's shapes, which depend on the covariance type."""

from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import take
from mixtura._covariance.forms import Dense, Diagonal, Matrices


def compact_shape(covariance_type: str, K: int, d: int) -> tuple[int, ...]:
    return {"tied": (d, d), "diag": (K, d), "spherical": (K,)}.get(covariance_type, (K, d, d))


def to_compact(matrices: Matrices, covariance_type: str) -> Floats:
    """In the shape of `covariances_`."""
    if covariance_type in ("diag", "spherical"):
        return (matrices.diagonal if covariance_type == "diag" else matrices.diagonal[:, 0]).copy()
    return (take(matrices, 0) if covariance_type == "tied" else matrices).dense.copy()


def from_compact(values: Any, covariance_type: str, K: int, d: int) -> Matrices:
    values = np.asarray(values, dtype=np.float64)
    if covariance_type in ("diag", "spherical"):
        return Diagonal(values.reshape(K, -1) * np.ones(d))
    return Dense(np.broadcast_to(values, (K, d, d)).copy())


def covariances_from_factors(values: Any, covariance_type: str, K: int, d: int) -> Matrices:
    """Σ = (P Pᵀ)⁻¹, for the P of `precisions_cholesky_`."""
    P = from_compact(values, covariance_type, K, d)
    return (
        Diagonal(1 / P.values) if isinstance(P, Diagonal) else Dense(np.linalg.inv(P.values))
    ).gram()
