"""The bars of one column: its histogram, and the shares of its levels or its piles."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from mixtura._arrays import Floats
from mixtura._plots import marks
from mixtura._plots.canvas import fitted, literal, name_axes, tidy
from mixtura._plots.features import PlotFeature
from mixtura._plots.palette import FAINT, INK, MUTED, NOISE_COLOUR, colour
from mixtura._plots.views import View

_MOST_LEVELS = 11
_MOST_NAMED_LEVELS = 6  # In a small panel.
_MOST_UPRIGHT_LETTERS = 30  # Of all the levels' names together, in a small panel.
_MOST_STACKED = 20


def draw_levels(ax: Axes, view: View, feature: PlotFeature, small: bool) -> None:
    """Draw a wide bar for each level's share of the rows, and in it the states' parts of that."""
    joint = np.diff(feature.cdf(feature.variable.values), axis=0, prepend=0) * view.scene.prior
    is_tight = small and max(map(len, feature.variable.level_names)) > 2
    most = _MOST_NAMED_LEVELS if is_tight else _MOST_LEVELS
    shown = np.sort(np.argsort(-joint.sum(axis=1), kind="stable")[:most])
    (x, weights), places = _observed(view, feature), np.arange(float(len(shown)))
    if len(x):
        shares = (x == feature.variable.values[shown, None]) @ weights
        _draw_bars(ax, places, np.zeros(len(shown)), shares, 0.84, [FAINT] * len(shown))
    _draw_stacks(ax, view, places, joint[shown], 0.3)
    tidy(ax, 3)
    room = (1 if small else 2) * _MOST_UPRIGHT_LETTERS // len(shown)
    names = [fitted(feature.variable.level_names[c], max(room, 4), 1) for c in shown]
    if feature.variable.is_ordered and len(shown) > 2 and any("…" in name for name in names):
        # The ends of a scale say enough.
        names = [fitted(feature.variable.level_names[c], 17, 1) for c in shown[[0, -1]]]
        ax.set_xticks([-0.6, len(shown) - 0.4], names, size="small", **literal(*names))
        for label, side in zip(ax.get_xticklabels(), ("left", "right"), strict=True):
            label.set(horizontalalignment=side)
    else:
        ax.set_xticks(places, names, **literal(*names))
    ax.set(xlim=(-0.6, len(shown) - 0.4), ylim=(0, None), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="x", length=0)
    for place, share in enumerate(shares if len(x) else joint[shown].sum(axis=1)):
        top = max(share, joint[shown[place]].sum())
        ax.text(place, top, f"{share:.0%}", ha="center", va="bottom", size="small", c=MUTED)
    ax.set_ylim(0, 1.12 * ax.get_ylim()[1])
    cut = f" ({len(shown)} commonest of {len(joint):,})" * (len(shown) < len(joint))
    name_axes(ax, [feature.name + cut], room=32 if small else 42, lines=2)


def histogram(view: View, feature: PlotFeature) -> tuple[Floats, Floats]:
    """Return densities on the axis, and edges. Piles are left out."""
    x, weights = _observed(view, feature)
    y, rest = feature.axis.drawn(x), ~np.isin(x, feature.variable.piles)
    n_bars = np.clip(1.4 * math.sqrt(len(x)), 10, 90)
    if feature.variable.grid or feature.variable.piles:
        edges = marks.cell_edges(view, feature, min(n_bars, 60))
    else:
        edges = _edges(y, *view.limits(0), n_bars)
    return np.histogram(y[rest], edges, weights=weights[rest])[0] / np.diff(edges), edges


def _edges(y: Floats, low: float, high: float, n_bars: float) -> Floats:
    """Return even edges. Rounded values get whole steps to a bar, or the bars would be a comb."""
    width = (high - low) / n_bars
    if len(distinct := np.unique(y[(low <= y) & (y <= high)])) > 1:
        step = float(np.quantile(np.diff(distinct), 0.25, method="lower"))
        width = step * max(round(width / step), 1)
        low, high = distinct[0] - step / 2, distinct[-1]
    return low + width * np.arange(math.floor((high - low) / width) + 2)


def draw_piles(ax: Axes, view: View, feature: PlotFeature, top: float) -> None:
    """Draw a bar for each pile. A pile has no width, so its share is written out."""
    (x, weights), (low, high) = _observed(view, feature), ax.get_xlim()
    width = (high - low) / 14
    for value in feature.variable.piles:
        joint = feature.masses_at(value) * view.scene.prior
        share = (x == value) @ weights if len(x) else joint.sum()
        if (largest := max(share, joint.sum())) < 0.002:
            continue
        place, scale = feature.axis.drawn(np.array([value])), min(1 / width, 0.85 * top / largest)
        _draw_bars(ax, place, np.zeros(1), np.array([scale * share]), width, [FAINT])
        _draw_stacks(ax, view, place, scale * joint[None], width / 2)
        is_low = place[0] < (low + high) / 2
        side: dict[str, Any] = {"ha": "left" if is_low else "right", "va": "bottom"}
        start = place[0] + (-width if is_low else width) / 2
        ax.text(start, scale * largest, f"{share:.0%}", size="small", c=MUTED, **side)
        ax.set_xlim(low := min(low, place[0] - width), high := max(high, place[0] + width))


def _observed(view: View, feature: PlotFeature) -> tuple[Floats, Floats]:
    """The values in the data's units, with weights that sum to 1."""
    rows = view.scene.table_rows
    x = rows.X[:, feature.column].astype(np.float64)
    weights = rows.row_weights[~np.isnan(x)]
    return x[~np.isnan(x)], weights / (weights.sum() or 1)


def _draw_stacks(ax: Axes, view: View, places: Floats, joint: Floats, width: float) -> None:
    """Draw, at each place, the states' heights on top of each other."""
    K = view.scene.mixture.n_components
    colours = [*map(colour, range(K)), NOISE_COLOUR][: joint.shape[1]]
    if K > _MOST_STACKED:
        joint, colours = joint.sum(axis=1, keepdims=True), [INK]
    tops = joint.cumsum(axis=1)
    ends = (tops - joint).ravel(), tops.ravel()
    _draw_bars(ax, np.repeat(places, len(colours)), *ends, width, colours * len(places))


def _draw_bars(
    ax: Axes, places: Floats, bottoms: Floats, tops: Floats, width: float, colours: list[str]
) -> None:
    """Draw bars as one collection, which is many times quicker than a patch for each."""
    x = places[:, None] + width / 2 * np.array([-1, 1, 1, -1])
    corners = np.stack([x, np.column_stack([bottoms, bottoms, tops, tops])], axis=-1)
    ax.add_collection(PolyCollection(list(corners), facecolors=colours, linewidths=0))
    ax.autoscale_view(scalex=False)
