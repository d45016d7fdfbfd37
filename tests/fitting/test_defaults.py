"""The default fit: the best optimum, whatever the units, and honest about collapse."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as peer

from mixtura import DegenerateFitWarning, GaussianMixture, Mixture, em_steps
from mixtura._covariance.families import MCLUST_NAMES
from mixtura._fit.result import result_of
from tests.support import agreement, blobs, faithful

seeds = st.integers(0, 2**31)
# The others tie spheres or axes to the columns' units by their very definition.
SCALE_FREE = ["EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVV", "VVV"]


def fit(X, K, **options):
    return GaussianMixture(K, random_state=0, **options).fit(X)


@pytest.mark.filterwarnings("ignore::mixtura.DegenerateFitWarning")
@given(seeds, st.sampled_from(MCLUST_NAMES), st.sampled_from(["em", "auto"]))
def test_no_iteration_lowers_the_likelihood(seed, family, algorithm):
    X, _ = blobs(300, spread=1.5, seed=seed)
    model = fit(X, 3, covariance_type=family, algorithm=algorithm, means_init=X[:3])
    assert (np.diff(result_of(model).trace) > -1e-8).all()
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum())


@settings(max_examples=40)
@given(seeds, st.sampled_from(MCLUST_NAMES))
def test_units_and_row_order_change_no_assignment(seed, family):
    (X, _), rng = blobs(200, spread=2.5, seed=seed), np.random.default_rng(seed)
    units = 10 ** rng.uniform(-8, 8, 3 if family in SCALE_FREE else 1)
    order, changed = rng.permutation(len(X)), (X + rng.uniform(-1e3, 1e3, 3)) * units
    expected = fit(X, 3, covariance_type=family).predict(X)
    assert_array_equal(fit(changed[order], 3, covariance_type=family).predict(changed), expected)


def test_a_grid_of_clusters_is_found_where_one_start_fails():
    rng = np.random.default_rng(0)
    z = rng.choice(36, 3000, p=rng.dirichlet(np.full(36, 8)))
    X = 7 * np.column_stack(np.divmod(z, 6)) + rng.standard_normal((3000, 2))
    assert agreement(fit(X, 36).predict(X), z) > 0.99
    assert (
        agreement(fit(X, 36, algorithm="em", init_params="random_from_data").predict(X), z) < 0.95
    )


def test_a_rare_cluster_and_parallel_bars_are_found():
    bar = [[50, 49.5], [49.5, 50]]
    truth = Mixture([0.5, 0.49, 0.01], [[0, 0], [0, 8], [25, 0]], [bar, bar, 0.3 * np.eye(2)])
    X, z = truth.sample(1500, rng=0)
    assert agreement(fit(X, 3).predict(X), z) > 0.995


def test_large_data_is_searched_on_a_sample_and_finished_on_every_row():
    X, z = blobs(60_000, d=2, K=6, spread=3)
    X = X[np.argsort(z)]
    model = fit(X, 6)
    assert model.score(X) >= peer.GaussianMixture(6, random_state=0).fit(X).score(X)
    assert_allclose(model.predict_proba(X).mean(axis=0), model.weights_, atol=2e-4)
    assert (np.diff(model.weights_) <= 0).all()


@pytest.mark.parametrize("algorithm", ["em", "auto"])
def test_a_plateau_is_not_convergence(algorithm):
    X = (faithful() - faithful().mean(axis=0)) / faithful().std(axis=0)
    start = {"means_init": [[-1, 1], [1, -1]], "precisions_init": [np.eye(2)] * 2}
    model = fit(X, 2, weights_init=[0.5, 0.5], algorithm=algorithm, **start)
    best = peer.GaussianMixture(2, tol=1e-12, reg_covar=0, random_state=0).fit(X)
    assert model.score(X) == pytest.approx(best.score(X), abs=1e-7)


def test_a_warm_start_keeps_its_components_and_revives_the_dead():
    X, z = blobs(d=2, K=2, spread=10)
    model = fit(X, 2, warm_start=True)
    before = model.predict(X)
    assert_array_equal(model.fit(X + 1).predict(X + 1), before)
    assert agreement(model.fit(X + 200).predict(X + 200), z) == 1


def test_steps_begin_at_the_start_and_end_at_the_optimum():
    start = Mixture([0.5, 0.5], [[2, 80], [4, 60]], [np.diag([1, 100])] * 2)
    steps = list(em_steps(faithful(), start))
    assert steps[0].mixture == start
    assert [step.iteration for step in steps] == list(range(len(steps)))
    assert steps[-1].log_likelihood == pytest.approx(fit(faithful(), 2).log_likelihood_, abs=1e-4)


def test_a_large_offset_and_float32_lose_nothing():
    X = np.round(blobs(d=2)[0] * 64) / 64
    expected = fit(X, 3)
    for moved in (X + 1e9, (X + 1e4).astype(np.float32)):
        assert_allclose(fit(moved, 3).covariances_, expected.covariances_, atol=1e-4)


def test_a_narrow_cluster_keeps_its_width():
    X, z = Mixture([0.9, 0.1], [[0, 0], [4, 4]], [np.eye(2), 1e-8 * np.eye(2)]).sample(900, rng=0)
    model = fit(X, 2)
    assert_allclose(model.covariances_[1], np.cov(X[z == 1].T, ddof=0), rtol=1e-6)
    assert not model.degenerate_.any()


@pytest.mark.parametrize("family", ["full", "tied", "diag", "VEV"])
@pytest.mark.parametrize("extra", [lambda X: 0 * X[:, 0] + 0.1, lambda X: X.sum(axis=1)])
def test_a_redundant_column_is_no_components_fault(extra, family):
    X, z = blobs(d=2)
    X = np.column_stack([X, extra(X)])
    model = fit(X, 3, covariance_type=family)
    assert agreement(model.predict(X), z) > 0.99
    assert not model.degenerate_.any()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (lambda t: [0 * t - 20, 0 * t - 20], "60 rows that are identical in columns 'a' and 'b'"),
        (lambda t: [t - 20, 0 * t - 20], "constant.* in column 'b'"),
        (lambda t: [t - 20, 2 * t - 20], "collinear.* in columns 'a' and 'b'"),
        (lambda t: [[1e9], [-1e9]], "too few rows"),
    ],
)
def test_a_collapse_is_flagged_with_its_cause_and_spares_the_rest(rows, cause):
    X, z = blobs(d=2, K=2)
    odd = np.transpose(rows(np.random.default_rng(1).standard_normal(60)))
    frame = pd.DataFrame(np.vstack([X, odd]), columns=["a", "b"])
    with pytest.warns(DegenerateFitWarning, match=f"component 2 .*{cause}"):
        model = fit(frame, 3)
    assert model.degenerate_.tolist() == [False, False, True]
    assert agreement(model.predict(frame)[: len(X)], z) > 0.99


@pytest.mark.parametrize("family", MCLUST_NAMES)
@pytest.mark.parametrize("X", [np.ones((9, 2)), np.eye(3).repeat(9, 0), blobs(6, 12)[0]])
def test_too_little_data_gives_a_finite_fit(X, family, recwarn):
    model = fit(X, 4, covariance_type=family)
    assert np.isfinite(model.score_samples(X)).all()
    assert model.degenerate_.any() == any(w.category is DegenerateFitWarning for w in recwarn)
    assert not any(w.category is RuntimeWarning for w in recwarn)


@pytest.mark.parametrize(
    ("X", "K", "message"),
    [
        ([[0, 1], [1, np.inf]], 1, "infinity in column 1"),
        (np.empty((0, 2)), 1, "0 sample"),
        ([1, 2, 3], 1, "2D"),
        ([[0, 1], [1, 2]], 3, "3 components cannot be fitted to 2 rows"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), 1, "not numeric in column 'b'"),
        (np.zeros((3, 5000)), 1, "limit of 4,096.* GB"),
    ],
)
def test_bad_data_is_refused(X, K, message):
    with pytest.raises(ValueError, match=message):
        fit(X, K)
