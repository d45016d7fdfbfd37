"""`mixtura fit --by`: divide the rows by a column, and present one model for each level."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from polars import DataFrame

from mixtura import _progress
from mixtura._arrays import Integers
from mixtura._cli import facts, summary
from mixtura._cli.examination import examine
from mixtura._cli.folder import check_folder, replacing
from mixtura._cli.reading import Input
from mixtura._cli.request import Request
from mixtura._cli.terminal import note, warn
from mixtura._fit.result import Result
from mixtura._io.levels import rows_by_level
from mixtura._io.results import assignments_by_level, save_csv, verdicts, with_level
from mixtura._io.saved import Index, SavedModel
from mixtura._io.table import Table
from mixtura._report.doubts import doubts
from mixtura._report.findings import set_aside
from mixtura._report.frames import Row, as_frame
from mixtura._report.levels import MOST_DETAILED, Detail, level_row, write_levels_report
from mixtura._wording import counted, folded, listed

_MODELS = "models"
_MOST_LETTERS = 60  # Of a file's name.
_FEW_ROWS = 3  # A level with no more has no groups to find, and its model would repeat its rows.
_FEW_LEVELS = 5  # So few are no identifier, however small they are.


class Division(NamedTuple):
    by: str  # The column, as the table spells it.
    places: dict[str, Integers]  # Of each level's rows.
    parts: dict[str, Input]
    paths: dict[str, str]  # Of each level's model, from the output folder.


class _Level(NamedTuple):
    """What is written of a fitted level. It holds no rows, since there may be many levels."""

    saved: SavedModel
    verdicts: DataFrame
    summary: Row
    tables: dict[str, list[Row]]
    facts: dict[str, Any]


def divide(data: Input, request: Request) -> Division:
    """Divide the rows by the column of --by, and check that each level's model can be written."""
    assert request.by is not None
    by, places = rows_by_level(data.table, request.by)
    _refuse_identifier(by, [*map(len, places.values())])
    paths = dict(zip(places, _file_names(places), strict=True))
    check_folder(request.folder, map(request.folder.joinpath, paths.values()), request.data)
    if n_without := len(data.table.X) - sum(map(len, places.values())):
        note(f"Left out {counted(n_without, 'row')} in which {by!r} is empty.")
    return Division(by, places, {name: data.only(own) for name, own in places.items()}, paths)


def conclude(
    division: Division, results: Sequence[Result | Exception], table: Table, request: Request
) -> list[str]:
    """Examine each level's model, write the files, and return the lines to print."""
    by, places, parts, paths = division
    levels, details, failures = _examine_each(parts, results, request)
    rows = {
        name: {"n_rows": len(part.table.X)}
        | (
            levels[name].summary | {"model": paths[name]}
            if name in levels
            else {"status": f"not fitted: {failures[name]}"}
        )
        for name, part in parts.items()
    }
    tables = {"summary": {name: [row] for name, row in rows.items()}}
    for name, level in levels.items():
        for kind, own in level.tables.items():
            tables.setdefault(kind, {})[name] = own

    files, index = request.files(tables), Index(by, {name: paths[name] for name in levels})
    models = {path: request.folder / path for path in index.models.values()}
    with replacing(request.folder, files | models, request.data) as drafts:
        for name, level in levels.items():
            level.saved.write(drafts[paths[name]])
        index.write(drafts["model"])
        for kind, by_level in tables.items():
            _save_table(drafts[kind], by, by_level)
        each = [(places[name], level.verdicts) for name, level in levels.items()]
        save_csv(assignments_by_level(table, each), drafts["assignments"])
        origin = request.title, request.command, request.seed
        write_levels_report(by, rows, details, table, drafts["report"], *origin, request.id)
    if request.as_json:
        found = {
            name: row | levels[name].facts if name in levels else row for name, row in rows.items()
        }
        return [facts.levels_as_json(by, found, table, request, files)]
    return summary.levels_lines(by, rows, details, files | {"levels": request.folder / _MODELS})


def _examine_each(
    parts: Mapping[str, Input], results: Sequence[Result | Exception], request: Request
) -> tuple[dict[str, _Level], dict[str, Detail], dict[str, str]]:
    """Return the fitted levels, the first few of them in detail, and why the others failed."""
    levels, details, failures = dict[str, _Level](), dict[str, Detail](), dict[str, str]()
    each = zip(parts.items(), results, strict=True)
    for (name, part), result in _progress.tracked("Examining the models", each, len(parts)):
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                outcome = examine(result, part, request, warnings.warn, len(parts))
                analysis, saved = outcome.analysis, outcome.saved
        except ValueError as error:
            failures[name] = str(error)
            continue
        complaints = dict.fromkeys(str(own.message) for own in caught)
        row = level_row(analysis, [*doubts(analysis), *set_aside(analysis), *complaints])
        found = facts.of_level(analysis, saved) if request.as_json else {}
        levels[name] = _Level(saved, verdicts(saved, analysis.rows), row, outcome.tables, found)
        if len(details) < MOST_DETAILED:
            details[name] = Detail(analysis, part.places)
    if failures:
        first = "For {!r}: {}".format(*next(iter(failures.items())))
        if not levels:
            raise ValueError(f"No level could be fitted. {first}")
        failed = counted(len(failures), "level")
        warn(f"{failed} could not be fitted: {listed(map(repr, failures))}. {first}")
    return levels, details, failures


def _refuse_identifier(by: str, sizes: Sequence[int]) -> None:
    """Refuse if tiny levels hold most of the rows, or are nearly all of the levels."""
    tiny = [size for size in sizes if size <= _FEW_ROWS]
    if len(sizes) > _FEW_LEVELS and (sum(tiny) > sum(sizes) / 2 or len(tiny) > 0.9 * len(sizes)):
        raise ValueError(
            f"Column {by!r} looks like an identifier: {len(tiny):,} of its {len(sizes):,} levels "
            f"have at most {_FEW_ROWS} rows, and --by fits a model to each. Give --by a column "
            "whose values repeat, such as a site; to name the rows in the report, use --id."
        )


def _file_names(levels: Iterable[str]) -> Iterator[str]:
    """Yield paths that are safe on any system, and differ even where letter case is ignored."""
    seen = Counter[str]()
    for level in levels:
        stem = re.sub(r"[^\w-]+", "_", level)[:_MOST_LETTERS].lstrip("-") or "_"
        stem = re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)$", r"\1_", stem)  # Windows's devices.
        seen[key := folded(stem)] += 1
        yield f"{_MODELS}/{stem}{f'~{seen[key]}' * (seen[key] > 1)}.json"


def _save_table(path: Path, by: str, rows: Mapping[str, list[Row]]) -> None:
    """Write the rows of all levels as one table, with the level in a first column."""
    levels = [name for name, own in rows.items() for _ in own]
    save_csv([with_level(by, levels, as_frame(row for own in rows.values() for row in own))], path)
