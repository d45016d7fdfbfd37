import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixtura._parts.linear import Indicators


@pytest.mark.parametrize("L", [10, 200], ids=["few levels", "many levels"])
@pytest.mark.parametrize("n_tables", [1, 3])
def test_levels_are_looked_up_and_counted(L, n_tables):
    rng = np.random.default_rng(L)
    places = rng.integers(L // 2, size=(n_tables, 2, 50)) + np.c_[[0, L // 2]]
    places[rng.random(places.shape) < 0.2] = L
    cells, held = Indicators.of(places, L), np.eye(L + 1)[places].sum(axis=1)[..., :L]
    values, gamma = rng.normal(size=(3, 4, L)), rng.random((3, 4, 50))
    N = gamma.sum(axis=2)
    assert_allclose(cells.looked_up(values), values @ held.mT)
    assert_allclose(cells.shares(gamma, N, L), gamma @ held / N[..., None])
