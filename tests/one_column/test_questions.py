"""Quantiles, modes and cut-offs, against SciPy and closed forms."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mixtura
from mixtura import GaussianMixture, Mixture, MixtureModel

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


def typed(kind, distribution, **entry):
    return Mixture([0.3, 0.7], variables=[{"type": kind, "distribution": distribution, **entry}])


@given(st.integers(1, 4), st.integers(0, 10**6), st.sampled_from([1e-9, 1, 1e9]))
def test_gaussians_agree_with_a_fine_grid(K, seed, unit):
    rng = np.random.default_rng(seed)
    pi, mu, sigma = rng.dirichlet([3] * K), rng.normal(0, 3, K), rng.uniform(0.5, 2, K)
    mixture, x = Mixture(pi, unit * mu, (unit * sigma) ** 2), np.arange(-25, 25, 0.002)
    joint = pi * stats.norm.pdf(x[:, None], mu, sigma)
    assert_allclose(mixture.cdf(unit * x[::99]), stats.norm.cdf(x[::99, None], mu, sigma) @ pi)
    assert_allclose(mixture.cdf(mixture.ppf([1e-12, 0.3, 0.99])), [1e-12, 0.3, 0.99])
    peaks = x[1:-1][np.diff(np.sign(np.diff(joint.sum(axis=1)))) == -2]
    assert_allclose(mixture.modes() / unit, peaks, atol=0.002)
    changes = x[1:][np.diff(joint.argmax(axis=1)) != 0]
    is_reached = (changes > (mu - 6 * sigma).min()) & (changes < (mu + 6 * sigma).max())
    assert_allclose(mixture.thresholds() / unit, changes[is_reached], atol=0.002)


def test_shapes_and_ends():
    mixture = Mixture([0.5, 0.5], [0, 400], [1, 1])
    assert (mixture.cdf(200), mixture.thresholds().tolist()) == (0.5, [pytest.approx(200)])
    assert_allclose(mixture.cdf([[-np.inf, np.nan, np.inf]]), [[0, np.nan, 1]])
    assert_allclose(mixture.ppf([0, np.nan, 1]), [-np.inf, np.nan, np.inf])
    with pytest.raises(ValueError, match="from 0 to 1"):
        mixture.ppf(95)
    with pytest.raises(ValueError, match="marginal"):
        Mixture([1], [[0, 0]], [np.eye(2)]).modes()


def test_counts():
    mixture, k = typed("count", "Poisson", mean=[2.5, 14.5]), np.arange(40)
    joint = [0.3, 0.7] * stats.poisson.pmf(k[:, None], [2.5, 14.5])
    assert_allclose(mixture.cdf(k), joint.sum(axis=1).cumsum())
    assert mixture.ppf(mixture.cdf(k)).tolist() == k.tolist()
    assert mixture.modes().tolist() == [2, 14]
    assert mixture.thresholds().tolist() == [joint.argmax(axis=1).argmax() - 0.5]


def test_bounds_and_piles():
    shares = typed("bounded", "beta", bounds=[0, 1], margin=1e-6, alpha=[0.5, 8], beta=[20, 3])
    assert_allclose(shares.modes(), [0, 7 / 9], atol=1e-4)
    assert shares.ppf([0, 1]).tolist() == [0, 1]
    amounts = typed("hurdle", "lognormal", zero=[0.9, 0.1], log_mean=[1, 1], log_variance=[1, 1])
    assert_allclose(amounts.modes(), [0, 1], atol=1e-6)
    assert_allclose(amounts.ppf([0.2, 0.34 + 0.66 / 2]), [0, np.e])
    assert_allclose(amounts.thresholds(), [0], atol=1e-100)


def test_named_levels():
    answers = pd.Series(pd.Categorical([*"abbbcccccd"] * 20, [*"abcd"], ordered=True), name="q")
    mixture = MixtureModel(1).fit(answers).mixture_
    assert mixture.cdf("b") == pytest.approx(0.4, abs=1e-3)
    assert (mixture.ppf(0.5), mixture.modes().tolist()) == ("c", ["c"])
    with pytest.raises(ValueError, match="ordered"):
        MixtureModel(1).fit(["red", "green", "blue"] * 20).mixture_.cdf("red")


@pytest.mark.parametrize("kind", [np.array, list, pd.Series, pl.Series, "pandas", "polars"])
def test_a_series_or_a_flat_array_is_one_column(kind):
    X = Mixture([0.5, 0.5], [0, 6], [1, 1]).sample(100, 0)[0]
    named = {"pandas": lambda x: pd.Series(x, name="x"), "polars": lambda x: pl.Series("x", x)}
    x = named.get(kind, kind)(X[:, 0])
    model, plain = MixtureModel(2, random_state=0).fit(x), MixtureModel(2, random_state=0).fit(X)
    assert model.mixture_.columns == (("x",) if kind in named else None)
    for method in ("predict", "predict_proba", "score_samples", "bic", "fit_predict"):
        assert_allclose(getattr(model, method)(x), getattr(plain, method)(X))
    assert_allclose(model.predict(X[:, 0]), plain.predict(x))
    assert len(mixtura.cut_offs(model, x).thresholds) == 1
    model.partial_fit(x)


def test_the_interval_of_a_cut_off_is_near_that_of_the_delta_method():
    X = Mixture([0.7, 0.3], [0, 4], [1, 1.5]).sample(4_000, 0)[0]
    model = GaussianMixture(2, random_state=0).fit(X)
    theta = np.r_[model.weights_[0], model.means_[:, 0], model.covariances_[:, 0, 0] ** 0.5]

    def joint(theta, x):
        return [theta[0], 1 - theta[0]] * stats.norm.pdf(x, theta[1:3], theta[3:])

    def cut(theta):
        return optimize.brentq(lambda x: np.diff(joint(theta, x))[0], 0, 4, xtol=1e-14)

    scores = optimize.approx_fprime(theta, lambda own: np.log(joint(own, X).sum(axis=1)))
    slopes = optimize.approx_fprime(theta, cut, 1e-6)
    error = (slopes @ np.linalg.solve(scores.T @ scores, slopes)) ** 0.5
    found = mixtura.cut_offs(model, X)
    assert_allclose(found.thresholds, [cut(theta)])
    assert_allclose(found.interval[:, 0] - cut(theta), [-1.96 * error, 1.96 * error], rtol=0.15)
    below = stats.norm.cdf(cut(theta), theta[1:3], theta[3:])
    assert_allclose(found.error_rates, [1 - below[0], below[1]])
    assert found.error_rate == pytest.approx(model.weights_ @ found.error_rates)
    assert found.to_frame()["below", "above"].rows() == [(0, 1)]


def test_cut_offs_of_counts_of_bins_and_of_one_group():
    rng = np.random.default_rng(0)
    k = rng.poisson(rng.choice([2, 12], 500))
    found = mixtura.cut_offs(MixtureModel(2, "count", random_state=0).fit(k), k)
    assert found.interval[0] <= found.thresholds == 5.5 <= found.interval[1] <= 6.5
    x, counts = np.unique(2 * np.rint(rng.normal(rng.choice([0, 3], 5_000))), return_counts=True)
    model = MixtureModel(2, random_state=0).fit(x, sample_weight=counts, bin_width=2)
    ((low,), (high,)), (cut,) = mixtura.cut_offs(model, x).interval, model.mixture_.thresholds()
    assert cut - 0.2 < low < cut < high < cut + 0.2
    assert mixtura.cut_offs(MixtureModel(1).fit(k), k).to_frame().is_empty()
