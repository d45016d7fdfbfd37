"""Mixtures to draw, and ways to read a figure back."""

import numpy as np
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgb
from scipy.stats import multivariate_normal

from mixtura import Mixture


def circle(K, **options):
    """K overlapping components on a circle."""
    angles = 2 * np.pi * np.arange(K) / K
    means = 0.45 * K * np.column_stack([np.cos(angles), np.sin(angles)])
    return Mixture(np.full(K, 1 / K), means, [[[0.7, 0.2], [0.2, 0.5]]] * K, **options)


def scipy_responsibilities(mixture, X):
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    joint = np.column_stack([w * multivariate_normal(m, c).pdf(X) for w, m, c in parts])
    return joint / joint.sum(axis=1, keepdims=True)


def points(ax):
    (found,) = (item for item in ax.collections if isinstance(item, PathCollection))
    return found


def places(ax):
    return np.asarray(points(ax).get_offsets())


def lines(ax):
    """The ellipses or the curves, one for each component."""
    (found,) = (item for item in ax.collections if isinstance(item, LineCollection))
    return found


def key_colours(holder):
    legend = holder.legends[0] if hasattr(holder, "legends") else holder.get_legend()
    return np.array([to_rgb(handle.get_color()) for handle in legend.legend_handles])
