"""Split lines of text into cells, without losing count of the lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from mixtura._io.options import SPACES

WIDE_SPACES = "  "  # As a separator: two spaces or more, so that a cell may hold one.
_WORDS = {
    SPACES: r'"(?:[^"]|"")*"|[^ \t\n]+',
    WIDE_SPACES: r'"(?:[^"]|"")*"|[^ \t\n]+(?: [^ \t\n]+)*',
}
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

    reader = _reader(feed(), separator)
    while start < len(lines):
        try:
            cells = next(reader)
            if end > start + 1:  # A stray quote would swallow rows, so be strict with these.
                unpadded = (re.sub(r'" +', '"', line) for line in lines[start:end])
                next(_reader(unpadded, separator, strict=True))
        except csv.Error:
            raise ValueError(
                f"Line {first + start:,} opens a quotation mark that is not closed at the end of "
                f"its cell (or within {csv.field_size_limit():,} characters); close or remove it."
            ) from None
        yield Row(first + start, cells)
        start = end
