import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import jaccard_score

from mixtura import GaussianMixture, stability
from mixtura._inference.stability import best_jaccard
from tests.support import blobs


def stability_of(X, K, family="full", n_boot=30, **options):
    model = GaussianMixture(K, covariance_type=family, random_state=0).fit(X, **options)
    return stability(model, X, n_boot, 0, **options)


def test_the_index_is_that_of_the_most_similar_group():
    original, found, weights = np.random.default_rng(0).integers(4, size=(3, 50))
    expected = [
        max(jaccard_score(original == k, found == j, sample_weight=weights) for j in range(3))
        for k in range(3)
    ]
    assert_allclose(best_jaccard(original, found, weights, 3), expected)


@pytest.mark.parametrize("family", ["full", "EII"])
def test_real_groups_come_back_and_slices_of_one_cloud_do_not(family):
    real, slices = (stability_of(blobs(300, K=K)[0], 3, family) for K in (3, 1))
    assert real.jaccard.min() > 0.95
    assert not real.dissolved.any()
    assert slices.jaccard.min() < 0.7
    assert real.replicates.shape == (30, 3)


def test_a_group_that_is_cut_in_two_stands_out():
    X, z = blobs(400, K=3, spread=10)
    model = GaussianMixture(4, random_state=0).fit(X)
    homes = [np.bincount(z[model.predict(X) == k]).argmax() for k in range(4)]
    is_whole, jaccard = np.bincount(homes)[homes] == 1, stability(model, X, 30, 0).jaccard
    assert jaccard[is_whole].min() > jaccard[~is_whole].min() + 0.3


def test_weights_gaps_and_labels_go_with_their_rows():
    X, z = blobs(240)
    X[::7, 0] = np.nan
    for weights in np.arange(240) % 3, np.linspace(0.1, 1, 240):
        assert stability_of(X, 3, n_boot=6, sample_weight=weights).jaccard.min() > 0.95
    cloud = blobs(240, K=1)[0]
    assert_array_equal(stability_of(cloud, 3, n_boot=6, labels=z).jaccard, 1)


def test_a_seed_gives_one_result_on_any_number_of_threads(monkeypatch):
    found = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(stability_of(blobs(200, K=1)[0], 2, n_boot=8).replicates)
    assert_array_equal(*found)
