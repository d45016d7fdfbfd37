"""Each group's columns in the terms of their types, as text."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._model.display import legend_of, mean_and_spread
from mixtura._model.mixture import emissions_of
from mixtura._plots.features import PlotFeature
from mixtura._plots.palette import column_titles
from mixtura._report.analysis import Analysis
from mixtura._types.axes import LogAxis
from mixtura._wording import counted, percent, to_precision

MOST_COLUMNS = 100

_BOUNDARY = "†"
_MOST_LEVELS = 12  # Of a column with more, the commonest are shown.


class Line(NamedTuple):
    """One figure, for each of the groups."""

    title: str
    texts: list[str]
    intervals: list[str]  # An empty string where there is none.
    is_constant: bool = False


def lines(analysis: Analysis, columns: Integers) -> list[Line]:
    features = {feature.column: feature for feature in analysis.scene.features}
    return [line for j in columns.tolist() for line in _lines(analysis, features[j])]


def share_intervals(analysis: Analysis) -> list[str]:
    """Return the interval of each state's share, or an empty string where it has none."""
    if analysis.intervals is None or analysis.n_states == 1:
        return [""] * len(analysis.shares)
    return [*map(_share_interval, *analysis.intervals.shares), ""]


def on_intervals(analysis: Analysis) -> str:
    """Return the sentences that explain the intervals, or say why there are none."""
    if (errors := analysis.errors) is None or (found := analysis.intervals) is None:
        return analysis.sandwich.excuse
    source = f", from {counted(errors.n_boot, 'bootstrap resample')}" * bool(errors.n_boot)
    said = [f"Beneath is the {100 * errors.level:g}% interval of each figure{source}."]
    if analysis.design and (analysis.design.strata is not None or analysis.design.psu is not None):
        said.append("All intervals and tests allow for the survey's design.")
    shown = (line.intervals for line in lines(analysis, analysis.scene.table_columns(MOST_COLUMNS)))
    texts = [own[k] for own in shown for k in analysis.scene.used]
    if any(text.endswith(_BOUNDARY) for text in texts):
        said.append(
            f"{_BOUNDARY} marks a figure at its limit, such as 0%, where an interval is rough."
        )
    if analysis.result.is_joined and not (all(texts) and np.isfinite(found.shares).all()):
        said.append("Where a group has none, the technical details give those of its parts.")
    return " ".join([*said, *errors.notes])


def legend(analysis: Analysis) -> str:
    """Return the words that say what the figures are."""
    marginals = emissions_of(analysis.model).marginals
    has_many = any(len(own.variable.levels) > _MOST_LEVELS for own in marginals)
    limit = f" (at most {_MOST_LEVELS} levels of a column)" * has_many
    return legend_of(marginals).capitalize() + limit


def _mean_line(analysis: Analysis, j: int, means: Floats, sigma: Floats) -> Line:
    title, K = column_titles(analysis.model)[j], len(means)
    if j in analysis.constants:
        return Line(title, [f"always {analysis.constants[j]:,.7g}"] * K, [""] * K, True)
    intervals = [""] * K
    if found := analysis.intervals:
        intervals = [*map(_interval, *found.means[..., j], sigma)]
        intervals = _marked(intervals, found.on_boundary[j, "mean", None])
    return Line(title, [*map(mean_and_spread, means, sigma)], intervals)


def _lines(analysis: Analysis, feature: PlotFeature) -> Iterator[Line]:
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
        found, figure = analysis.intervals, (feature.column, statistic, level)
        ends = found.summaries[figure] if found else None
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
        yield Line(
            title, texts, _marked(intervals, found.on_boundary[figure]) if found else [""] * K
        )


def _marked(intervals: list[str], on_boundary: Flags) -> list[str]:
    pairs = zip(intervals, on_boundary, strict=True)
    return [f"{text} {_BOUNDARY}".lstrip() if is_marked else text for text, is_marked in pairs]


def _median(size: float | None, median: float, *quartiles: float) -> str:
    """Spell a median with any quartiles. Without a size, each has its own digits."""
    if np.isnan(median):
        return "–"
    middle, *others = (to_precision(value, size or abs(value)) for value in (median, *quartiles))
    return f"{middle} ({' to '.join(others)})" if others else middle


def _interval(low: float, high: float, spread: float) -> str:
    if np.isnan([low, high, spread]).any() or low == high:
        return ""
    if np.isinf([low, high]).any():
        return "not bounded"
    scale = min(spread, max(10 * (high - low), spread / 100))
    return f"{to_precision(low, scale)} to {to_precision(high, scale)}"


def _share_interval(low: float, high: float) -> str:
    return "" if np.isnan(low) else f"{low:.1%} to {high:.1%}"
