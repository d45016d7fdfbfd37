"""Measurements and skewed amounts: the columns that are correlated within a component.

They share one part, which is Gaussian, Student's t or a factor analyser. A column's parameters are
its `mean` and `variance`, of its logarithm if it has one, and `degrees` under Student's tails.
A column that does not separate the groups leaves that part, and is normal on its own.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._parts.linear import TINY_SHARE, as_terms, averaged
from mixtura._parts.logarithm import NATURAL, Logarithm
from mixtura._parts.normal import FARTHEST
from mixtura._parts.part import Part
from mixtura._parts.univariate import Scale
from mixtura._rows import Block
from mixtura._types.axes import ArcsinhAxis, Axis, LogAxis
from mixtura._types.profile import Profile
from mixtura._types.variable import NARROWEST, Parameters, Proposal, Summary, Variable, summaries_of
from mixtura._wording import to_precision

_QUARTILES = {"median": 0.5, "lower quartile": 0.25, "upper quartile": 0.75}
_FEWEST_VALUES_TO_BEND = 20  # With fewer, a transform would fit the steps between them.


class Normals(NamedTuple):
    mean: Floats
    variance: Floats


class Powers(NamedTuple):
    """Averages over a component's rows of 1, y and y², where y = (x − centre) / unit."""

    observed: Floats
    first: Floats
    second: Floats


class Values(NamedTuple):
    y: Floats  # The values or their logarithms, with NaN for a gap.
    terms: Floats


@dataclass(frozen=True, eq=False)
class IndependentNormals(Part[Normals, Powers]):
    """Each column, or its logarithm, is normal."""

    scale: Scale
    in_logarithms: bool

    @np.errstate(all="ignore")
    def encode(self, rows: Block) -> Values:
        X = np.log(super().encode(rows)) if self.in_logarithms else super().encode(rows)
        y = np.nan_to_num((X - self.scale.centre[:, None]) / self.scale.unit[:, None])
        jacobian = -np.nan_to_num(X) * self.in_logarithms
        return Values(X, as_terms([~np.isnan(X), y, y**2], jacobian))

    @property
    def encoding(self) -> Hashable:
        return type(self), self.columns, self.in_logarithms, np.array(self.scale).tobytes()

    @np.errstate(over="ignore")
    def log_density(self, parameters: Normals, x: Values) -> Floats:
        mean, variance = (own[..., None] for own in parameters)
        distances = np.minimum(np.square(x.y[:, None] - mean) / variance, FARTHEST)
        return x.terms[:, -1:] - np.nansum(distances + np.log(2 * np.pi * variance), axis=2) / 2

    def statistics(self, given: Any, x: Values, gamma: Floats, N: Floats) -> Powers:
        return Powers(*averaged(gamma, x.terms, N, 3))

    def maximise(self, averages: Powers, N: Floats, previous: Any) -> Normals:
        first, second = (own / (averages.observed + TINY_SHARE) for own in averages[1:])
        variance = np.maximum((second - first**2) * self.scale.unit**2, self.scale.floor**2)
        return Normals(self.scale.centre + self.scale.unit * first, variance)

    def sample(self, parameters: Normals, z: Integers, rng: np.random.Generator) -> Floats:
        Y = rng.normal(parameters.mean[z], np.sqrt(parameters.variance[z]))
        return np.exp(Y.clip(-700, 700)) if self.in_logarithms else Y

    def n_parameters(self, K: Integers) -> Integers:
        return 2 * K * len(self.columns)


class Gaussian(Variable):
    type, signed = "gaussian", ("mean",)
    distributions: ClassVar[Mapping[str, Any]] = {"normal": Normals}

    @property
    def is_joint(self) -> bool:
        return not self.is_shared

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        if column.n_ratings or column.large_piles:
            return None
        return Proposal("it holds measurements of either sign" * (column.low < 0))

    def scale_for(self, column: Profile) -> Scale:
        if self.is_joint:
            return Scale()
        centre, spread = column.centre_and_spread(bool(self.logarithm))
        return Scale(spread, NARROWEST * spread, centre=centre)

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> IndependentNormals:
        scale = Scale.stacked(own.scale for own in alike)
        return IndependentNormals(columns, scale, bool(self.logarithm))

    @property
    def parameter_names(self) -> tuple[str, ...]:
        # The file holds those of the correlated columns together.
        return () if self.is_joint else super().parameter_names

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        if self.logarithm:  # The exponential of a t has no moments.
            return self.logarithm.moments(
                p["mean"], p["variance"] + (np.inf if "degrees" in p else 0)
            )
        return p["mean"], p["variance"] * inflation(p.get("degrees"))

    def cdf(self, p: Parameters, x: Floats) -> Floats:
        return latent_cdf(p, x, self.logarithm)

    def summaries(self, p: Parameters) -> list[Summary]:
        if self._has_plain_moments(p):
            return super().summaries(p)
        return summaries_of(
            {n: latent_quantile(p, q, self.logarithm) for n, q in _QUARTILES.items()}
        )

    def caption(self, p: Parameters) -> str:
        return super().caption(p) if self._has_plain_moments(p) else "median (quartiles)"

    def trait(self, p: Parameters, k: int) -> str:
        if self._has_plain_moments(p):
            return super().trait(p, k)
        median, spread = latent_quantile(p, 0.5, self.logarithm)[k], np.sqrt(p["variance"][k])
        if self.logarithm:
            spread = np.exp(-self.logarithm.log_slope(p["mean"][k]))
        return f"median {to_precision(median, spread)}"

    def _has_plain_moments(self, p: Parameters) -> bool:
        return not self.logarithm and "degrees" not in p


class Lognormal(Gaussian):
    type, support = "lognormal", "numbers above 0"
    distributions: ClassVar[Mapping[str, Any]] = {"lognormal": Normals}

    @property
    def logarithm(self) -> Logarithm:
        return NATURAL

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        return super().proposal(column) if column.low > 0 else None

    def cannot_hold(self, x: Floats) -> Flags:
        return x <= 0

    def axes(self, p: Parameters, weights: Floats, draws: Floats) -> Sequence[Axis]:
        return [LogAxis()]


@dataclass(frozen=True)
class Skewed(Gaussian):
    """It is Gaussian in arcsinh((x − centre) / width), which is fitted within the groups."""

    centre: float = 0.0
    width: float = 1.0

    type, n_fitted_settings = "skewed", 2
    distributions: ClassVar[Mapping[str, Any]] = {"arcsinh": Normals}

    @property
    def logarithm(self) -> Logarithm:
        return Logarithm(self.centre, self.width)

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        return super().proposal(column) if len(column.values) >= _FEWEST_VALUES_TO_BEND else None

    def candidates(self, column: Profile) -> Sequence[Variable]:
        """Return it nearly straight. The choice of types bends it."""
        centre, spread = column.centre_and_spread(logarithmic=False)
        return [replace(self, distribution="arcsinh", centre=centre, width=10 * spread)]

    def is_far_fetched(self, column: Profile) -> bool:
        """A lognormal column is easier to read."""
        return column.low > 0

    @property
    def detail(self) -> str:
        shifted = f"x {'−+'[self.centre < 0]} {abs(self.centre):g}"
        return f"Gaussian in arcsinh(({shifted}) / {self.width:g})"

    def settings(self) -> dict[str, Any]:
        return {"centre": self.centre, "width": self.width}

    def with_settings(self, entry: Mapping[str, Any]) -> Self:
        centre, width = float(entry["centre"]), float(entry["width"])
        if not (0 < width < math.inf and math.isfinite(centre)) or self.is_shared:
            raise ValueError("it needs a finite centre and a width above 0, and cannot be shared")
        return replace(self, centre=centre, width=width)

    def axes(self, p: Parameters, weights: Floats, draws: Floats) -> Sequence[Axis]:
        return [ArcsinhAxis(self.logarithm)]


GAUSSIAN = Gaussian("normal")


def latent_cdf(p: Parameters, x: Floats | float, logarithm: Logarithm | None) -> Floats:
    """Return P(X ≤ x), where X or its logarithm is Gaussian or Student's t."""
    from scipy import special  # It is slow to load, and a Gaussian fit does without it.

    t = ((np.fmax(logarithm.of(x), -np.inf) if logarithm else x) - p["mean"]) / np.sqrt(
        p["variance"]
    )
    return special.stdtr(p["degrees"], t) if "degrees" in p else special.ndtr(t)


def latent_quantile(p: Parameters, level: Floats | float, logarithm: Logarithm | None) -> Floats:
    """The inverse of `latent_cdf`."""
    from scipy import special

    t = special.stdtrit(p["degrees"], level) if "degrees" in p else special.ndtri(level)
    y = p["mean"] + np.sqrt(p["variance"]) * t
    return logarithm.inverse(y) if logarithm else y


@np.errstate(divide="ignore")
def inflation(degrees: Floats | float | None) -> Floats | float:
    """Return the covariance of Student's t over its scale matrix: ν / (ν − 2)."""
    return 1.0 if degrees is None else degrees / np.maximum(degrees - 2, 0)
