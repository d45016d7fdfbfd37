"""The same points three times: the joint, the marginal and the responsibilities."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from mixtura._arrays import Floats, Integers
from mixtura._model.mixture import NOISE, Mixture, Seed, sample_rows
from mixtura._plots import marks
from mixtura._plots.canvas import add_key, new_figure
from mixtura._plots.palette import MUTED, blend, state_colours
from mixtura._plots.scene import MOST_POINTS, SURE, Columns, Scene, mixture_of, rows_of
from mixtura._plots.views import View, best_view

SIZE = (11.5, 4.0)  # Inches.

# Where z is known, the figure explains the model. Otherwise it is for any reader.
_WITH_Z = (
    "(a) Joint p(x, z)\ncoloured by the true z",
    "(b) Marginal p(x)\nwhat is observed",
    "(c) Responsibilities p(z | x)\nblended, and ringed where in doubt",
)
_WITHOUT_Z = (
    "(a) Most likely group\nthe true one is unknown",
    "(b) The data alone\nwhat is observed",
    "(c) Probability of each group\nblended, and ringed where in doubt",
)


def plot_three_panels(
    mixture: Any,
    X: Any = None,
    z: ArrayLike | None = None,
    *,
    columns: Columns = None,
    sample_weight: Any = None,
    n: int = 500,
    rng: Seed = 0,
    figure: Figure | None = None,
) -> Figure:
    """Return a figure of the joint p(x, z), the marginal p(x) and the responsibilities p(z | x).

    In the third panel a point's colour is Σ_k γ_k × the colour of k. A blend of two colours can
    look like a third, so a ring marks each point whose largest responsibility is under 0.9.

    Parameters
    ----------
    mixture : a `Mixture` or a fitted estimator.
    X : the rows. Without them, `n` points are sampled with `rng`, and their z is known.
    z : each row's true group, −1 for noise. Without it, the first panel shows the most likely.
    columns : one or two to draw. With more than two, the default is the projection that best
        separates the groups. Responsibilities always come from whole rows.
    sample_weight : the weights of the rows.
    figure : an empty figure to draw in.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixture, plot_three_panels
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> figure = plot_three_panels(model, X)
    """
    model, mixture, drawn = mixture, mixture_of(mixture), None
    if X is None:
        if z is not None:
            raise ValueError("z belongs to rows; pass X too.")
        if sample_weight is not None:
            raise ValueError("sample_weight belongs to rows; pass X too.")
        X, drawn = sample_rows(mixture, n, rng)
    rows = rows_of(mixture, X, sample_weight)
    scene = Scene.over(model, rows).head(MOST_POINTS)
    if drawn is not None:
        z = np.append(scene.grouping.groups, NOISE)[drawn]
    states = None if z is None else _checked(z, len(rows), scene.mixture)[scene.index]
    view = best_view(scene, columns)

    figure = new_figure(SIZE, figure)
    draw_figure(figure, view, states)
    return figure


def draw_figure(figure: Figure, view: View, z: Integers | None = None) -> None:
    scene = view.scene
    axes = figure.subplots(1, 3, sharex=True, sharey=True)
    for place, ax in enumerate(axes):
        marks.frame(ax, view)
        draw_panel(ax, view, place, z)
    for ax in axes[1:]:
        ax.set_ylabel("")
    add_key(figure, scene)
    if len(scene.rows) < scene.n_rows:
        figure.supxlabel(f"{len(scene.rows):,} of {scene.n_rows:,} rows", size="small", c=MUTED)


def draw_panel(ax: Axes, view: View, place: int, z: Integers | None = None) -> None:
    """The content of the first, second or third panel, from 0."""
    mixture, gamma = view.scene.mixture, view.scene.responsibilities
    heights, peaks = (
        _under_the_curve(ax, view, not place) if len(view.titles) == 1 else (None, None)
    )
    if place == 0:
        colours = state_colours(mixture)[gamma.argmax(axis=1) if z is None else z]
        marks.draw_points(ax, view, colours, heights=heights)
        marks.draw_numbers(ax, view, peaks)
    elif place == 1:
        marks.draw_points(ax, view, np.tile(to_rgb(MUTED), (len(gamma), 1)), heights=heights)
        marks.note_hidden(ax, view)
    else:
        in_doubt = gamma.max(axis=1) < SURE
        marks.draw_points(ax, view, blend(mixture, gamma), heights=heights, ringed=in_doubt)
    title = (_WITHOUT_Z if z is None else _WITH_Z)[place]
    ax.set_title(title, loc="center", size="medium", linespacing=1.4)


def _under_the_curve(ax: Axes, view: View, with_groups: bool) -> tuple[Floats, Floats]:
    """Draw one column's curves. Returns heights for the points and for the groups' numbers.

    Points at uniform heights under p(x) fill that area evenly, so they hide each other least.
    """
    x = marks.curve_grid(view)
    joint = marks.joint_densities(view, x)
    density = joint.sum(axis=1)
    top = marks.ceiling(x, density)
    if with_groups:
        marks.draw_group_curves(ax, view, x, joint)
    ax.plot(x, density, color=MUTED, linewidth=1, zorder=1.5)
    ax.set_ylim(-0.02 * top, 1.12 * top)
    room = np.interp(view.points[:, 0], x, density).clip(max=top)
    feature = view.scene.features[view.columns[0]]  # A pile has no width, so its rows go up a line.
    room[np.isin(view.scene.cells[:, feature.column], feature.variable.piles)] = top
    peaks = joint[:, view.scene.used].max(axis=0).clip(max=top)
    return room * np.random.default_rng(0).random(len(room)), peaks


def _checked(z: ArrayLike, n_rows: int, mixture: Mixture) -> Integers:
    z, lowest = np.asarray(z), NOISE if mixture.noise else 0
    if z.shape != (n_rows,) or not np.isin(z, range(lowest, mixture.n_components)).all():
        raise ValueError(
            f"z must hold a group from {lowest} to {mixture.n_components - 1} "
            f"for each of the {n_rows:,} rows."
        )
    return z.astype(int, copy=False)
