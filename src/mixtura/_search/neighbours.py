"""Starts for components that lie along different planes, which k-means would cut across.

In many columns, the rows that point most nearly the same way as a row are from its own plane. So
the clusters are the pieces of the graph of such neighbours (Heckel and Bölcskei 2015). Each row is
joined to a few of some landmark rows (Chen and Cai 2011), which keeps the cost linear.
"""

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import slices
from mixtura._data.sample import Sample
from mixtura._search import wide
from mixtura._threads import parallel_map


def graph_coordinates(sample: Sample, K: int) -> Floats:
    """(K, n): the leading eigenvectors of the graph of one table, the strongest first."""
    from scipy.sparse import csr_array  # It is slow to load.

    nearest, m = _nearest_landmarks(sample, K)
    n, r = nearest.shape
    degrees = np.bincount(nearest.ravel(), minlength=m)[nearest.ravel()]
    Z = csr_array((1 / np.sqrt(r * degrees), nearest.ravel(), np.arange(n + 1) * r), (n, m))
    G = Z.T @ Z
    axes = np.random.default_rng(0).standard_normal((m, min(2 * K + 4, m)))
    for _ in range(wide.GRAPH_ROUNDS):
        for _ in range(wide.GRAPH_STEPS):
            axes = G @ axes
        axes = np.linalg.qr(axes)[0]
    return (Z @ (axes @ np.linalg.eigh(axes.T @ (G @ axes))[1][:, : -K - 1 : -1])).T


def on_sphere(coordinates: Floats) -> Floats:
    """So that the rows of each piece of the graph meet in one point (Ng et al. 2002)."""
    return coordinates / (np.linalg.norm(coordinates, axis=0) + 1e-300)


def _nearest_landmarks(sample: Sample, K: int) -> tuple[Integers, int]:
    """(n, r) places among the landmarks, and the number of those."""
    X, resolution = sample.rows.X[0], sample.resolution
    Y = np.subtract(X, resolution.centre[0].astype(X.dtype))
    Y /= resolution.scale[0].astype(X.dtype)
    Y = np.nan_to_num(Y.clip(-wide.FARTHEST_CELL, wide.FARTHEST_CELL, out=Y), copy=False)
    Y = Y.astype(np.float32, copy=False)
    m = min(max(wide.LANDMARKS_PER_COMPONENT * K, wide.FEWEST_LANDMARKS), len(Y))
    landmarks = Y[np.linspace(0, len(Y) - 1, m).astype(int)]
    landmarks /= np.linalg.norm(landmarks, axis=1, keepdims=True) + 1e-30

    def of_rows(rows: slice) -> Integers:
        cosines, found = Y[rows] @ landmarks.T, []
        for _ in range(min(wide.N_NEAREST, m)):
            found.append(cosines.argmax(axis=1))
            cosines[np.arange(len(cosines)), found[-1]] = -np.inf
        return np.column_stack(found)

    return np.concatenate([*parallel_map(of_rows, slices(len(Y), 512))]), m
