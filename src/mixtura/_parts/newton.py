"""One step of iteratively reweighted least squares, as statistics that can be pooled."""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._parts.linear import product

_RIDGE = 1e-10  # It moves no coefficient that the rows determine, and keeps the others finite.
_LONGEST_STEP = 2.0  # Of the linear predictor, in the mean. Further, the quadratic misleads.


class Equations(NamedTuple):
    """The normal equations XᵀWX β = XᵀWz of each component. The columns of X are whitened."""

    matrix: Floats  # (B, K, p, p)
    target: Floats  # (B, K, p)

    @staticmethod
    def of(X: Floats, w: Floats, wz: Floats) -> "Equations":
        """From the (1, p, n) X, and the (B, K, n) weights and weighted working responses."""
        _, p, n = X.shape
        matrix = product(w, (X[:, None] * X[:, :, None]).reshape(1, p * p, n).mT)
        return Equations(matrix.reshape(*w.shape[:2], p, p), product(wz, X.mT))

    def solved(self, previous: Floats | None) -> Floats:
        beta = solve(self.matrix, self.target[..., None])[..., 0]
        if previous is None:
            return beta
        length = np.linalg.norm(beta - previous, axis=2, keepdims=True)
        return previous + (beta - previous) * _LONGEST_STEP / np.maximum(length, _LONGEST_STEP)

    def scales(self) -> "Equations":
        """For each statistic, a change that is large for one row."""
        root = np.sqrt(np.abs(self.matrix.diagonal(0, 2, 3))) + 1e-3
        return Equations(10 * root[..., None] * root[..., None, :], root)


def solve(A: Floats, b: Floats) -> Floats:
    """Return A⁻¹ b for cross-products A, which a component with few rows leaves singular."""
    ridge = _RIDGE * (np.abs(A[..., :1, :1]) + np.abs(A)) + 1e-100
    return np.linalg.solve(A + ridge * np.eye(A.shape[-1]), b)
