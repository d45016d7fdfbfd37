"""What a column's numbers show: codes for no answer, ticked boxes, and what is no measurement."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats
from mixtura._io.columns.categories import find_categories, find_days, find_years, named_as_category
from mixtura._io.columns.codes import plain_codes
from mixtura._io.columns.levels import as_box
from mixtura._io.columns.sentinels import find_sentinels, spelled
from mixtura._io.columns.tally import Tally, tallies_of
from mixtura._io.options import Options
from mixtura._schema.column import Column
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import text_of
from mixtura._wording import folded, listed, named_columns

_MOST_CODES = 100  # With more values, numbers under a name such as "region" may be measurements.
_TICKS = frozenset("1 x y yes true on checked selected ticked ja ✓ ✔ √ o".split())  # noqa: SIM905
_LEAST_TICKS = 3
_LEAST_BLANK = 0.05  # Of the rows. With fewer, one value and gaps are more likely a constant.


def refined(
    schema: Schema, sample: Floats, options: Options, chosen_by_us: bool
) -> tuple[Schema, list[str]]:
    """Return the schema with what a sample of its encoded rows adds to it, and notes.

    A schema that came with the options is that of a fitted model, and stays as it is.
    """
    names, every = [str(column.name) for column in schema], tallies_of(sample)
    numbers = {j: every[j] for j, column in enumerate(schema) if not column.levels}
    suspects = {j: found for j, tally in numbers.items() if len(found := find_sentinels(tally))}
    rest = {j: own.part(~np.isin(own.values, suspects.get(j, ()))) for j, own in numbers.items()}
    if options.schema:
        return schema, _on_suspects(suspects, rest, names)
    plain = {} if options.keep_codes else plain_codes(suspects, numbers, dict(enumerate(names)))
    doubtful = {
        j: left
        for j, own in suspects.items()
        if len(left := np.setdiff1d(own, plain.get(j, own[:0]).astype(own.dtype)))
    }
    columns = list(schema)
    for j, codes in plain.items():
        columns[j] = replace(columns[j], missing=(*columns[j].missing, *map(spelled, codes)))
        every[j] = every[j].part(~np.isin(every[j].values, codes.astype(sample.dtype)))
    boxes = _boxes(columns, every, int((~np.isnan(sample)).any(axis=1).sum()))
    for j in boxes:
        columns[j] = as_box(columns[j]) if columns[j].levels else replace(columns[j], is_box=True)
    for j, tally in rest.items():
        if columns[j].scale == "numbers" and _holds_codes(names[j], tally):
            reason = "its name says that its numbers are codes"
            columns[j] = replace(columns[j], scale="codes", reason=reason)
    notes = [*_on_plain(plain, names), *_on_suspects(doubtful, rest, names)]
    if boxes:
        notes.append(f"Read {named_columns(boxes, names)} as boxes to tick, so a blank means no.")
    if chosen_by_us:
        notes += _on_kinds(rest, names, typed=options.types is not None)
    return replace(schema, columns=tuple(columns)), notes


def _boxes(columns: Sequence[Column], tallies: Sequence[Tally], n_rows: int) -> list[int]:
    """The columns of one value and blanks, if they are several or that value is a tick."""

    def tick(j: int) -> str:
        return text_of(columns[j].decode(tallies[j].values)[0])

    found = [
        j
        for j, (values, counts) in enumerate(tallies)
        if len(values) == 1
        and counts[0] < n_rows
        and (columns[j].levels not in ((), (False,)) or values[0] in range(1, 100))
    ]
    clear = [
        j for j in found if _LEAST_TICKS <= tallies[j].counts[0] <= (1 - _LEAST_BLANK) * n_rows
    ]
    return found if len(clear) > 1 else [j for j in clear if folded(tick(j)) in _TICKS]


def _holds_codes(name: str, tally: Tally) -> bool:
    few = len(tally.values) <= min(_MOST_CODES, tally.counts.sum() / 2)
    return few and not (tally.values % 1).any() and named_as_category(name)


def _on_plain(codes: Mapping[int, Floats], names: Sequence[str]) -> list[str]:
    if not codes:
        return []
    return [
        f"Read {listed(_texts(codes), most=12)} as no answer in {named_columns(codes, names)}, "
        "apart from the other values; --keep-codes fits such codes as numbers."
    ]


def _on_suspects(
    codes: Mapping[int, Floats], rest: Mapping[int, Tally], names: Sequence[str]
) -> list[str]:
    if not (texts := _texts(codes)):
        return []
    what, they = ("a number", "it marks") if len(texts) == 1 else ("numbers", "they mark")
    note = (
        f"Read {listed(texts, most=12)} as {what} in {named_columns(codes, names)}, apart from "
        f"the other values; if {they} no answer, give --missing={','.join(texts[:12])}"
    )
    found = np.concatenate([*codes.values()])
    if real := [j for j, tally in rest.items() if np.isin(found, tally.values).any()]:
        note += f", but mind that this also makes gaps in {named_columns(real, names)}"
    return [note + "."]


def _texts(codes: Mapping[int, Floats]) -> list[str]:
    return [*map(spelled, np.unique(np.concatenate([*codes.values()])))] if codes else []


def _on_kinds(tallies: Mapping[int, Tally], names: Sequence[str], typed: bool) -> list[str]:
    """With column types, codes of categories are no fault."""
    years = find_years(tallies, names)
    others = {j: tally for j, tally in tallies.items() if j not in years and not typed}
    kinds = {
        "years": years,
        "a spreadsheet's dates": find_days(tallies),
        "codes of categories": find_categories(others, names),
    }
    return [
        f"Kept {named_columns(columns, names)}, whose whole numbers look like {kind} rather "
        "than measurements; --exclude leaves a column out."
        for kind, columns in kinds.items()
        if columns
    ]
