"""Intervals and tests for estimates that are about normal.

`degrees` are those of the design's variances. They are infinite without primary sampling units.
"""

import itertools
from collections.abc import Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._inference.frames import Naming, frame_of

if TYPE_CHECKING:
    from polars import DataFrame


class Test(NamedTuple):
    statistic: float = np.nan
    df: int = 0
    p_value: float = np.nan


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def quantile(level: float, degrees: float) -> float:
    """Return how many standard errors an interval reaches to each side."""
    if np.isinf(degrees):
        return NormalDist().inv_cdf((1 + level) / 2)
    from scipy.special import stdtrit  # Slow to load.

    return float(stdtrit(degrees, (1 + level) / 2))


def interval(estimates: Floats, errors: Floats, level: float, degrees: float) -> Floats:
    """Return the low ends and the high ends, on a new first axis."""
    reach = quantile(level, degrees) * errors
    return np.array([estimates - reach, estimates + reach])


def upper_tail(statistic: float, df: float, degrees: float) -> float:
    """Return P(df · F > statistic), for F with these degrees of freedom. It tends to that of χ²."""
    from scipy.special import chdtrc, fdtrc  # Slow to load.

    return float(chdtrc(df, statistic) if np.isinf(degrees) else fdtrc(df, degrees, statistic / df))


def of_zeros(estimates: Floats, covariance: Floats, degrees: float) -> Test:
    """Test that all are 0, by θᵀ V⁻¹ θ. With PSUs, that is Hotelling's T² and no χ²."""
    if not 0 < (df := len(estimates)) <= degrees or not np.isfinite(covariance).all():
        return Test(df=df)
    statistic = max(float(estimates @ np.linalg.solve(covariance, estimates)), 0)
    factor = 1 - (df - 1) / degrees
    return Test(statistic, df, upper_tail(factor * statistic, df, degrees - df + 1))


class ByGroup(NamedTuple):
    """Estimates of the same q terms for each group, among which groups can be compared."""

    values: Floats  # (groups, q), with NaN where a group has none.
    covariance: Floats  # (groups, q, groups, q)
    loose: Flags  # (groups, q): the rows do not bound it.
    variables: tuple[tuple[str, Integers], ...]  # Each one's name, and the terms to test it by.
    degrees: float

    @property
    def errors(self) -> Floats:
        errors = np.sqrt(abs(np.einsum("kjkj->kj", self.covariance)))
        return np.where(np.isnan(self.values), np.nan, np.where(self.loose, np.inf, errors))

    def equality(self, groups: Sequence[int], terms: Integers) -> Test:
        """Test that these groups have the same values of these terms."""
        known = np.array([k for k in groups if not np.isnan(self.values[k, terms]).any()], int)
        values = self.values[index := np.ix_(known, terms)]
        if len(known) < 2 or self.loose[index].any():
            return Test()
        contrasts = np.kron(np.diff(np.eye(len(known)), axis=0), np.eye(len(terms)))
        block = self.covariance[np.ix_(known, terms, known, terms)].reshape(values.size, -1)
        V = contrasts @ block @ contrasts.T
        # An outcome may be constant within groups, and then only rounding is left of its variance.
        rounding = 1e-12 * V.diagonal().max() + (1e-14 * abs(values).max()) ** 2 + 1e-300
        return of_zeros(contrasts @ values.ravel(), V + rounding * np.eye(len(V)), self.degrees)

    def overall(self) -> list[Test]:
        """Test for each variable that all groups are alike."""
        return [self.equality(range(len(self.values)), terms) for _, terms in self.variables]

    def pairwise(self, role: str, naming: Naming) -> "DataFrame":
        """Return a row for each variable and each pair of groups."""
        present = np.flatnonzero(~np.isnan(self.values).all(axis=1)).tolist()
        names = role, "first", "second", "difference", "standard_error", *Test._fields
        rows: list[tuple[Any, ...]] = [
            (name, a, b, *self._difference(a, b, terms), *self.equality((a, b), terms))
            for name, terms in self.variables
            for a, b in itertools.combinations(present, 2)
        ]
        columns: dict[str, Sequence[Any]] = {}
        for j, name in enumerate(names):
            cells = [row[j] for row in rows]
            columns |= naming.named(name, cells) if name in ("first", "second") else {name: cells}
        return frame_of(columns)

    def _difference(self, a: int, b: int, terms: Integers) -> tuple[float, float]:
        if len(terms) > 1:
            return np.nan, np.nan
        V, j = self.covariance[:, terms[0], :, terms[0]], terms[0]
        error = np.inf if self.loose[[a, b], j].any() else abs(V[a, a] + V[b, b] - 2 * V[a, b])
        return float(self.values[b, j] - self.values[a, j]), float(np.sqrt(error))
