"""The estimators as replacements for scikit-learn's."""

import copy
import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as peer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mixtura
from mixtura import BayesianGaussianMixture, GaussianMixture, GaussianMixtureSearch
from tests.support import ROOT, agreement, blobs

TYPES = ["full", "tied", "diag", "spherical"]
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::mixtura.DegenerateFitWarning"
)


def assert_same(ours, theirs, X, tolerance):
    attributes = [name for name in vars(theirs) if name.endswith("_") and name[0] != "_"]
    for name in attributes:
        mine, expected = getattr(ours, name), getattr(theirs, name)
        if name.startswith("lower_bound"):
            # Its tied bound has a spare axis, and its first, at a start of K rows, is not scaled.
            mine, expected = np.ravel(mine)[-2:], np.ravel(expected)[-2:]
        assert np.shape(mine) == np.shape(expected), name
        assert_allclose(mine, expected, tolerance, tolerance, err_msg=name)
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        if hasattr(theirs, method):
            assert_allclose(
                getattr(ours, method)(X), getattr(theirs, method)(X), 0, 1e3 * tolerance
            )


@pytest.mark.parametrize("stop", [{"max_iter": 5, "tol": 0}, {"max_iter": 100, "tol": 1e-3}])
@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("kind", TYPES)
def test_textbook_em_gives_the_same_numbers(kind, init, stop):
    X, _ = blobs(spread=2)
    options = {"covariance_type": kind, "init_params": init, "reg_covar": 1e-6, **stop}
    ours = GaussianMixture(3, algorithm="em", random_state=1, n_init=2, **options).fit(X)
    theirs = peer.GaussianMixture(3, random_state=1, n_init=2, **options).fit(X)
    assert_same(ours, theirs, X, 1e-8)


@pytest.mark.parametrize("kind", TYPES)
def test_a_given_start_and_warm_starts_give_the_same_numbers(kind):
    X, _ = blobs(spread=2)
    start = peer.GaussianMixture(3, covariance_type=kind, max_iter=1, random_state=0).fit(X)
    options = {
        "covariance_type": kind,
        "weights_init": start.weights_,
        "means_init": start.means_,
        "precisions_init": start.precisions_,
        "reg_covar": 0,
        "max_iter": 3,
        "tol": 0,
        "warm_start": True,
    }
    ours, theirs = GaussianMixture(3, algorithm="em", **options), peer.GaussianMixture(3, **options)
    for _ in range(2):
        assert_same(ours.fit(X), theirs.fit(X), X, 1e-8)


@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random"])
@pytest.mark.parametrize("kind", TYPES)
def test_variational_bayes_gives_the_same_numbers(kind, init, prior):
    X, _ = blobs(spread=2)
    options = {
        "covariance_type": kind,
        "weight_concentration_prior_type": prior,
        "init_params": init,
        "reg_covar": 1e-6,
        "max_iter": 12,
        "tol": 0,
        "random_state": 0,
    }
    ours = BayesianGaussianMixture(4, algorithm="em", **options).fit(X)
    assert_same(ours, peer.BayesianGaussianMixture(n_components=4, **options).fit(X), X, 1e-6)


@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
@parametrize_with_checks([GaussianMixture(), GaussianMixture(2), BayesianGaussianMixture(2)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_tests_that_scikit_learn_ships():
    """Those that fail are the differences that docs/scikit-learn.md lists."""
    flags = "-p tests.estimators.substitute -p no:cacheprovider --verbosity=-1 -rf --tb=no"
    command = [sys.executable, "-m", "pytest", *flags.split(), "-c", os.devnull]
    output = subprocess.run(
        [*command, "--pyargs", "sklearn.mixture"], cwd=ROOT, capture_output=True, text=True
    ).stdout
    failed = set(re.findall(r"^FAILED \S*::(\w+)", output, re.MULTILINE))
    listed = re.findall(r"test_\w+", (ROOT / "docs" / "scikit-learn.md").read_text("utf-8"))
    assert failed <= set(listed)
    assert int(re.search(r"(\d+) passed", output)[1]) > 50


def test_pipelines_and_grid_search():
    X, z = blobs()
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
    grid = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2, 3]}, cv=3).fit(X)
    assert agreement(grid.predict(X), z) == 1


@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("kind", [GaussianMixture, BayesianGaussianMixture, GaussianMixtureSearch])
def test_frames_keep_their_names_through_pickling(kind, library):
    X, _ = blobs(200, d=2)
    frame = library.DataFrame({"height": X[:, 0], "weight": X[:, 1]})
    model = kind(3, random_state=0).fit(frame)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.feature_names_in_.tolist() == list(copy.mixture_.columns) == ["height", "weight"]
    assert_array_equal(copy.predict_proba(frame), model.predict_proba(frame))
    with pytest.raises(ValueError, match="same order"):
        copy.predict(frame[["weight", "height"]])


def test_too_few_iterations_are_reported():
    with pytest.warns(ConvergenceWarning):
        model = GaussianMixture(3, max_iter=2, random_state=0).fit(blobs(spread=1)[0])
    assert (model.n_iter_, model.converged_) == (2, False)


@pytest.mark.parametrize("family", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("name", ["GaussianMixture", "BayesianGaussianMixture"])
def test_attributes_that_are_set_or_edited_take_effect(name, family):
    X, options = blobs(200)[0], {"n_components": 3, "covariance_type": family}
    theirs = getattr(peer, name)(**options, random_state=0).fit(X)
    restored = getattr(mixtura, name)(**options)
    vars(restored).update(
        {key: copy.deepcopy(value) for key, value in vars(theirs).items() if key.endswith("_")}
    )
    del restored.n_features_in_
    assert_allclose(restored.score_samples(X), theirs.score_samples(X))
    with pytest.raises(ValueError, match=r"2 features.* expecting 3"):
        restored.predict(X[:, :2])

    fitted = getattr(mixtura, name)(**options, random_state=0).fit(X)
    before = fitted.score_samples(X)
    fitted.means_ += 5
    assert_allclose(fitted.score_samples(X + 5), before)
