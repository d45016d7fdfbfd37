"""A first partition into hundreds of components, where one move at a time would never end.

k-means adds many centres at once where rows are far from theirs, lets them settle, and merges as
many away (after Fritzke's breathing k-means, 2020). Columns are measured by their spread within
the clusters, so no column's unit shows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import slices
from mixtura._data.sample import Sample
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Model, Statistics
from mixtura._parts.normal import Moments
from mixtura._search import policy
from mixtura._search.coordinates import standardised
from mixtura._search.starts import with_noise
from mixtura._threads import parallel_map

_MOST_DISTANCES = 1 << 18  # At once.


class _Clusters(NamedTuple):
    centres: Floats  # (K, d)
    sizes: Floats  # (K,)


def placed(sample: Sample, model: Model, rng: np.random.Generator) -> Statistics:
    """For one Gaussian candidate: components at the centres, with one diagonal scatter for all."""
    (part,), centre, scale = model.parts, sample.resolution.centre, sample.resolution.scale
    assert isinstance(part, Gaussian)
    rows_needed = float(np.max(part.rows_needed()))
    n_rows = model.K * max(policy.ROWS_TO_PLACE_A_COMPONENT, int(4 * rows_needed))
    some = replace(sample, rows=sample.rows[np.sort(rng.permutation(len(sample.rows))[:n_rows])])
    Y, weights = standardised(some, np.float32)[0], some.weights[0] / sample.unit[0]

    fewest = max(2 * rows_needed, policy.FEWEST_PLACED_ROWS)
    (centres, sizes), spreads = _breathing_k_means(Y, weights, model.K, fewest, rng)
    scatter = part.form.of_diagonal(np.tile(np.square(scale * spreads), (1, model.K, 1)))
    moments = Moments((centre + scale * centres)[None], scatter)
    return with_noise(Statistics(sizes[None], (moments,)), model)


def _breathing_k_means(
    Y: Floats, weights: Floats, K: int, fewest: float, rng: np.random.Generator
) -> tuple[_Clusters, Floats]:
    """K clusters, and each column's standard deviation within them."""
    units = np.ones(Y.shape[1], Y.dtype)
    centres = Y[_drawn(weights, K, rng)]
    for share in policy.SHARES_OF_NEW_CENTRES:
        z = _nearest(Y, centres)
        centres, _ = _means(Y, weights, z, centres)
        squares = np.square(Y - centres[z])
        within = _spreads(squares, weights)
        spreads = (within / np.median(within)).clip(
            1 / policy.MOST_RESCALING, policy.MOST_RESCALING
        )
        odds = np.minimum(squares @ spreads**-2, policy.FARTHEST_FOR_A_CENTRE * Y.shape[1])
        Y, centres, units = Y / spreads, centres / spreads, units * spreads

        centres = np.vstack([centres, Y[_drawn(weights * odds**2, int(share * K), rng)]])
        for _ in range(policy.SETTLING_LLOYD_ITERATIONS):
            centres, sizes = _means(Y, weights, _nearest(Y, centres), centres)
        centres, sizes = _merged(_Clusters(centres, sizes), K, fewest)
    return _Clusters(centres * units, sizes), within / spreads * units


def _drawn(odds: Floats, n: int, rng: np.random.Generator) -> Integers:
    """n places without replacement: those whose exponential clocks ring first."""
    return np.resize(np.argsort(rng.exponential(size=len(odds)) / (odds + 1e-300))[:n], n)


def _nearest(Y: Floats, centres: Floats) -> Integers:
    halves, columns = np.vecdot(centres, centres) / 2, np.ascontiguousarray(centres.T)

    def of_some(rows: slice) -> Integers:
        products = Y[rows] @ columns
        return np.subtract(halves, products, out=products).argmin(axis=1)

    return np.concatenate([*parallel_map(of_some, slices(len(Y), _MOST_DISTANCES // len(centres)))])


def _means(Y: Floats, weights: Floats, z: Integers, otherwise: Floats) -> _Clusters:
    K, order = len(otherwise), np.argsort(z.astype(np.uint16), kind="stable")
    sizes, centres = np.bincount(z, weights, K).astype(float), otherwise.copy()
    used = np.flatnonzero(sizes)
    weighted = Y[order] * (weights / sizes[z]).astype(Y.dtype)[order, None]
    centres[used] = np.add.reduceat(weighted, np.searchsorted(z[order], used))
    return _Clusters(centres, sizes)


def _spreads(squares: Floats, weights: Floats) -> Floats:
    """Each column's standard deviation within clusters."""
    capped = np.minimum(squares, policy.FARTHEST_FOR_A_CENTRE)
    return np.sqrt((weights / weights.sum()).astype(squares.dtype) @ capped) + 1e-15


def _merged(clusters: _Clusters, K: int, fewest: float) -> _Clusters:
    """Down to K by Ward's criterion, many pairs at a time. Those with too few rows go first."""
    centres, sizes = clusters.centres.copy(), clusters.sizes + 1e-9
    while (n_spare := len(sizes) - K) > 0:
        norms, inverses = np.vecdot(centres, centres), (1 / sizes).astype(centres.dtype)
        losses = norms[:, None] + norms - 2 * centres @ centres.T
        losses /= inverses[:, None] + inverses
        np.fill_diagonal(losses, np.inf)
        partners, untouched = losses.argmin(axis=1), np.ones(len(sizes), bool)
        order = np.lexsort([losses[np.arange(len(sizes)), partners], sizes >= fewest])
        for i in order[:n_spare].tolist():
            if untouched[i] and untouched[j := partners[i]]:
                centres[j] += sizes[i] / (sizes[i] + sizes[j]) * (centres[i] - centres[j])
                sizes[j], sizes[i], untouched[[i, j]] = sizes[i] + sizes[j], 0, False
        centres, sizes = centres[sizes > 0], sizes[sizes > 0]
    return _Clusters(centres, sizes)
