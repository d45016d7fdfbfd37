import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import GaussianMixture, GaussianMixtureSearch, Mixture, SelectionWarning
from tests.support import agreement, blobs, faithful

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


def search(X, sizes=range(1, 6), families="all", **options):
    return GaussianMixtureSearch(sizes, families, random_state=0, **options).fit(X)


def test_it_finds_the_true_size_and_family():
    truth = Mixture([0.5, 0.3, 0.2], 7 * np.eye(3), np.eye(3) * np.c_[[0.5, 1, 3]][..., None])
    X, z = truth.sample(700, rng=0)
    found = search(X)
    assert found.best_params_ == {"n_components": 3, "covariance_type": "VII"}
    assert agreement(found.predict(X), z) > 0.99

    results = pd.DataFrame(found.results_)
    assert len(results) == 5 * 14
    assert_allclose(results.bic, -2 * results.log_likelihood + results.n_parameters * np.log(700))
    assert_allclose(results.icl, results.bic + 2 * results.entropy)
    assert results.bic[results.status == "ok"].min() == pytest.approx(found.bic(X))
    assert "VII" in found._repr_html_()


def test_icl_prefers_separated_groups():
    X, _ = Mixture([0.5, 0.5], [0, 2.6], [1, 1]).sample(3000, rng=0)
    sizes = [search(X, criterion=c).best_params_["n_components"] for c in ("bic", "icl")]
    assert sizes == [2, 1]


@pytest.mark.parametrize("step", [None, 0.5, 1])
@pytest.mark.parametrize(("n", "d"), [(80, 2), (400, 1), (400, 3)])
def test_one_gaussian_is_one_component_rounded_or_not(n, d, step):
    X, _ = blobs(n, d, K=1, seed=n + d)
    assert search(X if step is None else np.round(X / step)).best_params_["n_components"] == 1


def test_slivers_of_a_few_rows_do_not_win():
    tables = [(15, 2, 2), (30, 2, 65), (100, 1, 66), (200, 2, 62)]
    found = [search(blobs(n, d, K=1, seed=seed)[0], range(1, 10)) for n, d, seed in tables]
    assert [own.best_params_["n_components"] for own in found] == [1] * 4
    assert any("would have won" in note for own in found for note in own.notes_)


def test_small_groups_that_stand_apart_do_win():
    X, z = blobs(15, d=2, K=3, spread=10, seed=1)
    assert agreement(search(X, range(1, 10)).predict(X), z) == 1


def test_ratings_give_the_kinds_of_respondent():
    X, z = Mixture([0.5, 0.5], [[2, 4, 2], [4, 2, 4]], [0.5 * np.eye(3)] * 2).sample(500, rng=0)
    ratings = np.clip(np.round(X), 1, 5)
    found = search(ratings, families=["full", "diag"])
    assert found.best_params_["n_components"] == 2
    assert agreement(found.predict(ratings), z) > 0.97


@pytest.mark.filterwarnings("ignore::mixtura.DegenerateFitWarning")
def test_a_pile_of_rows_spares_the_real_clusters():
    X, z = blobs(400, d=2, K=2)
    found = search(np.vstack([X, np.full((70, 2), -9.0)]), families="full")
    assert found.best_params_["n_components"] <= 3
    assert agreement(found.predict(X), z) > 0.99


def test_the_edge_and_a_close_rival_are_reported():
    with pytest.warns(SelectionWarning, match="upper edge"):
        search(blobs(K=4)[0], range(1, 4), "full")
    with pytest.warns(SelectionWarning, match="close rival"):
        search(faithful(), [2], ["VVE", "VVV"])


def test_cells_that_cannot_be_fitted_do_not_end_the_search():
    found = search(blobs(8, K=1)[0], range(1, 10))
    results = pd.DataFrame(found.results_)
    assert results.status[results.n_components == 9].str.startswith("not fitted").all()
    assert not found.best_estimator_.degenerate_.any()


def test_large_data_is_scored_on_every_row_on_any_number_of_threads(monkeypatch):
    X, _ = blobs(30_000, spread=4)
    found = search(X, range(2, 5), ["diag", "full"])
    assert found.best_params_ == {"n_components": 3, "covariance_type": "full"}
    assert found.bic(X) == pytest.approx(GaussianMixture(3, random_state=0).fit(X).bic(X), abs=0.1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(
        search(X, range(2, 5), ["diag", "full"]).results_["bic"], found.results_["bic"]
    )
