"""Amounts with a pile of zeros, independent given z (Cragg 1971).

Each component has its chance of a zero, and a lognormal or a gamma distribution for the rest.
"""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from mixtura._arrays import Floats, Integers
from mixtura._parts.gamma import likeliest_shape
from mixtura._parts.linear import SOFTENING, TINY_SHARE, as_terms, averaged, combined
from mixtura._parts.part import Part
from mixtura._parts.univariate import Scale, normal_coefficients
from mixtura._rows import Block


class Averages(NamedTuple):
    """Over a component's rows. With y = x / unit, the last two count a zero or a gap as 0."""

    zero: Floats
    positive: Floats
    log: Floats  # Of log y.
    other: Floats  # Of (log y)² for a lognormal amount, and of y for a gamma one.


@dataclass(frozen=True, eq=False)
class Hurdle(Part[Any, Averages]):
    """The parameters are a named tuple that starts with the chance of a zero."""

    scale: Scale  # Its floor is on the standard deviation of log x.

    @abstractmethod
    def _other_term(self, y: Floats) -> Floats: ...

    @abstractmethod
    def _coefficients(self, parameters: Any) -> list[Floats]:
        """Those of 1, log y and the other term, in the log density of log y."""

    @abstractmethod
    def _likeliest(self, zero: Floats, log: Floats, other: Floats) -> Any:
        """From the chance of a zero, and the means of the two terms over the positive amounts."""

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
        """Of log x. Rounding is coarser against a small amount."""
        rounding = self.scale.step / 2 / (self.scale.unit * np.exp(np.clip(log, -50, 50)))
        return np.square(np.maximum(self.scale.floor, np.minimum(rounding, 0.5)))


class LognormalAmounts(NamedTuple):
    zero: Floats
    log_mean: Floats
    log_variance: Floats


class LognormalHurdle(Hurdle):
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


class GammaHurdle(Hurdle):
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
