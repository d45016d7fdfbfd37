"""Notes on numbers that may be no measurements, and silence on those that are."""

import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from mixtura import read_table
from mixtura._io.columns import tally
from tests.io.files import said

n = 400
COLUMNS = {
    "score": lambda rng: rng.normal(4, 1.5, n).clip(1, 7).round(1),
    "rating": lambda rng: rng.integers(1, 6, n),
    "age": lambda rng: rng.integers(18, 81, n),
    "income": lambda rng: rng.lognormal(10, 0.8, n).round(),
    "visits": lambda rng: rng.poisson(2, n),
    "claims": lambda rng: rng.negative_binomial(0.5, 0.2, n),
    "0 to 10": lambda rng: rng.integers(0, 11, n),
    "sign": lambda rng: rng.integers(-1, 2, n),
    "degrees": lambda rng: rng.normal(2, 1.1, n).round(),
    "change": lambda rng: rng.normal(size=n),
    "spending": lambda rng: rng.lognormal(4, 1.5, n).round(2) * (rng.random(n) < 0.4),
    "per cent": lambda rng: rng.normal(85, 15, n).clip(1, 99).round(),
    "celsius": lambda rng: rng.normal(9, 6, n).round(),
    "agreement": lambda rng: rng.choice([-2, -1, 1, 2], n),
    "dose": lambda rng: rng.choice([0, 1, 10, 100, 1000], n),
    "price": lambda rng: rng.choice([4.99, 9.99, 19.99, 29.99, 99.99], n),
    "two groups": lambda rng: rng.normal(np.where(rng.random(n) < 0.1, 98, 10), 2).round(),
}


@pytest.fixture
def read_columns(tmp_path):
    def read(columns, /, **options):
        pl.DataFrame(columns).write_csv(path := tmp_path / "a.csv")
        return read_table(path, **options)

    return read


def advised(table):
    lists = re.findall(r"--missing=([-\d.,]*\d)", said(table))
    return [code for own in lists for code in own.split(",")]


@pytest.mark.parametrize(
    ("kind", "codes"),
    [
        ("score", ["99"]),
        ("score", ["-66", "97", "98"]),
        ("score", ["99.9"]),
        ("score", ["4321"]),
        ("rating", ["8", "9"]),
        ("rating", ["-9", "-8", "-7"]),
        ("age", ["99"]),
        ("age", ["-1"]),
        ("income", ["-1"]),
        ("income", ["99999"]),
        ("income", ["7777777", "9999999"]),
        ("visits", ["88"]),
        ("visits", ["-1"]),
        ("visits", ["-9", "-1"]),
        ("claims", ["-1"]),
        ("0 to 10", ["-1"]),
        ("change", ["-500", "999"]),
    ],
)
def test_codes_are_named_with_the_flag_that_makes_them_gaps(read_columns, kind, codes):
    values = COLUMNS[kind](np.random.default_rng(0)).astype(float)
    values[:24] = np.resize(np.array(codes, float), 24)
    table = read_columns({kind: values}, keep_codes=True)
    assert_array_equal(table.X[:, 0], values)
    assert advised(table) == codes
    table = read_columns({kind: values}, missing=codes)
    assert np.flatnonzero(np.isnan(table.X)).tolist() == list(range(24))
    assert not advised(table)


@pytest.mark.parametrize("seed", range(3))
def test_skew_counts_piles_and_groups_are_no_codes(read_columns, seed):
    rng = np.random.default_rng(seed)
    table = read_columns({name: draw(rng) for name, draw in COLUMNS.items()})
    assert not advised(table)
    assert not np.isnan(table.X).any()


def test_a_slip_beyond_a_code_does_not_hide_it(read_columns):
    values = [450, *[99] * 8, *COLUMNS["rating"](np.random.default_rng(0)).tolist()]
    assert advised(read_columns({"a": values})) == ["99"]


def test_one_code_is_found_though_the_sample_lacks_it(read_columns, monkeypatch):
    monkeypatch.setattr(tally, "_SAMPLE_CELLS", 1)
    values = np.random.default_rng(0).normal(50, 5, 30_000)
    values[[7, 20_000]] = -999, 888888
    assert np.flatnonzero(np.isnan(read_columns({"a": values}).X)).tolist() == [7, 20_000]


def test_the_note_warns_where_the_code_is_also_a_value(read_columns):
    columns = {"a": [99.0] * 5 + [1.5, 2.5, 3.0] * 20, "pulse": np.arange(65) % 50 + 60}
    assert np.isnan(read_columns(columns).X).sum(axis=0).tolist() == [5, 0]
    table = read_columns(columns, keep_codes=True)
    assert "in column 'a', apart" in said(table)
    assert "also makes gaps in column 'pulse'" in said(table)


@pytest.mark.parametrize(
    ("name", "levels", "kind"),
    [
        ("Region", [1, 2, 3], "codes of categories"),
        ("v7", [1, 2, 3, 4], "codes of categories"),
        ("smoker", [0, 1], "codes of categories"),
        ("storeType", [10, 20, 35], "codes of categories"),
        ("지역", [11, 26, 41], "codes of categories"),
        ("year", [2007, 2008, 2009], "years"),
        ("model_year", [70, 76, 82], "years"),
        ("built", range(1950, 2020), "years"),
        ("joined", range(44_000, 45_500), "a spreadsheet's dates"),
    ],
)
def test_categories_and_years_are_fitted_with_a_note(read_columns, name, levels, kind):
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(levels, n), "x": rng.normal(size=n)}
    table = read_columns(columns)
    assert table.columns == (name, "x")
    assert f"Kept column {name!r}, whose whole numbers look like {kind}" in said(table)
    assert read_columns(columns, columns=[name]).notes == ()


@pytest.mark.parametrize("cell", ["31 Jan 2024", "January 5, 2024 09:30", "2024년 1월 5일"])
def test_dates_in_words_are_no_categories(read_columns, cell):
    table = read_columns({"seen": [cell] * 30, "x": np.arange(30) / 7}, categories=True)
    assert "Left out column 'seen': dates" in said(table)


def test_numbers_with_a_unit_are_numbers(read_columns):
    table = read_columns(
        {"length": [f"{30 + i / 4} mm" for i in range(30)], "x": np.arange(30) / 7}
    )
    assert_array_equal(table.X[:, 0], 30 + np.arange(30) / 4)
    assert "without 'mm'" in said(table)


def test_counts_ratings_and_spans_of_years_get_no_note(read_columns):
    rng = np.random.default_rng(0)
    columns = {f"q{j}": rng.integers(1, 6, n) for j in range(4)} | {
        "a": rng.poisson(1.5, n),
        "rooms": rng.integers(1, 5, n),
        "trips per month": rng.integers(0, 4, n),
        "years": rng.integers(0, 30, n),
        "income per year": rng.integers(100, 9000, n),
        "salary": 100 * rng.integers(350, 500, n),
        "grams": rng.integers(1500, 2500, n),
    }
    assert read_columns(columns).notes == ()
