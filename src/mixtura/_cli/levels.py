"""`mixtura fit --by`: one model for each level of a column, and tables that compare them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from polars import DataFrame

from mixtura import _progress
from mixtura._arrays import Integers
from mixtura._cli import facts, summary
from mixtura._cli.estimation import (
    analysis_of,
    cautions,
    fault_of_lone_components,
    procedure_for,
    specification_for,
    to_save,
)
from mixtura._cli.folder import check_folder, replacing
from mixtura._cli.outputs import output_folder
from mixtura._cli.reading import Input, read
from mixtura._cli.request import Request
from mixtura._cli.rows import rows_of
from mixtura._cli.terminal import note, progress, show, warn
from mixtura._data.dataset import Dataset, recoded
from mixtura._data.source import LocalSource
from mixtura._fit.entry import fit_each
from mixtura._fit.result import Result
from mixtura._io.levels import rows_by_level
from mixtura._io.results import assignments_by_level, save_csv, verdicts, with_level
from mixtura._io.saved import Index, SavedModel
from mixtura._report.analysis import Analysis
from mixtura._report.doubts import shape_warning
from mixtura._report.frames import as_frame, model_rows, profile_rows
from mixtura._report.levels import level_row, write_levels_report
from mixtura._wording import counted, folded, listed

_MODELS = "models"
_MOST_CHECKED = 500  # Checking a small table's shape takes several times as long as its fit.
_MOST_LETTERS = 60  # Of a file's name.
_FEW_ROWS = 3  # A level with no more has no groups to find, and its model would repeat its rows.
_FEW_LEVELS = 5  # So few are no identifier, however small they are.


class Files(NamedTuple):
    summary: Path
    assignments: Path
    models: Path
    profiles: Path
    model: Path
    report: Path

    @staticmethod
    def inside(folder: Path) -> "Files":
        names = *(f"{name}.csv" for name in Files._fields[:4]), "model.json", "report.html"
        return Files(*(folder / name for name in names))


class _Level(NamedTuple):
    """One that was fitted."""

    saved: SavedModel
    verdicts: DataFrame
    summary: dict[str, Any]
    models: list[dict[str, Any]]
    profiles: list[dict[str, Any]]


def run(request: Request) -> None:
    request.check()
    assert request.by is not None
    files = Files.inside(request.folder)
    with output_folder(request.folder), output_folder(request.folder / _MODELS), progress():
        check_folder(request.folder, files, request.data)
        table = (data := read(request)).table
        by, places = rows_by_level(table, request.by)
        _refuse_identifier(by, [*map(len, places.values())])
        paths_of = dict(zip(places, _file_names(places), strict=True))
        check_folder(request.folder, map(request.folder.joinpath, paths_of.values()), request.data)
        if n_without := len(table.X) - sum(map(len, places.values())):
            note(f"Left out {counted(n_without, 'row')} in which {by!r} is empty.")
        outcomes = _outcomes(data, places, request)
        fitted = {name: own for name, own in outcomes.items() if isinstance(own, _Level)}
        _report_failures(
            {name: own for name, own in outcomes.items() if name not in fitted}, fitted
        )

        index = Index(by, {name: paths_of[name] for name in fitted})
        rows = {
            name: {"n_rows": len(places[name])}
            | (
                own.summary | {"model": index.models[name]}
                if isinstance(own, _Level)
                else {"status": f"not fitted: {own}"}
            )
            for name, own in outcomes.items()
        }
        models = [request.folder / name for name in index.models.values()]
        with replacing(request.folder, [*files, *models], request.data) as paths:
            drafts = Files(*paths[: len(files)])
            for own, path in zip(fitted.values(), paths[len(files) :], strict=True):
                own.saved.write(path)
            index.write(drafts.model)
            _save(drafts.summary, by, {name: [row] for name, row in rows.items()})
            _save(drafts.models, by, {name: own.models for name, own in fitted.items()})
            _save(drafts.profiles, by, {name: own.profiles for name, own in fitted.items()})
            each = [(places[name], own.verdicts) for name, own in fitted.items()]
            save_csv(assignments_by_level(table, each), drafts.assignments)
            origin = request.title, request.command, request.seed
            write_levels_report(by, rows, table, drafts.report, *origin)
    if request.as_json:
        show([facts.levels_as_json(by, rows, table, request, files._asdict())])
    else:
        show(summary.levels_lines(by, rows, [*files, request.folder / _MODELS]))


def _refuse_identifier(by: str, sizes: Sequence[int]) -> None:
    """Refuse if tiny levels hold most of the rows, or are nearly all of the levels."""
    tiny = [size for size in sizes if size <= _FEW_ROWS]
    if len(sizes) > _FEW_LEVELS and (sum(tiny) > sum(sizes) / 2 or len(tiny) > 0.9 * len(sizes)):
        raise ValueError(
            f"Column {by!r} looks like an identifier: {len(tiny):,} of its {len(sizes):,} levels "
            f"have at most {_FEW_ROWS} rows, and --by fits a model to each. Give --by a column "
            "whose values repeat, such as a site; to name the rows in the report, use --id."
        )


def _outcomes(
    data: Input, places: Mapping[str, Integers], request: Request
) -> dict[str, _Level | Exception]:
    table, specification = data.table, specification_for(request, data)
    whole, classes, found = rows_of(table), table.labels_among()[1], dict[str, Any]()
    weight_type = (
        Dataset.of(
            LocalSource.of(whole), weight_type=request.weight_type, partial=True
        ).weighting.type
        or request.weight_type
    )
    for name, own in places.items():
        try:
            found[name] = Dataset.of(
                LocalSource.of(whole[own]), table._schema, classes, weight_type=weight_type
            )
        except ValueError as error:
            found[name] = error
    sound = {name: own for name, own in found.items() if isinstance(own, Dataset)}
    results = fit_each([*sound.values()], specification, lambda: procedure_for(request))
    if not (checks_shapes := len(sound) <= _MOST_CHECKED):
        note(f"With more than {_MOST_CHECKED} levels, the shapes of their groups are not checked.")
    pairs = zip(sound, results, strict=True)
    for name, result in _progress.tracked("Describing the models", pairs, len(sound)):
        found[name] = result
        if isinstance(result, Result) and (fault := fault_of_lone_components(result)):
            found[name] = fault
        elif isinstance(result, Result):
            rows = recoded(whole[places[name]], result.schema or table._schema, table._schema)
            result = replace(result, strays=result.strays._replace(numbers=places[name]))
            analysis = analysis_of(result, rows, request)
            found[name] = _level(analysis, to_save(analysis, table, request), checks_shapes)
    return found


def _level(analysis: Analysis, saved: SavedModel, checks_shape: bool) -> _Level:
    result, warnings = analysis.result, shape_warning(analysis) if checks_shape else []
    return _Level(
        saved,
        verdicts(saved, analysis.rows),
        level_row(analysis, [*warnings, *result.notes, *cautions(result)]),
        model_rows(result),
        [*profile_rows(saved.mixture, result.used, clusters=saved.clusters)],
    )


def _report_failures(failed: Mapping[str, Any], fitted: Mapping[str, _Level]) -> None:
    if not failed:
        return
    name, error = next(iter(failed.items()))
    if not fitted:
        raise ValueError(f"No level could be fitted. For {name!r}: {error}")
    warn(
        f"{counted(len(failed), 'level')} could not be fitted: {listed(map(repr, failed))}. "
        f"For {name!r}: {error}"
    )


def _file_names(levels: Iterable[str]) -> Iterator[str]:
    """Safe on any system, and different even where letter case is ignored."""
    seen = Counter[str]()
    for level in levels:
        stem = re.sub(r"[^\w-]+", "_", level)[:_MOST_LETTERS].lstrip("-") or "_"
        stem = re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)$", r"\1_", stem)  # Windows's devices.
        seen[key := folded(stem)] += 1
        yield f"{_MODELS}/{stem}{f'~{seen[key]}' * (seen[key] > 1)}.json"


def _save(path: Path, by: str, rows: Mapping[str, list[dict[str, Any]]]) -> None:
    levels = [name for name, own in rows.items() for _ in own]
    save_csv([with_level(by, levels, as_frame(row for own in rows.values() for row in own))], path)
