"""Each family's M step lies in the family, and nothing else in the family is likelier."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.optimize import minimize

from mixtura._covariance.constraints import Constraints
from mixtura._covariance.families import FAMILIES, MCLUST_NAMES
from mixtura._covariance.forms import Dense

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

    found, S = None, family.form(D).like(Dense(scatter[None]))
    for _ in range(5):
        found = Constraints([family], np.zeros(1, int), 12).maximise(S, counts[None], None, found)
    n_free = composed(name, np.zeros(100))[1]
    best = minimize(lambda free: cost(composed(name, free)[0]), 0.1 * rng.standard_normal(n_free))
    assert family.n_parameters(K, D) == n_free
    assert_allclose(found.matrices.dense[0], composed(name, best.x)[0], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("flat", [False, True])
def test_a_batch_of_all_families_gives_what_each_gives_alone(flat):
    rng, families = np.random.default_rng(1), [FAMILIES[name] for name in MCLUST_NAMES]
    rows = rng.standard_normal((14, K, 2 if flat else 30, D)) * [1, 2, 3]
    S, counts, floor = rows.mT @ rows, rng.uniform(5, 50, (14, K)), np.full((14, 1, D), 1e-3)
    batch = Constraints(families, np.arange(14), 1).maximise(Dense(S), counts, floor, None)
    for b, family in enumerate(families):
        own = family.form(D).like(Dense(S[[b]])), counts[[b]], floor[[b]]
        alone = Constraints([family], np.zeros(1, int), 1).maximise(*own, None)
        assert_allclose(batch.matrices.dense[b], alone.matrices.dense[0], 1e-6, 1e-8)
        assert batch.n_raised[b].tolist() == alone.n_raised[0].tolist()
