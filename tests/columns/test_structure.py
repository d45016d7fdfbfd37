"""Extra zeros, thresholds, shared columns and bounds, from the default call to the report."""

import functools
import json

import dask.array
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.base import clone

import mixtura
from mixtura import GaussianMixtureSearch, Mixture, MixtureModel
from tests.columns import oracle
from tests.support import agreement

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")

UNRELATED = ["age", "height", "income", "visits", "sex"]


def fitted(X, sizes=range(1, 6), **options):
    return MixtureModel(sizes, random_state=0, **options).fit(X)


def distributions(model):
    return {own["distribution"] for own in oracle.saved_form(model.mixture_)["variables"]}


def marks(rng, n=260):
    z = np.arange(n) % 4
    means = np.repeat([[7.5, 7.5], [3.5, 3.5], [7.5, 3.5], [3.5, 7.5]], 4, axis=1)
    return rng.normal(means[z], 1.9).round().clip(1, 10), z


def items(rng, n=900):
    z = rng.integers(2, size=n)
    return (rng.random((n, 6)) < 0.2 + 0.6 * z[:, None]).astype(float), z


@functools.cache
def survey(n=600):
    """Two groups in a column of each new kind, five columns that ignore them, and gaps."""
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=n)
    columns = {
        "score": rng.normal(3 * z),
        "mark": rng.normal(4 + 3 * z, 2).round().clip(1, 10),
        "calls": rng.poisson(3 + 6 * z) * (rng.random(n) < 0.7),
        "share": rng.beta(0.7 + 5 * z, 5 - 4.3 * z),
        "age": rng.integers(18, 80, n),
        "height": rng.normal(0, 9, n),
        "income": rng.lognormal(3, 1, n),
        "visits": rng.poisson(6, n),
        "sex": rng.integers(2, size=n),
    }
    X = np.column_stack([*columns.values()])
    X[rng.random(X.shape) < 0.03] = np.nan
    X = pl.DataFrame(X, [*columns], nan_to_null=True).fill_nan(None)
    return fitted(X, range(1, 4)), X, z


@pytest.mark.parametrize("shape", [1e9, 5])
def test_extra_zeros_buy_no_groups(shape):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=500)
    rates = np.array([[4, 4, 25, 25], [25, 25, 4, 4]])[z] * rng.gamma(shape, 1 / shape, (500, 4))
    X = rng.poisson(rates) * (rng.random((500, 4)) > 0.3)
    model = fitted(X, range(1, 5))
    assert model.best_params_["n_components"] == 2
    assert agreement(model.predict(X), z) > 0.93
    assert distributions(model) == {
        f"zero-inflated {'Poisson' if shape > 5 else 'negative binomial'}"
    }


def test_groups_with_few_counts_are_no_extra_zeros():
    rng = np.random.default_rng(0)
    model = fitted(rng.poisson(0.3 + 6 * rng.integers(2, size=(600, 1)), (600, 3)), range(1, 4))
    assert distributions(model) == {"Poisson"}


def test_marks_out_of_ten_find_their_groups_by_their_order():
    X, z = marks(np.random.default_rng(0))
    model, plain = fitted(X), fitted(X, structure="plain")
    assert model.best_params_["n_components"] == 4 > plain.best_params_["n_components"]
    assert agreement(model.predict(X), z) > 0.9
    assert distributions(plain) == {"levels"}


def test_a_group_that_takes_both_extremes_and_the_middle_keeps_free_levels():
    rng = np.random.default_rng(0)
    chances = np.array([[0.3, 0.05, 0.3, 0.05, 0.3], [0.05, 0.425, 0.05, 0.425, 0.05]])
    X = np.vstack([rng.choice(5, (300, 5), p=own) + 1 for own in chances])
    assert distributions(fitted(X, range(1, 4))) == {"levels"}


@pytest.mark.parametrize(
    "draw", [lambda rng: rng.integers(18, 80, 900), lambda rng: rng.triangular(-5, -4, 9, 900)]
)
def test_an_unrelated_column_does_not_double_the_classes(draw):
    X, z = items(rng := np.random.default_rng(0))
    X = np.column_stack([X, draw(rng)])
    model, plain = fitted(X), fitted(X, structure="plain", types={6: "gaussian"})
    assert (model.shared_columns_, plain.shared_columns_) == ([6], [])
    assert model.best_params_["n_components"] == 2 < plain.best_params_["n_components"]
    assert agreement(model.predict(X), z) > 0.9
    assert model.bic(X) < plain.bic(X) - 10
    assert clone(model.best_estimator_).fit(X).shared_columns_ == [6]


def test_columns_of_noise_do_not_hide_correlated_groups():
    rng = np.random.default_rng(0)
    z = rng.integers(3, size=330)
    X = rng.normal(size=(330, 3)) + 3 * rng.normal(size=(330, 1)) + 5 * np.eye(3)[z]
    X = np.column_stack([X, rng.normal(size=(330, 10))])
    model = fitted(X)
    assert model.shared_columns_ == [*range(3, 13)]
    assert agreement(model.predict(X), z) > 0.98
    assert fitted(X, 3, types="gaussian").shared_columns_ == []


def test_a_column_that_alone_shows_the_groups_is_not_shared():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=600)
    X = np.column_stack([rng.normal(6 * z), rng.uniform(-3, 3, (600, 3))])
    model = fitted(X)
    assert model.shared_columns_ == [1, 2, 3]
    assert agreement(model.predict(X), z) > 0.99


def test_spheres_with_a_spare_column_give_the_answer_of_the_search():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5)) + 5 * np.eye(5)[rng.integers(3, size=600)]
    assert fitted(X).mixture_ == GaussianMixtureSearch(range(1, 6), random_state=0).fit(X).mixture_


def test_many_levels_are_shared_unless_the_structure_is_plain():
    X, _ = items(rng := np.random.default_rng(0), 400)
    X = np.column_stack([X, rng.integers(60, size=400)])
    model = fitted(X, range(1, 4), types="categorical")
    assert (model.shared_columns_, model.n_parameters_) == ([6], 1 + 2 * 6 + 59)
    shares = np.bincount(X[:, 6].astype(int)) / 400
    assert_allclose(model.mixture_.parameters[6]["probabilities"], [shares] * 2)
    assert fitted(X, 2, types="categorical", structure="plain").n_parameters_ == 1 + 2 * (6 + 59)


@pytest.mark.parametrize("top", [1, 100])
def test_proportions_buy_no_groups(top):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=(800, 1))
    X = top * rng.beta(1.5 + 8 * z, 9.5 - 8 * z, (800, 3)).round(3)
    model = fitted(X)
    assert (set(model.types_.values()), model.best_params_["n_components"]) == ({"bounded"}, 2)


@pytest.mark.parametrize("shapes", [(0.08, 0.3), (0.2, 60), (3, 2), (400, 900)])
def test_one_beta_is_scipy_s_fit(shapes):
    x = np.random.default_rng(0).beta(*shapes, 500)
    found = MixtureModel(1, "bounded").fit(x[:, None]).mixture_.parameters[0]
    expected = stats.beta.fit(x, floc=0, fscale=1)[:2]
    assert_allclose([found["alpha"][0], found["beta"][0]], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ("bounded", "give its bounds"),
        ("bounded:9..1", "lower and the upper"),
        ("bounded:7", "lower and the upper"),
        ("bounded:0..500", "lower bound to its upper"),
    ],
)
def test_wrong_bounds_are_refused(types, message):
    with pytest.raises(ValueError, match=message):
        MixtureModel(1, types).fit(np.arange(1000.0)[:, None] + 0.5)


def test_all_kinds_together_are_found_and_have_scipy_s_density():
    model, X, z = survey()
    assert model.shared_columns_ == UNRELATED
    assert distributions(model) >= {"zero-inflated Poisson", "beta", "steps", "lognormal"}
    assert "location" in model.mixture_.parameters["mark"]
    assert agreement(model.predict(X), z) > 0.98
    expected = oracle.log_density(oracle.saved_form(model.mixture_), X.to_numpy())
    assert_allclose(model.score_samples(X), expected, atol=1e-8)
    assert model.log_likelihood_ == pytest.approx(expected.sum())


def test_shared_columns_have_the_weighted_moments_of_all_rows_by_any_route():
    model, X, _ = survey()
    weights, rows = np.random.default_rng(0).uniform(0.2, 3, len(X)), X.to_numpy()
    mean = np.ma.average(height := np.ma.masked_invalid(rows[:, 5]), weights=weights)
    variance = np.ma.average((height - mean) ** 2, weights=weights)
    for own in (X, dask.array.from_array(rows, (170, 9))):
        again = MixtureModel(start=model.mixture_).fit(own, sample_weight=weights)
        found = again.mixture_.parameters["height"]
        assert_allclose([found["mean"], found["variance"]], [[mean] * 2, [variance] * 2])


def test_labels_noise_and_batches_keep_the_groups():
    _, X, z = survey()
    labelled = MixtureModel(2, noise=True, random_state=0)
    labelled.fit(X, labels=np.where(np.arange(len(z)) < 30, z, -1))
    assert "age" in labelled.shared_columns_
    assert (labelled.predict(X) == z).mean() > 0.97
    stream = MixtureModel(2, random_state=0).partial_fit(X[:400])
    stream.partial_fit(X[400:].with_columns(pl.col("height") + 10))
    assert agreement(stream.predict(X), z) > 0.97
    first, second = stream.mixture_.means[:, 5]
    assert 2 < first == second < 8


def test_samples_have_the_moments_and_the_cdf_of_each_column():
    mixture = survey()[0].mixture_
    X, z = mixture.sample(40_000, 0, exact=True)
    X, errors = np.asarray(X)[z == 0], np.sqrt(mixture.covariances[0].diagonal() / (z == 0).sum())
    assert (np.abs(X.mean(axis=0) - mixture.means[0]) < 4 * errors).all()
    assert_allclose(X.var(axis=0), mixture.covariances[0].diagonal(), rtol=0.15)
    for x, marginal in zip(X.T, mixture._emissions.marginals, strict=True):
        at = np.quantile(x, [0.1, 0.5, 0.9])
        assert_allclose(marginal.cdf(at)[:, 0], (x[:, None] <= at).mean(axis=0), atol=0.015)


@pytest.mark.filterwarnings("ignore:The fit never saw")
def test_new_rows_beyond_a_histogram_keep_their_group_and_gaps_are_filled():
    model, X, _ = survey()
    assert_allclose(model.predict_proba(X.with_columns(age=105.0)), model.predict_proba(X))
    odd = X.with_columns(age=1e30, height=-1e200, sex=7)
    assert_allclose(model.predict_proba(odd), model.predict_proba(X), atol=1e-5)
    unseen, gap = (X.with_columns(mark=pl.lit(own, pl.Float64)) for own in (11, None))
    assert_allclose(model.predict_proba(unseen), model.predict_proba(gap), atol=1e-9)
    age = model.mixture_.marginal("age")
    total, _ = integrate.quad(lambda x: age.pdf([x]).item(), -50, 150, points=[17.5, 79.5])
    assert total == pytest.approx(1)
    filled = pl.DataFrame(model.mixture_.impute(X), X.columns)
    gaps = filled["height"].filter(X["height"].is_null()).to_numpy()
    assert_allclose(gaps, X["height"].mean())
    assert set(filled["mark"]) == set(range(1, 11))


def test_the_file_gives_the_model_back_and_refuses_contradictions(tmp_path):
    mixture = survey()[0].mixture_
    mixture.save(path := tmp_path / "model.json")
    assert mixtura.load(path) == mixture
    for j, change, message in [
        (1, {"location": [1, 2]}, "must be those of its location"),
        (2, {"zero": [1, 0.5]}, "below 1"),
        (3, {"bounds": [1, 0]}, "bounds must"),
        (4, {"edges": [3, 2]}, "edges must"),
        (5, {"mean": [1, 2]}, "same parameters in every"),
    ]:
        entry = json.loads(path.read_bytes())["variables"][j]
        with pytest.raises(ValueError, match=message):
            Mixture([0.5, 0.5], variables=[entry | change])


def test_the_common_levels_of_older_files_are_shared():
    entry = {"type": "categorical", "distribution": "common levels", "levels": [1, 2]}
    mixture = Mixture([0.5, 0.5], variables=[entry | {"probabilities": [[0.3, 0.7]] * 2}])
    assert oracle.saved_form(mixture)["variables"][0]["shared"]
    assert_allclose(mixture.pdf([1, 2]), [0.3, 0.7])


def test_inference_and_the_report_cover_them(tmp_path):
    model, X, z = survey()
    errors = mixtura.standard_errors(model, X, 60, 0, progress=False)
    assert errors.n_failed == 0
    assert errors.means[:, 5] == pytest.approx([9 / np.sqrt(580)] * 2, rel=0.3)
    assert errors.means[:, 1] == pytest.approx([2 / np.sqrt(290)] * 2, rel=0.3)
    covariate = {"x": np.random.default_rng(0).normal(z)}
    related = mixtura.relate_covariates(model, X, covariate, n_boot=20, progress=False)
    assert abs(related.coefficients[1, 1]) == pytest.approx(1, abs=0.3)
    mixtura.save_report(model, X, tmp_path / "report.html", errors=errors)
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "The groups do not differ in age, height, income, visits and sex." in text
