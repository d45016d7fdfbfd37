"""The two covariance rules that have no closed form. Each cycle of either raises the likelihood."""

import math

import numpy as np

from mixtura._arrays import Floats, Stack
from mixtura._kernel.compiler import compiled
from mixtura._kernel.matrices import (
    principal_axes,
    rotate_columns,
    rotate_symmetric,
    whiten,
    whiten_into,
)
from mixtura._kernel.vector import keep_loops_rolled
from mixtura._model.stacks import pooled

_MOST_CYCLES = 12
_SMALL_GAIN = 1e-12  # In log-likelihood per row.


def shared_shape(scatter: Stack, counts: Floats, previous: Stack | None) -> Stack:
    """Σ_k = λ_k C, by turns: C = Σ π_k S_k / λ_k, and λ_k = tr(C⁻¹ S_k) / d."""
    K, height, d = scatter.shape
    volumes = np.ones(K) if previous is None else np.exp(whiten(previous)[1] / d)
    C, W = np.empty((1, height, d)), np.empty((1, height, d))
    _alternate(scatter, counts / counts.sum(), volumes, C, W, np.zeros(d), np.empty(1))
    return volumes[:, None, None] * C


@compiled
def _alternate(
    S: Stack, shares: Floats, volumes: Floats, C: Stack, W: Stack, zero: Floats, log_det: Floats
) -> None:
    keep_loops_rolled()
    K, height, d = S.shape
    for _ in range(_MOST_CYCLES):
        for i in range(height):
            for j in range(d):
                C[0, i, j] = 0
                for k in range(K):
                    C[0, i, j] += shares[k] / volumes[k] * S[k, i, j]
        whiten_into(C, zero, W, log_det)
        for i in range(height):  # W becomes C⁻¹ = Wᵀ W, its upper half folded onto the lower.
            for j in range(d if height == 1 else i + 1):
                entry = 0.0
                for p in range(i, height):
                    entry += W[0, p, j if height == 1 else i] * W[0, p, j]
                W[0, i, j] = entry if height == 1 or j == i else 2 * entry
        gain = 0.0
        for k in range(K):
            trace = 0.0
            for i in range(height):
                for j in range(d):
                    trace += W[0, i, j] * S[k, i, j]
            gain += shares[k] * (trace / d / volumes[k] - 1) ** 2
            volumes[k] = trace / d
        if gain < _SMALL_GAIN:
            return


def shared_axes(
    scatter: Stack, counts: Floats, equal_volumes: bool, previous: Stack | None
) -> tuple[Stack, Stack]:
    """One set of axes for all components, and each component's variances along them.

    By turns: fix the variances, and give each pair of axes its best rotation (as in Flury and
    Gautschi's algorithm for common principal components).
    """
    axes, _ = principal_axes(pooled(scatter if previous is None else previous, counts))
    turned = axes.mT @ scatter @ axes
    _turn(turned, counts / counts.sum(), equal_volumes, axes, np.empty(scatter.shape[:2]))
    return axes, np.ascontiguousarray(turned.diagonal(axis1=1, axis2=2)[:, None])


@compiled
def _turn(S: Stack, shares: Floats, equal_volumes: bool, axes: Stack, costs: Floats) -> None:
    """Lower Σ_k Σ_j costs[k, j] S[k, j, j], where costs = π_k / variances up to a factor."""
    keep_loops_rolled()
    K, d, _ = S.shape
    for _ in range(_MOST_CYCLES):
        total = gain = 0.0
        for k in range(K):
            log_volume = 0.0
            for j in range(d if equal_volumes else 0):
                log_volume += math.log(S[k, j, j]) / d
            weight = shares[k] * math.exp(log_volume)
            total += weight
            for j in range(d):
                costs[k, j] = weight / S[k, j, j]
        for q in range(d):
            for p in range(q):
                a = b = 0.0  # A turn by θ changes the sum by a (cos 2θ − 1) + b sin 2θ.
                for k in range(K):
                    a += (costs[k, p] - costs[k, q]) * (S[k, p, p] - S[k, q, q]) / 2
                    b += (costs[k, p] - costs[k, q]) * S[k, p, q]
                angle = math.atan2(-b, -a) / 2 if b else 0.0
                cos, sin = math.cos(angle), math.sin(angle)
                gain += 2 * sin * (a * sin - b * cos)
                rotate_columns(axes, 0, p, q, cos, sin)
                for k in range(K):
                    rotate_symmetric(S, k, p, q, cos, sin)
        if gain < _SMALL_GAIN * total:
            return
