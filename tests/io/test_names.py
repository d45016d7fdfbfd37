"""Ranges of columns, and new rows that lack a fitted column."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import GaussianMixture, MixtureModel
from mixtura._io.alike import read_alike
from mixtura._io.options import Options
from mixtura._io.read_options import ReadOptions
from mixtura._io.table import read_beside, read_with
from mixtura._model.mixture import schema_of
from mixtura._schema.names import expand_keys, expand_ranges, present_columns
from mixtura._schema.schema import Schema
from tests.io.files import X, lines

HEADER = ("age", "Q2", "q10", "q1", "ratio a:b", "age:q1")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("q2:Q1", HEADER[1:4]),
        ("q2 : q10", HEADER[1:3]),
        ("q1:q1", ("q1",)),
        ("q1:ratio a:b", HEADER[3:5]),
        ("AGE:q1", ("AGE:q1",)),
        ("start: time", ("start: time",)),
    ],
)
def test_a_range_follows_the_file_and_yields_to_a_real_name(text, expected):
    assert expand_ranges([text], HEADER) == expected


@given(st.permutations([f"q{j}" for j in range(12)]), st.integers(0, 11), st.integers(0, 11))
def test_a_range_is_a_slice_of_the_header(names, i, j):
    text = f"{names[min(i, j)]}:{names[max(i, j)]}".upper()
    assert [*expand_ranges([text], names)] == names[min(i, j) : max(i, j) + 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [("age:mass", "runs backwards"), ("mass:foot", "range.*no column 'foot'"), ("mass:", "range")],
)
def test_a_wrong_range_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(lines(), columns=[text])


def test_ranges_serve_wherever_columns_are_named(read):
    assert_array_equal(read(lines(), columns=["age", "HEIGHT:mass"]).X, X[:, [2, 0, 1]])
    rest = read(lines(), exclude="mass:age")
    assert rest.columns == ("height",)
    assert_array_equal(read_beside(rest, ["mass:age"]).X, X[:, 1:])
    words = pl.DataFrame({"x": X[:, 0], "a": [*map(str, range(40))], "b": [*"uv" * 20]})
    assert [*read_with(words, Options(types={"a:b": "categorical"})).columns] == words.columns


def test_a_column_s_own_type_wins_over_a_range():
    types = expand_keys({"q10": "count", "q2:q1": "ordinal", 0: "gaussian"}, HEADER)
    assert types == {"Q2": "ordinal", "q10": "count", "q1": "ordinal", 0: "gaussian"}


@pytest.fixture(scope="module")
def wave():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=200)
    frame = pd.DataFrame(
        {
            "height": rng.normal(3 * z).round(2),
            "income": rng.normal(2 * z).round(2),
            "town": np.where(rng.random(200) < 0.2 + 0.6 * z, "Ely", "Hull"),
            "member": np.where(rng.random(200) < 0.2 + 0.6 * z, "x", None),
        }
    )
    with warnings.catch_warnings(action="ignore"):
        model = MixtureModel(2, covariance_types="VVI", tails="normal", random_state=0).fit(frame)
    return frame, model


@pytest.mark.parametrize("absent", ["income", "town", "member"])
@pytest.mark.parametrize("form", ["pandas", "polars", "file", "few rows"])
def test_an_absent_column_is_integrated_out(wave, tmp_path, absent, form):
    """An absent box is a gap too, though a blank one means no."""
    frame, model = wave
    new = rest = frame.drop(columns=absent).head(3 if form == "few rows" else 200)
    if form == "file":
        rest.to_csv(new := tmp_path / "wave.csv", index=False)
    elif form == "polars":
        new = pl.from_pandas(rest)
    with pytest.warns(UserWarning, match=f"no column '{absent}'"):
        found = model.score_samples(new)
    assert_allclose(found, model.mixture_.marginal([*rest]).logpdf(rest))


def test_an_absent_box_stays_a_gap_when_rows_are_recoded(wave):
    frame, model = wave
    schema = schema_of(model.mixture_)
    with pytest.warns(UserWarning, match="'member'"):
        rows = schema.encode(frame.drop(columns="member"))
    assert np.isnan(schema.recode(rows, schema)[:, 3]).all()


@pytest.mark.parametrize("slip", ["incmoe", "incom", "Income", "income_"])
def test_a_misspelled_column_is_refused(wave, slip):
    frame, model = wave
    with pytest.raises(ValueError, match=f"no column 'income'.*'{slip}'"):
        model.predict(frame.rename(columns={"income": slip}))


def test_another_item_is_no_misspelling():
    assert present_columns(["item_11", "item_12"], ["item_11", "item_13", "item_21"]) == ["item_11"]
    with pytest.raises(ValueError, match="no column 'q2', but it has 'Q_02'"):
        present_columns(["q1", "q2"], ["q1", "Q_02"])


def test_rows_with_none_of_the_columns_or_with_no_header_are_refused(wave, tmp_path):
    with pytest.raises(ValueError, match="no columns 'height'"):
        wave[1].predict(pd.DataFrame({"a": [1.0]}))
    np.savetxt(path := tmp_path / "bare.csv", X[:, :2], delimiter=",")
    with pytest.raises(ValueError, match="no column 'x3'"):
        read_alike(path, Schema.of_numbers(["x1", "x2", "x3"]), ReadOptions())


def test_a_gaussian_mixture_keeps_scikit_learn_s_error(wave):
    frame = wave[0][["height", "income"]]
    with pytest.raises(ValueError, match="feature names should match"):
        GaussianMixture(random_state=0).fit(frame).predict(frame[["height"]])


def test_the_fitted_encoding_is_tried_before_a_column_counts_as_absent(tmp_path):
    names = ("ύψος", "mass", "age")
    (path := tmp_path / "new.csv").write_text("\n".join(lines(names=names)), "cp1253")
    table = read_alike(path, Schema.of_numbers(names), ReadOptions(encoding="cp1253"))
    assert_array_equal(table.X, X)


def test_measurement_errors_keep_their_columns_beside_an_absent_one(tmp_path):
    (path := tmp_path / "new.csv").write_text("\n".join(lines()))
    schema = Schema.of_numbers(["reach", "mass"])
    with pytest.warns(UserWarning, match="'reach'"):
        table = read_alike(path, schema, ReadOptions(), errors={"mass": "age"})
    assert_array_equal(table.X, np.c_[np.full(len(X), np.nan), X[:, 1]])
    assert_array_equal(table.errors, np.c_[np.zeros(len(X)), X[:, 2]])


@pytest.mark.filterwarnings("ignore::mixtura.UnseenLevelWarning")
@pytest.mark.parametrize("form", ["pandas", "nullable", "categories", "polars", "objects"])
def test_a_few_rows_are_encoded_as_many_are(wave, form):
    frame = wave[0].astype({"income": str})
    frame.loc[:3, "height"] = [np.nan, 1, 2, np.inf]
    frame.loc[:3, "income"] = ["1,5", "NA", None, "much"]
    frame.loc[:3, "town"] = [" hull", "Rye", "n/a", None]
    cells = {
        "pandas": frame,
        "nullable": frame.convert_dtypes(),
        "categories": frame.astype("category"),
        "polars": pl.from_pandas(frame),
        "objects": frame.to_numpy(object),
    }[form]
    schema = schema_of(wave[1].mixture_)
    assert_array_equal(schema.encode(cells[:6]), schema.encode(cells)[:6])
    assert_array_equal(schema.encode(cells[:4])[:, 1], [1.5, np.nan, np.nan, np.inf])
