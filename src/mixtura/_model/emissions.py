"""p(x | z): the distribution of every column in each component."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import take
from mixtura._covariance.forms import Dense, Diagonal, Matrices
from mixtura._covariance.low_rank import LowRank
from mixtura._model.correlated import Correlated
from mixtura._model.marginals import Marginal
from mixtura._model.variables import alike_columns, logged_columns, separate_parts
from mixtura._parts.logarithm import Logged, logarithms
from mixtura._parts.lognormal import InLogarithms
from mixtura._parts.model import Estimate, Model
from mixtura._parts.part import Part
from mixtura._parts.univariate import Scale
from mixtura._types.gaussian import GAUSSIAN, inflation
from mixtura._types.variable import Parameters, Variable


class Loan(NamedTuple):
    """A component that takes one column's distribution from another."""

    component: int
    column: int
    lender: int
    keeps_piles: bool = False  # Whether its own share of zeros, or the like, stays.


@dataclass(frozen=True, eq=False)
class Emissions:
    """Given z, the Gaussian, lognormal and skewed columns are correlated, and linked ones too."""

    variables: tuple[Variable, ...]
    correlated: Correlated | None
    independent: Mapping[int, Parameters] = field(default_factory=dict)  # By column.

    @staticmethod
    def of(
        variables: Sequence[Variable] | None, model: Model, estimate: Estimate, candidates: Any = 0
    ) -> "Emissions":
        """Return those of a fit's candidate. A slice of candidates keeps the batch axis."""
        variables = variables or (GAUSSIAN,) * sum(len(part.columns) for part in model.parts)
        correlated, independent = None, dict[int, Parameters]()
        for part, parameters in zip(model.parts, take(estimate.parts, candidates), strict=True):
            if part.is_joint:
                correlated = Correlated.of(parameters)
            else:
                alike = [variables[j] for j in part.columns]
                independent |= zip(part.columns, alike[0].split(parameters, alike), strict=True)
        return Emissions(tuple(variables), correlated, independent)

    def standardised(self) -> "Emissions":
        """Return them as a model file gives them back, without what only served the fit."""
        variables = (v if v.is_joint else replace(v, scale=Scale()) for v in self.variables)
        if (joint := self.correlated) and isinstance(joint.matrices, LowRank):
            joint = replace(joint, matrices=joint.matrices.ordered())
        return Emissions(tuple(variables), joint and joint.standardised(), self.independent)

    @cached_property
    def joint_columns(self) -> Integers:
        return np.flatnonzero([variable.is_joint for variable in self.variables])

    @cached_property
    def logged(self) -> Logged:
        """The logarithm of each column that is correlated in one."""
        return logged_columns(self.variables)

    @cached_property
    def links(self) -> list[tuple[int, ...]]:
        """The sets of columns of levels that depend on each other given z."""
        return [own for own in alike_columns(self.variables) if self.variables[own[0]].link]

    @cached_property
    def is_gaussian(self) -> bool:
        """Whether each component is one Gaussian over all the columns."""
        has_tails = self.correlated is not None and self.correlated.degrees is not None
        return not (self.independent or has_tails or self.logged)

    @cached_property
    def marginals(self) -> list[Marginal]:
        each = self.correlated.parameters_of() if self.correlated else []
        parameters = dict(zip(self.joint_columns.tolist(), each, strict=True)) | {
            **self.independent
        }
        return [Marginal(variable, parameters[j]) for j, variable in enumerate(self.variables)]

    @cached_property
    def means(self) -> Floats:
        """(K, d), in the data's own units."""
        if self.correlated and self.is_gaussian:
            return self.correlated.means
        return np.stack([marginal.moments()[0] for marginal in self.marginals], axis=-1)

    @cached_property
    @np.errstate(all="ignore")
    def covariances(self) -> Matrices:
        """In the data's own units."""
        if (joint := self.correlated) and self.is_gaussian:
            return joint.matrices
        variances = np.stack([marginal.moments()[1] for marginal in self.marginals], axis=-1)
        if joint is None or isinstance(joint.matrices, Diagonal):
            return Diagonal(variances)
        own, S = self.joint_columns, joint.matrices.dense
        # With x = c + u e^t − w e^−t, each exponential of mean 1: Cov(e^s, e^t) = e^Cov(s, t) − 1,
        # and Cov(s, e^t) = Cov(s, t).
        u, w = np.ones_like(joint.means), np.zeros_like(joint.means)
        logged = np.isin(own, [*self.logged])
        for i, logarithm in zip(np.flatnonzero(logged), self.logged.values(), strict=True):
            variance = S[..., i, i] if joint.degrees is None else np.inf
            u[..., i], w[..., i] = logarithm.halves(joint.means[..., i], variance)
        alike, across = (
            Dense.outer(u).values + Dense.outer(w).values,
            u[..., None] * w[..., None, :],
        )
        across = np.nan_to_num(across + across.mT, posinf=np.inf)
        both = alike * np.expm1(S) - across * np.expm1(-S)
        S = np.where(S == 0, 0, np.where(np.outer(logged, logged), both, S * (alike + across)))
        spread = np.asarray(inflation(joint.degrees))[..., None, None]
        covariances = Dense.of_diagonal(variances)
        covariances.values[..., own[:, None], own] = np.where(S == 0, 0, S * spread)
        return covariances

    def parts(self) -> tuple[Part[Any, Any], ...]:
        """Return the parts, of which the joint one is over the lognormal columns' logarithms."""
        columns = tuple(self.joint_columns.tolist())
        joint = (self.correlated.part(columns),) if self.correlated else ()
        return (*joint, *separate_parts(self.variables))

    def as_batch(self, joint_part: Any = None) -> tuple[Any, ...]:
        """Return each part's parameters as a batch of one, for our joint part or for a fit's."""
        found = [
            take(self.variables[own[0]].joined([self.independent[j] for j in own]), None)
            for own in alike_columns(self.variables)
        ]
        if joint := self.correlated:
            found.insert(0, joint.as_batch(joint_part or joint.part(())))
        return tuple(found)

    def in_logarithms(self, X: Floats) -> Floats:
        """Return the values (…, d) on the scale where the correlated columns are Gaussian."""
        return logarithms(X, self.logged)

    def linked(self, columns: tuple[int, ...], X: Floats) -> Iterator[tuple[int, Parameters]]:
        """Yield each column of a link with its parameters (n, K, …), given each row's cells."""
        alike: list[Any] = [self.variables[j] for j in columns]
        each = [self.independent[j] for j in columns]
        return zip(columns, alike[0].given(alike, each, X[:, columns]), strict=True)

    def components(self, kept: Integers) -> "Emissions":
        independent = {
            j: {name: values[kept] for name, values in own.items()}
            for j, own in self.independent.items()
        }
        joint = self.correlated and self.correlated.components(kept)
        return Emissions(self.variables, joint, independent)

    def with_loan(self, loan: Loan) -> "Emissions":
        """Return them with one component's distribution of one column as the lender has it."""
        k, j, lender, keeps_piles = loan
        if self.correlated and self.variables[j].is_joint:
            place = int(np.searchsorted(self.joint_columns, j))
            return replace(self, correlated=self.correlated.with_loan(k, place, lender))
        variable, own = self.variables[j], self.independent[j]
        piles = np.array(variable.piles)[:, None]
        for name, values in self.independent[j].items():
            lent = {**own, name: np.where(np.arange(len(values)) == k, values[lender], values)}
            if not keeps_piles or (variable.cdf(own, piles) == variable.cdf(lent, piles)).all():
                own = lent
        return replace(self, independent={**self.independent, j: own})

    def marginal(self, kept: Integers) -> "Emissions":
        """Return the emissions of these columns, in this order."""
        among = np.searchsorted(self.joint_columns, kept[np.isin(kept, self.joint_columns)])
        joint = self.correlated.marginal(among) if self.correlated and len(among) else None
        return self._over(kept, joint)

    def given(self, x: Floats) -> "Emissions":
        """Return the emissions of the cells of the row x that are NaN, given the others."""
        y = self.in_logarithms(x)[self.joint_columns]
        joint = self.correlated.given(y) if self.correlated and np.isnan(y).any() else None
        independent = {**self.independent}
        for columns in self.links:
            for j, own in self.linked(columns, x[None]):
                independent[j] = {**independent[j], **{name: own[name][0] for name in own}}
        return replace(self, independent=independent)._over(np.flatnonzero(np.isnan(x)), joint)

    def _over(self, kept: Integers, joint: Correlated | None) -> "Emissions":
        columns = kept.tolist()
        return Emissions(
            tuple(self.variables[j] for j in columns),
            joint and joint.standardised(),
            {i: self.independent[j] for i, j in enumerate(columns) if j in self.independent},
        )


def in_own_units(model: Model, variables: Sequence[Variable]) -> Model:
    """Return the model of the data as it is, from that of the lognormal columns' logarithms."""
    if not (logged := logged_columns(variables)):
        return model
    parts = (InLogarithms(own.columns, own, logged) if own.is_joint else own for own in model.parts)
    return replace(model, parts=tuple(parts))
