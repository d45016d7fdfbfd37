"""Multinomial logistic regression on a group that is seen only through assignments that err.

With p(t | u) = softmax(B u)_t and D_ts = p(assigned to s | group t), it maximises (Vermunt 2010)

    Σ_n w_n Σ_s γ_ns log Σ_t p(t | u_n) D_ts.

B is (groups, columns of U), and its first row is 0.
"""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats

# A penalty too slight to move a coefficient that the rows determine. It keeps the others finite.
RIDGE = 1e-6
_MOST_STEPS, _LONGEST_STEP, _TOLERANCE = 200, 3.0, 1e-11


class MultinomialLogit(NamedTuple):
    """The columns of U are of about unit scale, and the weights have a mean of about 1."""

    U: Floats
    gamma: Floats
    D: Floats
    weights: Floats

    def objective(self, B: Floats) -> float:
        assigned = self._assigned(prior(B, self.U))
        return self.weights @ np.vecdot(self.gamma, np.log(assigned)) - RIDGE * np.sum(B**2) / 2

    def residuals(self, p: Floats) -> Floats:
        """p(t | assignments, u) − p(t | u): each row's gradient in its logits."""
        return p * ((self.gamma / self._assigned(p)) @ self.D.T - self.gamma.sum(1, keepdims=True))

    def information(self, B: Floats) -> Floats:
        """Minus the second derivatives, in the flattened rows of B but the first."""
        p = prior(B, self.U)
        (S, m), residuals, total = B.shape, self.residuals(p), self.gamma.sum(axis=1)
        ratios = self.gamma / self._assigned(p) / self._assigned(p)
        blocks = np.empty((S - 1, m, S - 1, m))
        for t in range(1, S):
            for u in range(t, S):
                curvature = p[:, t] * p[:, u] * (ratios @ (self.D[t] * self.D[u]) - total)
                curvature -= (t == u) * residuals[:, t]
                block = (self.U.T * (self.weights * curvature)) @ self.U
                blocks[t - 1, :, u - 1] = blocks[u - 1, :, t - 1] = block
        return blocks.reshape(B[1:].size, B[1:].size) + RIDGE * np.eye(B[1:].size)

    def maximum(self) -> Floats:
        """By Newton's method, from the groups' shares. The first column of U is all ones."""
        B, sizes = np.zeros((len(self.D), self.U.shape[1])), self.weights @ self.gamma + RIDGE
        B[:, 0] = np.log(sizes / sizes[0])
        for _ in range(_MOST_STEPS):
            gradient = (self.residuals(prior(B, self.U)).T * self.weights) @ self.U - RIDGE * B
            # The objective need not be concave. With these signs dropped, each step still climbs.
            curvatures, axes = np.linalg.eigh(self.information(B))
            free = axes @ (gradient[1:].ravel() @ axes / np.fmax(abs(curvatures), RIDGE))
            step = np.append(np.zeros(B.shape[1]), free).reshape(B.shape)
            step /= max(1, abs(step).max() / _LONGEST_STEP)
            before = self.objective(B)
            while np.sum(gradient * step) > _TOLERANCE and self.objective(B + step) <= before:
                step /= 2
            B = B + step
            if np.sum(gradient * step) <= _TOLERANCE:
                break
        return B

    def _assigned(self, p: Floats) -> Floats:
        """p(assigned to s | u)"""
        return np.maximum(p @ self.D, 1e-100)


def prior(B: Floats, U: Floats) -> Floats:
    """p(t | u), of shape (n, groups)."""
    logits = U @ B.T
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
