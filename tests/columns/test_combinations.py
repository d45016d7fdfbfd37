"""Column types with weights, labels, files, Dask and many tables."""

import json
import pickle

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from benchmarks import simulated
from mixtura import MixtureModel, fit_many, load
from tests.columns import oracle
from tests.model.test_files import SAVED
from tests.support import agreement

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


def table(n=400, seed=0):
    X, z = simulated.Truth.of(simulated.TYPES, 2, seed).sample(n)
    X = pd.DataFrame(X.to_dict(as_series=False))
    return X.mask(np.random.default_rng(seed).random(X.shape) < 0.05), z


def estimator(**options):
    return MixtureModel(2, covariance_types="full", random_state=0, **options)


@pytest.fixture(scope="module")
def model():
    return estimator().fit(table()[0])


def test_whole_weights_are_repeated_rows():
    X, weights = table()[0], np.arange(400) % 3
    weighted = estimator().fit(X, sample_weight=weights)
    repeated = estimator().fit(X.loc[X.index.repeat(weights)])
    assert weighted.types_ == repeated.types_
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=1e-3)


def test_labels_name_the_components():
    X, z = table()
    names = np.array(["low", "high"], object)[z]
    model = estimator().fit(X.assign(kind=np.where(X.index < 20, names, None)), labels="kind")
    assert model.mixture_.classes == ("high", "low")
    assert (model.predict(X) == 1 - z).mean() > 0.95


def test_dask_gives_the_same_fit(model):
    in_parts = dask.dataframe.from_pandas(table()[0], npartitions=3)
    other = estimator().fit(in_parts)
    assert other.types_ == model.types_
    assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-3)
    assert (np.asarray(other.predict(in_parts)) == model.predict(table()[0])).all()


def test_a_long_file_is_fitted_on_every_row(tmp_path):
    truth = simulated.Truth.of(simulated.TYPES, 2, seed=0)
    X, z = truth.sample(40_000)
    X = X.with_columns(
        pl.when(pl.int_range(len(X)) == 39_000)
        .then(9)
        .otherwise(pl.col("ordinal 4"))
        .alias("ordinal 4")
    )
    X.write_parquet(path := tmp_path / "long.parquet")
    model = estimator().fit(path)
    assert model.mixture_.levels["ordinal 4"] == (1, 2, 3, 4, 5, 9)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum())
    assert agreement(model.predict(path), z) > 0.95


def test_a_level_that_is_rare_in_a_component_is_not_lost_with_the_sample():
    """At a maximum, an EM step raises no probability by a large factor."""
    types = [simulated.gaussian] * 3 + [simulated.categorical] * 4 + [simulated.ordinal] * 2
    X, _ = simulated.Truth.of(types, 4, seed=100_000).sample(100_000)
    model = MixtureModel(4, covariance_types="diag", structure="plain", random_state=0).fit(X)
    gamma = model.predict_proba(X)
    for name in X.columns[-2:]:
        shares = gamma.T @ (X[name].to_numpy()[:, None] == range(1, 6)) / gamma.sum(0)[:, None]
        assert (shares < 1.05 * model.mixture_.parameters[name]["probabilities"]).all()


def test_many_tables_are_each_fitted_as_if_alone(model):
    first, second = fit_many(estimator(), [table()[0], table(300, seed=1)[0]])
    assert first.mixture_ == model.mixture_
    assert second.mixture_ != model.mixture_


@pytest.mark.parametrize("tails", ["normal", "student"])
@pytest.mark.parametrize("prior", ["conjugate", "auto"])
def test_a_prior_steadies_the_correlated_columns(prior, tails):
    X, z = table(60)
    assert agreement(estimator(prior=prior, tails=tails).fit(X).predict(X), z) > 0.9


def test_the_round_trip_is_exact(model, tmp_path):
    model.mixture_.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_bytes())["format_version"] == 3
    assert load(tmp_path / "model.json") == model.mixture_
    assert pickle.loads(pickle.dumps(model)).mixture_ == model.mixture_
    X = table()[0]
    assert_allclose(load(tmp_path / "model.json").logpdf(X), model.score_samples(X))


def test_the_saved_file_of_version_2_opens_whole():
    mixture = load(path := SAVED / "version-2-types.json")
    saved = json.loads(path.read_bytes())
    assert [*mixture.types.values()] == [entry["type"] for entry in saved["variables"]]
    assert mixture.levels == {"rating": (1, 2, 3), "city": ("서울", "None")}
    X = np.array([[0.5, 20, 0, 7.5, 0, 2, 3, 1, 4, 0], [-9, 1, 31, 0, 4.5, 80, 1, 0, 0, 12]])
    assert_allclose(mixture.logpdf(X), oracle.log_density(saved, X))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Poisson"', '"binomial"', "no type 'count' of 'binomial'"),
        ("[0.9, 0.1]", "[0.9, 0.2]", "must sum to 1"),
        ('"zero": [0.25', '"zero": [1.25', "below 1"),
        ('"shape"', '"size"', "lacks its 'shape'"),
        ('"degrees_of_freedom": 4.5', '"degrees_of_freedom": -1', "above 0"),
    ],
)
def test_damage_is_named(tmp_path, old, new, message):
    text = (SAVED / "version-2-types.json").read_text(encoding="utf-8")
    (tmp_path / "model.json").write_text(text.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "model.json")
