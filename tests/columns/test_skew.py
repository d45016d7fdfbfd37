"""Skew of either sign, rounded measurements and scale scores."""

import functools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import mixtura
from benchmarks import groups, synthetic
from mixtura import Mixture, MixtureModel
from mixtura._parts.logarithm import Logarithm
from tests.columns import oracle
from tests.support import agreement

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")

SKEWED = {"type": "skewed", "distribution": "arcsinh", "centre": -3.0, "width": 4.0}
OTHERS = [
    {"type": "lognormal", "distribution": "lognormal"},
    {"type": "gaussian", "distribution": "normal"},
]


def fitted(X, sizes=range(1, 5), **options):
    return MixtureModel(sizes, covariance_types=("VVI", "VVV"), random_state=0, **options).fit(X)


@functools.cache
def cells():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=800)
    Y = rng.multivariate_normal([0, 0], [[0.5, 0.3], [0.3, 0.5]], 800) + 4 * z[:, None]
    X = [150, -20] * np.sinh(Y)
    return fitted(X), X, z


def given(**options):
    S = 0.15 * np.eye(4) + 0.1
    variables = [SKEWED, SKEWED | {"centre": 5.0, "width": 0.5}, *OTHERS]
    means = [[0.4, -2, 1, 3], [2, -1, 0, 0]]
    return Mixture(
        [0.3, 0.6 if options else 0.7], means, [S, 2 * S], variables=variables, **options
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_logarithm_has_its_inverse_its_slope_and_johnson_s_moments(seed):
    rng = np.random.default_rng(seed)
    own, x = Logarithm(rng.normal(0, 9), rng.lognormal()), rng.normal(0, 30, 20)
    assert_allclose(own.inverse(own.of(x)), x)
    slopes = (own.of(x + 1e-5) - own.of(x - 1e-5)) / 2e-5
    assert_allclose(np.exp(own.log_slope(own.of(x))), slopes, rtol=1e-5)
    mu, sigma = rng.normal(), rng.uniform(0.2, 1)
    law = stats.johnsonsu((np.log(own.width / 2) - mu) / sigma, 1 / sigma, own.centre, own.width)
    assert_allclose(own.moments(np.array(mu), sigma**2), law.stats())


def test_skew_of_either_sign_buys_no_components():
    model, X, z = cells()
    assert (set(model.types_.values()), model.best_params_["n_components"]) == ({"skewed"}, 2)
    assert agreement(model.predict(X), z) > 0.99
    assert "arcsinh" in model.type_reasons_[0]


def test_the_transform_counts_in_the_criterion_which_is_in_the_data_s_units():
    model, X, _ = cells()
    saved = oracle.saved_form(model.mixture_)
    centre, width = np.array([[own["centre"], own["width"]] for own in saved["variables"]]).T
    Y = np.arcsinh((X - centre) / width) + np.log(width / 2)
    joint = oracle.joint_log_density(saved, Y).T + np.log(saved["weights"])
    expected = np.logaddexp(*joint.T) - np.log(np.hypot(X - centre, width)).sum(axis=1)
    assert_allclose(model.score_samples(X), expected)
    assert model.n_parameters_ == 11 + 4
    assert model.bic(X) == pytest.approx(-2 * expected.sum() + 15 * np.log(800))
    assert np.nanmin(model.results_["bic"]) == pytest.approx(model.bic(X))


def test_the_type_can_be_asked_for():
    x = -np.random.default_rng(0).lognormal(0, 0.7, (600, 1)) + 1
    model = MixtureModel(1, "skewed", tails="normal").fit(x)
    assert model.log_likelihood_ > stats.lognorm(0.7).logpdf(1 - x).sum() - 3


def test_samples_have_the_moments_and_imputing_gives_the_conditional_mean():
    mixture = given()
    X, z = mixture.sample(200_000, 0)
    assert_allclose(X[z == 0].mean(axis=0), mixture.means[0], atol=0.03)
    assert_allclose(np.cov(X[z == 0].T), mixture.covariances[0], rtol=0.08)
    row = np.array([[np.nan, 5.2, 2.0, 1.0]])
    rest = mixture.condition({1: 5.2, 2: 2.0, 3: 1.0})
    mean, _ = integrate.quad(lambda x: x * rest.pdf([x]).item(), -100, 400, points=[-3, 10])
    assert mixture.impute(row)[0, 0] == pytest.approx(mean, rel=1e-4)
    drawn = mixture.sample_missing(row.repeat(20_000, axis=0), 0)[:, 0]
    assert drawn.mean() == pytest.approx(mean, abs=4 * drawn.std() / 20_000**0.5)


def test_with_noise_the_density_still_sums_to_one():
    noisy = given(noise=mixtura.Noise(0.1, [-900, -9, 0.1, -5], [2000, 9, 9, 5])).marginal(0)
    points = [-30, -3, 30, 100]
    total, _ = integrate.quad(lambda x: noisy.pdf([x]).item(), -900, 2000, points=points)
    assert total == pytest.approx(1, abs=1e-5)


def test_the_file_the_errors_and_the_report_cover_it(tmp_path):
    model, X, _ = cells()
    model.mixture_.save(path := tmp_path / "model.json")
    assert mixtura.load(path) == model.mixture_
    with pytest.raises(ValueError, match="width above 0"):
        Mixture([1], [0], [1], variables=[SKEWED | {"width": 0}])
    again = MixtureModel(start=model.mixture_).fit(X)
    assert again.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=0.01)
    assert mixtura.standard_errors(model, X, 20, 0, progress=False).n_failed == 0
    mixtura.save_report(model, X, tmp_path / "report.html")
    assert "skewed" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("seed", range(2))
def test_prices_that_heap_on_round_numbers_keep_their_correlations(seed):
    X, z = groups.prices_in_whole_numbers(np.random.default_rng(seed))
    model = fitted(X)
    assert set(model.types_.values()) <= {"lognormal", "skewed"}
    assert model.best_params_["n_components"] == 2
    assert agreement(model.predict(X), z[:, 0]) > 0.97


@pytest.mark.parametrize("draw", [groups.scores_with_a_floor, groups.roots_of_small_counts])
def test_floors_and_uneven_steps_are_no_groups(draw):
    X, z = draw(np.random.default_rng(0))
    model = fitted(X[:600])
    assert model.n_clusters_ == 2
    assert agreement(model.predict(X), z[:, 0]) > 0.96


def test_a_heap_on_one_step_of_a_scale_score_is_no_group():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=500)
    X = (8 * rng.normal(2.2 + 1.3 * z[:, None], 0.5, (500, 3))).round().clip(13, 40) / 8
    X = np.where(np.abs(X - X.round()) < 0.2, X.round(), X)
    model = fitted(X)
    assert (set(model.types_.values()), model.best_params_["n_components"]) == ({"histogram"}, 2)
    assert agreement(model.predict(X), z) > 0.95
    assert_allclose(
        model.score_samples(X), oracle.log_density(oracle.saved_form(model.mixture_), X)
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_steps_of_pisa_are_no_groups(shared):
    mixture = fitted(shared / "tables" / "pisa.dat").mixture_
    assert mixture.covariances.diagonal(0, 1, 2).min() > 0.25**2


def test_the_amounts_of_credit_stay_correlated(shared):
    table = pl.read_csv(
        shared / "tables" / "credit.csv", columns=["Age", "Income", "Amount", "Price"]
    )
    model = fitted(table[:1000], range(1, 4))
    assert set(model.types_.values()) <= {"gaussian", "lognormal", "skewed"}


@pytest.mark.parametrize("seed", range(3))
def test_the_columns_of_a_power_law_all_take_their_logarithms(seed):
    rng = np.random.default_rng(seed)
    height, index = np.exp(rng.normal([0.55, 3.1], [0.06, 0.1], (200, 2))).T
    X = np.column_stack([height, index, index * height**2 * rng.lognormal(0, 5e-4, 200)])
    model = MixtureModel(random_state=seed).fit(X)
    assert (len(model.weights_), set(model.types_.values())) == (1, {"lognormal"})


def test_gaussian_groups_in_many_columns_keep_normal_tails():
    X = synthetic.truth(40, 4, 0.8).sample(1_000, 0)[0]
    assert (
        MixtureModel(range(3, 6), covariance_types="VVI", random_state=0).fit(X).tails_ == "normal"
    )
