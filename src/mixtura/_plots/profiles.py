"""Each group's means across the columns, on one scale."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixtura._arrays import Floats, Integers
from mixtura._inference.frames import Naming
from mixtura._plots.canvas import add_key, fitted, literal, name_rows, one_panel, tidy
from mixtura._plots.palette import INK, MUTED, colour, column_titles
from mixtura._plots.scene import Columns, Intervals, Scene, check_errors, mixture_of
from mixtura._plots.separation import overall, spreads
from mixtura._types.axes import LogAxis

if TYPE_CHECKING:
    from mixtura._inference.errors import StandardErrors

MOST_PROFILED_COLUMNS = 40
MOST_PROFILES = 24

_MOST_BANDS = 40
_MOST_JOINED = 6
_MOST_NAMED = 8
_MOST_TICKS = 11
_EDGE = 10.0  # Standard deviations. An arrow stands for a mean that lies farther out.


class _Scale(NamedTuple):
    title: str
    ticks: dict[float, str]


class _Profile(NamedTuple):
    """One group over the columns, in overall standard deviations from the overall mean."""

    k: int
    means: Floats
    spreads: Floats
    intervals: Floats | None  # (2, columns)


def plot_profiles(
    mixture: Any,
    *,
    errors: "StandardErrors | None" = None,
    columns: Columns = None,
    ax: Axes | None = None,
) -> Figure:
    """Return a figure of each group's means, in standard deviations from the overall mean.

    A few profiles share one axis, with bands of one standard deviation each way. Many are drawn
    side by side as bars, for the 24 largest groups. A skewed column counts in logarithms, and a
    category by its share. Shares alone, or ratings on one scale, are drawn as they are.

    Parameters
    ----------
    mixture : a `Mixture` or a fitted estimator.
    errors : from `standard_errors`. Whiskers then show the interval of each mean.
    columns : those to draw. By default all, or the 40 in which the groups differ most.
    ax : the axes to draw in. By default, those of a new figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import GaussianMixture, plot_profiles
    >>> X = load_iris().data
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> figure = plot_profiles(model)
    """
    scene = Scene.of(mixture)
    check_errors(errors, mixture_of(mixture))
    chosen = profiled(scene) if columns is None else scene.columns(MOST_PROFILED_COLUMNS, columns)
    figure, ax = one_panel(ax, (7.0, max(profile_height(scene, chosen), 3.4)))
    draw_profiles(ax, scene, chosen, errors)
    if has_bands(scene, chosen):
        add_key(ax, scene, noise=False)
    return figure


def profiled(scene: Scene) -> Integers:
    """Return the columns that differ most, without those that have one distribution for all."""
    columns = scene.columns(MOST_PROFILED_COLUMNS)
    is_shared = np.array([scene.features[j].variable.is_shared for j in columns])
    return columns if is_shared.all() else columns[~is_shared]


def has_bands(scene: Scene, columns: Integers) -> bool:
    """Whether the profiles are few enough to share one axis."""
    K = len(scene.used)
    few = K * len(columns) <= _MOST_BANDS or common_scale(scene, columns) is not None
    return K <= 2 or (K <= MOST_PROFILES and few)


def common_scale(scene: Scene, columns: Integers) -> _Scale | None:
    """Return the scale of the columns' own, if all are shares or all are ratings on one scale."""
    features = [scene.features[j] for j in columns]
    if len(scene.used) > _MOST_JOINED:
        return None
    if all(own.level is not None for own in features):
        return _Scale("share of the group", {i / 4: f"{25 * i}%" for i in range(5)})
    if not all(own.level is None and own.variable.levels for own in features):
        return None
    ticks = {
        pair
        for f in features
        for pair in zip(f.variable.values, f.variable.level_names, strict=True)
    }
    longest = max(len(own.variable.levels) for own in features)
    return (
        _Scale("mean answer", dict(sorted(ticks))) if len(ticks) == longest <= _MOST_TICKS else None
    )


def profile_height(scene: Scene, columns: Integers) -> float:
    """Return the height of the figure, in inches."""
    line = 0.1 + 0.11 * len(scene.used) if has_bands(scene, columns) else 0.0
    least = 0.19 if len(columns) > 12 else 0.32  # Room for one line of a name, or for two.
    return float(np.clip(0.8 + len(columns) * max(line, least), 1.5, 9.0))


def draw_profiles(
    ax: Axes, scene: Scene, columns: Integers, errors: "StandardErrors | None"
) -> None:
    centre, scale = (part[columns] for part in overall(scene.bulk))
    means, sigma = scene.mixture.means[:, columns], spreads(scene.mixture)[:, columns]
    if common := common_scale(scene, columns):  # It is drawn from 0 to 1.
        low, high = min(common.ticks), max(common.ticks)
        centre, scale, sigma = 0 * centre + low, 0 * scale + high - low, 0 * sigma
    ends = None if errors is None else _intervals(scene, errors)[..., columns]
    profiles = [
        _Profile(
            k,
            (means[k] - centre) / scale,
            sigma[k] / scale,
            None if ends is None else (ends[:, k] - centre) / scale,
        )
        for k in scene.largest(MOST_PROFILES).tolist()
    ]
    tidy(ax)
    if has_bands(scene, columns):
        _draw_bands(ax, profiles)
    else:  # Many lanes have room for numbers alone.
        naming = Naming(names=scene.grouping.names if len(profiles) <= _MOST_NAMED else None)
        _draw_bars(ax, profiles, [*map(naming.title, range(len(means)))])
    if common:
        ax.set(xlim=(-0.06, 1.04), xlabel=common.title)
        names = [fitted(name, 45 // len(common.ticks), 2) for name in common.ticks.values()]
        ax.set_xticks([(x - low) / (high - low) for x in common.ticks], names, **literal(*names))
    if any((np.abs(profile.means) > _EDGE).any() for profile in profiles):
        ax.set_xlabel(f"{ax.get_xlabel()}\nan arrow marks a mean beyond ±{_EDGE:g}")

    name_rows(ax, [column_titles(scene.mixture)[j] for j in columns])


def _intervals(scene: Scene, errors: "StandardErrors") -> Floats:
    """Return the (2, groups, features) intervals. A mean such as that of log(x + 1) has NaN."""
    _, means, known, _ = Intervals.of(scene, errors)
    found = np.full((2, *scene.mixture.means.shape), np.nan)
    for place, own in enumerate(scene.features):
        if own.level is not None:
            found[..., place] = known[own.column, "share", own.variable.level_names[own.level]]
        elif own.variable.is_joint and (own.column, "median", None) in known:
            found[..., place] = own.axis.drawn(known[own.column, "median", None])
        elif not isinstance(own.axis, LogAxis):
            found[..., place] = own.axis.drawn(means[..., own.column])
    return found


def _draw_bands(ax: Axes, profiles: list[_Profile]) -> None:
    K = len(profiles)
    for place, (k, means, sigma, intervals) in enumerate(profiles):
        x, y = _in_sight(means), np.arange(len(means)) + 0.8 * (place - (K - 1) / 2) / K
        band = _in_sight(means + np.outer([-1, 1], sigma))
        ax.hlines(y, band[0], band[1], colors=colour(k), linewidth=5, alpha=0.25)
        if K <= _MOST_JOINED:
            ax.plot(x, y, color=colour(k), linewidth=0.9, alpha=0.6)
        ax.plot(x, y, "o", color=colour(k), markersize=4.5)
        _draw_arrows(ax, x, y, means)
        if intervals is not None:
            _draw_whiskers(ax, _in_sight(intervals), y, colour(k))
        if K > 1:
            start = np.fmin(band[0, 0], np.inf if intervals is None else _in_sight(intervals)[0, 0])
            beside: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "va": "center"}
            ax.annotate(str(k), (start, y[0]), (-4, -0.5), size="small", c=INK, **beside)
    ax.axvline(0, color=MUTED, linewidth=0.7, zorder=0)
    ax.margins(x=0.08)
    ax.set_xlabel("standard deviations from the mean")


def _draw_bars(ax: Axes, profiles: list[_Profile], names: list[str]) -> None:
    """Each group has a lane one unit wide, whose middle is the overall mean."""
    ends = [p.means for p in profiles] + [p.intervals for p in profiles if p.intervals is not None]
    reach = max(np.ceil(2 * np.nanmax(np.abs(_in_sight(np.vstack(ends))))) / 2, 0.5)
    unit, lanes = 0.47 / reach, np.arange(len(profiles))
    for lane, (k, means, _, intervals) in enumerate(profiles):
        x, y = lane + unit * _in_sight(means), np.arange(float(len(means)))
        ax.hlines(y, lane, x, colors=colour(k), linewidth=7)
        _draw_arrows(ax, x, y, means)
        if intervals is not None:
            _draw_whiskers(ax, lane + unit * _in_sight(intervals), y, INK)
    ax.vlines(lanes, 0, 1, transform=ax.get_xaxis_transform(), colors=MUTED, linewidth=0.6)
    titles = [fitted(names[own.k], 72 // len(lanes), 3) for own in profiles]
    ax.set_xticks(lanes, titles, **literal(*titles))
    ax.tick_params(axis="x", labeltop=len(profiles[0].means) > 12)
    ax.set_xlim(-0.5, len(lanes) - 0.5)
    ax.set_xlabel(f"group\nbars reach up to ±{reach:g} standard deviations from the mean")


def _in_sight(values: Floats) -> Floats:
    return values.clip(-_EDGE, _EDGE)


def _draw_arrows(ax: Axes, x: Floats, y: Floats, means: Floats) -> None:
    for beyond, arrow in ((means < -_EDGE, "<"), (means > _EDGE, ">")):
        if beyond.any():
            ax.plot(x[beyond], y[beyond], arrow, color=INK, markersize=8, markerfacecolor="none")


def _draw_whiskers(ax: Axes, ends: Floats, y: Floats, shade: str) -> None:
    ax.hlines(y, ends[0], ends[1], colors=shade, linewidth=1.1, label="_intervals")
    ax.plot(ends.ravel(), np.tile(y, 2), "|", color=shade, markersize=5)
