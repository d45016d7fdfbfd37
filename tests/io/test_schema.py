"""One table gives one schema in every form, and a saved schema reads new rows as the fit did."""

import tempfile
import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import GaussianMixture, MixtureModel, load, read_table
from mixtura._model.mixture import schema_of
from mixtura._sources.opening import open_rows
from tests.io.files import said
from tests.support import agreement

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

n = 120
AGREEMENT = ("Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree")


def drawn(rng, values):
    return rng.permutation(np.resize(np.array(values, object), n))


KINDS = {
    "length": lambda rng: rng.normal(size=n).round(3),
    "gappy": lambda rng: np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n).round(2)),
    "coded": lambda rng: drawn(rng, [1, 2, 3, 4, 5] * 3 + [-99]).astype(int),
    "town": lambda rng: drawn(rng, ["Ely", "Hull", "Hull", "hull ", "Hull.", None]),
    "genotype": lambda rng: drawn(rng, ["AA", "Aa", "aa"]),
    "sign": lambda rng: drawn(rng, ["+", "-"]),
    "rating": lambda rng: drawn(rng, [*AGREEMENT, "Don't know"]),
    "box": lambda rng: drawn(rng, ["x", None]),
    "tick": lambda rng: drawn(rng, [1, None, None]).astype(float),
    "truth": lambda rng: drawn(rng, [True, False]).astype(bool),
    "bill": lambda rng: np.array([f"{x:.1f} mm" for x in rng.normal(40, 3, n)], object),
    "visits": lambda rng: drawn(rng, [*map(str, range(15)), "unknown"]),
    "late": lambda rng: np.array(["a"] * (n - 20) + ["b"] * 20, object),
    "email": lambda rng: drawn(rng, [f"p{i}@example.org" for i in range(9)]),
    "id": lambda rng: np.arange(n) + 1,
}


def table_of(kinds, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"x": rng.normal(size=n).round(3)} | {k: KINDS[k](rng) for k in kinds})


def forms(frame, folder):
    frame.to_csv(folder / "a.csv", index=False)
    frame.to_parquet(folder / "a.parquet")
    polars = pl.read_parquet(folder / "a.parquet")
    files = folder / "a.csv", folder / "a.parquet"
    return [*files, polars, polars.lazy(), dd.from_pandas(frame, npartitions=3)]


def rows_of(opened):
    return np.concatenate(opened.source.map(lambda block: block.X))


@settings(max_examples=12)
@given(st.lists(st.sampled_from([*KINDS]), min_size=2, unique=True), st.integers(0, 2**31))
def test_a_table_is_the_same_in_every_form(kinds, seed):
    frame = table_of(kinds, seed)
    first = open_rows(frame, types="auto")
    with tempfile.TemporaryDirectory() as folder:
        for form in forms(frame, Path(folder)):
            found, new = open_rows(form, types="auto"), open_rows(form, schema=first.schema)
            assert found.schema == first.schema
            assert [c.scale for c in found.schema] == [c.scale for c in first.schema]
            assert_array_equal(rows_of(found), first.rows.X)
            assert_array_equal(rows_of(new), first.rows.X)


def test_each_kind_of_column_is_read_as_a_person_would():
    frame = table_of(KINDS)
    table = read_table(frame, categories=True)
    X = pd.DataFrame(table.X, columns=table.columns)
    assert set(frame) - set(X) == {"email", "id"}
    assert "example.org" not in said(table)
    assert table.levels["town"] == ("Ely", "Hull")
    assert "read 'Hull.' and 'hull' as 'Hull'" in said(table)
    assert {*table.levels["genotype"]} == {"AA", "Aa", "aa"}
    assert {*table.levels["sign"]} == {"+", "-"}
    assert table.levels["rating"] == AGREEMENT
    assert_array_equal(X["rating"].isna(), frame["rating"] == "Don't know")
    assert_array_equal(X["coded"], frame["coded"].replace(-99, np.nan))
    assert_array_equal(X["box"], frame["box"] == "x")
    assert_array_equal(X["tick"], frame["tick"] == 1)
    assert_array_equal(X["bill"], frame["bill"].str.removesuffix(" mm").astype(float))
    assert_array_equal(X["visits"], pd.to_numeric(frame["visits"], errors="coerce"))
    assert_array_equal(read_table(frame, keep_codes=True).X[:, 3], frame["coded"])


def test_a_saved_model_reads_its_rows_as_the_fit_did(tmp_path):
    model = MixtureModel(2, covariance_types="diag", random_state=0).fit(frame := table_of(KINDS))
    model.mixture_.save(tmp_path / "model.json")
    saved = load(tmp_path / "model.json")
    assert schema_of(saved) == schema_of(model.mixture_)
    assert saved.logpdf(frame).sum() == pytest.approx(model.log_likelihood_)
    # One row shows no code, box or unit by itself.
    assert_allclose([saved.logpdf(frame[i : i + 1])[0] for i in range(n)], saved.logpdf(frame))


@pytest.mark.parametrize(
    "order",
    [
        ["never", "rarely", "sometimes", "often", "always"],
        ["Very dissatisfied", "Somewhat dissatisfied", "Satisfied", "Very satisfied"],
        ["poor", "fair", "good", "very good", "excellent"],
        ["Not at all important", "Not very important", "Important", "Extremely important"],
        ["under 18", "18-24", "25-34", "65+"],
        ["1", "2", "3", "4 or more"],
    ],
    ids=lambda order: order[0],
)
def test_ratings_in_words_keep_their_order(order):
    frame = pd.DataFrame({"q": drawn(np.random.default_rng(0), order)})
    assert read_table(frame, categories=True).levels["q"] == tuple(order)


def test_intervals_are_ordered_levels_and_classes():
    frame = table_of([])
    bands = pd.cut(frame["x"], [-10, -0.5, 0.5, 10])
    model = MixtureModel(1).fit(frame.assign(band=bands))
    assert model.types_["band"] == "ordinal"
    assert model.mixture_.levels["band"] == tuple(map(str, bands.cat.categories))
    assert len(GaussianMixture(3).fit(frame, labels=bands).classes_) == 3


def test_value_labels_that_are_numbers_mean_the_same_in_new_rows(tmp_path):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=n)
    frame = pd.DataFrame({"x": rng.normal(3 * z), "kids": 1 + rng.binomial(2, 0.1 + 0.8 * z)})
    labels = {"kids": {1: "0", 2: "1", 3: "2 or more"}}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_value_labels=labels)
    model = MixtureModel(2, random_state=0).fit(path)
    assert model.mixture_.levels["kids"] == ("0", "1", "2 or more")
    assert model.score_samples(path).sum() == pytest.approx(model.log_likelihood_)


def test_blank_and_repeated_value_labels_join_no_answers(tmp_path):
    frame = pd.DataFrame({"a": np.resize([1, 2, 3, 4], n), "b": np.resize([1, 2, 3], n)})
    labels = {"a": {1: "low", 2: " ", 3: " ", 4: "high"}, "b": {1: "x", 2: "other", 3: "other"}}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_value_labels=labels)
    assert [len({*x}) for x in read_table(path, categories=True).X.T] == [4, 3]


@pytest.mark.parametrize("tick", [1, "x", "Yes", True])
def test_boxes_give_their_classes_and_those_who_tick_none_count(tmp_path, tick):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=400)
    ticked = rng.random((400, 6)) < np.where(z[:, None] == np.arange(6) % 2, 0.7, 0.05)
    frame = pd.DataFrame(np.where(ticked, np.array(tick, object), None), columns=[*"abcdef"])
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    assert (~ticked).all(axis=1).any()
    assert_array_equal(read_table(path, categories=True).X, ticked)
    assert agreement(MixtureModel(range(1, 4), random_state=0).fit(path).predict(frame), z) > 0.9


def test_codes_that_several_items_share_are_gaps_and_buy_no_class():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=600)
    items = 1.0 + rng.binomial(4, 0.25 + 0.5 * z[:, None], (600, 5))
    refuses = rng.random((600, 5)) < np.where(rng.random((600, 1)) < 0.1, 0.8, 0.01)
    raw = pd.DataFrame(np.where(refuses, rng.choice([8, 9], (600, 5)), items), columns=[*"abcde"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = MixtureModel(range(1, 5), random_state=0).fit(raw)
    assert any("8 and 9 as no answer" in str(own.message) for own in caught)
    assert model.best_params_["n_components"] == 2
    assert_allclose(model.score_samples(raw), model.score_samples(raw.mask(refuses)))


def test_pairs_of_ticked_choices_are_no_decimals_but_halves_are(tmp_path):
    frame = table_of([]).assign(q=np.resize(["1", "2", "3", "1,3", "2,3", "1,2"], n))
    frame.assign(half=np.resize(["1", "1,5", "2", "2,5", "5"], n)).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    assert read_table(path).columns == ("x", "half")
