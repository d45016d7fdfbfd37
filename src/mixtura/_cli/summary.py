"""The result of a fit, on one screen of a terminal."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mixtura._cli.lines import aligned, paragraph
from mixtura._cli.terminal import printable
from mixtura._report import findings, levels, profiles, relations, tables
from mixtura._report.analysis import Analysis
from mixtura._report.doubts import doubts
from mixtura._report.traits import MOST_TRAITS
from mixtura._wording import listed, percent

if TYPE_CHECKING:
    from mixtura._report.units import Story

_SCREEN = 24  # Lines.
_MOST_GROUPS = 12
_MOST_COLUMNS = 8
_MOST_LEVELS = 20


def lines(analysis: Analysis, files: Mapping[str, Path], names_model: bool) -> list[str]:
    """Return the fullest summary that fits the screen, and then what flags have asked for."""
    headline, written = paragraph(findings.headline(analysis)), _written(files)
    sentences = (
        *findings.sharing(analysis),
        *findings.on_cut_offs(analysis),
        *doubts(analysis),
        *findings.confidence(analysis),
    )
    for description in _descriptions(analysis):
        sections = [headline, *description, paragraph(*sentences)]
        if len(_joined([*sections, written])) <= _SCREEN:
            break
    technical = [findings.model(analysis)] * names_model
    asked = paragraph(*relations.sentences(analysis)), paragraph(*technical)
    return _joined([*sections, *asked, written])


def relate_lines(analysis: Analysis, files: Mapping[str, Path]) -> list[str]:
    return _joined([*map(paragraph, relations.sentences(analysis)), _written(files)])


def story_lines(story: "Story", files: Mapping[str, Path]) -> list[str]:
    portraits = [
        line for own in story.portraits for line in paragraph(own.text, own.detail, indent="  ")
    ]
    grids = (
        [f"{own.title}:", *aligned([[cell.text for cell in line] for line in grid[:_SCREEN]])]
        for own in story.sections
        for grid in own.grids[: own.is_summary]
    )
    sentences = paragraph(*story.cautions, *story.sentences)
    return _joined([paragraph(story.headline), portraits, *grids, sentences, _written(files)])


def levels_lines(
    by: str,
    rows: Mapping[str, dict[str, Any]],
    details: Mapping[str, levels.Detail],
    files: Mapping[str, Path],
) -> list[str]:
    cut = [f"These are the first {_MOST_LEVELS}."] if len(rows) > _MOST_LEVELS else []
    overview = [*aligned(levels.overview(by, rows, _MOST_LEVELS)), *cut]
    found = (
        paragraph(f"{name}:", *own.sentences)
        for name, own in [*details.items()][:_MOST_LEVELS]
        if own.sentences
    )
    return _joined([paragraph(levels.headline(by, rows)), overview, *found, _written(files)])


def _joined(sections: Iterable[list[str]]) -> list[str]:
    return [line for section in sections if section for line in ("", *section)][1:]


def _written(files: Mapping[str, Path]) -> list[str]:
    others = listed((path.name for name, path in files.items() if name != "report"), 12)
    return [f"The report is {printable(files['report'])}", *paragraph(f"Beside it are {others}.")]


def _descriptions(analysis: Analysis) -> Iterator[list[list[str]]]:
    """Yield ever shorter descriptions of the groups: portraits with a table, and then alone."""
    d = analysis.model.n_columns
    grids = [_table(analysis, n) for n in range(min(d, _MOST_COLUMNS), min(d, 2) - 1, -1)]
    each = [_portraits(analysis, n_traits) for n_traits in range(MOST_TRAITS, 0, -1)]
    yield from ([portraits, grid] for portraits in each[:2] for grid in grids)
    yield from ([portraits or grids[-1]] for portraits in each)


def _portraits(analysis: Analysis, n_traits: int) -> list[str]:
    portraits = findings.portraits(analysis, _MOST_GROUPS, n_traits)
    sentences = [f"Group {tables.state(analysis, k).text} {own}" for k, own in portraits.items()]
    sentences += [f"These are the {_MOST_GROUPS} largest."] * (analysis.n_used > _MOST_GROUPS)
    return [line for sentence in sentences for line in paragraph(sentence, indent="  ")]


def _table(analysis: Analysis, n_columns: int) -> list[str]:
    """Return the groups' figures in so many columns, down or across, whichever is shorter."""
    counts, d = analysis.survey.assigned_rows, analysis.model.n_columns
    errors = analysis.given_errors  # Those that nobody asked for stay in the report.
    figures = profiles.lines(analysis, analysis.scene.table_columns(n_columns))
    share_intervals = profiles.share_intervals(analysis)
    rows = [["group", "share", "rows", *(own.title for own in figures)]]
    for k in analysis.states(_MOST_GROUPS).tolist():
        size = percent(analysis.shares[k]), f"{counts[k]:,}"
        texts = ([*own.texts, ""][k] for own in figures)  # The noise has none.
        rows.append([tables.state(analysis, k).text, *size, *texts])
        if errors and k < analysis.scene.mixture.n_components:
            ends = (own.intervals[k] for own in figures)
            rows.append([f"  {errors.level:.0%} interval", share_intervals[k], "", *ends])
    which = " that differ most" * (analysis.n_used > 1)
    limit = f", for the {n_columns} of {d:,} columns{which}" * (n_columns < d)
    grid = min([*aligned(rows)], [*aligned([*zip(*rows, strict=True)])], key=len)
    return [*paragraph(f"{profiles.legend(analysis)}{limit}:"), *grid]
