"""The acceleration of one candidate's EM: `_em.acceleration` in compiled form.

Statistics are flat: the counts, then the means, then the scatters. Student's t adds the
averages of u, and then of its gap.
"""

import math
from typing import NamedTuple

from mixtura._arrays import Floats
from mixtura._engine.fused.compiler import reduction, stage
from mixtura._engine.fused.vector import keep_loops_rolled

POINT, STEP, INFORMATION, LEAP = range(4)  # The rows of `Memory.vectors`.
_Shape = tuple[int, int, int, int, int]  # States, K, height, d, and K again for Student's t or 0.


class Memory(NamedTuple):
    vectors: Floats  # (4, statistics)
    s: Floats  # (pairs, statistics), as a ring.
    y: Floats
    dual_s: Floats
    dual_y: Floats
    alphas: Floats  # (pairs,)


@reduction
def _dot(a: Floats, b: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@stage
def _add(target: Floats, factor: float, source: Floats, size: int) -> None:
    for i in range(size):
        target[i] += factor * source[i]


@stage
def _information(at: Floats, shape: _Shape, floor: Floats, out: Floats) -> None:
    keep_loops_rolled()
    n_states, K, height, d, n_tailed = shape
    tails = n_states + K * d * (1 + height)
    for k in range(n_tailed):
        gap = abs(at[tails + K + k]) + 1e-9
        out[tails + k], out[tails + K + k] = at[k] / (2 * gap), at[k] / (2 * gap * gap)
    for k in range(n_states):
        out[k] = 1 / (at[k] + 1e-9)
    for k in range(K):
        mean, scatter = n_states + k * d, n_states + K * d + k * height * d
        for j in range(d):
            out[mean + j] = at[k] / (at[scatter + (j * d if height > 1 else 0) + j] + floor[j])
        for i in range(height):
            for j in range(d):
                other = out[mean + (i if height > 1 else j)]
                out[scatter + i * d + j] = out[mean + j] / at[k] * other / 2


@stage
def propose(
    origin: Floats,
    found: Floats,
    shape: _Shape,
    floor: Floats,
    memory: Memory,
    n_pairs: int,
    radius: float,
    proposal: Floats,
) -> bool:
    """Learn one more pair after n_pairs, which is −1 at first. Says whether it has a proposal."""
    keep_loops_rolled()
    n_states, K, height, d, n_tailed = shape
    tails = n_states + K * d * (1 + height)
    size, most = tails + 2 * n_tailed, len(memory.s)
    point, step = memory.vectors[POINT], memory.vectors[STEP]
    information, leap = memory.vectors[INFORMATION], memory.vectors[LEAP]
    s, y = memory.s[n_pairs % most], memory.y[n_pairs % most]
    _information(origin, shape, floor, information)
    curvature = onward = 0.0
    for i in range(size):
        s[i], y[i] = origin[i] - point[i], found[i] - origin[i] - step[i]
        point[i] = origin[i]
        step[i] = leap[i] = found[i] - origin[i]
        curvature -= information[i] * s[i] * y[i]
        onward += information[i] * s[i] * step[i]
    if n_pairs < 0:
        return False

    inverse = 1 / curvature if curvature > 0 else 0.0
    for i in range(size):
        memory.dual_s[n_pairs % most, i] = inverse * information[i] * s[i]
        memory.dual_y[n_pairs % most, i] = inverse * information[i] * y[i]
    oldest = max(n_pairs + 1 - most, 0)
    for pair in range(n_pairs, oldest - 1, -1):
        memory.alphas[pair % most] = alpha = _dot(memory.dual_s[pair % most], leap, size)
        _add(leap, alpha, memory.y[pair % most], size)
    for pair in range(oldest, n_pairs + 1):
        alpha = memory.alphas[pair % most] + _dot(memory.dual_y[pair % most], leap, size)
        _add(leap, alpha, memory.s[pair % most], size)

    onward, squared, total = 2.0 * (not curvature > 0 and onward > 0), 0.0, 0.0
    for i in range(size):
        leap[i] += onward * s[i] - step[i]
        squared += information[i] * leap[i] * leap[i]
        total += found[i] * (i < n_states)
    length = math.sqrt(squared * K / total)
    if not 0 < length < math.inf:
        return False
    share = min(radius / length, 1.0)
    for i in range(size):
        proposal[i] = found[i] + share * leap[i]
        if not n_states <= i < tails or (height == 1 and i >= n_states + K * d):
            proposal[i] = max(proposal[i], found[i] / 10)
    return True
