"""The rows of a sample as points, for starts and moves. No column's unit shows in them."""

import functools

import numpy as np
from numpy.typing import DTypeLike

from mixtura._arrays import Floats
from mixtura._batch import slices
from mixtura._data.sample import Sample
from mixtura._search import policy
from mixtura._search import wide as thresholds
from mixtura._threads import parallel_map

FARTHEST = 1e6  # Robust standard deviations. Squared distances then keep four digits.
_FARTHEST_FOR_AXES = 6.0  # So that no outlier gets a principal axis.
# Up to so many columns, their covariance costs no more than a few iterations on the rows do, and
# then iterations are nearly free.
_MOST_COLUMNS_OF_COVARIANCE, _CHEAP_ITERATIONS, _DEAR_ITERATIONS = 1_000, 10, 5
_WORK_OF_A_THREAD = 400_000_000  # Multiply-adds.


def n_coordinates(d: int, K: int) -> int:
    return (
        d
        if d <= policy.MOST_PLAIN_COLUMNS
        else min(K + policy.SPARE_COORDINATES, policy.MOST_COORDINATES, d)
    )


def standardised(sample: Sample, dtype: DTypeLike) -> Floats:
    """(T, n, d): in robust standard deviations from the medians. A gap is at the median."""
    X, resolution = sample.rows.X, sample.resolution
    exact = np.promote_types(X.dtype, dtype)
    Z = X - resolution.centre[:, None].astype(exact)
    Z /= resolution.scale[:, None].astype(exact)
    if sample.rows.has_gaps:
        Z[np.isnan(Z)] = 0
    return Z.clip(-FARTHEST, FARTHEST, out=Z).astype(dtype, copy=False)


def coordinates(sample: Sample, K: int, by_covariance: bool = True) -> Floats:
    """(T, q, n): standardised columns, or their principal components.

    Those are found faster through the d × d covariance, where that may be formed.
    """
    X = sample.as_points.rows.X
    wide = X.shape[2] > policy.MOST_PLAIN_COLUMNS
    Z = standardised(sample.as_points, np.float32 if wide else np.float64)
    if wide:
        _emphasise_heaps(Z, sample.as_points)
        Z = Z @ _principal_axes(Z, sample.weights, n_coordinates(X.shape[2], K), by_covariance)
    return np.array(Z.mT, np.float64, order="C")


@np.errstate(divide="ignore", invalid="ignore")
def _emphasise_heaps(Z: Floats, sample: Sample) -> None:
    """Rescale the columns whose values lie in two heaps, to the spread within those.

    Standardising shrinks just these, so groups that show in a few of many columns would be lost
    among the rest. If the heaps explain the share r of the variance, the shape is about 2 (1 − r²).
    """
    if len(sample.rows) < thresholds.FEWEST_ROWS_FOR_HEAPS:
        return
    Y = Z[:, :: -(-len(sample.rows) // thresholds.MOST_ROWS_FOR_HEAPS)]
    Y = Y - Y.mean(axis=1, keepdims=True)
    squares = Y * Y
    m2, m3, m4 = (terms.mean(axis=1) for terms in (squares, squares * Y, squares * squares))
    shape = m4 / m2**2 - m3**2 / m2**3 - 1
    continuous = sample.resolution.step < 0.1 * sample.resolution.scale  # Not yes and no.
    if (heaped := (shape < thresholds.TWO_HEAPS) & continuous).any():
        emphasis = np.fmin((1 - np.sqrt(1 - shape / 2)) ** -0.5, thresholds.MOST_EMPHASIS)
        Z *= np.where(heaped, emphasis / np.sqrt(m2), 1)[:, None]


def _principal_axes(Z: Floats, weights: Floats, q: int, by_covariance: bool) -> Floats:
    """(T, d, q), by subspace iteration from a fixed random start (Halko et al. 2011)."""
    shares = (weights / weights.sum(axis=1, keepdims=True)).astype(Z.dtype)
    Y = Z.clip(-_FARTHEST_FOR_AXES, _FARTHEST_FOR_AXES)
    Y -= shares[:, None] @ Y
    if not (weights == weights.flat[0]).all():
        Y *= np.sqrt(shares / shares.max())[..., None]
    S = _gram(Y) if by_covariance and Z.shape[2] <= _MOST_COLUMNS_OF_COVARIANCE else None

    def stretched(axes: Floats) -> Floats:
        return Y.mT @ (Y @ axes) if S is None else S @ axes

    axes = (
        np.random.default_rng(0)
        .standard_normal((Z.shape[2], min(q + 8, Z.shape[2])))
        .astype(Z.dtype)
    )
    for _ in range(_DEAR_ITERATIONS if S is None else _CHEAP_ITERATIONS):
        axes = np.linalg.qr(stretched(axes))[0]
    return axes @ np.linalg.eigh(axes.mT @ stretched(axes))[1][..., : -q - 1 : -1]


def _gram(Y: Floats) -> Floats:
    """Yᵀ Y, on all cores where that repays waking them."""
    n, d = Y.shape[1:]
    parts = [Y[:, some] for some in slices(n, max(_WORK_OF_A_THREAD // d**2, n // 8 + 1))]
    return functools.reduce(np.add, parallel_map(lambda y: y.mT @ y, parts, inline=len(parts) == 1))
