"""Proportions, and other values between two bounds: beta columns, independent given z."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import betainc, betaln, digamma

from mixtura._arrays import Flags, Floats, Integers
from mixtura._parts.linear import TINY_SHARE, as_terms, averaged, combined
from mixtura._parts.part import Part
from mixtura._parts.univariate import Scale
from mixtura._rows import Block
from mixtura._types.profile import Profile
from mixtura._types.variable import NARROWEST, Parameters, Proposal, Variable

_USUAL_BOUNDS = ((0.0, 1.0), (0.0, 100.0))
_HIGH_PERCENTAGE = 90  # Unasked, they must reach it. Most columns that lie below 100 are none.
_WIDEST_MARGIN = 0.0025
_N_NEWTON_STEPS = 5


class Shapes(NamedTuple):
    alpha: Floats
    beta: Floats


class Logarithms(NamedTuple):
    """Averages over a component's rows, in which a gap counts as 0."""

    observed: Floats
    log: Floats  # Of log y.
    log_rest: Floats  # Of log (1 − y).


@dataclass(frozen=True, eq=False)
class Beta(Part[Shapes, Logarithms]):
    """p(y) = y^(α − 1) (1 − y)^(β − 1) / B(α, β), where y = (x − low) / (high − low)."""

    low: Floats  # (columns,) each.
    high: Floats
    margin: Floats  # A y of 0 or 1 counts as lying so far inside.
    floor: Floats  # The least standard deviation of y.

    def encode(self, rows: Block) -> Floats:
        X, low, high = super().encode(rows), self.low[:, None], self.high[:, None]
        observed, margin = ~np.isnan(X), self.margin[:, None]
        y = np.where(observed, (X - low) / (high - low), 0.5)
        y = np.select([y <= 0, y >= 1], [margin, 1 - margin], y)
        logs = observed * np.log(y), observed * np.log1p(-y)
        return as_terms([observed, *logs], observed * -np.log(high - low))

    @property
    def encoding(self) -> Hashable:
        return Beta, self.columns, np.array([self.low, self.high, self.margin]).tobytes()

    def log_density(self, parameters: Shapes, x: Floats) -> Floats:
        alpha, beta = parameters
        return combined([-betaln(alpha, beta), alpha - 1, beta - 1], x)

    def statistics(self, given: Any, x: Floats, gamma: Floats, N: Floats) -> Logarithms:
        return Logarithms(*averaged(gamma, x, N, 3))

    def maximise(self, averages: Logarithms, N: Floats, previous: Any) -> Shapes:
        """Solve ψ(α) − ψ(α + β) = E log y, and its mirror image, by Newton's method."""
        # The tiny share of rows that is added is uniform.
        logs = (np.array(averages[1:]) - TINY_SHARE) / (averages.observed + TINY_SHARE)
        G = np.exp(logs)
        # 1 − ΣG is about the variance over 2 y (1 − y), which turns the floor into one on it.
        least = np.minimum(self.floor**2 / (2 * G.prod(axis=0) + TINY_SHARE), 0.1) + 1e-9
        shrunk = np.minimum((1 - least) / G.sum(axis=0), 1)
        logs, G = logs + np.log(shrunk), G * shrunk
        shapes = 0.5 + G / (2 * (1 - G.sum(axis=0)))  # Johnson, Kotz and Balakrishnan's start.
        for _ in range(_N_NEWTON_STEPS):
            total = shapes.sum(axis=0)
            score, q = logs - digamma(shapes) + digamma(total), _trigamma(shapes)
            coupling = (score / q).sum(axis=0) / (1 / _trigamma(total) - (1 / q).sum(axis=0))
            # In the shapes' reciprocals, in which the score is nearly linear where they are small.
            shapes = shapes / np.maximum(1 - (score + coupling) / q / shapes, 0.2)
        return Shapes(*shapes)

    def sample(self, parameters: Shapes, z: Integers, rng: np.random.Generator) -> Floats:
        y = rng.beta(parameters.alpha[z], parameters.beta[z])
        return np.minimum(self.low + (self.high - self.low) * y, self.high)

    def n_parameters(self, K: Integers) -> Integers:
        return 2 * K * len(self.columns)

    def rows_needed(self) -> float:
        return 2


def _trigamma(x: Floats) -> Floats:
    """Return the slope of ψ to four digits, enough for Newton's method. SciPy's is slow."""
    t = 1 / (x + 2)
    return 1 / (x * x) + 1 / np.square(x + 1) + t + t * t * (1 / 2 + t * (1 / 6 - t * t / 30))


@dataclass(frozen=True)
class Bounded(Variable):
    bounds: tuple[float, ...] = ()  # Empty until the values show them.
    margin: float = _WIDEST_MARGIN

    type, support = "bounded", "numbers from its lower bound to its upper one"
    distributions: ClassVar[Mapping[str, Any]] = {"beta": Shapes}

    @classmethod
    def asked(cls, argument: str) -> Self:
        if not argument:
            return cls()
        try:
            return cls().with_settings({"bounds": argument.split("..")})
        except ValueError:
            raise ValueError(
                f"Give the lower and the upper bound, as in 'bounded:1..7', not {argument!r}."
            ) from None

    @property
    def request(self) -> str:
        return "{}:{!r}..{!r}".format(self.type, *self.bounds) if self.bounds else self.type

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        if column.n_ratings or column.large_piles or not (bounds := _bounds_of(column)):
            return None
        return Proposal() if bounds[1] == 1 or column.high >= _HIGH_PERCENTAGE else None

    def candidates(self, column: Profile) -> Sequence[Variable]:
        if not (bounds := self.bounds or _bounds_of(column)):
            raise ValueError(
                f"Column {column.name!r} runs from {column.low:g} to {column.high:g}, so it holds "
                "no proportions or percentages; give its bounds, as in 'bounded:-1..1'."
            )
        # A value on a bound was rounded to it, and so lay nearer to it than any other.
        distances = np.abs(column.values[:, None] - bounds) / (bounds[1] - bounds[0])
        margin = max((distances[distances > 0] / 4).min(initial=_WIDEST_MARGIN), TINY_SHARE)
        return Variable.candidates(replace(self, bounds=bounds, margin=float(margin)), column)

    def is_far_fetched(self, column: Profile) -> bool:
        """Its bounds are a guess, and a new row beyond them would get no group."""
        return self.bounds[1] > 1

    @property
    def detail(self) -> str:
        return "beta, from {:g} to {:g}".format(*self.bounds)

    def scale_for(self, column: Profile) -> Scale:
        floor = max(NARROWEST * column.centre_and_spread(logarithmic=False)[1], column.step / 2)
        return Scale(floor=floor / (self.bounds[1] - self.bounds[0]))

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> Beta:
        return Beta(columns, *np.array([(*v.bounds, v.margin, v.scale.floor) for v in alike]).T)

    def cannot_hold(self, x: Floats) -> Flags:
        return (
            (x < self.bounds[0]) | (x > self.bounds[1]) if self.bounds else super().cannot_hold(x)
        )

    def settings(self) -> dict[str, Any]:
        return {"bounds": list(self.bounds), "margin": self.margin}

    def with_settings(self, entry: Mapping[str, Any]) -> Self:
        (low, high), margin = map(float, entry["bounds"]), float(entry.get("margin", self.margin))
        if not (0 < high - low < math.inf and 0 < margin < 0.5):
            raise ValueError("its bounds must be finite and rise, and its margin lie in (0, 0.5)")
        return replace(self, bounds=(low, high), margin=margin)

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        (low, high), total = self.bounds, p["alpha"] + p["beta"]
        y = p["alpha"] / total
        return low + (high - low) * y, (high - low) ** 2 * y * (1 - y) / (total + 1)

    @property
    def ends(self) -> tuple[float, float]:
        return self.bounds[0], self.bounds[1]

    def cdf(self, p: Parameters, x: Floats) -> Floats:
        return betainc(p["alpha"], p["beta"], np.interp(x, self.bounds, [0, 1]))


def _bounds_of(column: Profile) -> tuple[float, ...]:
    """Return the narrowest of the usual bounds that hold the values, if any do."""
    return next(
        (own for own in _USUAL_BOUNDS if own[0] <= column.low and column.high <= own[1]), ()
    )
