"""Mixtures of factor analysers, against dense covariances, scikit-learn and a known truth."""

import itertools
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.decomposition import FactorAnalysis

from mixtura import (
    GaussianMixture,
    GaussianMixtureSearch,
    Mixture,
    MixtureModel,
    em_steps,
    load,
    standard_errors,
)
from mixtura._data.dataset import Dataset
from mixtura._fit.problem import Problem
from mixtura._fit.specification import Specification
from mixtura._model.density import Density
from mixtura._rows import Block
from mixtura._search.factor_starts import regroup
from mixtura._search.proposals import given
from mixtura._search.rounds import challenged
from mixtura._search.starts import from_partition
from tests.model.test_files import SAVED
from tests.sources import routes
from tests.support import agreement


def analysers(d, K, rank, spread=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return Mixture(
        np.full(K, 1 / K),
        spread * rng.standard_normal((K, d)),
        loadings=rng.standard_normal((K, d, rank)),
        uniquenesses=rng.uniform(0.3, 1, (K, d)),
    )


def factor_fit(K, n_factors="auto", **options):
    return GaussianMixture(
        K, covariance_type="factor", n_factors=n_factors, random_state=0, **options
    )


def with_gaps(X, share=0.15):
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize(("dtype", "K"), [(np.float64, 3), (np.float32, 3), (np.float32, 80)])
def test_densities_are_scipys(dtype, K):
    truth = analysers(9, K, 2, spread=3)
    X = truth.sample(16, 0)[0].astype(dtype)
    X[8:] = with_gaps(X[8:])

    def log_density(x):
        seen = ~np.isnan(x)
        pairs = zip(truth.means, truth.covariances, strict=True)
        each = [multivariate_normal(m[seen], S[seen][:, seen]).logpdf(x[seen]) for m, S in pairs]
        return logsumexp(each, b=truth.weights)

    assert_allclose(truth.logpdf(X), [*map(log_density, X)], rtol=1e-12)


def test_the_algebra_is_that_of_the_dense_mixture():
    low = analysers(7, 2, 2)
    dense, X = Mixture(low.weights, low.means, low.covariances), with_gaps(low.sample(30, 0)[0])
    assert_allclose(low.impute(X), dense.impute(X))
    for change in (lambda m: m.marginal([4, 0, 2]), lambda m: m.condition({1: 0.5, 3: -1})):
        found, expected = change(low), change(dense)
        assert found.loadings is not None
        for name in ("weights", "means", "covariances"):
            assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-12)

    drawn, z = low.sample(40_000, 0)
    assert_allclose(np.cov(drawn[z == 1].T), dense.covariances[1], atol=0.15)
    row = np.tile([0.5, np.nan, np.nan, -1, np.nan, 0, 0], (20_000, 1))
    found, expected = (np.cov(m.sample_missing(row, 0).T) for m in (low, dense))
    assert_allclose(found, expected, atol=0.15)


def test_one_component_is_factor_analysis():
    X = analysers(12, 1, 3).sample(500, 0)[0]
    ours = factor_fit(1, 3).fit(X)
    theirs = FactorAnalysis(3, tol=1e-9, max_iter=20_000, svd_method="lapack").fit(X)
    assert ours.score(X) == pytest.approx(theirs.score(X), abs=1e-6)
    assert_allclose(ours.covariances_[0], theirs.get_covariance(), atol=2e-3)
    assert ours.n_parameters_ == 12 + 12 + 12 * 3 - 3


def test_with_gaps_the_fit_is_a_maximum():
    X = with_gaps(analysers(8, 2, 2, spread=2).sample(400, 0)[0])
    fit, rng = factor_fit(2, 2).fit(X), np.random.default_rng(0)
    for sign in (1, -1) * 5:
        means, loadings, uniquenesses = (
            values * (1 + sign * 2e-3 * rng.standard_normal(values.shape))
            for values in (fit.means_, fit.loadings_, fit.uniquenesses_)
        )
        near = Mixture(fit.weights_, means, loadings=loadings, uniquenesses=uniquenesses)
        assert near.logpdf(X).sum() < fit.log_likelihood_


@pytest.mark.parametrize(("rank", "spread"), [(2, 1.0), (9, 0.0)])
def test_the_default_finds_the_rank_and_the_clusters_even_with_one_mean(rank, spread):
    X, z = analysers(80, 4, rank, spread).sample(1_200, 0)
    fit = factor_fit(4).fit(X.astype(np.float32))
    assert (fit.n_factors_, agreement(fit.predict(X), z)) == (rank, 1)


def test_a_small_cluster_is_not_lost_to_the_halves_of_a_large_one():
    own = analysers(120, 4, 10, spread=3)
    truth = Mixture(
        [0.6, 0.28, 0.08, 0.04], own.means, loadings=own.loadings, uniquenesses=own.uniquenesses
    )
    X, z = truth.sample(1_500, 0)
    assert agreement(factor_fit(4).fit(X).predict(X), z) == 1


def test_a_component_on_two_clusters_is_halved():
    X, z = analysers(40, 4, 3, spread=0.5).sample(800, 0)
    problem = Problem.of(
        [Dataset.in_memory(Block(X))], Specification((4,), ("factor",), n_factors=3)
    )
    pool, rows = problem.pool(0), problem.sample.rows.table(0)
    own = z[np.argsort(X[:, 0])]  # A sample is sorted.
    wrong = np.where(own == 1, 0, np.where((own == 2) & (np.arange(800) % 2 == 0), 1, own))
    pool = challenged(pool, [given(from_partition(problem.sample, pool.models, wrong[None]))])

    def found(pool):
        return Density(pool.models, pool.best.step.estimate).scores(rows, "joint").joint.argmax(1)

    assert agreement(found(pool), own) < 0.8
    assert agreement(found(challenged(pool, [regroup], n_rounds=3)), own) == 1


def test_no_square_matrix_is_formed(tmp_path):
    d = 4_000
    X = analysers(d, 2, 2).sample(60, 0)[0]
    estimator = factor_fit(2, 2)
    estimator.fit(X[:, :10])  # Imports what it needs.
    tracemalloc.start()
    mixture = estimator.fit(X).mixture_
    estimator.score(mixture.impute(with_gaps(estimator.sample(5)[0])))
    mixture.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == mixture == pickle.loads(pickle.dumps(mixture))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * d * d


def test_a_file_of_version_2_is_saved_again_as_it_was(tmp_path):
    saved = load(SAVED / "version-2-factor.json")
    assert saved.covariances[0].tolist() == [[1.5, 2, 0], [2, 5, 0], [0, 0, 2]]
    saved.save(tmp_path / "model.json")
    written, known = (tmp_path / "model.json"), SAVED / "version-2-factor.json"
    assert json.loads(written.read_bytes()) | {"format_version": 2} == json.loads(
        known.read_bytes()
    )


def test_a_weight_is_a_repeat():
    X, weights = analysers(10, 2, 2).sample(200, 0)[0], np.arange(200) % 3
    weighted = factor_fit(2).fit(X, sample_weight=weights)
    routes.assert_same_fit(weighted, factor_fit(2).fit(X.repeat(weights, axis=0)))


@pytest.mark.parametrize("route", [routes.npy, routes.csv, routes.dask_array, routes.tensor])
def test_every_route_gives_the_same_fit(route, tmp_path):
    rows, options = routes.real(), {"noise": True, "max_iter": 25, "tol": 1e-3}
    expected = factor_fit(3, 1, **options).fit(rows.X, **rows.roles())
    X, roles = route(rows, tmp_path)
    routes.assert_same_fit(factor_fit(3, 1, **options).fit(X, **roles), expected, 1e-6)


@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
def test_the_default_search_offers_factors_on_wide_tables():
    X, z = analysers(150, 2, 3).sample(140, 0)
    search = GaussianMixtureSearch(range(1, 4), random_state=0).fit(X)
    assert search.best_params_ == {"n_components": 2, "covariance_type": "factor"}
    assert (search.best_estimator_.n_factors_, agreement(search.predict(X), z)) == (3, 1)


def test_steps_streams_warm_starts_and_the_bootstrap():
    truth = analysers(8, 2, 2, spread=3)
    X, z = truth.sample(600, 0)
    steps = itertools.islice(em_steps(X, truth, covariance_type="factor"), 6)
    assert (np.diff([step.log_likelihood for step in steps]) > 0).all()

    stream = factor_fit(2, 2)
    for batch in np.split(X, 4):
        stream.partial_fit(batch)
    assert agreement(stream.predict(X), z) > 0.99

    fit = factor_fit(2, warm_start=True).fit(X)
    before = fit.log_likelihood_
    assert fit.fit(X).log_likelihood_ == pytest.approx(before, abs=1e-3)
    expected = np.sqrt(fit.covariances_.diagonal(0, 1, 2) / 300)
    assert_allclose(standard_errors(fit, X, 40, 0, progress=False).means, expected, rtol=0.45)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (factor_fit(2, 6), "fewer than the columns"),
        (factor_fit(2, prior="auto"), "with a prior"),
        (MixtureModel(2, "gaussian", "factor", "student"), "with Student's tails"),
    ],
)
def test_what_does_not_go_with_factors_is_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(np.exp(analysers(6, 2, 1).sample(100, 0)[0]))


@pytest.mark.parametrize("seed", range(4))
def test_the_rank_is_found_on_few_columns(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 12)) + rng.normal(0, 0.3, (300, 12))
    assert GaussianMixture(1, covariance_type="factor", random_state=0).fit(X).n_factors_ == 2
