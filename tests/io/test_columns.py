"""Which columns are fitted, and the columns of weights and labels."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from mixtura import read_table
from mixtura._limits import MAX_COLUMNS
from tests.io.files import NAMES, X, beside, lines, said, with_cell

n = len(X)
rng = np.random.default_rng(1)
SCATTERED = rng.choice(900, n, replace=False) + 100


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a", range(1, n + 1)),
        ("a", range(500, 500 - n, -1)),
        ("a", rng.permutation(n) + 1000),
        ("a", np.sort(rng.choice(60, n, replace=False))),
        ("", SCATTERED),
        ("Unnamed: 0", SCATTERED),
        ("customerID", SCATTERED),
        ("Sample No.", SCATTERED),
        ("학번", SCATTERED),
        ("patient_id", np.arange(n) // 4),
        ("id", ["17b", *SCATTERED[1:]]),
        ("a", [f"{value:05}" for value in SCATTERED]),
        ("a", SCATTERED + 4 * 10**15),
        ("a", 20240301 + np.arange(n) % 28),
        ("day", 45000 + np.arange(n) % 28),
        ("Start date", 45000.25 + SCATTERED),
        ("a", [f"{i % 28 + 1:02}.03.2024" for i in range(n)]),
        ("a", ["12:30"] * n),
        ("a", ["TRUE", "FALSE"] * (n // 2)),
        ("a", [""] * n),
    ],
)
def test_what_is_no_measurement_is_left_out_and_named(read, name, values):
    table = read(beside(name, values))
    assert_array_equal(table.X, X)
    assert f"Left out column {name or 'x1'!r}" in said(table)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("count", SCATTERED),
        ("income", np.sort(SCATTERED) * 100),
        ("score", np.sort(rng.integers(1, 30, n))),
        ("answer", np.arange(n) % 5 + 1),
        ("body mass index", SCATTERED),
        ("number of rooms", SCATTERED),
        ("NO", rng.integers(1, 30, n)),
        ("ID", SCATTERED / 8),  # An inner diameter.
        ("lipid", SCATTERED),
        ("time", SCATTERED),
        ("sales to date", SCATTERED),
        ("a", [1, 1, *range(3, n - 1), n, n]),  # The span, count and sum of a range.
    ],
)
def test_whole_measurements_are_kept(read, name, values):
    assert_array_equal(read(beside(name, values)).X[:, 0], values)


def test_a_column_that_is_named_is_fitted_whatever_it_looks_like(read):
    table = read(beside("id", range(n)), columns=["AGE ", "id"])
    assert_array_equal(table.X, np.column_stack([X[:, 2], range(n)]))
    assert next(table.cells()).columns == ["id", *NAMES]


def test_an_excluded_column_may_hold_anything(read):
    assert_array_equal(read(with_cell(5, 1, "heavy"), exclude=["Mass"]).X, X[:, [0, 2]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["age", "foot", "hand"]}, "no columns 'foot' and 'hand'"),
        ({"exclude": ["foot"]}, "no column 'foot'"),
        ({"weights": "foot"}, "no column 'foot'"),
        ({"columns": ["age", "Age"]}, "twice"),
        ({"columns": ["age"], "weights": "age"}, "both"),
        ({"exclude": NAMES}, "no column of numbers"),
        ({"weights": "mass"}, r"Line \d+, column 'mass'.*weight"),
    ],
)
def test_wrong_names_are_refused(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(lines(), **options)


def test_names_that_differ_only_in_case(read):
    rows = lines(names=("Ab", "aB", "c"))
    assert_array_equal(read(rows, columns=["aB"]).X, X[:, [1]])
    with pytest.raises(ValueError, match="spell it exactly"):
        read(rows, columns=["ab"])


def test_repeated_and_awkward_names(read):
    table = read(lines(names=("a", "a", "a_2")))
    assert table.columns == ("a", "a_3", "a_2")
    assert "repeats" in said(table)
    names = ("^.*$", "*", "line")
    table = read(lines(names=names))
    assert_array_equal(pl.concat(table.cells()).to_numpy().astype(float), X)
    assert table.columns == names


@pytest.mark.parametrize("names", [("# of calls", "b", "c"), ("# calls", "# texts", "c")])
def test_a_hash_that_means_number_stays_in_the_name(read, names):
    assert read(lines(names=names)).columns == names


def test_a_name_is_found_though_its_hash_was_taken_for_a_comment_mark(read):
    assert_array_equal(read(lines(names=("# calls", "b", "c")), columns=["# calls"]).X, X[:, :1])


def test_a_file_with_no_header_stands_in_by_position(read):
    rows = lines(names=None)
    table = read(rows, columns=NAMES)
    assert_array_equal(table.X, X)
    assert table.columns == NAMES
    assert_array_equal(read(rows, columns=["x3", "x1"]).X, X[:, [2, 0]])
    with pytest.raises(ValueError, match="no header"):
        read(rows, columns=NAMES[:2])


def test_too_many_columns_are_refused_before_the_rest_is_read(read, small_batches):
    d = 2 * MAX_COLUMNS
    rows = [",".join(f"c{j}" for j in range(d)), *[",".join(["1.5"] * d)] * 140, '"unclosed', "1"]
    with pytest.raises(ValueError, match=r"8,192 columns.*limit.*GB"):
        read(rows)


def test_weights_leave_the_matrix(read):
    table = read(lines(), weights="age")
    assert_array_equal(table.X, X[:, :2])
    assert_array_equal(table.weights, X[:, 2])
    with pytest.raises(ValueError, match="Line 7, column 'age'"):
        read(with_cell(7, 2, ""), weights="age")


@pytest.mark.parametrize(
    ("cells", "codes", "classes"),
    [
        (["b", "", "none", "NA"], [0, -1, 1, -1], ("b", "none")),
        (["2", "0", "-1", "2.0"], [2, 0, -1, 2], None),
        (["1", "2", "3", ""], [0, 1, 2, -1], ("1", "2", "3")),
        (["", "", "", ""], [-1] * 4, None),
    ],
)
def test_labels(read, cells, codes, classes):
    table = read(beside("kind", cells * 10), labels="Kind")
    assert_array_equal(table.X, X)
    found, names = table.labels_among()
    assert (found.tolist(), names) == (codes * 10, classes)


def test_labels_follow_the_classes_of_a_model(read):
    table = read(beside("kind", ["a", "c"] * 20), labels="kind")
    assert table.labels_among(("c", "b", "a"))[0][:2].tolist() == [2, 0]
    with pytest.raises(ValueError, match="'c' is not among"):
        table.labels_among(("a", "b"))


@pytest.mark.parametrize("cell", ["{}\u00a0mm", "{}\u202fkg", "CHF\u00a0{}", "₪\u00a0{}"])
def test_a_unit_may_stand_behind_any_space(tmp_path, cell):
    values = [39.1, 40.25, 7.5]
    (path := tmp_path / "units.csv").write_text(
        "\n".join(["a,b", *(f"{x},{cell.format(x)}" for x in values)]), "utf-8"
    )
    assert read_table(path).X.tolist() == [[x, x] for x in values]


def test_a_case_number_and_a_constant_text_are_left_out():
    rng = np.random.default_rng(0)
    numbers = rng.permutation(np.arange(1000, 4000))[:60]
    columns = {"casenum": numbers, "note": "ok", "x": rng.normal(size=60)}
    table = read_table(pl.DataFrame(columns), categories=True)
    assert table.columns == ("x",)
    assert "the same text in every row" in " ".join(table.notes)
