"""Piles, grids and stray rows, which give a density that has no bound."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixtura import GaussianMixture, GaussianMixtureSearch, merge_components, read_table
from tests.support import agreement, blobs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def search(X, seed=0):
    return GaussianMixtureSearch(random_state=seed).fit(X)


def assert_spreads_are_those_of_the_rows(model, X):
    X, gamma = np.where(np.isnan(X), np.nanmean(X, axis=0), X), model.predict_proba(X)
    for k, covariance in enumerate(model.mixture_.covariances):
        own = np.cov(X.T, aweights=gamma[:, k], ddof=0).diagonal()
        assert (covariance.diagonal() <= np.maximum(4 * own, 1.1 * X.var(axis=0))).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_group_that_is_constant_in_a_column_is_kept(seed):
    X, z = blobs(600, d=3, spread=8, seed=seed)
    X[z == 1, 2] = X[z == 1, 2].mean().round()
    model = search(X, seed)
    assert model.best_params_["n_components"] == 3
    assert agreement(model.predict(X), z) > 0.99


@pytest.mark.parametrize("transform", [np.log1p, np.sqrt])
def test_the_steps_of_transformed_counts_are_no_clusters(transform):
    rng = np.random.default_rng(0)
    z = (rng.random(1500) < 0.4).astype(int)
    X = transform(rng.poisson(np.where(z, 200, 4)))[:, None]
    model = search(X)
    levels = merge_components(model.mixture_, X)
    assert model.best_params_["n_components"] <= 4
    assert levels.suggested_n_clusters == 2
    assert agreement(levels.at(2).predict(X), z) == 1


@pytest.mark.parametrize("seed", range(3))
def test_unanswered_items_do_not_hide_the_steps_of_a_scale_score(seed):
    rng = np.random.default_rng(seed)
    traits = rng.normal(np.where(rng.random((1000, 1, 1)) < 0.5, 5, 2.9), 0.3, (1000, 2, 1))
    answers = np.clip(np.round(rng.normal(traits, 0.5, (1000, 2, 4))), 1, 7)
    answers[..., 1:][rng.random((1000, 2, 3)) < 0.01] = np.nan
    assert search(np.nanmean(answers, axis=2), seed).best_params_["n_components"] == 2


def test_no_group_of_pisa_sits_on_one_step_of_a_scale(shared):
    model = search(np.genfromtxt(shared / "tables" / "pisa.dat", delimiter="\t"))
    assert np.diagonal(model.mixture_.covariances, axis1=1, axis2=2).min() > 0.1**2


@pytest.mark.parametrize("seed", range(3))
def test_skewed_groups_merge_into_themselves(seed):
    rng = np.random.default_rng(seed)
    X = rng.gamma(2.5, size=(1200, 2)) + 15 * (rng.random((1200, 1)) < 0.5)
    assert merge_components(search(X, seed).mixture_, X).suggested_n_clusters == 2


def test_columns_of_zeros_do_not_stretch_the_others():
    rng = np.random.default_rng(0)
    buys, borrows = rng.random((2, 900, 1)) < 0.6
    X = rng.lognormal(6, 1, (900, 5)) * np.hstack([buys, buys, borrows, borrows, buys | True])
    assert_spreads_are_those_of_the_rows(search(X.round(2)), X)


def test_the_spreads_of_card_holders_are_those_of_their_rows(shared):
    X = np.array(read_table(shared / "tables" / "cards.csv").X)
    model = search(X)
    assert_spreads_are_those_of_the_rows(model, X)
    assert model.mixture_.weights.max() < 0.8


@pytest.mark.parametrize("family", ["full", "diag"])
def test_a_loop_over_the_bic_is_not_won_by_collapsed_components(family):
    X, _ = blobs(200, d=8, K=4)
    bic = {
        K: GaussianMixture(K, covariance_type=family, random_state=0).fit(X).bic(X)
        for K in (2, 4, 10, 30, 60)
    }
    assert min(bic, key=bic.get) == 4


@pytest.mark.parametrize("family", ["VVE", "EVE", "EVV", "VEV"])
def test_small_weighted_tables_with_many_gaps_give_a_finite_fit(family):
    for seed in range(15):
        X, rng = blobs(25, d=4, seed=seed)[0], np.random.default_rng(seed)
        X[rng.random(X.shape) < 0.4] = np.nan
        weights = rng.exponential(size=len(X))
        model = GaussianMixture(
            3, covariance_type=family, random_state=seed, weight_type="frequency"
        )
        model.fit(X, sample_weight=weights)
        assert_allclose(model.log_likelihood_, weights @ model.score_samples(X), atol=2e-3)


@pytest.mark.parametrize("outlier", [[1e6, 0], [-1e9, 1e9], [300, 300]])
def test_one_gross_outlier_does_not_blind_the_noise(outlier):
    (X, _), rng = blobs(900, d=2, spread=8), np.random.default_rng(0)
    stray = rng.uniform(-15, 30, (60, 2))
    model = GaussianMixture(3, noise=True, random_state=0).fit(np.vstack([X, stray, outlier]))
    assert (model.predict(stray) == -1).sum() >= 48
    assert (model.predict(X) == -1).mean() < 0.02
    assert model.predict([outlier]) == -1
