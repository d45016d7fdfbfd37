"""Whole fits with too many components for moves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn import mixture as peer

from mixtura import GaussianMixture, GaussianMixtureSearch
from tests.sources.routes import assert_same_fit
from tests.support import agreement

K = 72
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def clusters(spread, n=12_000, d=12):
    rng = np.random.default_rng(0)
    z = rng.integers(K, size=n)
    X = spread * rng.normal(size=(K, d))[z]
    return (X + rng.uniform(0.7, 1.3, (K, d))[z] * rng.normal(size=(n, d))).astype(np.float32), z


def estimator(**options):
    return GaussianMixture(K, **{"covariance_type": "diag", "random_state": 0} | options)


def log_densities(fit, X):
    cells = norm.logpdf(X[:, None].astype(float), fit.means_, np.sqrt(fit.covariances_))
    return logsumexp(np.log(fit.weights_) + np.nansum(cells, axis=2), axis=1)


@pytest.fixture(scope="module")
def fitted():
    X, z = clusters(3)
    return X, z, estimator().fit(X)


def test_every_cluster_is_found_and_the_likelihood_is_exact(fitted):
    X, z, fit = fitted
    assert fit.converged_
    assert agreement(fit.predict(X), z) > 0.995
    assert fit.log_likelihood_ == pytest.approx(log_densities(fit, X).sum(), rel=1e-11)
    assert (np.diff(fit.weights_) < 1e-6).all()


def test_overlapping_components_are_as_likely_as_those_of_scikit_learn():
    X, _ = clusters(0.7)
    theirs = peer.GaussianMixture(K, covariance_type="diag", random_state=0).fit(X)
    assert estimator().fit(X).score(X) > theirs.score(X)


@pytest.mark.parametrize(
    "options",
    [{"covariance_type": name} for name in ("full", "tied", "spherical")]
    + [{"noise": True}, {"prior": "conjugate"}, {"n_init": 2, "tol": 1e-3}],
    ids=str,
)
def test_other_models_find_the_clusters_too(fitted, options):
    X, z, _ = fitted
    assert agreement(estimator(**options).fit_predict(X), z) > 0.99


def test_the_units_of_the_columns_change_nothing(fitted):
    X, _, fit = fitted
    moved = (X + np.float64(1e4)) * np.logspace(-6, 6, X.shape[1])
    assert agreement(estimator().fit_predict(moved), fit.predict(X)) > 0.999


def test_weights_count_as_repeats(fitted):
    X, counts = fitted[0], np.random.default_rng(1).integers(0, 6, len(fitted[0]))
    weighted, repeated = (
        estimator().fit(X, sample_weight=counts),
        estimator().fit(X.repeat(counts, 0)),
    )
    assert weighted.log_likelihood_ == pytest.approx(counts @ log_densities(weighted, X), rel=1e-11)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, rel=1e-5)


def test_gaps_outliers_and_a_constant_column(fitted):
    X, z, rng = np.pad(fitted[0], [(0, 0), (0, 1)]), fitted[1], np.random.default_rng(0)
    X[:3, :-1] = 1e4 * rng.normal(size=(3, 12))
    assert agreement(estimator().fit_predict(X), z) > 0.93
    X[rng.random(X.shape) < 0.03] = np.nan
    fit = estimator().fit(X[3:])
    assert agreement(fit.predict(X), z) > 0.97
    assert fit.log_likelihood_ == pytest.approx(log_densities(fit, X[3:]).sum(), rel=1e-9)


def test_fewer_distinct_rows_than_components(fitted):
    X = np.tile(fitted[0][:30], (500, 1))
    assert agreement(estimator().fit_predict(X), np.arange(len(X)) % 30) == 1


def test_max_iter_holds():
    fit = estimator(max_iter=21, tol=0).fit(clusters(0.7)[0])
    assert (fit.n_iter_, fit.converged_) == (21, False)


@pytest.mark.parametrize("spread", [0.22, 1], ids=["overlapping", "clear"])
def test_a_few_diagonal_components_on_hundreds_of_columns(spread):
    rng = np.random.default_rng(0)
    z, weights = rng.integers(10, size=4_500), rng.uniform(0.5, 2, 4_500)
    X = (spread * rng.normal(size=(10, 400))[z] + rng.normal(size=(4_500, 400))).astype(np.float32)
    fit = GaussianMixture(10, covariance_type="diag", random_state=0).fit(X, sample_weight=weights)
    assert fit.converged_
    assert agreement(fit.predict(X), z) > 0.96
    expected = len(X) * np.average(log_densities(fit, X), weights=weights)
    assert fit.log_likelihood_ == pytest.approx(expected, rel=1e-11)


def test_a_search_chooses_among_small_and_large_models(fitted):
    X, _, fit = fitted
    search = GaussianMixtureSearch([2, K, 90], ["diag"], random_state=0).fit(X)
    assert search.best_params_["n_components"] == K
    assert_allclose(search.bic(X), fit.bic(X), rtol=1e-5)


def test_a_file_and_a_checkpoint_give_the_same_fit(fitted, tmp_path):
    X, _, fit = fitted
    np.save(tmp_path / "rows.npy", X)
    assert_same_fit(estimator(checkpoint=tmp_path / "fit.sqlite").fit(tmp_path / "rows.npy"), fit)


def test_dask_gives_the_same_fit(fitted):
    X, _, fit = fitted
    rows = pytest.importorskip("dask.array").from_array(X, chunks=((5_000, 0, 7, 6_993), -1))
    assert_same_fit(estimator().fit(rows), fit, 1e-6)
