"""How well each candidate type fits its column within given groups. Smaller scores are better."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._equations import TINY_COUNT, effective_counts
from mixtura._model.variables import Variable, logged_columns, separate_parts
from mixtura._parts.logarithm import Logarithm, log_jacobian, logarithms, on_scales
from mixtura._rows import Block
from mixtura._search.skew import best_logarithm
from mixtura._types.gaussian import Skewed
from mixtura._types.profile import Profile

_ROWS_PER_COLUMN = 5  # With fewer, correlations are mostly noise.


class _Normals(NamedTuple):
    """Of one column, on each of some scales."""

    log_likelihoods: Floats
    residuals: Floats  # (scales, n), weighted and of length 1, with 0 for a gap.


class _Values(NamedTuple):
    """The distinct values of one column, each of which is transformed once."""

    x: Floats
    places: Integers  # (n,): each row's. A gap has any.
    gamma: Floats  # (K, n): over the root of each row's weight, and 0 for a gap.
    counts: Floats  # (K, values)

    @staticmethod
    def of(column: Floats, gamma: Floats) -> "_Values":
        observed = ~np.isnan(column)
        x, gamma = np.unique(column[observed]), gamma * observed
        places = x.searchsorted(column) * observed
        counts: Floats = np.array([np.bincount(places, own, len(x))[: len(x)] for own in gamma])
        return _Values(x, places, gamma / np.sqrt(gamma.sum(axis=0) + TINY_COUNT), counts)


@dataclass(frozen=True, eq=False)
class Partition:
    """Rows in groups. A score is −2 Σ γ log p(x | z) plus the charge for each parameter.

    Correlated columns are credited with what the others, in the types that they have `now`, say
    about them.
    """

    X: Floats
    columns: Sequence[Profile]
    gamma: Floats  # (K, n), with the rows' weights in it.
    charge: float
    now: Sequence[Variable | None]  # None for a column that cannot be correlated.
    _known: dict[tuple[int, Variable], float] = field(default_factory=dict)
    _distinct: dict[int, _Values] = field(default_factory=dict)

    def fitted(self, j: int, variable: Variable) -> Variable:
        """Return the variable with the settings that suit these groups, if it has any to fit."""
        if not isinstance(variable, Skewed):
            return variable
        is_first = len(self.gamma) == 1 and not any(self.now)
        best = best_logarithm(self.columns[j], partial(self._joint_scores, j), is_first)
        return replace(variable, centre=best.centre, width=best.width)

    def score(self, j: int, variable: Variable) -> float:
        if (j, variable) not in self._known:
            if variable.is_joint:
                n_parameters = 2 * len(self.gamma) + variable.n_fitted_settings
                found = self._joint_scores(j, [variable.logarithm])[0] + self.charge * n_parameters
            else:
                found = self._separate_score(j, variable)
            self._known[j, variable] = np.inf if np.isnan(found) else float(found)
        return self._known[j, variable]

    def _joint_scores(self, j: int, scales: Sequence[Logarithm | None]) -> Floats:
        log_likelihoods, residuals = self._normals(j, scales)
        return -2 * log_likelihoods - self._credits(j, residuals)

    @np.errstate(all="ignore")
    def _normals(self, j: int, scales: Sequence[Logarithm | None]) -> _Normals:
        if j not in self._distinct:
            self._distinct[j] = _Values.of(self.X[:, j], self.gamma)
        x, places, gamma, counts = self._distinct[j]
        Y, slopes = on_scales(x, scales)
        N = effective_counts(counts)
        Y -= Y @ counts.sum(axis=0)[:, None] / N.sum()
        means, log_slopes = Y @ counts.T / N, slopes @ counts.T / N
        variances = np.maximum(Y**2 @ counts.T / N - means**2, 0)
        # As if each group had one more row, of the pooled variance, so that a tiny one says little.
        pooled = variances @ N[:, None] / N.sum() + TINY_COUNT
        sound = (N * variances + np.minimum(pooled, 100 * variances)) / (N + 1)
        sound = np.maximum(sound, np.square(self.columns[j].step / 2 * np.exp(log_slopes)))
        sound += 1e-6 * pooled
        each = log_slopes - 0.5 * (np.log(2 * np.pi * sound) + variances / sound)
        if j not in self._correlated or not len(x):
            return _Normals(each @ N, np.zeros((len(Y), len(places))))
        precision = sound**-0.5
        residuals = Y.take(places, axis=1) * (precision @ gamma) - (means * precision) @ gamma
        residuals *= 1 / (np.sqrt(np.vecdot(residuals, residuals))[:, None] + TINY_COUNT)
        return _Normals(each @ N, residuals)

    def _credits(self, j: int, residuals: Floats) -> Floats | float:
        """Return −n log(1 − R²) of a regression on the others' residuals, if it pays."""
        if j not in (places := self._correlated):
            return 0.0
        (R, P), i = self._regressors, places.index(j)
        correlations = residuals @ R.T
        correlations[:, i] = 0
        slopes = correlations @ P
        explained = np.vecdot(correlations, slopes) - slopes[:, i] ** 2 / P[i, i]
        gains = -self.gamma.sum() * np.log(np.maximum(1 - explained, 1e-6))
        return np.maximum(gains - self.charge * (len(R) - 1), 0)

    @cached_property
    def _correlated(self) -> list[int]:
        places = [j for j, own in enumerate(self.now) if own]
        return places if 1 < len(places) <= self.gamma.sum() / _ROWS_PER_COLUMN else []

    @cached_property
    def _regressors(self) -> tuple[Floats, Floats]:
        """The residuals of the correlated columns, and the inverse of their correlations."""
        each = (self._normals(j, [own.logarithm]) for j, own in enumerate(self.now) if own)
        R = np.nan_to_num(np.vstack([own.residuals for own in each]))
        return R, np.linalg.inv(R @ R.T + 1e-6 * np.eye(len(R)))

    @np.errstate(all="ignore")
    def _separate_score(self, j: int, variable: Variable) -> float:
        x, gamma = self.X[:, j], self.gamma
        if 4 * len(self.columns[j].values) < len(x):  # Each distinct value need count only once.
            x, places = np.unique(x, return_inverse=True)
            gamma = np.array([np.bincount(places, own) for own in gamma], np.float64)
        (part,), gamma = separate_parts([variable]), gamma[None]
        encoded, N = part.encode(Block(x[None, :, None])), effective_counts(gamma)
        parameters: Any = None
        for _ in range(variable.n_steps):
            parameters = part.maximise(
                part.statistics(parameters, encoded, gamma, N), N, parameters
            )
        log_likelihood = np.vdot(gamma, part.log_density(parameters, encoded))
        return float(-2 * log_likelihood + self.charge * part.n_parameters(np.array([N.size]))[0])


def joint_deviance(X: Floats, gamma: Floats, variables: Sequence[Variable]) -> float:
    """Return −2 log L of the correlated columns, with one covariance for all groups."""
    Y, joint = logarithms(X, logged := logged_columns(variables)), [v.is_joint for v in variables]
    weights, seen, own = gamma.sum(axis=0), ~np.isnan(Y[:, joint]), np.nan_to_num(Y[:, joint])
    residuals = seen * (own - (gamma > 0).T @ (gamma @ own / (gamma @ seen + 1e-300)))
    residuals *= np.sqrt(weights)[:, None]
    squares, N = np.square(residuals).sum(axis=0) + 1e-300, weights @ seen + 1e-300
    singular = np.linalg.svd(residuals / np.sqrt(squares), compute_uv=False)
    correlation = np.log(np.square(singular) + len(N) / N.max()).sum()  # Shrunk, as in the fit.
    return N @ np.log(squares / N) + N.mean() * correlation - 2 * weights @ log_jacobian(Y, logged)
