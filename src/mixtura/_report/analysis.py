"""A fit and its rows, with what the report's sentences, tables and figures all draw on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._fit.groups import groups_of, sample_for_groups
from mixtura._fit.result import Result
from mixtura._inference.errors import StandardErrors
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._inference.merging import merge_components
from mixtura._inference.misassignment import misassigned_share
from mixtura._model.mixture import Mixture, density_of, only
from mixtura._plots.scene import Scene, summary_intervals
from mixtura._report.survey import Survey
from mixtura._rows import Block
from mixtura._search.criteria import OK, Criteria, Selection
from mixtura._threads import thread_pool

if TYPE_CHECKING:
    from mixtura._inference.covariates import CovariateEffects
    from mixtura._inference.outcomes import OutcomeMeans
    from mixtura._inference.stability import Stability

MOST_COMPARED = 20

_MOST_CHECKED_COLUMNS = 100  # For gaps between the groups, which takes dense covariances.
_MOST_MERGED_ROWS = 50_000
_MERGED_ROWS_OF_EACH = 20  # Component, at least.
_MERGING_CELLS = 1 << 24  # Rows × K², which is what merging costs.


class Rival(NamedTuple):
    n_components: int
    lag: float  # Behind the chosen model, by the search's criterion.


@dataclass(frozen=True, eq=False)
class Analysis:
    """It speaks of groups. Each part is computed when first asked for, and none is by row."""

    result: Result
    rows: Block
    errors: StandardErrors | None = None
    tests: Sequence[LikelihoodRatioTest] = ()
    stability: "Stability | None" = None
    covariates: "CovariateEffects | None" = None
    outcomes: "OutcomeMeans | None" = None
    n_clusters: int | str | None = None  # What `regrouped` was asked for.
    by_command: bool = False  # Whether advice should name flags, or Python's arguments.

    @cached_property
    def scene(self) -> Scene:
        return Scene.over(self.result, self.rows)

    @cached_property
    def survey(self) -> Survey:
        return Survey.of(self.rows, self.scene, self.states(MOST_COMPARED))

    @cached_property
    def components(self) -> "Analysis":
        """The same, with each component as a group of its own."""
        if not self.result.is_joined:
            return self
        return replace(self, result=_with_clusters(self.result, None))

    @cached_property
    def log_likelihood(self) -> float:
        """Of these rows, which need not be those of the fit."""
        density = density_of(self.model).for_errors(self.has_measurement_errors)
        with thread_pool():
            totals = LocalSource.of(self.rows).expect(*density, statistics=False)
        return float(totals.log_likelihood[0])

    @cached_property
    def constants(self) -> dict[int, float]:
        """The value of each column that has only one."""
        low, high = self.rows.extent.extremes
        return {j: float(low[j]) for j in np.flatnonzero(low == high).tolist()}

    @property
    def model(self) -> Mixture:
        return self.scene.model

    @property
    def shares(self) -> Floats:
        """Of each group, and then of any noise."""
        return self.scene.prior

    @property
    def search(self) -> Selection | None:
        """The choice of model, if there was more than one to choose from."""
        selection = self.result.selection
        return selection if selection and len(selection.entries) > 1 else None

    @cached_property
    def ranking(self) -> list[dict[str, Any]]:
        """The models of the search, from the winner down."""
        return self.search.ranking() if self.search else []

    @property
    def criterion(self) -> str:
        """The column of `ranking` by which the model was chosen."""
        return self.search.key if self.search else "bic"

    @property
    def sizes(self) -> list[int]:
        """The numbers of components that were tried."""
        return sorted({row["n_components"] for row in self.ranking}) or [len(self.result.used)]

    @cached_property
    def rival(self) -> Rival | None:
        """The closest model with another number of groups.

        Where components are joined, only one with fewer than there are groups is sure to be such.
        """
        most = self.n_used if self.result.is_joined else np.inf
        for row in self.ranking[1:]:
            if row["status"] == OK and self.n_used != row["n_components"] <= most:
                lag = row[self.criterion] - self.ranking[0][self.criterion]
                return Rival(row["n_components"], lag)
        return None

    @property
    def has_measurement_errors(self) -> bool:
        return self.rows.errors is not None

    @property
    def is_bayesian(self) -> bool:
        return self.result.is_bayesian

    @property
    def n_used(self) -> int:
        return len(self.scene.used)

    @property
    def n_states(self) -> int:
        return self.n_used + bool(self.model.noise)

    def largest(self, most: int) -> Integers:
        return self.scene.largest(most)

    def states(self, most: int) -> Integers:
        """The largest groups, then noise."""
        largest = self.largest(most)
        return np.append(largest, len(self.shares) - 1) if self.model.noise else largest

    @property
    def criteria(self) -> Criteria:
        """Of the model, on these rows."""
        survey = self.components.survey
        return Criteria(
            self.log_likelihood, survey.entropy, self.result.n_parameters, survey.weight
        )

    @property
    def relative_entropy(self) -> float:
        """Of the groups."""
        return self.criteria._replace(entropy=self.survey.entropy).relative_entropy(self.n_states)

    @cached_property
    def misassigned(self) -> float | None:
        """The share of the rows, by refits. It is never below what the fit itself expects."""
        share = misassigned_share(self.result, self.rows) if self.n_states > 1 else None
        return None if share is None else max(share, self.survey.doubt / self.survey.weight)

    @cached_property
    def summary_intervals(self) -> dict[tuple[int, str, str | None], Floats]:
        return summary_intervals(self.model, self.errors) if self.errors else {}

    @cached_property
    def inseparable(self) -> list[list[int]]:
        """The sets of groups that no gap divides, if the fit was not free to join them."""
        was_free = self.result.clusters is not None and self.n_used > self.sizes[0]
        is_dear = self.n_used > MOST_COMPARED or self.model.n_columns > _MOST_CHECKED_COLUMNS
        if was_free or self.n_clusters or self.result.is_joined or self.n_used == 1 or is_dear:
            return []
        groups = regrouped(self.result, self.rows, "auto").groups
        return [
            np.flatnonzero(groups == g).tolist() for g in np.flatnonzero(np.bincount(groups) > 1)
        ]


def regrouped(result: Result, rows: Block, n_clusters: int | str | None) -> Result:
    """Return the result with so many groups, merged by entropy, or with those that gaps divide."""
    if n_clusters is None:
        return result
    used, mixture = result.used, result.mixture
    core, K = only(mixture, used), len(used)
    if n_clusters == "auto":
        groups = groups_of(core, sample_for_groups(Dataset.in_memory(rows), K))
    else:
        affordable = max(_MERGING_CELLS // K**2, _MERGED_ROWS_OF_EACH * K)
        sample = Scene.over(result, rows).head(min(affordable, _MOST_MERGED_ROWS))
        X, weights = sample.cells, sample.rows.row_weights
        if rows.errors is not None:  # The groups are those of the true rows.
            X, weights = core.sample(len(X), 0)[0], np.ones(len(X))
        elif mixture.noise:
            weights = weights * (1 - sample.responsibilities[:, -1])
        groups = merge_components(core, X, weights).at(min(int(n_clusters), K)).cluster_of_component
    clusters = np.arange(mixture.n_components) + K  # Components without weight come last.
    clusters[used] = groups
    return _with_clusters(result, tuple(np.unique(clusters, return_inverse=True)[1].tolist()))


def _with_clusters(result: Result, clusters: tuple[int, ...] | None) -> Result:
    return replace(result, clusters=clusters).with_mixture(result.mixture, result.density)
