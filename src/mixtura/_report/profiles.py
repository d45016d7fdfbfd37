"""Each component's columns in the terms of their types, as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._model.display import mean_and_spread, to_precision
from mixtura._plots.palette import column_titles
from mixtura._plots.separation import spreads
from mixtura._report.analysis import Analysis
from mixtura._wording import percent

if TYPE_CHECKING:
    from mixtura._plots.features import Feature

_MOST_LEVELS = 12  # Of a column with more, the commonest are shown.
_NONE = 1e-5  # A share or a mean count below this stands for no rows at all.


class Line(NamedTuple):
    """One figure, for each of the K components."""

    title: str
    texts: list[str]
    intervals: list[str]  # Empty strings without a bootstrap.
    is_constant: bool = False


def lines(analysis: Analysis, columns: Integers) -> list[Line]:
    if not (typed := analysis.scene.typed):
        means, sigma = analysis.mixture.means.T, spreads(analysis.mixture).T
        return [_mean_line(analysis, j, means[j], sigma[j]) for j in columns.tolist()]
    features = {feature.column: feature for feature in typed.features}
    return [line for j in columns.tolist() for line in _typed_lines(analysis, features[j])]


def legend(analysis: Analysis) -> str:
    """What the figures are."""
    if not (typed := analysis.scene.typed):
        return "Mean ± standard deviation"
    statistics = {own.statistic for f in typed.features for own in f.marginal.summaries()}
    has_many = any(len(feature.level_names) > _MOST_LEVELS for feature in typed.features)
    kinds = {
        "mean": "mean ± standard deviation",
        "lower quartile": "median (quartiles)",
        "median of the rest": "share of zeros and median of the rest",
        "share at the floor": "median and shares at the limits",
        "share at the ceiling": "median and shares at the limits",
        "share": "share of each category" + f" (at most {_MOST_LEVELS} of a column)" * has_many,
    }
    return ", or ".join(
        dict.fromkeys(kinds[name] for name in kinds if name in statistics)
    ).capitalize()


def _mean_line(analysis: Analysis, j: int, means: Floats, sigma: Floats) -> Line:
    mixture, errors = analysis.mixture, analysis.errors
    title, K = column_titles(mixture)[j], mixture.n_components
    if j in analysis.constants:
        return Line(title, [f"always {analysis.constants[j]:,.7g}"] * K, [""] * K, True)
    ends = [""] * K if errors is None else [*map(_interval, *errors.means_interval[..., j], sigma)]
    return Line(title, [*map(mean_and_spread, means, sigma)], ends)


def _typed_lines(analysis: Analysis, feature: "Feature") -> Iterator[Line]:
    summaries, K = feature.marginal.summaries(), analysis.mixture.n_components
    figures = {own.statistic: own.values for own in summaries}
    if feature.marginal.variable.type == "count":  # Or a mean of 1e-12 would be spelled out.
        figures = {name: np.where(figures["mean"] < _NONE, 0, own) for name, own in figures.items()}
    if "mean" in figures:
        yield _mean_line(analysis, feature.column, figures["mean"], figures["standard deviation"])
        return
    if len(levels := feature.level_names) == 2:
        summaries = summaries[1:]
    elif len(levels) > _MOST_LEVELS:
        commonest = np.argsort([-analysis.mixture.weights @ own.values for own in summaries])
        summaries = [summaries[c] for c in sorted(commonest[:_MOST_LEVELS])]
    for statistic, level, values in (own for own in summaries if "quartile" not in own.statistic):
        ends = analysis.summary_intervals.get((feature.column, statistic, level))
        if statistic.startswith("share"):
            texts = [percent(round(share, 4)) for share in values]
            intervals = [] if ends is None else [*map("{:.1%} to {:.1%}".format, *ends)]
        else:
            quartiles = [values for name, values in figures.items() if "quartile" in name]
            sizes = quartiles[1] - quartiles[0] if quartiles else np.abs(values)
            scales = sizes if feature.shift is None else [None] * K
            texts = [*map(_median, scales, values, *quartiles)]
            intervals = [] if ends is None else [*map(_interval, *ends, sizes)]
        if statistic == "median of the rest":
            has_rest = figures["share of zeros"] < 1 - _NONE
            texts = np.where(has_rest, texts, "–").tolist()
            intervals = np.where(has_rest, intervals or "", "").tolist()
        title = f"{feature.name}, {statistic}" if level is None else f"{feature.name} = {level}"
        yield Line(title, texts, intervals or [""] * K)


def _median(size: float | None, median: float, *quartiles: float) -> str:
    """Without a size, each has its own digits."""
    middle, *others = (to_precision(value, size or abs(value)) for value in (median, *quartiles))
    return f"{middle} ({' to '.join(others)})" if others else middle


def _interval(low: float, high: float, spread: float) -> str:
    scale = min(spread, max(10 * (high - low), spread / 100))
    return f"{to_precision(low, scale)} to {to_precision(high, scale)}"
