"""Excel and OpenDocument workbooks. A sheet becomes rows of text, and is then read as a CSV is."""

import io
import itertools
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from mixtura._arrays import Flags, Integers
from mixtura._io.formats.body import TOTAL, Ledger, body_grid
from mixtura._io.formats.header import HEAD_ROWS
from mixtura._io.grid import Grid
from mixtura._io.options import Options
from mixtura._io.spool import batch_rows
from mixtura._schema.numerals import looks_numeric
from mixtura._wording import folded, listed

_LEAST_NUMBERS = 5  # In one column. A sheet with fewer is a cover or a legend.
_MOST_STRAYS = 5
_LEAST_GAP = 100  # Of empty rows or columns.
_MOST_AREA = 1 << 23  # A sheet is loaded as one rectangle, at 32 bytes for each empty cell too.
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


class _Sheet(NamedTuple):
    name: str
    texts: pl.Series  # Row after row, from cell A1.
    stored: Flags  # By row and column: whether the cell is a number, and not text that spells one.
    merged: Sequence[tuple[tuple[int, int], tuple[int, int]]]  # Each range's first and last cell.

    def filled(self) -> Flags:
        return (self.texts.str.strip_chars() != "").to_numpy().reshape(self.stored.shape)


def workbook_grid(content: bytes, options: Options) -> Grid:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if options.sheet is not None:
            sheet = _load(book, content, _find_sheet(book.sheet_names, options.sheet))
        elif (usual := options.saved.sheet) in book.sheet_names:
            sheet = _load(book, content, usual)
        else:
            sheet = _first_table(book, content)
    except CalamineError as error:
        raise ValueError(
            f"The file cannot be read as a workbook ({error}): it is damaged, has a password, or "
            "is some other archive; save it again as .xlsx or CSV."
        ) from None
    sheet, notes = _cropped(sheet, most_strays=0 if options.keep_rows else _MOST_STRAYS)
    sheet = _filled_down(sheet, options.keep_rows) if sheet.merged else sheet
    if options.sheet is None and (others := [repr(s) for s in book.sheet_names if s != sheet.name]):
        notes.append(
            f"Read the sheet {sheet.name!r}, not {listed(others)}; --sheet chooses another."
        )
    grid = body_grid(_records(sheet, options.header_row or 0), None, Ledger("row", notes), options)
    return replace(grid, stored=sheet.stored, sheet=sheet.name)


def _find_sheet(names: Sequence[str], sheet: str | int) -> str:
    if isinstance(sheet, str):
        for name in sorted(names, key=lambda name: name != sheet):
            if folded(name) == folded(sheet):
                return name
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise ValueError(
        f"The workbook has no sheet {sheet!r}; --sheet takes a position from 1, or a name "
        f"among {listed(map(repr, names), most=12)}."
    )


def _first_table(book: CalamineWorkbook, content: bytes) -> _Sheet:
    def n_numbers(sheet: _Sheet) -> int:
        width = sheet.stored.shape[1]
        head = sheet.texts.head(HEAD_ROWS * width)
        places = [i % width for i, cell in enumerate(head) if cell and looks_numeric(cell)]
        return int(np.bincount(places).max()) if places else 0

    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    covers = []
    for name in shown or book.sheet_names:
        sheet = _load(book, content, name)
        if n_numbers(sheet) >= _LEAST_NUMBERS:
            return sheet
        covers.append(sheet)
    return max(covers, key=n_numbers)


def _load(book: CalamineWorkbook, content: bytes, name: str) -> _Sheet:
    _refuse_huge_sheet(content, name)
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument.
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False)
    cells = list(itertools.chain.from_iterable(rows))
    stored = np.fromiter((type(cell) in (float, int) for cell in cells), bool, len(cells))
    texts = pl.Series(
        [cell if type(cell) is str else _spelled(cell) for cell in cells], dtype=pl.String
    )
    return _Sheet(name, texts, stored.reshape(len(rows), len(rows[0]) if rows else 0), merged)


def _spelled(value: object) -> str:
    """Return a cell as text, with every digit of a number and no midnight after a date."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0").removesuffix(" 00:00:00")


def _cropped(sheet: _Sheet, most_strays: int) -> tuple[_Sheet, list[str]]:
    """Cut off blank and stray cells to the right and below, with a note on the stray ones."""
    rows, columns = np.argwhere(sheet.filled()).T
    if not len(rows):
        raise ValueError(f"The sheet {sheet.name!r} is empty; choose another with --sheet.")
    far = _are_stray(rows, columns, min(most_strays, len(rows) // 4))
    height, width = rows[~far].max() + 1, columns[~far].max() + 1
    kept = (np.arange(height)[:, None] * sheet.stored.shape[1] + np.arange(width)).ravel()
    note = (
        f"Left out {_named_cells(rows[far], columns[far])}: far from the table; "
        "--keep-rows keeps such cells."
    )
    cropped = sheet._replace(texts=sheet.texts.gather(kept), stored=sheet.stored[:height, :width])
    return cropped, [note] if far.any() else []


def _filled_down(sheet: _Sheet, keep_rows: bool) -> _Sheet:
    """Repeat each merged cell in the rows that it spans, in its first column.

    A row with nothing of its own stays empty, so that a tall title or record counts once. A
    subtotal keeps its label in front, by which it is known.
    """
    filled = sheet.filled()
    sources = np.arange(filled.size).reshape(filled.shape)
    labels = sheet.texts.gather(sources[:, 0] + filled.argmax(axis=1)).str.strip_chars()
    is_data = filled.any(axis=1) & (keep_rows | ~labels.str.contains(TOTAL).to_numpy())
    vacant = ~filled & is_data[:, None]
    for (top, left), (bottom, _) in sheet.merged:
        span = np.s_[top : bottom + 1, left : left + 1]
        sources[span][vacant[span]] = top * filled.shape[1] + left
    texts = sheet.texts.gather(sources.ravel())
    return sheet._replace(texts=texts, stored=sheet.stored.ravel()[sources])


def _records(sheet: _Sheet, header_row: int) -> Iterator[pl.DataFrame]:
    height, width = sheet.stored.shape
    cells = sheet.texts.reshape((height, width)).arr.to_list()
    records = pl.DataFrame({"line": np.arange(height) + 1, "cells": cells})
    return records.iter_slices(header_row + max(batch_rows(width), 8))


def _are_stray(rows: Integers, columns: Integers, most: int) -> Flags:
    """Flag the cells at these places that lie far from the table, if they are at `most` so many."""
    return (rows > _end_of_table(rows, most)) | (columns > _end_of_table(columns, most))


def _named_cells(rows: Integers, columns: Integers) -> str:
    """Return 'cell B3' or 'cells B3 and C4', for places that count from 0."""
    names = (
        f"{_column_letters(j)}{i + 1}" for i, j in zip(rows.tolist(), columns.tolist(), strict=True)
    )
    return f"cell{'s' * (len(rows) > 1)} {listed(names)}"


def _refuse_huge_sheet(content: bytes, sheet: str) -> None:
    """Refuse an .xlsx sheet that a stray cell makes so large that loading would end the process."""
    xml = _sheet_xml(content, sheet)
    corner = _DIMENSION.search(xml, endpos=1 << 12)
    if corner and _column_number(corner[1]) * int(corner[2]) <= _MOST_AREA:
        return
    # The dimension also covers cells that are only formatted, which take no room.
    places = (
        (int(cell[2]) - 1, _column_number(cell[1]) - 1) for cell in _FILLED_CELL.finditer(xml)
    )
    rows, columns = np.fromiter(places, (np.int64, 2)).T
    far = _are_stray(rows, columns, most=max(len(rows) // 2, 1))
    if far.any() and _area(rows, columns) > max(_MOST_AREA, 4 * _area(rows[~far], columns[~far])):
        raise ValueError(
            f"The sheet {sheet!r} has something, if only a space, in "
            f"{_named_cells(rows[far], columns[far])}, so far from its table that it would not "
            "fit in memory; clear that, or copy the table to a new workbook."
        )


def _end_of_table(places: Integers, most: int) -> int:
    """Return the last row or column before the first wide gap that has few cells beyond it."""
    counts = np.bincount(places)
    used = np.flatnonzero(counts)
    beyond = len(places) - np.cumsum(counts[used])
    ends = used[:-1][(np.diff(used) > _LEAST_GAP) & (beyond[:-1] <= most)]
    return int(ends[0]) if len(ends) else len(counts)


def _area(rows: Integers, columns: Integers) -> int:
    return int(rows.max(initial=0) + 1) * int(columns.max(initial=0) + 1)


def _sheet_xml(content: bytes, sheet: str) -> bytes:
    """Return the XML of an .xlsx sheet, or nothing for another kind or a damaged workbook."""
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


def _column_number(letters: bytes) -> int:
    """Return 1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))


def _column_letters(column: int) -> str:
    return (_column_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)
