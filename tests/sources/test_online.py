import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import DegenerateFitWarning, GaussianMixture
from mixtura._covariance.families import MCLUST_NAMES
from tests.sources import routes
from tests.sources.routes import Rows, assert_same_fit, real
from tests.support import agreement, blobs


def streamed(model, X, n_batches, **roles):
    for rows in np.array_split(np.arange(len(X)), n_batches):
        model.partial_fit(X[rows], **{role: values[rows] for role, values in roles.items()})
    return model


@pytest.mark.parametrize(("seed", "spread"), [(0, 2.0), (1, 0.5), (2, 0.25)])
def test_one_pass_comes_within_a_hundredth_of_the_batch_fit(seed, spread):
    X = blobs(300_000, d=8, K=6, spread=spread, seed=seed)[0]
    online = streamed(GaussianMixture(6, random_state=seed), X, 60)
    assert GaussianMixture(6, random_state=seed).fit(X).score(X) - online.score(X) < 0.01


@pytest.mark.parametrize("family", MCLUST_NAMES)
def test_every_family_with_weights_labels_noise_and_gaps(family):
    rows = real()
    X, weights, labels = (np.concatenate([values] * 4) for values in rows)
    online = GaussianMixture(3, covariance_type=family, noise=True, random_state=0)
    streamed(online, X, 4, sample_weight=weights, labels=labels)
    batch = GaussianMixture(3, covariance_type=family, noise=True, random_state=0)
    batch.fit(rows.X, **rows.roles())
    assert online.mixture_.classes == ("p", "q", "r")
    assert online.log_likelihood_ == pytest.approx(batch.log_likelihood_, abs=0.05)


@pytest.mark.parametrize("edges", [[100, 400], [100, 101, 102, 250, 400]])
def test_the_first_n_of_all_rows_keep_the_fourth_power_of_their_share(edges):
    """Against a weighted mean and covariance, which is what one component must come to."""
    X = np.random.default_rng(0).normal(size=(400, 2)) + np.arange(400)[:, None] / 100
    first, *rest = np.split(X, edges[:-1])
    model = GaussianMixture().fit(first)
    for batch in rest:
        model.partial_fit(batch)
    edges = np.array([0, *edges])
    weights = np.repeat(np.diff(edges**4) / np.diff(edges), np.diff(edges))
    assert_allclose(model.means_[0], np.average(X, axis=0, weights=weights), 1e-12)
    assert_allclose(model.covariances_[0], np.cov(X.T, aweights=weights, bias=True), 1e-10)


def test_small_batches_do_not_undo_a_large_fit():
    X = blobs(20_500)[0]
    model = GaussianMixture(3, random_state=0).fit(X[:20_000])
    before = model.score(X)
    assert streamed(model, X[20_000:], 100).score(X) > before - 1e-3


@pytest.mark.filterwarnings("ignore::mixtura.DegenerateFitWarning")
def test_a_tiny_first_batch_does_not_decide_the_optimum():
    X, z = blobs(6000, K=6)
    model = streamed(GaussianMixture(6, random_state=0).partial_fit(X[:8]), X[8:], 50)
    assert agreement(model.predict(X), z) > 0.99
    assert not model.degenerate_.any()


def test_components_keep_their_numbers_while_their_sizes_change():
    rng, model = np.random.default_rng(0), GaussianMixture(2, random_state=0)
    for n_left, n_right in [(30, 10), (10, 70), (10, 200)]:
        model.partial_fit(rng.normal(np.repeat([0, 20], [n_left, n_right]))[:, None])
        assert_array_equal(model.predict([[0], [20]]), [0, 1])
    assert model.weights_[1] > 0.8


def test_no_rows_are_kept_once_the_stream_is_long():
    X = blobs(40_000)[0]
    model = streamed(GaussianMixture(3, random_state=0), X, 40)
    assert len(pickle.dumps(model)) < X.nbytes / 20
    copy = pickle.loads(pickle.dumps(model))
    assert_same_fit(copy.partial_fit(X[:99]), model.partial_fit(X[:99]), tolerance=0)


def test_forgetting_follows_a_drift():
    """A mean that moves v a batch is followed at a distance of v (1 − rate) / rate."""
    rng, lags = np.random.default_rng(0), {}
    for rate in (0, 0.5):
        model = GaussianMixture(2, forgetting_rate=rate, random_state=0)
        for t in range(60):
            model.partial_fit(rng.normal(np.repeat([0, 30], 2000) + 0.1 * t)[:, None])
        lags[rate] = [5.9, 35.9] - np.sort(model.means_[:, 0])
    assert_allclose(lags[0.5], 0.1, atol=0.04)
    assert (lags[0] > 1).all()


def test_a_rate_of_one_keeps_only_the_last_batch():
    first, last = np.split(blobs(400)[0], 2)
    model = GaussianMixture(forgetting_rate=1).partial_fit(first + 1e6).partial_fit(last)
    assert_allclose(model.covariances_[0], np.cov(last.T, bias=True), 1e-3)


@pytest.mark.parametrize("route", [routes.npy, routes.csv, routes.dask_frame, routes.tensor])
def test_a_batch_may_come_by_any_route(route, tmp_path):
    found, expected = (GaussianMixture(3, noise=True, random_state=0) for _ in range(2))
    for shift in (0, 0.1):
        rows, folder = Rows(real().X + shift, *real()[1:]), tmp_path / str(shift)
        folder.mkdir()
        X, roles = route(rows, folder)
        found.partial_fit(X, **roles)
        expected.partial_fit(rows.X, **rows.roles())
    assert_same_fit(found, expected)


def test_the_noise_box_grows_with_the_stream():
    X = blobs(3000)[0]
    model = GaussianMixture(3, noise=True, random_state=0).partial_fit(X)
    model.partial_fit([[100, np.nan, -100]])
    assert (model.mixture_.noise.high[0], model.mixture_.noise.low[2]) == (100, -100)
    assert model.mixture_.noise.low[1] == X[:, 1].min()


@pytest.mark.filterwarnings("ignore::mixtura.DegenerateFitWarning")
def test_the_floor_follows_a_finer_recording():
    rng = np.random.default_rng(0)
    model = GaussianMixture(forgetting_rate=1).partial_fit(rng.integers(9, size=(500, 1)))
    for _ in range(2):
        model.partial_fit(fine := rng.normal(0, 0.01, (500, 1)))
    assert_allclose(model.covariances_.item(), fine.var(), 1e-6)


def test_small_batches_do_not_hide_a_grid_and_a_collapse_is_reported_once():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(-20, 20, 900), rng.normal(size=900)])
    model = streamed(GaussianMixture(forgetting_rate=0.5).partial_fit(X[:800]), X[800:], 33)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        streamed(model, X[:90] * [0, 1], 30)
    assert [warning.category for warning in caught] == [DegenerateFitWarning]
    assert model.covariances_[0, 0, 0] == pytest.approx(1 / 12, rel=0.01)


def test_classes_names_those_that_the_first_batch_lacks():
    X, z = blobs(6000)
    names = np.array(["p", "q", "r"], object)[z]
    first = np.where(z[:2000] < 2, names[:2000], None)
    model = GaussianMixture(3, random_state=0)
    model.partial_fit(X[:2000], labels=first, classes=["r", "q", "p"])
    model.partial_fit(X[2000:4000], labels=names[2000:4000]).partial_fit(X[4000:])
    assert (model.classes_[model.predict(X)] == names).mean() > 0.99
    with pytest.raises(ValueError, match="'s' is not among the classes"):
        model.partial_fit(X[:1], labels=["s"])


@pytest.mark.parametrize(
    ("settings", "batch", "message"),
    [
        ({"n_components": 4}, {}, "cannot change between batches"),
        ({"covariance_type": "diag"}, {}, "cannot change between batches"),
        ({"forgetting_rate": 2}, {}, "forgetting_rate"),
        ({}, {"X": np.ones((2, 2))}, "expecting 3 features"),
        ({}, {"X": np.full((2, 3), np.inf)}, "infinity"),
        ({}, {"labels": [0, 3]}, "out of range"),
        ({}, {"labels": ["p", "q"]}, "as classes"),
        ({}, {"sample_weight": [0, 0]}, "weight is zero"),
    ],
)
def test_a_refused_batch_changes_nothing(settings, batch, message):
    X = blobs()[0]
    model, twin = (GaussianMixture(3, random_state=0).partial_fit(X) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).partial_fit(**{"X": X[:2]} | batch)
    model.set_params(**twin.get_params())
    assert_same_fit(model.partial_fit(X), twin.partial_fit(X), tolerance=0)
