"""One table with everything that real rows have, and the ways of handing it to an estimator."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.support import blobs

COLUMNS = ["a", "b", "c"]
EDGES = [0, 0, 7, 8, 8, 350, 351, 900, 900]  # Uneven partitions, with empty ones at both ends.


class Rows(NamedTuple):
    X: np.ndarray
    weights: np.ndarray | None = None
    labels: np.ndarray | None = None

    def frame(self):
        columns = dict(zip(COLUMNS, self.X.T, strict=True)) | {"w": self.weights, "z": self.labels}
        present = {name: values.tolist() for name, values in columns.items() if values is not None}
        return pl.DataFrame(present).fill_nan(None)

    def roles(self):
        return {"sample_weight": self.weights, "labels": self.labels}

    def named_roles(self):
        names = {"sample_weight": "w", "labels": "z"}
        return {role: names[role] for role, values in self.roles().items() if values is not None}


@functools.cache
def clean():
    return Rows(blobs(900, spread=3.0)[0])


@functools.cache
def real():
    """Gaps, stray rows, weights of which some are zero, and a few class names."""
    (X, z), rng = blobs(900, spread=3.0), np.random.default_rng(1)
    X[::30] = rng.uniform(-15, 20, X[::30].shape)
    X[:, 1:][rng.random((900, 2)) < 0.15] = np.nan
    weights = rng.uniform(0.5, 2, 900) * (rng.random(900) > 0.1)
    known = (rng.random(900) < 0.1) & (np.arange(900) % 30 > 0)
    return Rows(X, weights, np.where(known, np.array(["p", "q", "r"], object)[z], None))


def cut(values):
    return [values[start:stop] for start, stop in itertools.pairwise(EDGES)]


def array(rows, folder):
    return rows.X, rows.roles()


def npy(rows, folder):
    np.save(folder / "rows.npy", rows.X)
    return folder / "rows.npy", rows.roles()


def memmap(rows, folder):
    np.save(folder / "rows.npy", np.asfortranarray(rows.X))
    return np.load(folder / "rows.npy", mmap_mode="r"), rows.roles()


def csv(rows, folder):
    rows.frame().write_csv(folder / "rows.csv")
    return str(folder / "rows.csv"), rows.named_roles()


def parquet(rows, folder):
    rows.frame().write_parquet(folder / "rows.parquet", row_group_size=128)
    return folder / "rows.parquet", rows.named_roles()


def parquet_folder(rows, folder):
    for i, part in enumerate(cut(rows.frame())):
        part.write_parquet(folder / f"part-{i}.parquet")
    return folder, rows.named_roles()


def lazy_frame(rows, folder):
    path, roles = parquet(rows, folder)
    return pl.scan_parquet(path), roles


def dask_array(rows, folder):
    """The weights are cut in other places than the rows, and the labels not at all."""
    da = pytest.importorskip("dask.array")
    weights = None if rows.weights is None else da.from_array(rows.weights, chunks=200)
    X = da.from_array(rows.X, chunks=(tuple(np.diff(EDGES).tolist()), 2))
    return X, {"sample_weight": weights, "labels": rows.labels}


def dask_frame(rows, folder):
    dd = pytest.importorskip("dask.dataframe")
    frame = rows.frame().to_pandas()
    return dd.from_map(lambda part: part, cut(frame), meta=frame[:0]), rows.named_roles()


def tensor(rows, folder):
    torch = pytest.importorskip("torch")
    weights = None if rows.weights is None else torch.tensor(rows.weights)
    return torch.tensor(rows.X), {"sample_weight": weights, "labels": rows.labels}


FILES = [npy, memmap, csv, parquet, parquet_folder, lazy_frame]
ROUTES = [*FILES, dask_array, dask_frame, tensor]


def assert_same_fit(found, expected, tolerance=1e-9):
    found, expected = (getattr(fit, "best_estimator_", fit) for fit in (found, expected))
    for name in ("weights_", "means_", "covariances_", "log_likelihood_"):
        assert_allclose(
            getattr(found, name), getattr(expected, name), tolerance, tolerance, err_msg=name
        )
    assert found.mixture_.classes == expected.mixture_.classes
