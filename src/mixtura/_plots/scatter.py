"""Rows and ellipses, over pairs of columns or in the best plane."""

import itertools
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixtura._arrays import Integers
from mixtura._plots import marks
from mixtura._plots.canvas import add_key, name_axes, new_figure, one_panel
from mixtura._plots.palette import blend
from mixtura._plots.scene import MOST_POINTS, Columns, Scene
from mixtura._plots.views import View, along_columns, projected

MOST_PAIRED_COLUMNS = 5
MOST_PAIRED_POINTS = 2_000


def plot_pairs(
    mixture: Any,
    X: Any = None,
    *,
    columns: Columns = None,
    sample_weight: Any = None,
    figure: Figure | None = None,
) -> Figure:
    """Return a figure of each pair of columns, with the ellipse that holds 95% of each group.

    Parameters
    ----------
    mixture : a `Mixture` or a fitted estimator.
    X, sample_weight : the rows to draw, if any, and their weights.
    columns : those to draw. By default all, or the five in which the groups differ most.
    figure : an empty figure to draw in. By default, a new one.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixture, plot_pairs
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> figure = plot_pairs(model, X)
    """
    scene = Scene.of(mixture, X, sample_weight)
    chosen = scene.paired(MOST_PAIRED_COLUMNS)
    if columns is not None or len(chosen) < 2:
        chosen = scene.axes(MOST_PAIRED_COLUMNS, columns)
    _require_two(len(chosen))
    side = max(2.0 * (len(chosen) - 1), 4.6)
    figure = new_figure((side + 1.2, side), figure)
    draw_pairs(figure, scene.head(MOST_PAIRED_POINTS), chosen)
    add_key(figure, scene)
    return figure


def plot_projection(
    mixture: Any, X: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Figure:
    """Return a figure of the plane that best separates the groups, with their 95% ellipses.

    Parameters
    ----------
    mixture : a `Mixture` or a fitted estimator.
    X, sample_weight : the rows to draw, if any, and their weights.
    ax : the axes to draw in. By default, those of a new figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import GaussianMixture, plot_projection
    >>> X = load_iris().data
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> figure = plot_projection(model, X)
    """
    scene = Scene.of(mixture, X, sample_weight).head(MOST_POINTS)
    _require_two(scene.mixture.n_columns)
    figure, ax = one_panel(ax)
    draw_plane(ax, projected(scene))
    add_key(ax, scene)
    return figure


def draw_plane(ax: Axes, view: View, small: bool = False) -> None:
    scene = view.scene
    marks.frame(ax, view, n_ticks=4 if small else 6)
    if len(scene.rows):
        colours = blend(scene.mixture, scene.responsibilities)
        marks.draw_points(ax, view, colours, scale=0.32 if small else 0.75)
    marks.draw_ellipses(ax, view, 0.9 if small else 1.2)
    if not small or len(scene.used) <= 6:
        marks.draw_numbers(ax, view)
    marks.note_hidden(ax, view)


def draw_pairs(figure: Figure, scene: Scene, columns: Integers) -> None:
    """The lower triangle."""
    size = len(columns) - 1
    grid, room = figure.add_gridspec(size, size), round(10 * figure.get_figheight() / size)
    for across, down in itertools.combinations(range(size + 1), 2):
        ax = figure.add_subplot(grid[down - 1, across])
        view = along_columns(scene, columns[[across, down]])
        draw_plane(ax, view, small=size > 1)
        name_axes(ax, view.titles, room=room)
        ax.label_outer()
    figure.align_labels()


def _require_two(n_columns: int) -> None:
    if n_columns < 2:
        raise ValueError("This figure needs two columns that vary; for one, use plot_density.")
