"""Clusters that cross: they share a place, and differ in their correlations.

No single axis shows two of them inside one component. But the products y_i y_j of its whitened rows
then vary more than a Gaussian's along one combination, and that combination tells the rows apart.
"""

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import take
from mixtura._search import policy
from mixtura._search.components import Components


def crossings(fits: Components) -> tuple[Integers, Integers, Flags]:
    """The fits that show more of one than chance gives, and in each the clearest, as `halve` takes
    them: its component, and the rows of one of its two clusters."""
    evidence, beyond = np.zeros(fits.N.shape), np.zeros(fits.gamma.shape, bool)
    for b, k in np.ndindex(*fits.N.shape):
        members = np.flatnonzero((fits.gamma[b, k] > policy.NEGLIGIBLE) & (fits.weights[b] > 0))
        if len(members) > fits.Z.shape[1]:
            evidence[b, k], beyond[b, k, members] = _crossing(fits, b, k, members)
    found = np.flatnonzero(evidence.max(axis=1) > 0)
    parents = evidence[found].argmax(axis=1, keepdims=True)
    return found, parents, beyond[found[:, None], parents]


def _crossing(fits: Components, b: int, k: int, members: Integers) -> tuple[float, Flags]:
    """The evidence, which is about zero for a Gaussian, and the side that each member is on."""
    (mean, S), Z = take(fits.moments, (b, k)), fits.Z[b % len(fits.Z)]
    y = _directions(S.whitener()[0].times(Z[:, members] - mean[:, None]))
    some = slice(None, None, 1 + len(members) // policy.ROWS_FOR_A_CROSSING)
    gamma, weighted = fits.gamma[b, k, members[some]], fits.weighted[b, k, members[some]]
    shares = weighted / weighted.sum()
    variances, D = _principal_products(y[:, some], shares)

    # Among p variables in n rows, chance gives the first principal component (1 + √(p/n))² times
    # the mean variance (Marchenko and Pastur 1967). Here n is the effective number of rows.
    n = weighted.sum() / (shares @ gamma) / fits.sample.unit[fits.model.tables[b]]
    by_chance = variances.mean() * (1 + np.sqrt(len(variances) / n)) ** 2
    t = (y * (D @ y)).sum(axis=0)
    return np.sqrt(n) * (variances[-1] - by_chance), t > shares @ t[some]


def _directions(y: Floats) -> Floats:
    """(q + 1, n): at one distance, or the farthest row would be a principal component by itself.
    With a last row of ones, the products include the y_i themselves."""
    lengths = np.sqrt(np.square(y).mean(axis=0) + 1e-30)
    return np.vstack([np.nan_to_num(y / lengths), np.ones(y.shape[1])]).astype(np.float32)


def _principal_products(y: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The principal variances of the products, and the D for which yᵀ D y has the largest."""
    i, j = np.triu_indices(len(y) - 1, 0, len(y))
    scale = np.where(i == j, np.sqrt(0.5), 1).astype(np.float32)  # A square has twice the variance.
    products, shares = scale[:, None] * y[i] * y[j], shares.astype(np.float32)
    R = (products - (products @ shares)[:, None]) * np.sqrt(shares)
    variances, axes = np.linalg.eigh(R @ R.T)
    D = np.zeros((len(y), len(y)), np.float32)
    D[i, j] = scale * axes[:, -1]
    return variances, D
