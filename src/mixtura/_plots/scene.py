"""What a figure shows: a mixture's groups, and a bounded sample of rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._fit.result import result_of
from mixtura._inference.frames import Naming
from mixtura._inference.study import naming_of
from mixtura._model.density import Density
from mixtura._model.mixture import Column, Mixture, density_of, indices_of, is_gaussian, only
from mixtura._parts.window import Window
from mixtura._plots.features import PlotFeature, features_of, for_model, on_axes, stand_in
from mixtura._plots.grouping import Grouping
from mixtura._plots.separation import differences
from mixtura._rows import Block
from mixtura._sources.fitted import rows_for

if TYPE_CHECKING:
    from mixtura._inference.errors import StandardErrors

Columns: TypeAlias = Column | Iterable[Column] | None
Figure: TypeAlias = tuple[int, str, str | None]  # A column's place, a statistic and any level.

MOST_POINTS = 4_000
SURE = 0.9  # The probability from which a row counts as clearly assigned.

_SUBSTANTIAL_ROWS = 5
_MOST_ROWS = 100_000
_MOST_CELLS = 1 << 22
_BATCH_ROWS = 1 << 20


@dataclass(frozen=True, eq=False)
class Scene:
    """The columns of `mixture` and `rows` are the model's features, and not the table's.

    The states are the groups, and then any noise. Only `model`, `gaussians` and `density` know of
    components. The rows are in random order, so that no group is drawn on top and any head is a
    sample.
    """

    model: Mixture
    features: tuple[PlotFeature, ...]
    gaussians: Mixture  # The stand-in, or the model itself if it is Gaussian.
    density: Density  # That by which the model predicts.
    used: Integers  # The groups that have any weight.
    rows: Block
    cells: Floats  # The same rows, as the table has them.
    index: Integers  # Where each of them is in the data.
    n_rows: int  # In the data, of those that have weight.
    window: Window | None  # The bins and the limits of the fit.

    @staticmethod
    def of(model: Any, X: Any = None, sample_weight: Any = None) -> "Scene":
        """Return the scene of a `Mixture`, a `Result` or a fitted estimator."""
        mixture = mixture_of(model)
        rows = (
            Block(np.empty((0, mixture.n_columns)))
            if X is None
            else rows_of(mixture, X, sample_weight)
        )
        return Scene.over(model, rows)

    @staticmethod
    def over(model: Any, rows: Block) -> "Scene":
        mixture, result = mixture_of(model), result_of(model)
        most = min(_MOST_ROWS, _MOST_CELLS // max(mixture.n_columns, mixture.n_components))
        index, n_rows = _sample_index(rows, most)
        density, rows = result.density if result else density_of(mixture), rows[index]
        grouping = Grouping.of(mixture, naming_of(result) if result else Naming())
        used = np.unique(grouping.groups[result.used if result else density.used])
        features = features_of(mixture, grouping)
        gaussians, drawn = stand_in(mixture, features), replace(rows, X=on_axes(features, rows.X))
        window = result.specification.window if result else None
        return Scene(
            mixture, features, gaussians, density, used, drawn, rows.X, index, n_rows, window
        )

    def of_model(self, model: Mixture) -> "Scene":
        """Return the same rows and axes under another mixture of the same types."""
        features = for_model(self.features, model)
        gaussians, density = stand_in(model, features), density_of(model)
        return replace(self, model=model, features=features, gaussians=gaussians, density=density)

    def head(self, n: int) -> "Scene":
        return replace(self, rows=self.rows[:n], cells=self.cells[:n], index=self.index[:n])

    @property
    def grouping(self) -> Grouping:
        return self.features[0].grouping

    @cached_property
    def mixture(self) -> Mixture:
        """One Gaussian for each group, with its weight, mean and covariance on the axes."""
        return self.grouping.pooled(self.gaussians)

    @property
    def is_of_items(self) -> bool:
        """Whether the groups differ mostly in answers from a few levels, which make no cloud."""
        telling = [self.features[j].variable for j in self.axes(len(self.features))]
        telling = [own for own in telling if not own.is_shared] or telling
        n_measured = sum(not own.levels for own in telling)
        return n_measured < min(2, len(telling) / 2)

    @property
    def unlabelled(self) -> "Scene":
        return replace(self, rows=self.rows.unlabelled)

    @property
    def typed(self) -> bool:
        """Whether the model has other column types or Student's tails, so that words must too."""
        return not is_gaussian(self.model)

    @property
    def prior(self) -> Floats:
        """p(z), with the noise last."""
        return self.grouping.summed(density_of(self.model).estimate.weights[0])

    @property
    def table_rows(self) -> Block:
        return replace(self.rows, X=self.cells)

    def largest(self, most: int) -> Integers:
        """Up to so many groups in use, in their own order."""
        by_size = np.argsort(-self.mixture.weights[self.used], kind="stable")
        return np.sort(self.used[by_size[:most]])

    def columns(self, most: int, chosen: Columns = None) -> Integers:
        """The chosen columns, or up to so many that vary and in which the groups differ."""
        if chosen is None:
            return np.sort(self._ranking[:most])
        return np.concatenate(
            [np.flatnonzero(self.sources == j) for j in indices_of(self.model, chosen)]
        )

    def axes(self, most: int, chosen: Columns = None) -> Integers:
        """Return such columns, but only one for each of the table's. A category has several."""
        leaders = dict[int, int]()
        for own in [*self._ranking.tolist(), *range(len(self.sources) * (chosen is not None))]:
            leaders.setdefault(self.sources[own], own)
        if chosen is None:
            return np.sort([*leaders.values()][:most])
        return np.array([leaders[j] for j in indices_of(self.model, chosen)])

    def paired(self, most: int) -> Integers:
        """Up to so many measurements that tell the groups apart, which make good scatter plots."""
        variables = (self.features[j].variable for j in self._ranking)
        return np.sort(self._ranking[[not (v.levels or v.is_shared) for v in variables]][:most])

    def table_columns(self, most: int) -> Integers:
        """All of the table's if they are no more than so many, or those that differ most."""
        d = self.model.n_columns
        return np.arange(d) if d <= most else self.sources[self.axes(most)]

    @cached_property
    def sources(self) -> Integers:
        """For each column of the scene, that of the table."""
        return np.array([feature.column for feature in self.features])

    @cached_property
    def _ranking(self) -> Integers:
        """The columns that vary, from that in which the groups differ most."""
        return self.varying[np.argsort(-differences(self.bulk)[self.varying], kind="stable")]

    @cached_property
    def varying(self) -> Integers:
        """The columns that are not constant in the rows, or all if every one is."""
        low, high = self.rows.extent.extremes
        return np.flatnonzero((low != high) | (low == high).all())

    @cached_property
    def substantial(self) -> Flags:
        """Which groups in use may set a scale. One on a gross outlier would crush the rest."""
        n = self.n_rows * max(self.rows.row_weights.sum() / max(len(self.rows), 1), 1)  # Or counts.
        return self.core.weights * n >= min(_SUBSTANTIAL_ROWS, self.core.weights.max() * n)

    @cached_property
    def bulk(self) -> Mixture:
        return only(self.mixture, self.used[self.substantial])

    @cached_property
    def core(self) -> Mixture:
        """The groups in use, renumbered."""
        return only(self.mixture, self.used)

    @cached_property
    def responsibilities(self) -> Floats:
        scores = self.density.scores(self.table_rows, "responsibilities")
        return self.grouping.summed(scores.responsibilities)

    @cached_property
    def filled(self) -> Floats:
        return self.gaussians.impute(self.rows.X)


def mixture_of(model: Any) -> Mixture:
    mixture = result.mixture if (result := result_of(model)) else model
    if not isinstance(mixture, Mixture):
        raise TypeError(
            f"Expected a Mixture or a fitted estimator of mixtura's, not {type(model).__name__}; "
            "fit an estimator before drawing it."
        )
    return mixture


def rows_of(mixture: Mixture, X: Any, sample_weight: Any = None) -> Block:
    """The mixture's columns of an array, a data frame, a path or a `Table`."""
    if (rows := rows_for(mixture, X, sample_weight)) is None:
        raise ValueError("Figures are drawn in one process; pass a sample of the Dask rows.")
    if not len(rows) or (rows.weights is not None and not rows.weights.any()):
        raise ValueError("There are no rows to draw.")
    return rows.set_aside(rows.empty).unlabelled


def check_errors(errors: "StandardErrors | None", mixture: Mixture) -> None:
    if errors is not None and errors.means.shape != mixture.means.shape:
        raise ValueError(
            f"The errors are for means of shape {errors.means.shape}, but this model's have "
            f"shape {mixture.means.shape}; pass those of this model."
        )


class Intervals(NamedTuple):
    """Of whole groups, with the low ends and then the high ends on the first axis."""

    shares: Floats  # (2, groups)
    means: Floats  # (2, groups, columns)
    summaries: dict[Figure, Floats]  # (2, groups)
    on_boundary: dict[Figure, Flags]  # (groups,)

    @staticmethod
    def of(scene: Scene, errors: "StandardErrors") -> "Intervals":
        places: dict[Column, int] = {name: j for j, name in enumerate(scene.model.columns or ())}
        figures = [
            (places[column] if places else int(column), statistic, level)
            for column, statistic, level in errors.summary_names
        ]
        found = errors.of_groups(scene.grouping.groups)
        return Intervals(
            found.weights[1:],
            found.means[1:],
            dict(zip(figures, np.moveaxis(found.summaries[1:], -1, 0), strict=True)),
            dict(zip(figures, found.on_boundary.T, strict=True)),
        )


def _sample_index(rows: Block, most: int) -> tuple[Integers, int]:
    """Up to `most` of the rows that have weight, always the same ones, and how many there are."""
    n = len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights))
    ranks = np.random.default_rng(0).choice(n, min(n, most), replace=False)
    if rows.weights is None or n == len(rows):
        return ranks, n
    index, passed = np.empty_like(ranks), 0
    for start in range(0, len(rows), _BATCH_ROWS):
        present = start + np.flatnonzero(rows.weights[start : start + _BATCH_ROWS])
        here = (passed <= ranks) & (ranks < passed + len(present))
        index[here] = present[ranks[here] - passed]
        passed += len(present)
    return index, n
