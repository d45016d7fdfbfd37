"""What is asked of a mixture of one ordered column: its quantiles, modes and thresholds."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._model.density import Density
from mixtura._model.marginals import Marginal
from mixtura._model.noise import Noise
from mixtura._rows import Block

# Modes and thresholds are sought among these quantiles of each component: to 6 standard deviations.
_LEVELS = np.array([*map(NormalDist().cdf, np.linspace(-6, 6, 241))])
_FLAT = 1e-11  # A smaller change in the log density is rounding.
_SIGN = np.int64(-(2**63))


@dataclass(frozen=True, eq=False)
class Univariate:
    """The column as floats, in which a named level is its place."""

    marginal: Marginal
    density: Density
    noise: Noise | None

    @np.errstate(all="ignore")
    def cdf(self, x: Floats) -> Floats:
        """P(X ≤ x)"""
        finite = np.nan_to_num(x, posinf=0, neginf=0)
        noise = (own.cdf(finite) for own in self.density.uniforms(self.noise))
        each = np.column_stack([self.marginal.cdf(finite), *noise])
        total = (each * self.density.estimate.weights).sum(axis=1)
        return np.where(np.isfinite(x), total, x).clip(0, 1)

    def ppf(self, q: Floats) -> Floats:
        """The least x with P(X ≤ x) ≥ q."""
        low, high = self.marginal.variable.ends
        x = _first(lambda x: self.cdf(x) >= q * (1 - self._slack), np.full(len(q), -1e300), 1e300)
        return np.select(
            [q == 0, q == 1, np.isnan(q)], [low, high, q], _without_dust(x).clip(low, high)
        )

    def modes(self) -> Floats:
        """The peaks of the density or of the probabilities, and the values that have a pile."""
        piles, (low, high) = np.array(self.marginal.variable.piles), self.marginal.variable.ends
        piles = piles[self.cdf(piles) - self.cdf(np.nextafter(piles, -np.inf)) > _LEVELS[0]]
        x = np.setdiff1d(self.points, self.marginal.variable.piles)
        steps = np.diff(self._log_pdf(x), prepend=-np.inf, append=-np.inf)
        moves = np.flatnonzero(np.abs(steps) > _FLAT)
        turns = np.flatnonzero((steps[moves[:-1]] > 0) & (steps[moves[1:]] < 0))
        first, last = moves[turns], moves[turns + 1] - 1
        left, right = x[np.maximum(first - 1, 0)], x[np.minimum(last + 1, len(x) - 1)]
        for _ in range(12 * bool(len(turns))):  # Each round narrows the brackets eightfold.
            trials = np.linspace(left, right, 17)
            heights = self._log_pdf(trials.ravel()).reshape(trials.shape)
            tops = heights == heights.max(axis=0)
            peak, step = (trials * tops).sum(axis=0) / tops.sum(axis=0), (right - left) / 16
            left, right = np.maximum(peak - step, left), np.minimum(peak + step, right)
        peaks = self.nearest((left + right) / 2)
        if not self.is_discrete and len(peaks):  # The density may rise all the way to a bound.
            peaks[(last == 0) & np.isfinite(low)] = low
            peaks[(first == len(x) - 1) & np.isfinite(high)] = high
        return np.union1d(peaks, piles)

    def thresholds(self, groups: Integers) -> tuple[Floats, Integers]:
        """The places where the likeliest group changes, and the group of each stretch."""
        z = self._likeliest(x := self.points, groups)
        for _ in groups:  # Each round may find another group between two points.
            changes = np.flatnonzero(np.diff(z))
            places = _first(
                lambda at, before=z[changes]: self._likeliest(at, groups) != before,
                x[changes],
                x[changes + 1],
            )
            after = self._likeliest(places, groups)
            stretches = np.append(z[:1], after)
            if not len(new := np.flatnonzero(after != z[changes + 1])):
                break
            x = np.insert(x, changes[new] + 1, places[new])
            z = np.insert(z, changes[new] + 1, after[new])
        return np.round(places, 9) if self.is_discrete else _without_dust(places), stretches

    @cached_property
    @np.errstate(all="ignore")
    def points(self) -> Floats:
        """Values that lie closely wherever any component has mass."""
        if (variable := self.marginal.variable).levels:
            return variable.values
        K = self.density.model.K
        levels, owners = np.tile(_LEVELS, K), np.arange(K).repeat(len(_LEVELS))
        x = _first(
            lambda x: self.marginal.cdf(x)[np.arange(len(x)), owners] >= levels,
            np.full(len(levels), -1e300),
            1e300,
        )
        x = np.unique(self.nearest(_without_dust(x).clip(*variable.ends)))
        return np.union1d(x, self.nearest((x[1:] + x[:-1]) / 2)) + 0.0

    def nearest(self, x: Floats) -> Floats:
        """The nearest values that the column can hold."""
        if (variable := self.marginal.variable).levels:
            values = variable.values
            return values[np.searchsorted((values[1:] + values[:-1]) / 2, x)]
        return np.ceil(x - 0.5) if self.is_discrete else x

    @cached_property
    def is_discrete(self) -> bool:
        variable = self.marginal.variable
        return bool(variable.levels or (variable.grid and not variable.piles))

    @property
    def _slack(self) -> float:
        """So that rounding in a sum of probabilities does not skip a value."""
        return 1e-14 * self.is_discrete

    def _log_pdf(self, x: Floats) -> Floats:
        return self._scores(x, "log_density")

    def _likeliest(self, x: Floats, groups: Integers) -> Integers:
        return log_sums(self._scores(x, "joint").T, groups).argmax(axis=0)

    def _scores(self, x: Floats, field: str) -> Floats:
        if not len(x):
            return np.empty((0, self.density.n_states) if field == "joint" else 0)
        return getattr(self.density.scores(Block(self.nearest(x)[:, None]), field), field)


def log_sums(joint: Floats, groups: Integers) -> Floats:
    """From the (…, states, n) log p(x, z), that of each group. The noise is in none."""
    members = (np.flatnonzero(groups == g) for g in range(groups.max() + 1))
    return np.stack([np.logaddexp.reduce(joint[..., own, :], axis=-2) for own in members], -2)


def _first(holds: Any, low: Floats, high: Any) -> Floats:
    """Return the least floats above `low` at which a condition holds, as it does at `high`.

    It bisects the floats' ranks, and so finds a jump as exactly as a crossing, at any scale.
    """
    a, b = (
        _ranks(np.broadcast_to(own, low.shape).astype(float).view(np.int64)) for own in (low, high)
    )
    for _ in range(64):
        middle = (a >> 1) + (b >> 1) + ((a | b) & 1)
        is_past = holds(_ranks(middle).view(float))
        a, b = np.where(is_past, a, middle), np.where(is_past, middle, b)
    return _ranks(b).view(float)


def _without_dust(x: Floats) -> Floats:
    """Return 0 for the floats next to it."""
    return np.where(np.abs(x) < 1e-300, 0.0, x)


def _ranks(bits: Integers) -> Integers:
    """From the bits of floats to whole numbers in the same order, and back."""
    return np.where(bits < 0, _SIGN - bits, bits)
