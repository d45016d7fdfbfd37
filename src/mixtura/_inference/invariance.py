"""Whether the same components hold in each of some known groups, such as countries or waves."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._inference.assignments import with_own_shares
from mixtura._inference.external import externals_of
from mixtura._inference.frames import by_group
from mixtura._inference.information import Information
from mixtura._inference.score_test import orthonormal, score_test
from mixtura._inference.study import Study
from mixtura._parts.model import Estimate, Model
from mixtura._wording import counted, listed

if TYPE_CHECKING:
    from polars import DataFrame

_MOST_PARAMETERS, _MOST_ENTRIES = 3_000, 1 << 26  # Of all known groups together, and their scores.


@dataclass(frozen=True, eq=False)
class InvarianceTest:
    """A small `p_value` says that the profiles differ between the known groups.

    Attributes
    ----------
    statistic, df, p_value : of the χ² test.
    names, n_rows : each known group's name, and its rows.
    shares : (known groups, the model's groups), which the test lets differ.
    notes : a sentence for each thing that qualifies the result.
    """

    statistic: float
    df: int
    p_value: float
    names: tuple[str, ...]
    n_rows: Integers = field(repr=False)
    shares: Floats = field(repr=False)
    notes: tuple[str, ...]
    unit: str = field(repr=False)  # "cluster" if components are joined, and else "component".

    def to_frame(self) -> "DataFrame":
        """Return a Polars table of each share in each known group, with the test in every row."""
        test = {"statistic": self.statistic, "df": self.df, "p_value": self.p_value}
        shares = {"group": self.names, "share": self.shares.T, "n_rows": self.n_rows}
        return by_group(self.unit, without=None, **shares, **test)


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
    """Test that each component has the same profile in all known groups, whatever its share there.

    It is the score test against a model in which each known group has its own parameters. `groups`
    is the name of a column of X, or a label for each row. The other arguments are those of
    `standard_errors`, and the model is one that was fitted to the rows of all groups.

    Examples
    --------
    >>> invariance_test(model, table, "country").p_value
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

    at_maximum = information.refitter.problem.model, information.estimate
    gamma = np.nan_to_num(information.of_rows(information.rows, "responsibilities")(*at_maximum))
    gamma, prior = gamma[0].T * members.sum(axis=1, keepdims=True), information.estimate.weights[0]
    shares = np.empty((G, len(prior)))
    for g, own in enumerate(members.T > 0):
        gamma[own], shares[g] = with_own_shares(gamma[own], weights[own], prior)
    joint = information.of_rows(information.rows, "joint")

    def expected(batch: Model, estimates: Estimate) -> Floats:
        """Σ_k γ_k log p(x | z_k), whose slopes are the scores of the profiles alone."""
        densities = joint(batch, estimates) - estimates.log_weights[..., None]
        return np.einsum("bkn,nk->bn", np.where(gamma.T > 0, densities, 0), gamma)

    def by_known_group(values: Floats) -> Floats:
        return (members[..., None] * values[:, None]).reshape(n, -1)

    of_profiles = orthonormal(information.slopes(expected, gamma.size).values.T, weights)
    of_shares = by_known_group(gamma - members @ shares)
    basis = orthonormal(np.hstack([of_profiles, orthonormal(of_shares, weights)]), weights)
    test = score_test(by_known_group(of_profiles), basis, design)

    n_rows = members.sum(axis=0).astype(int)
    if n_left_out := int((weights > 0).sum() - n_rows.sum()):
        notes.append(f"Left out {counted(n_left_out, 'row')} with a gap in {known.name!r}.")
    people = weights @ members if design.are_counts else n_rows
    if len(small := np.flatnonzero(people < 5 * of_profiles.shape[1])):
        notes.append(
            f"With under five rows for each parameter in {listed(known.names[g] for g in small)}, "
            "the p-value is rough."
        )
    shares = study.of_groups(shares)[:, : result.groups.max() + 1]
    return InvarianceTest(*test, known.categories, n_rows, shares, tuple(notes), study.unit)
