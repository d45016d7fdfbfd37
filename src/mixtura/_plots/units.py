"""Fitted lines over the rows, mean trajectories over people, and states along series."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mixtura._arrays import Floats, Integers
from mixtura._model.mixture import Mixture, variables_of
from mixtura._model.regression import RegressionMixture, Visits
from mixtura._parts.regression import BINARY, mean_of
from mixtura._plots.canvas import add_legend, fitted, literal, name_axes, tidy
from mixtura._plots.marks import ROWS
from mixtura._plots.palette import INK, colour, column_titles

MOST_PREDICTORS = 4
MOST_PEOPLE = 120
MOST_STEPS = 2_000
MOST_SERIES = 300

_MOST_POINTS = 3_000


def draw_lines(
    figure: Figure, model: RegressionMixture, visits: Visits, labels: Integers, response: str
) -> None:
    """Draw the response against each predictor. The other predictors follow it, as in the rows."""
    rng, K = np.random.default_rng(0), len(model.weights)
    rows = rng.permutation(np.flatnonzero(visits.is_complete & ~np.isnan(visits.y)))[:_MOST_POINTS]
    X, y, z = visits.X[rows], visits.y[rows], labels[visits.units.of_rows[rows]]
    eta = np.linalg.solve(model.design.to_own_units, model.coefficients.T).T @ model.design.terms(X)
    y = y + (model.response == BINARY) * rng.uniform(-0.04, 0.04, len(y))
    across = min(n := min(X.shape[1], MOST_PREDICTORS), 2)
    for j, column in enumerate(visits.schema.columns[:n]):
        ax, x = figure.add_subplot(math.ceil(n / across), across, j + 1), X[:, j]
        tidy(ax)
        if column.levels:
            grid = np.unique(x)
            lines = np.array([eta[:, x == level].mean(axis=1) for level in grid]).T
            names = [fitted(str(column.levels[int(own)]), 60 // len(grid), 2) for own in grid]
            ax.set_xticks(grid, names, **literal(*names))
            x = x + rng.uniform(-0.2, 0.2, len(x))
        else:
            grid, degree = np.linspace(x.min(), x.max(), 80), min(3, len(np.unique(x)) - 1)
            lines = np.array([np.polynomial.Polynomial.fit(x, own, degree)(grid) for own in eta])
        _points(ax, x, y, z)
        ax.set_ylim(ax.get_ylim())  # A line may leave the rows far behind.
        for k, line in enumerate(mean_of(model.response, lines)):
            ax.plot(grid, line, "o-" if column.levels else "-", color=colour(k), linewidth=2)
        name_axes(ax, [str(column.name), response])
    _key(figure, K, "group")


def draw_trajectories(
    figure: Figure,
    model: RegressionMixture,
    visits: Visits,
    labels: Integers,
    response: str,
    are_dates: bool,
) -> None:
    ax, seen = figure.add_subplot(), visits.is_complete & ~np.isnan(visits.y)
    t, y, unit = visits.X[seen, 0], visits.y[seen], visits.units.of_rows[seen]
    people = np.random.default_rng(0).permutation(np.unique(unit))[:MOST_PEOPLE]
    paths = [np.column_stack([t[unit == own], y[unit == own]]) for own in people]
    shades = [*map(colour, labels[people].tolist())]
    paths = [own[own[:, 0].argsort()] for own in paths]
    ax.add_collection(LineCollection(paths, colors=shades, linewidths=0.6, alpha=0.3, label=ROWS))
    grid = np.linspace(t.min(), t.max(), 80)
    for k, curve in enumerate(model.means(grid[:, None]).T):
        ax.plot(grid, curve, color="white", linewidth=4.5)
        ax.plot(grid, curve, color=colour(k), linewidth=2.5)
    tidy(ax, 6)
    if are_dates:
        _show_dates(ax)
    name_axes(ax, [str(visits.schema.columns[0].name), response])
    _key(figure, len(model.weights), "group")


def draw_series(
    figure: Figure,
    mixture: Mixture,
    columns: Sequence[int],
    t: Any,
    X: Floats,
    z: Integers,
    title: str,
) -> None:
    """Draw some columns of one series in time order, with the mean of each row's state."""
    for place, j in enumerate(columns):
        ax = figure.add_subplot(len(columns), 1, place + 1)
        ax.plot(t, X[:, j], color=INK, linewidth=0.4, alpha=0.4, label=ROWS)
        _points(ax, t, X[:, j], z)
        ax.plot(t, mixture.means[z, j], drawstyle="steps-mid", color=INK, linewidth=1)
        tidy(ax)
        if t.dtype.kind == "M":
            _show_dates(ax)
        name_axes(ax, [title * (place == len(columns) - 1), column_titles(mixture)[j]], 20)
    _key(figure, mixture.n_components, "state")


def measured(mixture: Mixture) -> list[int]:
    """Return the columns that can be drawn along a series."""
    return [j for j, own in enumerate(variables_of(mixture)) if not own.levels]


def draw_paths(figure: Figure, paths: Floats, K: int, word: str) -> None:
    """Draw a line of coloured steps for each unit. NaN is a step without a row."""
    ax, (n, T) = figure.add_subplot(), paths.shape
    paths = paths[np.lexsort(np.nan_to_num(paths, nan=K).T[::-1])]
    shades = ListedColormap([*map(colour, range(K))])
    extent = (0.5, T + 0.5, n, 0)
    ax.imshow(
        paths,
        shades,
        vmin=-0.5,
        vmax=K - 0.5,
        aspect="auto",
        interpolation="nearest",
        extent=extent,
    )
    tidy(ax)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    ax.set(xlabel="step", ylabel=word, yticks=[])
    _key(figure, K, "state")


def draw_transitions(figure: Figure, transitions: Floats) -> None:
    ax, K = figure.add_subplot(), len(transitions)
    ax.pcolormesh(*2 * [np.arange(K)], transitions, cmap="Blues", vmin=0, vmax=1, ec="white")
    for (j, k), p in np.ndenumerate(transitions):
        ax.text(k, j, f"{p:.0%}", ha="center", va="center", color="white" if p > 0.55 else INK)
    ax.set(xticks=range(K), yticks=range(K), xlabel="to state", ylabel="from state")
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def _points(ax: Axes, x: Any, y: Floats, z: Integers) -> None:
    area = np.clip(300 / math.sqrt(len(x)), 4, 18)
    ax.scatter(x, y, area, [*map(colour, z.tolist())], alpha=0.65, linewidths=0, label=ROWS)


def _show_dates(ax: Axes) -> None:
    ax.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=8))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def _key(figure: Figure, K: int, title: str) -> None:
    if K > 1:
        handles = [Line2D([], [], color=colour(k), marker="o", linestyle="") for k in range(K)]
        add_legend(figure, handles, [*map(str, range(K))], title)
