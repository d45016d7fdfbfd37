"""Samples and imputed draws that could be rows."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mixtura
from benchmarks.samples import area
from mixtura import Mixture, MixtureModel

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


def loans(n=1_200, seed=0):
    rng = np.random.default_rng(seed)
    price, owns = rng.lognormal(7, 0.5, n).round().astype(int), rng.random(n) < 0.5
    return pd.DataFrame(
        {
            "age": rng.integers(18, 66, n).astype("int32"),
            "home": pd.Categorical(np.where(owns, "owner", "rent")),
            "assets": owns * 500.0 * np.ceil(price / 200 * rng.lognormal(0, 0.4, n)),
            "loan": np.minimum(100 * np.ceil(price * rng.beta(4, 1.5, n) / 100), price).astype(int),
            "price": price,
            "score": (np.log(price) + rng.normal(size=n)).astype("float32"),
        }
    )


def fitted(X, K=2, **options):
    return MixtureModel(K, covariance_types="full", random_state=0).fit(X, **options)


@pytest.fixture(scope="module")
def model():
    return fitted(loans())


def test_samples_keep_steps_bounds_orders_and_correlations(model):
    real, (drawn, _) = loans(), model.sample(5_000)
    assert drawn.dtypes.equals(real.dtypes)
    assert (drawn.loan <= drawn.price).all()
    assert not (drawn.assets % 500).any()
    assert ((drawn.assets > 0) == (drawn.home == "owner")).mean() > 0.9
    mine, theirs = (own.drop(columns="home") for own in (drawn, real))
    assert (mine.min() >= theirs.min()).all()
    assert (mine.max() <= theirs.max()).all()
    assert_allclose(mine.corr("spearman"), theirs.corr("spearman"), atol=0.07)
    exact = pd.DataFrame(model.mixture_.sample(1_200, 0, exact=True)[0].rows(), columns=[*real])
    assert area(loans(seed=1), drawn) < 0.7 < 0.9 < area(loans(seed=1), exact)


def test_imputed_draws_keep_them_too(model):
    real = loans(seed=1).set_axis(range(5, 1_205)).assign(note="kept")
    holed = real.astype({"loan": "Int64", "age": float})
    holed.loc[:600, "loan"], holed.loc[300:900, ["age", "home"]] = None, np.nan
    drawn, means = model.sample_missing(holed, 0), model.impute(holed)
    for filled in (drawn, means):
        assert filled.dtypes.equals(holed.dtypes)
        assert filled.notna().all(axis=None)
        assert filled.where(holed.notna()).equals(holed)
        assert (filled.home == real.home).mean() > 0.9
        assert np.corrcoef(filled.loan[:600], real.loan[:600])[0, 1] > 0.7
    assert (drawn.loan <= drawn.price).all()
    assert drawn.age.isin(range(18, 66)).all()
    assert (means.age % 1).any()


def test_a_saved_model_draws_the_same_rows_and_holds_no_ones_values(model, tmp_path):
    model.save(path := tmp_path / "model.json")
    assert mixtura.load(path).sample(50, 0)[0].equals(model.mixture_.sample(50, 0)[0])
    fields, real = json.loads(path.read_text()), loans()
    columns = dict(zip(real, fields["likeness"]["columns"], strict=True))
    assert not np.isin(columns["score"]["values"], real.score).any()
    assert max(columns["price"]["values"]) < real.price.max()
    columns["age"]["below"].pop()
    path.write_text(json.dumps(fields))
    with pytest.raises(ValueError, match=r"likeness.*damaged"):
        mixtura.load(path)


def test_a_heavy_row_is_one_person():
    x, weights = np.random.default_rng(0).random((300, 1)), np.ones(300)
    weights[x.argmax()] = 50.5
    assert fitted(x, 1, sample_weight=weights).sample(5_000)[0].max() < x.max()


def test_a_mixture_that_fits_keeps_its_own_draws():
    truth = Mixture([0.7, 0.3], [[0, 0], [9, 9]], [[[1, 0.8], [0.8, 1]], np.eye(2)])
    model = fitted(truth.sample(1_000, 0)[0].round(1))
    (X, z), (exact, same) = (model.mixture_.sample(2_000, 0, exact=own) for own in (False, True))
    assert_array_equal(z, same)
    assert (exact.round(1) == X).mean() > 0.99
    assert_array_equal(X, X.round(1))


def test_no_row_is_drawn_between_groups_that_lie_apart():
    rng = np.random.default_rng(0)
    X = rng.random((600, 2)) ** 3 + 10 * (rng.random((600, 1)) < 0.35)
    drawn, groups = (model := fitted(X)).sample(3_000)
    assert (np.abs(drawn - 10 * groups[:, None] - 0.5) < 1).all(axis=1).mean() > 0.97
    assert model.predict(X).mean() == pytest.approx(groups.mean(), abs=0.03)


def test_values_that_are_missing_at_random_may_lie_beyond_those_seen():
    X = Mixture([1], [[0, 0]], [[[1, 0.95], [0.95, 1]]]).sample(1_000, 0)[0]
    holed = np.where((X[:, :1] > 0) & [False, True], np.nan, X)
    filled = fitted(holed, 1).sample_missing(holed, 0)
    assert_allclose([filled[:, 1].mean(), filled[:, 1].std()], [0, 1], atol=0.1)


def test_the_kind_of_table_comes_back():
    real = loans(150)
    frame = pl.DataFrame({name: real[name].tolist() for name in real}).with_columns(
        pl.col("home").cast(pl.Enum(["rent", "owner"])),
        pl.col("age").cast(pl.UInt8),
        rich=pl.col("price") > 999,
    )
    model = fitted(frame, 1)
    assert model.sample(5)[0].schema == frame.schema
    holed = frame.select(pl.when(pl.int_range(150) % 7 != j).then(c) for j, c in enumerate(frame))
    filled = model.impute(holed)
    assert (filled.schema, filled.null_count().sum_horizontal().item()) == (frame.schema, 0)

    numbers = real[["age", "price"]]
    for X in (numbers, numbers.set_axis([7, 3], axis=1), numbers.age, frame["age"]):
        model = fitted(X, 1)
        for found in (model.sample(150)[0], model.impute(X)):
            assert (type(found), found.shape) == (type(X), X.shape)
            assert str(getattr(found, "dtypes", 0)) == str(getattr(X, "dtypes", 0))
    for X in (numbers.to_numpy(), numbers.to_numpy("float32"), numbers.age.to_numpy()):
        model = fitted(X, 1)
        for found in (model.sample(150)[0], model.impute(X)):
            assert (found.dtype, found.shape) == (X.dtype, X.shape)
