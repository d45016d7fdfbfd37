"""One small table, and ways to write it down."""

import numpy as np
import xlsxwriter

NAMES = ("height", "mass", "age")
_rng = np.random.default_rng(0)
X = np.column_stack(
    [
        _rng.normal(170, 9, 40).round(1),
        _rng.normal(0, 3000, 40).round(2),
        _rng.integers(18, 80, 40),
    ]
)


def lines(separator=",", number="{:.10g}".format, names=NAMES):
    rows = [[number(value) for value in row] for row in X]
    return [separator.join(row) for row in ([names] if names else []) + rows]


def beside(name, values, rows=None):
    """With one more column, at the front."""
    return [f"{a},{b}" for a, b in zip([name, *values], rows or lines(), strict=True)]


def with_cell(line, column, text, rows=None, separator=","):
    rows = list(rows or lines())
    cells = rows[line - 1].split(separator)
    cells[column] = text
    rows[line - 1] = separator.join(cells)
    return rows


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def save_workbook(path, **sheets):
    """Each sheet is a list of rows, where None is an empty cell."""
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


def said(table):
    return " ".join(table.notes)
