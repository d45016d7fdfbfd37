"""Each group's columns in the terms of their types, as text."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._model.display import legend_of, mean_and_spread
from mixtura._model.mixture import emissions_of
from mixtura._plots.features import Feature
from mixtura._plots.palette import column_titles
from mixtura._report.analysis import Analysis
from mixtura._types.axes import LogAxis
from mixtura._wording import percent, to_precision

_MOST_LEVELS = 12  # Of a column with more, the commonest are shown.


class Line(NamedTuple):
    """One figure, for each of the groups."""

    title: str
    texts: list[str]
    intervals: list[str]  # Empty strings without a bootstrap.
    is_constant: bool = False


def lines(analysis: Analysis, columns: Integers) -> list[Line]:
    features = {feature.column: feature for feature in analysis.scene.features}
    return [line for j in columns.tolist() for line in _lines(analysis, features[j])]


def share_intervals(analysis: Analysis) -> list[str]:
    """Return the interval of each state's share, or an empty string where it has none."""
    if analysis.errors is None:
        return [""] * len(analysis.shares)
    ends = analysis.scene.grouping.unjoined(analysis.errors.weights_interval)
    return [*map(_share_interval, *ends), ""]


def legend(analysis: Analysis) -> str:
    """Return the words that say what the figures are."""
    marginals = emissions_of(analysis.model).marginals
    has_many = any(len(own.variable.levels) > _MOST_LEVELS for own in marginals)
    limit = f" (at most {_MOST_LEVELS} levels of a column)" * has_many
    return legend_of(marginals).capitalize() + limit


def _mean_line(analysis: Analysis, j: int, means: Floats, sigma: Floats) -> Line:
    title, K, errors = column_titles(analysis.model)[j], len(means), analysis.errors
    if j in analysis.constants:
        return Line(title, [f"always {analysis.constants[j]:,.7g}"] * K, [""] * K, True)
    intervals = [""] * K
    if errors:
        ends = analysis.scene.grouping.unjoined(errors.means_interval[..., j])
        intervals = [*map(_interval, *ends, sigma)]
    return Line(title, [*map(mean_and_spread, means, sigma)], intervals)


def _lines(analysis: Analysis, feature: Feature) -> Iterator[Line]:
    summaries, shares = feature.summaries(), analysis.scene.mixture.weights
    K = len(shares)
    figures = {own.statistic: own.values for own in summaries}
    if "mean" in figures:
        yield _mean_line(analysis, feature.column, figures["mean"], figures["standard deviation"])
        return
    if len(levels := feature.variable.levels) == 2:
        summaries = summaries[1:]
    elif len(levels) > _MOST_LEVELS:
        commonest = np.argsort([-shares @ own.values for own in summaries])
        summaries = [summaries[c] for c in sorted(commonest[:_MOST_LEVELS])]
    for statistic, level, values in (own for own in summaries if "quartile" not in own.statistic):
        ends = analysis.summary_intervals.get((feature.column, statistic, level))
        ends = None if ends is None else feature.grouping.unjoined(ends)
        if statistic.startswith("share"):
            texts = [percent(round(share, 4)) for share in values]
            intervals = [] if ends is None else [*map(_share_interval, *ends)]
        else:
            quartiles = [values for name, values in figures.items() if "quartile" in name]
            sizes = quartiles[1] - quartiles[0] if quartiles else np.abs(values)
            scales = [None] * K if isinstance(feature.axis, LogAxis) else sizes
            texts = [*map(_median, scales, values, *quartiles)]
            intervals = [] if ends is None else [*map(_interval, *ends, sizes)]
        title = f"{feature.name}, {statistic}" if level is None else f"{feature.name} = {level}"
        yield Line(title, texts, intervals or [""] * K)


def _median(size: float | None, median: float, *quartiles: float) -> str:
    """Spell a median with any quartiles. Without a size, each has its own digits."""
    if np.isnan(median):
        return "–"
    middle, *others = (to_precision(value, size or abs(value)) for value in (median, *quartiles))
    return f"{middle} ({' to '.join(others)})" if others else middle


def _interval(low: float, high: float, spread: float) -> str:
    if np.isnan([low, high, spread]).any():
        return ""
    scale = min(spread, max(10 * (high - low), spread / 100))
    return f"{to_precision(low, scale)} to {to_precision(high, scale)}"


def _share_interval(low: float, high: float) -> str:
    return "" if np.isnan(low) else f"{low:.1%} to {high:.1%}"
