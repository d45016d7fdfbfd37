"""The table of models, the criteria, and the tests of K."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mixtura import GaussianMixtureSearch, MixtureModel, SelectionWarning
from mixtura._data.dataset import Dataset
from mixtura._fit.result import required_result
from mixtura._inference.comparison import compare_models
from mixtura._inference.likelihood_ratio import sequential_lrt
from mixtura._inference.vuong import weighted_chi_squared_tail
from mixtura._rows import Block
from mixtura._search.criteria import Cell, Criteria, Entry, judge
from tests.inference.studies import answers, classes, published, read
from tests.support import blobs

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


@pytest.fixture(scope="module")
def X():
    return answers(np.random.default_rng(0), 600)[0]


@pytest.mark.usefixtures("shared")
def test_the_table_is_that_of_mplus():
    table, answers = read("crdc"), published("crdc")
    rows = compare_models(classes(table, range(2, 6)), table).rows
    assert len(rows) == 4
    for row in rows:
        theirs = answers[str(row["n_components"])]
        for name in ("log_likelihood", "bic", "g_squared", "chi_squared", "df"):
            assert row[name] == pytest.approx(theirs[name], abs=0.1), name
        assert row["vlmr_p_value"] == pytest.approx(theirs["vlmr_p_value"], abs=0.001)


def test_complete_rows_have_the_statistics_of_their_table(X):
    model = classes(X)
    (row,) = compare_models(model, X).rows
    cells = (np.arange(64)[:, None] >> np.arange(6)) & 1
    observed = np.bincount((X @ 2 ** np.arange(6)).astype(int), minlength=64)
    expected = 600 * model.mixture_.pdf(cells)
    seen = observed > 0
    assert row["g_squared"] == pytest.approx(
        2 * observed[seen] @ np.log(observed[seen] / expected[seen])
    )
    assert row["chi_squared"] == pytest.approx(stats.chisquare(observed, expected).statistic)
    assert (row["df"], row["caic"]) == (50, pytest.approx(model.bic(X) + 13))
    assert row["vlmr_p_value"] < 1e-4


def test_measurements_are_tested_within_the_chosen_family():
    X = blobs(300, d=2, K=2)[0]
    search = GaussianMixtureSearch(range(1, 4), ["EII", "VVV"], random_state=0).fit(X)
    table = compare_models(search, X).to_frame()
    tested = table.drop_nulls("vlmr_p_value")
    assert set(tested["covariance_type"]) == {search.best_params_["covariance_type"]}
    assert (tested["vlmr_p_value"] < 0.01).to_list() == [True, False]
    assert table["g_squared"].null_count() == 6
    assert compare_models(search).to_frame().columns == table.columns


def test_a_table_with_too_many_open_cells_says_so():
    X = np.random.default_rng(0).integers(2, size=(80, 24)).astype(float)
    X[0, 1:] = np.nan
    found = compare_models(classes(X, 1), X)
    assert found.rows[0]["df"] is None
    assert "gaps leave too many cells" in found.notes[0]


@pytest.mark.parametrize("x", [-3, 0, 0.01, 2, 15, 900])
def test_weighted_sums_of_chi_squares(x):
    for df in (1, 2, 30):
        found = weighted_chi_squared_tail(x, np.full(df, 2.0))
        assert found == pytest.approx(stats.chi2.sf(x / 2, df), abs=1e-5)
    laplace = weighted_chi_squared_tail(x, np.array([1.0, 1, -1, -1]))
    assert laplace == pytest.approx(stats.laplace.sf(x, scale=2), abs=1e-5)


def test_each_k_is_tested_until_one_holds(X):
    model = classes(X, range(1, 4))
    tests = sequential_lrt(model, X, 19, 0)
    assert tests.n_components == 2
    assert tests.to_frame()["is_bound"].to_list() == [True, False]
    table = compare_models(model, tests=tests).to_frame()
    assert table["p_value"].to_list() == [None, 0.05, tests[1].p_value]
    assert table["p_value_is_bound"].to_list() == [None, True, False]
    assert sequential_lrt(model, X, 19, 0, max_components=1).n_components is None
    with pytest.raises(ValueError, match="at least 19"):
        sequential_lrt(model, X, 18)


@pytest.mark.parametrize(
    ("criterion", "charge"), [("sabic", np.log(602 / 24)), ("caic", np.log(600) + 1)]
)
def test_the_further_criteria_choose(X, criterion, charge):
    model = MixtureModel(range(1, 4), "categorical", criterion=criterion, structure="plain")
    found = model.set_params(random_state=0).fit(X).results_
    assert_allclose(found[criterion], charge * found["n_parameters"] - 2 * found["log_likelihood"])
    assert model.n_clusters_ == 1 + found[criterion].argmin()
    entries = required_result(model, "").choice.entries.values()
    assert_allclose([entry.score for entry in entries], found[criterion])


def test_a_rival_without_a_family_is_named_by_its_k(X):
    fits = {Cell(K, "none"): Criteria(-K / 2, 0, 0, 600) for K in (3, 4)}
    entries = {cell: Entry(own, own.bic, 100) for cell, own in fits.items()}
    assert "A close rival, K = 4, is" in judge(entries, "bic", Dataset.in_memory(Block(X))).notes[1]


def test_a_rival_of_the_same_k_is_only_a_note_for_a_mixture_model():
    X = np.random.default_rng(0).standard_normal((200, 2))
    X = (X - X.mean(axis=0)) / X.std(axis=0) * [1, 1.16]
    with pytest.warns(SelectionWarning, match="close rival"):
        GaussianMixtureSearch(1, ["EII", "EEI"]).fit(X)
    with warnings.catch_warnings(action="error"):
        model = MixtureModel(1, "gaussian", ["EII", "EEI"], "normal").fit(X)
    assert "close rival" in model.notes_[0]
