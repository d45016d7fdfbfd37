"""Dense and diagonal matrices, as types with the same operations.

Each value holds any number of d × d matrices, along leading axes such as (B, K).
"""

from typing import NamedTuple, Self

import numpy as np

from mixtura import _equations
from mixtura._arrays import Floats, Integers
from mixtura._batch import along
from mixtura._covariance.cholesky import inverse_cholesky


class _Values(NamedTuple):
    values: Floats


class Matrices(_Values):
    """What both forms can do."""

    __slots__ = ()

    @classmethod
    def of_diagonal(cls, diagonal: Floats) -> Self:
        """diag(v)"""
        raise NotImplementedError

    @classmethod
    def outer(cls, v: Floats) -> Self:
        """v vᵀ"""
        raise NotImplementedError

    @classmethod
    def of_rows(cls, gamma: Floats, X: Floats, mu: Floats, N: Floats) -> Self:
        """The covariances of the rows X (…, d, n) about μ, weighted by γ."""
        raise NotImplementedError

    @classmethod
    def like(cls, other: "Matrices") -> Self:
        """The same matrices in this form. The diagonal one drops the correlations."""
        return cls(other.dense if cls is Dense else other.diagonal)

    @property
    def diagonal(self) -> Floats:
        """(…, d)"""
        raise NotImplementedError

    @property
    def dense(self) -> Floats:
        """(…, d, d)"""
        raise NotImplementedError

    def times(self, columns: Floats) -> Floats:
        """A x, for each column x of (…, d, n)."""
        raise NotImplementedError

    def gram(self) -> Self:
        """Aᵀ A"""
        raise NotImplementedError

    def transposed(self) -> Self:
        raise NotImplementedError

    def trace_with(self, other: Self) -> Floats:
        """tr(Aᵀ B)"""
        raise NotImplementedError

    def restricted(self, kept: Integers) -> Self:
        """The rows and columns at these places."""
        raise NotImplementedError

    def cholesky(self) -> Self:
        """Lower triangular L with L Lᵀ = A."""
        raise NotImplementedError

    def whitener(self) -> tuple[Self, Floats]:
        """W = L⁻¹, so that Wᵀ W = A⁻¹, and log |A|, which is finite only if A is positive."""
        raise NotImplementedError

    def plus(self, other: Self) -> Self:
        return type(self)(self.values + other.values)

    def scaled(self, factors: Floats) -> Self:
        """Each matrix times its own number."""
        return type(self)(along(factors, self.values) * self.values)

    def pooled(self, N: Floats) -> Self:
        """Σ_k N_k A_k / N: from (B, K) matrices to (B, 1)."""
        shares = _equations.mixing_weights(N)[:, None]
        flat = shares @ self.values.reshape(*N.shape, -1)
        return type(self)(flat.reshape(len(N), 1, *self.values.shape[2:]))


class Diagonal(Matrices):
    """`values` are the diagonals, (…, d)."""

    __slots__ = ()

    @classmethod
    def of_diagonal(cls, diagonal: Floats) -> Self:
        return cls(diagonal)

    @classmethod
    def outer(cls, v: Floats) -> Self:
        return cls(v * v)

    @classmethod
    def of_rows(cls, gamma: Floats, X: Floats, mu: Floats, N: Floats) -> Self:
        return cls(_equations.means(gamma, np.square(X - mu[..., None]), N))

    @property
    def diagonal(self) -> Floats:
        return self.values

    @property
    def dense(self) -> Floats:
        return Dense.of_diagonal(self.values).values

    def times(self, columns: Floats) -> Floats:
        return self.values[..., None] * columns

    def gram(self) -> Self:
        return self.outer(self.values)

    def transposed(self) -> Self:
        return self

    def trace_with(self, other: Self) -> Floats:
        return np.vecdot(self.values, other.values)

    def restricted(self, kept: Integers) -> Self:
        return type(self)(self.values[..., kept])

    def cholesky(self) -> Self:
        return type(self)(np.sqrt(self.values))

    @np.errstate(all="ignore")
    def whitener(self) -> tuple[Self, Floats]:
        return type(self)(1 / np.sqrt(self.values)), np.log(self.values).sum(axis=-1)


class Dense(Matrices):
    """`values` are the matrices, (…, d, d)."""

    __slots__ = ()

    @classmethod
    def of_diagonal(cls, diagonal: Floats) -> Self:
        d = diagonal.shape[-1]
        flat = np.zeros((*diagonal.shape[:-1], d * d))
        flat[..., :: d + 1] = diagonal
        return cls(flat.reshape(*diagonal.shape, d))

    @classmethod
    def outer(cls, v: Floats) -> Self:
        return cls(v[..., :, None] * v[..., None, :])

    @classmethod
    def of_rows(cls, gamma: Floats, X: Floats, mu: Floats, N: Floats) -> Self:
        return cls(_equations.covariances(gamma, X, mu, N))

    @property
    def diagonal(self) -> Floats:
        return self.values.diagonal(0, -2, -1)

    @property
    def dense(self) -> Floats:
        return self.values

    def times(self, columns: Floats) -> Floats:
        return self.values @ columns

    def gram(self) -> Self:
        # NumPy multiplies small matrices several times faster when both are contiguous.
        return type(self)(self.values.mT.copy() @ self.values)

    def transposed(self) -> Self:
        return type(self)(self.values.mT)

    def trace_with(self, other: Self) -> Floats:
        return np.einsum("...ij,...ij->...", self.values, other.values)

    def restricted(self, kept: Integers) -> Self:
        return type(self)(self.values[..., kept[:, None], kept])

    def cholesky(self) -> Self:
        return type(self)(np.linalg.cholesky(self.values))

    def whitener(self) -> tuple[Self, Floats]:
        W, log_determinants = inverse_cholesky(self.values)
        return type(self)(W), log_determinants


def as_stack(matrices: Matrices) -> Floats:
    """(…, d, d), or (…, 1, d) for diagonal ones: how files and compiled code hold both forms."""
    return matrices.values[..., None, :] if isinstance(matrices, Diagonal) else matrices.dense


def from_stack(stack: Floats) -> Matrices:
    return Diagonal(stack[..., 0, :]) if stack.shape[-2] == 1 else Dense(stack)
