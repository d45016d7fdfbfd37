"""Quasi-Newton acceleration of EM (after Jamshidian and Jennrich 1997), with limited memory.

An EM step is the gradient of the likelihood, scaled by the inverse of the complete-data
information. L-BFGS learns the curvature that this scaling misses. It works on the moments, before
the M step, so a proposal lies in its covariance family and serves any rule.
"""

import math

import numpy as np

from mixtura._arrays import Floats, Integers, Stack
from mixtura._fitting.rule import Estimate
from mixtura._kernel.compiler import compiled, inlined, stage
from mixtura._kernel.matrices import cholesky
from mixtura._kernel.vector import keep_loops_rolled
from mixtura._model.statistics import Moments

_MEMORY = 8
_MOST_HISTORY = 1 << 24  # Numbers; a very large model gets a shorter memory.
_RADIUS = 0.3  # The furthest leap past the EM step, in a typical component's standard deviations.
_KEPT = 0.1  # No count or variance may fall below this share of what EM gives it.

# Rows of the working vectors. History holds the changes in the first three.
_POINT, _EM_STEP, _GRADIENT, _LEAP, _SPARE, _LAST = 0, 1, 2, 3, 4, 5


class Accelerator:
    def __init__(self, like: Moments) -> None:
        size = sum(field.size for field in like)
        memory = min(_MEMORY, _MOST_HISTORY // (3 * size) + 1)
        self._space: tuple[np.ndarray, ...] = (
            np.zeros((_LAST + 3, size)),
            np.empty((memory, 3, size)),
            np.empty((2, memory)),
            np.zeros(2, np.int64),
            np.empty((2, *like.scatter.shape[1:])),
            np.zeros(like.means.shape[1]),
        )

    def propose(self, estimate: Estimate, moments: Moments) -> Moments | None:
        """Moments likely to beat those of the E step at this estimate, if any are in sight."""
        if estimate.origin is None:
            return None
        proposal = Moments(moments.counts.copy(), moments.means.copy(), moments.scatter.copy())
        model = estimate.terms.whiteners, estimate.covariances
        return proposal if _leap(*estimate.origin, *proposal, *model, *self._space) else None

    def forget(self) -> None:
        """After a proposal has failed."""
        self._space[3][0] = 0


@inlined
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@stage
def _add(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@stage
def _sandwich(W: Stack, k: int, transposed: bool, A: Stack) -> None:
    """A[0] ← (W A[0])ᵀ, or the same with Wᵀ. Twice gives W A Wᵀ. A[1] is working space."""
    d = W.shape[2]
    for i in range(d):
        for j in range(d):
            A[1, i, j] = 0
        for p in range(i if transposed else 0, d if transposed else i + 1):
            _add(A[1, i], W[k, p, i] if transposed else W[k, i, p], A[0, p])
    for i in range(d):
        for j in range(d):
            A[0, i, j] = A[1, j, i]


@stage
def _information(counts: Floats, W: Stack, change: Floats, out: Floats, A: Stack) -> float:
    """Set out to the complete-data information times a change; return the change's squared length.

    The blocks are δN / N, N Λ δμ and ½ N Λ δS Λ.
    """
    keep_loops_rolled()
    K, height, d = W.shape
    for k in range(len(counts)):
        out[k] = change[k] / counts[k]
    for k in range(K):
        mean, scatter = len(counts) + k * d, len(counts) + K * d + k * height * d
        if height == 1:
            for j in range(d):
                precision = W[k, 0, j] ** 2
                out[mean + j] = counts[k] * precision * change[mean + j]
                out[scatter + j] = counts[k] / 2 * precision * change[scatter + j] * precision
            continue
        for i in range(d):
            out[mean + i], whitened = 0, 0.0
            for j in range(i + 1):
                whitened += W[k, i, j] * change[mean + j]
            for j in range(i + 1):
                out[mean + j] += counts[k] * W[k, i, j] * whitened
            for j in range(d):
                A[0, i, j] = change[scatter + i * d + j]
        for turn in range(4):
            _sandwich(W, k, turn >= 2, A)
        for i in range(d):
            for j in range(d):
                out[scatter + i * d + j] = counts[k] / 2 * A[0, i, j]
    return _dot(change, out)


@stage
def _two_loops(work: Floats, history: Floats, scalars: Floats, n_pairs: int) -> None:
    """The L-BFGS step less the EM step, into work[_LEAP]. The first guess at H⁻¹ is EM's."""
    keep_loops_rolled()
    leap, gradient, memory = work[_LEAP], work[_SPARE], len(history)
    n_kept = min(n_pairs, memory)
    for i in range(len(leap)):
        leap[i], gradient[i] = work[_EM_STEP, i], work[_GRADIENT, i]
    for age in range(n_kept):
        slot = (n_pairs - 1 - age) % memory
        scalars[1, slot] = _dot(history[slot, _POINT], gradient) / scalars[0, slot]
        _add(gradient, scalars[1, slot], history[slot, _GRADIENT])
        _add(leap, scalars[1, slot], history[slot, _EM_STEP])
    for age in range(n_kept):
        slot = (n_pairs - n_kept + age) % memory
        correction = scalars[1, slot] + _dot(history[slot, _GRADIENT], leap) / scalars[0, slot]
        _add(leap, correction, history[slot, _POINT])
    _add(leap, -1.0, work[_EM_STEP])


@stage
def _stays_positive(
    scatter: Stack, covariances: Stack, leap: Floats, t: float, A: Stack, zero: Floats
) -> bool:
    keep_loops_rolled()
    K, height, d = scatter.shape
    for k in range(K):
        for i in range(height):
            for j in range(d):
                A[0, i, j] = (1 - _KEPT) * scatter[k, i, j] + t * leap[(k * height + i) * d + j]
                if height == 1 or i == j:  # Directions that are flat already do not count.
                    A[0, i, j] += 1e-10 * covariances[k, i, j]
        if not cholesky(A, 0, zero, A[1:]):
            return False
    return True


@compiled
def _leap(
    old_counts: Floats,
    old_means: Floats,
    old_scatter: Stack,
    counts: Floats,
    means: Floats,
    scatter: Stack,
    W: Stack,
    covariances: Stack,
    work: Floats,
    history: Floats,
    scalars: Floats,
    state: Integers,
    A: Stack,
    zero: Floats,
) -> bool:
    """Move counts, means and scatter beyond EM's step. State is (pairs learnt, steps seen)."""
    keep_loops_rolled()
    K, height, d = scatter.shape
    S, size, total = len(counts), work.shape[1], 0.0
    for k in range(S):
        work[_POINT, k], work[_EM_STEP, k] = old_counts[k], counts[k] - old_counts[k]
        total += counts[k]
    for i in range(K * d):
        work[_POINT, S + i] = old_means.flat[i]
        work[_EM_STEP, S + i] = means.flat[i] - old_means.flat[i]
    for i in range(K * height * d):
        work[_POINT, S + K * d + i] = old_scatter.flat[i]
        work[_EM_STEP, S + K * d + i] = scatter.flat[i] - old_scatter.flat[i]
    _information(old_counts, W, work[_EM_STEP], work[_GRADIENT], A)

    for row in range(3):
        for i in range(size):
            work[_LAST + row, i] = work[row, i] - work[_LAST + row, i]
    moved, learning = work[_LAST + _POINT], state[1] >= 2  # The first steps are far from quadratic.
    curvature = -_dot(moved, work[_LAST + _GRADIENT])
    concave = curvature > 1e-4 * _information(old_counts, W, moved, work[_SPARE], A)
    if learning and concave:
        slot = state[0] % len(history)
        scalars[0, slot] = curvature
        for row in range(3):
            for i in range(size):
                history[slot, row, i] = work[_LAST + row, i]
        state[0] += 1
    _two_loops(work, history, scalars, state[0])
    leap = work[_LEAP]
    if not _dot(leap, work[_GRADIENT]) + _dot(work[_EM_STEP], work[_GRADIENT]) > 0:
        state[0] = 0
        _two_loops(work, history, scalars, state[0])
    if learning and not concave and _dot(moved, work[_GRADIENT]) > 0:
        _add(leap, 2.0, moved)  # On a plateau, keep going, and faster.
    state[1] += 1
    for row in range(3):
        for i in range(size):
            work[_LAST + row, i] = work[row, i]

    length = math.sqrt(_information(old_counts, W, leap, work[_SPARE], A) * K / total)
    if not 0 < length < math.inf:
        return False
    t = min(1.0, _RADIUS / length)
    while not _stays_positive(scatter, covariances, leap[S + K * d :], t, A, zero):
        t /= 2
        if t < 1e-3:
            return False
    for k in range(S):
        counts[k] = max(counts[k] + t * leap[k], _KEPT * counts[k])
    for i in range(K * d):
        means.flat[i] += t * leap[S + i]
    for i in range(K * height * d):
        scatter.flat[i] += t * leap[S + K * d + i]
    return True
