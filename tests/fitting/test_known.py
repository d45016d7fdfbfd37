"""`fixed=` against a general optimiser, and `adapt` against the paper's equations."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm

from mixtura import GaussianMixture, Mixture, adapt, bootstrap_lrt, standard_errors
from tests.fitting.test_errors import TRUTH, by_rows, measured
from tests.fitting.test_factors import analysers, factor_fit, with_gaps
from tests.sources import routes

NAMES = ("weights", "means", "covariances")
SUBSETS = [own for size in (1, 2, 3) for own in itertools.combinations(NAMES, size)]


def started_at(mixture, **options):
    return GaussianMixture(
        mixture.n_components,
        weights_init=mixture.weights,
        means_init=mixture.means,
        precisions_init=np.linalg.inv(mixture.covariances),
        random_state=0,
        **options,
    )


@pytest.mark.parametrize("fixed", SUBSETS, ids="+".join)
def test_the_others_are_the_likeliest(fixed):
    x, weights = Mixture([0.3, 0.7], [0, 4], [1, 2]).sample(300, 0)[0], 1 + np.arange(300) % 3
    start = Mixture([0.5, 0.5], [0.5, 3.5], [2, 1.5])
    fit = started_at(start, fixed=fixed).fit(x, sample_weight=weights)

    first = np.array([0, 0.5, 3.5, np.log(2), np.log(1.5)])
    free = ~np.isin(np.repeat(NAMES, [1, 2, 2]), fixed)

    def loss(theta):
        own = np.where(free, theta, first)
        return -weights @ np.log(
            norm.pdf(x, own[1:3], np.exp(own[3:] / 2)) @ expit([own[0], -own[0]])
        )

    assert fit.log_likelihood_ == pytest.approx(-minimize(loss, first).fun, abs=1e-4)
    assert fit.n_parameters_ == free.sum()
    for name in fixed:
        assert_allclose(getattr(fit.mixture_, name), getattr(start, name), rtol=1e-14)


def test_a_shared_covariance_is_about_the_means_as_held():
    X, means = TRUTH.sample(300, 0)[0], TRUTH.means + 0.5
    fit = GaussianMixture(2, covariance_type="tied", means_init=means, fixed="means").fit(X)
    r, gamma = X[:, None] - means, fit.predict_proba(X)
    assert_array_equal(fit.means_, means)
    assert_allclose(fit.covariances_, np.einsum("nk,nki,nkj->ij", gamma, r, r) / 300, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_known_weights_and_variances_find_their_own_groups(seed):
    rng = np.random.default_rng(seed)
    truth = Mixture([0.1, 0.2, 0.3, 0.4], 12 * rng.permutation(4), rng.permutation([0.2, 1, 2, 4]))
    fit = started_at(truth, fixed=["weights", "covariances"]).set_params(means_init=None)
    assert_allclose(fit.fit(truth.sample(500, rng)[0]).means_, truth.means, atol=1)


@pytest.mark.filterwarnings("error")
def test_shares_of_known_components_need_few_rows():
    X = TRUTH.means[[0, 0, 0]] + 0.1 * np.eye(3)
    fit = started_at(TRUTH, fixed=("means", "covariances")).fit(X)
    assert_allclose(fit.weights_, [1, 0], atol=1e-6)


@pytest.mark.parametrize("route", [routes.parquet, routes.dask_array])
def test_every_route_gives_the_same_fit(route, tmp_path):
    rows = routes.real()
    start = GaussianMixture(3, random_state=0).fit(rows.X, **rows.roles()).mixture_
    expected, found = (started_at(start, fixed=("weights", "means"), noise=True) for _ in range(2))
    expected.fit(rows.X, **rows.roles())
    X, roles = route(rows, tmp_path)
    routes.assert_same_fit(found.fit(X, **roles), expected, 1e-6)
    assert_allclose(found.weights_, start.weights * (1 - found.noise_weight_))
    assert_allclose(adapt(start, X, **roles).means, adapt(start, rows.X, **rows.roles()).means)


def test_with_errors_streams_and_the_bootstrap():
    X, errors, V, _ = measured(2_000)
    fit = started_at(TRUTH, fixed="means").fit(X, errors=errors)
    assert_array_equal(fit.means_, TRUTH.means)
    assert_allclose(fit.covariances_, TRUTH.covariances, atol=0.35)

    stream = started_at(TRUTH, fixed="covariances")
    for batch in np.split(V, 5):
        stream.partial_fit(batch)
    assert_allclose(stream.covariances_, TRUTH.covariances, atol=1e-12)
    found = standard_errors(stream, V, 10, 0, progress=False)
    assert found.covariances.max() < 1e-12 < found.means.min()
    with pytest.raises(ValueError, match="cannot change its number"):
        bootstrap_lrt(V, 2, model=stream)


@pytest.mark.parametrize("fixed", NAMES)
def test_a_factor_fit_goes_on_with_some_parameters_held(fixed):
    truth = analysers(8, 2, 2, spread=3)
    X, Y = truth.sample(300, 0)[0], 0.2 + truth.sample(300, 1)[0]
    fit = factor_fit(2, 2, warm_start=True).fit(X)
    before, held = fit.mixture_, fit.set_params(fixed=[fixed]).fit(Y).score(Y)
    assert_allclose(getattr(fit.mixture_, fixed), getattr(before, fixed), atol=1e-12)
    assert before.logpdf(Y).mean() < held < fit.set_params(fixed=()).fit(Y).score(Y)


@pytest.mark.parametrize(
    ("fixed", "message"),
    [("means", "means_init"), (["covariances"], "precisions_init"), (["mean"], "not 'mean'")],
)
def test_what_is_fixed_must_be_given(fixed, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(2, fixed=fixed).fit(TRUTH.sample(50, 0)[0])


def test_adaptation_is_the_papers():
    X = 0.5 + TRUTH.sample(40, 0)[0]
    gamma = TRUTH.responsibilities(X)
    N = gamma.sum(axis=0)
    a, mu = (N / (N + 16))[:, None], TRUTH.means
    means = a * (gamma.T @ X) / N[:, None] + (1 - a) * mu
    assert adapt(TRUTH, X).covariances.tolist() == TRUTH.covariances.tolist()
    assert_allclose(adapt(TRUTH, X).weights, TRUTH.weights, rtol=1e-15)
    assert_allclose(adapt(TRUTH, X).means, means)

    found, outer = adapt(TRUTH, X, parameters=NAMES), "ki,kj->kij"
    weights = a[:, 0] * N / 40 + (1 - a[:, 0]) * TRUTH.weights
    new = np.einsum("nk,ni,nj->kij", gamma / N, X, X)
    old = TRUTH.covariances + np.einsum(outer, mu, mu)
    squares = a[..., None] * new + (1 - a[..., None]) * old
    assert_allclose(found.weights, weights / weights.sum())
    assert_allclose(found.covariances, squares - np.einsum(outer, means, means))


def test_adaptation_takes_gaps_and_errors():
    X, errors, *_ = measured(30)
    X = with_gaps(X)
    joint, b, _ = by_rows(TRUTH, X, errors)
    gamma = joint / joint.sum(axis=1, keepdims=True)
    means = (np.einsum("nk,nkd->kd", gamma, b) + 4 * TRUTH.means) / (gamma.sum(axis=0) + 4)[:, None]
    assert_allclose(adapt(TRUTH, X, 4, errors=errors).means, means)


@pytest.mark.parametrize("relevance", [0, 16])
def test_a_component_without_rows_stays(relevance):
    far = Mixture([0.5, 0.5], [0, 1_000], [1, 2], columns=["x"], classes=["a", "b"])
    found = adapt(far, [0.5, 1.5], relevance, parameters=NAMES)
    assert_allclose(found.means[:, 0], [2 / (2 + relevance), 1_000])
    assert (found.covariances[1, 0, 0], found.columns, found.classes) == (2, ("x",), ("a", "b"))


def test_factors_stay_factors():
    old = analysers(12, 2, 2, spread=3)
    X = 1.2 * old.sample(400, 0)[0]
    means, everything = adapt(old, X), adapt(old, X, parameters=NAMES)
    assert everything.loadings.shape == old.loadings.shape
    assert old.logpdf(X).sum() < means.logpdf(X).sum() < everything.logpdf(X).sum()
    assert_allclose(adapt(old, X, np.inf, parameters=NAMES).covariances, old.covariances)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"relevance": -1}, "0 or more"),
        ({"parameters": "variances"}, "not 'variances'"),
        ({"X": np.ones((5, 2))}, "3 columns"),
    ],
)
def test_bad_adaptations_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        adapt(**{"mixture": TRUTH, "X": np.ones((5, 3))} | arguments)
