import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import mixture as peer

from mixtura import BayesianGaussianMixture
from tests.support import agreement, blobs, faithful

PRIORS = ["dirichlet_process", "dirichlet_distribution"]


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("seed", range(3))
def test_spare_components_are_emptied(seed, prior):
    X, z = blobs(5000, d=2, spread=8, seed=seed)
    model = BayesianGaussianMixture(15, weight_concentration_prior_type=prior, random_state=seed)
    assert np.sort(model.fit(X).weights_)[-3:].sum() > 0.99
    assert agreement(model.predict(X), z) > 0.99


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_the_default_bound_is_no_lower_than_scikit_learns(kind, prior):
    options = {"covariance_type": kind, "weight_concentration_prior_type": prior, "random_state": 0}
    for X in (faithful(), blobs(800, K=4, spread=2.5)[0]):
        ours = BayesianGaussianMixture(6, **options).fit(X)
        theirs = peer.BayesianGaussianMixture(n_components=6, **options).fit(X)
        assert ours.lower_bound_ > theirs.lower_bound_ - 1e-3


def test_whole_weights_are_repeats():
    X, _ = blobs(200)
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = BayesianGaussianMixture(5, random_state=0).fit(X, sample_weight=counts)
    repeated = BayesianGaussianMixture(5, random_state=0).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.means_, repeated.means_, atol=1e-4)
    assert_allclose(weighted.lower_bound_, repeated.lower_bound_)


def test_gaps_and_a_constant_column():
    X, z = blobs(900)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    X = np.column_stack([X, np.full(len(X), 7.0)])
    model = BayesianGaussianMixture(8, random_state=0).fit(X)
    assert agreement(model.predict(X), z) > 0.98
    assert (np.diff(model.lower_bounds_) > -1e-6).all()
