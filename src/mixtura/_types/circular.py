"""Angles and times of day: von Mises columns, independent given z (Mardia and Jupp 2000)."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import i0e, i1e

from mixtura._arrays import Floats, Integers
from mixtura._parts.linear import TINY_SHARE, as_terms, averaged, combined
from mixtura._parts.part import Part
from mixtura._parts.uniform import Uniform
from mixtura._parts.univariate import Scale
from mixtura._rows import Block
from mixtura._types.axes import Axis, Ticks
from mixtura._types.profile import Profile
from mixtura._types.variable import NARROWEST, Parameters, Proposal, Variable

_UNITS = {math.tau: "radians", 24.0: "hours", 360.0: "degrees"}
_LEAST_KAPPA, _MOST_KAPPA = 1e-6, 1e6
# Unasked, the type is tried if so many rows, and this share, lie in the hour on each side of zero.
_ROWS_AT_AN_END, _SHARE_AT_AN_END = 5, 0.02


class Directions(NamedTuple):
    mean: Floats  # In the data's units.
    concentration: Floats  # κ


class Resultants(NamedTuple):
    """Averages over a component's rows, in which a gap counts as 0."""

    observed: Floats
    cos: Floats
    sin: Floats


@dataclass(frozen=True, eq=False)
class VonMises(Part[Directions, Resultants]):
    """p(x) = exp(κ cos(θ − μ)) / (period · I₀(κ)), where θ = 2π x / period."""

    period: Floats  # (columns,) each.
    start: Floats  # Means and samples lie from here to one period on.
    floor: Floats  # The least standard deviation, in radians.

    def encode(self, rows: Block) -> Floats:
        X = super().encode(rows)
        observed, waves = ~np.isnan(X), np.split(np.nan_to_num(self.coordinates(X)), 2, axis=1)
        return as_terms([observed, *waves], observed * -np.log(self.period)[:, None])

    @property
    def encoding(self) -> Hashable:
        return VonMises, self.columns, self.period.tobytes()

    def log_density(self, parameters: Directions, x: Floats) -> Floats:
        mu, kappa = parameters.mean * math.tau / self.period, parameters.concentration
        return combined([-kappa - np.log(i0e(kappa)), kappa * np.cos(mu), kappa * np.sin(mu)], x)

    def statistics(self, given: Any, x: Floats, gamma: Floats, N: Floats) -> Resultants:
        return Resultants(*averaged(gamma, x, N, 3))

    def maximise(self, averages: Resultants, N: Floats, previous: Any) -> Directions:
        """μ is the direction of the mean resultant, and κ gives it its length R."""
        observed, cos, sin = averages
        most = 1 / np.maximum(self.floor**2, 1 / _MOST_KAPPA)
        R = np.clip(np.hypot(cos, sin) / (observed + TINY_SHARE), _LEAST_KAPPA / 2, _length(most))
        kappa = R * (2 - R**2) / (1 - R**2)  # Banerjee et al. (2005), then Newton's method.
        for _ in range(4):
            A = _length(kappa)
            kappa = kappa - (A - R) / (1 - A**2 - A / kappa)
        return Directions(self._in_units(np.arctan2(sin, cos)), kappa)

    def sample(self, parameters: Directions, z: Integers, rng: np.random.Generator) -> Floats:
        mu = parameters.mean[z] * math.tau / self.period
        return self._in_units(rng.vonmises(mu, parameters.concentration[z]))

    def n_parameters(self, K: Integers) -> Integers:
        return 2 * K * len(self.columns)

    def noise(self, i: int, low: float, high: float) -> Uniform:
        return Uniform(self.start[i], self.start[i] + self.period[i])

    def log_noise(self, X: Floats, log_widths: Floats) -> Floats:
        return super().log_noise(X, np.broadcast_to(np.log(self.period), log_widths.shape))

    def coordinates(self, X: Floats) -> Floats:
        theta = X * math.tau / self.period[:, None]
        return np.concatenate([np.cos(theta), np.sin(theta)], axis=1)

    def rows_needed(self) -> float:
        return 2

    def _in_units(self, theta: Floats) -> Floats:
        return _wrapped(theta * self.period / math.tau, self.start, self.period)


@dataclass(frozen=True)
class Circular(Variable):
    period: float = 0.0  # 0 until the values show it.
    start: float = 0.0  # 0, or half a period below for a column with negative values.

    type, signed, is_ordered, joins_groups = "circular", ("mean",), False, True
    distributions: ClassVar[Mapping[str, Any]] = {"von Mises": Directions}

    @classmethod
    def asked(cls, argument: str) -> Self:
        if not argument:
            return cls()
        try:
            return cls().with_settings({"period": argument})
        except ValueError:
            raise ValueError(
                f"The period must be a number above 0, as in 'circular:24', not {argument!r}."
            ) from None

    @property
    def request(self) -> str:
        return f"{self.type}:{self.period!r}" if self.period else self.type

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        """Offer it if the values fill a whole turn, and run on across its end."""
        if column.n_ratings or column.large_piles or not (period := _period_of(column)):
            return None
        x = (column.values - _start_of(column, period)) / period
        fewest = min(column.counts[x < 1 / 24].sum(), column.counts[x >= 23 / 24 - 1e-9].sum())
        enough = max(_ROWS_AT_AN_END, _SHARE_AT_AN_END * column.counts.sum())
        return Proposal() if fewest >= enough else None

    def candidates(self, column: Profile) -> Sequence[Variable]:
        if not (period := self.period or _period_of(column)):
            raise ValueError(
                f"Column {column.name!r} runs from {column.low:g} to {column.high:g}, which is no "
                "turn of radians, hours or degrees; give its period, as in 'circular:1440'."
            )
        own = replace(self, period=period, start=_start_of(column, period))
        return Variable.candidates(own, column)

    @property
    def detail(self) -> str:
        unit = f" {_UNITS[self.period]}" if self.period in _UNITS else ""
        return f"von Mises, with a period of {self.period:.4g}{unit}"

    def scale_for(self, column: Profile) -> Scale:
        turns = np.exp(1j * math.tau * column.values / self.period)
        R = min(float(np.abs(column.counts @ turns) / (column.counts.sum() or 1)), 1)
        rounding = column.step / 2 * math.tau / self.period
        return Scale(floor=max(NARROWEST * math.sqrt(2 - 2 * R), rounding))

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> VonMises:
        return VonMises(columns, *np.array([(v.period, v.start, v.scale.floor) for v in alike]).T)

    def settings(self) -> dict[str, Any]:
        return {"period": self.period, "start": self.start}

    def with_settings(self, entry: Mapping[str, Any]) -> Self:
        period, start = float(entry["period"]), float(entry.get("start", 0))
        if not (0 < period < math.inf and math.isfinite(start)):
            raise ValueError("its period must be above 0, and its start finite")
        return replace(self, period=period, start=start)

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        """Return the mean direction, and the square of the circular standard deviation."""
        return p["mean"], -2 * np.log(_length(p["concentration"])) * (self.period / math.tau) ** 2

    def cdf(self, p: Parameters, x: Floats) -> Floats:
        from scipy.stats import vonmises  # It is slow to load.

        law = vonmises(p["concentration"], p["mean"], self.period / math.tau)
        return (law.cdf(x) - law.cdf(self.start)).clip(0, 1)

    def caption(self, p: Parameters) -> str:
        return "circular mean ± standard deviation"

    def imputed(self, p: Parameters, gamma: Floats, noise_mean: float) -> Floats:
        """Return the direction of the mean resultant, to which uniform noise adds nothing."""
        each = _length(p["concentration"]) * np.exp(1j * math.tau * p["mean"] / self.period)
        return _wrapped(np.angle(gamma @ each) * self.period / math.tau, self.start, self.period)

    def near(self, p: Parameters, reference: Parameters) -> Parameters:
        return {**p, "mean": _wrapped(p["mean"], reference["mean"] - self.period / 2, self.period)}

    def axes(self, p: Parameters, weights: Floats, draws: Floats) -> Sequence[Axis]:
        """Cut the circle where the density is lowest, so that no group is drawn in two pieces."""
        edges = self.start + self.period * np.linspace(0, 1, 25)
        cut = edges[np.diff(self.cdf(p, edges[:, None]) @ weights).argmin()] + self.period / 48
        return [Turn(self.period, self.start, cut)]


@dataclass(frozen=True)
class Turn(Axis):
    """One period, from `cut` on. Its labels begin again at `start`."""

    period: float
    start: float
    cut: float

    def drawn(self, x: Floats) -> Floats:
        return _wrapped(x, self.cut, self.period)

    def mass_below(self, y: Floats, cdf: Callable[[Floats], Floats]) -> Floats:
        n_turns, rest = np.divmod(np.append(self.cut, y) - self.start, self.period)
        wound = n_turns[:, None] + cdf(self.start + rest)
        return wound[1:] - wound[0]

    def ticks(self, low: float, high: float, most: int) -> Ticks:
        steps = (self.period / n for n in (1440, 360, 72, 24, 12, 8, 4, 2))
        step = next((own for own in steps if high - low <= most * own), self.period)
        places = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
        labels = _wrapped(places + 1e-9 * step, self.start, self.period).round(6)
        return {y: f"{x:z.3g}" for y, x in zip(places.tolist(), labels, strict=True)}


def _length(kappa: Floats) -> Floats:
    """Return the mean resultant length, I₁(κ) / I₀(κ)."""
    return i1e(kappa) / i0e(kappa)


def _wrapped(x: Floats, start: Floats | float, period: Floats | float) -> Floats:
    return start + (x - start) % period


def _period_of(column: Profile) -> float | None:
    """Return the shortest usual period that holds the values. Whole numbers are no radians."""
    reach = max(column.high - column.low, column.high, -column.low)
    periods = [*_UNITS][column.is_whole :]
    return next((period for period in periods if reach <= 1.003 * period), None)


def _start_of(column: Profile, period: float) -> float:
    return -period / 2 if column.low < 0 else 0.0
