"""A forked worker reads files, although Polars cannot run in it."""

import multiprocessing
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_equal

from mixtura import GaussianMixture, read_table
from tests.io.files import NAMES, X
from tests.support import FAITHFUL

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


def test_the_parent_may_have_used_polars_by_itself():
    program = f"""
import multiprocessing, mixtura, polars
def n_rows(path): return len(mixtura.read_table(path).X)
polars.read_csv({str(FAITHFUL)!r}).sort("waiting")
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(n_rows, [{str(FAITHFUL)!r}]).get(60) == 272
"""
    subprocess.run([sys.executable, "-c", program], check=True)
