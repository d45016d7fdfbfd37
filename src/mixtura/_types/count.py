"""Counts: Poisson or negative binomial, with or without extra zeros, independent given z."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import betainc, digamma, gammaincc, gammaln

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import mapped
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

    def at_zero(self, parameters: Rates) -> tuple[Floats, Totals]:
        """Return p(0), and the statistics of a zero."""
        mu = parameters.mean
        return np.exp(-mu), Totals(np.ones_like(mu), np.zeros_like(mu))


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
    firsts: Integers  # (1, columns): the place of each column's first.
    log_factorials: Floats  # (1, U)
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
        y, firsts = np.concatenate(values)[None], owners.searchsorted([range(len(values))])
        return Counts(y, owners[None], firsts, gammaln(y + 1), Indicators.of(places, len(owners)))

    def log_density(self, parameters: SpreadRates, x: Counts) -> Floats:
        (mu, r), y, j = parameters, x.values[0], x.owners[0]
        at_zero, ratio = -r * np.log1p(mu / r), np.log(mu / (r + mu))
        choices = gammaln(y + r.take(j, 2)) - gammaln(r).take(j, 2) - x.log_factorials
        return x.cells.looked_up(choices + at_zero.take(j, 2) + y * ratio.take(j, 2))

    def statistics(
        self, given: SpreadRates | None, x: Counts, gamma: Floats, N: Floats
    ) -> SpreadTotals:
        y, j = x.values[0], x.owners[0]
        shares = x.cells.shares(gamma, N, len(y))

        def average(values: Floats | float) -> Floats:
            return np.add.reduceat(shares * values, x.firsts[0], axis=2)

        totals = Totals(average(1.0), average(y))
        if given is None:  # By the method of moments.
            mu = (totals := totals.softened()).means
            excess = average(np.square(y - mu[..., j])) / (totals.counted + TINY_SHARE) - 1
            return SpreadTotals(
                totals, totals.observed * log_gap(mu / np.maximum(excess, _FIRST_EXCESS))
            )
        return SpreadTotals(
            totals, _gap(given, totals, average(digamma(given.shape.take(j, 2) + y)))
        )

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

    def at_zero(self, parameters: SpreadRates) -> tuple[Floats, SpreadTotals]:
        """Return p(0), and the statistics of a zero."""
        mu, r = parameters
        totals = Totals(np.ones_like(mu), np.zeros_like(mu))
        return np.exp(-r * np.log1p(mu / r)), SpreadTotals(
            totals, _gap(parameters, totals, digamma(r))
        )


def _gap(given: SpreadRates, totals: Totals, psi: Floats) -> Floats:
    """Return the average of E[u − log u − 1], from that of ψ(r + x).

    Given x, u is gamma with shape r + x and rate r + μ.
    """
    (mu, r), (observed, x) = given, totals
    return (x - mu * observed) / (r + mu) + observed * np.log(r + mu) - psi


class InflatedRates(NamedTuple):
    mean: Floats  # Of the counts that are no extra zeros.
    zero: Floats  # The chance of an extra zero.


class InflatedSpreadRates(NamedTuple):
    mean: Floats
    shape: Floats
    zero: Floats


class InflatedTotals(NamedTuple):
    counts: Any  # The statistics of the rows that are no extra zeros.
    extra: Floats  # The share of the rows that are.
    observed: Floats


class ZerosApart(NamedTuple):
    positive: Any  # The counts, with gaps for zeros.
    terms: Floats  # Whether each is zero, and whether it is positive.


@dataclass(frozen=True, eq=False)
class ZeroInflated(_OfCounts):
    """p(x) = ω [x = 0] + (1 − ω) f(x), where f is the distribution of `counts` (Lambert 1992)."""

    counts: Poisson | NegativeBinomial

    def encode(self, rows: Block) -> ZerosApart:
        X, positive = super().encode(rows), replace(rows, X=np.where(rows.X == 0, np.nan, rows.X))
        return ZerosApart(self.counts.encode(positive), as_terms([X == 0, X > 0], X[:, :0]))

    @property
    def encoding(self) -> Hashable:
        return ZeroInflated, self.counts.encoding

    def log_density(self, parameters: Any, x: ZerosApart) -> Floats:
        omega, f = parameters.zero, self._of_counts(parameters)
        at_zero = omega + (1 - omega) * self.counts.at_zero(f)[0]
        of_kind = combined([np.log(at_zero), np.log1p(-omega)], x.terms)
        return of_kind + self.counts.log_density(f, x.positive)

    def statistics(self, given: Any, x: ZerosApart, gamma: Floats, N: Floats) -> InflatedTotals:
        """A zero counts as extra by its posterior chance. At the start, every zero does."""
        zeros, positive = averaged(gamma, x.terms, N, 2)
        if given is None:
            counts = self.counts.statistics(None, x.positive, gamma, N)
            extra = np.maximum(zeros, SOFTENING / 2)
            return InflatedTotals(counts, extra, extra + np.maximum(positive, SOFTENING / 2))
        omega, f = given.zero, self._of_counts(given)
        at_zero, of_a_zero = self.counts.at_zero(f)
        extra = zeros * omega / (omega + (1 - omega) * at_zero)
        found = self.counts.statistics(f, x.positive, gamma, N)
        counts = mapped(lambda own, each: own + (zeros - extra) * each, found, of_a_zero)
        return InflatedTotals(counts, extra, zeros + positive)

    def maximise(self, averages: InflatedTotals, N: Floats, previous: Any) -> Any:
        omega = averages.extra / (averages.observed + TINY_SHARE)
        f = self.counts.maximise(averages.counts, N, None)
        kind = InflatedRates if isinstance(f, Rates) else InflatedSpreadRates
        return kind._make([*f, omega.clip(TINY_SHARE, 1 - TINY_SHARE)])

    def sample(self, parameters: Any, z: Integers, rng: np.random.Generator) -> Floats:
        X = self.counts.sample(self._of_counts(parameters), z, rng)
        return np.where(rng.random(X.shape) < parameters.zero[z], 0, X)

    def n_parameters(self, K: Integers) -> Integers:
        return self.counts.n_parameters(K) + K * len(self.columns)

    def scales(self, averages: InflatedTotals) -> InflatedTotals:
        return super().scales(averages)._replace(counts=self.counts.scales(averages.counts))

    def work(self) -> int:
        return self.counts.work() + super().work()

    def coordinates(self, X: Floats) -> Floats:
        """A zero says little about its group, so it guides a start no more than a gap does."""
        return self.counts.coordinates(np.where(X == 0, np.nan, X))

    def _of_counts(self, parameters: Any) -> Any:
        return (Rates if isinstance(self.counts, Poisson) else SpreadRates)(*parameters[:-1])


class Count(Variable):
    type, support = "count", "whole numbers from 0 up"
    distributions: ClassVar[Mapping[str, Any]] = {
        "Poisson": Rates,
        "negative binomial": SpreadRates,
        "zero-inflated Poisson": InflatedRates,
        "zero-inflated negative binomial": InflatedSpreadRates,
    }

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        if column.holds_counts and not column.n_ratings:
            return None if column.is_rounded_measurement else Proposal(column.piles_in_words)
        from_zero = column.holds_counts and column.low == 0 and column.n_ratings >= _FEWEST_VALUES
        return Proposal("it holds small whole numbers from 0") if from_zero else None

    def candidates(self, column: Profile) -> Sequence[Variable]:
        found = super().candidates(column)
        return [own for own in found if column.low == 0 or "zero" not in own.parameter_names]

    def is_far_fetched(self, column: Profile) -> bool:
        return self._is_inflated

    @property
    def detail(self) -> str:
        if self._is_inflated:
            return f"{self.distribution}, since it has more zeros than such counts do"
        return self.distribution + ", since it spreads more than a Poisson" * (not self._is_poisson)

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> Part[Any, Any]:
        counts = Poisson(columns) if self._is_poisson else NegativeBinomial(columns)
        return ZeroInflated(columns, counts) if self._is_inflated else counts

    @property
    def n_steps(self) -> int:
        return 2 if self._is_poisson and not self._is_inflated else 8

    def cannot_hold(self, x: Floats) -> Flags:
        return (x < 0) | (np.floor(x) < x)

    @property
    def grid(self) -> float:
        return 1.0

    def check(self, name: str, values: Floats) -> None:
        super().check(name, values)
        if name == "zero" and values.max() >= 1:
            raise ValueError("its chance of an extra zero must be below 1")

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        mu, omega = p["mean"], p.get("zero", 0.0)
        return (1 - omega) * mu, (1 - omega) * (mu + mu**2 * (1 / p.get("shape", np.inf) + omega))

    def cdf(self, p: Parameters, x: Floats) -> Floats:
        beyond, omega = np.maximum(np.floor(x), 0) + 1, p.get("zero", 0.0)
        counts = (
            gammaincc(beyond, p["mean"])
            if self._is_poisson
            else betainc(p["shape"], beyond, p["shape"] / (p["shape"] + p["mean"]))
        )
        return (x >= 0) * (omega + (1 - omega) * counts)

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
        return "shape" not in self.parameter_names

    @property
    def _is_inflated(self) -> bool:
        return "zero" in self.parameter_names
