"""Student's t on one tile, by the formulas of `_parts.student`.

The Gaussian stages serve here too. Their distances are turned into the t's log density, and each
row's γ is multiplied by E[u] before the moments are summed.
"""

import math

from mixtura._arrays import Floats
from mixtura._engine.fused.compiler import stage
from mixtura._engine.fused.elementary import log
from mixtura._engine.fused.layout import Gaps, Sums, Tile
from mixtura._engine.fused.vector import (
    STRIP,
    add_to,
    if_less,
    keep_loops_rolled,
    store,
    strip,
    strip_of,
)

# The rows of `Sums.by_gaps` for each component, and the first rows of `Sums.tails`.
CONSTANT, POWER, LOG_U = range(3)
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


@stage
def _log_gap(a: float) -> float:
    """log a − ψ(a), by recurrence up to 10 and the asymptotic series from there."""
    x, steps, series = a, 0.0, 0.0
    while x < 10:
        x, steps = x + 1, steps + 1 / x
    for coefficient in _DIGAMMA_SERIES:
        series = (series + coefficient) / (x * x)
    return math.log(a / x) + steps + 0.5 / x + series


@stage
def likeliest_shape(gap: float, least: float, most: float) -> float:
    """`_parts.gamma.likeliest_shape` in compiled form."""
    keep_loops_rolled()
    gap = 0.25 / most if gap < 0.25 / most else gap
    shape = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(5):
        shape *= _log_gap(shape) / gap
    return least if shape < least else most if shape > most else shape


@stage
def tabulate(degrees: Floats, d: int, most_gaps: int, by_gaps: Floats) -> None:
    """Set what depends only on ν and on the number of a row's gaps."""
    keep_loops_rolled()
    for k in range(len(degrees)):
        half, own = degrees[k] / 2, by_gaps[k]
        for m in range(most_gaps + 1):
            own[POWER, m] = power = half + (d - m) / 2
            own[CONSTANT, m] = (
                math.lgamma(power) - math.lgamma(half) - (power - half) * math.log(half)
            )
            own[LOG_U, m] = math.log(power / half) - _log_gap(power)


@stage
def fatten(
    constant: float, nu: float, k: int, n: int, tile: Tile, sums: Sums, gaps: Gaps | None
) -> None:
    """Turn state k's Gaussian log joint into the t's, and keep E[u] and E[log u]."""
    keep_loops_rolled()
    tails, by_gaps = sums.tails, sums.by_gaps[k]
    for i in range(3):
        for t in range(0, n, STRIP):
            store(tails, i, t, strip_of(by_gaps[i, 0]))
    if gaps is not None:
        for t in range(n):
            for i in range(3 if gaps.changes[0, t] else 0):
                tails[i, t] = by_gaps[i, int(gaps.changes[0, t])]
    for t in range(0, n, STRIP):
        excess = (constant - strip(tile.states, k, t)) * (2 / nu)
        stretch = 1.0 + if_less(0.0, excess, excess, 0.0)  # 1 + Δ²/ν, or 1 in an unused place.
        log_stretch, power = log(stretch), strip(tails, POWER, t)
        store(tile.states, k, t, constant + strip(tails, CONSTANT, t) - power * log_stretch)
        store(tails, 3 + 2 * k, t, power * (2 / nu) / stretch)
        store(tails, 4 + 2 * k, t, strip(tails, LOG_U, t) - log_stretch)


@stage
def weigh(k: int, n: int, tile: Tile, sums: Sums) -> None:
    """Multiply state k's responsibilities by E[u]. Add up those, and γ E[log u]."""
    keep_loops_rolled()
    at = len(tile.states) + 2 + 2 * k
    for t in range(0, n, STRIP):
        gamma, u = strip(tile.states, k, t), strip(sums.tails, 3 + 2 * k, t)
        store(tile.states, k, t, gamma * u)
        add_to(sums.scalars, at, 0, gamma * u)
        add_to(sums.scalars, at + 1, 0, gamma * strip(sums.tails, 4 + 2 * k, t))
        # A far row still counts in the scatter, so its small u must not make it negligible.
        store(tile.weights, 0, t, strip(tile.weights, 0, t) * if_less(u, 1e-3, u, 1.0))
