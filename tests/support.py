"""Data that many tests use."""

from pathlib import Path

import numpy as np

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
