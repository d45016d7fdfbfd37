"""scikit-learn's shapes, starts and messages.

Programs and scikit-learn's own tests match on parts of its messages, so those parts are kept.
"""

from typing import Any

import numpy as np
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.utils import check_array

from mixtura._arrays import Floats
from mixtura._covariance.compact import compact_shape
from mixtura._covariance.compact import covariances_from_factors as covariances_from_factors
from mixtura._covariance.compact import from_compact as from_compact
from mixtura._covariance.compact import to_compact as to_compact
from mixtura._covariance.forms import Dense, Matrices
from mixtura._engine.arrays import statistics_of
from mixtura._parts.model import Model, Statistics
from mixtura._rows import Block

NOT_CONVERGED = (
    "Best performing initialization did not converge. Try different init parameters, or increase "
    "max_iter, tol, or check for degenerate data."
)
COLLAPSED = (
    "Fitting the mixture model failed because some components have ill-defined empirical "
    "covariance (for instance caused by singleton or collapsed samples). Try to decrease the "
    "number of components, increase reg_covar, or scale the input data."
)
FROM_K_ROWS = ("k-means++", "random_from_data")
INITIALISERS = ("kmeans", "random", *FROM_K_ROWS)


def checked_array(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    array = check_array(
        values, dtype=np.float64, order="C", ensure_2d=False, allow_nd=True, copy=True
    )
    if array.shape != shape:
        raise ValueError(
            f"The parameter '{name}' should have the shape of {shape}, but got {array.shape}"
        )
    return array


def checked_weights(values: Any, K: int) -> Floats:
    weights = checked_array("weights", values, (K,))
    if weights.min() < 0 or weights.max() > 1:
        raise ValueError(
            "The parameter 'weights' should be in the range [0, 1], but got max value "
            f"{weights.max():.5f}, min value {weights.min():.5f}"
        )
    if abs(weights.sum() - 1) > 1e-6:
        raise ValueError(
            "The parameter 'weights' should be normalized, "
            f"but got sum(weights) = {weights.sum():.5f}"
        )
    return weights


def checked_positive(name: str, matrices: Matrices) -> Matrices:
    (A,), (bound,) = matrices, matrices.outer(np.sqrt(np.abs(matrices.diagonal)))
    symmetric = (np.abs(A - matrices.transposed().values) <= 1e-5 * bound).all()
    if not symmetric or not np.isfinite(matrices.whitener()[1]).all():
        full = isinstance(matrices, Dense) and A.shape[-1] > 1
        raise ValueError(
            f"'{name}' should be {'symmetric, positive-definite' if full else 'positive'}"
        )
    return matrices


def covariances_from_precisions(values: Any, covariance_type: str, K: int, d: int) -> Matrices:
    name = f"{covariance_type} precision"
    precisions = checked_array(name, values, compact_shape(covariance_type, K, d))
    return (
        checked_positive(name, from_compact(precisions, covariance_type, K, d)).whitener()[0].gram()
    )


def initial_responsibilities(
    method: str, X: Floats, weights: Floats | None, K: int, random_state: np.random.RandomState
) -> Floats:
    """Draws from the random state as scikit-learn does, so that a seed gives the same start."""
    if method == "random":
        odds = random_state.uniform(size=(len(X), K))
        return odds / odds.sum(axis=1, keepdims=True)
    responsibilities = np.zeros((len(X), K))
    if method == "kmeans":
        partition = KMeans(K, n_init=1, random_state=random_state).fit(X, sample_weight=weights)
        responsibilities[np.arange(len(X)), partition.labels_] = 1
    elif method == "k-means++":
        _, rows = kmeans_plusplus(X, K, sample_weight=weights, random_state=random_state)
        responsibilities[rows, np.arange(K)] = 1
    else:
        responsibilities[random_state.choice(len(X), size=K, replace=False), np.arange(K)] = 1
    return responsibilities


def initial_statistics(
    method: str, random_state: np.random.RandomState, tied: bool, stack: Block, model: Model
) -> Statistics:
    rows, K = stack.table(0), model.K
    responsibilities = initial_responsibilities(method, rows.X, rows.weights, K, random_state)
    if rows.labels is not None:
        known = rows.labels >= 0
        responsibilities[known] = np.eye(K)[rows.labels[known]]
    statistics = statistics_of(stack, model, (responsibilities.T * rows.row_weights)[None])
    return _with_tied_scatter(statistics, rows.X) if tied and method in FROM_K_ROWS else statistics


def _with_tied_scatter(statistics: Statistics, X: Floats) -> Statistics:
    """scikit-learn's shared covariance, which counts every row even if the start has just K."""
    (counts,), (moments,) = statistics
    means = moments.means[0]
    S = Dense(np.tile((X.T @ X - (counts * means.T) @ means) / counts.sum(), (1, len(means), 1, 1)))
    return statistics._replace(parts=(moments._replace(scatter=moments.scatter.like(S)),))
