"""One model for each level of a column: the table that compares them, and its page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mixtura._arrays import Integers
from mixtura._report import findings, relations
from mixtura._report.analysis import Analysis
from mixtura._report.frames import Row
from mixtura._report.identities import identities
from mixtura._report.page import reading_notes, write_page
from mixtura._report.tables import TableCell
from mixtura._wording import counted, listed, percent

MOST_DETAILED = 50  # So many levels have a section of their own in the report.

_MOST_LEVELS = 500
_FIGURES = ("log_likelihood", "n_parameters", "bic", "relative_entropy", "smallest_share")


class Detail(NamedTuple):
    """A level that has a section of its own."""

    analysis: Analysis
    places: Integers | None  # Of its rows, among all.

    @property
    def sentences(self) -> list[str]:
        """What the bootstraps, covariates and outcomes showed."""
        tests = [
            f"K = {test.n_components} against {test.n_components + 1} has p {test.p_text}."
            for test in self.analysis.tests
        ]
        return [*findings.on_cut_offs(self.analysis), *tests, *relations.sentences(self.analysis)]

    @property
    def least_likely(self) -> list[int]:
        """The places of its least likely rows."""
        index = self.analysis.survey.least_likely.index
        return (index if self.places is None else self.places[index]).tolist()


def level_row(analysis: Analysis, warnings: Sequence[str]) -> Row:
    """Return the level's row of summary.csv."""
    (chosen,) = (row for row in analysis.comparison.rows if row["chosen"])
    row = {name: chosen[name] for name in ("n_components", "covariance_type", *_FIGURES)}
    row["n_clusters"] = analysis.n_used
    if analysis.result.is_joined:
        smallest = float(analysis.shares[analysis.scene.used].min())
        row |= {"relative_entropy": analysis.relative_entropy, "smallest_share": smallest}
    return row | {"status": chosen["status"], "warnings": " ".join(warnings) or None}


def headline(by: str, rows: Mapping[str, Row]) -> str:
    sizes = Counter(row["n_clusters"] for row in rows.values() if "n_components" in row)
    counts = [
        f"{sizes[K]:,} {'has' if sizes[K] == 1 else 'have'} {counted(K, 'group')}"
        for K in sorted(sizes)
    ]
    n_failed, n_warned = len(rows) - sizes.total(), sum(map(_has_warnings, rows.values()))
    return (
        f"Of the {counted(len(rows), 'level')} of {by!r}, {listed(counts, 12)}."
        + f" {n_failed:,} could not be fitted." * bool(n_failed)
        + f" There are warnings for {n_warned:,}, in summary.csv and the report." * bool(n_warned)
    )


def overview(by: str, rows: Mapping[str, Row], most: int) -> list[list[str]]:
    """Return a header, and a line for each of the first levels."""

    def line(row: Row) -> list[str]:
        if "n_components" not in row:
            return ["–"] * 3
        return [
            f"{row['n_clusters']}",
            f"{row['relative_entropy']:.2f}".replace("nan", "–"),
            percent(row["smallest_share"]),
        ]

    header = [by, "rows", "groups", "certainty", "smallest"]
    return [
        header,
        *([name, f"{rows[name]['n_rows']:,}", *line(rows[name])] for name in [*rows][:most]),
    ]


def write_levels_report(
    by: str,
    rows: Mapping[str, Row],
    details: Mapping[str, Detail],
    table: Any,
    path: Path,
    title: str,
    command: str,
    seed: int,
    id: str | None,
) -> None:
    unlikely = [row for own in details.values() for row in own.least_likely]
    remarks = {
        name: row.get("warnings") or row["status"]
        for name, row in [*rows.items()][:_MOST_LEVELS]
        if _has_warnings(row) or "n_components" not in row
    }
    write_page(
        path,
        "levels.html",
        title=title,
        headline=headline(by, rows),
        most_detailed=MOST_DETAILED,
        grid=[[*map(TableCell, line)] for line in overview(by, rows, _MOST_LEVELS)],
        n_levels=len(rows),
        remarks=remarks,
        by=by,
        pictures=None,
        details=details,
        ids=None if id is None else identities(table, id, table.columns, unlikely),
        data=table,
        notes=reading_notes(table),
        command=command,
        seed=seed,
    )


def _has_warnings(row: Row) -> bool:
    return bool(row.get("warnings"))
