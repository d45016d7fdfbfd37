"""The rows of a sample as points, for starts and moves. No column's unit shows in them."""

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.sample import Sample
from mixtura._search import policy

_FARTHEST = 1e6  # Robust standard deviations. Squared distances then keep four digits.
_FARTHEST_FOR_AXES = 6.0  # So that no outlier gets a principal axis.
_POWER_ITERATIONS = 3


def coordinates(sample: Sample, K: int) -> Floats:
    """(T, q, n): standardised columns, or their principal components. A gap is at the median."""
    X, resolution = sample.rows.X, sample.resolution
    wide = X.shape[2] > policy.MOST_PLAIN_COLUMNS
    dtype = X.dtype if wide else np.float64
    Z = np.subtract(X, resolution.centre[:, None].astype(dtype), dtype=dtype)
    Z /= resolution.scale[:, None].astype(dtype)
    if sample.rows.has_gaps:
        Z[np.isnan(Z)] = 0
    Z.clip(-_FARTHEST, _FARTHEST, out=Z)
    if wide:
        q = min(K + policy.SPARE_COORDINATES, policy.MOST_COORDINATES, X.shape[2])
        Z = Z @ _principal_axes(Z, sample.weights, q)
    return np.array(Z.mT, np.float64, order="C")


def _principal_axes(Z: Floats, weights: Floats, q: int) -> Floats:
    """(T, d, q), by subspace iteration from a fixed random start (Halko et al. 2011)."""
    shares = (weights / weights.sum(axis=1, keepdims=True)).astype(Z.dtype)
    Y = Z.clip(-_FARTHEST_FOR_AXES, _FARTHEST_FOR_AXES)
    Y -= shares[:, None] @ Y
    axes = np.random.default_rng(0).standard_normal((Z.shape[2], min(q + 8, Z.shape[2])))
    for _ in range(_POWER_ITERATIONS):
        axes = np.linalg.qr(Y.mT @ (shares[..., None] * (Y @ axes.astype(Z.dtype))))[0]
    projected = Y @ axes
    _, turn = np.linalg.eigh(projected.mT @ (shares[..., None] * projected))
    return axes @ turn[..., : -q - 1 : -1]
