"""Moves that add a component, or remove one (after Ueda et al. 2000).

Each takes, for every proposal, the place b of the fit that it changes, and gives statistics to
start EM from. Its random draws are the caller's, so that they need not depend on the batch.
"""

from dataclasses import replace

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import each, put, take
from mixtura._engine.arrays import statistics_of
from mixtura._parts.model import Statistics
from mixtura._search import policy
from mixtura._search.components import Components


def split(fits: Components, b: Integers, n_new: int, chance: Floats, K: int) -> Statistics:
    """Halve the n_new components that fit worst, each across its least Gaussian axis.

    `chance`, of shape (proposals, K, axes), is added to the logarithms of the misfits.
    """
    directions, excess, skewness, kurtosis = take(fits.shapes, b)
    # To second order, the likelihood that a Gaussian leaves unexplained. Where covariances are
    # shared, so does one that is wider than the others.
    wider = np.maximum(excess, 1)
    misfit = skewness**2 / 12 + np.minimum(kurtosis, 0) ** 2 / 16 + (wider - 1 - np.log(wider)) / 8
    misfit = np.minimum(misfit + 1e-3 * (excess > 0), 1) * fits.N[b, :, None] * np.exp(chance)
    parents = np.argsort(-misfit.max(axis=2), kind="stable")[:, :n_new]
    axes = (*each(parents), misfit.argmax(axis=2)[each(parents)])

    means, Z = fits.moments.means[b[:, None], parents], fits.Z[b % len(fits.Z)]
    t = directions[axes] @ Z - np.vecdot(directions[axes], means)[..., None]
    # Two clusters of unequal size meet towards the long tail. The new component takes that side.
    lean = skewness[axes][..., None]
    beyond = np.where(lean < 0, -t, t) > np.minimum(np.abs(lean) / 2, 1.5)
    return halve(fits, b, parents, beyond, K)


def halve(fits: Components, b: Integers, parents: Integers, beyond: Flags, K: int) -> Statistics:
    """Give the rows of each parent that lie `beyond`, (proposals, parents, n), a new component."""
    gamma = np.where(
        fits.gamma[b[:, None], parents] > policy.NEGLIGIBLE, fits.weighted[b[:, None], parents], 0
    )
    if (labels := fits.sample.rows.labels) is not None:  # A class keeps its labels' side.
        known = labels[fits.model.tables[b], None] == parents[..., None]
        beyond ^= (np.vecdot(known * gamma, beyond - 0.5) > 0)[..., None]

    halves = statistics_of(
        fits.sample.rows, fits.model.take(b), np.hstack([gamma * ~beyond, gamma * beyond])
    )
    children = fits.model.sizes[b, None] + np.arange(parents.shape[1])
    return _with(fits, b, np.hstack([parents, children]), halves, K)


def insert(fits: Components, b: Integers, draws: Floats, anywhere: Flags, K: int) -> Statistics:
    """Add a small component around one of the least likely rows, or around any row.

    `draws` are two uniform numbers for each proposal: for the row, and for the size.
    """
    weights, log_density, Z = fits.weights[b], fits.log_density[b], fits.Z[b % len(fits.Z)]
    q, sample, tables = Z.shape[1], fits.sample, fits.model.tables[b]
    lowest = log_density.min(axis=1, where=weights > 0, initial=np.inf)[:, None]
    surprise = ~anywhere[:, None] * np.minimum(lowest - log_density, 0) / max(q / 2, 2)
    odds = np.cumsum(
        np.minimum(weights, 1e9 * anywhere[:, None] + sample.unit[tables, None]) * np.exp(surprise),
        axis=1,
    )
    row = (odds < draws[:, :1] * odds[:, -1:]).sum(axis=1)

    scale = np.sqrt(fits.moments.scatter.pooled(fits.N).diagonal[b]).mT
    offsets = (Z - Z[np.arange(len(b)), :, row][..., None]) / scale
    distances = np.where(weights > 0, np.einsum("bqn,bqn->bn", offsets, offsets), np.inf)
    most = np.maximum(sample.lengths[tables] / (2 * fits.model.sizes[b] + 1), 1)
    least = np.minimum(sample.rows.X.shape[2] + 3, most)
    # A row that is far from all others, or one of a few such, gets a component without them.
    gap = _nearest_rows(distances, least, most, draws[:, 1]) & (distances < 1e3 * q)

    new = statistics_of(sample.rows, fits.model.take(b), (weights * gap)[:, None])
    return _with(fits, b, fits.model.sizes[b, None], new, K)


def perturb(fits: Components, b: Integers, directions: Floats, draws: Floats) -> Statistics:
    """Estimate each component from one side of its rows, and perhaps move one to a random place.

    On few rows a component holds on to each row that it was fitted to, which leaving rows out
    undoes. `directions` are (proposals, K, q + 1) normal numbers, for a plane through each
    component. `draws` are four uniform ones: whether to move, which, to which row, and how wide.
    """
    sample, model, weights = fits.sample, fits.model.take(b), fits.weights[b]
    Z, q = fits.Z[b % len(fits.Z)], fits.Z.shape[1]
    W = fits.moments.scatter.pooled(fits.N).whitener()[0].values[b, 0]
    normals = directions[..., :q] @ W / np.sqrt(q)
    offsets = np.vecdot(normals, fits.moments.means[b]) + directions[..., q] / 2
    stays = draws[:, 0] < policy.SHARE_OF_TILTS
    kept = (normals @ Z > offsets[..., None]) | ~stays[:, None, None]
    gamma = fits.weighted[b] * (kept + 1e-6)

    n_free = model.sizes - sample.n_labelled
    if len(some := np.flatnonzero(~stays & (n_free > 0))):
        _, which, where, size = draws[some].T
        odds, Y = weights[some].cumsum(axis=1), W[some] @ Z[some]
        Y -= Y[np.arange(len(some)), :, (odds < where[:, None] * odds[:, -1:]).sum(axis=1), None]
        distances = np.where(weights[some] > 0, np.einsum("bqn,bqn->bn", Y, Y), np.inf)
        most = np.maximum(sample.lengths[model.tables[some]] / model.sizes[some], 1)
        near = _nearest_rows(distances, np.minimum(q + 3, most), most, size)
        gamma[some] *= 1e-6 + ~near[:, None]
        gamma[some, sample.n_labelled + (which * n_free[some]).astype(int)] = weights[some] * near
    return _with(
        fits,
        b,
        np.tile(np.arange(model.K), (len(b), 1)),
        statistics_of(sample.rows, model, gamma),
        model.K,
    )


def _nearest_rows(distances: Floats, least: Floats, most: Floats, draws: Floats) -> Flags:
    """Flag the nearest rows, whose number is drawn evenly on a logarithmic scale."""
    n_rows = np.rint(least * (most / least) ** draws).astype(int)
    return distances <= np.sort(distances)[np.arange(len(distances)), n_rows - 1, None]


def merge(
    fits: Components, b: Integers, n_pairs: int, handicap: Floats, K: int, most: float = np.inf
) -> Statistics:
    """Pool the most redundant pairs that share no component.

    `handicap` is (proposals, components): it is added to the loss of a pair for each of the two.
    A pair that would lose more than `most` is taken only if no other is left.
    """
    i, j, losses = take(fits.merging_losses, b)
    losses = losses + 1e250 * (losses > most) + handicap[each(i)] + handicap[each(j)]
    statistics, model = take(fits.step.statistics, b), fits.model.take(b)
    proposal, gone = np.arange(len(b))[:, None], np.zeros((len(b), model.K), bool)
    for _ in range(n_pairs):
        best = losses.argmin(axis=1)[:, None]
        kept, other = i[proposal, best], j[proposal, best]
        one, two = (statistics.components(k, noise=False) for k in (kept, other))
        statistics = put(statistics, each(kept), replace(model, K=1).pooled(one, two))
        gone[proposal, other] = True
        # A pair with a component that is gone is out. One that has just grown is a last resort.
        losses = np.where(
            (i == other) | (j == other), np.inf, losses + 1e200 * ((i == kept) | (j == kept))
        )
    return statistics.components(np.argsort(gone, kind="stable")[:, :K], model.has_noise)


def _with(fits: Components, b: Integers, places: Integers, new: Statistics, K: int) -> Statistics:
    """The statistics of the fits in room for K components, with new ones in these places."""
    room = np.minimum(np.arange(K), np.full((len(b), 1), fits.model.K - 1))
    own = take(fits.step.statistics, b).scaled_to(fits.sample.weight[fits.model.tables[b]])
    return put(own.components(room, fits.model.has_noise), each(places), new)
