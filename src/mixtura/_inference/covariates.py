"""What predicts the group: the bias-adjusted three-step regression (Vermunt 2010)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._inference import wald
from mixtura._inference.assignments import Assignments
from mixtura._inference.external import External, externals_of
from mixtura._inference.frames import by_component
from mixtura._inference.refits import rows_in_memory
from mixtura._inference.regression import Regression, prior
from mixtura._model.mixture import Seed
from mixtura._wording import counted, listed

if TYPE_CHECKING:
    from polars import DataFrame

_MOST_COEFFICIENTS = 1_000
# In log odds for a standard deviation, or for a category. With a larger error, only the
# regression's slight penalty keeps a coefficient finite.
_LARGEST_ERROR = 30.0


@dataclass(frozen=True, eq=False)
class CovariateEffects:
    """Log odds of each component against the reference, whose own are 0.

    Attributes
    ----------
    names : the 1 + p terms: "intercept", each measurement, and "covariate=category" for each
        category but the first, which the others are compared with.
    coefficients, standard_errors : (K, 1 + p). A component without rows has NaN. The error is
        infinite where the rows do not bound the coefficient.
    overall_p_value : (1 + p,), of the test that the term's covariate has no effect on any
        component. The categories of one covariate share it.
    baselines : for each categorical covariate, its first category.
    n_rows : the rows that have every covariate, and were used.
    notes : a sentence for each thing that qualifies the result.
    """

    names: tuple[str, ...]
    coefficients: Floats
    standard_errors: Floats
    overall_p_value: Floats = field(repr=False)
    reference: int
    baselines: dict[str, str]
    level: float
    n_rows: int
    notes: tuple[str, ...]

    @property
    def coefficients_interval(self) -> Floats:
        """(2, K, 1 + p): the low ends, then the high ends."""
        return wald.interval(self.coefficients, self.standard_errors, self.level)

    @property
    @np.errstate(over="ignore")
    def odds_ratios(self) -> Floats:
        """(K, 1 + p): the factor on the odds for one more unit, or against the first category."""
        return np.exp(self.coefficients)

    @property
    @np.errstate(over="ignore")
    def odds_ratios_interval(self) -> Floats:
        """(2, K, 1 + p)"""
        return np.exp(self.coefficients_interval)

    @property
    def p_values(self) -> Floats:
        """(K, 1 + p), of the two-sided tests that each coefficient is 0. NaN for the reference."""
        errors = np.where(self.standard_errors > 0, self.standard_errors, np.nan)
        test = np.vectorize(lambda value, error: wald.p_value(np.r_[value], np.diag([error**2])))
        return test(self.coefficients, errors)

    def to_frame(self) -> "DataFrame":
        """A Polars table, with a row for each term of each component but the reference."""
        low, high = self.odds_ratios_interval
        return by_component(
            without=self.reference,
            term=self.names,
            coefficient=self.coefficients,
            standard_error=self.standard_errors,
            odds_ratio=self.odds_ratios,
            odds_ratio_low=low,
            odds_ratio_high=high,
            p_value=self.p_values,
            overall_p_value=self.overall_p_value,
            n_rows=self.n_rows,
        )


def relate_covariates(
    model: Any,
    X: Any,
    covariates: Any,
    *,
    categorical: Collection[str | int] | None = None,
    reference: int = 0,
    sample_weight: Any = None,
    labels: Any = None,
    errors: Any = None,
    level: float = 0.95,
    n_boot: int = 200,
    random_state: Seed = 0,
    progress: bool = True,
) -> CovariateEffects:
    """Regress the component on covariates, allowing for rows that are assigned wrongly.

    Parameters
    ----------
    model, X, sample_weight, labels, errors : a fitted estimator, and the rows that it was given.
    covariates : an array, a data frame or a dict of columns, for the same rows; or the names of
        columns of X. Text is a category. A row with a gap in any covariate is left out.
    categorical : the names or places of covariates whose numbers are codes of categories. By
        default, those whose name says so, such as "region", if they have more than two values.
    reference : the component that the others are compared with.
    level : of the intervals.
    n_boot : refits by which the errors include the mixture's own uncertainty. 0 takes it as known.
    """
    wald.check_level(level)
    fitted = rows_in_memory(model, "relate_covariates", X, sample_weight, labels, errors)
    groups = Assignments.of(*fitted)
    if reference not in groups.states[: groups.n_components]:
        choices = listed(groups.states[: groups.n_components], 12)
        raise ValueError(f"reference must be a component that has rows ({choices}).")
    variables, reading = externals_of(covariates, X, len(groups.rows), categorical, "covariate")
    weighted = groups.rows.row_weights > 0
    complete = weighted & ~np.isnan([variable.values for variable in variables]).any(axis=0)
    variables = [variable.within(complete) for variable in variables]
    design = _Design.of(variables, complete, len(groups.states))

    unit = groups.rows.row_weights[complete].mean()
    weights = complete * groups.rows.row_weights / unit
    first = np.argsort(groups.states != reference, kind="stable")  # The reference leads.
    pairs = np.ix_(first, first)
    regression = Regression(design.U, groups.gamma[:, first], groups.D[pairs], weights)
    B = regression.maximum()
    p, inverse = prior(B, design.U), np.linalg.inv(regression.information(B))

    def influence(rows: Integers, gamma: Floats, D: Floats) -> Floats:
        some = Regression(design.U[rows], gamma[:, first], D[pairs], weights[rows])
        scores = some.residuals(p[rows])[:, 1:, None] * some.U[:, None]
        return scores.reshape(len(rows), -1) @ inverse / unit

    covariance, notes = groups.covariance(influence, n_boot, random_state, progress)
    loose = (abs(inverse.diagonal()) > _LARGEST_ERROR**2).reshape(B[1:].shape)
    covariance = covariance.reshape(2 * loose.shape)
    sigma = np.vstack([np.zeros(B.shape[1]), design.errors(covariance, loose)])
    coefficients, sigma = (
        groups.by_component(table[first.argsort()]) for table in (B @ design.to_units.T, sigma)
    )

    if n_left_out := int(weighted.sum() - complete.sum()):
        notes.append(f"Left out {counted(n_left_out, 'row')} with a gap in a covariate.")
    if len(unbounded := np.flatnonzero(np.isinf(sigma).any(axis=0))):
        notes.append(
            f"The rows do not bound some effects of {listed(design.names[j] for j in unbounded)}: "
            "a group is absent at some values. Join rare categories, or fit fewer components."
        )
    others = np.s_[: groups.n_components - 1]
    return CovariateEffects(
        design.names,
        coefficients,
        sigma,
        design.overall_p_value(B[1:][others], covariance[others, :, others], loose[others]),
        int(reference),
        {v.name: v.categories[0] for v in variables if v.categories},
        level,
        int(complete.sum()),
        (*reading, *notes),
    )


class _Design(NamedTuple):
    U: Floats  # (n, 1 + p), with measurements standardised. A row that is left out is all 0.
    names: tuple[str, ...]
    owners: Integers  # Each column's covariate, from 1.
    to_units: Floats  # From coefficients of U to those of the covariates as they were given.

    @staticmethod
    def of(variables: Sequence[External], rows: Flags, n_groups: int) -> "_Design":
        terms = [
            (name, owner, not variable.categories)
            for owner, variable in enumerate(variables, start=1)
            for name in variable.names[bool(variable.categories) :]
        ]
        names, owners, measured = zip(("intercept", 0, False), *terms, strict=True)
        n_coefficients = len(names) * max(n_groups - 1, 1)
        if n_coefficients > min(_MOST_COEFFICIENTS, rows.sum()):
            raise ValueError(
                f"{n_coefficients:,} coefficients are too many for {counted(rows.sum(), 'row')} "
                f"without a gap, and the limit is {_MOST_COEFFICIENTS:,}; use fewer covariates."
            )
        columns = [variable.columns[:, bool(variable.categories) :] for variable in variables]
        U = np.column_stack([rows, *columns])
        centres, scales = U[rows].mean(axis=0) * measured, np.where(measured, U[rows].std(0), 1)
        U = (U - centres) / scales * rows[:, None]
        own = np.abs(np.diagonal(np.linalg.qr(U, mode="r"))) / np.linalg.norm(U, axis=0)
        if len(redundant := np.flatnonzero(own < 1e-7)):
            raise ValueError(
                f"{names[redundant[0]]!r} follows from the covariates before it; leave one out."
            )
        to_units = np.diag(1 / scales)
        to_units[0] -= centres / scales
        return _Design(U, names, np.array(owners), to_units)

    def errors(self, covariance: Floats, loose: Flags) -> Floats:
        variances = np.einsum("ij,tjtk,ik->ti", self.to_units, covariance, self.to_units)
        return np.where(loose @ (self.to_units != 0).T, np.inf, np.sqrt(abs(variances)))

    def overall_p_value(self, B: Floats, covariance: Floats, loose: Flags) -> Floats:
        found = np.full(len(self.names), np.nan)
        for owner in range(1, self.owners[-1] + 1):
            own = self.owners == owner
            if not loose[:, own].any():
                values = B[:, own].ravel()
                block = covariance[:, own][..., own].reshape(len(values), len(values))
                found[own] = wald.p_value(values, block)
        return found
