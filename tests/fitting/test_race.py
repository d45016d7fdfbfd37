"""The default search skips the cells that cannot win, and goes on past the top of its range."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from benchmarks import problems
from mixtura import GaussianMixtureSearch, MixtureModel
from mixtura._data.dataset import Dataset
from mixtura._fit.entry import fit, fit_each
from mixtura._fit.problem import Problem
from mixtura._fit.specification import DEFAULT_SIZES, Procedure, Specification
from mixtura._rows import Block
from mixtura._search.pool import Offers
from mixtura._search.starts import from_partition
from tests.support import agreement, blobs

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")

RACE = Specification(tuple(DEFAULT_SIZES), None, "bic", skips_laggards=True, is_open_ended=True)


def raced(X, **options):
    return MixtureModel(types="gaussian", tails="normal", random_state=0, **options).fit(X)


def around(centres, n_each, seed):
    z = np.arange(len(centres)).repeat(n_each)
    return centres[z] + np.random.default_rng(seed).normal(size=(len(z), centres.shape[1])), z


@pytest.mark.parametrize("shape", [problems.clear, problems.overlapping, problems.line])
def test_the_winner_is_as_good_as_that_of_the_whole_grid(shape):
    for case in itertools.islice(problems.drawn(shape, batch=7), 2):
        whole = GaussianMixtureSearch(random_state=0).fit(case.X)
        assert raced(case.X).bic(case.X) < whole.bic(case.X) + 2


def test_the_table_has_every_cell_and_a_fit_for_each_size_past_the_winner():
    X = blobs(300, K=3, spread=6)[0]
    model = raced(X)
    table, mixture = pd.DataFrame(model.results_), model.mixture_
    fitted = table[table.log_likelihood.notna()]
    assert len(table[table.n_components <= 9]) == 9 * 14 > 3 * len(fitted)
    assert table.status.drop(fitted.index).str.startswith("not fitted: ").all()
    assert {*range(1, 6)} <= {*fitted.n_components}
    assert model.best_params_["n_components"] == 3
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    density = sum(weight * multivariate_normal(mu, S).pdf(X) for weight, mu, S in parts)
    assert fitted.log_likelihood[fitted.bic.idxmin()] == pytest.approx(np.log(density).sum())


@pytest.mark.parametrize("options", [{"n_components": range(1, 7)}, {"covariance_types": "VVI"}])
def test_what_is_asked_for_by_name_is_all_fitted(options):
    assert np.isfinite(raced(blobs(200, K=2)[0], **options).results_["log_likelihood"]).all()


@pytest.mark.parametrize(("K", "d", "families"), [(15, 3, "all"), (13, 14, "all"), (18, 4, "VVI")])
def test_a_winner_at_the_top_of_the_range_goes_on(K, d, families):
    X, z = around(np.random.default_rng(K).normal(0, 25, (K, d)), 40, seed=K)
    model = raced(X, covariance_types=families)
    assert model.best_params_["n_components"] == K
    assert agreement(model.predict(X), z) > 0.99
    assert not any("edge" in note for note in model.notes_)


def test_twenty_clusters_on_a_lattice_are_not_taken_for_its_rows():
    X, z = around(9.0 * np.array([*np.ndindex(5, 4)]), 40, seed=0)
    assert agreement(raced(X).predict(X), z) > 0.99


def test_going_on_ends_at_thirty_components_and_says_so():
    model = raced(around(np.random.default_rng(0).normal(0, 40, (45, 3)), 12, seed=0)[0])
    assert model.results_["n_components"].max() == model.best_params_["n_components"] == 30
    assert "upper edge" in model.notes_[0]


def test_tables_that_are_fitted_together_each_run_their_own_race():
    tables = [Dataset.in_memory(Block(blobs(200, K=K, spread=6)[0])) for K in (2, 4)]
    together = fit_each(tables, RACE, Procedure)
    assert [own.log_likelihood for own in together] == [fit(t, RACE).log_likelihood for t in tables]


def test_only_the_runs_that_end_at_the_best_likelihood_replicate_it():
    X = np.sort(around(np.c_[[0.0, 20, 100]], 30, seed=0)[0], axis=0)
    problem = Problem.of([Dataset.in_memory(Block(X))], Specification((2,), ("E",)))
    pool, x = problem.pool(0), problem.sample.rows.X[0, :, 0]

    def offered(pool, *cuts):
        cells = np.zeros(len(cuts), int)
        z = (x > np.c_[[*cuts]]).astype(int)
        return pool.offered(
            Offers.of(cells, from_partition(problem.sample, pool.models.take(cells), z))
        )

    # A start that halves every heap is far from the optimum after one step.
    halves = from_partition(problem.sample, pool.models, np.arange(len(x))[None] % 2)
    stuck = pool.offered(Offers.of(pool.cells, halves), max_iter=1)
    assert stuck.n_replicated == 1
    best = offered(stuck, 50, 60, 70)
    assert best.n_replicated == 3
    assert best.offered(Offers.of(pool.cells, halves), max_iter=1).n_replicated == 3
    assert offered(best, 55).n_replicated == 4


def test_each_fitted_cell_tells_how_often_it_was_reached():
    data = Dataset.in_memory(Block(blobs(200, K=3, spread=8)[0]))
    selection = fit(data, RACE).selection
    for entry in selection.entries.values():
        assert (entry.n_replicated >= 1) == np.isfinite(entry.criteria.log_likelihood)
    assert selection.entries[selection.winner].n_replicated >= 5
