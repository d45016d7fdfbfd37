"""A fit and its rows, with what the report's sentences, tables and figures all draw on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Integers
from mixtura._data.source import LocalSource
from mixtura._fit.result import Result
from mixtura._inference.errors import StandardErrors
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._inference.merging import MergedClusters, merge_components
from mixtura._model.mixture import Mixture, density_of
from mixtura._plots.scene import Scene
from mixtura._report.survey import Survey
from mixtura._rows import Block
from mixtura._search.criteria import OK, Selection
from mixtura._threads import thread_pool

MOST_COMPARED = 20

_MOST_MERGED_COMPONENTS = 64
_MOST_MERGED_ROWS = 50_000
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

    @cached_property
    def scene(self) -> Scene:
        return Scene.over(self.result, self.rows)

    @cached_property
    def survey(self) -> Survey:
        return Survey.of(self.rows, self.result.density, self.states(MOST_COMPARED))

    @cached_property
    def log_likelihood(self) -> float:
        """Of these rows, which need not be those of the fit."""
        with thread_pool():
            totals = LocalSource.of(self.rows).expect(*density_of(self.mixture), statistics=False)
        return float(totals.log_likelihood[0])

    @cached_property
    def constants(self) -> dict[int, float]:
        """The value of each column that has only one."""
        low, high = self.rows.extent.extremes
        return {j: float(low[j]) for j in np.flatnonzero(low == high).tolist()}

    @property
    def mixture(self) -> Mixture:
        return self.scene.mixture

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
        return self.search.criterion if self.search else "bic"

    @cached_property
    def rivals(self) -> list[Rival]:
        """The models that could have won and did not, from the closest."""
        if not self.search:
            return []
        name, (winner, *others) = self.criterion, self.ranking
        return [
            Rival(row["n_components"], row["covariance_type"], row[name] - winner[name])
            for row in others
            if row["status"] == OK
        ]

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
    def relative_entropy(self) -> float:
        """1 if every row's state is certain, and 0 if all states are equally likely."""
        return max(1 - self.survey.entropy / (self.survey.weight * math.log(self.n_states)), 0)

    @property
    def n_merged_rows(self) -> int:
        return min(_MERGING_CELLS // self.n_used**2, len(self.scene.rows), _MOST_MERGED_ROWS)

    @cached_property
    def levels(self) -> MergedClusters | None:
        """The components in use, merged on a sample of the rows that are not noise."""
        if not 1 < self.n_used <= _MOST_MERGED_COMPONENTS:
            return None
        sample = self.scene.head(self.n_merged_rows)
        weights = sample.rows.row_weights
        if self.mixture.noise:
            weights = weights * (1 - sample.responsibilities[:, -1])
        return merge_components(self.scene.core, sample.rows.X, weights)
