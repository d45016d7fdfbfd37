"""Text as people save it gives the clean matrix, and what is left out is named."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mixtura import read_table
from tests.io.files import NAMES, X, beside, european, lines, said, with_cell

CLEAN = lines()
HEADER, *BODY = CLEAN
SPACED = lines(" ")
SITES = [f"site {i}" for i in range(len(X))]
SUMS = ",".join(f"{total:.2f}" for total in X.sum(axis=0))


def comma(value):
    return f"{value:.10g}".replace(".", ",")


SILENT = {
    "clean": CLEAN,
    "tabs": lines("\t"),
    "bars": lines("|"),
    "semicolons": lines(";"),
    "spaces": lines(" "),
    "aligned": lines(" ", "{:>12.2f}".format),
    "aligned decimal commas": lines("   ", comma),
    "padded": lines(" , "),
    "quoted": lines(", ", '"{}"'.format, [f'"{name}"' for name in NAMES]),
    "decimal commas": lines(";", comma),
    "tabs and decimal commas": lines("\t", comma),
    "quoted decimal commas": lines(",", lambda value: f'"{comma(value)}"'),
    "thousands": lines(",", '"{:,.2f}"'.format),
    "European thousands": lines(";", european),
    "Swiss thousands": lines(";", lambda value: f"{value:,.2f}".replace(",", "'")),
    "French thousands": lines(";", lambda value: european(value).replace(".", "\u202f")),
    "exponents": lines(",", "{:.8E}".format),
    "Fortran": lines(" ", lambda value: f"{value:.8E}".replace("E", "D")),
    "signs": lines(",", lambda value: f"{value:+}".replace("-", "−")),
    "accounts": lines("\t", lambda v: f"${v:,.2f}" if v >= 0 else f"(${-v:,.2f})"),
    "euros": lines(";", lambda value: european(value) + " €"),
    "full width": lines(",", lambda value: str(value).replace("1", "\uff11")),
    "separator at the end": [line + "," for line in CLEAN],
    "separator at the end of the data": [HEADER, *(line + "," for line in BODY)],
    "margin": [",," + line for line in CLEAN],
    "NumPy's header": ["# " + SPACED[0], *SPACED[1:]],
    "NumPy's header with commas": ["# " + HEADER, *BODY],
}

NOTED = {
    "title": (["Survey, spring", "Exported 3 May 2024", "", *CLEAN], "lines 1 and 2 above"),
    "title as wide as the table": (["Survey,,", "a, b, c", *CLEAN], "lines 1 and 2 above"),
    "settings": (["Year,2024", "Rate:,50", *CLEAN], "lines 1 and 2 above"),
    "year as a title": (["2024", *CLEAN], "line 1 above"),
    "Excel's hint": (["sep=;", *lines(";", comma)], "line 1 above"),
    "comments": (['# 5" disk, run 2, of 3', *CLEAN[:9], "# pause", *CLEAN[9:]], "line 11: comm"),
    "groups over the names": (["Body,,Other", *CLEAN], "line 1 above"),
    "units": ([HEADER, "cm,kg,years", *BODY], "line 2 above"),
    "units in brackets": ([HEADER, "[cm],,", *BODY], "line 2 above"),
    "no units": ([HEADER, "-,-,-", *BODY], "line 2 above"),
    "no units, nor dashes for some": ([HEADER, ",-,-", *BODY], "line 2 above"),
    "empty rows": ([*CLEAN[:5], "", ",,", " ", *CLEAN[5:]], "lines 6, 7 and 8: empty"),
    "two files joined": ([*CLEAN[:9], "\ufeff" + HEADER, *CLEAN[9:]], "line 10: the header"),
    "Markdown": (
        [f"| {s} |" for s in [lines(" | ")[0], "---|---|---", *lines(" | ")[1:]]],
        "line 2",
    ),
    "total": ([*beside("site", SITES), f"TOTAL:,{SUMS}"], "line 42: totals"),
    "total in a column of numbers": ([*CLEAN, "Total,1,2"], "line 42: totals"),
    "total with no label": ([*CLEAN, SUMS], "line 42: it holds the sums"),
    "total in Finnish": ([*beside("site", SITES), f"Yhteensä,{SUMS}"], "line 42: it holds the"),
    "subtotal": ([*CLEAN[:9], "Subtotal,1,2", *CLEAN[9:]], "line 10: totals"),
    "mean": ([*beside("site", SITES), "Mean,1,2,3", "SD,1,2,3"], "lines 42 and 43: totals"),
    "footnotes": ([*CLEAN, "", "Source: survey, 2024", "All rights kept"], "43 and 44: notes"),
    "R's row names": (
        [SPACED[0], *(f'"r {i}" {s}' for i, s in enumerate(SPACED[1:]))],
        "row names",
    ),
    "line break in a cell": (beside("note", ['"a,\nb"', *SITES[1:]]), "from line 2"),
    "inches": (beside("note", ['5" disk', *SITES[1:]]), "'note': text"),
    "other separators in text": (beside("tags", ["a;b;c;d;e"] * len(X)), "'tags': text"),
    "aligned text with spaces": (
        [s.replace(",", "   ") for s in beside("site", ["lake", "north field"] * 20)],
        "'site'",
    ),
}


@pytest.mark.parametrize("rows", SILENT.values(), ids=SILENT)
def test_other_spellings_give_the_clean_table(read, rows):
    table = read(rows)
    assert_array_equal(table.X, X)
    assert (table.columns, table.notes) == (NAMES, ())


@pytest.mark.parametrize(("rows", "note"), NOTED.values(), ids=NOTED)
def test_what_is_left_out_is_named(read, rows, note):
    table = read(rows)
    assert_array_equal(table.X, X)
    assert table.columns == NAMES
    assert note in said(table)
    assert sum(map(len, table.cells())) == len(X)


def test_the_messy_files_all_give_the_clean_one(shared):
    clean = np.loadtxt(shared / "messy" / "clean.csv", delimiter=",", skiprows=1)
    paths = list((shared / "messy").iterdir())
    assert len(paths) == 15
    for path in paths:
        assert_array_equal(read_table(path).X, clean, err_msg=path.name)


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp949"])
def test_encodings_and_line_endings(read, encoding, ending):
    names = ("키", "몸무게", "나이")
    table = read(lines(names=names), saved_as=encoding, ending=ending)
    assert table.columns == names
    assert_array_equal(table.X, X)


@pytest.mark.parametrize("sign", ["€", "°", "₩", "−", "µ"])
def test_many_signs_do_not_hide_utf_8(read, sign):
    table = read(beside("mark", [2 * sign] * len(X)))
    assert next(table.cells())["mark"][0] == 2 * sign


@pytest.mark.parametrize("form", ["£{}", "{}°", "±{}"])
def test_a_sign_in_every_row_does_not_hide_utf_8(read, form):
    cells = [form.format(x) for x in X[:, 0]]
    table = read(["x,y", *(f"{cell},{y}" for cell, y in zip(cells, X[:, 1], strict=True))])
    assert pl.concat(table.cells())["x"].to_list() == cells
    assert "--encoding" not in said(table)


@given(signs=st.text(st.characters(min_codepoint=128, codec="utf-8"), min_size=1, max_size=4))
def test_valid_utf_8_is_never_misread(tmp_path_factory, signs):
    path, cell = tmp_path_factory.mktemp("csv") / "data.csv", f"a{signs * 3}b"
    path.write_bytes("\n".join(["# coding: cp1252", *beside("note", [cell] * len(X))]).encode())
    assert next(read_table(path).cells())["note"][0] == cell


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_wide_encodings_of_plain_letters(read, encoding):
    assert_array_equal(read(CLEAN, saved_as=encoding).X, X)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", "Größe,Gewicht,Alter"),
        ("cp1252", "año,tamaño,país"),
        ("cp1252", "høyde,vekt,kjønn"),
        ("cp1252", "price (£),temp (°C),µg/m³"),
        ("cp1251", "рост,вес,возраст"),
        ("cp932", "身長,体重,年齢"),
        ("gb18030", "身高,体重,年龄"),
    ],
)
def test_a_code_page_is_guessed_from_the_names(read, encoding, names):
    assert read([names, *BODY], saved_as=encoding).columns == tuple(names.split(","))


@pytest.mark.parametrize("form", ["£{}", "€{}", "{} €", "¥{}"])
def test_prices_from_a_western_excel(read, form):
    table = read(lines(";", form.format), saved_as="cp1252")
    assert_array_equal(table.X, X)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("form", ["{sign}{x}", "{x}{sign}", "{x} {sign}"])
def test_a_guess_swallows_no_digit_or_separator(read, form, separator):
    for sign in "£€¥¢°µ±²‰§é":
        cells = [form.format(sign=sign, x=x) for x in X[:, 0]]
        rows = with_remarks(cells, separator, 1)
        table = read(rows, saved_as="cp1252", columns=NAMES)
        assert_array_equal(table.X, X, err_msg=sign)
        found = next(table.cells())["remark"].str.extract(r"([0-9.]+)").cast(float)
        assert_array_equal(found, X[:, 0], err_msg=sign)


def test_the_encoding_can_be_given(read):
    rows = lines(names=("ύψος", "μάζα", "ηλικία"))
    assert read(rows, saved_as="cp1253", encoding="cp1253").columns[0] == "ύψος"
    with pytest.raises(ValueError, match=r"not utf-8 text.*--encoding"):
        read(rows, saved_as="cp1253", encoding="utf-8")


@pytest.mark.parametrize("above", [[], ["Survey"], ["# made in May", ""]])
@pytest.mark.parametrize("separator", [",", " ", ";"])
def test_a_file_with_no_header_keeps_its_first_row(read, above, separator):
    table = read([*above, *lines(separator, names=None)])
    assert_array_equal(table.X, X)
    assert table.columns == ("x1", "x2", "x3")
    assert "--header-row" in said(table)


@pytest.mark.parametrize("names", [("0", "1", "2"), ("2019", "2020", "2021"), ("a", "20", "7")])
def test_names_may_be_numbers(read, names):
    table = read(lines(names=names))
    assert table.columns == names
    assert "--header-row 0" in said(table)


def test_the_header_row_can_be_given(read):
    assert read(['"An open quote', *lines(names=("7", "3", "9"))], header_row=2).columns[0] == "7"
    assert len(read(lines(names=("0", "1", "2")), header_row=0).X) == len(X) + 1


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["x", "1.5", "2.5"], [[1.5], [2.5]]),
        (["x", "1,5", "2,5"], [[1.5], [2.5]]),
        (["body mass", "1.5", "2.5"], [[1.5], [2.5]]),
        (["a,b", "1,5", "2,7"], [[1, 5], [2, 7]]),
        (["100 200", "300 400"], [[100, 200], [300, 400]]),
        (["a,b", "1.5,2"], [[1.5, 2]]),
        (["1.5,2"], [[1.5, 2]]),
        ([",x", "0,1.5", "1,2.5"], [[1.5], [2.5]]),
        (["name,x", "ann,", "bob,2", "cy,"], [[np.nan], [2], [np.nan]]),
        (["a,b,c", "NA,NA,NA", "1,,", "4,5,6"], [[np.nan] * 3, [1, np.nan, np.nan], [4, 5, 6]]),
        (["0,1", "1,1", "0,0"], [[0, 1], [1, 1], [0, 0]]),
    ],
)
def test_small_and_narrow_tables(read, rows, expected):
    assert_array_equal(read(rows).X, expected)


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "null", *"-.?*", "#N/A", "#DIV/0!"])
@pytest.mark.parametrize("line", [2, 41])
def test_spellings_of_missing(read, gap, line):
    expected = X.copy()
    expected[line - 2, 0] = np.nan
    assert_array_equal(read(with_cell(line, 0, gap)).X, expected)


@pytest.mark.parametrize("gap", ["*", ".", "NA"])
@pytest.mark.parametrize("row", [0, -1])
@pytest.mark.parametrize("n_gaps", [2, 3])
def test_gaps_at_either_end_of_a_file_with_no_header(read, gap, row, n_gaps):
    """Mplus saves its data so, with stars."""
    expected = X.copy()
    expected[row, :n_gaps] = np.nan
    rows = ["".join(f"{value:12.3f}" for value in x).replace("nan", gap) for x in expected]
    assert_array_equal(read(rows).X, expected)


def with_remarks(remarks, separator, place):
    rows = [line.split(",") for line in CLEAN]
    for cells, remark in zip(rows, ["remark", *remarks], strict=True):
        cells.insert(place, remark)
    return [separator.join(cells) for cells in rows]


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize(
    "odd",
    [
        {3: '"wet', 30: 'gap of 2"'},
        {3: '"', 4: '"'},
        {0: '"never closed'},
        {39: '"never closed'},
        {3: '"big" one', 9: '"so', 12: 'a "b" c'},
    ],
)
def test_a_stray_quote_between_tabs_is_text(read, small_batches, odd, place):
    remarks = [odd.get(i, "fine") for i in range(len(X))]
    table = read(with_remarks(remarks, "\t", place))
    assert_array_equal(table.X, X)
    assert pl.concat(table.cells())["remark"].to_list() == remarks


@pytest.mark.parametrize("separator", [",", ";"])
def test_two_stray_quotes_swallow_no_rows_between_other_separators(read, separator):
    remarks = [{3: '"wet', 30: 'gap of 2"'}.get(i, "fine") for i in range(len(X))]
    with pytest.raises(ValueError, match="Line 5 opens a quotation mark"):
        read(with_remarks(remarks, separator, 3))


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_cell_of_several_lines_may_hold_numbers(read, separator):
    address = f'"Flat 3\n12{separator}Mill Road{separator}Leeds{separator}UK\n2024"'
    assert_array_equal(read(with_remarks([address] * len(X), separator, 3)).X, X)


def test_more_spellings_of_missing_can_be_given(read):
    rows = with_cell(5, 0, "Refused", with_cell(3, 2, "-999.0"))
    assert np.argwhere(np.isnan(read(rows, missing=["refused", "-999"]).X)).tolist() == [
        [1, 2],
        [3, 0],
    ]
    assert "--missing=-999" in said(read(rows, missing="refused", keep_codes=True))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (with_cell(2, 1, "about 5"), r"Line 2, column 'mass' holds 'about 5'.*--missing"),
        (with_cell(41, 0, "<5"), r"Line 41, column 'height' holds '<5'"),
        (["Title", "", *with_cell(9, 2, "ten")], r"Line 11, column 'age'"),
        (with_cell(9, 0, "inf"), r"Line 9, column 'height' is infinite"),
        (with_cell(9, 0, '"1,234"'), r"Line 9, column 'height' holds '1,234'.*--decimal"),
        (with_cell(9, 0, '"170,5"'), r"Line 9, column 'height'.*one decimal mark"),
        (with_cell(9, 0, "5%"), r"Line 9, column 'height'.*one unit"),
        (["a;b", "7;8", "1,234;5"], r"Line 3, column 'a'.*to read 1234.*to read 1\.234"),
        (with_cell(9, 0, "170,5"), r"Line 9 has 4 cells, but the header in line 1 has 3"),
        (lines(",", european), r"Line 2 has"),
        (with_cell(9, 1, "", lines(" "), " "), r"Line 9 has 2 cells.*NA"),
        (with_cell(9, 0, '"170'), r"Line 9 opens a quotation mark"),
        (with_cell(20, 0, '"170', with_cell(9, 0, '"170')), r"Line 9 opens a quotation mark"),
        (with_cell(9, 0, "1\0"), r"Line 9 holds a NUL"),
        ([HEADER], "no rows"),
        (["", " "], "no rows"),
        ([], "is empty"),
        (["a,b", "x,y", "z,w"], "no column of numbers"),
        (['[{"a": 1},', '{"a": 2}]'], "JSON"),
    ],
)
def test_what_cannot_be_read_with_certainty_is_refused(read, rows, message):
    with pytest.raises(ValueError, match=message):
        read(rows)


def test_an_ambiguous_number_follows_the_flag_or_the_other_columns(read):
    rows = ["a;b", "7;8", "1,234;5"]
    assert read(rows, decimal=".").X[1, 0] == 1234
    assert read(rows, decimal=",").X[1, 0] == 1.234
    assert read([*rows, "3;2,5"]).X[1, 0] == 1.234
    table = read([*rows, "3;2.5"])
    assert table.X[1, 0] == 1234
    assert "Line 3, column 'a' holds '1,234'" in said(table)
    assert read(["a;b", "1.234;2,5", "5;1"]).X[0, 0] == 1234
    assert "--decimal" in said(read(["a;b", "1.234;2", "5;1"]))
    assert read(["a,b", "1.234,2", "5,1"]).notes == ()


def test_a_code_is_compared_with_the_number_under_its_mark(read):
    table = read(["a;b", "9.999;1,5", "99.000;99", "1.200,5;2"], missing=["9999", "99"])
    assert_array_equal(table.X, [[np.nan, 1.5], [99000, np.nan], [1200.5, 2]])


def test_a_short_row_is_kept_and_named(read):
    table = read([*CLEAN[:5], "170.5,3", *CLEAN[5:]])
    assert_array_equal(table.X[4], [170.5, 3, np.nan])
    assert "too few cells in line 6" in said(table)


def test_rows_that_only_resemble_summaries_are_kept(read):
    for labels in (["good", "average"] * 20, ["partial", "total"] * 20, ["Y"] * 39 + ["N"]):
        assert_array_equal(read(beside("kind", labels)).X, X)
    assert_array_equal(read(beside("name", [f"#{i}" for i in range(40)])).X, X)
    assert len(read([*beside("site", SITES), f"Total,{SUMS}"], keep_rows=True).X) == len(X) + 1


@pytest.mark.parametrize(
    "options",
    [
        {"separator": "ab"},
        {"decimal": ";"},
        {"header_row": -1},
        {"header_row": 99},
        {"encoding": "x"},
        {"sheet": "a"},
    ],
)
def test_bad_options_are_named(read, options):
    with pytest.raises(ValueError, match="--" + next(iter(options)).replace("_", "-")):
        read(CLEAN, **options)


@given(
    texts=st.lists(st.text('ab ,;"\n\t|', max_size=8).map("x{}y".format), min_size=3, max_size=12),
    separator=st.sampled_from(",;\t|"),
    data=st.data(),
)
def test_whatever_the_csv_module_writes_comes_back(tmp_path_factory, texts, separator, data):
    fractions = st.floats(-1e300, 1e300).map(lambda value: value if value % 1 else 0.5)
    values = [[data.draw(fractions), data.draw(fractions)] for _ in texts]
    written = io.StringIO()
    rows = [[a, text, b] for text, (a, b) in zip(texts, values, strict=True)]
    csv.writer(written, delimiter=separator).writerows([["a", "note", "b"], *rows])
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    path.write_bytes(written.getvalue().encode())
    table = read_table(path)
    assert_array_equal(table.X, values)
    assert pl.concat(table.cells())["note"].to_list() == texts


def test_a_currency_sign_makes_a_row_of_units(read):
    header, *rows = lines()
    assert_array_equal(read([header, "-,$,", *rows]).X, X)


@pytest.mark.parametrize("gap", ["NA", "n/a", "NaN"])
def test_a_first_row_of_names_and_a_gap_is_no_header(gap, tmp_path):
    rows = "".join(f"P{i // 2},visit {'ab'[i % 2]},{i}.5\n" for i in range(1, 12))
    (path := tmp_path / "x.csv").write_text(f"who,when,score\nP0,visit a,{gap}\n{rows}")
    table = read_table(path)
    assert (table.columns, len(table.X)) == (("score",), 12)
