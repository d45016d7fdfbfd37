"""Measurements and skewed amounts: the columns that are correlated within a component.

They share one part, which is Gaussian, Student's t or a factor analyser. A column's parameters are
its `mean` and `variance`, of the logarithm if lognormal, and `degrees` if its tails are Student's.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._types.axes import Axis, LogAxis
from mixtura._types.profile import Profile
from mixtura._types.variable import Parameters, Proposal, Summary, Variable, summaries_of
from mixtura._wording import to_precision

_QUARTILES = {"median": 0.5, "lower quartile": 0.25, "upper quartile": 0.75}


class Gaussian(Variable):
    type, is_joint = "gaussian", True
    distributions: ClassVar[Mapping[str, Any]] = {"normal": None}

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        if column.n_ratings or column.large_piles:
            return None
        return Proposal("it holds measurements of either sign" * (column.low < 0))

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return ()  # The file holds them with those of the other correlated columns.

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        return p["mean"], p["variance"] * inflation(p.get("degrees"))

    def cdf(self, p: Parameters, x: Floats) -> Floats:
        return latent_cdf(p, x, self.is_logged)

    def summaries(self, p: Parameters) -> list[Summary]:
        if self._has_plain_moments(p):
            return super().summaries(p)
        return summaries_of(
            {n: latent_quantile(p, q, self.is_logged) for n, q in _QUARTILES.items()}
        )

    def caption(self, p: Parameters) -> str:
        return super().caption(p) if self._has_plain_moments(p) else "median (quartiles)"

    def trait(self, p: Parameters, k: int) -> str:
        if self._has_plain_moments(p):
            return super().trait(p, k)
        median = latent_quantile(p, 0.5, self.is_logged)[k]
        spread = median if self.is_logged else np.sqrt(p["variance"][k])
        return f"median {to_precision(median, spread)}"

    def _has_plain_moments(self, p: Parameters) -> bool:
        return not self.is_logged and "degrees" not in p


class Lognormal(Gaussian):
    type, is_logged, support = "lognormal", True, "numbers above 0"
    distributions: ClassVar[Mapping[str, Any]] = {"lognormal": None}

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        return super().proposal(column) if column.low > 0 else None

    def cannot_hold(self, x: Floats) -> Flags:
        return x <= 0

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        return lognormal_moments(p["mean"], p["variance"] + (np.inf if "degrees" in p else 0))

    def axes(self, p: Parameters, weights: Floats, draws: Floats) -> Sequence[Axis]:
        return [LogAxis()]


GAUSSIAN = Gaussian("normal")


@np.errstate(divide="ignore")
def latent_cdf(p: Parameters, x: Floats | float, logarithmic: bool) -> Floats:
    """Return P(X ≤ x), where X or its logarithm is Gaussian or Student's t."""
    from scipy import special  # It is slow to load, and a Gaussian fit does without it.

    t = ((np.log(np.maximum(x, 0)) if logarithmic else x) - p["mean"]) / np.sqrt(p["variance"])
    return special.stdtr(p["degrees"], t) if "degrees" in p else special.ndtr(t)


def latent_quantile(p: Parameters, level: Floats | float, logarithmic: bool) -> Floats:
    """The inverse of `latent_cdf`."""
    from scipy import special

    t = special.stdtrit(p["degrees"], level) if "degrees" in p else special.ndtri(level)
    y = p["mean"] + np.sqrt(p["variance"]) * t
    return np.exp(y) if logarithmic else y


@np.errstate(divide="ignore")
def inflation(degrees: Floats | float | None) -> Floats | float:
    """Return the covariance of Student's t over its scale matrix: ν / (ν − 2)."""
    return 1.0 if degrees is None else degrees / np.maximum(degrees - 2, 0)


@np.errstate(over="ignore", invalid="ignore")
def lognormal_moments(mu: Floats, variance: Floats) -> tuple[Floats, Floats]:
    mean = np.exp(mu + variance / 2)
    return mean, mean**2 * np.expm1(variance)
