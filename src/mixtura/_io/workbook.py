"""Excel and OpenDocument workbooks. A sheet becomes rows of text, and is then read as a CSV is."""

from collections.abc import Iterator

import fastexcel
import polars as pl

from mixtura._io.body import body_grid
from mixtura._io.grid import Grid
from mixtura._io.header import HEAD_ROWS
from mixtura._io.ledger import Ledger
from mixtura._io.names import folded
from mixtura._io.numerals import looks_numeric
from mixtura._io.options import Options
from mixtura._io.spool import batch_rows
from mixtura._wording import listed

_LEAST_NUMBERS = 5  # In one column. A sheet with fewer is a cover or a legend.


def workbook_grid(content: bytes, options: Options) -> Grid:
    notes = []
    try:
        book = fastexcel.read_excel(content)
        name = _first_table(book) if options.sheet is None else _named(book, options.sheet)
        cells = _cells(book, name, options.decimal or ".")
    except fastexcel.FastExcelError:
        raise ValueError(
            "The file cannot be read as a workbook: it is damaged, has a password, or is some "
            "other archive; save it again as .xlsx or CSV."
        ) from None
    if cells.is_empty():
        raise ValueError(f"The sheet {name!r} is empty; choose another with --sheet.")
    if options.sheet is None and (others := [repr(s) for s in book.sheet_names if s != name]):
        notes.append(f"Read the sheet {name!r}, not {listed(others)}; --sheet chooses another.")
    return body_grid(_records(cells, options.header_row or 0), None, Ledger("row", notes), options)


def _named(book: fastexcel.ExcelReader, sheet: str | int) -> str:
    names = book.sheet_names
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


def _first_table(book: fastexcel.ExcelReader) -> str:
    def n_numbers(name: str) -> int:
        sheet = book.load_sheet(name, header_row=None, dtypes="string")
        head = sheet.to_polars().head(HEAD_ROWS) if sheet.visible == "visible" else pl.DataFrame()
        return max((sum(map(looks_numeric, column.drop_nulls())) for column in head), default=0)

    counts = {}
    for name in book.sheet_names if len(book.sheet_names) > 1 else ():
        counts[name] = n_numbers(name)
        if counts[name] >= _LEAST_NUMBERS:
            break
    return max(counts, key=counts.__getitem__, default=book.sheet_names[0])


def _cells(book: fastexcel.ExcelReader, name: str, decimal: str) -> pl.DataFrame:
    """As text, fastexcel rounds to nine decimals, so the numbers come from a second reading."""
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    floats = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()

    def exact(text: pl.Series, number: pl.Series) -> pl.Series:
        rounded = text.cast(pl.Float64, strict=False)
        text = number.cast(pl.String).zip_with((rounded != number).fill_null(False), text)
        if decimal != ".":  # So that stored numbers agree with those that were typed as text.
            text = text.str.replace(".", decimal, literal=True).zip_with(
                rounded.is_not_null(), text
            )
        return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1").fill_null("")

    return pl.DataFrame(list(map(exact, texts, floats)))


def _records(cells: pl.DataFrame, header_row: int) -> Iterator[pl.DataFrame]:
    line = pl.int_range(1, pl.len() + 1)
    records = cells.select(line=line, cells=pl.concat_list(pl.all()))
    return records.iter_slices(header_row + max(batch_rows(cells.width), 8))
