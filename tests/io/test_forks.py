"""A forked worker gets an answer at once."""

import multiprocessing
import os

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from mixtura import read_table
from tests.io.files import NAMES, X

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
inherited = {}


def matrix(path):
    return read_table(path).X


def first_cells():
    return next(inherited["table"].cells())


def in_fork(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout=20)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_reading_again_in_a_fork_is_refused(tmp_path, monkeypatch, suffix):
    getattr(pl.DataFrame(X, NAMES), f"write_{suffix}")(path := tmp_path / f"a.{suffix}")
    monkeypatch.setitem(inherited, "table", read_table(path))
    for job in ([matrix, path], [matrix, tmp_path], [first_cells]):
        with pytest.raises(RuntimeError, match=r"forked.*spawn"):
            in_fork(*job)


def test_an_array_is_read_in_a_fork(tmp_path, read):
    read(["a", "1.5"])
    np.save(path := tmp_path / "a.npy", X)
    assert_array_equal(in_fork(matrix, path), X)
