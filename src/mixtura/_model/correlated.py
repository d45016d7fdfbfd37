"""The distribution of the correlated columns given z: Gaussian, Student's t or factor analysers.

It is over y, which is a column's value, or the logarithm of a lognormal column's.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import take
from mixtura._covariance.forms import Dense, Matrices
from mixtura._covariance.low_rank import LowRank
from mixtura._model.conditioning import conditioned
from mixtura._model.parameters import checked_covariances, checked_means, covariance_arguments
from mixtura._parts import gaps
from mixtura._parts.factor import Factor
from mixtura._parts.gaussian import Gaussian
from mixtura._refusals import Feature, refuse
from mixtura._types.variable import Parameters


class Gaps(NamedTuple):
    """The distribution of m cells in each of r rows, given the rows' observed cells."""

    rows: Integers  # (r, 1)
    columns: Integers  # (r, m), or (1, m)
    means: Floats  # (K, r, m)
    variances: Floats  # (K, r, m). Under Student's t, those at u = 1.


@dataclass(frozen=True, eq=False)
class Correlated:
    """Arrays are (K, …). Only `of` and `parameters_of` also serve a batch, of (B, K, …)."""

    means: Floats
    matrices: Matrices  # The covariances, or Student's scale matrices.
    degrees: Floats | None = None  # Student's ν, the same for each component.

    @staticmethod
    def of(parameters: Any) -> "Correlated":
        """Return the distribution that the parameters of a joint part describe."""
        degrees = getattr(parameters, "degrees", None)
        return Correlated(parameters.means, parameters.covariances.matrices, degrees)

    @staticmethod
    def checked(K: int, means: Any, degrees: Any = None, **covariances: Any) -> "Correlated":
        """Return it from a user's values, as fresh arrays in their standard forms."""
        means = checked_means(K, means)
        matrices = checked_covariances(K, means.shape[1], **covariances)
        if degrees is None:
            return Correlated(means, matrices)
        if not (isinstance(degrees, int | float) and 0 < degrees < math.inf):
            raise ValueError(f"The degrees of freedom must be a number above 0, not {degrees!r}.")
        if isinstance(matrices, LowRank):
            refuse(Feature.FACTORS, Feature.STUDENT)
        return Correlated(means, matrices, np.full(K, float(degrees)))

    @property
    def nu(self) -> float | None:
        return None if self.degrees is None else float(self.degrees[0])

    def standardised(self) -> "Correlated":
        """Return it in the forms that a model file gives back."""
        covariances = covariance_arguments(self.matrices)
        return Correlated.checked(len(self.means), self.means, self.nu, **covariances)

    def parameters_of(self) -> list[Parameters]:
        """Return those of each column alone."""
        tails = {} if self.degrees is None else {"degrees": self.degrees}
        means, variances = (np.moveaxis(a, -1, 0) for a in (self.means, self.matrices.diagonal))
        return [{"mean": m, "variance": v, **tails} for m, v in zip(means, variances, strict=True)]

    def part(self, columns: tuple[int, ...]) -> Gaussian | Factor:
        if isinstance(self.matrices, LowRank):
            return Factor(columns, self.matrices.rank)
        if self.degrees is None:
            return Gaussian(columns, type(self.matrices))
        from mixtura._parts.student import Student  # It needs SciPy, which is slow to load.

        return Student(columns, type(self.matrices))

    def as_batch(self, part: Gaussian | Factor) -> Any:
        """Return the parameters in the form that this part takes, as a batch of one."""
        normal = part.given(self.means[None], take(self.matrices, None))
        if not (positive := np.isfinite(normal.covariances.log_determinants[0])).all():
            raise ValueError(
                f"The covariance of component {positive.argmin()} is not positive definite."
            )
        if self.degrees is None:
            return normal
        from mixtura._parts.student import T

        return T._make([*normal, self.degrees[None]])

    def components(self, kept: Integers) -> "Correlated":
        return Correlated(*take((self.means, self.matrices, self.degrees), kept))

    def with_loan(self, k: int, j: int, lender: int) -> "Correlated":
        """Return it with the lender's mean and variance of column j in component k.

        The column is then uncorrelated there. A shared or spherical covariance stays as it is.
        """
        means, values, variances = self.means.copy(), self.matrices.values, self.matrices.diagonal
        means[k, j] = means[lender, j]
        is_sphere = variances.shape[1] > 1 and not np.ptp(variances, axis=1).any()
        if not is_sphere and not np.array_equal(values[k], values[lender]):
            values = values.copy()
            values[k, j] = 0
            if isinstance(self.matrices, Dense):
                values[k, :, j] = 0
            place = {Dense: (k, j, j), LowRank: (k, j, -1)}.get(type(self.matrices), (k, j))
            values[place] = variances[lender, j]
        return Correlated(means, type(self.matrices)(values), self.degrees)

    def marginal(self, kept: Integers) -> "Correlated":
        return Correlated(self.means[:, kept], self.matrices.restricted(kept), self.degrees)

    def given(self, y: Floats) -> "Correlated":
        """Return the distribution of the cells of y that are NaN, given the others.

        Given p cells at a distance Δ, a t has ν + p degrees of freedom, and its scale grows by
        (ν + Δ²) / (ν + p).
        """
        rest, known = np.flatnonzero(np.isnan(y)), np.flatnonzero(~np.isnan(y))
        if not len(known):
            return self
        shifts, matrices = conditioned(self.matrices, known, rest, y[known] - self.means[:, known])
        if self.degrees is None:
            return Correlated(self.means[:, rest] + shifts, matrices)
        distances = self.marginal(known)._normal.distances(y[known, None])[:, 0]
        degrees = self.degrees + len(known)
        matrices = matrices.scaled((self.degrees + distances) / degrees)
        return Correlated(self.means[:, rest] + shifts, matrices, degrees)

    def gaps_of(self, Y: Floats) -> Iterator[Gaps]:
        """Yield some rows at a time, with each component's moments of their gaps."""
        return self._gaps_of(self._normal, Y)

    def _gaps_of(self, normal: Any, Y: Floats) -> Iterator[Gaps]:
        if isinstance(self.matrices, LowRank):  # Observed cells come too, as they are.
            each = (normal.analyser(k).completed(Y) for k in range(len(normal.means)))
            yield Gaps(*np.ogrid[: len(Y), : Y.shape[1]], *map(np.array, zip(*each, strict=True)))
            return
        for rows, columns, means, covariances, _ in gaps.conditionals(normal, Y.T):
            yield Gaps(rows[:, None], columns, means, covariances.diagonal(0, -2, -1))

    def _completed(self, normal: Any, Y: Floats) -> Floats:
        """Return the rows with each gap at its mean under one component."""
        Y = Y.copy()
        for rows, columns, (means,), _ in [*self._gaps_of(normal, Y)]:
            Y[rows, columns] = means
        return Y

    def drawn(self, k: int, Y: Floats, rng: np.random.Generator) -> Floats:
        """Return the rows Y with their gaps drawn from component k.

        A whole row is drawn, and what its own observed cells leave unexplained is added to the
        conditional mean (Hoffman and Ribak 1991). That serves every form of covariance.
        """
        part = Correlated(self.means, self.matrices).part(tuple(range(Y.shape[1])))
        normal = take(self._normal, [k])
        free = part.sample(normal, np.zeros(len(Y), int), rng)
        both = np.vstack([Y, np.where(np.isnan(Y), np.nan, free)])
        means, explained = np.split(self._completed(normal, both), 2)
        residuals = free - explained
        if self.nu:  # Given p cells, u is χ² with ν + p degrees of freedom, over ν + Δ².
            (distances,) = normal.distances(means.T)
            u = rng.chisquare(self.nu + (~np.isnan(Y)).sum(axis=1)) / (self.nu + distances)
            residuals /= np.sqrt(u)[:, None]
        return means + residuals

    @cached_property
    def _normal(self) -> Any:
        """The parameters of the Gaussian or the factor analysers, without any tails."""
        plain = Correlated(self.means, self.matrices)
        return take(plain.as_batch(plain.part(())), 0)
