"""Why this model: the criteria of a search, the climb of EM, and the entropy of merging."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from mixtura._covariance.families import NO_COVARIANCE
from mixtura._fit.result import result_of
from mixtura._plots.canvas import add_legend, one_panel, tidy
from mixtura._plots.palette import FAINT, INK, MUTED
from mixtura._search.criteria import OK

if TYPE_CHECKING:
    from mixtura._inference.merging import MergedClusters

# Colour stands for groups throughout, so families differ by marker and dash.
_LEADERS = (("o", "-"), ("s", "--"), ("^", "-."), ("D", ":"))
_EXCLUDED: dict[str, Any] = {"marker": "x", "color": "#b3261e", "markersize": 5, "linestyle": ""}
_CHOSEN: dict[str, Any] = {"marker": "o", "ms": 13, "mfc": "none", "color": INK, "linestyle": ""}


def plot_criteria(search: Any, *, ax: Axes | None = None) -> Figure:
    """Return a figure of each model's criterion, less the chosen model's. Lower is better.

    The four best families are named, and excluded fits are crosses. The scale is linear near the
    chosen model and logarithmic far from it.

    Parameters
    ----------
    search : a fitted `GaussianMixtureSearch` or `MixtureModel`.
    ax : the axes to draw in. By default, those of a new figure.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixtureSearch, plot_criteria
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> search = GaussianMixtureSearch(range(1, 4), ["full", "tied"], random_state=0).fit(X)
    >>> figure = plot_criteria(search)
    """
    if not (result := result_of(search)) or not (selection := result.selection):
        raise TypeError("plot_criteria takes a fitted GaussianMixtureSearch or MixtureModel.")
    figure, ax = one_panel(ax, (6.4, 4.2))
    results, ranking = selection.columns(), selection.ranking()
    sizes, allowed = results["n_components"], results["status"] == OK
    excess = results[selection.key] - ranking[0][selection.key]

    key: dict[str, Line2D] = {}
    for place, family in enumerate(dict.fromkeys(row["covariance_type"] for row in ranking)):
        own = np.flatnonzero(results["covariance_type"] == family)
        own = own[np.argsort(sizes[own])]
        curve = sizes[own], np.where(allowed, excess, np.nan)[own]
        if place < len(_LEADERS):
            (shape, dash), shade = _LEADERS[place], MUTED if place else INK
            style: dict[str, Any] = {"marker": shape, "ls": dash, "c": shade, "ms": 4}
            (key[family],) = ax.plot(*curve, lw=1 if place else 1.8, zorder=9 - place, **style)
        else:
            (key["others"],) = ax.plot(*curve, marker=".", color=FAINT, linewidth=1)
    if (~allowed & ~np.isnan(excess)).any():
        (key["excluded"],) = ax.plot(sizes[~allowed], excess[~allowed], **_EXCLUDED)
    (key["chosen"],) = ax.plot(ranking[0]["n_components"], 0, **_CHOSEN)

    _count_along(ax, "number of components, K")
    ax.set_yscale("symlog", linthresh=10)
    ax.set_ylim(min(2 * np.nanmin(excess), -2), max(1.5 * np.nanmax(excess), 12))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.yaxis.set_minor_locator(NullLocator())
    ax.set_ylabel(f"{selection.title} above the chosen model")
    has_families = key.pop(NO_COVARIANCE, None) is None
    add_legend(ax, list(key.values()), list(key), "family" * has_families)
    return figure


def plot_convergence(fit: Any, *, ax: Axes | None = None) -> Figure:
    """Return a figure of the objective at each iteration of EM.

    Parameters
    ----------
    fit : a fitted estimator, or the steps from `em_steps`.
    ax : the axes to draw in. By default, those of a new figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import em_steps, plot_convergence
    >>> X = load_iris().data
    >>> figure = plot_convergence(em_steps(X, 3, random_state=0))
    """
    if not (result := result_of(fit)) and not isinstance(fit, Iterable):
        raise TypeError("plot_convergence takes a fitted estimator of mixtura's, or EM's steps.")
    trace = result.trace.tolist() if result else [step.log_likelihood for step in fit]
    if not trace:
        raise ValueError("There are no steps to show; pass a fresh em_steps(X, start).")
    figure, ax = one_panel(ax, (5.6, 3.4))
    draw_trace(ax, trace, "lower bound" if result and result.is_bayesian else "log-likelihood")
    return figure


def draw_trace(ax: Axes, trace: Sequence[float], objective: str) -> None:
    ax.plot(trace, color=INK, linewidth=1.2, marker="o" if len(trace) <= 60 else "", markersize=3)
    _count_along(ax, "iteration")
    low, high = ax.get_ylim()
    if high - low < 4:  # Changes this small mean nothing, and should look flat.
        ax.set_ylim((low + high) / 2 - 2, (low + high) / 2 + 2)
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.set_ylabel(objective)


def plot_entropy(levels: "MergedClusters", *, ax: Axes | None = None) -> Figure:
    """Return a figure of the entropy at each number of clusters, with the suggested number.

    It falls steeply while overlapping components merge, and levels off at separate clusters.

    Parameters
    ----------
    levels : from `merge_components`.
    ax : the axes to draw in. By default, those of a new figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import GaussianMixture, merge_components, plot_entropy
    >>> X = load_iris().data
    >>> model = GaussianMixture(3, random_state=0).fit(X)
    >>> figure = plot_entropy(merge_components(model.mixture_, X))
    """
    if not hasattr(levels, "suggested_n_clusters"):
        raise TypeError("plot_entropy takes the result of merge_components.")
    figure, ax = one_panel(ax, (5.6, 3.4))
    sizes, entropies = zip(*((level.n_clusters, level.entropy) for level in levels), strict=True)
    ax.plot(sizes, entropies, color=INK, linewidth=1.2, marker="o", markersize=4)
    best = levels.at(levels.suggested_n_clusters)
    ax.plot(best.n_clusters, best.entropy, **_CHOSEN)
    above: dict[str, Any] = {"xytext": (0, 11), "textcoords": "offset points", "ha": "center"}
    ax.annotate("suggested", (best.n_clusters, best.entropy), **above)
    _count_along(ax, "number of clusters")
    ax.margins(0.12, 0.16)
    if max(entropies) < 1:  # Less than one row in doubt, which should look flat.
        ax.set_ylim(-0.16, 1.16)
    ax.set_ylabel("entropy")
    return figure


def _count_along(ax: Axes, title: str) -> None:
    tidy(ax)
    ax.xaxis.set_major_locator(MaxNLocator(9, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set_xlabel(title)
