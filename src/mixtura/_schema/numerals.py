"""Numbers as people write them. A cell is read twice: with a decimal point and a decimal comma."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mixtura._arrays import Flags, Floats
from mixtura._schema.spelling import MISSING, MISSING_WORDS, NONE_WORDS, numbers_among

# Other minus signs, and the full-width forms of East Asian keyboards.
_TYPESET = {"−": "-", "–": "-"} | {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,+-%"}
_UNIT = r"[$€£¥₩₹%원]"
_GROUP = r"['’_ \u00a0\u202f\u2009]"  # noqa: RUF001
_LOOSE = re.compile(
    rf"'?\(?[-+]?{_UNIT}? ?[-+]?(\d+([.,]\d+|{_GROUP}\d\d\d)*[.,]?|[.,]\d+)([eEdD][-+]?\d+)?"
    rf"-?\s?{_UNIT}?\)?|[-+]?(?i:inf|infinity)"
)
_NUMERAL = r"[-+−]?\d[\d.,' ]*?"
# Before a number, a plain letter makes a code, as in 'P12'. A wrongly decoded £ does not.
_WITH_UNIT = re.compile(
    rf"(?P<before>[^\x00-\x7f\s−]{{1,2}}|USD|EUR|GBP|CHF|R\$|US\$)\s?{_NUMERAL}"
    rf"|{_NUMERAL}\s?(?P<after>[^\d\s.,:+)-][^\s,]{{0,9}})"
)
_DOTTED = re.compile(r"\d+([.,])\d{1,2}[.,]\d+")  # A date, a version, or two numbers run together.


class Kind(IntEnum):
    EMPTY = 0
    MARKED = 1  # Spelled as missing.
    ANSWER = 2  # Such as 'unknown': a gap among numbers, but a level among words.
    NONE = 3  # Such as 'nil': the same, unless its column shows that it means 0.
    WORD = 4
    PLAIN = 5  # The same under both marks.
    POINT = 6  # A number only under a decimal point.
    COMMA = 7
    GROUPED_POINT = 8  # Such as 1,234.5: it also shows that the other mark groups thousands.
    GROUPED_COMMA = 9
    EITHER_POINT = 10  # Such as 1.234.
    EITHER_COMMA = 11


class Readings(NamedTuple):
    """Each cell's kind, and its value under each mark, which is NaN where it is no number."""

    kinds: NDArray[np.uint8]
    point: Floats
    comma: Floats


def looks_numeric(cell: str) -> bool:
    """Whether the cell looks like a number. The test is quick and lenient, to find the layout."""
    cell = cell if cell.isascii() else cell.translate(str.maketrans(_TYPESET))
    return bool(_LOOSE.fullmatch(cell)) and not _DOTTED.match(cell)


def looks_missing(cell: str) -> bool:
    return not cell or cell.lower() in MISSING


def is_word(cell: str) -> bool:
    return not looks_missing(cell) and not looks_numeric(cell)


def units_of(cells: pl.Series) -> pl.Series:
    """Return the currency or per cent sign of each cell, or ''."""
    return cells.str.extract(f"({_UNIT})").fill_null("")


def read_cells(cells: pl.Series, missing: Sequence[str], stored: Flags | None = None) -> Readings:
    """Read stripped text under both marks. `missing` adds to the usual spellings of a gap.

    The `stored` cells were numbers in their sheet, so no decimal mark applies to them.
    """
    point = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
    dotted = cells.str.contains(".", literal=True).fill_null(False).to_numpy()
    kinds = np.where(dotted, Kind.POINT, Kind.PLAIN).astype(np.uint8)
    readings = Readings(kinds, point, np.where(dotted, np.nan, point))
    either = cells.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$").fill_null(False).to_numpy()
    kinds[either], readings.comma[either] = Kind.EITHER_POINT, np.round(1000 * point[either])
    if stored is not None:
        kinds[stored], readings.comma[stored] = Kind.PLAIN, point[stored]

    if len(others := np.flatnonzero(np.isnan(point))):
        for whole, part in zip(readings, _read_unusual(cells.gather(others)), strict=True):
            whole[others] = part
    if missing:
        spelled = cells.str.to_lowercase().is_in([text.strip().lower() for text in missing])
        codes = numbers_among(missing)
        coded = np.where(np.isnan(point), np.isin(readings.comma, codes), np.isin(point, codes))
        coded &= kinds < Kind.EITHER_POINT  # These wait for their column's mark.
        gaps = spelled.fill_null(False).to_numpy() | coded
        kinds[gaps], point[gaps], readings.comma[gaps] = Kind.EMPTY, np.nan, np.nan
    return readings


def unit_in(cell: str) -> str:
    """Return what stands beside the number in a cell such as '39.1 mm', or '' for other text."""
    match = _WITH_UNIT.fullmatch(cell)
    return (match["before"] or match["after"]) if match else ""


def without_unit(cells: pl.Series, unit: str) -> pl.Series:
    """Return the text without the unit at either end."""
    if not unit:
        return cells
    return cells.str.strip_chars().str.strip_prefix(unit).str.strip_suffix(unit).str.strip_chars()


def numbers_in(texts: Sequence[str], unit: str, decimal: str) -> Floats:
    """Read a few cells under a known mark, or under the other if only that gives a number."""
    _, point, comma = read_cells(without_unit(pl.Series(texts, dtype=pl.String), unit), ())
    usual, other = (point, comma) if decimal == "." else (comma, point)
    return np.where(np.isnan(usual), other, usual)


def _read_unusual(cells: pl.Series) -> Readings:
    cells = cells.fill_null("")
    kinds = np.where((cells == "").to_numpy(), Kind.EMPTY, Kind.WORD).astype(np.uint8)
    readings = Readings(kinds, np.full(len(cells), np.nan), np.full(len(cells), np.nan))

    # Most are plain decimal commas, which need none of the slower patterns below.
    simple = cells.str.contains(r"^-?[0-9]+,([0-9]{1,2}|[0-9]{4,})$").to_numpy()
    decimals = cells.filter(simple).str.replace(",", ".", literal=True)
    kinds[simple], readings.comma[simple] = Kind.COMMA, decimals.cast(pl.Float64).to_numpy()

    has_digit = cells.str.contains(r"\d").to_numpy()
    lowered = cells.str.to_lowercase()
    kinds[marked := lowered.is_in(MISSING).to_numpy()] = Kind.MARKED
    kinds[lowered.is_in(MISSING_WORDS).to_numpy()] = Kind.ANSWER
    kinds[lowered.is_in(NONE_WORDS).to_numpy()] = Kind.NONE
    if len(rest := np.flatnonzero(has_digit & ~simple & ~marked)):
        for whole, part in zip(readings, _read_decorated(cells.gather(rest)), strict=True):
            whole[rest] = part
    return readings


def _read_decorated(cells: pl.Series) -> Readings:
    bare = (
        cells.str.replace_many(list(_TYPESET), list(_TYPESET.values()))
        .str.replace(rf"^'|\s?{_UNIT}\s?", "")
        .str.replace(r"^\(([0-9.,].*)\)$", "-$1")  # Two ways in which accounts show a loss.
        .str.replace(r"^([0-9.,]+)-$", "-$1")
        .str.replace(r"([0-9.])[dD]([-+][0-9]+)$", "${1}e$2")  # Fortran's exponent.
    )
    point, comma = _value(bare, ".", ","), _value(bare, ",", ".")
    has_point, has_comma = (bare.str.contains(mark, literal=True).to_numpy() for mark in ".,")
    no_point, no_comma = np.isnan(point), np.isnan(comma)
    kinds = np.select(
        [no_point & no_comma, no_comma & has_comma, no_comma, no_point & has_point, no_point],
        [Kind.WORD, Kind.GROUPED_POINT, Kind.POINT, Kind.GROUPED_COMMA, Kind.COMMA],
        np.select([has_point, has_comma], [Kind.EITHER_POINT, Kind.EITHER_COMMA], Kind.PLAIN),
    )
    return Readings(kinds.astype(np.uint8), point, comma)


def _value(cells: pl.Series, mark: str, other: str) -> Floats:
    group = f"([{other}]|{_GROUP})"
    # Thousands, or India's lakhs and crores.
    grouped = rf"[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}}"
    pattern = rf"^[-+]?({grouped}|[0-9]*)([{mark}][0-9]*)?([eE][-+]?[0-9]+)?$"
    plain = cells.str.replace_all(group, "").str.replace(mark, ".", literal=True)
    values = plain.cast(pl.Float64, strict=False).to_numpy()
    return np.where(cells.str.contains(pattern).to_numpy(), values, np.nan)
