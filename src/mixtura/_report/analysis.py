"""A fit and its rows, with what the report's sentences, tables and figures all draw on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._data.dataset import Dataset
from mixtura._data.design import SurveyDesign
from mixtura._data.sampling import distinct
from mixtura._data.source import LocalSource
from mixtura._fit.groups import groups_of, sample_for_groups
from mixtura._fit.result import Result
from mixtura._inference.comparison import ModelComparison, comparison_of
from mixtura._inference.cutoffs import CutOffs, cut_offs
from mixtura._inference.dependence import MOST_DRAWN, bivariate_residuals
from mixtura._inference.errors import StandardErrors, standard_errors
from mixtura._inference.frames import Naming
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._inference.merging import merge_components
from mixtura._inference.misassignment import misassigned_share
from mixtura._inference.study import Study, naming_of
from mixtura._model.mixture import Mixture, density_of, only, variables_of
from mixtura._plots.scene import Intervals, Scene
from mixtura._report.survey import Survey
from mixtura._rows import Block
from mixtura._search.criteria import OK, Cell, Criteria, Selection
from mixtura._threads import thread_pool

if TYPE_CHECKING:
    from mixtura._inference.covariates import CovariateEffects
    from mixtura._inference.invariance import InvarianceTest
    from mixtura._inference.outcomes import OutcomeMeans
    from mixtura._inference.stability import Stability

MOST_COMPARED = 20
LEVEL = 0.05  # Of the tests.

_MOST_CHECKED_COLUMNS = 100  # For gaps between the groups, which takes dense covariances.
_MOST_MERGED_ROWS = 50_000
_MERGED_ROWS_OF_EACH = 20  # Component, at least.
_MERGING_CELLS = 1 << 24  # Rows × K², which is what merging costs.
# Multiply-adds. The usual effort takes about half a second, and the least model a fiftieth of one.
_USUAL_EFFORT, _LEAST_COST, _COST_OF_A_PAIR = 1e8, 4e6, 20
_WORTH_OF_ERRORS = 2  # Every reader sees the intervals, and few look at the tests.
_WORTH_OF_CUT_OFFS = 100  # They are the finding of a single column.


class Extra(NamedTuple):
    """A result that the report can do without."""

    value: Any
    excuse: str  # Why there is none.


class Rival(NamedTuple):
    n_components: int
    lag: float  # Behind the chosen model, by the search's criterion.


@dataclass(frozen=True, eq=False)
class Analysis:
    """It speaks of groups. Each part is computed when first asked for, and none is by row."""

    result: Result
    rows: Block
    given_errors: StandardErrors | None = None
    tests: Sequence[LikelihoodRatioTest] = ()
    stability: "Stability | None" = None
    covariates: "CovariateEffects | None" = None
    outcomes: "OutcomeMeans | None" = None
    n_clusters: int | str | None = None  # What `regrouped` was asked for.
    by_command: bool = False  # Whether advice should name flags, or Python's arguments.
    invariance: "InvarianceTest | None" = None
    design: SurveyDesign | None = None  # None if these are not the rows of the fit.
    effort: float = 1.0  # How much may go into each of the errors and tests, against the usual.

    @property
    def study(self) -> Study:
        assert self.design
        return Study(self.result, self.rows, self.design)

    @property
    def errors(self) -> StandardErrors | None:
        return self.given_errors or self.sandwich.value

    @cached_property
    def sandwich(self) -> Extra:
        """The errors from the information matrix."""
        cost = self._cost(self.result.cell) / _WORTH_OF_ERRORS
        return self._afforded("There are no intervals", cost, standard_errors, n_boot=0)

    @cached_property
    def residuals(self) -> Extra:
        """The tests of pairs of columns within the components."""
        d, n = self.model.n_columns, len(self.rows) + MOST_DRAWN
        cost = self._cost(self.result.cell) + _COST_OF_A_PAIR * n * d * (d - 1) / 2
        return self._afforded("Pairs of columns are not tested", cost, bivariate_residuals)

    @cached_property
    def cut_offs(self) -> CutOffs | None:
        """Of a single measurement with several groups."""
        if self.model.n_columns > 1 or self.n_used == 1 or variables_of(self.model)[0].levels:
            return None
        cost = self._cost(self.result.cell) / _WORTH_OF_CUT_OFFS
        found = self._afforded("There is no cut-off", cost, cut_offs).value
        return found if found and len(found.thresholds) else None

    @cached_property
    def pairs(self) -> list[dict[str, Any]]:
        """Those that could be tested, worst first. One `is_clear` by Bonferroni's rule."""
        found = [] if self.residuals.value is None else self.residuals.value.to_dicts()
        found = [own for own in found if own["p_value"] is not None]
        return [own | {"is_clear": own["p_value"] * len(found) <= LEVEL} for own in found]

    @cached_property
    def comparison(self) -> ModelComparison:
        """The table of models. Unasked, its tests end at one component more than was chosen."""
        result, (K, family) = self.result, self.result.cell
        if not self.design or not (self.search or self.effort > 1):
            return comparison_of(result, self.tests)
        cells = sorted(cell for cell in result.choice.entries if cell.covariance_type == family)
        cells = cells if self.effort > 1 else [own for own in cells if own.n_components <= K + 1]
        within = np.cumsum([*map(self._cost, cells)]) <= self.effort * _USUAL_EFFORT
        most = max((own.n_components for own, a in zip(cells, within, strict=True) if a), default=0)
        found = comparison_of(result, self.tests, self.study if most else None, most)
        if most < self.sizes[-1]:
            which = f"The VLMR test is left out{f' beyond K = {most}' * (most > 1)}"
            found = replace(found, notes=(*found.notes, self._too_slow(which, "compare_models")))
        return found

    def _cost(self, cell: Cell) -> float:
        """Return about the multiply-adds that go into the information matrix of a model."""
        ratio = cell.n_components / self.result.cell.n_components
        p, work = ratio * self.result.n_parameters, ratio * self.result.density.model.work
        return _LEAST_COST + p * (self._n_different * work + len(self.rows) * p / 50)

    @cached_property
    def _n_different(self) -> int:
        """About the number of different rows. Only answers from a few levels repeat."""
        repeat = all(own.levels for own in variables_of(self.model))
        sample = self.scene.table_rows.unweighted
        return len(distinct(sample) if repeat else sample) * len(self.rows) // len(sample)

    def _afforded(self, lack: str, cost: float, compute: Callable[..., Any], **more: Any) -> Extra:
        if not self.design:
            return Extra(None, "")
        if cost > self.effort * _USUAL_EFFORT:
            return Extra(None, self._too_slow(lack, compute.__name__))
        try:
            return Extra(compute(self.study, None, **more), "")
        except ValueError as reason:
            return Extra(None, f"{lack}. {reason}")

    def _too_slow(self, lack: str, function: str) -> str:
        return (
            f"{lack}, to save time; for that, use {'--thorough' if self.by_command else function}."
        )

    @cached_property
    def intervals(self) -> Intervals | None:
        return Intervals.of(self.scene, self.errors) if self.errors else None

    def grouped_as(self, naming: Naming) -> "Analysis":
        """Return the same, with other groups. A result may be from before a merge."""
        if naming.clusters == naming_of(self.result).clusters:
            return self
        return replace(self, result=self.result.with_clusters(*naming), given_errors=self.errors)

    @cached_property
    def scene(self) -> Scene:
        return Scene.over(self.result, self.rows)

    @cached_property
    def survey(self) -> Survey:
        return Survey.of(self.rows, self.scene, self.states(MOST_COMPARED))

    @cached_property
    def components(self) -> "Analysis":
        """The same, with each component as a group of its own."""
        return self.grouped_as(Naming()) if self.result.is_joined else self

    @cached_property
    def log_likelihood(self) -> float:
        """Of these rows, which need not be those of the fit."""
        density = (
            self.result.density if self.result.specification.window else density_of(self.model)
        )
        density = density.for_errors(self.has_measurement_errors)
        with thread_pool():
            totals = LocalSource.of(self.rows).expect(*density, statistics=False)
        return float(totals.log_likelihood[0])

    @property
    def is_of_the_fit(self) -> bool:
        """Whether these seem to be the rows, the weights and the labels that were fitted."""
        slack = 1e-4 * float(self.rows.row_weights.sum())
        return math.isclose(
            self.log_likelihood, self.result.log_likelihood, rel_tol=1e-4, abs_tol=slack
        )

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
    def inseparable(self) -> list[list[int]]:
        """The sets of groups that no gap divides, if the fit was not free to join them."""
        was_free = self.result.clusters is not None and self.n_used > self.sizes[0]
        is_dear = self.n_used > MOST_COMPARED or self.model.n_columns > _MOST_CHECKED_COLUMNS
        if was_free or self.n_clusters or self.result.is_joined or self.n_used == 1 or is_dear:
            return []
        groups = regrouped(self.result, self.rows, "auto").groups[self.scene.grouping.leaders]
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
    return result.with_clusters(tuple(np.unique(clusters, return_inverse=True)[1].tolist()))
