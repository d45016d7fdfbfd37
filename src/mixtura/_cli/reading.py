"""From a request to its table, and to the columns that go beside the fit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from mixtura._cli.request import Request
from mixtura._cli.terminal import note
from mixtura._io.names import find_columns
from mixtura._io.options import Options, as_options
from mixtura._io.requests import numbers_as
from mixtura._io.table import Table, read_beside, read_with
from mixtura._model.variables import AUTO, LEVELLED, Variable
from mixtura._wording import folded, named_columns


class Input(NamedTuple):
    table: Table
    variables: tuple[Variable, ...] | None  # None for a plain Gaussian mixture.
    covariates: dict[str, Any]  # Numbers, or a Polars Enum for categories.
    outcomes: dict[str, Any]


def read(request: Request) -> Input:
    options = as_options(
        columns=request.columns or None,
        exclude=(*request.exclude, *request.set_aside),
        weights=request.weights,
        labels=request.labels,
        errors=request.errors,
        **request.reading,
    )
    table, variables = _fitted_columns(request, options)
    covariates, notes = _related(table, request.covariates, request)
    outcomes, more = _related(table, request.outcomes, request)
    used = {*map(folded, request.set_aside)}
    declined = tuple(name for name in table._declined if folded(name) not in used)
    all_notes = tuple(dict.fromkeys([*table.notes, *notes, *more]))
    table = replace(table, notes=all_notes, _declined=declined)
    for sentence in table.notes:
        note(sentence)
    return Input(table, variables, covariates, outcomes)


def _fitted_columns(
    request: Request, options: Options
) -> tuple[Table, tuple[Variable, ...] | None]:
    if (types := request.fitted_types) is None:
        return _numbers(request, options), None
    from mixtura._io.recoding import described, to_fit  # It needs SciPy, which is slow to load.

    table = read_with(request.data, replace(options, **to_fit(types)))
    for name in () if isinstance(types, str) else types:
        try:
            find_columns([name], table.columns)
        except ValueError:
            raise ValueError(f"--types names {name!r}, but that column is not fitted.") from None
    return described(table, types)


def _numbers(request: Request, options: Options) -> Table:
    try:
        return read_with(request.data, options)
    except ValueError as error:
        if not re.search("no column of numbers.*(text|categories|true)|nor are [0-9]", str(error)):
            raise
        raise ValueError(f"{error} To fit words as categories, add --types auto.") from None


def _related(
    table: Table, names: Sequence[str], request: Request
) -> tuple[dict[str, Any], list[str]]:
    """Words are categories. So are numbers, if --types or their name says that they are codes."""
    if not names:
        return {}, []
    more = read_beside(table, names, categories=True)
    columns, codes = dict[str, Any](), list[int]()
    for j, (name, x) in enumerate(zip(more.columns, more.X.T, strict=True)):
        asked, values = request.type_of(name), pl.Series(x, nan_to_null=True)
        if levels := more.levels.get(name):
            words = [*map(str, levels)]
            columns[name] = pl.Series(words, dtype=pl.Enum(words)).gather(values.cast(pl.UInt32))
        elif numbers_as(asked, name, x).type in LEVELLED:
            names_of = {value: f"{value:.15g}" for value in values.drop_nulls().unique().sort()}
            columns[name] = values.replace_strict(names_of, return_dtype=pl.Enum(names_of.values()))
            codes += [j] * (asked == AUTO)
        else:
            columns[name] = x
    notes = [*more.notes]
    if codes:
        notes.append(
            f"Took the numbers in {named_columns(codes, more.columns)} for codes of categories; "
            f"--types {more.columns[codes[0]]}=gaussian takes them as measurements."
        )
    return columns, notes
