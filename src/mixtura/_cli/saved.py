"""`mixtura predict` and `mixtura sample`: from a saved model to CSV."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from mixtura._arrays import Floats
from mixtura._cli.outputs import STANDARD_STREAM, check_target
from mixtura._cli.reading import rows_of, with_all_levels
from mixtura._cli.terminal import note, printing, prints_to_file, progress, warn
from mixtura._files import atomic
from mixtura._io.alike import read_alike
from mixtura._io.formats.detection import open_grid
from mixtura._io.layout import SavedUnits
from mixtura._io.levels import rows_by_level
from mixtura._io.options import as_options
from mixtura._io.results import assignments, assignments_by_level, draws, verdicts, write_csv
from mixtura._io.saved import Index, SavedModel
from mixtura._io.table import Table
from mixtura._model.mixture import Mixture, schema_of, variables_of
from mixtura._model.support import checked
from mixtura._model.training import Departures
from mixtura._plots.palette import column_titles
from mixtura._rows import Block
from mixtura._schema.names import expand_ranges
from mixtura._schema.schema import Schema
from mixtura._wording import counted, listed

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".npy", ".json", ".tsv", ".gz")


def predict(
    model: str,
    data: str,
    output: str | None,
    columns: Sequence[str],
    roles: Mapping[str, Any],
    reading: Mapping[str, Any],
) -> None:
    if other := SavedUnits.read(model):
        from mixtura._cli import units

        if columns or reading["errors"]:
            raise ValueError("--columns and --errors are for a plain mixture; leave them out.")
        if ":" in "".join(roles["response"]):
            roles = {**roles, "response": expand_ranges(roles["response"], _header(data, reading))}
        target = _target(output, [model, data])
        _write(units.predict(other, data, roles, reading), target)
        return
    if any(roles.values()):
        raise ValueError("The model is a plain mixture; leave out --response, --unit and --time.")
    if index := Index.read(model):
        _predict_by_level(index, model, data, output, columns, reading)
        return
    saved, target = SavedModel.read(model), _target(output, [model, data])
    table = read_for(saved, schema_of(saved.mixture), data, columns, reading)
    lookout = _Lookout(saved)
    rows = checked(rows_of(table), variables_of(saved.mixture), table.columns)
    _write(assignments(saved, table, rows, lookout.see), target)
    if warning := lookout.warning(table):
        warn(warning)


def sample(model: str, n_rows: int, seed: int | None, output: str | None) -> None:
    if other := SavedUnits.read(model):
        from mixtura._cli import units

        target = _target(output, [model])
        _write(units.sample(other, n_rows, seed), target)
        return
    saved, target = one_model(model), _target(output, [model])
    _write(draws(saved, column_titles(saved.mixture), n_rows, seed), target)


def one_model(model: str) -> SavedModel:
    if index := Index.read(model):
        example = Path(model).parent / next(iter(index.models.values()))
        raise ValueError(f"{model} lists a model for each level; name one, such as {example}.")
    return SavedModel.read(model)


@dataclass
class _Lookout:
    """Compares new rows with those of the fit, a batch at a time."""

    saved: SavedModel
    found: Departures | None = None

    def see(self, rows: Block, log_density: Floats) -> None:
        if self.saved.training:
            new = self.saved.training.departures(self.saved.mixture, rows, log_density)
            self.found = new if self.found is None else self.found.plus(new)

    def warning(self, table: Table) -> str | None:
        training = self.saved.training
        return training.warning(self.found, table.columns) if training and self.found else None


def _predict_by_level(
    index: Index,
    model: str,
    data: str,
    output: str | None,
    columns: Sequence[str],
    reading: Mapping[str, Any],
) -> None:
    paths = {level: Path(model).parent / name for level, name in index.models.items()}
    target = _target(output, [model, data, *map(str, paths.values())])
    models = {level: SavedModel.read(path) for level, path in paths.items()}
    schema = with_all_levels([schema_of(saved.mixture) for saved in models.values()])
    table = read_for(next(iter(models.values())), schema, data, columns, reading)
    by, places = rows_by_level(table, index.by)
    if len(unknown := [level for level in places if level not in paths]) == len(places):
        raise ValueError(f"No level in {by!r} has a model; {listed(map(repr, paths))} have one.")
    whole, each, warnings = rows_of(table), [], dict[str, str]()
    for level in (level for level in places if level in paths):
        saved, rows = models[level], whole[places[level]]
        own = replace(schema_of(saved.mixture), missing=table._schema.missing)
        rows = replace(rows, X=own.recode(rows.X, table._schema))
        rows = checked(rows, variables_of(saved.mixture), table.columns, places[level])
        lookout = _Lookout(saved)
        each.append((places[level], verdicts(saved, rows, lookout.see)))
        if warning := lookout.warning(table):
            warnings[level] = warning
    _write(assignments_by_level(table, each), target)
    if n_left := len(table.X) - sum(len(rows) for rows, _ in each):
        levels = f" There is none for {listed(map(repr, unknown))}." if unknown else ""
        warn(f"Left {counted(n_left, 'row')} unassigned, for lack of a model.{levels}")
    if warnings:
        first, *others = warnings
        alike = f" Likewise for {listed(map(repr, others))}." if others else ""
        warn(f"For {first!r}: {warnings[first]}{alike}")


def read_for(
    saved: SavedModel, schema: Schema, data: str, columns: Sequence[str], reading: Mapping[str, Any]
) -> Table:
    """Read the file by the schema, whose columns have these names there."""
    mixture = saved.mixture
    if len(columns) < mixture.n_columns and any(":" in name for name in columns):
        columns = expand_ranges(columns, _header(data, reading))
    if columns:
        _check_count(mixture, columns, "--columns names")
        schema = schema.renamed(columns)
    if saved.error_columns and not reading.get("errors"):
        renamed = dict(zip(mixture.columns or (), schema.names or (), strict=False))
        errors = {renamed.get(name, name): own for name, own in saved.error_columns.items()}
        reading = {**reading, "errors": errors}
        flag = ",".join(f"{name}={own}" for name, own in errors.items())
        note(f"Read the rows with --errors {flag}, as the fitted ones were.")
    with progress():
        table = read_alike(data, schema, saved.reading, **reading)
    if table.errors is not None and saved.calibration:
        raise ValueError("The model's p-values are for rows without errors; leave out --errors.")
    for sentence in table.notes:
        note(sentence)
    _check_count(mixture, table.columns, "the data has")
    return table


def _header(data: str, reading: Mapping[str, Any]) -> Sequence[str]:
    if data == STANDARD_STREAM or Path(data).is_fifo():
        raise ValueError("A pipe can be read only once, so name each column, and no range.")
    with open_grid(data, as_options(**reading)) as grid:
        return grid.names


def _check_count(mixture: Mixture, names: Sequence[str], subject: str) -> None:
    if len(set(names)) != mixture.n_columns or len(names) != mixture.n_columns:
        raise ValueError(
            f"The model has {counted(mixture.n_columns, 'column')}, but {subject} "
            f"{listed(map(repr, names))}; give --columns one name for each, in the model's order."
        )


def _target(output: str | None, inputs: Iterable[str]) -> Path | None:
    """The file to write, or None for standard output."""
    if output is None or output == STANDARD_STREAM:
        return None
    check_target(target := Path(output), inputs)
    if target.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"The output is CSV, not {target.suffix}; give -o a name ending in .csv.")
    return target


def _write(frames: Iterable[pl.DataFrame], target: Path | None) -> None:
    if target is None:
        with progress(bar=prints_to_file()), printing():  # A bar would tear rows on the screen.
            write_csv(frames, sys.stdout.buffer, marked=False)
    else:
        with progress(), atomic(target) as draft, draft.open("wb") as stream:
            write_csv(frames, stream, marked=True)
