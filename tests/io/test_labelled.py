"""Files of SPSS, Stata and SAS."""

import datetime
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from mixtura import read_table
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
