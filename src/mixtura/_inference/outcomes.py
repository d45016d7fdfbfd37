"""What follows from the group: means of outcomes by the BCH method (Bakk and Vermunt 2016).

Assignments mix the groups by the matrix D, so as weights, times D⁻¹, they unmix them. With
covariates, the means are the intercepts of a regression under those weights, with shared slopes.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._inference import wald
from mixtura._inference.assignments import PROPORTIONAL, Assignments
from mixtura._inference.covariates import Regressors
from mixtura._inference.external import External, externals_of
from mixtura._inference.frames import Naming, by_group
from mixtura._inference.study import Study
from mixtura._model.mixture import Seed
from mixtura._wording import counted, listed

if TYPE_CHECKING:
    from polars import DataFrame

_MOST_MEANS = 2_000
_FEWEST_ROWS = 1.5  # In a group, for a mean with an error.


@dataclass(frozen=True, eq=False)
class OutcomeMeans:
    """The result of `relate_outcomes`: each group's mean of each outcome.

    Attributes
    ----------
    names : the q columns: each measurement, and "outcome=category" for each category, whose mean
        is its share. The correction can take a share a little below 0 or above 1.
    means, standard_errors : (groups, q). NaN where a group has too few rows with the outcome.
    statistic, df, p_value : (q,), of the Wald test that all groups have the same mean. The
        categories of one outcome share the test that all groups have the same shares.
    adjusted_for : the covariates that are held at their averages.
    level : of the intervals.
    n_rows : (q,), the rows that have the outcome, and were used.
    notes : a sentence for each thing that qualifies the result.
    naming : how the groups are numbered and named.
    """

    names: tuple[str, ...]
    means: Floats
    standard_errors: Floats
    statistic: Floats = field(repr=False)
    df: Integers = field(repr=False)
    p_value: Floats
    adjusted_for: tuple[str, ...]
    level: float
    n_rows: Integers = field(repr=False)
    notes: tuple[str, ...]
    naming: Naming = field(repr=False)
    _estimates: wald.ByGroup = field(repr=False)

    @property
    def means_interval(self) -> Floats:
        """The low ends and then the high ends of the intervals: (2, groups, q)."""
        return wald.interval(self.means, self.standard_errors, self.level, self._estimates.degrees)

    def to_frame(self) -> "DataFrame":
        """Return a Polars table, with a row for each group and outcome."""
        low, high = self.means_interval
        return by_group(
            self.naming,
            outcome=self.names,
            mean=self.means,
            standard_error=self.standard_errors,
            mean_low=low,
            mean_high=high,
            p_value=self.p_value,
            n_rows=self.n_rows,
            statistic=self.statistic,
            df=self.df,
        )

    def pairwise(self) -> "DataFrame":
        """Return a Polars table of the Wald tests of each outcome, for each pair of groups.

        `difference` is the second group's mean less the first's: of two categories, in the share
        of the second, and empty for more. The p-values are not adjusted for their number.
        """
        return self._estimates.pairwise("outcome", self.naming)

    @property
    def terms(self) -> dict[str, Integers]:
        """Each outcome's places among `names`, without that of a first category."""
        return dict(self._estimates.variables)


def relate_outcomes(
    model: Any,
    X: Any,
    outcomes: Any,
    *,
    covariates: Any = None,
    categorical: Collection[str | int] | None = None,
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
) -> OutcomeMeans:
    """Compare the groups on outcomes, and return the `OutcomeMeans`.

    It is the three-step BCH method, which allows for rows that are assigned wrongly.

    Parameters
    ----------
    outcomes : an array, a data frame or a dict of columns, for the same rows; or the names of
        columns of X. Text is a category. Each outcome uses all the rows that have it.
    covariates : given in the same way. The means are then those that each group would have at the
        covariates' averages.
    categorical : the names or places of outcomes or covariates whose numbers are codes.
    model, X, assignment, sample_weight, strata, psu, labels, errors, level, n_boot, random_state,
        progress : as for `relate_covariates`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import GaussianMixture, relate_outcomes
    >>> iris = load_iris().data
    >>> X, width = iris[:, 2:], {"sepal width": iris[:, 1]}
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> relate_outcomes(model, X, width).means.ravel().round(1)
    array([2.9, 3.4])
    """
    wald.check_level(level)
    study = Study.of(model, "relate_outcomes", X, sample_weight, labels, errors, strata, psu)
    groups, weights = Assignments.of(study, assignment), study.design.weights
    controls, notes, complete = list[External](), list[str](), weights > 0
    U: Floats = np.empty((len(weights), 0))
    S = len(groups.states)
    if covariates is not None:
        controls, categorical, notes = _controls(covariates, X, len(weights), categorical)
        complete = complete & ~np.isnan([own.values for own in controls]).any(axis=0)
        U = Regressors.of([own.within(complete) for own in controls], complete, 1).U[:, 1:]
        U = U - np.average(U, axis=0, weights=weights * complete)
        if n_left_out := int((weights > 0).sum() - complete.sum()):
            notes.append(f"Left out {counted(n_left_out, 'row')} with a gap in a covariate.")
    variables, reading = externals_of(outcomes, X, len(weights), categorical, "outcome")
    variables = [variable.within(complete) for variable in variables]
    owners = np.array([j for j, variable in enumerate(variables) for _ in variable.names])
    if (n_means := len(owners) * (S + U.shape[1])) > _MOST_MEANS:
        raise ValueError(
            f"{n_means:,} means are too many (the limit is {_MOST_MEANS:,}); give fewer outcomes."
        )
    Y = np.hstack([variable.columns for variable in variables])
    observed = ~np.isnan([variable.values for variable in variables]).T[:, owners]

    unmixed = groups.assigned @ np.linalg.inv(groups.D)
    people = weights if study.design.are_counts else weights > 0
    known = (unmixed.T * people) @ observed >= _FEWEST_ROWS
    known &= (unmixed.T * weights) @ observed > 0
    B, inverses = _regressions(Y, observed * weights[:, None], unmixed, U, known)

    def equations(rows: Integers, assigned: Floats, D: Floats) -> Floats:
        own, left = assigned @ np.linalg.inv(D), Y[rows] - U[rows] @ B[:, S:].T
        of_means = own[:, None] * (left[..., None] - B[:, :S])
        of_slopes = of_means.sum(axis=2, keepdims=True) * U[rows, None]
        both = observed[rows, :, None] * np.concatenate([of_means, of_slopes], axis=2)
        return both.reshape(len(rows), -1)

    variance, more = groups.variance(equations, takes_as_known=n_boot == 0)
    bread, variance = inverses[:, :S], variance.reshape(2 * B.shape)
    covariance = np.einsum("isa,iajb,jtb->sitj", bread, variance, bread, optimize=True)
    means = groups.by_group(np.where(known, B[:, :S].T, np.nan))
    estimates = wald.ByGroup(
        means,
        groups.by_group(groups.by_group(covariance), 2),
        np.zeros(means.shape, bool),
        # Shares sum to 1, so the first of them adds nothing to a test.
        tuple(
            (own.name, np.flatnonzero(owners == j)[bool(own.categories) :])
            for j, own in enumerate(variables)
        ),
        study.design.degrees,
    )
    for name, (j, *_) in estimates.variables:
        if n_gaps := int(complete.sum() - observed[:, j].sum()):
            more.append(f"{name!r} leaves out {counted(n_gaps, 'row')} with a gap.")
        if len(lacking := groups.groups[np.isnan(means[groups.groups, j])]):
            more.append(f"Too few rows have {name!r} in {study.naming.word} {listed(lacking)}.")
    tests = np.array(estimates.overall())[owners]
    return OutcomeMeans(
        tuple(name for variable in variables for name in variable.names),
        means,
        estimates.errors,
        tests[:, 0],
        tests[:, 1].astype(int),
        tests[:, 2],
        tuple(own.name for own in controls),
        level,
        observed.sum(axis=0),
        (*reading, *notes, *more),
        study.naming,
        estimates,
    )


def _controls(
    covariates: Any, X: Any, n_rows: int, categorical: Collection[str | int] | None
) -> tuple[list[External], Collection[str | int] | None, list[str]]:
    """Return the covariates, what `categorical` says of the outcomes, and the reader's notes."""
    found, notes = externals_of(covariates, X, n_rows, None, "covariate")
    if categorical is not None:
        chosen = [categorical] if isinstance(categorical, str | int) else [*categorical]
        theirs = [own.name for own in found if own.name in chosen]
        found, notes = externals_of(covariates, X, n_rows, theirs, "covariate")
        categorical = [name for name in chosen if name not in theirs]
    return found, categorical, [*notes]


def _regressions(
    Y: Floats, weights: Floats, unmixed: Floats, U: Floats, known: Flags
) -> tuple[Floats, Floats]:
    """Return for each outcome its intercepts and slopes, and the inverse of its normal matrix."""
    Z, S = np.hstack([unmixed, U]), unmixed.shape[1]
    normal = np.array([(Z.T * own) @ Z for own in weights.T])
    normal[:, :S, :S] = (weights.T @ unmixed)[:, None] * np.eye(S)  # A row is in just one group.
    used = np.hstack([known.T, np.ones((Y.shape[1], U.shape[1]), bool)])
    inverses = np.linalg.pinv(normal * used[:, None] * used[..., None], hermitian=True)
    return np.vecdot(inverses, ((weights * Y).T @ Z)[:, None]), inverses
