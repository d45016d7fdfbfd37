"""The covariances of factor analysers, Σ = W Wᵀ + Ψ, with W of shape d × q and Ψ diagonal."""

from typing import Self

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._covariance.forms import Dense, Matrices


class LowRank(Matrices):
    """`values` are (…, d, q + 1): the loadings W, and the uniquenesses as a last column."""

    __slots__ = ()

    @classmethod
    def of(cls, loadings: Floats, uniquenesses: Floats) -> Self:
        return cls(np.concatenate([loadings, uniquenesses[..., None]], axis=-1))

    @property
    def loadings(self) -> Floats:
        return self.values[..., :-1]

    @property
    def uniquenesses(self) -> Floats:
        return self.values[..., -1]

    @property
    def rank(self) -> int:
        return self.values.shape[-1] - 1

    @property
    def matrices(self) -> Self:
        """These need no factorisation beside them, so they also serve where `Factored` does."""
        return self

    @property
    def log_determinants(self) -> Floats:
        return self.inverse()[1]

    @property
    def diagonal(self) -> Floats:
        return np.vecdot(self.loadings, self.loadings) + self.uniquenesses

    @property
    def dense(self) -> Floats:
        return self.loadings @ self.loadings.mT + Dense.of_diagonal(self.uniquenesses).values

    def times(self, columns: Floats) -> Floats:
        W = self.loadings
        return W @ (W.mT @ columns) + self.uniquenesses[..., None] * columns

    def restricted(self, kept: Integers) -> Self:
        return type(self)(self.values[..., kept, :])

    def inverse(self) -> tuple[Floats, Floats]:
        """A (…, q, d) with Σ⁻¹ = Ψ⁻¹ − Aᵀ A, by Woodbury's identity, and log |Σ|."""
        G = self.loadings.mT / self.uniquenesses[..., None, :]
        (root,), log_determinants = Dense(np.eye(self.rank) + G @ self.loadings).whitener()
        return root @ G, log_determinants + np.log(self.uniquenesses).sum(axis=-1)

    def ordered(self) -> Self:
        """The same matrices with Wᵀ Ψ⁻¹ W diagonal, and the strongest factor first."""
        W = self.loadings
        W = W @ np.linalg.eigh(W.mT / self.uniquenesses[..., None, :] @ W)[1][..., ::-1]
        largest = np.take_along_axis(W, np.abs(W).argmax(axis=-2, keepdims=True), axis=-2)
        return self.of(np.where(largest < 0, -W, W), self.uniquenesses)

    def truncated(self, rank: int) -> Self:
        """With the first factors only, and the same variances."""
        rest = self.loadings[..., rank:]
        return self.of(self.loadings[..., :rank], self.uniquenesses + np.vecdot(rest, rest))
