"""Bins and limits, against direct maximisations with SciPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import mixtura
from mixtura import GaussianMixture, GaussianMixtureSearch, Mixture, MixtureModel
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
TRUTH = Mixture([0.4, 0.6], [6, 13], [1.5**2, 2**2])


def histogram(n=5_000, edges=range(0, 21, 2)):
    counts, edges = np.histogram(TRUTH.sample(n, 0)[0], edges)
    return (edges[1:] + edges[:-1]) / 2, counts


def sorted_parameters(mixture):
    order = mixture.means[:, 0].argsort()
    return mixture.weights[order], mixture.means[order, 0], mixture.covariances[order, 0, 0] ** 0.5


def directly(x, counts, start, width, low, high):
    """Return the highest log-likelihood of two components, and its weight, means and spreads."""

    def log_likelihood(theta):
        pi, law = special.softmax([theta[0], 0]), stats.norm(theta[1:3], theta[3:])
        c = x[:, None]
        each = law.cdf(c + width / 2) - law.cdf(c - width / 2) if width else law.pdf(c)
        return counts @ np.log(each @ pi / ((law.cdf(high) - law.cdf(low)) @ pi))

    found = optimize.minimize(lambda theta: -log_likelihood(theta), start, method="Nelder-Mead")
    found = optimize.minimize(lambda theta: -log_likelihood(theta), found.x)
    return -found.fun, np.r_[special.expit(found.x[0]), found.x[1:]]


@pytest.mark.parametrize(
    ("width", "low", "high"), [(2, None, None), (0, 5, None), (0, 4, 15), (1, 5, 16)]
)
def test_the_fit_is_that_of_a_direct_maximisation(width, low, high):
    ends = -np.inf if low is None else low, np.inf if high is None else high
    x, counts = TRUTH.sample(1_500, 0)[0][:, 0], np.ones(1_500)
    if width:
        x, counts = histogram(edges=range(0, 21, width))
    x, counts = (own[(ends[0] < x) & (x < ends[1])] for own in (x, counts))
    window = {"bin_width": width, "truncation": (low, high)}
    model = GaussianMixture(2, random_state=0).fit(x[:, None], sample_weight=counts, **window)
    best, theta = directly(x, counts, [0, 6, 13, 1.5, 2], width, *ends)
    weights, means, spreads = sorted_parameters(model.mixture_)
    assert model.log_likelihood_ == pytest.approx(best, abs=0.01)
    assert_allclose([weights[0], *means, *spreads], theta, atol=0.03)
    assert counts @ model.score_samples(x[:, None]) == pytest.approx(model.log_likelihood_)
    bic = pickle.loads(pickle.dumps(model)).bic(x[:, None], counts)
    assert bic == pytest.approx(5 * np.log(counts.sum()) - 2 * model.log_likelihood_)


@pytest.mark.parametrize("kind", [MixtureModel, GaussianMixtureSearch])
def test_ten_bins_give_two_groups_with_their_spreads(kind):
    x, counts = histogram()
    model = kind(random_state=0).fit(x[:, None], sample_weight=counts, bin_width=2)
    assert_allclose(sorted_parameters(model.mixture_), sorted_parameters(TRUTH), atol=0.1)
    assert model.predict(x[:, None]).tolist() == [1] * 4 + [model.predict([[9]])[0]] + [0] * 5


def test_a_table_of_centres_and_counts_is_taken_as_a_histogram():
    x, counts = histogram()
    table = pd.DataFrame({"length": x, "n": counts})
    model = MixtureModel(random_state=0).fit(table, sample_weight="n")
    asked = MixtureModel(random_state=0).fit(table, sample_weight="n", bin_width=2)
    assert (model.n_clusters_, model.mixture_) == (2, asked.mixture_)
    assert "centres of bins 2 wide" in " ".join(model.notes_)
    for values, options in ((x, {"bin_width": 0}), (pd.Series(range(1, 11), name="bin"), {})):
        other = MixtureModel(random_state=0).fit(values, sample_weight=counts, **options)
        assert "centres" not in " ".join(other.notes_)


def test_a_skewed_histogram_is_one_lognormal_group():
    edges = np.arange(0, 100, 4)
    counts, _ = np.histogram(np.random.default_rng(0).lognormal(2.5, 0.6, 3_000), edges)
    model = MixtureModel(range(1, 4), random_state=0)
    model.fit(edges[1:] - 2, sample_weight=counts, bin_width=4, truncation=(None, 96))
    assert (model.types_, model.mixture_.n_components) == ({0: "lognormal"}, 1)
    own = model.mixture_.parameters[0]
    assert_allclose([own["mean"][0], own["variance"][0] ** 0.5], [2.5, 0.6], atol=0.03)
    shares = np.diff(model.mixture_.cdf(edges))
    assert model.log_likelihood_ == pytest.approx(counts @ np.log(shares / shares.sum()))


def test_old_faithful_cut_at_55():
    waiting = pd.read_csv(ROOT / "examples/faithful.csv").waiting
    seen = waiting[waiting >= 55]
    model = MixtureModel(random_state=0).fit(seen, truncation=(55, None))
    weights, means, _ = sorted_parameters(model.mixture_)
    assert_allclose(means, [54.6, 80.1], atol=2)
    assert weights[0] == pytest.approx(0.36, abs=0.08)
    assert model.score_samples([50, 60]).tolist()[0] == -np.inf
    assert model.predict([50]) == model.predict([60])
    errors = mixtura.standard_errors(model, seen)
    assert errors.means.max() > 3 * errors.means.min()  # The cut hides half of one group.


@pytest.mark.parametrize("family", ["full", "diag"])
def test_one_cut_column_among_several_with_gaps(family):
    rho = 0.7 * (family == "full")
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 1_000)
    X = X[X[:, 0] > -0.3]
    X[:50, 1] = np.nan
    model = GaussianMixture(covariance_type=family).fit(X, truncation={0: (-0.3, None)})

    def log_likelihood(theta):
        first, covariance = stats.norm(theta[0], theta[2] ** 0.5), theta[4] * (family == "full")
        both = stats.multivariate_normal(
            theta[:2], [[theta[2], covariance], [covariance, theta[3]]]
        )
        return (
            first.logpdf(X[:50, 0]).sum() + both.logpdf(X[50:]).sum() - len(X) * first.logsf(-0.3)
        )

    S = model.mixture_.covariances[0]
    theta = [*model.means_[0], *S.diagonal(), S[0, 1]]
    assert model.log_likelihood_ == pytest.approx(log_likelihood(theta))
    best = optimize.minimize(lambda own: -log_likelihood(own), theta, method="Nelder-Mead")
    assert -best.fun < model.log_likelihood_ + 0.01


@pytest.mark.parametrize("low", [None, -1])
def test_a_histogram_of_two_correlated_columns(low):
    S = np.array([[1, 0.7], [0.7, 1]])
    X = np.floor(np.random.default_rng(0).multivariate_normal([0.2, 0], S, 200_000)) + 0.5
    X, counts = np.unique(X[((low or -np.inf) < X).all(axis=1)], axis=0, return_counts=True)
    model = GaussianMixture().fit(X, sample_weight=counts, bin_width=1, truncation=(low, None))
    assert_allclose(model.means_[0], [0.2, 0], atol=0.03)
    assert_allclose(model.covariances_[0], S, atol=0.03)


def test_a_component_that_is_hardly_seen_is_flagged():
    x = np.random.default_rng(0).normal(size=(100_000, 1))
    with pytest.warns(mixtura.DegenerateFitWarning, match="within the limits"):
        GaussianMixture().fit(x[x[:, 0] > 2], truncation=(2, None))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (GaussianMixture(), {"truncation": (3, None)}, "beyond the truncation"),
        (GaussianMixture(), {"truncation": (30, 0)}, "low below high"),
        (GaussianMixture(), {"truncation": 0}, "low below high"),
        (GaussianMixture(), {"bin_width": -1}, "above 0"),
        (GaussianMixture(), {"bin_width": "wide"}, "above 0"),
        (GaussianMixture(), {"bin_width": [1, 2]}, "one for each"),
        (GaussianMixture(), {"bin_width": {"x": 2}}, "not fitted"),
        (GaussianMixture(noise=True), {"bin_width": 2}, "Cannot combine"),
        (mixtura.BayesianGaussianMixture(), {"bin_width": 2}, "Cannot combine"),
        (MixtureModel(tails="student"), {"bin_width": 2}, "Cannot combine"),
        (MixtureModel(types="count"), {"bin_width": 2}, "is count"),
    ],
)
def test_what_cannot_be_fitted_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        model.fit(histogram()[0][:, None], **options)


def test_three_cut_columns_must_be_uncorrelated():
    X = np.random.default_rng(0).normal(size=(9_000, 3))
    X = X[(X > -1).all(axis=1)]
    model = GaussianMixture(covariance_type="diag").fit(X, truncation=(-1, None))
    assert_allclose([model.means_[0], model.covariances_[0] - 1], 0, atol=0.12)
    with pytest.raises(ValueError, match="At most two"):
        GaussianMixture().fit(X, truncation=(-1, None))


def test_batches_cannot_follow():
    X = histogram()[0][:, None]
    with pytest.raises(ValueError, match="partial_fit"):
        GaussianMixture().fit(X, bin_width=2).partial_fit(X)
