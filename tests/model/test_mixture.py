import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm

from mixtura import Mixture, Noise
from tests import textbook

seeds = st.integers(0, 2**31)


def random_mixture(seed, K=3, d=3, diagonal=False, noise=False):
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((K, d, d + 2))
    covariances = factors @ factors.mT / d * (np.eye(d) if diagonal else 1)
    return Mixture(
        rng.dirichlet(np.full(K, 5)) * (0.9 if noise else 1),
        2 * rng.standard_normal((K, d)),
        covariances,
        columns=[f"x{j}" for j in range(d)],
        noise=Noise(0.1, np.full(d, -8), 8 + np.arange(d)) if noise else None,
    )


def parameters(mixture):
    box = mixture.noise
    noise = box and (box.weight, np.subtract(box.high, box.low))
    return mixture.weights, mixture.means, mixture.covariances, noise


@given(seeds, st.integers(1, 9), st.integers(1, 11), st.booleans(), st.booleans(), st.booleans())
def test_densities_match_scipy(seed, K, d, diagonal, noise, gaps):
    mixture = random_mixture(seed, K, d, diagonal, noise)
    X, _ = mixture.sample(37, seed)
    X[np.random.default_rng(seed).random(X.shape) < 0.2 * gaps] = np.nan
    joint = textbook.joint(X, *parameters(mixture))
    marginal = logsumexp(joint, axis=1)
    assert_allclose(mixture.joint_logpdf(X), joint, rtol=1e-10, atol=1e-10)
    assert_allclose(mixture.logpdf(X), marginal, atol=1e-10)
    assert_allclose(mixture.pdf(X), np.exp(marginal))
    assert_allclose(mixture.responsibilities(X), np.exp(joint - marginal[:, None]), atol=1e-10)
    z, is_empty = mixture.predict(X), np.isnan(X).all(axis=1)
    assert_array_equal(z[~is_empty] % joint.shape[1], joint.argmax(axis=1)[~is_empty])
    assert (z[is_empty] == -1).all()


@given(seeds, st.sampled_from([1e6, 1e30, 1e200]))
def test_responsibilities_sum_to_one_however_far_the_row(seed, distance):
    X = distance * np.random.default_rng(seed).standard_normal((5, 3))
    assert_allclose(random_mixture(seed).responsibilities(X).sum(axis=1), 1)


def test_flat_vectors_serve_for_one_column():
    mixture, x = Mixture([0.3, 0.7], [0, 4], [1, 4]), np.array([-1, 0.5, 3])
    assert_allclose(mixture.pdf(x), 0.3 * norm.pdf(x) + 0.7 * norm.pdf(x, 4, 2))
    assert mixture.covariances.shape == (2, 1, 1)


@pytest.mark.parametrize("diagonal", [False, True])
def test_samples_follow_the_joint(diagonal):
    mixture = random_mixture(0, diagonal=diagonal, noise=True)
    X, z = mixture.sample(200_000, rng=1)
    for k in range(3):
        assert (z[:20_000] == k).mean() == pytest.approx(mixture.weights[k], abs=0.015)
        assert_allclose(X[z == k].mean(axis=0), mixture.means[k], atol=0.04)
        assert_allclose(np.cov(X[z == k].T), mixture.covariances[k], atol=0.1)
    assert_allclose(X[z == -1].max(axis=0), mixture.noise.high, atol=0.02)


@given(seeds, st.booleans(), st.booleans())
def test_the_joint_is_marginal_times_conditional(seed, diagonal, noise):
    mixture = random_mixture(seed, d=4, diagonal=diagonal, noise=noise)
    (x,), _ = mixture.sample(1, seed)
    marginal, rest = mixture.marginal(["x3", 1]), mixture.condition({"x3": x[3], 1: x[1]})
    assert (marginal.columns, rest.columns) == (("x3", "x1"), ("x0", "x2"))
    assert_allclose(marginal.logpdf([x[[3, 1]]]) + rest.logpdf([x[[0, 2]]]), mixture.logpdf([x]))


@pytest.mark.parametrize("noise", [False, True])
def test_gaps_are_filled_from_the_conditional(noise):
    mixture = random_mixture(2, noise=noise)
    X = np.tile([np.nan, 0.5, np.nan], (100_000, 1))
    expected, _ = mixture.condition({1: 0.5}).sample(len(X), rng=0)
    drawn, imputed = mixture.sample_missing(X, rng=1), mixture.impute(X[:1])
    assert_allclose(imputed[0, [0, 2]], expected.mean(axis=0), atol=0.04)
    assert_allclose(drawn.mean(axis=0), imputed[0], atol=0.04)
    assert_allclose(np.cov(drawn[:, [0, 2]].T), np.cov(expected.T), atol=0.2)
    assert np.isnan(X[:, 0]).all()


def test_a_frame_is_matched_by_name():
    mixture = random_mixture(0)
    X, _ = mixture.sample(5, rng=0)
    frame = pd.DataFrame(X, columns=mixture.columns).assign(note="a")
    assert_array_equal(mixture.logpdf(frame[["x2", "note", "x0", "x1"]]), mixture.logpdf(X))
    with pytest.warns(UserWarning, match="no column 'x1'"):
        assert_array_equal(mixture.logpdf(frame[["x0", "x2"]]), mixture.logpdf(X * [1, np.nan, 1]))
    with pytest.warns(UserWarning, match="no column 'x1'"):
        filled = mixture.impute(frame[["x2", "x0"]])
    assert_array_equal(filled, mixture.impute(X * [1, np.nan, 1])[:, [2, 0, 1]])


def test_it_is_an_immutable_value():
    means = np.array([0.0, 1.0])
    mixture = Mixture([0.5, 0.5], means, [1, 1])
    means[0] = 9
    assert mixture.means[0, 0] == 0
    assert pickle.loads(pickle.dumps(mixture)) == mixture
    with pytest.raises(ValueError, match="read-only"):
        mixture.weights[0] = 1
    with pytest.raises(AttributeError, match="immutable"):
        mixture.columns = ("a",)


def test_names_stay_text_in_a_notebook():
    html = Mixture([1], [0], [1], columns=["<b>x</b>"])._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert "<b>" not in html


@pytest.mark.parametrize(
    ("weights", "means", "covariances", "message"),
    [
        ([0.5, 0.6], [0, 1], [1, 1], "sum to 1"),
        ([1.5, -0.5], [0, 1], [1, 1], "negative"),
        ([1], [np.nan], [1], "means must be finite"),
        ([1], [[0, 0], [1, 1]], [np.eye(2)], "means must have shape"),
        ([1], [[0, 0]], [np.eye(3)], "covariances must have shape"),
        ([1], [[0, 0]], [[[1, 0.5], [0, 1]]], "component 0 is not symmetric"),
        ([0.5, 0.5], [0, 1], [1, 0], "component 1 is not positive definite"),
        ([1], [[0, 0]], [[[1, 2], [2, 1]]], "not positive definite"),
    ],
)
def test_invalid_parameters_are_named(weights, means, covariances, message):
    with pytest.raises(ValueError, match=message):
        Mixture(weights, means, covariances)
