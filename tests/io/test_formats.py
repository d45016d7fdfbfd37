"""Workbooks, Parquet, NumPy files, lazy frames and pipes."""

import datetime
import gzip
import io
import sys

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from mixtura import read_table
from tests.io.files import NAMES, X, lines, said, save_workbook

FRAME = pl.DataFrame(X, schema=NAMES)
SHEET = [NAMES, *X.tolist()]


def test_a_workbook_keeps_every_digit(tmp_path):
    values = [[1e-12, 0.1234567890123456], [1.234, 1e21], [-7.5e-300, 123456789.1234567]]
    path = save_workbook(tmp_path / "a.xlsx", data=[["a", "b"], *values])
    assert_array_equal(read_table(path).X, values)
    assert_array_equal(read_table(path, decimal=",").X, values)


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_are_the_same_beside_numbers_typed_as_text(tmp_path, decimal):
    rows = [["a", "b", "c"], [3.141, "2,5", 1.5], ["1.020,75", 7.125, 2.5], [40, 8, 0.001]]
    table = read_table(save_workbook(tmp_path / "a.xlsx", data=rows), decimal=decimal, weights="c")
    assert table.X.tolist() == [[3.141, 2.5], [1020.75, 7.125], [40, 8]]
    assert table.weights.tolist() == [1.5, 2.5, 0.001]


def with_stray(path, place, value, rows=SHEET):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Cover").write("A1", "Survey")
        sheet = book.add_worksheet("Data")
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
        sheet.write(place, value, book.add_format({"bold": True}))
    return path


@pytest.mark.parametrize("place", ["XFD1", "ZZ20", "B50000", "KA900"])
@pytest.mark.parametrize("value", [" ", "x", 7])
def test_a_stray_cell_is_left_out_and_named_unless_it_is_blank(tmp_path, place, value):
    table = read_table(with_stray(tmp_path / "a.xlsx", place, value))
    assert_array_equal(table.X, X)
    assert next(table.cells()).columns == list(NAMES)
    assert (f"Left out cell {place}: far" in said(table)) == (value != " ")


@pytest.mark.parametrize("place", ["XFD1048576", "XFD3000", "Z1048576"])
def test_a_stray_cell_that_would_fill_the_memory_is_refused(tmp_path, place):
    with pytest.raises(ValueError, match=f"'Data' has something.* in cell {place}, so far"):
        read_table(with_stray(tmp_path / "a.xlsx", place, " "))
    assert_array_equal(read_table(with_stray(tmp_path / "a.xlsx", place, None)).X, X)


def test_rows_after_a_long_gap_are_data(tmp_path):
    rows = [*SHEET[:35], *[[]] * 300, *SHEET[35:]]
    assert_array_equal(read_table(save_workbook(tmp_path / "a.xlsx", data=rows)).X, X)


def test_a_sheet_as_people_lay_it_out(tmp_path):
    day = datetime.date(2024, 3, 1)
    body = [[None, day, *row] for row in X.tolist()]
    body[1][2] = str(body[1][2])
    body[30] += [None, "mean", 5.5]
    rows = [[], [None, "Survey"], [], [None, "day", *NAMES], *body, [None, "Total", 1, 2, 3]]
    table = read_table(save_workbook(tmp_path / "a.xlsx", data=rows))
    assert_array_equal(table.X, X)
    assert table.columns == NAMES
    assert "row 45: totals" in said(table)
    assert next(table.cells())["day"][0] == "2024-03-01"

    rows[9][3] = "heavy"
    with pytest.raises(ValueError, match="Row 10, column 'mass'"):
        read_table(save_workbook(tmp_path / "a.xlsx", data=rows))


def with_merges(path, rows, *ranges):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for cells in ranges:
            sheet.merge_range(cells, None)
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    return path


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    rows = [["site", "dose", *NAMES], *([None, None, *x] for x in X.tolist())]
    rows[1][:2], rows[21][0], rows[11][1] = ["coast", 1.234], "hills", 2.5
    ranges = ("A2:A21", "A22:A60", "B2:B11", "B12:B31", "H70:H80")
    table = read_table(with_merges(tmp_path / "a.xlsx", rows, *ranges), labels="site", decimal=",")
    assert table.labels_among()[0].tolist() == [0] * 20 + [1] * 20
    assert_array_equal(table.X, np.column_stack([np.repeat([1.234, 2.5, 2.5, np.nan], 10), X]))


def test_merged_titles_names_and_notes_are_no_data(tmp_path):
    top = [["Survey of 2024"], [], ["site", "Body", None, "age"], [None, "height", "mass"]]
    body = [["coast" if i == 0 else None, *x] for i, x in enumerate(X.tolist())]
    rows = [*top, *body, [], ["All rights kept"]]
    ranges = ("A1:D2", "A3:A4", "B3:C3", "D3:D4", "A5:A44", "A46:D48")
    table = read_table(with_merges(tmp_path / "a.xlsx", rows, *ranges))
    assert_array_equal(table.X, X)
    assert next(table.cells()).columns == ["site", *NAMES]


def test_a_record_of_two_merged_rows_counts_once(tmp_path):
    rows = [NAMES, *(row for x in X.tolist() for row in (x, []))]
    ranges = (f"{column}{2 * i}:{column}{2 * i + 1}" for column in "ABC" for i in range(1, 41))
    assert_array_equal(read_table(with_merges(tmp_path / "a.xlsx", rows, *ranges)).X, X)


def test_a_subtotal_beside_a_merged_cell_is_left_out(tmp_path):
    rows = [["site", "name", *NAMES], *([None, f"p{i}", *x] for i, x in enumerate(X.tolist()))]
    rows.insert(21, [None, "Subtotal", 1, 2, 3])
    rows[1][0], rows[22][0] = "coast", "hills"
    path = with_merges(tmp_path / "a.xlsx", rows, "A2:A22", "A23:A42")
    assert_array_equal(read_table(path).X, X)
    assert next(read_table(path, keep_rows=True).cells())["site"][20] == "coast"


def test_sheets_are_chosen_by_content_name_or_position(tmp_path):
    sheets = {"Blank": [], "About": [["Made in", 2024]], "Data": SHEET, "More": SHEET[:6]}
    path = save_workbook(tmp_path / "a.xlsx", **sheets)
    assert "sheet 'Data', not 'Blank', 'About' and 'More'" in said(read_table(path))
    for sheet in ("more ", 4, "4"):
        assert_array_equal(read_table(path, sheet=sheet).X, X[:5])
    with pytest.raises(ValueError, match=r"no sheet 'Less'.*'More'"):
        read_table(path, sheet="Less")
    with pytest.raises(ValueError, match="'Blank' is empty"):
        read_table(path, sheet="Blank")


def test_parquet_keeps_float32_and_leaves_out_other_types(tmp_path):
    frame = FRAME.cast(pl.Float32).with_columns(
        row=pl.int_range(len(X)),
        day=datetime.date(2024, 3, 1),
        name=pl.lit("a"),
        flag=True,
        items=pl.lit([1, 2]),
    )
    frame.write_parquet(path := tmp_path / "a[1].parquet")
    table = read_table(path)
    assert_array_equal(table.X, X.astype(np.float32), strict=True)
    assert all(repr(name) in said(table) for name in frame.columns[3:])
    assert pl.concat(table.cells()).drop("items").equals(frame.drop("items"))
    assert read_table(path, columns=["flag"]).X.min() == 1
    with pytest.raises(ValueError, match="'day' holds dates"):
        read_table(path, columns=["day"])

    frame.head(5).write_parquet(path)
    with pytest.raises(ValueError, match=r"changed|cannot be read"):
        list(table.cells())


def test_a_folder_of_parquet_is_read_in_order(tmp_path):
    for index, part in enumerate(FRAME.iter_slices(3)):
        (folder := tmp_path / f"lot={index}").mkdir()
        part.write_parquet(folder / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "more.csv").write_text("1,2,3")
    table = read_table(tmp_path)
    assert_array_equal(table.X, X)
    assert "'lot'" in said(table)
    assert "'more.csv'" in said(table)

    FRAME.drop("age").write_parquet(folder / "part.parquet")
    with pytest.raises(ValueError, match="cannot be read as one table"):
        read_table(tmp_path)


@pytest.mark.parametrize("empty", [pl.Null, pl.String, pl.Int32])
def test_parts_may_differ_in_types_and_order(tmp_path, empty):
    frame = FRAME.rename({"height": "^h$"})
    parts = [
        frame[:10].with_columns(mass=pl.lit(None, empty)),
        frame[10:20].cast({"age": pl.Int8}),
        frame[20:30, ::-1],
        frame[30:],
    ]
    for index, part in enumerate(parts):
        (folder := tmp_path / f"lot={index}").mkdir()
        part.write_parquet(folder / "part.parquet")
    expected = X.copy()
    expected[:10, 1] = np.nan
    assert_array_equal(read_table(tmp_path).X, expected)


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_that_keeps_its_old_rows_is_refused(tmp_path, log, kind):
    table = tmp_path / "sales"
    for path in (table / log, part := table / "data" / "lot=1" / "a.parquet"):
        path.parent.mkdir(parents=True)
        path.touch()
    FRAME.write_parquet(part)
    for folder in (tmp_path, table, part.parent):
        with pytest.raises(ValueError, match=f"{kind} table"):
            read_table(folder)
    assert_array_equal(read_table(part).X, X)


@pytest.mark.parametrize("dtype", ["f4", ">f8", "i2", "f2", "?"])
def test_an_array_is_all_data(tmp_path, dtype):
    array = np.column_stack([np.arange(len(X)), X]).astype(dtype)
    np.save(path := tmp_path / "a.npy", np.asfortranarray(array))
    table = read_table(path)
    assert_array_equal(table.X, array)
    assert table.notes == ()


def test_other_shapes_of_array(tmp_path):
    np.save(path := tmp_path / "a.npy", X[:, 0])
    assert_array_equal(read_table(path).X, X[:, :1])
    np.save(path, FRAME.to_numpy(structured=True))
    assert read_table(path).columns == NAMES
    for array in (np.zeros((2, 2, 2)), X.astype(complex), X.astype(object)):
        np.save(path, array)
        with pytest.raises(ValueError, match=r"\.npy file"):
            read_table(path)


def test_a_lazy_frame_is_any_query():
    query = FRAME.lazy().filter(pl.col("age") > 40).with_columns(kind=pl.col("age") > 60)
    table, rows = read_table(query, columns=["mass"], weights="age", labels="kind"), X[X[:, 2] > 40]
    assert_array_equal(table.X, rows[:, [1]])
    assert_array_equal(table.weights, rows[:, 2])
    assert_array_equal(table.labels_among()[0], rows[:, 2] > 60)


def contents(kind, tmp_path):
    stream = io.BytesIO()
    if kind == "xlsx":
        return save_workbook(tmp_path / "a.xlsx", data=SHEET).read_bytes()
    if kind == "parquet":
        FRAME.write_parquet(stream)
    elif kind == "npy":
        np.save(stream, X)
    else:
        stream.write("\n".join(lines()).encode())
    return gzip.compress(stream.getvalue()) if kind == "gzip" else stream.getvalue()


@pytest.mark.parametrize("kind", ["csv", "gzip", "xlsx", "parquet", "npy"])
def test_standard_input_takes_every_format(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(contents(kind, tmp_path))))
    table = read_table("-")
    assert_array_equal(table.X, X)
    assert_array_equal(pl.concat(table.cells()).cast(float).to_numpy(), X)


@pytest.mark.parametrize("kind", ["gzip", "xlsx", "parquet", "npy"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, kind):
    (path := tmp_path / "cut").write_bytes(contents(kind, tmp_path)[:-100])
    with pytest.raises(ValueError, match=r"cannot be read|damaged"):
        read_table(path)
