"""`mixtura relate`: covariates and outcomes of a saved model's groups, with no refit."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from mixtura._cli import summary
from mixtura._cli.examination import with_relations
from mixtura._cli.folder import check_folder, replacing
from mixtura._cli.outputs import output_folder
from mixtura._cli.reading import rows_of, with_other_columns
from mixtura._cli.request import Request
from mixtura._cli.saved import one_model, read_for
from mixtura._cli.terminal import note, progress, show, warn
from mixtura._data.weights import AUTO, Weighting
from mixtura._inference.frames import Naming
from mixtura._inference.study import as_result
from mixtura._inputs import as_weights
from mixtura._io.layout import SavedUnits
from mixtura._io.results import save_csv
from mixtura._io.saved import SavedModel
from mixtura._io.table import Table, read_beside
from mixtura._model.mixture import schema_of, variables_of
from mixtura._model.support import checked
from mixtura._report import relations
from mixtura._report.analysis import Analysis
from mixtura._report.frames import as_frame
from mixtura._report.page import reading_notes, write_page
from mixtura._sources.fitted import as_in_the_fit
from mixtura._wording import folded


def run(model: str, request: Request) -> None:
    request.check()
    if not request.relations:
        raise ValueError("Give --covariates, --outcomes or --invariance.")
    if SavedUnits.read(model):
        raise ValueError(f"{model} is no plain mixture, and only such can be related afterwards.")
    if (request.folder / "model.json").exists():
        raise ValueError(f"{request.folder} holds a fit, which would be lost; choose another -o.")
    files = {name: request.folder / f"{name}.csv" for name in request.relations}
    files["report"], saved = request.folder / "report.html", one_model(model)
    with output_folder(request.folder), progress():
        check_folder(request.folder, files.values(), request.data)
        analysis, table = _related(saved, request)
        for sentence in relations.notes(analysis):
            note(sentence)
        with replacing(request.folder, files, request.data) as drafts:
            for name, rows in relations.rows(analysis).items():
                save_csv([as_frame(rows)], drafts[name])
            write_page(
                drafts["report"],
                "relate.html",
                analysis=analysis,
                title=f"{request.title}, by {Path(model).name}",
                notes=reading_notes(table),
                command=request.command,
                seed=False,
                pictures=None,
            )
    show(summary.relate_lines(analysis, files))


def _related(saved: SavedModel, request: Request) -> tuple[Analysis, Table]:
    table = read_for(saved, schema_of(saved.mixture), request.data, (), request.reading)
    request, notes = _with_the_survey_of(saved, table, request), table.notes
    if request.weights:
        weights = read_beside(table, [request.weights]).X[:, 0]
        table = replace(table, weights=as_weights(weights, len(weights)))
    data = with_other_columns(replace(table, notes=(), _declined=()), request)
    rows = checked(rows_of(table), variables_of(saved.mixture), table.columns)
    result, rows = as_result(saved.mixture, Naming(saved.clusters, saved.names), rows)
    if request.weights and (kind := request.kind_of_weights) != AUTO:
        result = result.annotated(weighting=Weighting(kind))
    result, rows = as_in_the_fit(result, rows)
    design = data.design_of(rows, result.weighting.are_counts)
    analysis = with_relations(Analysis(result, rows, design=design), data, request, _fail)
    return analysis, replace(data.table, notes=(*notes, *data.table.notes))


def _with_the_survey_of(saved: SavedModel, table: Table, request: Request) -> Request:
    """Return the request with the fit's weights, strata and PSUs, unless it names its own."""
    survey: dict[str, Any] = dict(saved.survey or {})
    kind, present = survey.pop("weight_type", AUTO), {*map(folded, table._grid.names)}
    for flag, column in survey.items():
        if getattr(request, flag):
            continue
        if folded(column) in present:
            note(f"Took --{flag} {column}, as the fit did.")
            request = replace(request, **{flag: column})
        else:
            warn(f"The fit had --{flag} {column}, which these rows lack; name any of their own.")
    return request if request.weight_type != AUTO else replace(request, weight_type=kind)


def _fail(reason: str) -> NoReturn:
    raise ValueError(reason)
