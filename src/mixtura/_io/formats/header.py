"""Find the header and the first row of data, below any titles, comments and units."""

import itertools
import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from mixtura._io.formats.questionnaires import find_heading
from mixtura._io.formats.records import Row
from mixtura._schema.numerals import is_word, looks_numeric

HEAD_ROWS, _ROWS_TO_COMPARE = 1000, 50
_UNIT = re.compile(
    r"\(.*\)|\[.*\]|[%‰°].*|[kcmµμnd]?(m|g|l|s|mol|Pa|Hz)[23²³]?(/.+)?|years?|days?|min"
    r"|USD|EUR|[$€£¥]"
)


class HeaderLayout(NamedTuple):
    header: Row | None
    start: int  # The first line that may hold data.
    width: int
    numeric: tuple[int, ...]  # The columns that hold mostly numbers at the top of the file.
    notes: tuple[str, ...]


class _Shape(NamedTuple):
    """What the rows of data look like."""

    width: int
    filled: frozenset[int]
    numeric: tuple[int, ...]

    @staticmethod
    def of(rows: Sequence[Row]) -> "_Shape":
        data = [row for row in rows if any(map(looks_numeric, row.cells))] or rows
        data = data[len(data) // 3 :]  # Clear of any titles.
        lead = Counter[int]()
        for row in data:
            for j, cell in enumerate(row.cells):
                if cell:
                    lead[j] += looks_numeric(cell) - is_word(cell)
        width = Counter(len(row.cells) for row in data).most_common(1)[0][0]
        numeric = tuple(sorted(j for j in lead if lead[j] > 0 and j < width))
        return _Shape(width, frozenset(j for j in lead if j < width), numeric)

    def cells(self, row: Row) -> list[str]:
        """Return the row's filled cells in the columns of numbers."""
        return [row.cells[j] for j in self.numeric if j < len(row.cells) and row.cells[j]]


def find_layout(
    head: Sequence[Row], header_row: int | None, unit: str, comments: Container[int]
) -> HeaderLayout:
    """Find the header and the data in the top rows. `comments` are lines that start with '#'."""
    rows = [row for row in head if any(row.cells) and row.line >= (header_row or 0)]
    if header_row and (not rows or rows[0].line != header_row):
        raise ValueError(f"--header-row is {header_row}, but that {unit} is empty or past the end.")
    if not rows:
        raise ValueError("The file holds no rows.")
    shape, notes = _Shape.of(rows[bool(header_row) :] or rows), []
    header: Row | None
    heading = find_heading(rows, shape.numeric)
    if heading and header_row in (None, heading[0].line):
        header, start = heading[0], heading[1].line + 1
    elif header_row is None:
        header, start = _guess_header(rows, shape)
        notes += _notes_on_header(header, unit)
    else:
        header, start = rows[0] if header_row else None, header_row + 1
    if header is None:
        width = max((_filled_width(row.cells) for row in rows if row.line >= start), default=1)
        return HeaderLayout(None, start, min(width, shape.width), shape.numeric, tuple(notes))

    below = [row for row in rows if row.line > header.line]
    for units in itertools.takewhile(lambda row: _is_subheader(row, shape), below[:2]):
        start = max(start, units.line + 1)
    cells = _uncommented(header.cells, shape) if header.line in comments else header.cells
    if _lacks_row_names(cells, [row for row in below if row.line >= start], shape):
        cells = ["", *cells]
        notes.append("The header is one name short, so the first column holds row names.")
    # A separator at the end of every line makes no column.
    width = max(_filled_width(cells), min(len(cells), max(shape.filled, default=0) + 1))
    width = len(cells) if unit == "row" else width
    return HeaderLayout(Row(header.line, cells[:width]), start, width, shape.numeric, tuple(notes))


def _guess_header(rows: Sequence[Row], shape: _Shape) -> tuple[Row | None, int]:
    """Return the header, if there is one, and the first line of data."""
    first = next((i for i, row in enumerate(rows) if _is_data(row, shape)), 1)
    lines = {row.line for row in rows}
    candidates = [
        row
        for row in rows[:first]
        if _could_be_header(row, rows[first:], shape)
        and (row.line + 1 in lines or not row.cells[0].startswith("#"))  # Else a mere remark.
    ]
    if candidates:
        header = max(candidates, key=lambda row: _rank_as_header(row, rows[first:], shape))
        return header, header.line + 1
    if first >= len(rows):
        return None, 1
    if _has_numbers_as_names(rows[first : first + 4], shape):
        return rows[first], rows[first].line + 1
    while first and not any(map(is_word, rows[first - 1].cells)):  # Data, but mostly gaps.
        first -= 1
    return None, rows[first].line


def _notes_on_header(header: Row | None, unit: str) -> list[str]:
    if header is None:
        return [
            "Found no header, so the columns are called x1, x2 and so on; "
            f"if a {unit} holds their names, give it with --header-row."
        ]
    if any(map(looks_numeric, header.cells)):
        return [
            f"Took {unit} {header.line:,} for the header, though it holds numbers; "
            "--header-row 0 reads it as data."
        ]
    return []


def _is_data(row: Row, shape: _Shape) -> bool:
    cells, label = shape.cells(row), next(filter(None, row.cells))
    n_filled = sum(map(bool, row.cells))
    # Such as 'Year,2024' above a wider table.
    is_setting = n_filled <= 2 and (len(shape.filled) > 2 or label.endswith((":", "=")))
    if (is_setting and is_word(label)) or label.startswith("# ") or label == "#":
        return False
    is_whole = 2 * len(row.cells) > shape.width
    return is_whole and any(map(looks_numeric, cells)) and not any(map(is_word, cells))


def _could_be_header(row: Row, data: Sequence[Row], shape: _Shape) -> bool:
    """Whether the row could name the columns. A title has too few cells."""
    cells = _uncommented(row.cells, shape)
    n_filled, n_columns = sum(map(bool, cells)), len(shape.filled)
    others = [cell for cell in cells if cell and not looks_numeric(cell)]
    if not others or _are_gaps(others):
        return False
    if _filled_width(cells) > max(shape.filled, default=0) and not cells[0]:
        return True
    if n_filled == 1 and n_columns > 1:
        return _lacks_row_names(cells, data, shape) and " " not in cells[0]
    is_adjacent = bool(data) and data[0].line == row.line + 1
    return 2 * n_filled > n_columns or (is_adjacent and not row.cells[0].startswith("#"))


def _are_gaps(cells: Sequence[str]) -> bool:
    """Whether the cells spell gaps. A column may be called 'None', but not twice, nor '*'."""
    is_name = len(set(cells)) == len(cells) and any(map(str.isalpha, "".join(cells)))
    return not is_name and not any(map(is_word, cells))


def _rank_as_header(row: Row, data: Sequence[Row], shape: _Shape) -> tuple[int, ...]:
    cells = _uncommented(row.cells, shape)
    named = {j for j, cell in enumerate(cells) if cell}
    n_numbers = sum(map(looks_numeric, shape.cells(row)))
    return (
        not n_numbers,
        not _has_words_of(data[:_ROWS_TO_COMPARE], row, shape),
        -max(len(shape.filled - named) - (not cells[0]), 0),
        len(cells) <= shape.width or _filled_width(cells) <= shape.width,
        not row.cells[0].startswith("#"),
        not all(_UNIT.fullmatch(cell) for cell in shape.cells(row)),
        any(map(is_word, shape.cells(row))),  # Below a name, 'NA' is a first row with a gap.
        any(map(is_word, cells)),
        len(set(filter(None, cells))),
        row.line,
    )


def _has_words_of(data: Sequence[Row], row: Row, shape: _Shape) -> bool:
    """Whether its words are those of the data but for digits, as a row's dates and labels are."""

    def words(row: Row) -> set[tuple[int, str]]:
        cells = ((j, cell) for j, cell in enumerate(row.cells) if j not in shape.numeric)
        return {(j, re.sub(r"\d+", "0", cell)) for j, cell in cells if is_word(cell)}

    known = {
        word
        for other in data
        if shape.cells(other) and _is_data(other, shape)
        for word in words(other)
    }
    return 2 * len(words(row) & known) >= max(len(words(row)), 1)


def _is_subheader(row: Row, shape: _Shape) -> bool:
    """Whether the row holds units, or a second row of names."""
    cells = shape.cells(row)
    if shape.width > 1 and set(filter(None, row.cells)) == {"-"}:  # No column has a unit.
        return True
    words = list(filter(is_word, cells))
    if not words or any(map(looks_numeric, cells)):
        return False
    return len(words) > 1 or bool(_UNIT.fullmatch(words[0]))


def _has_numbers_as_names(rows: Sequence[Row], shape: _Shape) -> bool:
    """Whether the first row is a run such as 0, 1, 2 or 2019, 2020, unlike those below it."""

    def is_run(row: Row) -> bool:
        cells = shape.cells(row)
        if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
            return False
        steps = {int(b) - int(a) for a, b in itertools.pairwise(cells)}
        are_years = all(1900 <= int(cell) <= 2100 for cell in cells) and 0 not in steps
        return len(steps) == 1 and (are_years or (steps == {1} and cells[0] == "0"))

    def is_alike(row: Row) -> bool:
        """Whether the row has whole numbers as long as the first, whose run may then be chance."""
        pairs = list(zip(shape.cells(row), shape.cells(rows[0]), strict=False))
        return all(cell.isdecimal() and len(cell) == len(name) for cell, name in pairs)

    return len(rows) > 1 and is_run(rows[0]) and not any(map(is_alike, rows[1:]))


def _uncommented(cells: list[str], shape: _Shape) -> list[str]:
    """Remove the '#' with which NumPy starts a header. A lone '#' may name the row numbers."""
    if cells[0] == "#" and _filled_width(cells) > shape.width:
        return cells[1:]
    if cells[0].lower().startswith("# of ") or any(cell.startswith("# ") for cell in cells[1:]):
        return cells  # Here it stands for 'number'.
    return [cells[0].removeprefix("# "), *cells[1:]]


def _lacks_row_names(header: list[str], data: Sequence[Row], shape: _Shape) -> bool:
    """Whether the header has no name over a first column of row names, as R writes it."""
    if len(header) != shape.width - 1 or len(header) not in shape.filled or not data:
        return False
    names = [row.cells[0] for row in data]
    return len(set(names)) == len(names) and all(n.isdecimal() or is_word(n) for n in names)


def _filled_width(cells: Sequence[str]) -> int:
    return next((j + 1 for j in reversed(range(len(cells))) if cells[j]), 0)
