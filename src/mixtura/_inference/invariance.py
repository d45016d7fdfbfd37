"""Whether the same components hold in each of some known groups, such as countries or waves."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._data.design import SurveyDesign
from mixtura._inference.assignments import reweighed, shares_of
from mixtura._inference.external import externals_of
from mixtura._inference.frames import Naming, by_group
from mixtura._inference.information import Information
from mixtura._inference.score_test import orthonormal, rao_scott, residuals
from mixtura._inference.study import Study
from mixtura._parts.model import Estimate, Model
from mixtura._wording import counted, listed

if TYPE_CHECKING:
    from polars import DataFrame

_MOST_PARAMETERS, _MOST_ENTRIES = 3_000, 1 << 26  # Of all known groups together, and their scores.


@dataclass(frozen=True, eq=False)
class InvarianceTest:
    """The result of `invariance_test`. A small `p_value` says that the profiles differ.

    Attributes
    ----------
    statistic, df, p_value : of the χ² test.
    column : the name of the variable that holds the known groups.
    names, n_rows : each known group's name, and its rows.
    shares : (known groups, the model's groups), which the test lets differ.
    notes : a sentence for each thing that qualifies the result.
    naming : how the groups are numbered and named.
    """

    statistic: float
    df: int
    p_value: float
    column: str
    names: tuple[str, ...]
    n_rows: Integers = field(repr=False)
    shares: Floats = field(repr=False)
    notes: tuple[str, ...]
    naming: Naming = field(repr=False)

    def to_frame(self) -> "DataFrame":
        """Return a Polars table of each share in each known group, with the test in every row."""
        test = {"statistic": self.statistic, "df": self.df, "p_value": self.p_value}
        shares = {"group": self.names, "share": self.shares.T, "n_rows": self.n_rows}
        return by_group(self.naming, without=None, **shares, **test)


def invariance_test(
    model: Any,
    X: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    strata: Any = None,
    psu: Any = None,
    labels: Any = None,
    errors: Any = None,
) -> InvarianceTest:
    """Test that the profiles are the same in all known groups, and return an `InvarianceTest`.

    It is the score test against a model in which each known group has its own parameters. The
    components' shares may differ between the known groups.

    Parameters
    ----------
    model : a fitted estimator, a `Mixture` or a model file, fitted to the rows of all groups.
    groups : the name of a column of X, or a label for each row.
    X, labels, errors : the rows that it was fitted to, as `fit` took them.
    sample_weight, strata, psu : the survey's design, as arrays or names. By default, the fit's.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixture, invariance_test
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> invariance_test(model, X, ["north", "south"] * 100).p_value > 0.05
    True
    """
    study = Study.of(model, "invariance_test", X, sample_weight, labels, errors, strata, psu)
    (result, rows, design), weights = study, study.design.weights
    (known, *others), reading = externals_of(groups, X, len(rows), [0], "group")
    if others:
        raise ValueError("groups must be one column; join several into one label for each row.")
    known = known.within(weights > 0)
    members, notes = known.columns, [*reading, *design.notes]
    information, (n, G) = Information.of(result, rows), members.shape
    if (size := G * len(information.matrix)) > _MOST_PARAMETERS or n * size > _MOST_ENTRIES:
        raise ValueError(
            f"{G} groups with {len(information.matrix):,} parameters each are too many to test on "
            f"{counted(n, 'row')}; join groups, or test some at a time."
        )

    shares, values = _contrasts(information, members, weights := _within(design, members))
    test = rao_scott(values, replace(design, weights=weights))

    n_rows = members.sum(axis=0).astype(int)
    if n_left_out := int((design.weights > 0).sum() - n_rows.sum()):
        notes.append(f"Left out {counted(n_left_out, 'row')} with a gap in {known.name!r}.")
    people = weights @ members if design.are_counts else n_rows
    if len(small := np.flatnonzero(people < 5 * len(information.matrix))):
        notes.append(
            f"With under five rows for each parameter in {listed(known.names[g] for g in small)}, "
            "the p-value is rough."
        )
    of_groups = study.of_groups(shares)[:, : result.groups.max() + 1]
    names = known.name, known.categories
    return InvarianceTest(*test, *names, n_rows, of_groups, tuple(notes), study.naming)


def _within(design: SurveyDesign, members: Floats) -> Floats:
    """Return the weights with a mean of 1 in each known group, so that no large one rules."""
    means = 1 if design.are_counts else design.weights @ members / members.sum(axis=0)
    return design.weights * (members / means).sum(axis=1)


def _contrasts(information: Information, members: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each known group's shares, and the rows' scores for differences in the profiles.

    A group's own rows are too few to show the variance of so many scores. But under the hypothesis
    any row could have been in it, so all rows do, each by the chance that it would be.
    """
    rows, estimate = information.rows, information.estimate
    responsibilities = information.of_rows(rows, "responsibilities")
    gamma = np.nan_to_num(responsibilities(information.refitter.problem.model, estimate)[0].T)
    (prior,), own_weights = estimate.weights, members.T * weights
    shares = np.array([shares_of(gamma, own, prior) for own in own_weights])
    gammas, ratios = map(
        np.array, zip(*(reweighed(gamma, prior, own) for own in shares), strict=True)
    )
    chances = ratios * _chances_of_gaps(np.isnan(rows.X), own_weights)
    chances = weights * chances / np.maximum(chances.sum(axis=0), 1e-300)
    joint = information.of_rows(rows, "joint")

    def expected(batch: Model, estimates: Estimate) -> Floats:
        """Σ_k γ_k log p(x | z_k), whose slopes are the scores of the profiles alone."""
        densities = joint(batch, estimates) - estimates.log_weights[..., None]
        return np.einsum("bkn,gnk->bgn", np.where(gamma.T > 0, densities, 0), gammas)

    scores = information.slopes(expected, gamma.size).values.transpose(1, 2, 0)
    values, common = [], []
    for g, chance in enumerate(chances):
        cleared = residuals(scores[g], gammas[g] - shares[g], chance)
        whitened = orthonormal(cleared, chance)
        values.append(members[:, g, None] * whitened)
        common.append((whitened.T * chance) @ cleared)
    # What a change of the common profiles would do to all groups' scores is no difference.
    fitted = orthonormal(np.vstack(common), np.ones(sum(map(len, common))))
    return shares, np.hstack(values) @ np.linalg.qr(fitted, "complete")[0][:, fitted.shape[1] :]


def _chances_of_gaps(gaps: Flags, weights: Floats) -> Floats:
    """Return (groups, n) numbers in proportion to p(group | gaps), given each group's row weights.

    A question may not have been asked in some group.
    """
    sizes = weights.sum(axis=1, keepdims=True)
    rates = (weights @ gaps / sizes).clip(1e-30, 1)
    logs = np.log(sizes) + np.log(rates) @ gaps.T + np.log(np.fmax(1 - rates, 1e-30)) @ ~gaps.T
    return np.exp(logs - logs.max(axis=0))
