"""Optima that a plain search misses, and answers that must not depend on the seed."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import mixture as peer

from benchmarks import problems
from mixtura import BayesianGaussianMixture, GaussianMixture, GaussianMixtureSearch, MixtureModel
from mixtura._engine import compiling
from tests.support import agreement, blobs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def levels_in_one_column(rng, n=400):
    z = rng.choice(4, n, p=[0.1, 0.2, 0.5, 0.2])
    X = 0.3 * z[:, None] * rng.normal(size=5) + rng.normal(0, 0.7, (n, 5)) + rng.normal(size=(n, 1))
    X[:, 3] = z + rng.normal(0, 0.2, n)
    return X, z


def falls(search):
    table = pd.DataFrame(search.results_).pivot(
        index="n_components", columns="covariance_type", values="log_likelihood"
    )
    return int((table.diff() < -1e-6).sum().sum())


@pytest.mark.parametrize("seed", range(6))
def test_a_shared_covariance_finds_levels_that_show_in_one_column(seed):
    X, z = levels_in_one_column(np.random.default_rng(seed))
    found = GaussianMixture(4, covariance_type="tied", random_state=seed).fit_predict(X)
    assert agreement(found, z) > 0.96


def test_pisa_reaches_the_optimum_of_mplus_and_never_falls(shared):
    X = np.genfromtxt(shared / "tables" / "pisa.dat", delimiter="\t")
    fit = GaussianMixture(4, covariance_type="EEE", random_state=0).fit(X)
    assert fit.log_likelihood_ == pytest.approx(-1840.85, abs=0.01)
    assert falls(GaussianMixtureSearch(random_state=0).fit(X)) == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_of_a_family_never_falls_as_components_are_added(seed):
    X = levels_in_one_column(np.random.default_rng(seed), 150)[0].round(1)
    assert falls(GaussianMixtureSearch(random_state=seed).fit(X)) == 0


@pytest.mark.parametrize("seed", range(8))
def test_a_tied_variational_fit_reaches_the_bound_of_scikit_learn(seed):
    X = np.random.default_rng(seed).lognormal(0, 1.5, (70, 2))
    options = {"n_components": 2 + seed % 2, "covariance_type": "tied", "random_state": seed}
    theirs = peer.BayesianGaussianMixture(**options).fit(X)
    assert BayesianGaussianMixture(**options).fit(X).lower_bound_ > theirs.lower_bound_ - 1e-2


def test_a_variational_fit_keeps_distant_clusters_apart_on_many_columns():
    rng = np.random.default_rng(0)
    z = rng.choice(3, 4000, p=[0.6, 0.3, 0.1])
    X = rng.normal(size=(3, 40))[z] + rng.normal(size=(4000, 40))
    assert agreement(BayesianGaussianMixture(n_components=6, random_state=0).fit_predict(X), z) == 1


@pytest.mark.parametrize(
    "estimator",
    [GaussianMixture(3, random_state=0), GaussianMixtureSearch(range(1, 5), "VVI", random_state=0)],
    ids=["fit", "search"],
)
def test_a_few_distant_rows_in_a_large_table_get_a_component(estimator):
    rng = np.random.default_rng(0)
    z = rng.permutation(np.repeat([0, 1, 2], [200_000, 99_960, 40]))
    X = np.array([[0, 0], [24, 24], [4, 14]])[z] + rng.normal(size=(len(z), 2))
    assert np.array_equal(estimator.fit_predict(X), z)


def test_components_of_equal_weight_keep_their_numbers_under_any_seed():
    X = np.tile(30 * np.eye(4), (50, 1)) + np.random.default_rng(0).normal(size=(200, 4))
    assert len({tuple(GaussianMixture(4, random_state=s).fit_predict(X)) for s in range(8)}) == 1


def test_a_default_search_on_a_wide_table_says_what_it_skipped():
    X, z = blobs(700, d=250, spread=0.5)
    search = GaussianMixtureSearch(random_state=0).fit(X)
    notes, statuses = " ".join(search.notes_), set(search.results_["status"])
    assert agreement(search.predict(X), z) == 1
    assert "skipped" in notes
    assert "not fitted: too costly for a default search" in statuses
    assert any(status.startswith("not fitted: too few rows") for status in statuses)


@pytest.mark.parametrize("seed", range(3))
def test_groups_that_show_in_three_of_many_columns_are_found(seed):
    X, z = np.random.default_rng(seed).normal(size=(200, 600)), (np.arange(200) < 80).astype(int)
    X[:, [5, 300, 599]] += 6 * z[:, None]
    fit = GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)
    assert agreement(fit.predict(X), z) == 1


def unequal_groups(sizes, d, spread, seed):
    rng, z = np.random.default_rng(seed), np.repeat(range(len(sizes)), sizes)
    return spread * rng.normal(size=(len(sizes), d))[z] + rng.normal(size=(len(z), d)), z


@pytest.mark.parametrize(
    ("sizes", "d"),
    [([20, 20, 20], 20), ([40, 15, 8], 12), ([40, 15, 8], 200), ([100, 100, 8], 16)],
)
@pytest.mark.parametrize("seed", range(3))
def test_groups_with_about_as_few_rows_as_columns_are_found(sizes, d, seed):
    X, z = unequal_groups(sizes, d, 3, seed)
    assert agreement(GaussianMixture(3, random_state=seed).fit_predict(X), z) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_distant_group_borrows_no_rows_to_fill_its_covariance(seed):
    X, z = unequal_groups([200, 100, 3], 6, 8, seed)
    assert agreement(GaussianMixture(3, random_state=seed).fit_predict(X), z) == 1


def best_of_scikit_learn(X, K, family, n_init):
    options = {"covariance_type": family, "tol": 1e-6, "max_iter": 2000, "n_init": n_init}
    fit = peer.GaussianMixture(K, init_params="random", random_state=0, **options)
    return fit.fit(X).score(X) * len(X)


def test_repeated_rows_of_correlated_columns_are_no_grid():
    for case in [case for case in problems.drawn(problems.correlated, 2) if case.family == "EEE"][
        :5
    ]:
        best = best_of_scikit_learn(case.X.repeat(case.weights, axis=0), case.K, "tied", 10)
        assert case.fitted(0).log_likelihood_ > best - 0.1


def test_the_default_seldom_loses_to_many_starts_of_scikit_learn():
    cases = [case for case in problems.drawn(problems.skewed, 2) if case.family == "VVI"][:8]
    leads = [
        case.fitted(0).log_likelihood_ - best_of_scikit_learn(case.X, case.K, "diag", 15)
        for case in cases
    ]
    assert sum(lead < -0.1 for lead in leads) <= 1


def test_the_reference_optima_are_reached(shared):
    known = json.loads((shared / "reference" / "optima.json").read_text())
    cases = (
        problems.Case("", problems.labelled_rows(o["table"]), o["K"], o["family"]) for o in known
    )
    gaps = [
        o["log_likelihood"] - case.fitted(0).log_likelihood_
        for o, case in zip(known, cases, strict=True)
    ]
    assert np.mean(np.less(gaps, 0.1)) >= 0.95


def test_a_search_reaches_the_optima_of_mplus(shared):
    X = np.genfromtxt(shared / "tables" / "pisa.dat", delimiter="\t")
    search = GaussianMixtureSearch(range(1, 7), ["EEE", "EEI", "VVI"], random_state=0).fit(X)
    found = pd.DataFrame(search.results_).set_index(["covariance_type", "n_components"])
    for cell, best in {("EEE", 4): -1840.85, ("EEI", 5): -1870.91, ("VVI", 3): -1877.97}.items():
        assert found["log_likelihood"][cell] == pytest.approx(best, abs=0.1)


@pytest.mark.parametrize("seed", range(2))
def test_five_and_six_latent_classes_reach_the_optima_of_mplus(shared, seed):
    model = MixtureModel(range(1, 7), structure="plain", random_state=seed)
    model.fit(shared / "studies" / "crdc.csv")
    assert model.results_["log_likelihood"][4:] == pytest.approx([-5105.589, -5099.881], abs=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_a_fit_that_may_not_win_does_not_come_back_with_more_components(seed):
    rng = np.random.default_rng(seed)
    X = np.r_[np.zeros((rng.integers(15, 40), 2)), rng.normal(9, 1, (5, 2))]
    search = GaussianMixtureSearch(range(1, 7), "EEI", random_state=0).fit(X)
    means = search.mixture_.means
    assert len(np.unique(means.round(6), axis=0)) == len(means)


def test_the_engine_has_no_bearing_on_the_search():
    for case in [*problems.drawn(problems.overlapping, 2)][:4]:
        with compiling.avoided():
            in_numpy = case.fitted(0).log_likelihood_
        assert case.fitted(0).log_likelihood_ == pytest.approx(in_numpy, abs=0.01)
