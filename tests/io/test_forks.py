"""A forked worker reads files and makes tables, although Polars cannot run in it."""

import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_equal

import mixtura
from mixtura import GaussianMixture, read_table
from tests.io.files import NAMES, X
from tests.support import FAITHFUL, blobs

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
inherited = {}


def fitted_means(path):
    model = GaussianMixture(2, random_state=0).fit(path, labels="kind")
    return model.means_, model.feature_names_in_.tolist(), model.classes_.tolist()


def matrix(path):
    X = read_table(path).X
    return np.array(X), type(X)


def first_cells(path=None):
    return next((read_table(path) if path else inherited["table"]).cells())


def in_fork(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout=300)  # Time to compile.


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_fit_from_a_path_is_the_same_in_a_fork(tmp_path, monkeypatch, suffix):
    frame = pl.DataFrame(X, NAMES).with_columns(kind=pl.col("age").gt(40).cast(str))
    getattr(frame, f"write_{suffix}")(path := tmp_path / f"a.{suffix}")
    assert_equal(fitted_means(path), in_fork(fitted_means, path))
    monkeypatch.setitem(inherited, "table", read_table(path))
    with pytest.raises(RuntimeError, match=r"forked.*spawn"):
        in_fork(first_cells, path if suffix == "csv" else None)


def test_a_large_table_stays_on_disk_and_errors_come_back(tmp_path):
    large = np.random.default_rng(0).random((300_000, 4))
    pl.DataFrame(large).write_parquet(path := tmp_path / "a.parquet")
    assert_equal(in_fork(matrix, path), (large, np.memmap))
    with pytest.raises(FileNotFoundError, match="absent"):
        in_fork(matrix, tmp_path / "absent.csv")


@pytest.mark.parametrize("imported_first", ["mixtura, polars", "polars"])
def test_the_parent_may_have_used_polars_by_itself(imported_first):
    program = f"""
import multiprocessing, {imported_first}
def n_rows(path):
    import mixtura
    return len(mixtura.read_table(path).X)
polars.read_csv({str(FAITHFUL)!r}).sort("waiting")
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(n_rows, [{str(FAITHFUL)!r}]).get(60) == 272
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux names a process's threads")
def test_a_parent_that_only_imported_polars_leaves_it_usable():
    program = """
import multiprocessing, mixtura, polars
def mean():
    frame = polars.DataFrame({"a": [1.0, 3.0], "b": [2, 5]})
    return mixtura.GaussianMixture(1, covariance_type="diag").fit(frame).means_[0, 0]
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert abs(pool.apply_async(mean).get(120) - 2) < 1e-9
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.fixture
def study(monkeypatch):
    """A typed model and its rows, in a process where Polars has its threads."""
    rows, z = blobs(120, 2, 2)
    frame = pl.DataFrame({"a": rows[:, 0], "b": rows[:, 1], "kind": np.array(["u", "v"])[z]})
    model = mixtura.MixtureModel(2, covariance_types="EEI", tails="normal", random_state=0)
    monkeypatch.setitem(inherited, "model", model.fit(frame))
    monkeypatch.setitem(inherited, "frame", frame.sort("a"))


def tables():
    model, age = inherited["model"], np.random.default_rng(0).normal(size=120)
    rows = pd.DataFrame(inherited["frame"].to_dict(as_series=False))
    mixtura.plot_three_panels(model)
    return [
        mixtura.profiles_table(model),
        mixtura.models_table(GaussianMixture(1).fit(rows[["a", "b"]])),
        mixtura.relate_covariates(model, rows, age, n_boot=0).to_frame(),
        mixtura.relate_outcomes(model, rows, age, n_boot=0).to_frame(),
        mixtura.stability(model, rows, 2, 0, progress=False).to_frame(),
        model.mixture_.sample(100_000, 0)[0],
    ]


@pytest.mark.usefixtures("study")
def test_tables_are_the_same_in_a_fork():
    for own, forked in zip(tables(), in_fork(tables), strict=True):
        assert own.equals(forked)


def answers_to_polars_data():
    model, frame = inherited["model"], inherited["frame"]
    numbers, rows = frame[["a", "b"]], blobs(120, 2, 2)[0]
    plain = GaussianMixture(2, random_state=0).fit(rows)
    for call in (
        lambda: GaussianMixture(2).fit(numbers),
        lambda: GaussianMixture(2).fit(rows, labels=frame["kind"]),
        lambda: mixtura.MixtureModel(2).fit(frame),
        lambda: mixtura.MixtureClassifier().fit(numbers, frame["kind"]),
        lambda: mixtura.MixtureRegressor().fit(rows, numbers),
        lambda: mixtura.fit_many(plain, [numbers]),
        lambda: mixtura.relate_covariates(plain, rows, frame),
        lambda: mixtura.plot_pairs(plain, numbers),
        lambda: [*mixtura.em_steps(numbers, 2)],
        lambda: model.predict(frame),
        lambda: model.mixture_.impute(frame),
        lambda: plain.mixture_.logpdf(numbers),
    ):
        with pytest.raises(RuntimeError, match=r"forked.*spawn"):
            call()
    return GaussianMixture(1).fit(numbers.lazy()).means_[0]


@pytest.mark.usefixtures("study")
def test_a_polars_frame_is_refused_at_once_but_a_lazy_one_is_read():
    np.testing.assert_allclose(in_fork(answers_to_polars_data), blobs(120, 2, 2)[0].mean(axis=0))
