"""What predicts the group: the bias-adjusted three-step regression (Vermunt 2010)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._inference import wald
from mixtura._inference.assignments import PROPORTIONAL, Assignments
from mixtura._inference.external import External, externals_of
from mixtura._inference.frames import Naming, by_group
from mixtura._inference.multinomial import MultinomialLogit, prior
from mixtura._inference.study import Study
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
    """The result of `relate_covariates`: the log odds of each group against the reference.

    Attributes
    ----------
    names : the 1 + p terms: "intercept", each measurement, and "covariate=category" for each
        category but the first, which the others are compared with.
    coefficients, standard_errors : (groups, 1 + p). A group without rows has NaN. The error is
        infinite where the rows do not bound the coefficient.
    overall_statistic, overall_df, overall_p_value : (1 + p,), of the Wald test that the term's
        covariate has no effect on any group. The categories of one covariate share it.
    reference : the number of that group, whose own log odds are 0.
    level : of the intervals.
    baselines : for each categorical covariate, its first category.
    n_rows : the rows that have every covariate, and were used.
    notes : a sentence for each thing that qualifies the result.
    naming : how the groups are numbered and named.
    """

    names: tuple[str, ...]
    coefficients: Floats
    standard_errors: Floats
    overall_statistic: Floats = field(repr=False)
    overall_df: Integers = field(repr=False)
    overall_p_value: Floats = field(repr=False)
    reference: int
    baselines: dict[str, str]
    level: float
    n_rows: int
    notes: tuple[str, ...]
    naming: Naming = field(repr=False)
    _estimates: wald.ByGroup = field(repr=False)

    @property
    def coefficients_interval(self) -> Floats:
        """The low ends and then the high ends of the intervals: (2, groups, 1 + p)."""
        degrees = self._estimates.degrees
        return wald.interval(self.coefficients, self.standard_errors, self.level, degrees)

    @property
    @np.errstate(over="ignore")
    def odds_ratios(self) -> Floats:
        """The factor on the odds for one more unit, or on the first category: (groups, 1 + p)."""
        return np.exp(self.coefficients)

    @property
    @np.errstate(over="ignore")
    def odds_ratios_interval(self) -> Floats:
        """The intervals of `odds_ratios`: (2, groups, 1 + p)."""
        return np.exp(self.coefficients_interval)

    @property
    def p_values(self) -> Floats:
        """Of the tests that each coefficient is 0: (groups, 1 + p), NaN for the reference."""
        errors = self.standard_errors
        z = self.coefficients / np.where((errors > 0) & (errors < np.inf), errors, np.nan)
        with np.errstate(invalid="ignore"):
            return np.vectorize(wald.upper_tail)(z**2, 1, self._estimates.degrees)

    def to_frame(self) -> "DataFrame":
        """Return a Polars table, with a row for each term of each group but the reference."""
        low, high = self.odds_ratios_interval
        return by_group(
            self.naming,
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
            overall_statistic=self.overall_statistic,
            overall_df=self.overall_df,
        )

    def pairwise(self) -> "DataFrame":
        """Return a Polars table of the Wald tests of each covariate, for each pair of groups.

        `difference` is the effect on the log odds of the second group against the first. It is
        empty for a covariate of several terms. The p-values are not adjusted for their number.
        """
        return self._estimates.pairwise("covariate", self.naming)

    @property
    def terms(self) -> dict[str, Integers]:
        """Each covariate's places among `names`."""
        return dict(self._estimates.variables)


def relate_covariates(
    model: Any,
    X: Any,
    covariates: Any,
    *,
    categorical: Collection[str | int] | None = None,
    reference: int | str = 0,
    assignment: str = PROPORTIONAL,
    sample_weight: Any = None,
    strata: Any = None,
    psu: Any = None,
    labels: Any = None,
    errors: Any = None,
    level: float = 0.95,
    n_boot: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> CovariateEffects:
    """Regress the group on covariates, and return the `CovariateEffects`.

    It is the three-step method, which allows for rows that are assigned wrongly.

    Parameters
    ----------
    model : a fitted estimator, a `Mixture`, or the path of a model file.
    X, labels, errors : the rows of the fit, or new ones.
    covariates : an array, a data frame or a dict of columns, for the same rows; or the names of
        columns of X. Text is a category. A row with a gap in any covariate is left out.
    categorical : the names or places of covariates whose numbers are codes of categories. By
        default, those whose name says so, such as "region", if they have more than two values.
    reference : the number or the name of the group that the others are compared with.
    assignment : "proportional" shares each row among the groups by its probabilities. "modal" puts
        it in its likeliest group, as Mplus does, which loses some of the information.
    sample_weight, strata, psu : the survey's design, as arrays or names. By default, the fit's.
    level : of the intervals.
    n_boot : 0 takes the mixture as known. Otherwise the errors include its own uncertainty.
    random_state, progress : of no effect, since nothing is resampled.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import GaussianMixture, relate_covariates
    >>> iris = load_iris().data
    >>> X, width = iris[:, 2:], {"sepal width": iris[:, 1]}
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> effects = relate_covariates(model, X, width)
    >>> effects.names, bool(effects.overall_p_value[1] < 0.001)
    (('intercept', 'sepal width'), True)
    """
    wald.check_level(level)
    study = Study.of(model, "relate_covariates", X, sample_weight, labels, errors, strata, psu)
    groups, weights = Assignments.of(study, assignment), study.design.weights
    if reference in (names := study.naming.names or ()):
        reference = names.index(reference)
    if reference not in groups.groups.tolist():
        choices = listed(map(study.naming.title, groups.groups), 12)
        raise ValueError(f"reference must be a {study.naming.word} that has rows ({choices}).")
    variables, reading = externals_of(covariates, X, len(weights), categorical, "covariate")
    complete = (weights > 0) & ~np.isnan([variable.values for variable in variables]).any(axis=0)
    variables = [variable.within(complete) for variable in variables]
    terms = Regressors.of(variables, complete, len(groups.states))

    unit = weights[complete].mean()
    first = np.argsort(groups.states != reference, kind="stable")  # The reference leads.
    pairs, back = np.ix_(first, first), first.argsort()
    regression = MultinomialLogit(
        terms.U, groups.assigned[:, first], groups.D[pairs], complete * weights / unit
    )
    B = regression.maximum()
    p, inverse = prior(B, terms.U), np.linalg.inv(regression.information(B))

    def equations(rows: Integers, assigned: Floats, D: Floats) -> Floats:
        some = MultinomialLogit(terms.U[rows], assigned[:, first], D[pairs], weights[rows])
        return (some.residuals(p[rows])[:, 1:, None] * some.U[:, None]).reshape(len(rows), -1)

    variance, notes = groups.variance(equations, takes_as_known=n_boot == 0)
    # From the equations to every state's coefficients, in the covariates' own units.
    bread = np.kron(np.eye(len(B))[back, 1:], terms.to_units) @ inverse / unit
    covariance = (bread @ variance @ bread.T).reshape(2 * B.shape)
    loose = np.append(np.zeros(B.shape[1], bool), abs(inverse.diagonal()) > _LARGEST_ERROR**2)
    loose = groups.by_group(loose.reshape(B.shape)[back] @ (terms.to_units != 0).T) > 0
    estimates = wald.ByGroup(
        groups.by_group((B @ terms.to_units.T)[back]),
        groups.by_group(groups.by_group(covariance), 2),
        loose,
        tuple((v.name, np.flatnonzero(terms.owners == j)) for j, v in enumerate(variables, 1)),
        study.design.degrees,
    )
    tests = np.array([wald.Test(), *estimates.overall()])[terms.owners]

    if n_left_out := int((weights > 0).sum() - complete.sum()):
        notes.append(f"Left out {counted(n_left_out, 'row')} with a gap in a covariate.")
    if len(unbounded := np.flatnonzero(loose.any(axis=0))):
        notes.append(
            f"The rows do not bound some effects of {listed(terms.names[j] for j in unbounded)}: "
            "a group is absent at some values. Join rare categories, or fit fewer components."
        )
    return CovariateEffects(
        terms.names,
        estimates.values,
        estimates.errors,
        tests[:, 0],
        tests[:, 1].astype(int),
        tests[:, 2],
        int(reference),
        {v.name: v.categories[0] for v in variables if v.categories},
        level,
        int(complete.sum()),
        (*reading, *notes),
        study.naming,
        estimates,
    )


class Regressors(NamedTuple):
    """The columns of a regression on covariates."""

    U: Floats  # (n, 1 + p), with measurements standardised. A row that is left out is all 0.
    names: tuple[str, ...]
    owners: Integers  # Each column's covariate, from 1.
    to_units: Floats  # From coefficients of U to those of the covariates as they were given.

    @staticmethod
    def of(variables: Sequence[External], rows: Flags, n_groups: int) -> "Regressors":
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
        return Regressors(U, names, np.array(owners), to_units)
