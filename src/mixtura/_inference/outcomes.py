"""What follows from the group: means of outcomes by the BCH method (Bakk and Vermunt 2016).

Assignments mix the groups by the matrix D, so the weights γ D⁻¹ unmix them.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._inference import wald
from mixtura._inference.assignments import Assignments
from mixtura._inference.external import externals_of
from mixtura._inference.frames import by_component
from mixtura._inference.refits import rows_in_memory
from mixtura._model.mixture import Seed
from mixtura._wording import counted, listed

if TYPE_CHECKING:
    from polars import DataFrame

_MOST_MEANS = 2_000
_FEWEST_ROWS = 1.5  # In a group, for a mean with an error.


@dataclass(frozen=True, eq=False)
class OutcomeMeans:
    """Each component's mean of each outcome.

    Attributes
    ----------
    names : the q columns: each measurement, and "outcome=category" for each category, whose mean
        is its share. The correction can take a share a little below 0 or above 1.
    means, standard_errors : (K, q). NaN where a component has too few rows with the outcome.
    p_value : (q,), of the test that all components have the same mean. The categories of one
        outcome share the test that all components have the same shares.
    n_rows : (q,), the rows that have the outcome, and were used.
    notes : a sentence for each thing that qualifies the result.
    """

    names: tuple[str, ...]
    means: Floats
    standard_errors: Floats
    p_value: Floats
    level: float
    n_rows: Integers = field(repr=False)
    notes: tuple[str, ...]

    @property
    def means_interval(self) -> Floats:
        """(2, K, q): the low ends, then the high ends."""
        return wald.interval(self.means, self.standard_errors, self.level)

    def to_frame(self) -> "DataFrame":
        """A Polars table, with a row for each component and outcome."""
        low, high = self.means_interval
        return by_component(
            outcome=self.names,
            mean=self.means,
            standard_error=self.standard_errors,
            mean_low=low,
            mean_high=high,
            p_value=self.p_value,
            n_rows=self.n_rows,
        )


def relate_outcomes(
    model: Any,
    X: Any,
    outcomes: Any,
    *,
    categorical: Collection[str | int] | None = None,
    sample_weight: Any = None,
    labels: Any = None,
    errors: Any = None,
    level: float = 0.95,
    n_boot: int = 200,
    random_state: Seed = 0,
    progress: bool = True,
) -> OutcomeMeans:
    """Compare the components on outcomes, allowing for rows that are assigned wrongly.

    It takes its arguments as `relate_covariates` does. Each outcome uses all the rows that have it.
    """
    wald.check_level(level)
    fitted = rows_in_memory(model, "relate_outcomes", X, sample_weight, labels, errors)
    groups = Assignments.of(*fitted)
    weights = groups.rows.row_weights
    variables, reading = externals_of(outcomes, X, len(weights), categorical, "outcome")
    variables = [variable.within(weights > 0) for variable in variables]
    owners = np.array([j for j, variable in enumerate(variables) for _ in variable.names])
    if (n_means := len(owners) * len(groups.states)) > _MOST_MEANS:
        raise ValueError(
            f"{n_means:,} means are too many (the limit is {_MOST_MEANS:,}); give fewer outcomes."
        )
    Y = np.hstack([variable.columns for variable in variables])
    observed = ~np.isnan([variable.values for variable in variables]).T[:, owners]

    unmixed = groups.gamma @ np.linalg.inv(groups.D)
    people = weights if groups.result.weighting.are_counts else weights > 0
    sizes = (unmixed.T * weights) @ observed
    known = ((unmixed.T * people) @ observed >= _FEWEST_ROWS) & (sizes > 0)
    sizes = np.where(known, sizes, np.inf)
    means = (unmixed.T * weights) @ Y / sizes

    def influence(rows: Integers, gamma: Floats, D: Floats) -> Floats:
        residuals = observed[rows, None] * (Y[rows, None] - means) / sizes
        return ((gamma @ np.linalg.inv(D))[..., None] * residuals).reshape(len(rows), -1)

    covariance, notes = groups.covariance(influence, n_boot, random_state, progress)
    sigma = np.sqrt(abs(covariance.diagonal())).reshape(means.shape)
    covariance, p_value = covariance.reshape(2 * means.shape), np.empty(len(owners))
    for j, variable in enumerate(variables):
        own = np.flatnonzero(owners == j)
        compared = np.flatnonzero(known[: groups.n_components, own[0]])
        free = own[bool(variable.categories) :]  # Shares sum to 1.
        p_value[own] = _test_of_equality(
            means[np.ix_(compared, free)], covariance[np.ix_(compared, free, compared, free)]
        )
        if n_gaps := int((weights > 0).sum() - observed[:, own[0]].sum()):
            notes.append(f"{variable.name!r} leaves out {counted(n_gaps, 'row')} with a gap.")
        if len(lacking := np.delete(groups.states[: groups.n_components], compared)):
            notes.append(f"Too few rows have {variable.name!r} in component {listed(lacking)}.")
    return OutcomeMeans(
        tuple(name for variable in variables for name in variable.names),
        groups.by_component(np.where(known, means, np.nan)),
        groups.by_component(np.where(known, sigma, np.nan)),
        p_value,
        level,
        observed.sum(axis=0),
        (*reading, *notes),
    )


def _test_of_equality(means: Floats, covariance: Floats) -> float:
    """The p-value of the hypothesis that all rows of the (groups, m) means are the same."""
    if len(means) < 2:
        return np.nan
    contrasts = np.kron(np.diff(np.eye(len(means)), axis=0), np.eye(means.shape[1]))
    variances = contrasts @ covariance.reshape(means.size, means.size) @ contrasts.T
    # An outcome may be constant within groups, and then only rounding is left of its variance.
    rounding = 1e-12 * variances.diagonal().max() + (1e-14 * abs(means).max()) ** 2 + 1e-300
    return wald.p_value(contrasts @ means.ravel(), variances + rounding * np.eye(len(contrasts)))
