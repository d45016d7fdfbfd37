import os
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import GaussianMixture, _progress
from tests.sources import routes
from tests.sources.routes import assert_same_fit, clean, real
from tests.support import agreement, blobs

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def textbook(**options):
    return GaussianMixture(3, algorithm="em", max_iter=8, tol=0, random_state=0, **options)


def counted(X, chunks):
    """A Dask array, and a list that grows whenever one of its chunks is made."""
    made = []

    def make(chunk):
        made.append(len(chunk))
        return chunk

    return da.from_array(X, chunks=(chunks, -1)).map_blocks(make, meta=X[:0]), made


class TestWorkerProcesses:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
        # Without a dashboard, the scheduler would still take port 8787 for its health page.
        quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        with (
            distributed.LocalCluster(
                n_workers=2, threads_per_worker=1, scheduler_kwargs=quiet, **local
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            yield client

    @pytest.mark.parametrize("route", [routes.dask_array, routes.dask_frame])
    def test_uneven_and_empty_partitions(self, client, route):
        rows = real()
        X, roles = route(rows, None)
        found, expected = textbook(noise=True), textbook(noise=True)
        components = found.fit_predict(X, **roles)
        assert_array_equal(components.compute(), expected.fit_predict(rows.X, **rows.roles()))
        assert_same_fit(found, expected)

    def test_the_rows_stay_where_they_are(self, client):
        X = da.random.default_rng(0).normal(size=(400_000, 4), chunks=(50_000, 4))
        sent_before = sum(client.run(bytes_sent).values())
        textbook().fit(X)
        assert 0 < sum(client.run(bytes_sent).values()) - sent_before < X.nbytes / 10

    def test_weights_follow_their_rows_through_a_shuffle(self, client):
        x = np.random.default_rng(0).normal(size=4000)
        frame = pd.DataFrame({"x": x, "w": np.exp(x), "key": np.arange(4000) % 13})
        shuffled = dd.from_pandas(frame, 8).shuffle("key")[["x", "w"]]
        found = GaussianMixture().fit(shuffled, sample_weight="w")
        assert_allclose(found.means_, [[np.average(x, weights=np.exp(x))]], 1e-9)

    def test_a_worker_killed_in_mid_fit_changes_nothing(self, client):
        X, roles = routes.dask_array(real(), None)
        undisturbed, killed = textbook().fit(X, **roles), []

        def kill(task, done, total):
            if (task, done) == ("EM iterations", 3):
                held = client.has_what()
                victim = max(held, key=lambda w: sum("mixtura-block" in str(k) for k in held[w]))
                killed.append(client.run(os.getpid)[victim])
                os.kill(killed[0], signal.SIGKILL)

        with _progress.listening(kill):
            found = textbook().fit(X, **roles)
        assert killed[0] not in client.run(os.getpid).values()
        assert_same_fit(found, undisturbed, tolerance=0)
        assert_same_fit(found, textbook().fit(real().X, **real().roles()))


def bytes_sent(dask_worker):
    return dask_worker.transfer_outgoing_bytes_total


def test_predictions_are_lazy():
    model, (X, made) = textbook().fit(clean().X), counted(clean().X, 300)
    results = model.predict(X), model.predict_proba(X), model.score_samples(X)
    assert [result.shape for result in results] == [(900,), (900, 3), (900,)]
    assert not made
    assert_array_equal(results[0][:300].compute(), model.predict(clean().X[:300]))
    assert made == [300]


def test_partitions_are_not_made_again_for_each_iteration():
    X, made = counted(clean().X, 300)
    textbook().fit(X)
    assert sum(made) <= 2 * 900


def test_without_a_cluster_a_table_larger_than_memory_is_not_kept(monkeypatch):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 10_000)
    X, made = counted(clean().X, 300)
    assert_same_fit(textbook().fit(X), textbook().fit(clean().X))
    assert sum(made) > 8 * 900


def test_a_sorted_array_of_many_partitions():
    X, z = blobs(60_000, K=5)
    X, z = X[np.argsort(z)], np.sort(z)
    found = GaussianMixture(5, random_state=0).fit(da.from_array(X, chunks=(800, -1)))
    assert agreement(found.predict(X), z) > 0.99
    assert_same_fit(found, GaussianMixture(5, random_state=0).fit(X))


def test_chunks_of_unknown_length():
    X, weights = da.from_array(clean().X, chunks=(100, -1)), np.linspace(1, 2, 900)
    kept = clean().X[:, 0] > 1
    found = textbook().fit(X[X[:, 0] > 1], sample_weight=weights[kept])
    assert_same_fit(found, textbook().fit(clean().X[kept], sample_weight=weights[kept]))
    assert_array_equal(found.predict(X[X[:, 0] > 1]).compute(), found.predict(clean().X[kept]))


def test_a_parquet_folder_whose_partitions_dask_merges(tmp_path):
    routes.parquet_folder(real(), tmp_path)
    found = textbook().fit(dd.read_parquet(tmp_path)[["a"]])
    assert_same_fit(found, textbook().fit(real().X[:, :1]))


def test_component_indices_serve_a_model_with_class_names():
    rows = real()
    model, indices = textbook().fit(rows.X, labels=rows.labels), np.arange(900) % 4 - 1
    found = model.bic(da.from_array(rows.X, chunks=200), labels=indices)
    assert_allclose(found, model.bic(rows.X, labels=indices), 1e-12)


@pytest.mark.parametrize(
    ("X", "roles", "message"),
    [
        (da.ones(9), {}, "two dimensions"),
        (dd.from_dict({"a": [1.0, 2]}, 1)["a"], {}, "two dimensions"),
        (da.ones((0, 2)), {}, "no rows"),
        (da.full((9, 2), np.inf), {}, "infinity"),
        (dd.from_dict({"a": [1.0, 2], "b": ["x", "y"]}, 2), {}, "not numeric in column 'b'"),
        (dd.from_dict({"a": [1.0, 2]}, 2), {"sample_weight": "w"}, "no column 'w'"),
        (da.ones((9, 2)), {"sample_weight": np.ones(8)}, "each of the 9 rows, but has 8"),
        (da.ones((9, 2)), {"sample_weight": -da.ones(9)}, "negative"),
        (da.ones((9, 2)), {"labels": np.zeros((9, 1))}, "one value for each row"),
    ],
)
def test_bad_input_is_named(X, roles, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture().fit(X, **roles)


def test_a_device_is_refused():
    with pytest.raises(ValueError, match="leave device at None"):
        GaussianMixture(device="cpu").fit(da.ones((9, 2)))
