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
