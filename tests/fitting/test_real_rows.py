"""Missing values, labels, noise and weights, alone and together."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mixtura
from mixtura import GaussianMixture, GaussianMixtureSearch, Mixture, Noise, em_steps
from mixtura._covariance.families import MCLUST_NAMES
from tests import textbook
from tests.support import agreement, blobs

FEATURES = ["gaps", "labels", "noise", "weights"]
COMBINATIONS = [set(c) for size in range(5) for c in itertools.combinations(FEATURES, size)]


def messy(features, seed, n=70, d=3, K=2, spread=3.0):
    """Rows, their z, and the arguments of `fit`."""
    (X, z), rng = blobs(n, d, K, spread, seed), np.random.default_rng(seed)
    arguments = {"sample_weight": None, "labels": None}
    if "gaps" in features:
        X[rng.random(X.shape) < 0.15] = np.nan
        X[0] = np.nan
    if "labels" in features:
        arguments["labels"] = np.where(rng.random(n) < 0.2, z, -1)
    if "weights" in features:
        arguments["sample_weight"] = rng.uniform(0.3, 3, n) * (rng.random(n) > 0.1)
    return X, z, arguments


@pytest.mark.parametrize("family", list(textbook.M_STEPS))
@pytest.mark.parametrize("features", COMBINATIONS, ids=lambda c: "+".join(sorted(c)) or "plain")
@settings(max_examples=3)
@given(seed=st.integers(0, 2**31), d=st.integers(2, 4))
def test_em_follows_the_formulas_and_never_goes_down(features, family, seed, d):
    X, z, arguments = messy(features, seed, d=d)
    w, labels = arguments.values()
    is_empty = np.isnan(X).all(axis=1) & (True if labels is None else labels < 0)
    w = np.where(is_empty, 0, 1.0 if w is None else w)
    if "weights" in features:
        w *= (~is_empty).sum() / w.sum()  # As sampling weights are scaled.
    counted = X[w > 0]
    box = np.nanmin(counted, axis=0), np.nanmax(counted, axis=0)
    noise = Noise(0.1, *box) if "noise" in features else None
    weights = np.array([0.4, 0.6]) * (0.9 if noise else 1)
    means = np.array([np.nanmean(X[z == k], axis=0) + 0.3 for k in range(2)])
    covariances = np.array([2 * np.eye(d)] * 2)
    expected = weights, means, covariances, noise and (0.1, box[1] - box[0])

    start, history = Mixture(weights, means, covariances, noise=noise), []
    for step in em_steps(X, start, covariance_type=family, max_iter=3, **arguments):
        assert_allclose(step.mixture.weights, expected[0], rtol=1e-9)
        assert_allclose(step.mixture.means, expected[1], atol=1e-9)
        assert_allclose(step.mixture.covariances, expected[2], atol=1e-9)
        assert_allclose(step.log_likelihood, textbook.e_step(X, expected, w, labels)[1], rtol=1e-10)
        history.append(step.log_likelihood)
        expected = textbook.em_step(X, expected, family, w, labels)
    assert len(history) == 4
    assert (np.diff(history) > -1e-9).all()


@pytest.mark.parametrize("family", MCLUST_NAMES)
def test_every_family_takes_all_four_at_once(family):
    X, z, arguments = messy(FEATURES, 1, n=400, K=3, spread=7)
    model = GaussianMixture(3, covariance_type=family, noise=True, random_state=0)
    model.set_params(weight_type="frequency").fit(X, **arguments)
    box = model.mixture_.noise
    noise = box.weight, np.subtract(box.high, box.low)
    parameters = model.weights_, model.means_, model.covariances_, noise
    assert_allclose(model.log_likelihood_, textbook.e_step(X, parameters, *arguments.values())[1])
    assert (np.diff(model.lower_bounds_) > -1e-9).all()
    assert (model.predict(X) == z).mean() > 0.95


def test_search_takes_all_four_at_once():
    X, z, arguments = messy(FEATURES, 2, n=400, K=3, spread=7)
    X[-20:] = np.random.default_rng(0).uniform(-20, 30, (20, 3))
    arguments["labels"][-20:] = -1
    arguments["sample_weight"] /= arguments["sample_weight"][arguments["sample_weight"] > 0].mean()
    search = GaussianMixtureSearch(range(1, 6), ["EEE", "VVI", "VVV"], random_state=0, noise=True)
    found = search.fit(X, **arguments).predict(X)
    assert search.best_params_["n_components"] == 3
    assert (found[:-20] == z[:-20]).mean() > 0.95
    assert (found[-20:] == -1).mean() > 0.8


@pytest.mark.parametrize("features", [[], ["gaps", "labels"]])
def test_whole_weights_are_repeats_and_zero_is_no_row(features):
    X, _, arguments = messy(features, 3, n=200, K=3)
    counts, labels = np.random.default_rng(0).integers(0, 4, len(X)), arguments["labels"]
    X[counts == 0] *= 1e6
    weighted = GaussianMixture(3, noise=True, random_state=0)
    weighted.fit(X, sample_weight=counts, labels=labels)
    rows, names = X.repeat(counts, axis=0), None if labels is None else labels.repeat(counts)
    repeated = GaussianMixture(3, noise=True, random_state=0).fit(rows, labels=names)
    assert_allclose(weighted.means_, repeated.means_, atol=1e-6)
    assert weighted.mixture_.noise.low == repeated.mixture_.noise.low
    assert_allclose(weighted.bic(X, counts), repeated.bic(rows))


def test_an_empty_row_gets_the_prior_and_an_empty_column_is_named():
    X, _ = blobs(d=2)
    model = GaussianMixture(3, random_state=0).fit(X)
    assert_allclose(model.predict_proba([[np.nan, np.nan]])[0], model.weights_)
    with pytest.raises(ValueError, match="Nothing is observed in column 'b'"):
        model.fit(pd.DataFrame({"a": X[:, 0], "b": np.nan}))


def test_nulls_in_data_frames_are_gaps():
    X, _, _ = messy(["gaps"], 4, n=200, d=2, spread=6)
    expected = GaussianMixture(2, random_state=0).fit(X).means_
    frames = pd.DataFrame(X).astype("Float64"), pl.DataFrame(X, orient="row").fill_nan(None)
    for frame in frames:
        assert_allclose(GaussianMixture(2, random_state=0).fit(frame).means_, expected)


def test_all_rows_labelled_is_discriminant_analysis():
    X, z = blobs(spread=1)
    model = GaussianMixture(3).fit(X, labels=z)
    for k in range(3):
        assert_allclose(model.means_[k], X[z == k].mean(axis=0))
        assert_allclose(model.covariances_[k], np.cov(X[z == k].T, ddof=0))


def test_class_names_come_back_and_a_new_class_is_found(tmp_path):
    X, z = blobs()
    names = [{0: "wren", 1: "crow"}.get(k) if i % 10 == 0 else None for i, k in enumerate(z)]
    model = GaussianMixture(3, random_state=0).fit(X, labels=names)
    assert model.classes_.tolist() == ["crow", "wren", None]
    assert_array_equal(model.predict(X), np.array([1, 0, 2])[z])
    model.mixture_.save(tmp_path / "model.json")
    assert mixtura.load(tmp_path / "model.json").classes == ("crow", "wren", None)


def test_noise_keeps_stray_rows_from_stretching_the_gaussians():
    X, z = blobs(d=2, K=2)
    stray = np.random.default_rng(0).uniform(-30, 30, (60, 2))
    model = GaussianMixture(2, noise=True, random_state=0).fit(np.vstack([X, stray]))
    assert model.covariances_.max() < 2
    assert model.noise_weight_ == pytest.approx(60 / 660, abs=0.02)
    assert model.weights_.sum() + model.noise_weight_ == pytest.approx(1)
    assert model.predict_proba(X).shape == (600, 3)
    assert agreement(model.predict(X), z) > 0.98
    assert (model.predict(stray) == -1).mean() > 0.85


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [0, 1]}, "one label for each of the 50 rows"),
        ({"labels": [2] * 50}, "out of range"),
        ({"labels": [-2] * 50}, "out of range"),
        ({"labels": [0.5] * 50}, "out of range"),
        ({"sample_weight": [1, 2]}, "one weight for each of the 50 rows"),
        ({"sample_weight": [-1] * 50}, "negative"),
        ({"sample_weight": [np.nan] * 50}, "missing"),
        ({"sample_weight": [0] * 50}, "weight is zero"),
    ],
)
def test_bad_labels_and_weights_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(2).fit(blobs(50)[0], **arguments)
