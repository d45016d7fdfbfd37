"""What makes drawn rows look like the fitted ones, beyond the mixture that finds their groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._covariance.forms import Dense
from mixtura._equations import responsibilities
from mixtura._model.correlated import Correlated
from mixtura._model.empirical import Empirical, Lattice
from mixtura._parts.nodes import drawn_places

_FARTHEST_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class Copula:
    """A mixture of many small classes over the ranks u = F(x) of each column.

    A class has its own share of each cell of a column's ranks, and a Gaussian copula between the
    columns. So it keeps heaps, zeros that go together, and the correlations of any types.
    """

    weights: Floats  # (K,)
    margins: tuple[Empirical, ...]
    edges: tuple[Floats, ...]  # Of each column's cells, from 0 to 1.
    below: tuple[Floats, ...]  # (K, edges): each class's share below them.
    factors: Floats  # (K, d (d + 1) / 2): the lower Cholesky factors of the correlations.

    def completed(self, X: Floats, grids: Sequence[Lattice], rng: np.random.Generator) -> Floats:
        """Return the rows with their gaps drawn: first the class, then the ranks."""
        from scipy.special import ndtr  # It is slow to load.

        seen = ~np.isnan(X)
        U = ranks(X, self.margins, grids, rng) if seen.any() else X.T.copy()
        joint = np.log(self.weights)[:, None].repeat(len(X), axis=1)
        for j in np.flatnonzero(seen.any(axis=0)):
            shares = np.diff(self.below[j])[:, cells_of(U[j], self.edges[j])]
            joint += np.log(shares + 1e-6) * seen[:, j]
        z = drawn_places(responsibilities(joint)[0].T, rng)
        for k in np.unique(z).tolist():
            rows, below = np.flatnonzero(z == k), [own[k] for own in self.below]
            if seen[rows].any():
                Y = self._normals.drawn(k, normal_scores(U[:, rows], self.edges, below).T, rng).T
            else:
                Y = self._lower[k] @ rng.standard_normal((len(U), len(rows)))
            U[:, rows] = [*map(np.interp, ndtr(Y), below, self.edges)]
        return np.where(seen, X, np.transpose([*map(Empirical.quantile, self.margins, U)]))

    @cached_property
    def _lower(self) -> Floats:
        L = np.zeros((len(self.weights), d := len(self.margins), d))
        L[:, *np.tril_indices(d)] = self.factors
        return L / np.linalg.norm(L, axis=2, keepdims=True)

    @cached_property
    def _normals(self) -> Correlated:
        return Correlated(np.zeros(self._lower.shape[:2]), Dense(self._lower @ self._lower.mT))


def ranks(
    X: Floats, margins: Sequence[Empirical], grids: Sequence[Lattice], rng: np.random.Generator
) -> Floats:
    """Return the (d, n) u = F(x)."""
    columns = zip(margins, X.T, grids, strict=True)
    return np.array([margin.drawn_share(x, grid.step, rng) for margin, x, grid in columns])


def cells_of(u: Floats, edges: Floats) -> Integers:
    return np.searchsorted(edges[1:-1], u, "right")


def normal_scores(U: Floats, edges: Any, below: Any) -> Floats:
    """Return Φ⁻¹ of the (d, n) ranks, as ranks within the class that has these shares."""
    from scipy.special import ndtri

    return ndtri(np.clip([*map(np.interp, U, edges, below)], _FARTHEST_SHARE, 1 - _FARTHEST_SHARE))


@dataclass(frozen=True, eq=False)
class Likeness:
    grids: tuple[Lattice, ...]
    orders: tuple[tuple[int, int], ...] = ()  # Columns of which the first never exceeds the second.
    copula: Copula | None = None  # Only if the mixture's own draws differ visibly from the rows.

    def recorded(self, drawn: Floats, X: Floats | None = None) -> Floats:
        """Return drawn rows on the grids and in the orders. With X, only its gaps were drawn."""
        found = np.column_stack([*map(Lattice.nearest, self.grids, drawn.T)])
        is_free = np.ones(found.shape, bool) if X is None else np.isnan(X)
        found = found if X is None else np.where(is_free, found, X)
        for i, j in self.orders * 2:  # Mending one order may break an earlier one.
            for own, other, side in ((i, j, -1), (j, i, 1)):
                rows, grid = (found[:, i] > found[:, j]) & is_free[:, own], self.grids[own]
                limit = found[rows, other] + side * 0.499 * grid.step
                found[rows, own] = grid.nearest(limit.clip(grid.low, grid.high))
        return found

    def as_json(self) -> dict[str, Any]:
        grids = [[float(v) if np.isfinite(v) else None for v in own] for own in self.grids]
        fields: dict[str, Any] = {"grids": grids, "orders": [*map(list, self.orders)]}
        if own := self.copula:
            columns = zip(own.margins, own.edges, own.below, strict=True)
            fields |= {"weights": own.weights, "factors": own.factors}
            fields["columns"] = [m._asdict() | {"edges": e, "below": b} for m, e, b in columns]
        return fields

    @staticmethod
    def from_json(fields: Any, d: int) -> "Likeness":
        try:
            grids = np.array(fields["grids"], float).reshape(d, 4)
            grids = np.where(np.isnan(grids), Lattice(), grids)
            orders = np.array(fields["orders"], int).reshape(-1, 2)
            _require(
                (grids[:, 0] >= 0) & (grids[:, 2] <= grids[:, 3]), (orders >= 0) & (orders < d)
            )
            copula = _copula(fields, d) if "columns" in fields else None
            return Likeness(
                (*map(Lattice._make, grids.tolist()),), (*map(tuple, orders.tolist()),), copula
            )
        except (KeyError, TypeError, ValueError, IndexError, OverflowError):
            raise ValueError('its "likeness" is damaged; remove it, or fit again.') from None


def _copula(fields: Any, d: int) -> Copula:
    weights = np.array(fields["weights"], float).ravel()
    factors = np.array(fields["factors"], float).reshape(K := len(weights), d * (d + 1) // 2)
    values, shares, edges, below = (
        tuple(np.array(own[name], float) for own in fields["columns"])
        for name in ("values", "shares", "edges", "below")
    )
    _require(K, len(edges) == d, weights > 0, *map(np.isfinite, (weights, factors, *values)))
    _require(factors[:, np.cumsum(np.arange(1, d + 1)) - 1] > 0)
    _require(*(np.diff(own) >= 0 for own in (*values, *shares, *edges, *below)))
    for x, u, own, each in zip(values, shares, edges, below, strict=True):
        _require(x.shape == u.shape == (len(u),), each.shape == (K, *own.shape), len(u) > 1, own[1])
    return Copula(weights, (*map(Empirical, values, shares),), edges, below, factors)


def _require(*conditions: Any) -> None:
    if not all(map(np.all, conditions)):
        raise ValueError
