"""What the default call finds."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from benchmarks import simulated
from mixtura import GaussianMixtureSearch, MixtureModel
from tests.support import agreement, blobs

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


def fitted(X, sizes=range(1, 6), **options):
    return MixtureModel(sizes, random_state=0, **options).fit(X)


@pytest.mark.parametrize(
    "types",
    [*([own] * 5 for own in simulated.TYPES), simulated.TYPES],
    ids=lambda t: t[-2].__name__,
)
def test_it_finds_the_types_and_the_groups(types):
    truth = simulated.Truth.of(types, 3, seed=7)
    (X, _), (new, _) = truth.sample(800), truth.sample(2_000)
    model = fitted(X)
    assert model.best_params_["n_components"] == 3
    assert [*model.types_.values()] == [own.__name__ for own in types]
    assert all(model.type_reasons_.values())
    assert model.score(new) > truth.logpdf(new).mean() - 0.1


@pytest.mark.parametrize("shift", [0, 30])
def test_clean_gaussian_rows_give_the_answer_of_the_search(shift):
    X = blobs(300)[0] + shift
    model, search = fitted(X), GaussianMixtureSearch(range(1, 6), random_state=0).fit(X)
    assert set(model.mixture_.types.values()) == {"gaussian"}
    assert model.mixture_.degrees_of_freedom is None
    assert model.mixture_ == search.mixture_
    assert_allclose(model.results_["bic"], search.results_["bic"])


def test_skew_that_is_two_gaussian_groups_stays_gaussian():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(10, 2.5, 1_600), rng.normal(25, 8, 400)]).clip(0.1)
    model = fitted(x[x > 0.1, None])
    assert (model.types_, model.best_params_["n_components"]) == ({0: "gaussian"}, 2)


def test_one_lognormal_cloud_is_one_correlated_group():
    Y = np.random.default_rng(0).multivariate_normal([1, 5], [[1, 0.8], [0.8, 1]], 400)
    model = fitted(np.exp(Y))
    assert model.types_ == {0: "lognormal", 1: "lognormal"}
    assert model.best_params_["n_components"] == 1
    in_logs = GaussianMixtureSearch(1).fit(Y)
    assert_allclose(model.score_samples(np.exp(Y)), in_logs.score_samples(Y) - Y.sum(1), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_buy_no_components(seed):
    rng = np.random.default_rng(seed)
    z = rng.integers(3, size=900)
    X = 8 * np.eye(3)[z] + rng.normal(size=(900, 3)) / np.sqrt(rng.chisquare(3, (900, 1)) / 3)
    model = fitted(X, range(1, 8))
    assert (model.best_params_["n_components"], model.tails_) == (3, "student")
    assert model.degrees_of_freedom_ == pytest.approx(3, abs=0.7)


def test_gamma_amounts_buy_no_components():
    rng = np.random.default_rng(0)
    model = fitted(rng.gamma(1, 1 + 20 * rng.integers(2, size=(400, 1)), (400, 4)))
    assert model.best_params_["n_components"] == 2
    assert all("gamma" in reason for reason in model.type_reasons_.values())


def test_the_zeros_of_small_counts_are_no_pile():
    rng = np.random.default_rng(1)
    model = fitted(rng.poisson(0.6 + 6 * rng.integers(2, size=(600, 1)), (600, 2)))
    assert model.types_ == {0: "count", 1: "count"}


def test_censored_scores_are_sampled_as_whole_numbers():
    scores = np.random.default_rng(0).normal(26, 5, (500, 1)).round().clip(None, 30)
    model = fitted(scores)
    assert model.types_ == {0: "censored"}
    drawn, _ = model.sample(5_000)
    assert not (drawn % 1).any()
    assert (drawn == 30).mean() == pytest.approx((scores == 30).mean(), abs=0.04)


def test_units_and_row_order_do_not_matter():
    X, _ = simulated.Truth.of(simulated.TYPES, 2, seed=0).sample(300)
    amounts = ["gaussian 0", "lognormal 1", "hurdle 2", "censored 3"]
    other = X.with_columns(pl.col(amounts) * 1e4).reverse()
    first, second = (fitted(own, 2, covariance_types="full") for own in (X, other))
    assert first.types_ == second.types_
    assert_allclose(first.predict_proba(X), second.predict_proba(other)[::-1], atol=1e-3)
    assert_allclose(first.predict_proba(X).sum(axis=1), 1)


def test_mammals_are_one_group(shared):
    model = fitted(pl.read_csv(shared / "tables" / "mammals.csv")["body", "brain"], range(1, 10))
    assert model.best_params_["n_components"] == 1


def test_penguins_give_their_species(shared):
    table = pl.read_csv(shared / "tables" / "penguins.csv", null_values="NA")
    X = table.drop("species", "sex", "year")
    species = table["species"].rank("dense").to_numpy().astype(int) - 1
    assert agreement(fitted(X, 3).predict(X), species) > 0.97


def test_the_law_school_items_have_two_classes(shared):
    model = fitted(shared / "tables" / "lsat7.csv", structure="plain")
    assert (model.best_params_["n_components"], model.n_parameters_) == (2, 11)
    assert model.log_likelihood_ == pytest.approx(-2660.2968, abs=1e-3)  # StepMix's too.


@pytest.mark.parametrize(
    ("study", "K", "published"),
    [("carcinoma", 3, -293.705), ("gss82", 3, -2754.545), ("cheating", 2, -440.027)],
)
def test_the_plain_structure_gives_polca_s_log_likelihoods(shared, study, K, published):
    table = pl.read_csv(shared / "studies" / f"{study}.csv").drop("GPA", strict=False)
    model = fitted(table, K, structure="plain")
    assert model.log_likelihood_ == pytest.approx(published, abs=2e-3)
