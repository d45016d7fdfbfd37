"""Inference for columns that are not Gaussian, and for Student's tails."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mixtura import (
    MixtureModel,
    bootstrap_lrt,
    relate_covariates,
    relate_outcomes,
    stability,
    standard_errors,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TYPES = ("gaussian", "lognormal", "hurdle", "censored", "ordinal", "categorical", "count")
N = 500
Z = (np.arange(N) % 5 < 2).astype(int)
SIZES = np.bincount(Z)


@pytest.fixture(scope="module")
def table():
    """Each column is named by its type. The Gaussian one alone tells the two groups apart."""
    rng = np.random.default_rng(0)
    columns = [
        rng.normal(12 * Z),
        rng.lognormal(5 + Z, 0.5),
        rng.lognormal(Z, 0.4) * (rng.random(N) > 0.2 + 0.3 * Z),
        rng.normal(Z + 0.5).clip(0),
        rng.binomial(3, 0.3 + 0.3 * Z),
        np.where(rng.random(N) < 0.2 + 0.5 * Z, "yes", "no"),
        rng.poisson(2 + 4 * Z),
    ]
    return pl.DataFrame(columns, TYPES)


def fitted(X, K=2, family="VVV", tails="normal", **options):
    types = {name: name for name in X.columns}
    return MixtureModel(K, types, family, tails, random_state=0, **options).fit(X)


@pytest.fixture(scope="module")
def model(table):
    return fitted(table)


def test_errors_follow_the_textbook_in_each_types_own_terms(table, model):
    errors = standard_errors(model, table, 300, 0)
    found = dict(zip(errors.summary_names, errors.summaries.T, strict=True))

    def of_mean(values):
        return np.array([stats.sem(np.asarray(values, float)[k == Z]) for k in (0, 1)])

    logs = np.log(table["lognormal"].to_numpy())
    expected = {
        ("gaussian", "mean", None): of_mean(table["gaussian"]),
        ("lognormal", "median", None): of_mean(logs) * np.exp(np.bincount(Z, logs) / SIZES),
        ("hurdle", "share of zeros", None): of_mean(table["hurdle"] == 0),
        ("ordinal", "share", "2"): of_mean(table["ordinal"] == 2),
        ("categorical", "share", "yes"): of_mean(table["categorical"] == "yes"),
        ("count", "mean", None): of_mean(table["count"]),
    }
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=0.15, err_msg=str(name))
    for j, name in enumerate(TYPES):
        own = np.nan if name == "categorical" else of_mean(table[name])
        assert_allclose(errors.means[:, j], own, rtol=0.2, err_msg=name)
    low, high = errors.covariances_interval
    assert not ((model.mixture_.covariances < low) | (model.mixture_.covariances > high)).any()
    assert (errors.covariances[:, 0, 1] > 0).all()
    assert (errors.n_failed, errors.degrees_of_freedom) == (0, None)


def test_covariates_outcomes_and_stability_take_every_type(table, model):
    y = np.random.default_rng(1).normal(Z)
    means = relate_outcomes(model, table.with_columns(y=y), "y")
    assert_allclose(means.means[:, 0], np.bincount(Z, y) / SIZES)
    (a, b), (c, d) = stats.contingency.crosstab(Z, y > 0).count
    effects = relate_covariates(model, table, y > 0)
    assert effects.odds_ratios[1, 1] == pytest.approx(a * d / b / c, rel=1e-4)
    assert effects.standard_errors[1, 1] == pytest.approx(
        (1 / a + 1 / b + 1 / c + 1 / d) ** 0.5, 0.01
    )
    assert stability(model, table, 4, 0).jaccard.min() > 0.99


def test_the_test_compares_models_of_the_same_types(table):
    table = table.drop("hurdle", "censored", "count")  # Their distributions may depend on K.
    model = fitted(table)
    one, two = (bootstrap_lrt(table, K, n_boot=9, random_state=0, model=model) for K in (1, 2))
    gain = model.log_likelihood_ - fitted(table, 1).log_likelihood_
    assert one.statistic == pytest.approx(2 * gain, abs=0.1)
    assert one.statistic > 10 * one.null_statistics.max()
    assert two.p_value > 0.1


@pytest.mark.parametrize("name", TYPES[1:])
def test_each_type_works_with_gaps_and_weights(table, name):
    X = table.select("gaussian", pl.when(pl.int_range(N) % 9 > 0).then(pl.col(name)))[:150]
    options, model = {"sample_weight": 1 + np.arange(150) % 2}, fitted(X, family="VVI")
    errors = standard_errors(model, X, 8, 0, **options)
    assert (errors.summaries.max(axis=0) > 0).all()
    assert np.isfinite(errors.summaries_interval).all()
    assert stability(model, X, 2, 0, **options).jaccard.min() > 0.99
    assert bootstrap_lrt(X, 1, None, 3, 0, model=model, **options).p_value == 1 / 4


def test_latent_classes_are_tested_and_related_without_bias():
    rng = np.random.default_rng(0)
    z = (rng.random(3000) < 0.4).astype(int)
    X, y = (rng.random((3000, 5)) < 0.25 + 0.45 * z[:, None]).astype(int), rng.normal(z)
    model = MixtureModel(2, "categorical", random_state=0).fit(X)
    one, two = (bootstrap_lrt(X[:800], K, None, 19, 0, model=model) for K in (1, 2))
    assert one.p_value == 0.05 < two.p_value
    means = relate_outcomes(model, X, y)
    assert (abs(means.means[:, 0] - [0, 1]) < 3 * means.standard_errors[:, 0]).all()
    assert 1 - y[model.predict(X) == 1].mean() > 3 * means.standard_errors[1, 0]


def test_students_tails_have_the_errors_of_their_information():
    X = 40 * Z[:, None] + stats.multivariate_t(np.zeros(2), df=3).rvs(N, random_state=0)
    model = MixtureModel(2, "gaussian", "VVV", "student", random_state=0).fit(X)
    errors, nu = standard_errors(model, X, 200, 0), model.degrees_of_freedom_
    scales = np.column_stack([own["variance"] for own in model.mixture_.parameters.values()])
    assert_allclose(errors.means, np.sqrt(scales * (nu + 4) / (nu + 2) / SIZES[:, None]), rtol=0.2)
    low, high = errors.degrees_of_freedom_interval
    assert low < 3 < high < 5
    assert high - low == pytest.approx(3.92 * errors.degrees_of_freedom, rel=0.2)
    assert stability(model, X, 3, 0).jaccard.min() > 0.97
    # Gaussian components need a third one for the tails.
    assert bootstrap_lrt(X, 2, None, 9, 0, model=model).p_value > 0.1
    assert bootstrap_lrt(X, 2, "VVV", 9, 0).p_value <= 1 / 6


def test_a_moment_that_the_tails_make_infinite_has_an_infinite_error():
    X = stats.t(1.2).rvs((300, 1), random_state=0)
    errors = standard_errors(MixtureModel(1, "gaussian", tails="student").fit(X), X, 20, 0)
    assert np.isinf(errors.covariances).all()
    assert np.isinf(errors.covariances_interval).all()
    assert np.isfinite(errors.summaries).all()
