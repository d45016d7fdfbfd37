"""Wherever the rows are, the fit is the one that they give in memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import BayesianGaussianMixture, GaussianMixture, GaussianMixtureSearch
from mixtura._covariance.families import MCLUST_NAMES
from mixtura._data import source
from tests.sources import routes
from tests.sources.routes import ROUTES, Rows, assert_same_fit, clean, real
from tests.support import agreement, blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_route = pytest.mark.parametrize("route", ROUTES)


def both_fits(make, rows, route, folder):
    X, roles = route(rows, folder)
    expected = make().fit(rows.X, **rows.roles())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "_BLOCK_CELLS", 1000)  # A large file is read in several blocks.
        return make().fit(X, **roles), expected


def textbook(family):
    options = {"algorithm": "em", "max_iter": 4, "tol": 0, "noise": True, "random_state": 0}
    return lambda: GaussianMixture(3, covariance_type=family, **options)


@every_route
@pytest.mark.parametrize(
    ("rows", "noise"), [(clean(), False), (real(), True)], ids=["clean", "real"]
)
def test_the_default_fit(route, rows, noise, tmp_path):
    def make():
        return GaussianMixture(3, noise=noise, random_state=0)

    assert_same_fit(*both_fits(make, rows, route, tmp_path))


@pytest.mark.parametrize("route", [routes.parquet, routes.dask_array, routes.tensor])
@pytest.mark.parametrize("family", MCLUST_NAMES)
def test_every_family(route, family, tmp_path):
    assert_same_fit(*both_fits(textbook(family), real(), route, tmp_path))


@every_route
def test_the_search(route, tmp_path):
    def make():
        return GaussianMixtureSearch([3, 4], ["VII", "EEE"], noise=True, random_state=0)

    found, expected = both_fits(make, real(), route, tmp_path)
    assert found.best_params_ == expected.best_params_
    assert_allclose(found.results_["bic"], expected.results_["bic"], 1e-9)
    assert_same_fit(found, expected)


@every_route
def test_the_bayesian_estimator(route, tmp_path):
    def make():
        return BayesianGaussianMixture(4, algorithm="em", max_iter=6, tol=0, random_state=0)

    found, expected = both_fits(make, real()._replace(labels=None), route, tmp_path)
    assert_allclose(found.lower_bound_, expected.lower_bound_, 1e-9)
    assert_same_fit(found, expected)


@every_route
def test_predictions_and_criteria(route, tmp_path):
    rows = real()
    found, expected = both_fits(textbook("VVV"), rows, route, tmp_path)
    X, roles = route(rows, tmp_path)
    assert_array_equal(np.asarray(found.predict(X)), expected.predict(rows.X))
    assert_allclose(np.asarray(found.predict_proba(X)), expected.predict_proba(rows.X), atol=1e-9)
    assert_allclose(np.asarray(found.score_samples(X)), expected.score_samples(rows.X), 1e-9)
    assert_allclose(found.icl(X, **roles), expected.icl(rows.X, **rows.roles()), 1e-9)


@pytest.mark.parametrize("route", [routes.npy, routes.parquet, routes.tensor])
def test_a_sorted_table_is_sampled_from_end_to_end(route, tmp_path):
    X, z = blobs(60_000, K=5)
    order = np.argsort(z)
    table, _ = route(Rows(X[order]), tmp_path)
    # With no iteration over every row, the model is what the sample alone showed.
    start = GaussianMixture(5, max_iter=0, n_init=3, random_state=0).fit(table)
    assert agreement(np.asarray(start.predict(table)), z[order]) > 0.95
    found = GaussianMixture(5, random_state=0).fit(table)
    assert_same_fit(found, GaussianMixture(5, random_state=0).fit(X[order]))
    assert_allclose(found.log_likelihood_, found.mixture_.logpdf(X).sum(), 1e-12)
