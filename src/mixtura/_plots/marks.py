"""What panels are made of: points, ellipses, numbers and curves."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb

from mixtura._arrays import Flags, Floats
from mixtura._plots.canvas import fitted, literal, name_axes, tidy
from mixtura._plots.features import PlotFeature
from mixtura._plots.palette import INK, MUTED, NOISE_COLOUR, colour
from mixtura._plots.views import View
from mixtura._types.axes import LogAxis
from mixtura._wording import counted

ROWS = "_rows"  # The label of the points that stand for rows. Legends skip it.

_MOST_NUMBERED = 60
_MOST_VECTOR_POINTS = 100  # More are quicker to write as a bitmap.
_MOST_VECTOR_LINES = 24
_MOST_RESOLVED = 64
_MOST_CELLS = 160  # Across which a curve is drawn that is not Gaussian.
_RADIUS = math.sqrt(-2 * math.log(0.05))  # Of the circle that holds 95% of a standard Gaussian.
_ANGLES = np.linspace(0, 2 * np.pi, 61)


def frame(ax: Axes, view: View, n_ticks: int = 6) -> None:
    """Set limits and titles. A view of one column has the density on its other axis."""
    tidy(ax, n_ticks)
    name_axes(ax, view.titles)
    ax.set_xlim(view.limits(0))
    if len(view.titles) == 2:
        ax.set_ylim(view.limits(1))
    else:
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
    for place, axis in enumerate((ax.xaxis, ax.yaxis)[: len(view.titles)]):
        if (feature := view.feature(place)) and (
            ticks := feature.axis.ticks(*view.limits(place), n_ticks)
        ):
            names = [fitted(name, 9, 1) for name in ticks.values()]
            if len({*names}) < len(names):  # 'Strongly…' would stand at both ends of a scale.
                names = [fitted(name, 9, 2) for name in ticks.values()]
            axis.set_ticks([*ticks], names, **literal(*names))


def note_hidden(ax: Axes, view: View) -> None:
    """Say how many rows the limits leave out."""
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()][: len(view.titles)])
    if n := int(((view.points < low) | (view.points > high)).any(axis=1).sum()):
        note = f"{counted(n, 'row')} off the scale"
        text = ax.text(1, 1, note, transform=ax.transAxes, ha="right", va="top", size="small")
        text.set(color=MUTED, bbox={"fc": "#ffffffcc", "ec": "none", "pad": 1})


def draw_points(
    ax: Axes,
    view: View,
    colours: Floats,
    *,
    heights: Floats | None = None,
    ringed: Flags | None = None,
    scale: float = 1.0,
) -> None:
    """Draw the rows. Area shows weight, and a point with a missing coordinate is hollow."""
    n, weights = len(view.points), view.scene.rows.weights
    area = scale * np.clip(560 / math.sqrt(n), 6, 26)
    points = ax.scatter(
        view.points[:, 0],
        view.points[:, 1] if heights is None else heights,
        s=area if weights is None else area * np.clip(weights / weights.mean(), 0.25, 6),
        label=ROWS,
        rasterized=n > _MOST_VECTOR_POINTS or weights is not None,  # In SVG each size is a path.
    )
    faces = np.column_stack([colours, np.where(view.imputed, 0, 0.9)])
    edges = np.column_stack([colours, np.where(view.imputed, 0.9, 0)])
    if ringed is not None:
        edges[ringed & ~view.imputed] = *to_rgb(INK), 0.9
    # A ring thins faster than its point shrinks, or it would hide the colour.
    width = 0.5 if view.imputed.any() else 0 if ringed is None else area / 48
    # Set afterwards, since `scatter` would check the colours one by one.
    points.set(facecolor=faces, edgecolor=edges, linewidth=width)


def draw_ellipses(ax: Axes, view: View, linewidth: float = 1.2) -> None:
    """Draw the ellipse that holds 95% of each group."""
    # Through the correlation, since the axes may differ in scale by many orders.
    sigma = np.sqrt(view.covariances.diagonal(axis1=1, axis2=2))
    phase = np.arccos(np.clip(view.covariances[:, 0, 1] / sigma.prod(axis=1), -1, 1))
    unit = np.cos(_ANGLES[:, None] - np.outer(phase, [0, 1])[:, None])
    _draw_lines(ax, view, list(view.means[:, None] + _RADIUS * sigma[:, None] * unit), linewidth)


def _draw_lines(ax: Axes, view: View, lines: Sequence[Floats], linewidth: float) -> None:
    """Draw a line for each group in use."""
    colours, crowded = [*map(colour, view.scene.used)], len(lines) > _MOST_VECTOR_LINES
    ax.add_collection(
        LineCollection(lines, colors=colours, linewidths=linewidth, rasterized=crowded, zorder=2),
        autolim=False,
    )


def draw_numbers(ax: Axes, view: View, heights: Floats | None = None) -> None:
    """Each group's number at its mean, so that no reader depends on colour alone."""
    if not 1 < len(view.means) <= _MOST_NUMBERED:
        return
    y = view.means[:, 1] if heights is None else heights
    for k, *place in zip(view.scene.used, view.means[:, 0], y, strict=True):
        disc = {"boxstyle": "circle,pad=0.2", "fc": "#ffffffd9", "ec": colour(k), "lw": 1.2}
        ax.annotate(
            str(k), tuple(place), ha="center", va="center", size="small", c=INK, bbox=disc
        ).set_in_layout(False)


def joint_densities(view: View, x: Floats) -> Floats:
    """Return the (n, states) p(x, z_k = 1) in a view of one column, without its piles."""
    scene, feature = view.scene, view.scene.features[view.columns[0]]
    if feature.is_normal or feature.level is not None:
        return scene.grouping.summed(np.exp(scene.gaussians.marginal(view.columns).joint_logpdf(x)))
    edges = cell_edges(view, feature, _MOST_CELLS)
    below = feature.axis.mass_below(edges, feature.cdf)
    for value in feature.variable.piles:
        below -= np.outer(feature.axis.in_units(edges) >= value, feature.masses_at(value))
    densities = np.diff(below, axis=0).clip(0) * scene.prior / np.diff(edges)[:, None]
    middles = (edges[:-1] + edges[1:]) / 2
    return np.column_stack([np.interp(x, middles, own) for own in densities.T])


def cell_edges(view: View, feature: PlotFeature, n_cells: float) -> Floats:
    """Return even steps across the view. Whole numbers and levels are never cut in two."""
    variable, axis, (low, high) = feature.variable, feature.axis, view.limits(0)
    edges = np.linspace(low, high, round(n_cells) + 1)
    if variable.levels:
        x = variable.values
        return np.concatenate(
            [[1.5 * x[0] - x[1] / 2], (x[:-1] + x[1:]) / 2, [1.5 * x[-1] - x[-2] / 2]]
        )
    if not (step := variable.grid):
        return edges
    origin = next(iter(variable.piles), 0)
    if not isinstance(axis, LogAxis):  # Or bins of two steps and of three would alternate.
        width = step * max(round((high - low) / n_cells / step), 1)
        edges = np.arange(low, high + width, width)
    cuts = origin + step * (np.floor((axis.in_units(edges) - origin) / step) + 0.5)
    return np.unique(axis.drawn(np.append(cuts, cuts[-1] + step)))


def curve_grid(view: View) -> Floats:
    """Even steps across the view, and finer ones through any group that they would miss."""
    low, high = view.limits(0)
    sigma = np.sqrt(view.covariances[:, 0])
    by_size = np.argsort(-view.scene.core.weights, kind="stable")
    narrow = by_size[sigma[by_size, 0] < (high - low) / 50][:_MOST_RESOLVED]
    fine = view.means[narrow] + sigma[narrow] * np.append(np.linspace(-4, 4, 25), [-20, 20])
    return np.unique(np.append(np.linspace(low, high, 160), fine).clip(low, high))


def draw_group_curves(ax: Axes, view: View, x: Floats, joint: Floats) -> None:
    curves = [np.column_stack([x, y])[y >= 1e-3 * y.max()] for y in joint.T[view.scene.used]]
    _draw_lines(ax, view, curves, 1.5)
    if view.scene.mixture.noise:
        ax.plot(x, joint[:, -1], color=NOISE_COLOUR, linewidth=1.5)


def ceiling(x: Floats, density: Floats) -> float:
    """The height of the curve, but not of a spike so thin that the rest would lie flat."""
    broad = np.quantile(density, 0.99, weights=np.gradient(x), method="inverted_cdf")
    return float(min(density.max(), max(3 * broad, 1 / np.ptp(x))))
