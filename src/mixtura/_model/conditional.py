"""For many rows at once, the distribution of some columns given each row's other cells."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri, ndtri_exp

from mixtura._arrays import Floats
from mixtura._batch import slices, take
from mixtura._model.density import Density
from mixtura._parts.gaps import conditionals
from mixtura._parts.normal import LOG_2PI
from mixtura._rows import Block

_MOST_ENTRIES = 1 << 20
_HALVINGS = 50  # Of a quantile's bracket, which leaves about the rounding error of its ends.


class Conditionals(NamedTuple):
    """p(y | x) = Σ_k γ_k(x) N(y | m_k(x), C_k), for n rows and t columns in y."""

    weights: Floats  # (n, K)
    means: Floats  # (n, K, t)
    covariances: Floats  # (n, K, t, t)

    @staticmethod
    def of(density: Density, X: Floats, columns: Sequence[int]) -> "Conditionals":
        """These columns must be Gaussian, with no noise. X's own values in them are ignored."""
        X, (K, t) = X.astype(np.float64), (density.model.K, len(columns))
        X[:, columns] = np.nan
        means, covariances = np.empty((K, len(X), t)), np.empty((K, len(X), t, t))
        part, normal = density.joint
        own = np.searchsorted(part.columns, columns)
        for given in conditionals(take(normal, 0), X.T[[*part.columns]]):
            row = np.arange(len(given.rows))[:, None]
            places = (given.columns[..., None] == own).argmax(axis=1)
            means[:, given.rows] = given.means[:, row, places]
            among = row[..., None], places[:, :, None], places[:, None, :]
            covariances[:, given.rows] = given.covariances[:, *among]
        weights = density.scores(Block(X), "responsibilities").responsibilities
        return Conditionals(weights, means.swapaxes(0, 1), covariances.swapaxes(0, 1))

    @property
    def deviations(self) -> Floats:
        """(n, K, t): the components' standard deviations."""
        return np.sqrt(self.covariances.diagonal(0, -2, -1))

    def widened(self, factors: Floats) -> "Conditionals":
        """With the standard deviations times these factors, which are (t,) or (n, t)."""
        squares = factors[..., None, :, None] * factors[..., None, None, :]
        return self._replace(covariances=self.covariances * squares)

    def mean(self) -> Floats:
        """(n, t): E[y | x] = Σ_k γ_k m_k"""
        return self._average(self.means)

    def std(self) -> Floats:
        """(n, t), from Var[y | x] = Σ_k γ_k (C_k + (m_k − E[y | x])²)"""
        offsets = self.means - self.mean()[:, None]
        return np.sqrt(self._average(np.square(self.deviations) + np.square(offsets)))

    def cdf(self, y: Floats) -> Floats:
        """(n, t): each column's own."""
        return self._average(ndtr((y[:, None] - self.means) / self.deviations))

    def normal_scores(self, y: Floats) -> Floats:
        """(n, t): Φ⁻¹ of the cdf, taken from the nearer tail so that it stays finite."""
        z, log_weights = (y[:, None] - self.means) / self.deviations, self._log_weights[..., None]
        below, above = (logsumexp(log_weights + log_ndtr(own), axis=1) for own in (z, -z))
        return np.sign(below - above) * -ndtri_exp(np.minimum(below, above))

    def quantile(self, level: float) -> Floats:
        """(n, t), by bisection. It lies between the components' own quantiles."""
        each = self.means + ndtri(level) * self.deviations
        low, high = each.min(axis=1), each.max(axis=1)
        for _ in range(_HALVINGS if self.weights.shape[1] > 1 else 0):
            below = self.cdf(middle := (low + high) / 2) < level
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return (low + high) / 2

    def logpdf(self, y: Floats) -> Floats:
        """(n,): of all t columns together."""
        L = np.linalg.cholesky(self.covariances)
        whitened = np.linalg.solve(L, (y[:, None] - self.means)[..., None])[..., 0]
        terms = np.square(whitened) + LOG_2PI + 2 * np.log(L.diagonal(0, -2, -1))
        return logsumexp(self._log_weights - terms.sum(axis=2) / 2, axis=1)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """(n, t, size): first z, then y."""
        (n, _, t), bounds = self.means.shape, np.cumsum(self.weights[:, :-1], axis=1)
        own = np.arange(n)[:, None], (bounds[:, None] <= rng.random((n, size, 1))).sum(axis=2)
        residuals = np.linalg.cholesky(self.covariances)[own] @ rng.standard_normal((n, size, t, 1))
        return (self.means[own] + residuals[..., 0]).mT

    @property
    @np.errstate(divide="ignore")
    def _log_weights(self) -> Floats:
        return np.log(self.weights)

    def _average(self, values: Floats) -> Floats:
        return np.einsum("nk,nkt->nt", self.weights, values)


def in_slices(
    density: Density, X: Floats, columns: Sequence[int]
) -> Iterator[tuple[slice, Conditionals]]:
    """The same a slice of rows at a time, which bounds the memory."""
    entries = density.model.K * (X.shape[1] + len(columns) ** 2)
    for some in slices(len(X), _MOST_ENTRIES // entries):
        yield some, Conditionals.of(density, X[some], columns)
