"""A column's histogram under the model's marginal."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixtura._arrays import Floats
from mixtura._model.mixture import Column
from mixtura._plots import bars, marks
from mixtura._plots.canvas import add_key, name_axes, new_figure, one_panel
from mixtura._plots.palette import FAINT, INK
from mixtura._plots.scene import Columns, Scene
from mixtura._plots.views import along_columns

MOST_MARGINALS = 60
MOST_SMALL_CURVES = 20  # More would only blacken a small panel.


def plot_density(
    mixture: Any,
    X: Any = None,
    *,
    column: Column = 0,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """Return a figure of one column: its histogram, each group's weighted curve, and their sum.

    Parameters
    ----------
    mixture : a `Mixture` or a fitted estimator.
    X, sample_weight : the rows to draw, if any, and their weights.
    column : its name or position.
    ax : the axes to draw in. By default, those of a new figure.

    Examples
    --------
    >>> from mixtura import Mixture, plot_density
    >>> figure = plot_density(Mixture([0.7, 0.3], [0, 3], [1, 1]))
    """
    scene = Scene.of(mixture, X, sample_weight)
    j, *others = scene.axes(1, column)
    if others:
        raise ValueError("plot_density shows one column; for several, use plot_marginals.")
    figure, ax = one_panel(ax)
    draw_density(ax, scene, j)
    add_key(ax, scene)
    return figure


def plot_marginals(
    mixture: Any,
    X: Any = None,
    *,
    columns: Columns = None,
    sample_weight: Any = None,
    figure: Figure | None = None,
) -> Figure:
    """Return a figure with a `plot_density` for each column.

    Parameters
    ----------
    mixture : a `Mixture` or a fitted estimator.
    X, sample_weight : the rows to draw, if any, and their weights.
    columns : those to draw. By default all, or the 60 in which the groups differ most.
    figure : an empty figure to draw in. By default, a new one.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixture, plot_marginals
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> figure = plot_marginals(model, X)
    """
    scene = Scene.of(mixture, X, sample_weight)
    chosen = scene.axes(MOST_MARGINALS, columns)
    across = min(math.ceil(math.sqrt(len(chosen))), 5) if len(chosen) > 3 else len(chosen)
    down = math.ceil(len(chosen) / across)
    figure = new_figure((2.8 * across + 1.2, max(2.1 * down, 3.2)), figure)
    for place, j in enumerate(chosen, 1):
        draw_density(figure.add_subplot(down, across, place), scene, j, small=True)
    add_key(figure, scene)
    return figure


def draw_density(ax: Axes, scene: Scene, column: int, small: bool = False) -> None:
    view = along_columns(scene, [column], exact=True)
    if (feature := scene.features[column]).variable.levels:
        bars.draw_levels(ax, view, feature, small)
        return
    marks.frame(ax, view, n_ticks=5 if small else 7)
    x = marks.curve_grid(view)
    joint = marks.joint_densities(view, x)
    top = marks.ceiling(x, joint.sum(axis=1))
    if not view.imputed.all():
        heights, edges = bars.histogram(view, feature)
        if scene.window and scene.window.is_cut[j := feature.column]:  # The curves go beyond.
            limits = np.array([scene.window.low[j], scene.window.high[j]])
            heights *= np.diff(feature.cdf(limits), axis=0)[0] @ scene.prior
        ax.stairs(heights, edges, fill=True, color=FAINT, linewidth=0)
        top = max(top, heights.max())
        if not feature.variable.is_joint:  # Its first bar may be wide.
            ax.set_xlim(left=min(ax.get_xlim()[0], edges[(heights > 0).argmax()]))
    if not small or len(scene.used) <= MOST_SMALL_CURVES:
        marks.draw_group_curves(ax, view, x, joint)
    ax.plot(x, joint.sum(axis=1), color=INK, linewidth=1, linestyle=(0, (4, 1.5)))
    ax.set_ylim(0, 1.08 * top)
    bars.draw_piles(ax, view, feature, top)
    marks.note_hidden(ax, view)
    if small:
        name_axes(ax, view.titles, room=32, lines=2)
    else:
        marks.draw_numbers(ax, view, joint[:, scene.used].max(axis=0).clip(max=top) / 2)


def draw_cut_offs(ax: Axes, scene: Scene, thresholds: Floats, interval: Floats) -> None:
    """Mark cut-offs and their intervals on the histogram of a single column."""
    limits = ax.get_xlim()
    with np.errstate(all="ignore"):  # An end may be infinite, or below a logarithm's range.
        x, low, high = map(scene.features[0].axis.drawn, (thresholds, *interval))
    for own in zip(np.fmax(low, limits[0]), np.fmin(high, limits[1]), strict=True):
        ax.axvspan(*own, color=INK, alpha=0.1, linewidth=0)
    ax.vlines(x, 0, 1, transform=ax.get_xaxis_transform(), colors=INK, linewidth=1)
    ax.set_xlim(limits)
