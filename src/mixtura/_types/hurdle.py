"""Amounts with a pile of zeros, independent given z (Cragg 1971).

Each component has its chance of a zero, and a lognormal or a gamma distribution for the rest.
"""

import math
from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincinv, gammaln, ndtr

from mixtura._arrays import Flags, Floats, Integers
from mixtura._parts.gamma import likeliest_shape
from mixtura._parts.linear import SOFTENING, TINY_SHARE, as_terms, averaged, combined
from mixtura._parts.logarithm import NATURAL
from mixtura._parts.part import Part
from mixtura._parts.uniform import Uniform, log_uniform
from mixtura._parts.univariate import Scale, normal_coefficients
from mixtura._rows import Block
from mixtura._types.axes import Axis, LogAxis
from mixtura._types.profile import Profile
from mixtura._types.variable import NARROWEST, Parameters, Proposal, Summary, Variable, summaries_of
from mixtura._wording import percent, to_precision

_NONE = 1e-5  # A chance below this stands for no rows at all.


class Averages(NamedTuple):
    """Over a component's rows. With y = x / unit, the last two count a zero or a gap as 0."""

    zero: Floats
    positive: Floats
    log: Floats  # Of log y.
    other: Floats  # Of (log y)² for a lognormal amount, and of y for a gamma one.


@dataclass(frozen=True, eq=False)
class Amounts(Part[Any, Averages]):
    """The parameters are a named tuple that starts with the chance of a zero."""

    scale: Scale  # Its floor is on the standard deviation of log x.

    @abstractmethod
    def _other_term(self, y: Floats) -> Floats: ...

    @abstractmethod
    def _coefficients(self, parameters: Any) -> list[Floats]:
        """Those of 1, log y and the other term, in the log density of log y."""

    @abstractmethod
    def _likeliest(self, zero: Floats, log: Floats, other: Floats) -> Any:
        """Return the parameters, given the two terms' means over the positive amounts."""

    @abstractmethod
    def _amounts(self, parameters: Any, z: Integers, rng: np.random.Generator) -> Floats: ...

    def encode(self, rows: Block) -> Floats:
        X = super().encode(rows)
        positive = X > 0
        y = np.where(positive, X / self.scale.unit[:, None], 1)
        kinds = [X == 0, positive, np.log(y), positive * self._other_term(y)]
        return as_terms(kinds, -np.log(np.where(positive, X, 1)))

    @property
    def encoding(self) -> Hashable:
        return type(self), self.columns, self.scale.unit.tobytes()

    def log_density(self, parameters: Any, x: Floats) -> Floats:
        constant, *others = self._coefficients(parameters)
        zero = parameters.zero
        return combined([np.log(zero), np.log1p(-zero) + constant, *others], x)

    def noise(self, i: int, low: float, high: float) -> Uniform:
        return Uniform(low, high, (0.0,))

    def log_noise(self, X: Floats, log_widths: Floats) -> Floats:
        return log_uniform(~np.isnan(X), X > 0, np.ones(len(self.columns)), log_widths)

    def statistics(self, given: Any, x: Floats, gamma: Floats, N: Floats) -> Averages:
        found = Averages(*averaged(gamma, x, N, 4))
        if given is not None:
            return found
        # A few zeros, and as many amounts as are typical for the whole column where it has none.
        few, lacking = SOFTENING / 2, np.maximum(SOFTENING / 2 - found.positive, 0)
        other = (self._other_term(np.array(np.e)) + self._other_term(np.array(1 / np.e))) / 2
        zero = np.maximum(found.zero, few)
        return Averages(zero, found.positive + lacking, found.log, found.other + lacking * other)

    def maximise(self, averages: Averages, N: Floats, previous: Any) -> Any:
        zero, positive = averages.zero + TINY_SHARE, averages.positive + TINY_SHARE
        # The tiny share of amounts that is added lies at the unit, with a spread.
        other = (averages.other + 1.5 * TINY_SHARE) / positive
        return self._likeliest(zero / (zero + positive), averages.log / positive, other)

    def sample(self, parameters: Any, z: Integers, rng: np.random.Generator) -> Floats:
        amounts = self._amounts(parameters, z, rng)
        return np.where(rng.random(amounts.shape) < parameters.zero[z], 0, amounts)

    def n_parameters(self, K: Integers) -> Integers:
        return 3 * K * len(self.columns)

    def rows_needed(self) -> float:
        return 2

    def work(self) -> int:
        return 8 * len(self.columns)

    def coordinates(self, X: Floats) -> Floats:
        """The logarithm of large amounts, with the small ones next to zero."""
        return np.arcsinh(10 * X / self.scale.unit[:, None])

    def _least_variance(self, log: Floats) -> Floats:
        """Return the least variance of log x. Rounding is coarser against a small amount."""
        rounding = self.scale.step / 2 / (self.scale.unit * np.exp(np.clip(log, -50, 50)))
        return np.square(np.maximum(self.scale.floor, np.minimum(rounding, 0.5)))


class LognormalAmounts(NamedTuple):
    zero: Floats
    log_mean: Floats
    log_variance: Floats


class LognormalHurdle(Amounts):
    def _other_term(self, y: Floats) -> Floats:
        return np.square(np.log(y))

    def _coefficients(self, parameters: LognormalAmounts) -> list[Floats]:
        _, mean, variance = parameters
        return normal_coefficients(mean - np.log(self.scale.unit), variance)

    def _likeliest(self, zero: Floats, log: Floats, other: Floats) -> LognormalAmounts:
        variance = np.maximum(other - log**2, self._least_variance(log))
        return LognormalAmounts(zero, log + np.log(self.scale.unit), variance)

    def _amounts(self, parameters: Any, z: Integers, rng: np.random.Generator) -> Floats:
        return rng.lognormal(parameters.log_mean[z], np.sqrt(parameters.log_variance[z]))


class GammaAmounts(NamedTuple):
    zero: Floats
    mean: Floats
    shape: Floats


class GammaHurdle(Amounts):
    def _other_term(self, y: Floats) -> Floats:
        return y

    def _coefficients(self, parameters: GammaAmounts) -> list[Floats]:
        _, mean, shape = parameters
        rate = shape * self.scale.unit / mean
        return [shape * np.log(rate) - gammaln(shape), shape, -rate]

    def _likeliest(self, zero: Floats, log: Floats, other: Floats) -> GammaAmounts:
        shape = likeliest_shape(np.log(other) - log, 1e-3, 1 / self._least_variance(log))
        return GammaAmounts(zero, other * self.scale.unit, shape)

    def _amounts(self, parameters: Any, z: Integers, rng: np.random.Generator) -> Floats:
        return rng.gamma(parameters.shape[z], (parameters.mean / parameters.shape)[z])


class Hurdle(Variable):
    type, support, signed = "hurdle", "numbers from 0 up", ("log_mean",)
    distributions: ClassVar[Mapping[str, Any]] = {
        "lognormal": LognormalAmounts,
        "gamma": GammaAmounts,
    }

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        if column.n_ratings or column.holds_small_counts or column.has_pile_off_zero:
            return None
        if not 0 <= column.low < column.high or (column.low > 0 and column.is_rounded_measurement):
            return None
        # Without zeros, it adds nothing to the lognormal type but its gamma distribution.
        return Proposal(column.piles_in_words, distribution="gamma" * (column.low > 0))

    def is_far_fetched(self, column: Profile) -> bool:
        return column.low > 0

    @property
    def detail(self) -> str:
        return f"{self.distribution} above 0"

    def scale_for(self, column: Profile) -> Scale:
        centre, spread = column.centre_and_spread(logarithmic=True)
        return Scale(math.exp(centre), NARROWEST * spread, column.step)

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> Amounts:
        scale = Scale.stacked(own.scale for own in alike)
        return GammaHurdle(columns, scale) if self._is_gamma else LognormalHurdle(columns, scale)

    def cannot_hold(self, x: Floats) -> Flags:
        return x < 0

    @property
    def piles(self) -> tuple[float, ...]:
        return (0.0,)

    def check(self, name: str, values: Floats) -> None:
        super().check(name, values)
        if name == "zero" and values.max() >= 1:
            raise ValueError("its chance of a zero must be below 1")

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        mean, variance = (
            (p["mean"], p["mean"] ** 2 / p["shape"])
            if self._is_gamma
            else NATURAL.moments(p["log_mean"], p["log_variance"])
        )
        return (1 - p["zero"]) * mean, (1 - p["zero"]) * (variance + p["zero"] * mean**2)

    @np.errstate(divide="ignore")
    def cdf(self, p: Parameters, x: Floats) -> Floats:
        size = np.maximum(x, 0)
        rest = (
            gammainc(p["shape"], size * p["shape"] / p["mean"])
            if self._is_gamma
            else ndtr((np.log(size) - p["log_mean"]) / np.sqrt(p["log_variance"]))
        )
        return (x >= 0) * (p["zero"] + (1 - p["zero"]) * rest)

    def summaries(self, p: Parameters) -> list[Summary]:
        median = np.where(p["zero"] < 1 - _NONE, self._median(p), np.nan)
        return summaries_of({"share of zeros": p["zero"], "median of the rest": median})

    def caption(self, p: Parameters) -> str:
        return "share of zeros and median of the rest"

    def trait(self, p: Parameters, k: int) -> str:
        zero, median = p["zero"][k], self._median(p)[k]
        if zero >= 0.5:
            return f"zero in {percent(round(zero, 4))}"
        return f"median {to_precision(median, median)}" + " if not zero" * bool(zero > 0.005)

    def axes(self, p: Parameters, weights: Floats, draws: Floats) -> Sequence[Axis]:
        return [LogAxis.with_zero(draws)]

    def _median(self, p: Parameters) -> Floats:
        """Return that of the amounts above zero."""
        if self._is_gamma:
            return gammaincinv(p["shape"], 0.5) * p["mean"] / p["shape"]
        return np.exp(p["log_mean"])

    @property
    def _is_gamma(self) -> bool:
        return self.distribution == "gamma"
