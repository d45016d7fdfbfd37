"""The result of a fit, for reading in a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mixtura._cli.layout import aligned, paragraph
from mixtura._cli.terminal import printable
from mixtura._plots.palette import column_titles, component_name
from mixtura._report import doubts, findings, levels, profiles, relations, tables
from mixtura._report.analysis import Analysis
from mixtura._search.criteria import OK
from mixtura._wording import counted, listed, percent

_MOST_COMPONENTS = 20
_MOST_COLUMNS = 8
_MOST_MODELS = 5
_MOST_LEVELS = 20


def lines(analysis: Analysis, files: Sequence[Path]) -> list[str]:
    sections = (
        paragraph(findings.headline(analysis)),
        paragraph(*doubts.shape_details(analysis), findings.origin(analysis)),
        _types(analysis),
        _components(analysis),
        _clusters(analysis),
        paragraph(*findings.confidence(analysis), *findings.rows_read(analysis)),
        paragraph(*relations.sentences(analysis)),
        _best_models(analysis),
        paragraph(*_verdict(analysis), findings.model(analysis), *findings.rivalry(analysis)),
        *map(paragraph, analysis.result.notes),
    )
    return _joined(sections, files)


def levels_lines(
    by: str,
    rows: Mapping[str, dict[str, Any]],
    details: Mapping[str, levels.Detail],
    files: Sequence[Path],
) -> list[str]:
    cut = [f"These are the first {_MOST_LEVELS}."] if len(rows) > _MOST_LEVELS else []
    overview = [*aligned(levels.overview(by, rows, _MOST_LEVELS)), *cut]
    found = (
        paragraph(f"{name}:", *own.sentences)
        for name, own in [*details.items()][:_MOST_LEVELS]
        if own.sentences
    )
    return _joined((paragraph(levels.headline(by, rows)), overview, *found), files)


def _joined(sections: Iterable[Iterable[str]], files: Sequence[Path]) -> list[str]:
    sections = *sections, ["Written:", *(f"  {printable(file)}" for file in files)]
    return [line for section in map(list, sections) if section for line in ("", *section)][1:]


def _components(analysis: Analysis) -> Iterator[str]:
    mixture, errors, counts = analysis.mixture, analysis.errors, analysis.survey.assigned_rows
    shown = analysis.largest(_MOST_COMPONENTS).tolist()
    columns = analysis.scene.table_columns(_MOST_COLUMNS)
    figures = profiles.lines(analysis, columns)

    rows = [["component", "share", "rows", *(own.title for own in figures)]]
    for k in shown:
        size = percent(mixture.weights[k]), f"{counts[k]:,}"
        rows.append([component_name(mixture, k), *size, *(own.texts[k] for own in figures)])
        if errors:
            share = "{:.1%} to {:.1%}".format(*errors.weights_interval[:, k])
            ends = (own.intervals[k] for own in figures)
            rows.append([f"  {errors.level:.0%} interval", share, "", *ends])
    if mixture.noise:
        size = percent(mixture.noise.weight), f"{counts[-1]:,}"
        rows.append(["noise", *size, *[""] * len(figures)])
    if (
        analysis.scene.typed
    ):  # Its figures have long titles, which are easier to read down the side.
        rows = [list(line) for line in zip(*rows, strict=True)]

    limits = []
    if len(shown) < analysis.n_used:
        limits.append(f"the {len(shown)} largest components")
    if len(columns) < mixture.n_columns:
        limits.append(f"the {len(columns)} of {mixture.n_columns:,} columns that differ most")
    legend = profiles.legend(analysis)
    yield from paragraph(f"{legend}{', for ' * bool(limits)}{' and '.join(limits)}:")
    yield from aligned(rows)


def _types(analysis: Analysis) -> list[str]:
    if not (variables := analysis.result.specification.variables):
        return []
    columns = dict[str, list[str]]()
    for title, variable in zip(column_titles(analysis.mixture), variables, strict=True):
        columns.setdefault(variable.type, []).append(title)
    kinds = (f"{kind} for {listed(titles, 8)}" for kind, titles in columns.items())
    return paragraph(f"The types are {'; '.join(kinds)}.", *findings.sharing(analysis))


def _clusters(analysis: Analysis) -> list[str]:
    if not analysis.clusters:
        return []
    lines = [[cell.text for cell in line] for line in tables.clusters(analysis)]
    return ["Merged into clusters:", *aligned(lines[: 1 + _MOST_COMPONENTS])]


def _best_models(analysis: Analysis) -> Iterable[str]:
    if not analysis.search:
        return []
    name = analysis.search.key
    distinct: dict[object, dict[str, Any]] = {}
    for row in analysis.ranking:
        if row["status"] == OK:  # With one component, most families are the same model.
            same = row["n_components"], row["n_parameters"], round(row["log_likelihood"], 4)
            distinct.setdefault(same, row)
    best = [*distinct.values()][:_MOST_MODELS]
    header = ["family", "K", "log-likelihood", "parameters", analysis.search.title, "behind"]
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
    """Return the sentences on why the winner won."""
    if not analysis.search:
        return []
    name, statuses = analysis.search.title, analysis.search.statuses.values()
    reason = f"The winner has the lowest {name}, which weighs fit against parameters."
    if n_excluded := sum(status != OK for status in statuses):
        return [reason, f"The report says what excludes {counted(n_excluded, 'other model')}."]
    return [reason]
