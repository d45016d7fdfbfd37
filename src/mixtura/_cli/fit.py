"""`mixtura fit`: read, fit, write the folder, and say what was found."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from mixtura import _progress
from mixtura._cli import facts, summary
from mixtura._cli.estimation import bootstraps, fitted, sizes_for, specification_for
from mixtura._cli.outputs import check_target, output_folder, remove_drafts, together
from mixtura._cli.request import Request
from mixtura._cli.terminal import note, progress, show
from mixtura._fit.result import Result
from mixtura._io.results import assignments, write_csv
from mixtura._io.table import Table, read_table
from mixtura._model import document
from mixtura._model.mixture import Mixture, arguments_of
from mixtura._plots.panels import plot_three_panels
from mixtura._report.analysis import Analysis
from mixtura._report.page import write_report
from mixtura._rows import Block

_CHECKPOINT = "checkpoint.sqlite"
_CELLS_WORTH_A_CHECKPOINT = 200_000  # Below this, a pass costs less than recording it.


class Files(NamedTuple):
    assignments: Path  # First, as the likeliest to be locked by a spreadsheet that has it open.
    model: Path
    report: Path
    figure: Path

    @staticmethod
    def inside(folder: Path) -> "Files":
        names = "assignments.csv", "model.json", "report.html", "three-panels.png"
        return Files(*(folder / name for name in names))


def run(request: Request) -> None:
    request.check()
    files = Files.inside(request.folder)
    with output_folder(request.folder), progress():
        for file in files:
            check_target(file, [request.data])
        table = _read(request)
        specification = specification_for(request, sizes_for(request, table))
        with (
            _resumable(request.folder, table) as checkpoint,
            fitted(specification, table, request, checkpoint) as result,
        ):
            if checkpoint:  # We hold its lock, so no other long fit is writing here.
                remove_drafts(request.folder)
            lines = _conclude(result, table, request, files)
    show(lines)


def _conclude(result: Result, table: Table, request: Request, files: Files) -> list[str]:
    """Write the files, and return what to print."""
    rows = Block(table.X, table.weights, table.labels_among()[0])
    analysis = Analysis(result, rows, *bootstraps(result, table, request))
    # The components that variational Bayes emptied come last, so the others keep their numbers.
    saved = analysis.scene.core if analysis.is_bayesian else analysis.mixture
    with together(files) as drafts:
        _write(Files(*drafts), analysis, saved, table, request)
        if request.as_json:
            return [facts.as_json(analysis, saved, request, table.notes, files._asdict())]
        return summary.lines(analysis, files)


def _read(request: Request) -> Table:
    table = read_table(
        request.data,
        columns=request.columns or None,
        exclude=request.exclude,
        weights=request.weights,
        labels=request.labels,
        **request.reading,
    )
    for sentence in table.notes:
        note(sentence)
    return table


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


def _write(
    files: Files, analysis: Analysis, saved: Mixture, table: Table, request: Request
) -> None:
    document.write(files.model, arguments_of(saved), reading=table._precedent.as_json())
    with files.assignments.open("wb") as stream:
        write_csv(assignments(saved, table, analysis.rows.labels), stream, marked=True)
    _progress.report("Drawing the report and the figure", 0, 2)
    write_report(analysis, table, files.report, request.title, request.command, request.seed)
    _progress.report("Drawing the report and the figure", 1, 2)
    files.figure.write_bytes(_three_panels(analysis, table))


def _three_panels(analysis: Analysis, table: Table) -> bytes:
    figure, image = Figure((11.5, 4.0), layout="constrained"), io.BytesIO()
    with warnings.catch_warnings(record=True) as complaints:  # One for each letter.
        warnings.simplefilter("always")
        plot_three_panels(analysis.result, table, figure=figure)
        figure.savefig(image, format="png", dpi=150)
    if any("missing from font" in str(complaint.message) for complaint in complaints):
        note("No installed font has all the letters for three-panels.png; report.html shows them.")
    return image.getvalue()
