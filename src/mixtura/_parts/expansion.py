"""The Gaussian pass as two matrix products, for rows that many passes go over.

With y = x − c about the table's centre, log N(x | μ, Σ) is linear in t(y) = (1, y, y yᵀ), and the
moments are averages of t(y). Both lose digits for a component that is narrow and far from the
centre, so such a component is computed from its own residuals instead.
"""

import functools
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import put, take
from mixtura._covariance.forms import Diagonal, Matrices
from mixtura._parts.linear import product
from mixtura._parts.normal import Moments, Normal

# With more columns, or more products in all and over a dozen columns, t(y) is too long to keep.
_MOST_DENSE_COLUMNS, _MOST_PRODUCTS, _FEW_COLUMNS = 40, 1 << 22, 12
_LARGEST_VALUE = 1e50  # Its square times a precision must stay finite.
# In squared standard deviations, how far from the centre a mean may lie. A log density then keeps
# eleven digits, and a scatter thirteen.
_FAR_FOR_DENSITY, _FAR_FOR_MOMENTS = 1e5, 1e3


class Expanded(NamedTuple):
    X: Floats  # (T, d, n), without gaps.
    centre: Floats  # (T, 1, d)
    terms: Floats  # (T, terms, n): t(y), with each product once, or only the squares.


class _Pairs(NamedTuple):
    """The products y_i y_j with i ≤ j."""

    i: Integers
    j: Integers
    factors: Floats  # Of Λ_ij y_i y_j in −½ yᵀ Λ y.
    places: Integers  # (d, d): the product that each entry of y yᵀ is.


@functools.cache
def _pairs(d: int) -> _Pairs:
    (i, j), places = np.triu_indices(d), np.empty((d, d), int)
    places[i, j] = places[j, i] = np.arange(len(i))
    return _Pairs(i, j, np.where(i == j, -0.5, -1.0), places)


def expand(X: Floats, weights: Floats | None, form: type[Matrices]) -> Expanded | None:
    """From X of shape (T, d, n). None if that would not pay, or could overflow."""
    T, d, n = X.shape
    if weights is None or len(weights) > T:
        centre = X.sum(axis=2) / n
    else:
        centre = (X @ weights[..., None])[..., 0] / weights.sum(axis=1)[:, None]
    y = X - centre[..., None]
    is_long = d > _MOST_DENSE_COLUMNS or (d > _FEW_COLUMNS and X.size * d / 2 > _MOST_PRODUCTS)
    if (form is not Diagonal and is_long) or np.abs(y).max() > _LARGEST_VALUE:
        return None
    squares = y * y if form is Diagonal else y[:, _pairs(d).i] * y[:, _pairs(d).j]
    return Expanded(X, centre[:, None], np.concatenate([np.ones((T, 1, n)), y, squares], axis=1))


def log_density(normal: Normal, rows: Expanded) -> Floats:
    """With m = μ − c: log N = log N(μ) − ½ mᵀ Λ m + (Λ m)ᵀ y − ½ tr(Λ y yᵀ)."""
    precisions, m = normal.precisions, normal.means - rows.centre
    pull = precisions.times(m[..., None])[..., 0]
    constant = normal.log_peak - 0.5 * np.vecdot(m, pull)
    if isinstance(precisions, Diagonal):
        quadratic = -0.5 * precisions.values
    else:
        i, j, factors, _ = _pairs(m.shape[-1])
        quadratic = factors * precisions.values[..., i, j]
    found = product(np.concatenate([constant[..., None], pull, quadratic], axis=2), rows.terms)

    far = np.vecdot(m * m, precisions.diagonal) > _FAR_FOR_DENSITY
    if far.any():
        b, k = far.nonzero()
        found[b, k] = take(normal, (b, k)).log_density(rows.X[b % len(rows.X)])
    return found


def moments(rows: Expanded, gamma: Floats, N: Floats, form: type[Matrices]) -> Moments:
    """x̄ = c + E[y], and S = E[y yᵀ] − E[y] E[y]ᵀ."""
    d = rows.X.shape[1]
    averages = product(gamma, rows.terms.mT) / N[..., None]
    m = averages[..., 1 : 1 + d]
    (squared_mean,) = form.outer(m)
    squares = averages[..., 1 + d :]
    S = form((squares if form is Diagonal else squares.take(_pairs(d).places, -1)) - squared_mean)
    found = Moments(rows.centre + m, S)

    far = m * m > _FAR_FOR_MOMENTS * S.diagonal
    if not far.any():
        return found
    b, k = np.nonzero(far.any(axis=2))
    return put(found, (b, k), Moments.of(gamma[b, k], rows.X[b % len(rows.X)], N[b, k], form))
