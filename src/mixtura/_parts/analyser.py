"""One factor analyser: x = μ + W y + ε, with y ~ N(0, I) and ε ~ N(0, Ψ).

Rows are (n, d). A cell that is missing, or measured with a known variance, has its own precision
in the place of 1 / ψ. Then each row has its own q × q posterior, and costs d q² and not d q.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.forms import Dense, Diagonal
from mixtura._covariance.low_rank import LowRank
from mixtura._equations import TINY_COUNT
from mixtura._parts.normal import FARTHEST, LOG_2PI

_SPARE_AXES, _POWER_ITERATIONS = 8, 2  # As Halko et al. (2011) advise.
# Shares of a column's variance. Loadings of zero would stay zero, and so would a uniqueness.
_WEAKEST_FACTOR, _LEAST_UNIQUENESS = 1e-3, 1e-2


class JointMoments(NamedTuple):
    """The moments of x and y together, but for the covariances among the columns of x."""

    means: Floats
    scatter: Diagonal
    factor_means: Floats
    cross: Floats  # (d, q): cov(x, y)
    factor_scatter: Floats  # (q, q): cov(y)

    @staticmethod
    def implied(means: Floats, covariances: LowRank) -> "JointMoments":
        """Those of the analysers themselves."""
        y = np.zeros((*means.shape[:-1], covariances.rank))
        yy = Dense.of_diagonal(y + 1).values
        return JointMoments(means, Diagonal(covariances.diagonal), y, covariances.loadings, yy)

    def about(self, means: Floats) -> "JointMoments":
        """The moments about these means of x, and about zero for y."""
        gap, y = self.means - means, self.factor_means
        return JointMoments(
            means,
            self.scatter.plus(Diagonal.outer(gap)),
            np.zeros(y.shape),
            self.cross + gap[..., None] * y[..., None, :],
            self.factor_scatter + Dense.outer(y).values,
        )


class FactorScores(NamedTuple):
    """p(y | x) = N(m, V), for each row."""

    residuals: Floats  # (n, d): x − μ, and 0 in a gap.
    precisions: Floats  # (1 or n, d): of x given y, and 0 in a gap.
    m: Floats  # (n, q)
    V: Floats  # (1 or n, q, q)
    log_determinants: Floats  # (1 or n,): of V⁻¹.


class Analyser(NamedTuple):
    mean: Floats
    W: Floats
    psi: Floats

    @staticmethod
    def near(X: Floats, gamma: Floats, rank: int, floor: Floats) -> "Analyser":
        """A start: the principal components of the standardised rows (Tipping and Bishop 1999)."""
        shares, observed = gamma / gamma.sum(), ~np.isnan(X)
        counts = shares @ observed + 1e-300
        mean = shares @ np.where(observed, X, 0) / counts
        R = np.where(observed, X - mean, 0)
        variances = shares @ (R * R) / counts + floor
        Y = (R * np.sqrt(shares)[:, None] / np.sqrt(variances)).astype(np.float32)
        strengths, axes = _principal_axes(Y, rank)
        rest = max(np.vecdot(Y, Y).sum() - strengths.sum(), 0) / max(len(mean) - rank, 1)
        W = axes * np.sqrt(np.maximum(strengths - rest, _WEAKEST_FACTOR))
        psi = np.maximum(1 - np.vecdot(W, W), _LEAST_UNIQUENESS)
        return Analyser(mean, np.sqrt(variances)[:, None] * W, variances * psi)

    @property
    def covariance(self) -> LowRank:
        return LowRank.of(self.W, self.psi)

    def posterior(self, X: Floats, errors: Floats | None = None) -> FactorScores:
        """With P the precisions: V = (I + Wᵀ P W)⁻¹, and m = V Wᵀ P (x − μ)."""
        (mean, W, psi), q = self, self.W.shape[1]
        r = X - mean
        G = W / psi[:, None]
        if errors is None and not np.isnan(pulls := r @ G).any():  # A gap would show in them.
            precision = np.eye(q) + (G.T @ W)[None]
            V = np.linalg.inv(precision)
            return FactorScores(r, 1 / psi[None], pulls @ V[0], V, np.linalg.slogdet(precision)[1])
        missing = np.isnan(r)
        r[missing], P = 0, ~missing / (psi if errors is None else psi + errors)
        root, log_determinants = Dense(np.eye(q) + (P @ self._squares).reshape(-1, q, q)).whitener()
        V = root.gram().values
        return FactorScores(r, P, np.vecdot(V, (P * r @ W)[:, None]), V, log_determinants)

    def log_density(self, X: Floats, errors: Floats | None = None) -> Floats:
        """Δ² = |m|² + (x − μ − W m)ᵀ P (x − μ − W m), a sum of squares that loses no digits."""
        r, P, m, _, log_determinants = self.posterior(X, errors)
        r -= m @ self.W.T
        r *= r
        distances = np.fmin(np.vecdot(m, m) + np.vecdot(P, r), FARTHEST)
        cells = np.log(P, out=np.full(P.shape, LOG_2PI), where=P > 0) - LOG_2PI
        return (cells.sum(axis=1) - log_determinants - distances) / 2

    def moments(self, pieces: Iterable[tuple[Floats, Floats | None, Floats]]) -> JointMoments:
        """From some rows at a time, each with their errors and their γ."""
        N, *sums = map(sum, zip(*(self._sums(*piece) for piece in pieces), strict=True))
        x, xx, y, xy, yy = (np.divide(total, N + TINY_COUNT) for total in sums)
        scatter = Diagonal(np.maximum(xx - x * x, 0))
        return JointMoments(self.mean + x, scatter, y, xy - np.outer(x, y), yy - np.outer(y, y))

    def expected(self, found: FactorScores) -> Floats:
        """E[x − μ] of the true rows: between what was measured and W m, by their precisions."""
        explained = found.m @ self.W.T
        return explained + self.psi * found.precisions * (found.residuals - explained)

    def completed(self, X: Floats) -> tuple[Floats, Floats]:
        """The rows with each gap at its conditional mean, and its variance there: wᵀ V w + ψ."""
        _, _, m, V, _ = self.posterior(X)
        gaps, variances = np.isnan(X), V.reshape(len(V), -1) @ self._squares.T + self.psi
        return np.where(gaps, self.mean + m @ self.W.T, X), gaps * variances

    def given(self, y: Floats, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(y), len(self.psi)))
        return self.mean + y @ self.W.T + np.sqrt(self.psi) * noise

    def _sums(self, X: Floats, errors: Floats | None, gamma: Floats) -> tuple[Floats, ...]:
        """Σ γ times the expectations of 1, r, r², y, r yᵀ and y yᵀ, with r = x − μ."""
        r, P, m, V, _ = found = self.posterior(X, errors)
        weighted, (d, q) = gamma[:, None] * m, self.W.shape
        if errors is None and len(P) == 1 and P.all():
            rr, ry, yy = np.zeros(d), np.zeros((d, q)), gamma.sum() * V[0]
        else:  # Given y, a cell keeps this share of its prior variance.
            r, unknown = self.expected(found), 1 - self.psi * P
            V = gamma[:, None] * V.reshape(len(V), -1)
            rr = np.vecdot(np.square(unknown).T @ V, self._squares) + self.psi * (gamma @ unknown)
            ry = np.vecdot((unknown.T @ V).reshape(d, q, q), self.W[:, None])
            yy = V.sum(axis=0).reshape(q, q)
        first, ry, yy = gamma @ r, ry + r.T @ weighted, yy + m.T @ weighted
        r *= r
        return gamma.sum(), first, rr + gamma @ r, weighted.sum(axis=0), ry, yy

    @property
    def _squares(self) -> Floats:
        """(d, q²): w wᵀ for each column's loadings."""
        return Dense.outer(self.W).values.reshape(len(self.W), -1)


def _principal_axes(Y: Floats, rank: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues of Yᵀ Y and their vectors, by subspace iteration."""
    d = Y.shape[1]
    axes = np.random.default_rng(0).standard_normal((d, min(rank + _SPARE_AXES, d)), Y.dtype)
    for _ in range(_POWER_ITERATIONS):
        axes = np.linalg.qr(Y.T @ (Y @ axes))[0]
    scores = (Y @ axes).astype(np.float64)
    strengths, turn = np.linalg.eigh(scores.T @ scores)
    return strengths[: -rank - 1 : -1], axes @ turn[:, : -rank - 1 : -1]
