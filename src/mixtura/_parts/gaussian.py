"""Columns that are jointly Gaussian given z."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import take
from mixtura._covariance.constraints import Constraints
from mixtura._covariance.floor import Factored
from mixtura._covariance.forms import Diagonal, Matrices
from mixtura._equations import effective_counts
from mixtura._parts import expansion, gaps
from mixtura._parts.normal import Moments, Normal
from mixtura._parts.part import Part
from mixtura._parts.priors import Conjugate, Shrinkage
from mixtura._rows import Block


class Encoded(NamedTuple):
    """One table, if it has gaps."""

    X: Floats  # (T, 1, d, n)
    expanded: expansion.Expanded | None  # For rows that many passes will go over.
    incomplete: Integers  # (1, r): the rows of `gappy`. The expansion does not hold for them.
    boxed: np.ndarray | None  # (1,) of objects: see `gappy`.

    @property
    def gappy(self) -> gaps.Gappy:
        """The rows with gaps, or all the rows if there is no expansion."""
        assert self.boxed is not None
        return self.boxed[0]


@dataclass(frozen=True, eq=False)
class Gaussian(Part[Normal, Moments]):
    """x | z_k ~ N(μ_k, Σ_k). Only the M step needs the settings that may be None."""

    form: type[Matrices]
    constraints: Constraints | None = None
    floor: Floats | None = None  # (B, 1, d): Σ_k ⪰ diag(floor).
    ridge: float = 0.0  # Added to the diagonal of each scatter.
    prior: Conjugate | Shrinkage | None = None

    is_joint = True

    def encode(self, rows: Block) -> Encoded:
        X = super().encode(rows)
        incomplete = np.flatnonzero(np.isnan(X[0]).any(axis=0) if rows.has_gaps else [])
        pays = rows.reused and len(incomplete) <= 0.8 * len(rows)
        expanded = (
            expansion.expand(_filled(X, incomplete), rows.weights, self.form) if pays else None
        )
        if len(incomplete) and expanded is None:
            incomplete = np.arange(len(rows))
        boxed = np.array([gaps.Gappy(X[0][:, incomplete])]) if len(incomplete) else None
        return Encoded(X[:, None], expanded, incomplete[None], boxed)

    @property
    def encoding(self) -> Hashable:
        return self.form.__name__, self.columns

    def log_density(self, parameters: Normal, x: Encoded) -> Floats:
        if x.expanded is None and x.incomplete.size:
            return gaps.log_density(parameters, x.gappy)
        if x.expanded is None:
            return parameters.log_density(x.X)
        found = expansion.log_density(parameters, x.expanded)
        if x.incomplete.size:
            found[..., x.incomplete[0]] = gaps.log_density(parameters, x.gappy)
        return found

    def statistics(self, given: Normal | None, x: Encoded, gamma: Floats, N: Floats) -> Moments:
        return self._moments(given, x, gamma, N, gamma)

    def _moments(
        self, given: Normal | None, x: Encoded, gamma: Floats, N: Floats, plain: Floats
    ) -> Moments:
        """The uncertainty of the gaps is weighted by `plain`, and all else by γ."""
        if not x.incomplete.size and x.expanded is None:
            return Moments.of(gamma, x.X, N, self.form)
        if not x.incomplete.size and x.expanded is not None:
            return expansion.moments(x.expanded, gamma, N, self.form)
        given = given or gaps.from_observed_cells(x.X[0, 0], gamma)
        if x.expanded is None:
            return gaps.moments(given, x.gappy, gamma, N, self.form, plain)
        rows, of_complete = x.incomplete[0], gamma.copy()
        of_complete[..., rows], gamma = 0, gamma[..., rows]
        M = effective_counts(gamma)
        complete = expansion.moments(
            x.expanded, of_complete, effective_counts(of_complete), self.form
        )
        rest = gaps.moments(given, x.gappy, gamma, M, self.form, plain[..., rows])
        return complete.pooled(rest, np.minimum(M / N, 1))

    def maximise(self, averages: Moments, N: Floats, previous: Normal | None) -> Normal:
        assert self.constraints is not None
        (means, S), N = self.prior.applied(averages, N) if self.prior else (averages, N)
        if self.ridge:
            S = S.plus(S.of_diagonal(np.full(len(self.columns), self.ridge)))
        before = previous and previous.covariances
        return Normal(means, self.constraints.maximise(S, N, self.floor, before))

    def sample(self, parameters: Normal, z: Integers, rng: np.random.Generator) -> Floats:
        X = rng.standard_normal((len(z), len(self.columns)))
        factors = parameters.covariances.matrices.cholesky()
        for k, mean in enumerate(parameters.means):
            rows = np.flatnonzero(z == k)
            X[rows] = mean + take(factors, k).times(X[rows].T).T
        return X

    def n_parameters(self, K: Integers) -> Integers:
        assert self.constraints is not None
        d = len(self.columns)
        shared = self.constraints.of_each(lambda family: family.n_parameters(0, d))
        own = self.constraints.of_each(lambda family: family.n_parameters(1, d)) - shared
        return shared + K * (d + own)

    def pooled(self, mine: Moments, theirs: Moments, share: Floats) -> Moments:
        return mine.pooled(theirs, share)

    def scales(self, averages: Moments) -> Moments:
        """σ_i for a mean, and √2 σ_i σ_j for a covariance: their standard errors from one row."""
        variances = averages.scatter.diagonal + (0 if self.floor is None else self.floor)
        sigma = np.sqrt(variances)
        return Moments(sigma, self.form.outer(2**0.25 * sigma))

    def restrained(self, leap: Moments, step: Moments) -> Moments:
        """A dense scatter that is not positive gives no likelihood, so its leap is refused."""
        if self.form is not Diagonal:
            return leap
        return leap._replace(scatter=Diagonal(np.maximum(leap.scatter[0], step.scatter[0] / 10)))

    def take(self, candidates: Any) -> Self:
        constraints = self.constraints and self.constraints.take(candidates)
        floor, prior = take((self.floor, self.prior), candidates)
        return replace(self, constraints=constraints, floor=floor, prior=prior)

    def rows_needed(self) -> Floats | float:
        assert self.constraints is not None
        if self.prior:
            return super().rows_needed()
        return self.constraints.of_each(lambda family: family.rows_needed(len(self.columns)))

    @property
    def is_plain(self) -> bool:
        return self.prior is None

    def work(self) -> int:
        d = len(self.columns)
        return d * (3 if self.form is Diagonal else d + 3)

    def given(self, means: Floats, covariances: Matrices) -> Normal:
        """The parameters with just these values."""
        return Normal(means, Factored.of(self.form.like(covariances)))


def _filled(X: Floats, incomplete: Integers) -> Floats:
    """With the mean of the complete rows in the place of each of the others."""
    if len(incomplete):
        X = X.copy()
        X[..., incomplete] = np.delete(X, incomplete, axis=2).mean(axis=2, keepdims=True)
    return X
