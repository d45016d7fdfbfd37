"""A scene as seen along one or two directions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._plots.features import PlotFeature
from mixtura._plots.palette import column_titles
from mixtura._plots.scene import Columns, Scene
from mixtura._plots.separation import overall, separating_directions

_MOST_PROJECTED_COLUMNS = 100
_MOST_LEVELS = 12  # Of a column so coarse that its points would hide each other.


@dataclass(frozen=True, eq=False)
class View:
    """The rows and the groups in use, over m = 1 or 2 axes."""

    scene: Scene
    columns: Sequence[int] | Integers  # Those that the axes are made from.
    titles: Sequence[str]
    points: Floats  # (n, m)
    imputed: Flags  # (n,): whether a point stands where a missing value is expected.
    means: Floats  # (used, m)
    covariances: Floats  # (used, m, m)
    is_projection: bool = False

    def feature(self, axis: int) -> PlotFeature | None:
        """Return the column on this axis, unless it is a projection's."""
        return None if self.is_projection else self.scene.features[self.columns[axis]]

    def limits(self, axis: int) -> tuple[float, float]:
        """Return limits that hold the groups and the rows, but no gross outlier."""
        values, sigma = self.points[:, axis], np.sqrt(self.covariances[:, axis, axis])
        reach = 2.5 if len(values) else 3.5
        ends = (self.means[:, axis] + np.outer([-reach, reach], sigma))[:, self.scene.substantial]
        if len(values := values[~np.isnan(values)]):
            if (feature := self.feature(axis)) and not feature.variable.is_joint:
                ends = ends.clip(values.min(), values.max())  # Its distribution has bounds.
            ends = np.append(ends, np.quantile(values, [0.05, 0.95], method="nearest"))
        middle, width = (ends.min() + ends.max()) / 2, np.ptp(ends)
        ends = np.append(ends, values[np.abs(values - middle) < 3 * width])
        if len(values) > 1 and not np.ptp(values):  # A constant column has no scale of its own.
            width = max(abs(middle), 1) / 10
            return middle - width, middle + width
        return ends.min() - 0.04 * np.ptp(ends), ends.max() + 0.04 * np.ptp(ends)


def along_columns(scene: Scene, columns: Sequence[int] | Integers, exact: bool = False) -> View:
    """Return the view of these columns. Unless `exact`, gaps are filled and ties jittered."""
    marginal, titles = scene.core.marginal(columns), column_titles(scene.mixture)
    points: Floats = scene.rows.X[:, columns].astype(np.float64)
    gaps, coarse = np.isnan(points).sum(axis=1) > 0, np.zeros(len(columns), bool)
    if not exact:
        points, coarse = _visible(scene, columns)
    names = [titles[j] + " (jittered)" * bool(c) for j, c in zip(columns, coarse, strict=True)]
    return View(scene, columns, names, points, gaps, marginal.means, marginal.covariances)


def _visible(scene: Scene, columns: Sequence[int] | Integers) -> tuple[Floats, Flags]:
    """Where to draw the rows, and which columns are jittered. No point leaves its rounding cell."""
    points, coarse = scene.filled[:, columns], np.zeros(len(columns), bool)
    for axis, j in enumerate(columns):
        values = scene.rows.X[:, j]
        levels = np.unique(values[~np.isnan(values)])
        if 1 < len(levels) <= min(_MOST_LEVELS, len(values) / 4):
            shifts = np.random.default_rng([1, j]).uniform(-0.3, 0.3, len(values))
            points[:, axis] += np.diff(levels).min() * shifts
            coarse[axis] = True
    return points, coarse


def projected(scene: Scene) -> View:
    """The plane that best separates the groups."""
    columns = scene.columns(_MOST_PROJECTED_COLUMNS)
    if len(columns) < 2:  # The others are constant.
        return along_columns(scene, [columns[0], int(columns[0] == 0)])
    marginal, bulk = scene.core.marginal(columns), scene.bulk.marginal(columns)
    (centre, scale), directions = overall(bulk), separating_directions(bulk)
    basis = directions / scale[:, None]
    kind = "principal axis" if bulk.n_components == 1 else "direction"
    titles = column_titles(scene.mixture)
    points, coarse = _visible(scene, columns)
    jittered = " (jittered)" if coarse.any() else ""
    leaders = columns[np.abs(directions).argmax(axis=0)]
    return View(
        scene,
        columns,
        [f"{kind} {axis + 1}{jittered}, led by {titles[j]}" for axis, j in enumerate(leaders)],
        (points - centre) @ basis,
        np.zeros(len(scene.rows), bool),
        (marginal.means - centre) @ basis,
        basis.T @ marginal.covariances @ basis,
        is_projection=True,
    )


def best_view(scene: Scene, columns: Columns = None) -> View:
    """The chosen columns; else those that vary, if they fit on a page; else the projection."""
    if columns is None:
        return along_columns(scene, scene.varying) if len(scene.varying) <= 2 else projected(scene)
    chosen = scene.axes(2, columns)
    if len(chosen) > 2:
        raise ValueError(f"A panel shows one or two columns, not {len(chosen)}; choose fewer.")
    return along_columns(scene, chosen)
