"""How the groups relate to other columns: odds ratios for covariates, and means of outcomes."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from mixtura._arrays import Integers
from mixtura._plots.canvas import add_legend, name_axes, name_rows, new_figure, one_panel, tidy
from mixtura._plots.palette import MUTED, colour

if TYPE_CHECKING:
    from mixtura._inference.covariates import CovariateEffects
    from mixtura._inference.outcomes import OutcomeMeans

MOST_TERMS = 30
MOST_OUTCOMES = 24

_MOST_GROUPS = 20
_FARTHEST = 100.0  # An odds ratio beyond this, either way, is drawn at the edge.


def plot_covariates(effects: "CovariateEffects", *, ax: Axes | None = None) -> Figure:
    """Return a figure of the odds ratios with their intervals, for the first 30 terms.

    Parameters
    ----------
    effects : from `relate_covariates`.
    ax : the axes to draw in. By default, those of a new figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import GaussianMixture, relate_covariates, plot_covariates
    >>> X = load_iris().data
    >>> model = GaussianMixture(2, random_state=0).fit(X[:, 2:])
    >>> figure = plot_covariates(relate_covariates(model, X[:, 2:], X[:, :2]))
    """
    if not hasattr(effects, "odds_ratios"):
        raise TypeError("plot_covariates takes the result of relate_covariates.")
    figure, ax = one_panel(ax, (6.4, max(covariates_height(effects), 3.0)))
    draw_covariates(ax, effects)
    return figure


def plot_outcomes(outcomes: "OutcomeMeans", *, figure: Figure | None = None) -> Figure:
    """Return a figure of the groups' means with their intervals, for the first 24 outcomes.

    Parameters
    ----------
    outcomes : from `relate_outcomes`.
    figure : an empty figure to draw in. By default, a new one.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import GaussianMixture, relate_outcomes, plot_outcomes
    >>> X = load_iris().data
    >>> model = GaussianMixture(2, random_state=0).fit(X[:, 2:])
    >>> figure = plot_outcomes(relate_outcomes(model, X[:, 2:], X[:, :2]))
    """
    if not hasattr(outcomes, "means_interval") or not hasattr(outcomes, "names"):
        raise TypeError("plot_outcomes takes the result of relate_outcomes.")
    n = min(len(outcomes.names), MOST_OUTCOMES)
    down = math.ceil(n / (across := min(n, 3)))
    figure = new_figure((3.0 * across, outcome_height(outcomes) * down), figure)
    for j in range(n):
        draw_outcome(figure.add_subplot(down, across, j + 1), outcomes, j)
    return figure


def covariates_height(effects: "CovariateEffects") -> float:
    """In inches."""
    n_terms = min(len(effects.names) - 1, MOST_TERMS)
    return float(np.clip(0.8 + n_terms * (0.2 + 0.12 * len(_compared(effects))), 1.5, 9.0))


def outcome_height(outcomes: "OutcomeMeans") -> float:
    return 1.0 + 0.2 * min(len(outcomes.means), _MOST_GROUPS)


def draw_covariates(ax: Axes, effects: "CovariateEffects") -> None:
    terms, compared = np.s_[1 : 1 + MOST_TERMS], _compared(effects).tolist()
    ratios = effects.odds_ratios[:, terms].clip(1 / _FARTHEST, _FARTHEST)
    ends = effects.odds_ratios_interval[..., terms].clip(1 / _FARTHEST, _FARTHEST)
    for place, k in enumerate(compared):
        y = np.arange(ratios.shape[1]) + 0.7 * (place - (len(compared) - 1) / 2) / len(compared)
        ax.hlines(y, ends[0, k], ends[1, k], colors=colour(k), linewidth=1.4)
        ax.plot(ratios[k], y, "o", color=colour(k), markersize=4.5)
    ax.axvline(1, color=MUTED, linewidth=0.7, zorder=0)
    tidy(ax)
    ax.set_xscale("log")
    ax.set_xlim(
        low := np.nanmin(ends, initial=0.9) / 1.05, high := np.nanmax(ends, initial=1.1) * 1.05
    )
    step = next(step for step in (1.1, 1.25, 1.5, 2, 10) if high / low < step**6.5)
    ticks = [x for power in range(-6, 7) if low <= (x := float(f"{step**power:.2g}")) <= high]
    ax.set_xticks(ticks, [f"{x:g}" for x in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    name_axes(ax, [f"odds ratio against group {effects.naming.title(effects.reference)}"], room=60)
    name_rows(ax, effects.names[terms])
    handles = [Line2D([], [], color=colour(k), marker="o", linestyle="") for k in compared]
    add_legend(ax, handles, [*map(effects.naming.title, compared)], "group")


def draw_outcome(ax: Axes, outcomes: "OutcomeMeans", j: int) -> None:
    shown = np.flatnonzero(~np.isnan(outcomes.means).all(axis=1))[:_MOST_GROUPS]
    y, colours = np.arange(len(shown)), [*map(colour, shown)]
    low, high = outcomes.means_interval[:, shown, j]
    ax.hlines(y, low, high, colors=colours, linewidth=1.4)
    ax.scatter(outcomes.means[shown, j], y, s=22, c=colours, zorder=3)
    tidy(ax, 4)
    name_rows(ax, [*map(outcomes.naming.title, shown)])
    name_axes(ax, [outcomes.names[j], "group"], room=30, lines=2)


def _compared(effects: "CovariateEffects") -> Integers:
    known = ~np.isnan(effects.coefficients[:, 0])
    return np.setdiff1d(np.flatnonzero(known), effects.reference)[:_MOST_GROUPS]
