"""Data that many tests use."""

import json
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
FAITHFUL = ROOT / "examples" / "faithful.csv"


def faithful():
    return np.loadtxt(FAITHFUL, delimiter=",", skiprows=1)


def blobs(n=600, d=3, K=3, spread=6.0, seed=0):
    """Rows from K correlated Gaussians whose means are `spread` apart in every column, and z."""
    rng = np.random.default_rng(seed)
    means = spread * rng.permuted(np.tile(np.arange(K)[:, None], d), axis=0)
    factors = np.eye(d) + 0.3 * rng.standard_normal((K, d, d)) / np.sqrt(d)
    z = rng.integers(K, size=n)
    return means[z] + np.einsum("nij,nj->ni", factors[z], rng.standard_normal((n, d))), z


def agreement(found, truth):
    """The share of rows in the right group, under the best naming of the groups."""
    table = np.zeros((found.max() + 2, truth.max() + 1))
    np.add.at(table, (found, truth), 1)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(truth)


def reference(name):
    return json.loads((SHARED / "reference" / f"{name}.json").read_text())


def reference_rows(name, d):
    path = SHARED / "reference" / "data" / f"{name}.csv"
    return np.genfromtxt(path, delimiter=",", skip_header=1, usecols=range(d), ndmin=2)


def mixed_table(n=500):
    """A Polars frame of two clear groups with a column of every type, their z, and the types."""
    import polars as pl

    rng = np.random.default_rng(0)
    z = (rng.random(n) < 0.4).astype(int)
    height = rng.normal(160 + 25 * z, 5)
    height[::20] = np.nan
    columns = {
        "height": ("gaussian", height),
        "income": ("lognormal", rng.lognormal(7 + 2 * z, 0.6)),
        "spend": ("hurdle", rng.lognormal(3 + z) * (rng.random(n) < 0.4 + 0.4 * z)),
        "score": ("censored", rng.normal(6 + 3 * z, 2).clip(max=10)),
        "visits": ("count", rng.poisson(2 + 5 * z)),
        "rating": ("ordinal", 1 + rng.binomial(4, 0.3 + 0.4 * z)),
        "town": (
            "categorical",
            np.array(["<b>Ely", "=Hull", "$York$"])[rng.binomial(2, 0.2 + 0.5 * z)],
        ),
    }
    frame = pl.DataFrame({name: values for name, (_, values) in columns.items()}).fill_nan(None)
    return frame, z, {name: kind for name, (kind, _) in columns.items()}
