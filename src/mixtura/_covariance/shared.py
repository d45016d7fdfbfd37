"""The two covariance rules that have no closed form. Each cycle of either raises the likelihood."""

import functools

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import mapped
from mixtura._covariance.forms import Dense, Matrices

SMALL_GAIN = 1e-12  # In log-likelihood per row.


def shared_shape(S: Matrices, N: Floats, volumes: Floats, cycles: int) -> Matrices:
    """Σ_k = λ_k C, by turns: C = Σ π_k S_k / λ_k, and λ_k = tr(C⁻¹ S_k) / d."""
    d = S.diagonal.shape[-1]
    for cycles_left in reversed(range(cycles)):
        C = S.scaled(1 / volumes).pooled(N)
        before, volumes = volumes, C.whitener()[0].gram().trace_with(S) / d
        if cycles_left and np.square(volumes / before - 1).max() < SMALL_GAIN:
            break
    return C.scaled(volumes)


def shared_axes(S: Dense, N: Floats, equal_volumes: Flags, near: Matrices, cycles: int) -> Floats:
    """(B, 1, d, d): one set of axes for all components, starting from those of `near`.

    By turns: fix the variances, and give each pair of axes its best rotation (as in Flury and
    Gautschi's algorithm for common principal components).
    """
    axes = principal_axes(near.pooled(N))
    for _ in range(cycles):
        turned = axes.mT @ S.values @ axes
        variances = turned.diagonal(0, -2, -1)
        volumes = np.exp(np.log(variances).mean(axis=-1) * equal_volumes[:, None])
        costs, largest = (N * volumes)[..., None] / variances, 0.0
        for p, q in _disjoint_pairs(S.values.shape[-1]):
            rotation, angles = _best_rotation(turned, costs, p, q)
            axes, turned = axes @ rotation, rotation.mT @ turned @ rotation
            largest = max(largest, np.abs(angles).max()) if cycles > 1 else 0.0
        if largest**2 < SMALL_GAIN:
            break
    return axes


def principal_axes(matrices: Matrices) -> Floats:
    """Eigenvectors in columns, from the shortest axis to the longest."""
    finite = mapped(lambda values: np.where(np.isfinite(values), values, 0), matrices)
    return np.linalg.eigh(finite.dense)[1]


def _best_rotation(S: Floats, costs: Floats, p: Integers, q: Integers) -> tuple[Floats, Floats]:
    """Minimise Σ_k Σ_j costs[k, j] S[k, j, j] in the planes of the axes p and q.

    A turn by θ changes that sum by a (cos 2θ − 1) + b sin 2θ.
    """
    contrast = costs[..., p] - costs[..., q]
    a = (contrast * (S[..., p, p] - S[..., q, q])).sum(axis=1) / 2
    b = (contrast * S[..., p, q]).sum(axis=1)
    angles = np.arctan2(-b, -a) / 2 * (b != 0)
    cos, sin = np.cos(angles), np.sin(angles)
    R = np.zeros((len(S), *S.shape[2:]))
    R.reshape(len(S), -1)[:, :: S.shape[-1] + 1] = 1
    R[:, p, p], R[:, p, q], R[:, q, p], R[:, q, q] = cos, -sin, sin, cos
    return R[:, None], angles


@functools.cache
def _disjoint_pairs(d: int) -> list[tuple[Integers, Integers]]:
    """Every pair of axes, in rounds within which no two pairs share one: a round-robin."""
    n, rounds = d + d % 2, []
    for turn in range(n - 1):
        seats = np.append(np.roll(np.arange(n - 1), turn), n - 1)
        p, q = seats[: n // 2], seats[: n // 2 - 1 : -1]
        rounds.append((p[q < d], q[q < d]))
    return rounds
