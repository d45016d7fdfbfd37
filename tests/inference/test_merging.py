import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr

from mixtura import GaussianMixture, Mixture, Noise, merge_components
from tests.support import agreement, blobs, reference, reference_rows


def test_a_cross_and_a_skewed_cluster_are_two_clusters():
    bars = [np.diag([9, 0.2]), np.diag([0.2, 9]), np.eye(2), 3 * np.eye(2)]
    mixture = Mixture([0.25] * 4, [[0, 0], [0, 0], [20, 0], [22, 0]], bars)
    X, z = mixture.sample(1000, rng=0)
    levels = merge_components(mixture, X)
    assert [level.n_clusters for level in levels] == [4, 3, 2, 1]
    assert levels.suggested_n_clusters == 2
    assert agreement(levels.at(2).predict(X), z // 2) == 1
    for level in levels:
        assert_allclose(level.entropy, entr(level.responsibilities(X)).sum(), atol=1e-9)


def test_separated_components_stay_apart():
    X, _ = blobs(K=4)
    mixture = GaussianMixture(4, random_state=0).fit(X).mixture_
    assert merge_components(mixture, X).suggested_n_clusters == 4


def test_noise_is_never_merged():
    mixture = Mixture([0.5, 0.4], [0, 1], [1, 1], noise=Noise(0.1, -50, 50))
    levels = merge_components(mixture, mixture.sample(300, rng=0)[0])
    assert levels.at(1).predict([0.5, 40]).tolist() == [0, -1]


@pytest.mark.usefixtures("shared")
def test_levels_match_mclust():
    case = reference("extras")["merge"]
    mixture = Mixture(case["weights"], case["means"], case["covariances"])
    levels = merge_components(mixture, reference_rows(case["data"], case["d"]))
    for level, expected in zip(levels, case["levels"], strict=True):
        assert level.cluster_of_component.tolist() == expected["cluster_of_component"]
        assert level.entropy == pytest.approx(expected["entropy"], rel=1e-4, abs=1e-9)
