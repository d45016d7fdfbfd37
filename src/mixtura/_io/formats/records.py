"""Find the separator of a text, and split its lines into cells without losing count of them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from mixtura._io.options import SPACES
from mixtura._schema.numerals import is_word, looks_missing, looks_numeric

_WIDE_SPACES = "  "  # As a separator: two spaces or more, so that a cell may hold one.
_WORDS = {
    SPACES: r'"(?:[^"]|"")*"|[^ \t\n]+',
    _WIDE_SPACES: r'"(?:[^"]|"")*"|[^ \t\n]+(?: [^ \t\n]+)*',
}
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_RECORDS = pl.Schema({"line": pl.Int64(), "cells": pl.List(pl.String())})
# How far each is trusted. Spaces also stand inside cells and around other separators.
_TRUST = {"\t": 1.0, ";": 1.0, "|": 1.0, ",": 1.0, SPACES: 0.6, _WIDE_SPACES: 0.6}
_ONE_COLUMN = 0.5
_UNFIT_HEADER = 0.25
_SAMPLE_CHARACTERS = 1 << 17


class Row(NamedTuple):
    line: int
    cells: list[str]


def rows_of(records: pl.DataFrame) -> list[Row]:
    return [Row(line, [cell.strip() for cell in cells]) for line, cells in records.iter_rows()]


def _split_line(line: str, separator: str) -> list[str]:
    """Split one line by itself, which is enough to judge a separator by."""
    if separator in _WORDS:
        return [word.strip('"') for word in re.findall(_WORDS[separator], line)]
    try:
        cells = next(_reader([line], separator))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def split_lines(lines: list[str], first: int, separator: str, more: Iterator[str]) -> pl.DataFrame:
    """Split lines into records of a line number and cells. `first` numbers the first line.

    If the last line ends inside quotes, `lines` grows by the rest of its record, from `more`.
    """
    text = pl.Series(lines, dtype=pl.String)
    if separator in _WORDS:
        bare = pl.element().str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"', literal=True)
        cells = text.str.extract_all(_WORDS[separator]).list.eval(bare)
    elif text.str.contains('"', literal=True).any():
        rows = list(_quoted_rows(lines, first, separator, more))
        # Joined and split again, since Polars takes in nested lists ten times more slowly.
        joined = pl.Series(["\0".join(row.cells) for row in rows], dtype=pl.String)
        return pl.DataFrame([pl.Series([r.line for r in rows]), joined.str.split("\0")], _RECORDS)
    else:
        cells = text.str.strip_suffix("\n").str.split(separator)
    return pl.DataFrame([pl.int_range(first, first + len(lines), eager=True), cells], _RECORDS)


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _quoted_rows(
    lines: list[str], first: int, separator: str, more: Iterator[str]
) -> Iterator[Row]:
    start = end = 0

    def feed() -> Iterator[str]:
        nonlocal end
        while end < len(lines) or (line := next(more, None)) is not None:
            if end == len(lines):
                lines.append(line or "")
            end += 1
            is_comment = end == start + 1 and lines[start].startswith("# ")
            odd = is_comment and lines[start].count('"') % 2
            yield lines[start].replace('"', "") if odd else lines[end - 1]

    # Many programs write tabs with no quoting at all, so there a stray mark is only text.
    is_tabbed = separator == "\t"
    reader = _reader(feed(), separator, strict=is_tabbed)
    while start < len(lines):
        try:
            cells = next(reader)
            if end > start + 1:
                _check_span(lines[start:end], separator)
        except csv.Error:
            if not is_tabbed:
                raise ValueError(
                    f"Line {first + start:,} opens a quotation mark that is not closed at the end "
                    f"of its cell (or within {csv.field_size_limit():,} characters); close the "
                    "quote, or remove it."
                ) from None
            cells, end = _split_ignoring_quotes(lines[start], separator), start + 1
            reader = _reader(feed(), separator, strict=True)
        yield Row(first + start, cells)
        start = end


def _check_span(lines: Sequence[str], separator: str) -> None:
    """Refuse a record of several lines if a stray quotation mark has swallowed rows into it."""
    next(_reader((re.sub(r'" +', '"', line) for line in lines), separator, strict=True))
    first, *others = (_split_ignoring_quotes(line, separator) for line in lines if line.strip())
    numeric = [j for j, cell in enumerate(first) if looks_numeric(cell)]

    def is_a_row(cells: list[str]) -> bool:
        if len(cells) != len(first) or any(is_word(cells[j]) for j in numeric):
            return False
        return any(looks_numeric(cells[j]) for j in numeric or range(len(cells)))

    if 2 * sum(map(is_a_row, others)) >= len(others):
        raise csv.Error("two stray quotes enclose rows")


def _split_ignoring_quotes(line: str, separator: str) -> list[str]:
    """Split the line at every separator, inside quotes too."""
    cells = (cell.strip() for cell in line.split(separator))
    return [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells]


def find_separator(lines: Sequence[str], decimal: str | None) -> str:
    """Return the separator under which most of the text turns into numbers."""
    filled = [line for line in lines if line.strip()]
    filled = filled[: max(_SAMPLE_CHARACTERS // max(map(len, filled), default=1), 8)]
    trust = _TRUST | ({",": 0.4} if decimal == "," else {})
    return max(trust, key=lambda s: _score([_split_line(line, s) for line in filled], trust[s]))


def _score(rows: Sequence[list[str]], trust: float) -> tuple[float, int]:
    """Count the characters of numbers in rows of the usual width. That width breaks a tie."""
    digits = [sum(len(cell) + 1 for cell in row if looks_numeric(cell)) for row in rows]
    by_width = Counter[int]()
    for row, count in zip(rows, digits, strict=True):
        by_width[len(row)] += count
    if not any(digits):
        return 0, Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    width, total = by_width.most_common(1)[0]
    first = next(i for i, row in enumerate(rows) if digits[i] and len(row) == width)
    above = [row for row in rows[:first] if not all(map(looks_missing, row))]
    if above and not any(_could_be_header(row, width) for row in above):
        trust *= _UNFIT_HEADER
    return total * (trust * _ONE_COLUMN if width == 1 else trust), width


def _could_be_header(row: list[str], width: int) -> bool:
    """Whether the row has a name for each column. R omits the first, and NumPy adds a '#'."""
    n_names = len(row) - (row[0] == "#" and len(row) > width)
    return n_names == width or (n_names > 1 and abs(n_names - width) == 1)
