"""A fit and its rows, with what the report's sentences, tables and figures all draw on."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from mixtura._inference.merging import MergedClusters, merge_components
from mixtura._inference.misassignment import misassigned_share
from mixtura._model.mixture import Mixture, density_of, only
from mixtura._plots.scene import Scene, summary_intervals
from mixtura._report.shapes import Faults, faults_of
from mixtura._report.survey import Survey
from mixtura._rows import Block
from mixtura._search.criteria import OK, Criteria, Selection
from mixtura._threads import thread_pool

if TYPE_CHECKING:
    from mixtura._inference.covariates import CovariateEffects
    from mixtura._inference.outcomes import OutcomeMeans
    from mixtura._inference.stability import Stability

MOST_COMPARED = 20

_IDENTITY = ("n_components", "n_parameters", "log_likelihood")
_MOST_MERGED_COMPONENTS = 64  # Unless clusters are asked for.
_MOST_MERGED_ROWS = 50_000
_MERGED_ROWS_OF_EACH = 20  # Component, at least.
_MERGING_CELLS = 1 << 24  # Rows × K², which is what merging costs.


class Rival(NamedTuple):
    n_components: int
    covariance_type: str
    lag: float  # Behind the chosen model, by the search's criterion.


@dataclass(frozen=True, eq=False)
class Analysis:
    """Each part is computed when first asked for. None holds anything for every row."""

    result: Result
    rows: Block
    errors: StandardErrors | None = None
    tests: Sequence[LikelihoodRatioTest] = ()
    stability: "Stability | None" = None
    covariates: "CovariateEffects | None" = None
    outcomes: "OutcomeMeans | None" = None
    n_clusters: int | str | None = None  # To merge into. "auto" takes the suggested number.
    by_command: bool = False  # Whether advice should name flags, or Python's arguments.

    @cached_property
    def scene(self) -> Scene:
        return Scene.over(self.result, self.rows)

    @cached_property
    def survey(self) -> Survey:
        return Survey.of(self.rows, self.result.density, self.states(MOST_COMPARED), self.clusters)

    @cached_property
    def log_likelihood(self) -> float:
        """Of these rows, which need not be those of the fit."""
        density = density_of(self.mixture).for_errors(self.has_measurement_errors)
        with thread_pool():
            totals = LocalSource.of(self.rows).expect(*density, statistics=False)
        return float(totals.log_likelihood[0])

    @cached_property
    def constants(self) -> dict[int, float]:
        """The value of each column that has only one."""
        low, high = self.rows.extent.extremes
        return {j: float(low[j]) for j in np.flatnonzero(low == high).tolist()}

    @property
    def mixture(self) -> Mixture:
        return self.scene.model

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
    def criterion_title(self) -> str:
        return self.search.title if self.search else "BIC"

    @cached_property
    def rivals(self) -> list[Rival]:
        """The models that could have won and did not, from the closest."""
        if not self.search:
            return []
        name, (winner, *others) = self.criterion, self.ranking
        return [
            Rival(row["n_components"], row["covariance_type"], row[name] - winner[name])
            for row in others
            # With one component, several families are the same model.
            if row["status"] == OK and not all(abs(row[x] - winner[x]) < 1e-4 for x in _IDENTITY)
        ]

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
        return self.n_used + bool(self.mixture.noise)

    def largest(self, most: int) -> Integers:
        return self.scene.largest(most)

    def states(self, most: int) -> Integers:
        """The largest components, then noise."""
        largest = self.largest(most)
        return np.append(largest, self.mixture.n_components) if self.mixture.noise else largest

    @property
    def criteria(self) -> Criteria:
        """On these rows."""
        survey = self.survey
        return Criteria(
            self.log_likelihood, survey.entropy, self.result.n_parameters, survey.weight
        )

    @property
    def n_merged_rows(self) -> int:
        affordable = max(_MERGING_CELLS // self.n_used**2, _MERGED_ROWS_OF_EACH * self.n_used)
        return min(affordable, len(self.scene.rows), _MOST_MERGED_ROWS)

    @cached_property
    def levels(self) -> MergedClusters | None:
        """The components in use, merged on a sample of the rows that are not noise."""
        if self.n_used == 1 or (self.n_used > _MOST_MERGED_COMPONENTS and not self.n_clusters):
            return None
        sample = self.scene.head(self.n_merged_rows)
        weights = sample.rows.row_weights
        if self.mixture.noise:
            weights = weights * (1 - sample.responsibilities[:, -1])
        core = only(self.mixture, self.scene.used)
        if self.has_measurement_errors:  # Clusters are those of the true rows.
            return merge_components(core, core.sample(len(weights), 0)[0])
        return merge_components(core, sample.cells, weights)

    @cached_property
    def clusters(self) -> tuple[int, ...] | None:
        """Each component's cluster, if clusters were asked for."""
        if self.n_clusters is None:
            return None
        clusters = np.zeros(self.mixture.n_components, int)
        if self.n_clusters == "auto":
            rows = sample_for_groups(Dataset.in_memory(self.rows), self.n_used)
            clusters[self.scene.used] = groups_of(only(self.mixture, self.scene.used), rows)
        elif levels := self.levels:
            n = min(int(self.n_clusters), self.n_used)
            clusters[self.scene.used] = levels.at(n).cluster_of_component
        return tuple(clusters.tolist())

    @cached_property
    def faults(self) -> Faults:
        merged = self.levels and self.levels.at(self.levels.suggested_n_clusters)
        clusters = merged.cluster_of_component if merged else None
        return faults_of(self.scene, clusters, self.result.n_parameters)

    @cached_property
    def misassigned(self) -> float | None:
        """The share of the rows, by refits. It is never below what the fit itself expects."""
        share = misassigned_share(self.result, self.rows) if self.n_states > 1 else None
        return None if share is None else max(share, self.survey.doubt / self.survey.weight)

    @cached_property
    def summary_intervals(self) -> dict[tuple[int, str, str | None], Floats]:
        return summary_intervals(self.mixture, self.errors) if self.errors else {}
