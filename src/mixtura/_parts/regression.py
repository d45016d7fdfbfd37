"""A regression of y on x in each component. The engine's row is a unit, with all its visits."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, gammaln

from mixtura._arrays import Floats, Integers
from mixtura._batch import along, mapped
from mixtura._parts.linear import product
from mixtura._parts.newton import Equations, solve
from mixtura._parts.part import Averages, Parameters, Part
from mixtura._rows import Block

GAUSSIAN, COUNT, BINARY = RESPONSES = "gaussian", "count", "binary"
# Some line passes close to any few rows. So with fewer than so many rows for each parameter, a
# component's variance is held up, towards this share of the others'.
_ROWS_TO_BE_NARROW, _LEAST_SHARE = 5, 0.25


class Panel(NamedTuple):
    """Visits, one unit's after another's. Every unit has at least one."""

    X: Floats  # (p, visits). The first term is 1.
    y: Floats
    waves: Integers  # Which residual variance each visit has.
    bounds: Integers  # (units + 1,): where each unit's visits begin.

    def of(self, units: Integers) -> "Panel":
        lengths = self.bounds[units + 1] - self.bounds[units]
        bounds = np.append(0, np.cumsum(lengths))
        visits = np.arange(bounds[-1]) + np.repeat(self.bounds[units] - bounds[:-1], lengths)
        return Panel(self.X[:, visits], self.y[visits], self.waves[visits], bounds)


def by_unit(values: Floats, bounds: Integers) -> Floats:
    """Sum the last axis over each unit's visits."""
    return values if bounds[-1] < len(bounds) else np.add.reduceat(values, bounds[:-1], axis=-1)


@dataclass(frozen=True, eq=False)
class Regression(Part[Parameters, Averages]):
    """Its last column is the unit's place in the panel. Any others only guide the starts."""

    panel: Panel

    is_monotone, is_conditional = False, True

    def visits(self, rows: Block) -> Panel:
        return self.panel.of(rows.X[0, :, self.columns[-1]].astype(np.intp))

    @property
    def encoding(self) -> Hashable:
        return self

    @property
    def p(self) -> int:
        return len(self.panel.X)

    @property
    def mean_length(self) -> float:
        return len(self.panel.y) / (len(self.panel.bounds) - 1)

    def coordinates(self, X: Floats) -> Floats:
        return X[:, :-1]

    def sample(self, parameters: Parameters, z: Integers, rng: np.random.Generator) -> Floats:
        raise TypeError("A response is drawn given its predictors, by the fitted model.")

    def restrained(self, leap: Averages, step: Averages) -> Averages:
        return leap


@dataclass(frozen=True, eq=False)
class Generalised(Regression[Floats, Equations]):
    """Poisson counts with log μ = βᵀx, or yes and no with logit μ = βᵀx."""

    response: str

    def encode(self, rows: Block) -> tuple[Any, ...]:
        X, y, _, bounds = self.visits(rows)
        return X[None], y[None], bounds[None], by_unit(-gammaln(y + 1), bounds)[None]

    def log_density(self, parameters: Floats, x: tuple[Any, ...]) -> Floats:
        X, y, (bounds,), constant = x
        eta = product(parameters, X).clip(-100, 100)
        cumulant = np.exp(eta) if self.response == COUNT else np.log1p(np.exp(eta))
        return by_unit(y * eta - cumulant, bounds) + constant

    def statistics(self, given: Floats | None, x: Any, gamma: Floats, N: Floats) -> Equations:
        X, y, (bounds,), _ = x
        if given is None:  # The usual start of a generalised linear model: μ near y.
            eta = np.log(y + 0.5) - (0 if self.response == COUNT else np.log(1.5 - y))
        else:
            eta = product(given, X).clip(-100, 100)
        mu = mean_of(self.response, eta)
        variance = mu if self.response == COUNT else mu * (1 - mu)
        shares = np.repeat(gamma / N[..., None], np.diff(bounds), axis=2)
        return Equations.of(X, shares * variance, shares * (variance * eta + y - mu))

    def maximise(self, averages: Equations, N: Floats, previous: Floats | None) -> Floats:
        return averages.solved(previous)

    def scales(self, averages: Equations) -> Equations:
        return averages.scales()

    def n_parameters(self, K: Integers) -> Integers:
        return K * self.p

    def work(self) -> int:
        return math.ceil(self.mean_length * (60 + self.p**2))

    def room(self) -> int:
        return math.ceil(self.mean_length * (2 + self.p**2 / 16))


def mean_of(response: str, eta: Floats) -> Floats:
    """Return the inverse of the response's link."""
    return np.exp(eta) if response == COUNT else expit(eta) if response == BINARY else eta


class Lines(NamedTuple):
    beta: Floats  # (B, K, p)
    variances: Floats  # (B, K, waves): σ².
    effects: Floats  # (B, K, 2, 2): G, with zeros for the random effects that the model lacks.


class Products(NamedTuple):
    """Expected cross-products, as averages over a component's units."""

    visits: Floats  # (B, K, waves, ·, ·): of x, then each b_a x_i with a, i < q, then y.
    effects: Floats  # (B, K, 1 + q, 1 + q): of 1 and b.


@dataclass(frozen=True, eq=False)
class Linear(Regression[Lines, Products]):
    """y = βᵀx + bᵀx + ε, with a unit's own b ~ N(0, G) on the first q terms, and ε ~ N(0, σ²).

    A unit is encoded as the cross-products of its (x, y) in each wave, so a pass does not depend
    on its length. The M step also fits the mean and the scale of b (Liu, Rubin and Wu 1998),
    without which EM crawls where G is large or nearly singular.
    """

    q: int = 0  # At most 2.
    n_waves: int = 1
    own_variances: bool = True  # Whether each component has its σ²,
    own_effects: bool = False  # and its G.
    spread: float = 1.0  # A typical variance of y, about one regression for all.
    floor: float = 0.0  # The least σ².

    def encode(self, rows: Block) -> Floats:
        X, y, waves, bounds = self.visits(rows)
        a, n = [*X, y] if self._expansion is None else [X[0], y], len(bounds) - 1
        cells = waves * n + np.repeat(np.arange(n), np.diff(bounds))
        pairs = zip(*_triangle(len(a))[:2], strict=True)
        sums = [np.bincount(cells, a[i] * a[j], self.n_waves * n).reshape(-1, n) for i, j in pairs]
        return np.stack(sums, axis=1, dtype=float).reshape(1, -1, n)

    @cached_property
    def _expansion(self) -> Floats | None:
        """The map to the cross-products from the sums of 1, y and y², if a wave has only one x."""
        (X, _, waves, _), x = self.panel, np.zeros((self.p + 1, self.n_waves))
        x[:-1, waves] = X
        if self.n_waves == 1 or not np.allclose(x[:-1, waves], X, rtol=0, atol=1e-12):
            return None
        (i, j, _), y = _triangle(self.p + 1), np.eye(self.p + 1)[:, -1:]
        blocks = np.stack(np.broadcast_arrays(x[i] * x[j], x[i] * y[j], y[i] * y[j]))
        return np.einsum("stw,wv->wtvs", blocks, np.eye(self.n_waves)).reshape(-1, 3 * self.n_waves)

    def log_density(self, parameters: Lines, x: Floats) -> Floats:
        return self.posterior(parameters, x)[0]

    def posterior(self, parameters: Lines, x: Floats) -> tuple[Floats, list[Floats], list[Floats]]:
        """Return log p(y), and the mean and the triangle of the covariance of b given y.

        With r = y − Xβ, W = 1/σ², h = ZᵀWr and S = ZᵀWZ, these are C h and C = (I + G S)⁻¹ G, and
        −2 log p(y) = rᵀWr − hᵀC h + log |I + G S| + Σ log 2πσ².
        """
        beta, variances, G = parameters
        (B, K, p), (i, j, _) = beta.shape, _triangle(self.p + 1)
        vectors = np.zeros((B, K, 3 if self.q else 1, p + 1))  # From (x, y) to r and to z.
        vectors[:, :, 0, :p], vectors[:, :, 0, p] = -beta, 1
        vectors[:, :, 1:] = np.eye(2, p + 1)[: 2 * bool(self.q)]
        u, v = (vectors[:, :, own] for own in _triangle(vectors.shape[2])[:2])
        folded = u[..., i] * v[..., j] + (i != j) * u[..., j] * v[..., i]
        coefficients = folded[:, :, :, None] / variances[:, :, None, :, None]
        coefficients[:, :, 0, :, 0] += np.log(math.tau * variances)
        coefficients = coefficients.reshape(B, -1, self.n_waves * len(i))
        if self._expansion is not None:
            coefficients = coefficients @ self._expansion
        found = product(coefficients, x).reshape(B, K, -1, x.shape[2])
        if not self.q:
            return -0.5 * found[:, :, 0], [], []
        squares, h0, h1, s00, s01, s11 = np.moveaxis(found, 2, 0)
        g00, g01, g11 = G[..., 0, :1], G[..., 0, 1:], G[..., 1, 1:]
        det = g00 * g11 - g01**2
        c00, c01, c11 = g00 + det * s11, g01 - det * s01, g11 + det * s00
        D = 1 + c00 * s00 + (c01 + g01) * s01 + g11 * s11
        c00, c01, c11 = c00 / D, c01 / D, c11 / D
        b0, b1 = c00 * h0 + c01 * h1, c01 * h0 + c11 * h1
        return -0.5 * (squares - b0 * h0 - b1 * h1 + np.log(D)), [b0, b1], [c00, c01, c11]

    def statistics(self, given: Lines | None, x: Floats, gamma: Floats, N: Floats) -> Products:
        (B, K, n), p, q = gamma.shape, self.p, self.q
        moments = np.empty((B, K, 6 if q else 1, n))  # γ E[(1, b)(1, b)ᵀ] / N, as a triangle.
        shares = np.divide(gamma, N[..., None], out=moments[:, :, 0])
        if q:
            _, (b0, b1), (c00, c01, c11) = self.posterior(given or self._vague, x)
            for j, own in enumerate([b0, b1, c00 + b0 * b0, c01 + b0 * b1, c11 + b1 * b1], 1):
                np.multiply(shares, own, out=moments[:, :, j])
        sums = product(moments.reshape(B, -1, n), x.mT)
        if self._expansion is not None:
            sums = sums @ self._expansion.T
        sums = sums.reshape(*moments.shape[:3], self.n_waves, -1)
        a = np.array([*[0] * p, *np.repeat(range(1, q + 1), q), 0])
        i = np.array([*range(p), *[*range(q)] * q, p])
        pairs, cells = _triangle(3)[2], _triangle(p + 1)[2]
        return Products(
            sums.swapaxes(2, 3)[..., pairs[a[:, None], a], cells[i[:, None], i]],
            moments.sum(axis=3)[..., pairs[: q + 1, : q + 1]],
        )

    def maximise(self, averages: Products, N: Floats, previous: Lines | None) -> Lines:
        """Regress y on x and on the b_a x_i, whose coefficients α rescale b."""
        (products, effects), p, q = averages, self.p, self.q
        weights = 1.0 if previous is None else self.spread / previous.variances[..., None, None]
        M = (weights * products).sum(axis=2)
        on_x = solve(M[..., :p, :p], M[..., :p, p:])
        rest, G = np.ones((*N.shape, q * q + 1, 1)), np.zeros((*N.shape, 2, 2))
        if q:
            R = _averaged(M[..., p:, p:] - M[..., p:, :p] @ on_x, N, self.own_effects)
            rest[..., :-1, :] = -solve(R[..., :-1, :-1], R[..., :-1, -1:])
        beta = on_x @ rest
        residual = np.concatenate([-beta, rest], axis=2)[:, :, None]
        squares = (residual.mT @ products @ residual)[..., 0, 0]
        squares = np.maximum(squares, 1e-12 * products[..., -1, -1])  # Less is lost to rounding.
        if q:
            alpha, mu = -rest[..., :-1, 0].reshape(*N.shape, q, q), effects[..., 1:, :1]
            beta[..., :q, :] += alpha.mT @ mu
            scatter = _averaged(effects[..., 1:, 1:] - mu @ mu.mT, N, self.own_effects)
            G[..., :q, :q] = alpha.mT @ scatter @ alpha
            G[:] = _positive(G, 1e-9 * self.spread * (np.arange(2) < q))
        return Lines(beta[..., 0], self._variances(squares, products[..., 0, 0], N), G)

    def _variances(self, squares: Floats, lengths: Floats, N: Floats) -> Floats:
        common = _averaged(squares, N) / (_averaged(lengths, N) + 1e-100)
        if not self.own_variances:
            return np.maximum(common, self.floor)
        lack = np.maximum(1 - N[..., None] * lengths / (_ROWS_TO_BE_NARROW * (self.p + 1)), 0)
        lack = np.minimum(lack, 1)
        typical = np.maximum(common, _averaged(lack, N) * self.spread)  # All may be small.
        least = np.maximum(_LEAST_SHARE * lack**2 * typical, self.floor)
        return np.maximum(squares / (lengths + 1e-100), least)

    @property
    def _vague(self) -> Lines:
        """Parameters under which b takes up whatever it can of a unit's y."""
        G = np.diag(self.spread * (np.arange(2) < self.q))
        lines = Lines(np.zeros(self.p), np.full(self.n_waves, self.spread / 4), G)
        return mapped(lambda own: own[None, None], lines)

    def scales(self, averages: Products) -> Products:
        def scale(M: Floats) -> Floats:
            root = np.sqrt(np.abs(M.diagonal(0, -2, -1))) + 1e-50
            return root[..., None] * root[..., None, :]

        return mapped(scale, averages)

    def n_parameters(self, K: Integers) -> Integers:
        n_effects = self.q * (self.q + 1) // 2 * (K if self.own_effects else 1)
        return K * self.p + self.n_waves * (K if self.own_variances else 1) + n_effects

    def optimism(self, parameters: Lines, N: Floats) -> Floats:
        """Return what a line on so few units gains by chance, beyond what a criterion charges.

        It is the small-sample term of the AICc for each class (Naik, Shi and Tsai 2007), and more
        for a narrow class, whose rows were picked for lying near its line.
        """
        k, variances = self.p + 1, parameters.variances.mean(axis=2)
        narrowness = np.maximum(np.log(_averaged(variances, N) / variances) / 2, 0)
        return (1 + narrowness) * k * (k + 1) / np.maximum(N * self.mean_length - k - 1, 1)

    def rows_needed(self) -> float:
        return 2.5 if self.q else 0.5  # A random effect already lets one unit differ.

    def work(self) -> int:
        return self.n_waves * (self.p + 2) ** 2 + 200 * bool(self.q)

    def room(self) -> int:
        return 8 + self.n_waves * self.p**2 // 32


@cache
def _triangle(d: int) -> tuple[Integers, Integers, Integers]:
    """Return the rows and columns of an upper triangle, and the place in it of each entry."""
    i, j = np.triu_indices(d)
    places = np.empty((d, d), int)
    places[i, j] = places[j, i] = range(len(i))
    return i, j, places


def _averaged(values: Floats, N: Floats, is_own: bool = False) -> Floats:
    """Give every component the mean over all, unless each has its own."""
    if is_own:
        return values
    shares = along(N / N.sum(axis=1, keepdims=True), values)
    return (shares * values).sum(axis=1, keepdims=True).repeat(N.shape[1], axis=1)


def _positive(G: Floats, least: Floats) -> Floats:
    """Return the 2 × 2 matrices as covariances, which extrapolated statistics may not give."""
    sigma = np.sqrt(np.maximum(G.diagonal(0, 2, 3), least))
    bound = sigma[..., None] * sigma[..., None, :]
    return np.where(np.eye(2), bound, G.clip(-(1 - 1e-9) * bound, (1 - 1e-9) * bound))
