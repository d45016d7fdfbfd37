"""Cells that lie far from a sheet's table, as one does after a slip of Ctrl and an arrow key."""

import io
import posixpath
import re
import zipfile
import zlib
from xml.etree import ElementTree

import numpy as np

from mixtura._arrays import Flags, Integers
from mixtura._wording import listed

_LEAST_GAP = 100  # Of empty rows or columns.
_MOST_AREA = 1 << 23  # A sheet is loaded as one rectangle, at 32 bytes for each empty cell too.
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def are_stray(rows: Integers, columns: Integers, most: int) -> Flags:
    """Given each filled cell's place. More than `most` cells beyond a gap are no slip."""
    return (rows > _reach(rows, most)) | (columns > _reach(columns, most))


def named_cells(rows: Integers, columns: Integers) -> str:
    """'cell B3', or 'cells B3 and C4', for places that count from 0."""
    names = (f"{_letters(j)}{i + 1}" for i, j in zip(rows.tolist(), columns.tolist(), strict=True))
    return f"cell{'s' * (len(rows) > 1)} {listed(names)}"


def refuse_sprawl(content: bytes, sheet: str) -> None:
    """Before an .xlsx sheet is loaded, since the process dies if its rectangle does not fit."""
    xml = _sheet_xml(content, sheet)
    corner = _DIMENSION.search(xml, endpos=1 << 12)
    if corner and _number(corner[1]) * int(corner[2]) <= _MOST_AREA:
        return
    # The dimension also covers cells that are only formatted, which take no room.
    places = ((int(cell[2]) - 1, _number(cell[1]) - 1) for cell in _FILLED_CELL.finditer(xml))
    rows, columns = np.fromiter(places, (np.int64, 2)).T
    far = are_stray(rows, columns, most=max(len(rows) // 2, 1))
    if far.any() and _area(rows, columns) > max(_MOST_AREA, 4 * _area(rows[~far], columns[~far])):
        raise ValueError(
            f"The sheet {sheet!r} has something, if only a space, in "
            f"{named_cells(rows[far], columns[far])}, so far from its table that it would not "
            "fit in memory; clear that, or copy the table to a new workbook."
        )


def _reach(places: Integers, most: int) -> int:
    """The last row or column before the first wide gap that has few cells beyond it."""
    counts = np.bincount(places)
    used = np.flatnonzero(counts)
    beyond = len(places) - np.cumsum(counts[used])
    ends = used[:-1][(np.diff(used) > _LEAST_GAP) & (beyond[:-1] <= most)]
    return int(ends[0]) if len(ends) else len(counts)


def _area(rows: Integers, columns: Integers) -> int:
    return int(rows.max(initial=0) + 1) * int(columns.max(initial=0) + 1)


def _sheet_xml(content: bytes, sheet: str) -> bytes:
    """Empty for other kinds of workbook, and for a damaged one, which loading will report."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            targets = {link.get("Id"): link.attrib["Target"] for link in links}
            entry = {e.get("name"): e for e in sheets.iterfind(".//{*}sheet")}[sheet]
            target = next(targets[value] for key, value in entry.items() if key.endswith("}id"))
            return archive.read(posixpath.join("xl", target).lstrip("/"))
    except (zipfile.BadZipFile, zlib.error, KeyError):
        return b""


def _number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)
