"""Each family's M step lies in the family, and nothing else in the family is likelier."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.optimize import minimize

from mixtura._model.families import FAMILIES, MCLUST_NAMES
from mixtura._model.stacks import expanded, in_form

K, D = 3, 3
COPIES = {"I": 0, "E": 1, "V": K}


def composed(name, free):
    """λ D A Dᵀ from unconstrained numbers, and how many of them it took."""
    parts, used = [], 0
    for letter, size in zip(name, (1, D - 1, D * (D - 1) // 2), strict=True):
        own = free[used : used + COPIES[letter] * size].reshape(-1, size)
        parts.append(np.broadcast_to(own if len(own) else np.zeros(size), (K, size)))
        used += own.size
    log_volumes, log_shapes, angles = parts
    skew = np.zeros((K, D, D))
    skew[:, *np.triu_indices(D, 1)] = angles
    axes = expm(skew - skew.mT)
    variances = np.exp(log_volumes + np.column_stack([log_shapes, -log_shapes.sum(axis=1)]))
    return axes * variances[:, None] @ axes.mT, used


@pytest.mark.parametrize("name", MCLUST_NAMES)
def test_the_m_step_agrees_with_a_general_optimiser(name):
    rng, family, counts = np.random.default_rng(0), FAMILIES[name], np.array([0.2, 0.3, 0.5])
    rows = rng.standard_normal((K, 30, D)) @ np.array([[2, 1, 0], [0, 1, 0.3], [0, 0, 0.5]])
    scatter = rows.mT @ rows / 30 * np.array([1, 2, 4])[:, None, None]

    def cost(covariances):
        traces = np.linalg.solve(covariances, scatter).trace(axis1=1, axis2=2)
        return counts @ (np.linalg.slogdet(covariances)[1] + traces)

    found = None
    for _ in range(5):
        found, _ = family.covariances(in_form(scatter, family.is_diagonal), counts, None, found)
    n_free = composed(name, np.zeros(100))[1]
    best = minimize(lambda free: cost(composed(name, free)[0]), 0.1 * rng.standard_normal(n_free))
    assert family.n_parameters(K, D) == n_free
    assert_allclose(expanded(found), composed(name, best.x)[0], rtol=1e-3, atol=1e-3)
