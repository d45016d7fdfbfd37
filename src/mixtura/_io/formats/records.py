"""Split lines of text into cells, without losing count of the lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from mixtura._io.options import SPACES
from mixtura._schema.numerals import is_word, looks_numeric

WIDE_SPACES = "  "  # As a separator: two spaces or more, so that a cell may hold one.
_WORDS = {
    SPACES: r'"(?:[^"]|"")*"|[^ \t\n]+',
    WIDE_SPACES: r'"(?:[^"]|"")*"|[^ \t\n]+(?: [^ \t\n]+)*',
}
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
RECORDS = pl.Schema({"line": pl.Int64(), "cells": pl.List(pl.String())})


class Row(NamedTuple):
    line: int
    cells: list[str]


def rows_of(records: pl.DataFrame) -> list[Row]:
    return [Row(line, [cell.strip() for cell in cells]) for line, cells in records.iter_rows()]


def split_line(line: str, separator: str) -> list[str]:
    """A line by itself, which is enough to judge a separator by."""
    if separator in _WORDS:
        return [word.strip('"') for word in re.findall(_WORDS[separator], line)]
    try:
        cells = next(_reader([line], separator))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def split_lines(lines: list[str], first: int, separator: str, more: Iterator[str]) -> pl.DataFrame:
    """Records. If the last line ends inside quotes, `lines` grows by the rest of its record."""
    text = pl.Series(lines, dtype=pl.String)
    if separator in _WORDS:
        bare = pl.element().str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"', literal=True)
        cells = text.str.extract_all(_WORDS[separator]).list.eval(bare)
    elif text.str.contains('"', literal=True).any():
        rows = list(_quoted_rows(lines, first, separator, more))
        return _records(rows)
    else:
        cells = text.str.strip_suffix("\n").str.split(separator)
    return pl.DataFrame([pl.int_range(first, first + len(lines), eager=True), cells], RECORDS)


def _records(rows: Sequence[Row]) -> pl.DataFrame:
    """Joined and split again, since Polars takes in nested lists ten times more slowly."""
    joined = pl.Series(["\0".join(row.cells) for row in rows], dtype=pl.String)
    return pl.DataFrame([pl.Series([row.line for row in rows]), joined.str.split("\0")], RECORDS)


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
            cells, end = _split_bluntly(lines[start], separator), start + 1
            reader = _reader(feed(), separator, strict=True)
        yield Row(first + start, cells)
        start = end


def _check_span(lines: Sequence[str], separator: str) -> None:
    """A stray quote would swallow rows, so be strict with a record of several lines."""
    next(_reader((re.sub(r'" +', '"', line) for line in lines), separator, strict=True))
    first, *others = (_split_bluntly(line, separator) for line in lines if line.strip())
    numeric = [j for j, cell in enumerate(first) if looks_numeric(cell)]

    def is_a_row(cells: list[str]) -> bool:
        if len(cells) != len(first) or any(is_word(cells[j]) for j in numeric):
            return False
        return any(looks_numeric(cells[j]) for j in numeric or range(len(cells)))

    if 2 * sum(map(is_a_row, others)) >= len(others):
        raise csv.Error("two stray quotes enclose rows")


def _split_bluntly(line: str, separator: str) -> list[str]:
    """At every separator, inside quotes too."""
    cells = (cell.strip() for cell in line.split(separator))
    return [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells]
