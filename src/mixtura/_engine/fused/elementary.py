"""exp and log on vectors, accurate to rounding."""

import math

from mixtura._engine.fused.compiler import inlined
from mixtura._engine.fused.vector import (
    Vector,
    either_bits,
    exponent_to_mantissa,
    if_less,
    mantissa_to_exponent,
    strip_of,
)

# Below this exp gives zero, which keeps slow subnormal numbers out of the sums.
LOWEST_EXPONENT = -650.0

_LN2 = math.log(2)
_LN2_HIGH = math.floor(_LN2 * 2**32) / 2**32  # Its multiples are exact.
_LN2_LOW = (_LN2 - _LN2_HIGH) + 2.3190468138462996e-17  # With what float64 drops from ln 2.
_WHOLE = 2.0**52  # From here on, the mantissa counts whole numbers.
_BIASED = _WHOLE + 1023

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


@inlined
def exp(x: Vector) -> Vector:
    """eˣ = 2ⁿ eʳ with |r| ≤ ½ ln 2, for LOWEST_EXPONENT ≤ x ≤ 0."""
    rounded = x * (1 / _LN2) + _BIASED
    n = rounded - _BIASED
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    even, odd = strip_of(_EXP_SERIES[0]), strip_of(_EXP_SERIES[1])  # Two chains hide latency.
    for i in range(2, len(_EXP_SERIES) - 1, 2):
        even = even * (r * r) + _EXP_SERIES[i]
        odd = odd * (r * r) + _EXP_SERIES[i + 1]
    power = if_less(LOWEST_EXPONENT, x, mantissa_to_exponent(rounded), 0.0)
    return ((even * r + odd) * r + 1.0) * power


@inlined
def log(x: Vector) -> Vector:
    """ln x = n ln 2 + 2 atanh((m − 1) / (m + 1)) with x = 2ⁿ m and m near 1, for x > 0."""
    rounded = either_bits(exponent_to_mantissa(x * math.sqrt(2)), _WHOLE)
    power = mantissa_to_exponent(rounded)
    s = (x - power) / (x + power)
    series = strip_of(_ATANH_SERIES[0])
    for i in range(1, len(_ATANH_SERIES)):
        series = series * (s * s) + _ATANH_SERIES[i]
    return (rounded - _BIASED) * _LN2 + series * s
