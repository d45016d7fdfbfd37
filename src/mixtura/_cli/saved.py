"""`mixtura predict` and `mixtura sample`: from a saved model to CSV."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from mixtura._cli.outputs import STANDARD_STREAM, check_target
from mixtura._cli.terminal import note, printing, prints_to_file, progress
from mixtura._files import atomic
from mixtura._io.alike import read_alike
from mixtura._io.precedent import Precedent
from mixtura._io.results import assignments, draws, write_csv
from mixtura._model import document
from mixtura._model.mixture import Mixture, load, mixture_from
from mixtura._plots.palette import column_titles
from mixtura._wording import counted, listed

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".npy", ".json", ".tsv", ".gz")


def predict(
    model: str, data: str, output: str | None, columns: Sequence[str], reading: Mapping[str, Any]
) -> None:
    with document.opened(model) as (arguments, sections):
        mixture = mixture_from(arguments)
        precedent = Precedent.from_json(sections.get("reading", {}))
    target = _target(output, [model, data])
    if columns:
        _check_count(mixture, columns, "--columns names")
    with progress():
        table = read_alike(data, precedent, columns=columns or mixture.columns, **reading)
    for sentence in table.notes:
        note(sentence)
    _check_count(mixture, table.columns, "the data has")
    _write(assignments(mixture, table), target)


def sample(model: str, n_rows: int, seed: int | None, output: str | None) -> None:
    mixture, target = load(model), _target(output, [model])
    _write(draws(mixture, column_titles(mixture), n_rows, seed), target)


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
