"""How the rows were sampled, and what that makes of the variance of a total."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import slices
from mixtura._wording import counted, named_row

_ROWS_AT_ONCE = 8_192
_ROWS_TO_RECOGNISE = 500


class Sampling(NamedTuple):
    """What a fit was told of how its rows were sampled, so that inference can follow it."""

    given: tuple[Floats | None, Integers | None, Integers | None]  # Weights, strata and PSUs.
    names: tuple[str | None, ...]  # Of their columns, if they were given by name.
    signature: bytes

    def is_of(self, X: Floats) -> bool:
        """Return whether these are the rows of the fit, in their order."""
        n_rows = next(len(own) for own in self.given if own is not None)
        return len(X) == n_rows and signature_of(X, self.given[0]) == self.signature


def signature_of(X: Floats, weights: Floats | None) -> bytes:
    """Return a digest of how some rows rise and fall, which no coding of the levels changes."""
    places = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    some = X[places[:: len(places) // _ROWS_TO_RECOGNISE + 1]]
    return hashlib.sha256((some[1:] > some[:-1]).tobytes()).digest()


class _Units(NamedTuple):
    """What was drawn independently: the PSUs, or without any the rows."""

    of_row: Integers
    strata: Integers
    copies: Floats  # A row that was counted several times is so many units.


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """Units are taken as drawn with replacement within their strata, as survey packages do."""

    weights: Floats  # Sampling weights have a mean of 1.
    are_counts: bool = True
    strata: Integers | None = None
    psu: Integers | None = None  # The same number in two strata is two PSUs.
    drawn: Floats | None = None  # The units of each stratum, if these rows lack some of them.

    @staticmethod
    def of(
        weights: Floats, are_counts: bool, strata: Integers | None, psu: Integers | None
    ) -> "SurveyDesign":
        """Return the checked design. In the strata and the PSUs, −1 is a gap."""
        labels = _labels(strata, weights, "strata"), _labels(psu, weights, "psu")
        design = SurveyDesign(weights, are_counts, *labels)
        if (strata is not None or psu is not None) and design._sizes.max() < 2:
            raise ValueError(
                "No stratum has two primary sampling units, so the design shows no variance; "
                "check that strata and psu are not swapped, or join similar strata."
            )
        return design

    def part(self, places: Integers | slice, weights: Floats, are_counts: bool) -> "SurveyDesign":
        """Return the design of a subpopulation. Units without any of its rows still count."""
        strata, psu = (None if own is None else own[places] for own in (self.strata, self.psu))
        return SurveyDesign(weights, are_counts, strata, psu, self._sizes)

    @property
    def is_complex(self) -> bool:
        """Whether the rows are anything but independent observations of equal weight."""
        return not self.are_counts or self.strata is not None or self.psu is not None

    @property
    def degrees(self) -> float:
        """The degrees of freedom of its variances: the PSUs less the strata."""
        if self.psu is None:
            return np.inf
        strata = self._units.strata[np.unique(self._units.of_row[self.weights > 0])]
        return max(len(strata) - len(np.unique(strata)), 1)

    @property
    def squares(self) -> Floats:
        """What each row adds to the variance of a total of independent values of variance 1."""
        return self.weights if self.are_counts else self.weights**2

    @property
    def notes(self) -> list[str]:
        if self.strata is None or not (n := int((self._sizes == 1).sum())):
            return []
        return [
            f"{counted(n, 'stratum').replace('ums', 'a')} with only one primary sampling unit "
            f"{'is' if n == 1 else 'are'} compared with the mean of all units, which can only "
            "overstate the errors."
        ]

    def variance(self, values: Floats | Callable[[slice], Floats]) -> Floats:
        """Return the covariance of the weighted totals of (n, q) values whose mean is about 0.

        With t the total of a unit, it is Σ_h n_h / (n_h − 1) Σ_i (t_hi − t̄_h)(t_hi − t̄_h)ᵀ. A
        lonely unit keeps its t. Values that are too many to hold come from a function of the rows.
        """
        (_, strata, copies), sizes = self._units, self._sizes
        is_centred = (sizes > 1) & self.is_complex
        factors = sizes / np.maximum(sizes - is_centred, 1e-300)
        squares, sums = np.zeros(()), None
        for units, totals in self._totals(values if callable(values) else values.__getitem__):
            shares = factors[strata[units]] / np.where(copies[units] > 0, copies[units], 1)
            squares = squares + (totals.T * shares) @ totals
            sums = _added(sums, len(sizes), strata[units], totals)
        assert sums is not None
        return squares - (sums.T * (is_centred * factors / np.maximum(sizes, 1))) @ sums

    def resampled(self, rng: np.random.Generator) -> Floats:
        """Return the weights of a bootstrap resample.

        A stratum draws one unit fewer than it has, and scales them up (Rao and Wu 1988). A lonely
        unit is dropped or doubled.
        """
        of_row, strata, copies = self._units
        if not self.is_complex:
            n, weights = len(self.weights), self.weights
            if (weights == 1).all():
                return np.bincount(rng.integers(n, size=n), minlength=n).astype(np.float64)
            return rng.multinomial(round(weights.sum()), weights / weights.sum()).astype(np.float64)
        factors = np.zeros(len(strata))
        members = np.split(np.argsort(strata), np.bincount(strata).cumsum()[:-1])
        for own, total in zip(members, self._sizes, strict=False):
            if (size := round(total)) > 1:
                absent = [total - copies[own].sum()] * int(total - copies[own].sum() > 0.5)
                chances = np.append(copies[own], absent)
                drawn = rng.multinomial(size - 1, chances / chances.sum())[: len(own)]
                factors[own] = drawn * size / (size - 1) / np.where(drawn, copies[own], 1)
            else:
                factors[own] = 2 * rng.integers(2)
        return self.weights * factors[of_row]

    def thinned(self, rng: np.random.Generator, share: float) -> Floats:
        """Return the weights of a resample that keeps each unit with this chance, none twice."""
        copies = np.ceil(self._units.copies)
        kept = rng.binomial(copies.astype(np.int64), share) / np.maximum(copies, 1)
        return self.weights * kept[self._units.of_row]

    def _totals(self, values: Callable[[slice], Floats]) -> Iterator[tuple[slice, Floats]]:
        """Yield some units at a time, with their weighted totals."""
        totals, (of_row, strata, _) = None, self._units
        for some in slices(len(of_row), _ROWS_AT_ONCE):
            weights = self.weights[some, None]
            weighted = weights * np.where(weights > 0, values(some), 0)
            if self.psu is None:
                yield some, weighted
            else:
                totals = _added(totals, len(strata), of_row[some], weighted)
        if totals is not None:
            yield slice(None), totals

    @cached_property
    def _units(self) -> _Units:
        n = len(self.weights)
        strata = np.zeros(n, int) if self.strata is None else self.strata
        if self.psu is None:
            return _Units(np.arange(n), strata, self.weights if self.are_counts else np.ones(n))
        keys = strata * (self.psu.max() + 1) + self.psu
        _, firsts, of_row = np.unique(keys, return_index=True, return_inverse=True)
        return _Units(of_row, strata[firsts], np.ones(len(firsts)))

    @cached_property
    def _sizes(self) -> Floats:
        """The units of each stratum. Those of no weight count, since they too were drawn."""
        if self.drawn is not None:
            return self.drawn
        return np.bincount(self._units.strata, self._units.copies).astype(np.float64)


def _labels(codes: Integers | None, weights: Floats, role: str) -> Integers | None:
    if codes is None:
        return None
    if len(codes) != len(weights):
        raise ValueError(
            f"{role} must have one value for each of the {len(weights):,} rows, not {len(codes):,}."
        )
    if len(gaps := np.flatnonzero((codes < 0) & (weights > 0))):
        raise ValueError(
            f"{role} is missing in {counted(len(gaps), 'row')}, first in {named_row(gaps[0])}; "
            "fill it in, or leave such rows out."
        )
    return np.unique(np.where(codes < 0, codes[weights.argmax()], codes), return_inverse=True)[1]


def _added(sums: Floats | None, size: int, places: Integers, values: Floats) -> Floats:
    """Return the (size, q) sums, with each row of values added in its place."""
    sums = np.zeros((size, values.shape[1])) if sums is None else sums
    order = np.argsort(places, kind="stable")
    distinct, starts = np.unique(places[order], return_index=True)
    sums[distinct] += np.add.reduceat(values[order], starts)
    return sums
