"""Files of SPSS, Stata and SAS."""

import codecs
import datetime
import gzip
import struct
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import read_table
from mixtura._io.formats.detection import open_grid
from mixtura._io.options import Options
from tests.io.files import NAMES, X, said

SAVED = Path(__file__).parent / "saved"
FRAME = pd.DataFrame(X, columns=NAMES)
SITES = {1: "coast", 2: "hills", 3: "city", 9: "refused"}
SCALE = {1: "never", 2: "seldom", 3: "often", 4: "always"}
rng = np.random.default_rng(2)
site, first, second = rng.integers(1, 4, len(X)), *rng.integers(1, 5, (2, len(X)))

WRITERS = {
    "sav": pyreadstat.write_sav,
    "packed sav": lambda *both: pyreadstat.write_sav(*both, row_compress=True),
    "zsav": lambda *both: pyreadstat.write_sav(*both, compress=True),
    "dta": pyreadstat.write_dta,
    "old dta": lambda frame, path: frame.to_stata(path, write_index=False, version=114),
    "xpt 5": lambda *both: pyreadstat.write_xport(*both, file_format_version=5),
    "xpt 8": pyreadstat.write_xport,
}


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("n_rows", [40, 256, 400])
def test_every_row_comes_once(tmp_path, write, n_rows):
    expected = np.resize(X, (n_rows, 3))
    expected[: n_rows - 20, 1] = np.nan
    write(pd.DataFrame(expected, columns=NAMES).assign(town="Ely"), path := tmp_path / "data")
    (packed := tmp_path / "data.gz").write_bytes(gzip.compress(path.read_bytes()))
    for table in (read_table(path), read_table(packed)):
        assert table.columns == NAMES
        assert_array_equal(table.X, expected)
        assert pl.concat(table.cells())["town"].to_list() == ["Ely"] * n_rows


def test_what_spss_declares_missing_is_a_gap(tmp_path):
    frame, expected = FRAME.copy(), X.copy()
    frame.loc[[3, 4], "age"], frame.loc[5, "height"] = [997, 999], 170.01
    expected[[3, 4], 2] = expected[5, 0] = np.nan
    declared = {"age": [{"lo": 990, "hi": 999}], "height": [170.01]}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", missing_ranges=declared)
    table = read_table(path)
    assert_array_equal(table.X, expected)
    assert "columns 'height' and 'age', the values that the file declares missing" in said(table)


def test_stata_s_lettered_gaps(tmp_path):
    frame = pd.DataFrame({"a": [1.5, "a", 2.5, "z"], "b": [1.5, 2.5, 4.0, 8.5]})
    pyreadstat.write_dta(frame, path := tmp_path / "a.dta", missing_user_values={"a": ["a", "z"]})
    assert_array_equal(read_table(path).X[:, 0], [1.5, np.nan, 2.5, np.nan])


def test_stata_s_short_floats_and_dates(tmp_path):
    frame = FRAME.astype("float32").assign(seen=datetime.datetime(2024, 3, 1))
    frame.to_stata(path := tmp_path / "a.dta", write_index=False, convert_dates={"seen": "td"})
    table = read_table(path)
    assert_array_equal(table.X, X.astype(np.float32), strict=True)
    assert "'seen': dates" in said(table)


@pytest.fixture(params=[pyreadstat.write_sav, pyreadstat.write_dta])
def survey(tmp_path, request):
    frame = FRAME.assign(site=[9, *site[1:]], q1=first, q2=second)
    labels = {"site": SITES, "q1": SCALE, "q2": SCALE, "age": {int(X[0, 2]): "the first"}}
    request.param(frame, path := tmp_path / "survey", variable_value_labels=labels)
    return path


def test_ratings_are_fitted_and_categories_are_not(survey):
    table = read_table(survey)
    assert_array_equal(table.X, np.column_stack([X, first, second]))
    assert "'site': categories" in said(table)
    assert_array_equal(read_table(survey, columns=["site"]).X[1:, 0], site[1:])


def test_cells_come_as_their_labels(survey):
    cells = pl.concat(read_table(survey).cells())
    assert cells["site"].to_list() == [SITES[code] for code in [9, *site[1:]]]
    assert cells["q1"].to_list() == [SCALE[code] for code in first]
    assert cells["age"][:2].to_list() == ["the first", str(int(X[1, 2]))]


@pytest.mark.parametrize("gap", ["9", "Refused"])
def test_value_labels_name_the_classes(survey, gap):
    found, classes = read_table(survey, labels="site", missing=[gap]).labels_among()
    assert classes == ("city", "coast", "hills")
    assert found.tolist() == [-1, *(site[1:] % 3)]


@pytest.mark.parametrize("catalog", ["survey", "formats"])
def test_sas_has_its_value_labels_in_a_second_file(tmp_path, catalog):
    """ReadStat wrote both files."""

    def unpacked(name):
        path = tmp_path / name
        path.write_bytes(gzip.decompress((SAVED / f"survey{path.suffix}.gz").read_bytes()))
        return path

    data = unpacked("survey.sas7bdat")
    assert read_table(data).X[:, 2].tolist() == [1, 2, 3, 1, 2, 9]
    labels, table = unpacked(f"{catalog}.sas7bcat"), read_table(data)
    assert_array_equal(table.X[2:4], [[165.5, 55.25], [175.75, np.nan]])
    assert next(table.cells())["site"].to_list() == [SITES[code] for code in (1, 2, 3, 1, 2, 9)]
    labels.write_bytes(b"damaged")
    with pytest.raises(ValueError, match=r"value labels in .*sas7bcat"):
        read_table(data)


def test_codes_with_no_labels_name_classes_as_in_text(tmp_path):
    pyreadstat.write_sav(FRAME.assign(site=site), path := tmp_path / "a.sav")
    assert read_table(path, labels="site").labels_among()[1] == ("1", "2", "3")


@pytest.mark.parametrize("write", [WRITERS[name] for name in ("sav", "packed sav", "zsav", "dta")])
def test_a_file_that_was_cut_short_is_refused(tmp_path, write):
    write(FRAME, path := tmp_path / "cut")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match="file cannot be read"):
        read_table(path)


DAY = datetime.date(2021, 4, 1)
MOMENT, CLOCK = datetime.datetime(2021, 4, 1, 9, 30, 5, 250_000), datetime.time(9, 30, 5)
STAY = datetime.timedelta(days=1, hours=6)
SPSS_DAY = (DAY - datetime.date(1582, 10, 14)).total_seconds()
DAYS, SECONDS = (DAY - datetime.date(1960, 1, 1)).days, 9 * 3600 + 30 * 60 + 5
SAS_MOMENT = (MOMENT - datetime.datetime(1960, 1, 1)).total_seconds()
DATES = [
    ("sav", "DATE11 ADATE10 EDATE8 JDATE7 SDATE10 QYR8 MOYR8 WKYR10", SPSS_DAY, DAY),
    ("sav", "DATETIME23.2 YMDHMS19", SPSS_DAY + SECONDS + 0.25, MOMENT),
    ("sav", "TIME8 MTIME5 DTIME11", SECONDS, CLOCK),
    ("sav", "TIME8 MTIME5 DTIME11", STAY.total_seconds(), STAY),
    ("sav", "TIME8", -90, datetime.timedelta(seconds=-90)),
    ("sav", "WKDAY3 MONTH9", 4, 4),
    ("por", "DATE11 QYR8", SPSS_DAY, DAY),
    ("dta", "%td %d %-td %tdDD/NN/CCYY %tdMon_dd,_CCYY %dD_m_Y", DAYS, DAY),
    ("dta", "%tc %tC %tcCCYY-NN-DD_HH:MM %tcHH:MM", 1000 * SAS_MOMENT, MOMENT),
    ("dta", "%tcHH:MM:SS %tcHh:MM_am", 1000 * SECONDS, CLOCK),
    ("dta", "%tw %tm %tmCCYY-NN %-tq %th %ty %tbstocks", 735, 735),
    ("xport", "DATE9. MONYY7 WORDDATE18 YYQ6. YEAR4. DDMMYYP10. E8601DA10. JULIAN7.", DAYS, DAY),
    ("xport", "NLDATEYM. EURDFDD10. DOWNAME. WEEKV11. yymmdd10.", DAYS, DAY),
    ("xport", "DATETIME22.3 DTDATE9. DTMONYY7. E8601DZ. NLDATM. TOD8.", SAS_MOMENT, MOMENT),
    ("xport", "TIME8. HOUR5.2 MMSS. TOD8. E8601TM8. TIMEAMPM.", SECONDS, CLOCK),
    ("xport", "TIME8. HHMM.", STAY.total_seconds(), STAY),
]


def with_formats(tmp_path, kind, forms, values, **options):
    """Save the table with one more column for each display format."""
    formats = {f"V{j}": form for j, form in enumerate(forms.split())}
    frame = FRAME.assign(**dict.fromkeys(formats, values)).astype(float).rename(columns=str.upper)
    write = getattr(pyreadstat, f"write_{kind}")
    write(frame, path := tmp_path / "data", variable_format=formats, **options)
    return path


@pytest.mark.parametrize(("kind", "forms", "stored", "meant"), DATES)
def test_dates_and_times_in_any_format_are_no_measurements(tmp_path, kind, forms, stored, meant):
    path = with_formats(tmp_path, kind, forms, [np.nan, *[stored] * (len(X) - 1)])
    table = read_table(path, categories=True)
    assert_allclose(table.X, X, rtol=1e-12)
    assert ": dates or times" in said(table)
    cells = next(table.cells())
    assert set(cells.row(0)[3:]) == {None}
    assert set(map(str, cells.row(1)[3:])) <= {str(meant), f"{meant}.0"}


@pytest.mark.parametrize(
    ("kind", "forms"),
    [
        ("sav", "F8.2 DOLLAR8 COMMA8 DOT8 E10.2 PCT5"),
        ("dta", "%9.0g %-12.2fc %10.3e"),
        ("xport", "BEST12. DOLLAR8.2 E10. DAYS. YEARGRP. TIMEF. MONTHFMT."),
    ],
)
def test_other_formats_are_measurements(tmp_path, kind, forms):
    table = read_table(with_formats(tmp_path, kind, forms, X[:, 0]))
    assert len(table.columns) == 3 + len(forms.split())


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("wild", [6e12, -6e12, 1e30])
@pytest.mark.parametrize(
    ("kind", "form", "stored"),
    [("sav", "DATE11", SPSS_DAY), ("dta", "%td", DAYS), ("xport", "DATE9.", DAYS)],
)
def test_a_wild_date_is_a_gap_with_a_note(tmp_path, kind, form, stored, wild):
    table = read_table(with_formats(tmp_path, kind, form, [*[stored] * 39, wild]))
    assert pl.concat(table.cells())["V0"].to_list() == [*[DAY] * 39, None]
    assert "'V0', dates outside the years 1 to 9999" in said(table)


def test_a_range_of_dates_may_be_declared_missing(tmp_path):
    declared = {"V0": [{"lo": -sys.float_info.max, "hi": 0.0}]}
    path = with_formats(tmp_path, "sav", "DATE11", [-9, *[SPSS_DAY] * 39], missing_ranges=declared)
    assert next(read_table(path).cells())["V0"][:2].to_list() == [None, DAY]


@pytest.mark.parametrize("name", ["weighted.sav", "weighted.zsav", "weighted.por"])
def test_the_weight_variable_is_set_aside(tmp_path, name):
    """PSPP wrote these, with strings of 20 and up to 600 letters, labels and missing values."""
    path = SAVED / f"{name}.gz"
    table = read_table(path)
    assert [column.lower() for column in table.columns] == ["a", "b"]
    assert "--weights wt applies" in said(table).lower()
    assert read_table(path, weights="wt").weights.tolist() == [0.5, 1.5, 2.25]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("slot", "fitted"), [(0, "AWB"), (1, "WB"), (4, "AB"), (2, "AWB")])
def test_the_weight_variable_in_either_byte_order(tmp_path, order, slot, fitted):
    """The string T takes slots 2 and 3, and cannot be a weight."""
    parts = [
        b"$FL2@(#) SPSS DATA FILE".ljust(64),
        struct.pack(f"{order}5id", 2, 5, 0, slot, 40, 100),
    ]
    parts.append(b"01 Jan 2412:00:00".ljust(84))
    for name, width in [(b"A", 0), (b"T", 12), (b"", -1), (b"W", 0), (b"B", 0)]:
        form = 0x010C00 if width else 0x050802
        parts.append(struct.pack(f"{order}6i8s", 2, width, 0, 0, form, form, name.ljust(8)))
    parts.append(struct.pack(f"{order}2i", 999, 0))
    parts += [struct.pack(f"{order}d16s2d", a, b"Ely".ljust(16), w, b) for a, b, w in X]
    (path := tmp_path / "a.sav").write_bytes(b"".join(parts))
    assert read_table(path).columns == tuple(fitted)


def test_spss_declares_ratings_as_ordered(tmp_path):
    pyreadstat.write_sav(
        FRAME.assign(site=site, q1=first),
        path := tmp_path / "a.sav",
        variable_value_labels={"site": SITES, "q1": SCALE},
        variable_measure={"site": "nominal", "q1": "ordinal", "age": "ordinal"},
    )
    with open_grid(path, Options()) as grid:
        assert grid.ordered == {4}


@pytest.mark.usefixtures("small_batches")
def test_a_portable_file_is_read_whole_or_refused(tmp_path):
    expected = np.resize(X, (400, 3))
    expected[7, 1] = np.nan
    pyreadstat.write_por(pd.DataFrame(expected, columns=[*"ABC"]), path := tmp_path / "a")
    assert_allclose(read_table(path, encoding="cp1252").X, expected, rtol=1e-12)
    whole = path.read_bytes()
    for cut in range(200, 240):
        path.write_bytes(whole[:-cut])
        with pytest.raises(ValueError, match="por file cannot be read"):
            read_table(path)


def transport(tmp_path, frame, version, name="ONE"):
    pyreadstat.write_xport(frame, tmp_path / name, file_format_version=version, table_name=name)
    return (tmp_path / name).read_bytes()


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("version", [5, 8])
@pytest.mark.parametrize("n_rows", [7, 40, 168, 401])
@pytest.mark.parametrize("library_header", [0, 240], ids=["files joined", "one library"])
def test_only_the_first_data_set_is_read(tmp_path, version, n_rows, library_header):
    expected = np.resize(X, (n_rows, 3))
    one = transport(tmp_path, pd.DataFrame(expected, columns=NAMES), version)
    two = transport(tmp_path, FRAME[["mass"]], version, "TWO")
    (path := tmp_path / "both.xpt").write_bytes(one + two[library_header:])
    table = read_table(path)
    assert_array_equal(table.X, expected)
    assert "only 'ONE', the first of the file's 2 data sets" in said(table)


@pytest.mark.parametrize(
    ("version", "cut"), [(5, 1), (5, 24), (5, 80), (5, 403), (8, 24), (8, 80), (8, 240), (8, 960)]
)
def test_a_transport_file_that_was_cut_short_is_refused(tmp_path, version, cut):
    (path := tmp_path / "cut").write_bytes(transport(tmp_path, FRAME, version)[:-cut])
    with pytest.raises(ValueError, match="cut short"):
        read_table(path)


@pytest.mark.parametrize("writer", ["sav", "dta", "xpt 5"])
@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *[(name, "café") for name in ("latin-1", "L1", "1252", "iso8859_15", "mac_roman", "850")],
        *[(name, "서울") for name in ("euc_kr", "korean", "uhc")],
        *[(name, "東京") for name in ("shift_jis", "ms932", "euc_jp", "big5", "gbk")],
        *[(name, "да") for name in ("koi8_r", "cyrillic", "mac_cyrillic", "utf_8", "utf-8-sig")],
        ("mac_latin2", "Łódź"),
    ],
)
def test_python_s_names_of_encodings_serve(tmp_path, writer, encoding, word):
    WRITERS[writer](FRAME.assign(town="########"), path := tmp_path / "a")
    letters = word.encode(encoding).removeprefix(codecs.BOM_UTF8)
    path.write_bytes(path.read_bytes().replace(b"########", letters.ljust(8)))
    assert next(read_table(path, encoding=encoding).cells())["town"][0].strip() == word
