"""The result of a fit, for reading in a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mixtura._cli.layout import aligned, paragraph
from mixtura._cli.terminal import printable
from mixtura._model.display import mean_and_spread, to_precision
from mixtura._plots.palette import column_titles, component_name
from mixtura._plots.separation import spreads, telling_columns
from mixtura._report import findings, levels, tables
from mixtura._report.analysis import Analysis
from mixtura._search.criteria import OK
from mixtura._wording import counted

_MOST_COMPONENTS = 20
_MOST_COLUMNS = 8
_MOST_MODELS = 5
_MOST_LEVELS = 20


def lines(analysis: Analysis, files: Sequence[Path]) -> list[str]:
    sections = (
        paragraph(findings.headline(analysis), findings.origin(analysis)),
        _components(analysis),
        _clusters(analysis),
        paragraph(*findings.confidence(analysis), *findings.rows_read(analysis)),
        _best_models(analysis),
        paragraph(*_verdict(analysis), findings.model(analysis), *findings.rivalry(analysis)),
        *map(paragraph, analysis.result.notes),
    )
    return _joined(sections, files)


def levels_lines(by: str, rows: Mapping[str, dict[str, Any]], files: Sequence[Path]) -> list[str]:
    cut = [f"These are the first {_MOST_LEVELS}."] if len(rows) > _MOST_LEVELS else []
    overview = [*aligned(levels.overview(by, rows, _MOST_LEVELS)), *cut]
    return _joined((paragraph(levels.headline(by, rows)), overview), files)


def _joined(sections: Iterable[Iterable[str]], files: Sequence[Path]) -> list[str]:
    sections = *sections, ["Written:", *(f"  {printable(file)}" for file in files)]
    return [line for section in map(list, sections) if section for line in ("", *section)][1:]


def _components(analysis: Analysis) -> Iterator[str]:
    mixture, errors = analysis.mixture, analysis.errors
    shown = analysis.largest(_MOST_COMPONENTS).tolist()
    columns = telling_columns(analysis.scene.core, _MOST_COLUMNS).tolist()
    titles, counts = column_titles(mixture), analysis.survey.assigned_rows

    rows = [["component", "share", "rows", *(titles[j] for j in columns)]]
    for k in shown:
        means, sigma = mixture.means[k, columns], spreads(mixture)[k, columns]
        size = findings.percent(mixture.weights[k]), f"{counts[k]:,}"
        rows.append([component_name(mixture, k), *size, *map(mean_and_spread, means, sigma)])
        if errors:
            share = "{:.1%} to {:.1%}".format(*errors.weights_interval[:, k])
            ends = map(_interval, *errors.means_interval[:, k, columns])
            rows.append([f"  {errors.level:.0%} interval", share, "", *ends])
    if mixture.noise:
        size = findings.percent(mixture.noise.weight), f"{counts[-1]:,}"
        rows.append(["noise", *size, *[""] * len(columns)])

    limits = []
    if len(shown) < analysis.n_used:
        limits.append(f"the {len(shown)} largest components")
    if len(columns) < mixture.n_columns:
        limits.append(f"the {len(columns)} of {mixture.n_columns:,} columns that differ most")
    yield from paragraph(
        f"Mean ± standard deviation{', for ' * bool(limits)}{' and '.join(limits)}:"
    )
    yield from aligned(rows)


def _clusters(analysis: Analysis) -> list[str]:
    if not analysis.clusters:
        return []
    lines = [[cell.text for cell in line] for line in tables.clusters(analysis)]
    return ["Merged into clusters:", *aligned(lines[: 1 + _MOST_COMPONENTS])]


def _interval(low: float, high: float) -> str:
    return f"{to_precision(low, high - low)} to {to_precision(high, high - low)}"


def _best_models(analysis: Analysis) -> Iterable[str]:
    if not analysis.search:
        return []
    name = analysis.search.criterion
    distinct: dict[object, dict[str, Any]] = {}
    for row in analysis.ranking:
        if row["status"] == OK:  # With one component, most families are the same model.
            same = row["n_components"], row["n_parameters"], round(row["log_likelihood"], 4)
            distinct.setdefault(same, row)
    best = [*distinct.values()][:_MOST_MODELS]
    header = ["family", "K", "log-likelihood", "parameters", name.upper(), "behind"]
    rows = [
        [
            row["covariance_type"],
            f"{row['n_components']}",
            f"{row['log_likelihood']:,.2f}",
            f"{row['n_parameters']:,}",
            f"{row[name]:,.2f}",
            "chosen" if row is best[0] else f"{row[name] - best[0][name]:z,.2f}",
        ]
        for row in best
    ]
    return ["The best models:", *aligned([header, *rows])]


def _verdict(analysis: Analysis) -> list[str]:
    """Why the winner won."""
    if not analysis.search:
        return []
    name, statuses = analysis.search.criterion, analysis.search.statuses.values()
    reason = f"The winner has the lowest {name.upper()}, which weighs fit against parameters."
    if n_excluded := sum(status != OK for status in statuses):
        return [reason, f"The report says what excludes {counted(n_excluded, 'other model')}."]
    return [reason]
