"""What a column's values show: codes for no answer, ticked boxes, years and codes of categories."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats
from mixtura._io.columns.codes import find_suspects, plain_codes, spelled, spelled_codes
from mixtura._io.columns.identifiers import words_of
from mixtura._io.columns.levels import as_box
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
_LEAST_ROWS = 20  # With fewer, any column has few values.
_MOST_LEVELS = 12  # Unless the name says that they are categories.
_LEAST_ITEMS = 3  # So many columns on one scale are a questionnaire.
_DAYS = 32_874, 51_501  # From 1990 to 2040, as a spreadsheet counts days.

_CATEGORY = re.compile(
    r"\b(region|state|country|county|district|city|zone|site|channel|sex|gender|race|ethnicity"
    r"|marital|religion|education|occupation|industry|sector|department|status|type|kind|class"
    r"|category|cat|group|grp|cluster|segment|component|label|species|cultivar|condition|arm"
    r"|treatment|batch|wave|origin|brand|season|quarter|month|weekday)( \d+)?$"
    r"|(성별|지역|구분|유형|종류|집단|그룹|학년)$"
)
_COUNT = re.compile(r"\b(n|no|num|number|count|total|per)\b")
_AMOUNT = re.compile(r"\b(score|rating|age|size)\b|[^su]s$|수$")  # Or any plural.
_YEAR = re.compile(r"\b(year|yr|jahr|año|ano|anno|année|jaar|cohort|yob)\b|(연도|년도|년)$")


def refined(
    schema: Schema, sample: Floats, options: Options, chosen_by_us: bool
) -> tuple[Schema, list[str]]:
    """Return the schema with what a sample of its encoded rows adds to it, and notes.

    A schema that came with the options is that of a fitted model, and stays as it is.
    """
    names, every = [str(column.name) for column in schema], tallies_of(sample)
    numbers = {j: every[j] for j, column in enumerate(schema) if not column.levels}
    suspects = find_suspects(numbers)
    rest = {j: own.without(suspects.get(j, ())) for j, own in numbers.items()}
    if options.schema:
        return schema, _notes_on_suspects(suspects, rest, names)
    plain = {} if options.keep_codes else plain_codes(suspects, numbers, names)
    doubtful = {
        j: left
        for j, own in suspects.items()
        if len(left := np.setdiff1d(own, plain.get(j, own[:0]).astype(own.dtype)))
    }
    columns = list(schema)
    for j, codes in plain.items():
        columns[j] = replace(columns[j], missing=(*columns[j].missing, *map(spelled, codes)))
        every[j] = every[j].without(codes.astype(sample.dtype))
    boxes = _find_boxes(columns, every, int((~np.isnan(sample)).any(axis=1).sum()))
    for j in boxes:
        columns[j] = as_box(columns[j]) if columns[j].levels else replace(columns[j], is_box=True)
    for j, tally in rest.items():
        if columns[j].scale == "numbers" and _is_named_as_codes(names[j], tally):
            reason = "its name says that its numbers are codes"
            columns[j] = replace(columns[j], scale="codes", reason=reason)
    note = (
        f"Read {listed(spelled_codes(plain), most=12)} as no answer in "
        f"{named_columns(plain, names)}, apart from the other values; "
        "--keep-codes fits such codes as numbers."
    )
    notes = ([note] if plain else []) + _notes_on_suspects(doubtful, rest, names)
    if boxes:
        notes.append(f"Read {named_columns(boxes, names)} as boxes to tick, so a blank means no.")
    if chosen_by_us:
        notes += _notes_on_whole_numbers(rest, names, typed=options.types is not None)
    return replace(schema, columns=tuple(columns)), notes


def _find_boxes(columns: Sequence[Column], tallies: Sequence[Tally], n_rows: int) -> list[int]:
    """Find the columns of one value and blanks, if they are several or that value is a tick."""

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


def _notes_on_suspects(
    codes: Mapping[int, Floats], rest: Mapping[int, Tally], names: Sequence[str]
) -> list[str]:
    if not (texts := spelled_codes(codes)):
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


def _notes_on_whole_numbers(
    tallies: Mapping[int, Tally], names: Sequence[str], typed: bool
) -> list[str]:
    """Return notes on years, dates and, unless columns are `typed`, codes of categories."""
    years = _find_years(tallies, names)
    others = {j: tally for j, tally in tallies.items() if j not in years and not typed}
    kinds = {
        "years": years,
        "a spreadsheet's dates": _find_days(tallies),
        "codes of categories": _find_categories(others, names),
    }
    return [
        f"Kept {named_columns(columns, names)}, whose whole numbers look like {kind} rather "
        "than measurements; --exclude leaves a column out."
        for kind, columns in kinds.items()
        if columns
    ]


def _is_named_as_codes(name: str, tally: Tally) -> bool:
    """Whether a few whole numbers stand under a name such as 'region'."""
    words, are_few = words_of(name), len(tally.values) <= min(_MOST_CODES, tally.counts.sum() / 2)
    is_named = _CATEGORY.search(words) and not (name.startswith("#") or _COUNT.search(words))
    return bool(is_named) and are_few and not (tally.values % 1).any()


def _find_years(tallies: Mapping[int, Tally], names: Sequence[str]) -> list[int]:
    def holds_years(tally: Tally, words: str) -> bool:
        low, high = tally.values[[0, -1]]
        if _YEAR.search(words):
            is_short = bool(re.fullmatch("(model |birth )?(year|yr)", words))
            return is_short or 1000 <= low <= high <= 2200
        return 1900 <= low <= high <= 2040 and tally.counts.sum() >= _LEAST_ROWS

    return [j for j, t in tallies.items() if _is_whole(t) and holds_years(t, words_of(names[j]))]


def _find_days(tallies: Mapping[int, Tally]) -> list[int]:
    """Find dates that a spreadsheet wrote as its count of days. Amounts this large vary more."""
    first, last = _DAYS
    return [
        j
        for j, tally in tallies.items()
        if _is_whole(tally)
        and first <= tally.values[0] <= tally.values[-1] <= last
        and (tally.values % 10).any()
        and tally.counts.sum() >= _LEAST_ROWS
    ]


def _find_categories(tallies: Mapping[int, Tally], names: Sequence[str]) -> list[int]:
    whole = {j: tally for j, tally in tallies.items() if _is_whole(tally) and _repeats(tally)}
    n_items = Counter(tally.values[-1] for tally in whole.values() if _is_numbered(tally))

    def holds_codes(tally: Tally, name: str) -> bool:
        if name.startswith("#") or _COUNT.search(words := words_of(name)):
            return False
        if _CATEGORY.search(words):
            return True
        if _AMOUNT.search(words) or tally.counts.sum() < _LEAST_ROWS:
            return False
        if not _is_numbered(tally) or _thins_out(tally):
            return False
        top = tally.values[-1]
        return top <= 2 or n_items[top] < _LEAST_ITEMS

    return [j for j, tally in whole.items() if holds_codes(tally, names[j])]


def _is_whole(tally: Tally) -> bool:
    return len(tally.values) > 0 and not (tally.values % 1).any()


def _repeats(tally: Tally) -> bool:
    return 1 < len(tally.values) <= min(tally.counts.sum() // 2, _MOST_CODES)


def _is_numbered(tally: Tally) -> bool:
    """Whether the values are 0 or 1, and then each number up to a small one."""
    low, high = tally.values[[0, -1]]
    return low in (0, 1) and high - low + 1 == len(tally.values) <= _MOST_LEVELS


def _thins_out(tally: Tally) -> bool:
    """Whether the top value is rare, as it is among counts and ratings but seldom among codes."""
    if len(tally.values) < (4 if tally.values[0] else 3):
        return False
    return bool(tally.counts[-1] < np.max(tally.counts) / 3)
