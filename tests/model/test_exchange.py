"""To and from scikit-learn's own classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import mixture as peer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import mixtura
from mixtura import GaussianMixture, Mixture, Noise
from mixtura._model import exchange
from tests.support import blobs

TYPES = ["full", "tied", "diag", "spherical"]


def assert_same_scores(mixture, estimator, X):
    assert_allclose(estimator.score_samples(X), mixture.logpdf(X), rtol=0, atol=1e-10)
    assert_allclose(estimator.predict_proba(X), mixture.responsibilities(X), rtol=0, atol=1e-10)


@pytest.mark.parametrize(("d", "K"), [(4, 3), (1, 3), (4, 1)])
@pytest.mark.parametrize("kind", TYPES)
def test_a_model_of_theirs_comes_and_goes_back(kind, d, K):
    X = blobs(d=d, spread=2)[0] * np.logspace(-2, 2, d)
    theirs = peer.GaussianMixture(K, covariance_type=kind, random_state=0).fit(X)
    mixture = Mixture.from_sklearn(theirs)
    back = mixture.to_sklearn()
    assert_same_scores(mixture, theirs, X)
    assert_same_scores(mixture, back, X)
    assert back.bic(X) == pytest.approx(theirs.bic(X))
    assert Mixture.from_sklearn(back) == mixture
    if d > 1 and K > 1:
        assert back.covariance_type == kind
        assert_allclose(back.covariances_, theirs.covariances_, rtol=1e-12)
        assert_allclose(back.precisions_, theirs.precisions_)
        assert_allclose(back.precisions_cholesky_, theirs.precisions_cholesky_)


@pytest.mark.parametrize(
    ("family", "kind"),
    [*zip(TYPES, TYPES, strict=True), ("EII", "spherical"), ("VEI", "diag"), ("VEV", "full")],
)
def test_a_model_of_ours_deploys_without_mixtura(family, kind):
    X, _ = blobs(spread=2)
    mixture = GaussianMixture(3, covariance_type=family, random_state=0).fit(X).mixture_
    pickled = pickle.dumps(mixture.to_sklearn())
    assert b"mixtura" not in pickled
    theirs = pickle.loads(pickled)
    assert (type(theirs), theirs.covariance_type) == (peer.GaussianMixture, kind)
    assert_same_scores(mixture, theirs, X)
    assert theirs.sample(5)[0].shape == (5, 3)
    assert theirs.set_params(warm_start=True).fit(X).score(X) > mixture.logpdf(X).mean() - 1e-4
    assert_allclose(theirs.means_, mixture.means, atol=0.5)


@pytest.mark.filterwarnings("error")
def test_column_names_go_both_ways():
    frame = pd.DataFrame(blobs(d=2)[0], columns=["height", "weight"])
    mixture = Mixture.from_sklearn(peer.GaussianMixture(3, random_state=0).fit(frame))
    assert mixture.columns == ("height", "weight")
    assert_same_scores(mixture, mixture.to_sklearn(), frame)
    with pytest.raises(ValueError, match="same order"):
        mixture.to_sklearn().predict(frame[["weight", "height"]])


def test_the_copy_shares_no_memory():
    mixture = Mixture([1], [[0, 0]], [[[1, 2]]])
    theirs = mixture.to_sklearn()
    for array in (theirs.weights_, theirs.means_, theirs.covariances_):
        array += 1
    assert mixture == Mixture([1], [[0, 0]], [[[1, 2]]])


def test_factor_covariances_become_full_ones():
    rng = np.random.default_rng(0)
    W, psi, X = rng.normal(size=(1, 5, 2)), rng.uniform(1, 2, (1, 5)), rng.normal(size=(20, 5))
    parameters = {"weights": np.ones(1), "means": np.zeros((1, 5))}
    factors = {"loadings": W, "uniquenesses": psi, "columns": None, "noise": None}
    expected = multivariate_normal(cov=W[0] @ W[0].T + np.diag(psi[0])).logpdf(X)
    assert_allclose(exchange.to_sklearn(parameters | factors).score_samples(X), expected)


@pytest.mark.parametrize("kind", TYPES)
def test_a_restored_model_is_taken_by_what_it_scores_with(kind):
    X, _ = blobs()
    theirs = peer.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    theirs.precisions_cholesky_ /= 2
    assert_same_scores(Mixture.from_sklearn(theirs), theirs, X)
    del theirs.covariances_
    assert_same_scores(Mixture.from_sklearn(theirs), theirs, X)


def test_a_model_in_single_precision():
    X = blobs()[0].astype(np.float32)
    theirs = peer.GaussianMixture(3, random_state=0).fit(X)
    assert_allclose(Mixture.from_sklearn(theirs).logpdf(X), theirs.score_samples(X), atol=1e-4)


@pytest.mark.parametrize("kind", TYPES)
def test_a_variational_fit_gives_its_parameters_and_says_that_scores_differ(kind):
    X, _ = blobs()
    theirs = peer.BayesianGaussianMixture(n_components=3, covariance_type=kind, random_state=0)
    with pytest.warns(UserWarning, match="scores differ"):
        mixture = Mixture.from_sklearn(theirs.fit(X))
    assert_allclose(mixture.weights, theirs.weights_)
    assert_allclose(mixture.to_sklearn().covariances_, theirs.covariances_)
    assert_array_equal(mixture.predict(X), theirs.predict(X))


def test_what_cannot_be_converted_is_refused():
    with pytest.raises(ValueError, match="no noise component"):
        Mixture([0.9], [0], [1], noise=Noise(0.1, -5, 5)).to_sklearn()
    with pytest.raises(NotFittedError):
        Mixture.from_sklearn(peer.GaussianMixture())
    with pytest.raises(TypeError, match="last step"):
        Mixture.from_sklearn(make_pipeline(peer.GaussianMixture()))


def test_a_fitted_factor_model_deploys():
    X, _ = blobs(200, d=6, K=2)
    model = mixtura.GaussianMixture(2, covariance_type="factor", n_factors=2, random_state=0).fit(X)
    assert_allclose(model.mixture_.to_sklearn().score_samples(X), model.score_samples(X), 0, 1e-10)


def test_a_model_of_typed_columns_deploys_only_if_it_is_gaussian():
    X = np.exp(blobs(100, d=2, K=1)[0])

    def fitted(types, tails):
        return mixtura.MixtureModel(1, types, "VVV", tails).fit(X).mixture_

    plain = fitted("gaussian", "normal")
    assert_allclose(plain.to_sklearn().score_samples(X), plain.logpdf(X), 0, 1e-10)
    for options in (("lognormal", "normal"), ("gaussian", "student")):
        with pytest.raises(ValueError, match="only Gaussian"):
            fitted(*options).to_sklearn()
