"""`mixtura fit`: read, fit, write the folder, and say what was found."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mixtura import _progress
from mixtura._cli import facts, summary
from mixtura._cli.drawing import Draw
from mixtura._cli.estimation import analysis_of, fitted, specification_for, to_save
from mixtura._cli.folder import check_folder, replacing
from mixtura._cli.outputs import output_folder, remove_drafts
from mixtura._cli.reading import Input, read
from mixtura._cli.request import Request
from mixtura._cli.rows import rows_of
from mixtura._cli.terminal import note, progress, show, warn
from mixtura._fit.result import Result
from mixtura._io.results import assignments, save_csv
from mixtura._io.table import Table
from mixtura._report.doubts import shape_warning
from mixtura._report.frames import as_frame, model_rows, profile_rows
from mixtura._report.gallery import Subject
from mixtura._report.page import write_report
from mixtura._wording import counted

_RELATIONS = ("covariates", "outcomes")  # Each has a flag, a field of the analysis and a table.
_CHECKPOINT = "checkpoint.sqlite"
_CELLS_WORTH_A_CHECKPOINT = 200_000  # Below this, a pass costs less than recording it.


class Files(NamedTuple):
    # Tables come first, as the likeliest to be locked by a spreadsheet that has them open.
    assignments: Path
    models: Path
    profiles: Path
    model: Path
    report: Path
    figure: Path

    @staticmethod
    def inside(folder: Path) -> "Files":
        tables = (f"{name}.csv" for name in Files._fields[:3])
        names = *tables, "model.json", "report.html", "three-panels.png"
        return Files(*(folder / name for name in names))


def run(request: Request, draw: Draw) -> None:
    request.check()
    files = Files.inside(request.folder)
    with output_folder(request.folder), progress():
        related = (request.folder / f"{name}.csv" for name in _RELATIONS if getattr(request, name))
        check_folder(request.folder, [*files, *related], request.data)
        data = read(request)
        table, specification = data.table, specification_for(request, data)
        with (
            _resumable(request.folder, table) as checkpoint,
            fitted(specification, table, request, checkpoint) as result,
        ):
            if checkpoint:  # We hold its lock, so no other long fit is writing here.
                remove_drafts(request.folder)
            lines = _conclude(result, data, request, files, draw)
    show(lines)


def _conclude(result: Result, data: Input, request: Request, files: Files, draw: Draw) -> list[str]:
    """Write the files, and return what to print."""
    table = data.table
    analysis = analysis_of(result, rows_of(table, result.schema), request)
    if request.bootstrap or data.covariates or data.outcomes:
        from mixtura._cli.inference import with_bootstraps, with_relations

        analysis = with_relations(with_bootstraps(analysis, table, request), data, request.seed)
    figures, saved = draw(Subject.of(analysis)), to_save(analysis, table, request)
    if isinstance(request.clusters, int) and request.clusters > analysis.n_used:
        found = counted(analysis.n_used, "component")
        warn(f"The model has only {found}, so --clusters {request.clusters} merges none.")
    related = {name: found for name in _RELATIONS if (found := getattr(analysis, name))}
    targets = {name: request.folder / f"{name}.csv" for name in related} | files._asdict()
    with replacing(request.folder, [*targets.values()], request.data) as paths:
        drafts = Files(*paths[len(related) :])
        for found, path in zip(related.values(), paths, strict=False):
            save_csv([found.to_frame()], path)
        saved.write(drafts.model)
        save_csv(assignments(saved, table, analysis.rows), drafts.assignments)
        save_csv([as_frame(model_rows(result, analysis.tests))], drafts.models)
        profiles = profile_rows(saved.mixture, result.used, analysis.errors, saved.clusters)
        save_csv([as_frame(profiles)], drafts.profiles)
        if request.as_json:
            lines = [
                facts.as_json(analysis, saved, request, [*table.notes, *result.remarks], targets)
            ]
            for sentence in shape_warning(analysis):  # The summary has it in its headline.
                warn(sentence)
        else:
            lines = summary.lines(analysis, [*targets.values()])

        _progress.report("Drawing the report and the figure", 0)
        origin = request.title, request.command, request.seed
        write_report(
            analysis, table, lambda: figures().pictures, drafts.report, *origin, id=request.id
        )
        drafts.figure.write_bytes(figures().three_panels)
    if not figures().has_all_letters:
        note("No installed font has all the letters for three-panels.png; report.html shows them.")
    return lines


@contextmanager
def _resumable(folder: Path, table: Table) -> Iterator[Path | None]:
    """Where to keep a checkpoint, if the fit is long enough to want one."""
    if table.X.size < _CELLS_WORTH_A_CHECKPOINT:
        yield None
        return
    checkpoint = folder / _CHECKPOINT
    if checkpoint.exists():
        note(f"Resuming from {checkpoint}, as far as it fits this data and these flags.")
    try:
        yield checkpoint
    except BaseException as error:
        if checkpoint.exists():
            error.add_note("Run the same command to resume.")  # Shown after an interrupt.
        raise
