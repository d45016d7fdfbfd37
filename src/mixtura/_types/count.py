"""Counts: Poisson or negative binomial columns, independent given z."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import betainc, digamma, gammaincc, gammaln

from mixtura._arrays import Flags, Floats, Integers
from mixtura._parts.gamma import likeliest_shape, log_gap
from mixtura._parts.linear import SOFTENING, TINY_SHARE, Indicators, as_terms, averaged, combined
from mixtura._parts.part import Part
from mixtura._parts.uniform import Uniform
from mixtura._rows import Block
from mixtura._types.axes import Axis, LogAxis
from mixtura._types.profile import Profile
from mixtura._types.variable import Parameters, Proposal, Summary, Variable
from mixtura._wording import to_precision

_LEAST_SHAPE, _MOST_SHAPE = 1e-3, 1e7
# EM hardly moves a negative binomial that is nearly Poisson, so at the start its variance exceeds
# its mean by this share at least.
_FIRST_EXCESS = 0.3
_FEWEST_VALUES = 4  # Three levels from 0 can be nothing but codes to a count's one parameter.
_LONG_TAIL = 30  # A count that reaches this, far beyond its median, is drawn in logarithms.
_NONE = 1e-5  # A mean below this stands for no counts at all.


class Totals(NamedTuple):
    """Averages over a component's rows, in which a gap counts as 0."""

    observed: Floats
    counted: Floats

    @property
    def means(self) -> Floats:
        return self.counted / (self.observed + TINY_SHARE) + TINY_SHARE

    def softened(self) -> "Totals":
        return Totals(self.observed, np.maximum(self.counted, SOFTENING / 2 * self.observed))


class Rates(NamedTuple):
    mean: Floats


class _WholeUniform(Uniform):
    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        return np.floor(super().sample(n, rng) + 0.5)


class _OfCounts(Part[Any, Any]):
    """In the noise, each whole number of the box is equally likely."""

    def noise(self, i: int, low: float, high: float) -> Uniform:
        return _WholeUniform(low - 0.5, high + 0.5)

    def log_noise(self, X: Floats, log_widths: Floats) -> Floats:
        return super().log_noise(X, np.logaddexp(log_widths, 0))  # Both ends count.


@dataclass(frozen=True, eq=False)
class Poisson(_OfCounts):
    """log p(x) = x log μ − μ − log x!"""

    def encode(self, rows: Block) -> Floats:
        X = super().encode(rows)
        counts = np.nan_to_num(X)
        return as_terms([~np.isnan(X), counts], -gammaln(counts + 1))

    def log_density(self, parameters: Rates, x: Floats) -> Floats:
        return combined([-parameters.mean, np.log(parameters.mean)], x)

    def statistics(self, given: Rates | None, x: Floats, gamma: Floats, N: Floats) -> Totals:
        totals = Totals(*averaged(gamma, x, N, 2))
        return totals.softened() if given is None else totals

    def maximise(self, averages: Totals, N: Floats, previous: Rates | None) -> Rates:
        return Rates(averages.means)

    def sample(self, parameters: Rates, z: Integers, rng: np.random.Generator) -> Floats:
        return rng.poisson(parameters.mean[z]).astype(np.float64)

    def n_parameters(self, K: Integers) -> Integers:
        return K * len(self.columns)

    def coordinates(self, X: Floats) -> Floats:
        return np.sqrt(X)  # Its spread is the same at every rate.


class SpreadRates(NamedTuple):
    mean: Floats
    shape: Floats  # The variance is μ + μ² / shape.


class SpreadTotals(NamedTuple):
    totals: Totals
    gap: Floats  # Of E[u − log u − 1].


class Counts(NamedTuple):
    """The U distinct counts of all columns, so that each special function is taken once."""

    values: Floats  # (1, U)
    owners: Integers  # (1, U): the column of each, in rising order.
    cells: Indicators


@dataclass(frozen=True, eq=False)
class NegativeBinomial(_OfCounts):
    """x | u ~ Poisson(μ u), where u is gamma with mean 1 and shape r."""

    def encode(self, rows: Block) -> Counts:
        X = super().encode(rows)
        places, values = np.empty(X.shape, np.intp), list[Floats]()
        for j in range(X.shape[1]):
            distinct, own = np.unique(np.nan_to_num(X[:, j]), return_inverse=True)
            places[:, j] = sum(map(len, values)) + own.reshape(X[:, j].shape)
            values.append(distinct)
        owners = np.repeat(np.arange(len(values)), [*map(len, values)])
        places[np.isnan(X)] = len(owners)
        return Counts(
            np.concatenate(values)[None], owners[None], Indicators.of(places, len(owners))
        )

    def log_density(self, parameters: SpreadRates, x: Counts) -> Floats:
        (mu, r), y, j = parameters, x.values[0], x.owners[0]
        at_zero, ratio = -r * np.log1p(mu / r), np.log(mu / (r + mu))
        choices = gammaln(y + r[..., j]) - gammaln(r)[..., j] - gammaln(y + 1)
        return x.cells.looked_up(choices + at_zero[..., j] + y * ratio[..., j])

    def statistics(
        self, given: SpreadRates | None, x: Counts, gamma: Floats, N: Floats
    ) -> SpreadTotals:
        y, j = x.values[0], x.owners[0]
        shares, firsts = x.cells.shares(gamma, N, len(y)), np.unique(j, return_index=True)[1]

        def average(values: Floats | float) -> Floats:
            return np.add.reduceat(shares * values, firsts, axis=2)

        totals = Totals(average(1.0), average(y))
        if given is None:  # By the method of moments.
            mu = (totals := totals.softened()).means
            excess = average(np.square(y - mu[..., j])) / (totals.counted + TINY_SHARE) - 1
            return SpreadTotals(
                totals, totals.observed * log_gap(mu / np.maximum(excess, _FIRST_EXCESS))
            )
        # Given x, u is gamma with shape r + x and rate r + μ.
        shape, rate = given.shape[..., j] + y, (given.shape + given.mean)[..., j]
        return SpreadTotals(totals, average(shape / rate - digamma(shape) + np.log(rate) - 1))

    def maximise(
        self, averages: SpreadTotals, N: Floats, previous: SpreadRates | None
    ) -> SpreadRates:
        gap = averages.gap / (averages.totals.observed + TINY_SHARE)
        return SpreadRates(averages.totals.means, likeliest_shape(gap, _LEAST_SHAPE, _MOST_SHAPE))

    def sample(self, parameters: SpreadRates, z: Integers, rng: np.random.Generator) -> Floats:
        mu, r = parameters.mean[z], parameters.shape[z]
        return rng.poisson(mu * rng.gamma(r, 1 / r)).astype(np.float64)

    def n_parameters(self, K: Integers) -> Integers:
        return 2 * K * len(self.columns)

    def scales(self, averages: SpreadTotals) -> SpreadTotals:
        (observed, count), gap = averages
        spread = np.sqrt(np.abs(count + 2 * gap * count**2)) + 1e-3
        return SpreadTotals(Totals(np.ones_like(observed), spread), 2**0.5 * np.abs(gap) + 1e-9)

    def work(self) -> int:
        return 20 * len(self.columns)

    def coordinates(self, X: Floats) -> Floats:
        return np.log1p(X)


class Count(Variable):
    type, support = "count", "whole numbers from 0 up"
    distributions: ClassVar[Mapping[str, Any]] = {
        "Poisson": Rates,
        "negative binomial": SpreadRates,
    }

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        if column.holds_counts and not column.n_ratings:
            return Proposal(column.piles_in_words)
        from_zero = column.holds_counts and column.low == 0 and column.n_ratings >= _FEWEST_VALUES
        return Proposal("it holds small whole numbers from 0") if from_zero else None

    @property
    def detail(self) -> str:
        return self.distribution + ", since it spreads more than a Poisson" * (not self._is_poisson)

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> Part[Any, Any]:
        return Poisson(columns) if self._is_poisson else NegativeBinomial(columns)

    @property
    def n_steps(self) -> int:
        return 2 if self._is_poisson else 8

    def cannot_hold(self, x: Floats) -> Flags:
        return (x < 0) | (np.floor(x) < x)

    @property
    def grid(self) -> float:
        return 1.0

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        return p["mean"], p["mean"] + p["mean"] ** 2 / p.get("shape", np.inf)

    def cdf(self, p: Parameters, x: Floats) -> Floats:
        beyond = np.maximum(np.floor(x), 0) + 1
        if self._is_poisson:
            return (x >= 0) * gammaincc(beyond, p["mean"])
        return (x >= 0) * betainc(p["shape"], beyond, p["shape"] / (p["shape"] + p["mean"]))

    def summaries(self, p: Parameters) -> list[Summary]:
        return super().summaries({**p, "mean": np.where(p["mean"] < _NONE, 0, p["mean"])})

    def trait(self, p: Parameters, k: int) -> str:
        mean, variance = self.moments(p)
        return f"mean {to_precision(mean[k], max(np.sqrt(variance[k]), 0.5))}"

    def imputed(self, p: Parameters, gamma: Floats, noise_mean: float) -> Floats:
        return np.rint(super().imputed(p, gamma, noise_mean))

    def axes(self, p: Parameters, weights: Floats, draws: Floats) -> Sequence[Axis]:
        median, top = np.quantile(draws, [0.5, 0.99])
        return [LogAxis(1.0) if top > max(_LONG_TAIL, 5 * median) else Axis()]

    @property
    def _is_poisson(self) -> bool:
        return self.distribution == "Poisson"
