"""Components that trace one shape are one group, and real groups stay apart."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from mixtura import GaussianMixture, Mixture, MixtureModel
from mixtura._fit.groups import _ridgeline, groups_of
from mixtura._rows import Block
from tests.support import agreement

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


def tilted_square(rng, n):
    return rng.random((n, 2)) @ [[5, 1], [2, 7]], np.zeros(n, int)


def two_arcs(rng, n):
    z, angle = rng.integers(2, size=n), rng.uniform(0, np.pi, n)
    arcs = (1 + z[:, None]) * np.c_[np.cos(angle), np.sin(angle)]
    return arcs + 0.1 * rng.normal(size=(n, 2)), z


def two_skewed_clouds(rng, n):
    z = rng.integers(2, size=n)
    return rng.gamma(2, 1, (n, 2)) + 12 * z[:, None], z


def three_that_overlap(rng, n):
    z = rng.integers(3, size=n)
    return rng.normal(size=(n, 3)) + 3 / 2**0.5 * np.eye(3)[z], z


def a_small_one_on_a_slope(rng, n):
    z = (rng.random(n) < 0.12).astype(int)
    return rng.normal(size=(n, 2)) + z[:, None] * [3.4, 0], z


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("draw", "K", "family"),
    [
        (tilted_square, 6, "full"),
        (two_arcs, 9, "full"),
        (two_skewed_clouds, 6, "full"),
        (three_that_overlap, 3, "full"),
        (a_small_one_on_a_slope, 2, "tied"),
    ],
)
def test_components_are_joined_into_the_groups_that_were_drawn(draw, K, family, seed):
    X, z = draw(np.random.default_rng(seed), 1500)
    mixture = GaussianMixture(K, covariance_type=family, random_state=seed).fit(X).mixture_
    groups = groups_of(mixture, Block(X))
    assert groups.max() == z.max()
    assert agreement(groups[mixture.predict(X)], z) > 0.85


def test_the_modes_lie_on_the_ridgeline():
    mu, Sigma = np.array([[0.0, 0], [3, 2]]), np.array([[[2, 1], [1, 1]], [[0.5, 0], [0, 3]]])
    ridge = _ridgeline(mu, Sigma)

    def density(x):
        return sum(multivariate_normal(m, S).pdf(x) for m, S in zip(mu, Sigma, strict=True))

    assert_allclose(ridge[[0, -1]], mu, atol=1e-12)
    for start in mu:
        mode = minimize(lambda x: -np.log(density(x)), start).x
        assert np.linalg.norm(ridge - mode, axis=1).min() < 0.15


def test_known_classes_and_classes_that_differ_in_their_answers_stay_apart():
    arguments = [0.5, 0.5], [0, 1], [1, 1]
    X = Mixture(*arguments).sample(500, 0)[0]
    assert groups_of(Mixture(*arguments), Block(X)).tolist() == [0, 0]
    assert groups_of(Mixture(*arguments, classes=["a", "b"]), Block(X)).tolist() == [0, 1]

    rng = np.random.default_rng(0)
    z = rng.integers(2, size=600)
    answers = rng.random((600, 5)) < np.where(z, 0.85, 0.15)[:, None]
    table = np.column_stack([rng.normal(z), answers])
    assert MixtureModel(range(1, 4), random_state=0).fit(table).n_clusters_ == 2


@pytest.fixture(scope="module")
def arcs():
    X, z = two_arcs(np.random.default_rng(5), 1200)
    X = pd.DataFrame(X, columns=["x", "y"])
    return MixtureModel(covariance_types="VVV", random_state=0).fit(X), X, z


def test_the_model_speaks_of_groups_and_its_mixture_of_components(arcs):
    model, X, z = arcs
    assert model.n_clusters_ == 2 < model.mixture_.n_components
    assert agreement(model.predict(X), z) > 0.99
    summed = model.mixture_.responsibilities(X) @ np.eye(2)[model.cluster_of_component_]
    assert_allclose(model.predict_proba(X), summed)
    drawn, groups = model.sample(500)
    assert (model.predict(pd.DataFrame(drawn, columns=X.columns)) == groups).mean() > 0.99


def test_an_empty_row_has_no_group_and_lazy_rows_get_the_same_groups(arcs):
    dask = pytest.importorskip("dask.array")
    model, X, _ = arcs
    rows = np.vstack([X[:50], [np.nan, np.nan]])
    assert model.predict(rows)[-1] == -1
    assert_array_equal(model.predict(dask.from_array(rows, (20, 2))).compute(), model.predict(rows))


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"n_components": 4}, 4), ({"n_components": range(3, 7)}, 3)],
)
def test_there_are_no_fewer_groups_than_were_asked_for(options, expected):
    X, _ = tilted_square(np.random.default_rng(0), 1000)
    model = MixtureModel(types="gaussian", covariance_types="VVV", random_state=0, **options)
    assert model.fit(X).n_clusters_ == expected


def test_with_a_plain_structure_each_component_is_a_group():
    X, _ = tilted_square(np.random.default_rng(0), 1000)
    model = MixtureModel(range(1, 6), "gaussian", "VVV", structure="plain", random_state=0).fit(X)
    assert model.n_clusters_ == model.mixture_.n_components > 1


def test_joined_groups_are_numbered_from_the_largest():
    rng = np.random.default_rng(0)
    X = np.vstack([tilted_square(rng, 1000)[0], rng.normal(50, 1, (700, 2))])
    model = MixtureModel(types="gaussian", random_state=0).fit(X)
    assert model.weights_.argmax() == 0
    assert model.cluster_of_component_[0] == 1
    assert np.bincount(model.predict(X)).tolist() == [1000, 700]


@pytest.mark.parametrize("seed", range(4))
def test_the_zeros_among_roots_of_small_counts_are_no_group(seed):
    rng = np.random.default_rng(seed)
    z = rng.integers(2, size=1_200)
    X = np.sqrt(rng.poisson(2.2 + 6 * z[:, None], (len(z), 4)))
    model = MixtureModel(random_state=0).fit(X)
    assert model.n_clusters_ == 2
    assert agreement(model.predict(X), z) > 0.97
