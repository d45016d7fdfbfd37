"""`fit`, `predict` and `sample` for regressions, trajectories, chains and one-step covariates."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mixtura import _progress
from mixtura._cli import facts, summary
from mixtura._cli.folder import replacing
from mixtura._cli.kinds import KINDS
from mixtura._cli.reading import coded_columns, read
from mixtura._cli.request import Request
from mixtura._cli.terminal import note, warn
from mixtura._io.alike import read_alike
from mixtura._io.layout import Layout, SavedUnits
from mixtura._io.options import as_options
from mixtura._io.results import beside, save_csv, with_cells
from mixtura._io.table import Table, conformed, read_beside, read_with
from mixtura._model.document import CHAIN, GROWTH, LOGIT, REGRESSION
from mixtura._model.variables import AUTO
from mixtura._report.frames import as_frame
from mixtura._report.page import reading_notes, write_page
from mixtura._schema.names import expand_ranges, find_columns
from mixtura._wording import folded, listed

_ROWS_AT_ONCE = 1 << 16


def fit(request: Request) -> list[str]:
    """Fit the model, write its folder, and return the lines to print."""
    from mixtura._report.units import story_of  # It loads Matplotlib, which only a fit needs.

    assert request.kind
    kind, (table, request) = KINDS[request.kind], _read(request)
    model, result, layout, notes, errors = kind.fit(table, _layout(table, request), request)
    for sentence in (notes := [*notes, *result.remarks]):
        note(sentence)
    saved = SavedUnits(kind.kind, model, layout, table._schema, table._read_options)
    ours, found = kind.apply(saved, table)
    _progress.report("Drawing the report and the figure", 0)
    story, files = story_of(saved, result, found, errors), request.files()
    with replacing(request.folder, files, request.data) as drafts:
        saved.write(drafts["model"])
        save_csv(with_cells(table, ours.width, ours.__getitem__), drafts["assignments"])
        for name, rows in story.tables.items():
            save_csv([as_frame(rows)], drafts[name])
        drafts["figure"].write_bytes(story.image)
        origin = {"title": request.title, "command": request.command, "seed": request.seed}
        read_ = {"notes": [*notes, *reading_notes(table)], "data": table}
        write_page(drafts["report"], "units.html", story=story, **origin, **read_)
    if not request.as_json:
        return summary.story_lines(story, files)
    for sentence in story.cautions:
        warn(sentence)
    return [facts.story_as_json(story, saved, table, request, [*table.notes, *notes], files)]


def predict(
    saved: SavedUnits, data: str, roles: Mapping[str, Any], reading: Mapping[str, Any]
) -> Iterator[pl.DataFrame]:
    """Return the rows with their verdicts. `roles` are the flags that replace the fit's."""
    given = {name: own for name, own in roles.items() if own}
    if given.get("response") and saved.kind not in (REGRESSION, GROWTH):
        raise ValueError("This model has no response; leave out --response.")
    if given and saved.kind == LOGIT:
        raise ValueError("This model has no units and no times; leave out --unit and --time.")
    if given.get("time") and saved.kind == REGRESSION:
        raise ValueError("This model has no times; leave out --time.")
    kind, layout = KINDS[saved.kind], saved.layout
    if "response" in given:
        is_wide, time = len(given["response"]) > 1, given.get("time")
        given["times"] = _times(given["response"], time) if is_wide else ()
        given["time"] = None if is_wide else time or layout.time
    elif "time" in given and layout.n_in_a_row > 1:
        raise ValueError("The model's table was wide; for a long one, also give --response.")
    saved = saved._replace(layout=replace(layout, **given))
    if saved.kind == GROWTH and not saved.layout.response:
        raise ValueError("The model does not name its response; give --response.")
    schema = kind.schema(saved) if saved.schema is None or "response" in given else saved.schema
    table = read_alike(data, schema, saved.reading, **reading)
    for sentence in table.notes:
        note(sentence)
    layout, header = saved.layout, table._grid.names
    can_do_without = saved.kind == REGRESSION or layout.n_in_a_row > 1
    if can_do_without and layout.unit and not roles["unit"] and not _has(header, layout.unit):
        note(f"The rows lack {layout.unit!r}, so each is a unit of its own.")
        layout = replace(layout, unit=None)
    layout = replace(layout, unit=_named(layout.unit, header), time=_named(layout.time, header))
    ours, _ = kind.apply(saved._replace(layout=layout), table)
    return with_cells(table, ours.width, ours.__getitem__)


def sample(saved: SavedUnits, n_rows: int, seed: int | None) -> Iterator[pl.DataFrame]:
    """Return drawn rows, laid out as the fitted ones were."""
    columns = KINDS[saved.kind].draw(saved, max(n_rows, 1), np.random.default_rng(seed))
    n_ours = len(saved.layout.waves) or 2
    rows = beside(pl.DataFrame(columns[:-n_ours]), pl.DataFrame(columns[-n_ours:]))
    return rows.iter_slices(_ROWS_AT_ONCE) if n_rows else iter([rows.clear()])


def _read(request: Request) -> tuple[Table, Request]:
    """Return the table, and the request with its ranges of columns spelled out."""
    if request.kind in (CHAIN, LOGIT):
        waves = tuple(name for wave in request.waves for name in wave)
        data = read(replace(request, columns=waves or request.columns))
        table = data.table
        if related := data.related.get("covariates"):
            more = _with_levels(related.table, related.categorical)
            table, request = _joined(table, more), replace(request, covariates=more.columns)
        return table, request
    are_named, types = request.predictors or request.kind == GROWTH, request.types_by_column or AUTO
    aside = [*request.exclude, *request.set_aside]
    options = as_options(
        columns=[*request.predictors, *request.response] if are_named else None,
        exclude=aside if are_named else [*aside, *request.response],
        weights=request.weights,
        types=types,
        **request.reading,
    )
    table = read_with(request.data, options)
    response = expand_ranges(request.response, table._grid.names)
    if not are_named:
        table = _joined(table, more := read_beside(table, response, types))
        table = replace(table, notes=(*table.notes, *more.notes))
    if (own := table.columns[-len(response) :]) != response or (request.kind != GROWTH and own[1:]):
        raise ValueError(
            "--response names one column that has no other role, or those of each time."
        )
    categorical, notes = coded_columns(table, table.columns[: -len(response)], request)
    table = replace(_with_levels(table, categorical), notes=(*table.notes, *notes))
    used = {*map(folded, [*response, *request.set_aside])}
    table = replace(table, _declined=tuple(n for n in table._declined if folded(n) not in used))
    for sentence in table.notes:
        note(sentence)
    return table, replace(request, response=response)


def _with_levels(table: Table, names: Sequence[str]) -> Table:
    """Return the table in which the numbers of these columns are the levels of categories."""
    columns = [
        replace(
            own,
            levels=tuple(
                int(v) if v % 1 == 0 else v for v in np.unique(x[np.isfinite(x)]).tolist()
            ),
        )
        if own.name in names and not own.levels
        else own
        for own, x in zip(table._schema, table.X.T, strict=True)
    ]
    return conformed(table, replace(table._schema, columns=tuple(columns)))


def _joined(table: Table, more: Table) -> Table:
    return replace(
        table,
        X=np.hstack([table.X, more.X]),
        _schema=replace(table._schema, columns=(*table._schema, *more._schema)),
        _positions=(*table._positions, *more._positions),
    )


def _layout(table: Table, request: Request) -> Layout:
    header, response, time, times = table._grid.names, request.response, request.time, list[float]()
    waves = [expand_ranges(wave, header) for wave in request.waves]
    if waves and (len({*map(len, waves)}) > 1 or sum(map(len, waves)) != len(table.columns)):
        raise ValueError("Each --wave must name equally many columns, which have no other role.")
    if len(response) > 1:
        time, times = None, _times(response, time)
    return Layout(response, waves, _named(request.unit, header), _named(time, header), times)


def _times(response: Sequence[str], asked: str | None) -> list[float]:
    """Return the times of a wide table: those of --time, or the numbers in the columns' names."""
    if asked is not None:
        if not re.fullmatch(r"(\s*-?\d+(\.\d+)?\s*,)+", f"{asked},") or asked.count(",") + 1 != len(
            response
        ):
            raise ValueError(
                f"With {len(response)} columns in --response, --time gives a number for each, as "
                "in --time 0,6,12."
            )
        return [*map(float, asked.split(","))]
    found = [float(own[-1]) for name in response if (own := re.findall(r"\d+(?:\.\d+)?", name))]
    are_named = len(found) == len(response) and (np.diff(found) > 0).all()
    times = found if are_named else [*map(float, range(len(response)))]
    spelled, source = listed((f"{t:g}" for t in times), 12), "names" if are_named else "order"
    note(f"Took the times {spelled} from the columns' {source}; --time gives others.")
    return times


def _has(header: Sequence[str], name: str) -> bool:
    return folded(name) in map(folded, header)


def _named(name: str | None, header: Sequence[str]) -> str | None:
    """Return the name as the table spells it."""
    return None if name is None else header[find_columns([name], header)[0]]
