"""Delimited and space-aligned text."""

import io
import itertools
import math
import re
from collections.abc import Iterator
from typing import IO

import charset_normalizer
import polars as pl

from mixtura._io.formats.body import Ledger, body_grid
from mixtura._io.formats.header import HEAD_ROWS
from mixtura._io.formats.records import find_separator, split_lines
from mixtura._io.grid import Grid
from mixtura._io.options import Options

_SAMPLE_BYTES = 1 << 22
_BATCH_CHARACTERS = 1 << 20
_MOST_BATCH_LINES = 1 << 16
_LEAST_BATCH_LINES = 8
# A table has few letters to judge by, so rare encodings would often win by chance.
_ENCODINGS = [
    *("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1250", "cp1251", "cp949", "cp932", "gb18030"),
]
_BEYOND_UNITS = re.compile("[^\t-~£€¥¢°µ±²‰\xa0]")  # Such signs are a mess in prose, not here.
_OTHER_FORMAT = re.compile(r'\s*(\{\s*["\n]|\[\s*[\[{]|<\?xml|<!doctype|<html|<table|%PDF)', re.I)
_NO_TABLE = "save it as CSV, Excel, Parquet or .npy"


def text_grid(stream: IO[bytes], options: Options) -> Grid:
    encoding = options.encoding or _guess_encoding(stream)
    lines, notes = _lines(stream, encoding), []
    if not options.encoding and not encoding.startswith("utf"):
        notes.append(f"Read the text as {encoding}; if names or signs look wrong, give --encoding.")

    # Nothing above a header that the user points to may upset the parsing.
    n_above = (options.header_row or 1) - 1
    above = [line.replace('"', "") for line in itertools.islice(lines, n_above)]
    head = _next_batch(lines)
    if _OTHER_FORMAT.match("".join(head[:2])):
        raise ValueError(f"The file is JSON, markup or PDF, not a table; {_NO_TABLE}.")
    separator = options.separator or find_separator(head[:HEAD_ROWS], options.decimal)
    ledger, head = Ledger("line", notes), above + head
    comments = {i for i, line in enumerate(head, 1) if line.lstrip().startswith("#")}
    return body_grid(_records(head, lines, separator, ledger), separator, ledger, options, comments)


def _guess_encoding(stream: IO[bytes]) -> str:
    # With no limit on the mess, since a £ or ° in every row would count against the right one.
    matches = charset_normalizer.from_bytes(
        _sample(stream), threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    if not matches:
        raise ValueError(
            f"The file is not text in a usual encoding; give --encoding, or {_NO_TABLE}."
        )
    readings = (reading for match in matches for reading in (match, *match.submatch))
    return min(readings, key=_rank).encoding.replace("ascii", "utf_8")  # Letters may come later.


def _rank(reading: charset_normalizer.CharsetMatch) -> tuple[bool, float, bool]:
    """Put UTF-8 first and the others by their mess, with Western Excel's code page on a tie."""
    # UTF-16 without its mark can be valid UTF-8 too, with a NUL beside each character.
    is_utf_8 = reading.encoding in ("ascii", "utf_8") and 0 not in reading.raw[:64]
    mess = reading.chaos if _BEYOND_UNITS.search(str(reading)) else 0
    return not is_utf_8, mess, reading.encoding != "cp1252"


def _sample(stream: IO[bytes]) -> bytes:
    """Read the start of the file, up to the end of a character."""
    sample = bytearray(stream.read(_SAMPLE_BYTES))
    while not sample[-1:].isascii() and (more := stream.read(4)):  # Whole units of UTF-32 too.
        sample += more
    stream.seek(0)
    return bytes(sample)


def _lines(stream: IO[bytes], encoding: str) -> Iterator[str]:
    """Yield the lines as text, each ending in a plain newline."""
    with io.TextIOWrapper(stream, encoding) as text:
        done = 0
        try:
            while lines := text.readlines(1 << 16):
                whole = "".join(lines)
                if "\0" in whole:
                    line = done + whole.count("\n", 0, whole.index("\0")) + 1
                    raise ValueError(
                        f"Line {line:,} holds a NUL byte, so the file is damaged or is not "
                        f"{encoding} text; name its encoding with --encoding, or {_NO_TABLE}."
                    )
                if "\ufeff" in whole or "\x1a" in whole:  # Marks of a file's start and its end.
                    lines = [line.lstrip("\ufeff").removesuffix("\x1a") for line in lines]
                yield from lines
                done += len(lines)
        except UnicodeError:
            raise ValueError(
                f"The file is not {encoding} text{f' after line {done:,}' if done else ''}; "
                f"name its encoding with --encoding, or {_NO_TABLE}."
            ) from None


def _next_batch(lines: Iterator[str]) -> list[str]:
    batch = list(itertools.islice(lines, _LEAST_BATCH_LINES))
    size = sum(map(len, batch))
    while size < _BATCH_CHARACTERS and len(batch) < _MOST_BATCH_LINES:
        if not (more := list(itertools.islice(lines, min(len(batch), 1024)))):
            break
        batch += more
        size += sum(map(len, more))
    return batch


def _records(
    batch: list[str], lines: Iterator[str], separator: str, ledger: Ledger
) -> Iterator[pl.DataFrame]:
    first = 1
    while batch:
        records = split_lines(batch, first, separator, lines)
        first += len(batch)
        starts = records["line"]
        ledger.add("spanning", starts.filter(starts.shift(-1, fill_value=first) > starts + 1))
        yield records
        batch = _next_batch(lines)
