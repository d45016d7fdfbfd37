"""Columns of counts, independent given z."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from mixtura._arrays import Floats, Integers
from mixtura._parts.gamma import likeliest_shape, log_gap
from mixtura._parts.linear import SOFTENING, TINY_SHARE, Indicators, as_terms, averaged, combined
from mixtura._parts.part import Part
from mixtura._rows import Block

_LEAST_SHAPE, _MOST_SHAPE = 1e-3, 1e7
# EM hardly moves a negative binomial that is nearly Poisson, so at the start its variance exceeds
# its mean by this share at least.
_FIRST_EXCESS = 0.3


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


@dataclass(frozen=True, eq=False)
class Poisson(Part[Rates, Totals]):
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
class NegativeBinomial(Part[SpreadRates, SpreadTotals]):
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
