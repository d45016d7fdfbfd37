"""Columns with a floor or a ceiling, independent given z (Tobin 1958).

The true value is Gaussian, or its logarithm is. A value at a limit stands for the tail beyond it,
and a new value past the limit for the tail beyond itself, so that a far one is unusual.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr

from mixtura._arrays import Flags, Floats, Integers
from mixtura._parts.linear import SOFTENING, TINY_SHARE, as_terms, averaged, combined
from mixtura._parts.logarithm import NATURAL, Logarithm
from mixtura._parts.normal import LOG_2PI
from mixtura._parts.part import Part
from mixtura._parts.uniform import Uniform, log_uniform
from mixtura._parts.univariate import Scale, normal_coefficients
from mixtura._rows import Block
from mixtura._types.axes import Axis, LogAxis
from mixtura._types.gaussian import GAUSSIAN, Normals, Powers, latent_cdf, latent_quantile
from mixtura._types.profile import Profile
from mixtura._types.variable import NARROWEST, Parameters, Proposal, Summary, Variable, summaries_of
from mixtura._wording import to_precision

_NO_LIMIT = 1e3  # In standard deviations. No row lies there, so only finiteness matters.
_LONG_SCALE = (
    20  # Whole numbers that reach this may be scores with a floor. Smaller ones are counts.
)
_SLICES = (np.arange(4000) + 0.5) / 4000  # The middles of equally likely ones, to average over.


class Encoded(NamedTuple):
    terms: Floats
    past: Floats | None  # (T, columns, n): the values past a limit, and NaN; if there are any.


@dataclass(frozen=True, eq=False)
class Tobit(Part[Normals, Powers]):
    """Its parameters and statistics are those of the true value, measured from a limit."""

    limits: Floats  # (2, columns): the floors and the ceilings, infinite where there is none.
    scale: Scale  # Its unit and floor are those of the logarithm, if that is Gaussian.
    logarithmic: bool = False

    def encode(self, rows: Block) -> Encoded:
        X = super().encode(rows)
        low, high = self.limits[..., None]
        inside = (low < X) & (high > X)
        latent = self._latent(np.where(inside, X, 1))
        y = inside * (latent - self._origin[:, None]) / self.scale.unit[:, None]
        jacobian = np.log(self.scale.unit)[:, None] + (latent if self.logarithmic else 0)
        past = ((low > X) & ((X > 0) | (not self.logarithmic))) | (high < X)
        terms = as_terms(
            [inside, y, y * y, (low >= X) & ~past, (high <= X) & ~past], inside * -jacobian
        )
        return Encoded(terms, np.where(past, X, np.nan) if past.any() else None)

    @property
    def encoding(self) -> Hashable:
        settings = np.concatenate([*self.limits, self.scale.unit, self.scale.step]).tobytes()
        return Tobit, self.columns, self.logarithmic, settings

    def log_density(self, parameters: Normals, x: Encoded) -> Floats:
        mean, variance = self._standardised(parameters)
        low, high = self._distances(mean, np.sqrt(variance))
        found = combined(
            [*normal_coefficients(mean, variance), log_ndtr(low), log_ndtr(-high)], x.terms
        )
        if x.past is None:
            return found
        t = (self._latent(x.past)[:, None] - parameters.mean[..., None]) / np.sqrt(
            parameters.variance
        )[..., None]
        sides = np.where(x.past < self.limits[0, :, None], 1, -1)[:, None]
        return found + np.nansum(log_ndtr(sides * t), axis=2)

    def noise(self, i: int, low: float, high: float) -> Uniform:
        return Uniform(low, high, tuple(filter(math.isfinite, self.limits[:, i].tolist())))

    def log_noise(self, X: Floats, log_widths: Floats) -> Floats:
        (low, high), n_piles = self.limits, np.isfinite(self.limits).sum(axis=0)
        return log_uniform(~np.isnan(X), (low < X) & (high > X), n_piles, log_widths)

    def statistics(self, given: Normals | None, x: Encoded, gamma: Floats, N: Floats) -> Powers:
        observed, first, second, *piles = averaged(gamma, x.terms, N, 5)
        if given is None:  # A pile lies at its limit, with a spread.
            ends = np.where(np.isfinite(self._thresholds), self._thresholds, 0)
            tails = [(end, end**2 + SOFTENING) for end in ends]
        else:
            mean, variance = self._standardised(given)
            low, high = self._distances(mean, sigma := np.sqrt(variance))
            tails = [_tail_moments(mean, sigma, low), _tail_moments(mean, -sigma, -high)]
        for share, (y, y_squared) in zip(piles, tails, strict=True):
            observed, first, second = (
                observed + share,
                first + share * y,
                second + share * y_squared,
            )
        return Powers(observed, first, second)

    def maximise(self, averages: Powers, N: Floats, previous: Normals | None) -> Normals:
        observed, unit = averages.observed + TINY_SHARE, self.scale.unit
        mean = averages.first / observed
        variance = ((averages.second + TINY_SHARE) / observed - mean**2) * unit**2
        return Normals(self._origin + unit * mean, np.maximum(variance, self.scale.floor**2))

    def sample(self, parameters: Normals, z: Integers, rng: np.random.Generator) -> Floats:
        latent = rng.normal(parameters.mean[z], np.sqrt(parameters.variance[z]))
        X, (low, high) = np.exp(latent) if self.logarithmic else latent, self.limits
        step, end = self.scale.step, np.where(np.isfinite(low), low, high)
        on_grid = end + step * np.rint((X - end) / np.where(step > 0, step, 1))
        # A lognormal value must not be rounded to zero.
        X = np.where((step > 0) & ((on_grid > 0) | (not self.logarithmic)), on_grid, X)
        return np.where(low + step / 2 >= X, low, np.where(high - step / 2 <= X, high, X))

    def n_parameters(self, K: Integers) -> Integers:
        return 2 * K * len(self.columns)

    def rows_needed(self) -> float:
        return 2

    def work(self) -> int:
        return 10 * len(self.columns)

    def coordinates(self, X: Floats) -> Floats:
        return self._latent(X)

    def _latent(self, X: Floats) -> Floats:
        return np.log(np.maximum(X, 0)) if self.logarithmic else X

    def _standardised(self, parameters: Normals) -> Normals:
        unit = self.scale.unit
        return Normals((parameters.mean - self._origin) / unit, parameters.variance / unit**2)

    def _distances(self, mean: Floats, sigma: Floats) -> list[Floats]:
        """From the mean to each threshold, in standard deviations."""
        return [
            np.where(np.isfinite(end), (end - mean) / sigma, side * _NO_LIMIT)
            for end, side in zip(self._thresholds, (-1, 1), strict=True)
        ]

    @cached_property
    @np.errstate(divide="ignore")
    def _ends(self) -> Floats:
        """Where the tails begin. On a grid, that is half a step inside each limit."""
        return self._latent(self.limits + np.array([[0.5], [-0.5]]) * self.scale.step)

    @cached_property
    def _origin(self) -> Floats:
        return np.where(np.isfinite(self._ends[0]), self._ends[0], self._ends[1])

    @cached_property
    def _thresholds(self) -> Floats:
        return (self._ends - self._origin) / self.scale.unit


def _tail_moments(mean: Floats, sigma: Floats, a: Floats) -> tuple[Floats, Floats]:
    """E[y] and E[y²] for y = mean + σ t, where t is standard normal and below a."""
    mills = np.exp(-0.5 * (a * a + LOG_2PI) - log_ndtr(a))  # φ(a) / Φ(a)
    first = mean - sigma * mills
    return first, first**2 + sigma**2 * np.clip(1 - mills * (a + mills), 0, 1)


@dataclass(frozen=True)
class Censored(Variable):
    limits: tuple[float, float] = (-math.inf, math.inf)
    step: float = 0.0  # Of the grid of its values. A tail begins half a step inside its limit.

    type, support, signed = "censored", "numbers above 0", ("mean",)
    distributions: ClassVar[Mapping[str, Any]] = {"normal": Normals, "lognormal": Normals}

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        has_own_zeros = column.holds_small_counts and column.high < _LONG_SCALE
        ends = [column.high] + [column.low] * (not has_own_zeros)
        if column.n_ratings or not any(map(column.may_be_limit, ends)):
            return None
        return Proposal(column.piles_in_words, goes_first=column.has_pile_off_zero)

    def candidates(self, column: Profile) -> Sequence[Variable]:
        ends = np.array([column.low, column.high])
        limited = np.array([column.may_be_limit(end) for end in ends])
        if not limited.any():  # It was asked for, so any tie will do.
            tied = np.array([column.rows_at(end) for end in ends])
            limited = tied >= max(tied.max(), 2)
        if not limited.any() or column.high - column.low <= column.step:
            reason = "it has no pile at either end, so nothing is censored"
            return [replace(GAUSSIAN, reason=reason)]
        low, high = np.where(limited, ends, [-np.inf, np.inf]).tolist()
        own = replace(self, limits=(low, high), step=column.step)
        return Variable.candidates(own, column)[: 2 if column.low > 0 else 1]

    @property
    def detail(self) -> str:
        return "its logarithm is Gaussian" * self._is_lognormal

    def scale_for(self, column: Profile) -> Scale:
        _, spread = column.centre_and_spread(self._is_lognormal)
        rounding = self.step / 2 / (column.high if self._is_lognormal else 1)
        return Scale(spread, max(NARROWEST * spread, rounding))

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> Tobit:
        scale = Scale.stacked(own.scale._replace(step=own.step) for own in alike)
        return Tobit(columns, np.array([own.limits for own in alike]).T, scale, self._is_lognormal)

    @property
    def n_steps(self) -> int:
        return 8

    def cannot_hold(self, x: Floats) -> Flags:
        # A zero is how many write a value below the limit.
        return (x < 0 if self.limits[0] > 0 else x <= 0) & self._is_lognormal

    @property
    def ends(self) -> tuple[float, float]:
        return max(self.limits[0], super().ends[0]), self.limits[1]

    @property
    def piles(self) -> tuple[float, ...]:
        return tuple(filter(math.isfinite, self.limits))

    @property
    def grid(self) -> float:
        return self.step

    def settings(self) -> dict[str, Any]:
        limits = [end if math.isfinite(end) else None for end in self.limits]
        return {"limits": limits, "step": self.step}

    def with_settings(self, entry: Mapping[str, Any]) -> Self:
        (low, high), step = entry["limits"], float(entry["step"])
        low = -math.inf if low is None else float(low)
        high = math.inf if high is None else float(high)
        if not 0 <= step < high - low or math.isinf(low) & math.isinf(high):
            raise ValueError("it needs a limit, and its floor must lie below its ceiling")
        return replace(self, limits=(low, high), step=step)

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        x = self._quantile(p, _SLICES.reshape(-1, *[1] * p["mean"].ndim))
        return x.mean(axis=0), x.var(axis=0)

    def cdf(self, p: Parameters, x: Floats) -> Floats:
        (low, high), half = self.limits, self.step / 2
        inside = latent_cdf(p, np.clip(x, low + half, high - half), self.logarithm)
        return np.where(x >= high, 1, (x >= low) * inside)

    def summaries(self, p: Parameters) -> list[Summary]:
        (low, high), figures = self.limits, {"median": self._quantile(p, 0.5)}
        if math.isfinite(low):
            figures["share at the floor"] = latent_cdf(p, low + self.step / 2, self.logarithm)
        if math.isfinite(high):
            below = latent_cdf(p, high - self.step / 2, self.logarithm)
            figures["share at the ceiling"] = 1 - below
        return summaries_of(figures)

    def caption(self, p: Parameters) -> str:
        return "median and shares at the limits"

    def trait(self, p: Parameters, k: int) -> str:
        median = self._quantile(p, 0.5)[k]
        spread = median if self._is_lognormal else np.sqrt(p["variance"][k])
        return f"median {to_precision(median, spread)}"

    def axes(self, p: Parameters, weights: Floats, draws: Floats) -> Sequence[Axis]:
        if not self._is_lognormal:
            return [Axis()]
        return [LogAxis.with_zero(draws) if self.limits[0] == 0 else LogAxis()]

    def _quantile(self, p: Parameters, level: Floats | float) -> Floats:
        return np.clip(latent_quantile(p, level, self.logarithm), *self.limits)

    @property
    def logarithm(self) -> Logarithm | None:
        return NATURAL if self._is_lognormal else None

    @property
    def _is_lognormal(self) -> bool:
        return self.distribution == "lognormal"
