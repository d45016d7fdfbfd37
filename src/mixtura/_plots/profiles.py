"""Each component's means across the columns, on one scale."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixtura._arrays import Integers
from mixtura._plots.canvas import add_key, fitted, literal, one_panel, tidy
from mixtura._plots.palette import FAINT, MUTED, colour, column_titles, marker
from mixtura._plots.scene import Scene
from mixtura._plots.separation import overall, spreads, telling_columns
from mixtura._plots.views import Columns

if TYPE_CHECKING:
    from mixtura._inference.errors import StandardErrors

MOST_PROFILED_COLUMNS = 40
_MOST_BANDS = 90


def plot_profiles(
    mixture: Any,
    *,
    errors: "StandardErrors | None" = None,
    columns: Columns = None,
    ax: Axes | None = None,
) -> Figure:
    """Each component's means, in overall standard deviations from the overall mean.

    Pale bands span one standard deviation of the component each way, where there is room. With
    `errors` from `standard_errors`, whiskers show the interval of each mean. Of more than 40
    columns, the default is the 40 in which the components differ most.
    """
    scene = Scene.of(mixture)
    check_errors(errors, scene)
    chosen = (
        telling_columns(scene.core, MOST_PROFILED_COLUMNS)
        if columns is None
        else scene.mixture._indices(columns)
    )
    figure, ax = one_panel(ax, (7.0, max(profile_height(scene, chosen), 3.4)))
    draw_profiles(ax, scene, chosen, errors)
    add_key(ax, scene, shapes=True)
    return figure


def check_errors(errors: "StandardErrors | None", scene: Scene) -> None:
    if errors is not None and errors.means.shape != scene.mixture.means.shape:
        raise ValueError(
            f"The errors are for means of shape {errors.means.shape}, but this model's have "
            f"shape {scene.mixture.means.shape}; pass those of this model."
        )


def has_bands(scene: Scene, columns: Integers) -> bool:
    return len(scene.used) * len(columns) <= _MOST_BANDS


def profile_height(scene: Scene, columns: Integers) -> float:
    """In inches."""
    line = 0.12 + 0.09 * len(scene.used) if has_bands(scene, columns) else 0.26
    return float(np.clip(0.9 + len(columns) * max(line, 0.26), 2.2, 9.5))


def draw_profiles(
    ax: Axes, scene: Scene, columns: Integers, errors: "StandardErrors | None"
) -> None:
    centre, scale = (part[columns] for part in overall(scene.core))
    rows, K, banded = np.arange(len(columns)), len(scene.used), has_bands(scene, columns)
    shifts = (np.arange(K) - (K - 1) / 2) * (0.7 if banded else 0.3) / K
    for k, shift, sigma in zip(scene.used, shifts, spreads(scene.core), strict=True):
        x, y = (scene.mixture.means[k, columns] - centre) / scale, rows + shift
        if banded:
            reach = sigma[columns] / scale
            ax.hlines(y, x - reach, x + reach, colors=colour(k), linewidth=5, alpha=0.22)
        ax.plot(x, y, color=colour(k), linewidth=0.9, alpha=0.6)
        ax.plot(x, y, marker(k), color=colour(k), markersize=5 if errors is None else 4)
        if errors is not None:
            ends = (errors.means_interval[:, k, columns] - centre) / scale
            ax.hlines(y, *ends, colors=colour(k), linewidth=1.3)
            ax.plot(ends.ravel(), np.tile(y, 2), "|", color=colour(k), markersize=6)

    tidy(ax)
    names = [column_titles(scene.mixture)[j] for j in columns]
    lines = 1 if len(names) > 12 else 2
    ax.set_yticks(rows, [fitted(name, 30, lines) for name in names], **literal(*names))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.axvline(0, color=MUTED, linewidth=0.7, zorder=0)
    between = {"colors": FAINT, "linewidth": 0.5, "zorder": 0}
    ax.hlines(rows[1:] - 0.5, 0, 1, transform=ax.get_yaxis_transform(), **between)
    ax.set_xlabel("standard deviations from the mean")
