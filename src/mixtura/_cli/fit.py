"""`mixtura fit`: read the table, fit and examine each model, and write the folder.

There is one model, or with --by one for each level. Only their presentation differs.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mixtura import _progress
from mixtura._cli import facts, levels, summary
from mixtura._cli.drawing import Draw
from mixtura._cli.estimation import fitted
from mixtura._cli.examination import Outcome, examine
from mixtura._cli.folder import check_folder, replacing
from mixtura._cli.outputs import output_folder, remove_drafts
from mixtura._cli.reading import read
from mixtura._cli.request import Request
from mixtura._cli.terminal import note, progress, show, warn
from mixtura._io.results import assignments, save_csv
from mixtura._io.table import Table
from mixtura._report import findings, relations
from mixtura._report.doubts import doubts
from mixtura._report.frames import as_frame
from mixtura._report.gallery import Subject
from mixtura._report.page import write_report

_CHECKPOINT = "checkpoint.sqlite"
_CELLS_WORTH_A_CHECKPOINT = 200_000  # Below this, a pass costs less than recording it.


def run(request: Request, draw: Draw) -> None:
    request.check()
    with output_folder(request.folder), progress():
        check_folder(request.folder, request.files().values(), request.data)
        if request.kind:
            from mixtura._cli import units

            lines = units.fit(request)
        else:
            lines = _fit(request, draw)
    show(lines)


def _fit(request: Request, draw: Draw) -> list[str]:
    """Fit a plain mixture to the table or to each level, and return the lines to print."""
    data = read(request)
    division = None if request.by is None else levels.divide(data, request)
    parts = [*division.parts.values()] if division else [data]
    with (
        _resumable(request, data.table) as checkpoint,
        fitted(data, parts, request, checkpoint) as results,
    ):
        if checkpoint:  # We hold its lock, so no other long fit is writing here.
            remove_drafts(request.folder)
        if division:
            return levels.conclude(division, results, data.table, request)
        return _conclude(examine(results[0], data, request, warn), data.table, request, draw)


def _conclude(outcome: Outcome, table: Table, request: Request, draw: Draw) -> list[str]:
    """Write the files of a single model, and return the lines to print."""
    analysis, figures = outcome.analysis, draw(Subject.of(outcome.analysis, request.plot_format))
    saved, tables = outcome.saved, outcome.tables
    for sentence in relations.notes(analysis):
        note(sentence)
    files = request.files(tables)
    with replacing(request.folder, files, request.data) as drafts:
        saved.write(drafts["model"])
        save_csv(assignments(saved, table, analysis.rows), drafts["assignments"])
        for name, rows in tables.items():
            save_csv([as_frame(rows)], drafts[name])
        lines = _lines(outcome, table, request, files)
        _progress.report("Drawing the report and the figure", 0)
        origin = request.title, request.command, request.seed
        write_report(
            analysis, table, lambda: figures().pictures, drafts["report"], *origin, id=request.id
        )
        for name, image in figures().images.items():
            drafts[name].write_bytes(image)
    if not figures().has_all_letters:
        note("No installed font has all the letters for the PNG files; report.html shows them.")
    return lines


def _lines(
    outcome: Outcome, table: Table, request: Request, files: Mapping[str, Path]
) -> list[str]:
    """Return the summary or the JSON. With JSON, the summary's doubts go to standard error."""
    analysis, result = outcome.analysis, outcome.analysis.result
    for sentence in (*findings.rows_read(analysis), *findings.set_aside(analysis)):
        note(sentence)
    if not request.as_json:
        return summary.lines(analysis, files, request.names_model)
    for sentence in doubts(analysis):
        warn(sentence)
    return [facts.as_json(analysis, outcome.saved, request, [*table.notes, *result.remarks], files)]


@contextmanager
def _resumable(request: Request, table: Table) -> Iterator[Path | None]:
    """Yield the path of a checkpoint, if there is one fit and it is long enough to want one."""
    if request.by is not None or table.X.size < _CELLS_WORTH_A_CHECKPOINT:
        yield None
        return
    checkpoint = request.folder / _CHECKPOINT
    if checkpoint.exists():
        note(f"Resuming from {checkpoint}, as far as it fits this data and these flags.")
    try:
        yield checkpoint
    except BaseException as error:
        if checkpoint.exists():
            error.add_note("Run the same command to resume.")  # Shown after an interrupt.
        raise
