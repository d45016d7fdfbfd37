"""Covariates through `MixtureModel`. The fit itself is tested in tests/units."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import mixtura
from mixtura import MixtureModel

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.normal(40, 10, 300), "sex": rng.choice(["f", "m"], 300)})
    z = rng.random(300) < special.expit(0.1 * rows.age + (rows.sex == "m") - 5)
    return rows.assign(x=3 * z + rng.normal(size=300))


@pytest.fixture(scope="module")
def model(table):
    return MixtureModel(2, random_state=0).fit(table, covariates=["age", "sex"])


def test_rows_are_scored_given_their_covariates(table, model):
    terms, mixture = np.c_[np.ones(300), table.age, table.sex == "m"], model.mixture_
    prior = special.softmax(terms @ model.conditional_.coefficients.T, axis=1)
    spreads = mixture.covariances[:, 0, 0] ** 0.5
    joint = prior * stats.norm.pdf(table[["x"]], mixture.means[:, 0], spreads)
    model = pickle.loads(pickle.dumps(model))
    for X, options in ((table, {}), (table.x, {"covariates": table[["sex", "age"]]})):
        assert_allclose(model.score_samples(X, **options), np.log(joint.sum(axis=1)))
        assert_allclose(model.predict_proba(X, **options), joint / joint.sum(axis=1)[:, None])
        assert (model.predict(X, **options) == joint.argmax(axis=1)).all()
    assert model.log_likelihood_ == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert model.n_parameters_ == 5 + len(set(spreads))
    assert model.bic(table) == pytest.approx(min(model.results_["bic"]))
    assert model.best_estimator_.score(table) == pytest.approx(model.log_likelihood_ / 300)


def test_every_kind_of_input_gives_the_same_fit(table, model, tmp_path):
    table.assign(w=1).to_csv(path := tmp_path / "rows.csv", index=False)
    names = ["age", "sex"]
    for X, options in (
        (path, {"covariates": names, "sample_weight": "w"}),
        (pl.read_csv(path).drop("w").lazy(), {"covariates": names}),
        (table.x.to_numpy(), {"covariates": np.c_[table.age, table.sex == "m"]}),
    ):
        other = MixtureModel(2, random_state=0)
        assert (other.fit_predict(X, **options) == model.predict(table)).all()
        assert other.score(X, **options) == pytest.approx(model.score(table))
    model.save(tmp_path / "model.json")
    saved = mixtura.ConditionalMixture.load(tmp_path / "model.json")
    assert_allclose(saved.logpdf(table[["x"]], table), model.score_samples(table))
    assert other.fit(table.x).conditional_ is None


def test_dask_frames(table, model):
    lazy = pytest.importorskip("dask.dataframe").from_pandas(table, 2)
    assert (model.predict(lazy) == model.predict(table)).all()
    assert model.bic(lazy) == pytest.approx(model.bic(table))


def test_nothing_drops_them_in_silence(table, model):
    for call in (
        lambda: model.partial_fit(table),
        lambda: mixtura.standard_errors(model, table),
        lambda: model.predict(table.x.to_numpy()),
        lambda: model.predict(table, covariates=table[:5]),
        lambda: MixtureModel(2).fit(table.x).predict(table.x, covariates=table.age),
        lambda: MixtureModel(start=model.mixture_).fit(table, covariates="age"),
        lambda: MixtureModel(2).fit(table, covariates="age", strata="sex"),
        lambda: MixtureModel(2).fit(table.x, covariates=table.age, bin_width=1),
        lambda: MixtureModel(2).fit(table.x, covariates=table.age * np.nan),
    ):
        with pytest.raises(ValueError, match=r"covariate|age"):
            call()


def test_the_published_figure(shared):
    rows = pd.read_csv(shared / "studies/cheating.csv")
    with pytest.warns(UserWarning, match="leaves out 4 rows"):
        model = MixtureModel(2, random_state=0).fit(rows, covariates=["GPA"])
    assert model.log_likelihood_ == pytest.approx(-429.638, abs=1e-3)
    assert model.bic(rows) == pytest.approx(2 * 429.638 + 10 * np.log(315), abs=1e-2)
    assert model.standard_errors_["standard_error"].is_between(0.01, 0.15).all()
