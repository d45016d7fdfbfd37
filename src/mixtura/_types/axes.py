"""The axes on which a type has its column drawn. Nothing here needs Matplotlib."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mixtura._arrays import Floats
from mixtura._parts.logarithm import Logarithm

Ticks = dict[float, str]


@dataclass(frozen=True)
class Axis:
    """The column as it is."""

    def title(self, name: str) -> str:
        return name

    def drawn(self, x: Floats) -> Floats:
        """Return the places of these values on the axis."""
        return x

    def in_units(self, y: Floats) -> Floats:
        """Return the values at these places."""
        return y

    def mass_below(self, y: Floats, cdf: Callable[[Floats], Floats]) -> Floats:
        """Return the probability from the beginning of the axis up to these places."""
        return cdf(self.in_units(y))

    def ticks(self, low: float, high: float, most: int) -> Ticks | None:
        """Return places with their labels, or None if plain numbers will do."""
        return None


@dataclass(frozen=True)
class LogAxis(Axis):
    """log₁₀(x + shift)"""

    shift: float = 0.0

    @staticmethod
    def with_zero(draws: Floats) -> "LogAxis":
        """Return an axis on which zero lies next to the small ones of these amounts."""
        return LogAxis(float(np.quantile(draws[draws > 0], 0.03)) if draws.any() else 1.0)

    def title(self, name: str) -> str:
        return f"{name} (log scale)"

    def drawn(self, x: Floats) -> Floats:
        return np.log10(np.maximum(x + self.shift, 1e-300))

    def in_units(self, y: Floats) -> Floats:
        return 10.0 ** np.minimum(y, 300) - self.shift

    def ticks(self, low: float, high: float, most: int) -> Ticks:
        ends, ticks = self.in_units(np.array([low, high])), Ticks()
        powers = 10.0 ** np.arange(math.floor(low), min(math.ceil(high), 300) + 1)
        rounded = (np.outer(powers, steps).ravel() for steps in ([1], [1, 3], [1, 2, 5]))
        unit = 10 ** math.floor(math.log10(max(float(np.ptp(ends)), 1e-300) / 2))
        for values in (*rounded, unit * (ends[0] // unit + np.arange(22))):
            values = values[values >= self.shift]
            places = self.drawn(values := np.append([0.0] * (self.shift > 0), values))
            if (inside := (low <= places) & (places <= high)).sum() >= 3:
                break
        room = (high - low) / (most + 0.5)
        for place, value in zip(places[inside].tolist(), values[inside], strict=True):
            if not ticks or place - max(ticks) >= room:
                ticks[place] = _brief(value)
        return ticks


@dataclass(frozen=True)
class ArcsinhAxis(Axis):
    """A generalised logarithm, to the base 10."""

    logarithm: Logarithm

    def title(self, name: str) -> str:
        return f"{name} (arcsinh scale)"

    def drawn(self, x: Floats) -> Floats:
        return self.logarithm.of(x) / math.log(10)

    def in_units(self, y: Floats) -> Floats:
        return self.logarithm.inverse(y * math.log(10))

    def ticks(self, low: float, high: float, most: int) -> Ticks:
        """Return the roundest value in the middle of each of some equal stretches."""
        n, ticks = max(most - 1, 3), Ticks()
        ends = self.in_units(low + (high - low) * (np.arange(n)[:, None] + [0.2, 0.8]) / n)
        for first, last in ends.tolist():
            power = 10.0 ** math.floor(math.log10(max(last - first, 1e-300)))
            values = (unit * math.ceil(first / unit) for unit in power * np.array([10, 5, 2, 1]))
            value = next((own for own in values if own <= last), last)
            ticks[float(self.drawn(value))] = "−" * bool(value < 0) + _brief(abs(value))
        return ticks


@dataclass(frozen=True)
class NamedAxis(Axis):
    """Named levels, at their places 0, 1, …"""

    names: tuple[str, ...]

    def ticks(self, low: float, high: float, most: int) -> Ticks:
        return dict([*enumerate(self.names)][:: -(-len(self.names) // most)])


@dataclass(frozen=True)
class Indicator(Axis):
    """1 if the cell holds one level, and otherwise 0."""

    level: int  # Its place among the levels.
    value: float
    name: str

    def title(self, name: str) -> str:
        return f"{name} = {self.name}"

    def drawn(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), x, x == self.value)

    def ticks(self, low: float, high: float, most: int) -> Ticks:
        return {0: "no", 1: "yes"}


def _brief(value: float) -> str:
    """Spell a number as 0.5, 30, 2k or 1M."""
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= value < 1000 * size:
            return f"{value / size:.6g}{letter}"
    return f"{value:.6g}"
