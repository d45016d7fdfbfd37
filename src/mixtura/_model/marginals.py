"""One column's distribution in each component, in the data's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from mixtura._arrays import Floats
from mixtura._covariance.forms import Dense, Diagonal, Matrices
from mixtura._model.variables import Variable
from mixtura._schema.spelling import text_of


class Summary(NamedTuple):
    """A figure that describes a column in the terms of its type."""

    statistic: str
    level: str | None  # Of a share, if it is a level's.
    values: Floats  # (…, K)


@dataclass(frozen=True, eq=False)
class Marginal:
    """Parameters are (…, K), and probabilities (…, K, levels).

    A Gaussian or lognormal column has a `mean` and a `variance`, of its logarithm if lognormal,
    and `degrees` if its tails are Student's.
    """

    variable: Variable
    parameters: Mapping[str, Floats]

    def __getitem__(self, name: str) -> Floats:
        return self.parameters[name]

    def summaries(self) -> list[Summary]:
        kind, variable = self.variable.type, self.variable
        if variable.levels:
            shares = np.moveaxis(self["probabilities"], -1, 0)
            levels = [str(v) if variable.has_names else text_of(v) for v in variable.levels]
            return [Summary("share", *own) for own in zip(levels, shares, strict=True)]
        if kind == "hurdle":
            figures = {"share of zeros": self["zero"], "median of the rest": self._amount(0.5)}
        elif kind == "censored":
            ends = zip(("floor", "ceiling"), variable.limits, self._piles(), strict=True)
            figures = {"median": np.clip(self._latent(0.5), *variable.limits)}
            figures |= {f"share at the {end}": share for end, at, share in ends if np.isfinite(at)}
        elif kind == "lognormal" or "degrees" in self.parameters:
            quartiles = {"median": 0.5, "lower quartile": 0.25, "upper quartile": 0.75}
            figures = {name: self._latent(p) for name, p in quartiles.items()}
        else:
            mean, variance = self.moments()
            figures = {"mean": mean, "standard deviation": np.sqrt(variance)}
        return [Summary(name, None, values) for name, values in figures.items()]

    @np.errstate(over="ignore", invalid="ignore")
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance: NaN for named levels, and infinite where the tails say so."""
        kind, distribution = self.variable.type, self.variable.distribution
        if self.variable.levels:
            x = self.variable.values + (np.nan if self._is_nominal else 0)
            mean = self["probabilities"] @ x
            return mean, np.vecdot(self["probabilities"], np.square(x - mean[..., None]))
        if kind == "count":
            mean = self["mean"]
            return mean, mean + mean**2 / self.parameters.get("shape", np.inf)
        if kind == "censored":
            x = np.clip(
                self._latent(_GRID.reshape(-1, *[1] * self["mean"].ndim)), *self.variable.limits
            )
            return x.mean(axis=0), x.var(axis=0)
        if kind == "hurdle":
            mean, variance = (
                (self["mean"], self["mean"] ** 2 / self["shape"])
                if distribution == "gamma"
                else _lognormal_moments(self["log_mean"], self["log_variance"])
            )
            positive = 1 - self["zero"]
            return positive * mean, positive * (variance + self["zero"] * mean**2)
        if kind == "gaussian":
            return self["mean"], self["variance"] * inflation(self.parameters.get("degrees"))
        heavy = np.inf if "degrees" in self.parameters else 0
        return _lognormal_moments(self["mean"], self["variance"] + heavy)

    @np.errstate(divide="ignore")
    def cdf(self, x: Floats) -> Floats:
        """(n, K): the probability of a value up to each of the x."""
        kind, distribution, x = self.variable.type, self.variable.distribution, x[:, None]
        if self.variable.levels:
            return (x >= self.variable.values) @ self["probabilities"].T
        if kind == "count":
            mean, beyond = self["mean"], np.maximum(np.floor(x), 0) + 1
            if distribution == "Poisson":
                return (x >= 0) * special.gammaincc(beyond, mean)
            shape = self["shape"]
            return (x >= 0) * special.betainc(shape, beyond, shape / (shape + mean))
        if kind == "hurdle":
            size = np.maximum(x, 0)
            rest = (
                special.gammainc(self["shape"], size * self["shape"] / self["mean"])
                if distribution == "gamma"
                else special.ndtr((np.log(size) - self["log_mean"]) / np.sqrt(self["log_variance"]))
            )
            return (x >= 0) * (self["zero"] + (1 - self["zero"]) * rest)
        low, high = self.variable.limits
        return np.where(x >= high, 1, (x >= low) * self._latent_cdf(np.clip(x, *self._thresholds)))

    @property
    def _is_nominal(self) -> bool:
        return self.variable.has_names and self.variable.levels != (False, True)

    @property
    def _thresholds(self) -> tuple[float, float]:
        (low, high), half = self.variable.limits, self.variable.step / 2
        return low + half, high - half

    @np.errstate(divide="ignore")
    def _piles(self) -> tuple[Floats, Floats]:
        low, high = self._thresholds
        return self._latent_cdf(low), 1 - self._latent_cdf(high)

    def _latent_cdf(self, x: Floats | float) -> Floats:
        y = np.log(np.maximum(x, 0)) if self.variable.distribution == "lognormal" else x
        t, degrees = (y - self["mean"]) / np.sqrt(self["variance"]), self.parameters.get("degrees")
        return special.ndtr(t) if degrees is None else special.stdtr(degrees, t)

    def _latent(self, p: Floats | float) -> Floats:
        """The quantile, before any censoring."""
        degrees = self.parameters.get("degrees")
        t = special.ndtri(p) if degrees is None else special.stdtrit(degrees, p)
        y = self["mean"] + np.sqrt(self["variance"]) * t
        return np.exp(y) if self.variable.distribution == "lognormal" else y

    def _amount(self, p: float) -> Floats:
        """The quantile of the amounts above zero."""
        if self.variable.distribution == "gamma":
            return special.gammaincinv(self["shape"], p) * self["mean"] / self["shape"]
        return np.exp(self["log_mean"] + np.sqrt(self["log_variance"]) * special.ndtri(p))


# The middles of equally likely slices, over which a censored column is averaged.
_GRID = (np.arange(4000) + 0.5) / 4000


@np.errstate(all="ignore")
def covariances_of(marginals: Sequence[Marginal], joint: Matrices | None) -> Matrices:
    """In the data's own units, from the Σ of the Gaussian and lognormal columns."""
    means, variances = np.stack([marginal.moments() for marginal in marginals], axis=-1)
    if joint is None or isinstance(joint, Diagonal):
        return Diagonal(variances)
    own = np.flatnonzero([marginal.variable.is_joint for marginal in marginals])
    logged = np.array([marginals[j].variable.type == "lognormal" for j in own.tolist()])
    # Cov(x_i, e^y_j) = Σ_ij E[e^y_j], and Cov(e^y_i, e^y_j) = (e^Σ_ij − 1) E[e^y_i] E[e^y_j].
    S, factors = joint.dense, Dense.outer(np.where(logged, means[..., own], 1)).values
    S = np.where(np.outer(logged, logged), np.expm1(S), S) * factors
    spread = np.asarray(inflation(marginals[own[0]].parameters.get("degrees")))[..., None, None]
    covariances = Dense.of_diagonal(variances)
    covariances.values[..., own[:, None], own] = np.where(S == 0, 0, S * spread)
    return covariances


@np.errstate(divide="ignore")
def inflation(degrees: Floats | float | None) -> Floats | float:
    """The covariance of Student's t over its scale matrix: ν / (ν − 2)."""
    return 1.0 if degrees is None else degrees / np.maximum(degrees - 2, 0)


def _lognormal_moments(mu: Floats, variance: Floats) -> tuple[Floats, Floats]:
    mean = np.exp(mu + variance / 2)
    return mean, mean**2 * np.expm1(variance)
