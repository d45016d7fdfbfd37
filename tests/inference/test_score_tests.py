"""Bivariate residuals, and the invariance of the classes."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mixtura import GaussianMixture, MixtureModel
from mixtura._inference.dependence import bivariate_residuals
from mixtura._inference.invariance import invariance_test
from tests.inference.studies import answers, classes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_one_class_gives_about_pearsons_test():
    rng = np.random.default_rng(0)
    X = rng.integers([3, 4], size=(4000, 2))
    X[:200, 1] = X[:200, 0]
    (row,) = bivariate_residuals(classes(X, 1), X).to_dicts()
    pearson = stats.chi2_contingency(stats.contingency.crosstab(*X.T).count)
    assert (row["statistic"], row["df"]) == (pytest.approx(pearson.statistic, rel=0.1), 6)


def test_the_related_pair_is_found_among_all_types_and_the_others_hold_their_level():
    rng = np.random.default_rng(0)
    z, shared = rng.random(1200) < 0.4, rng.normal(size=1200)
    columns = {
        "gaussian": rng.normal(3 * z),
        "lognormal": rng.lognormal(z),
        "hurdle": np.exp(rng.normal(z + 0.5 * shared)) * (rng.random(1200) > 0.2),
        "censored": rng.normal(z + 0.5 * shared).clip(0),
        "count": rng.poisson(2 + 4 * z),
        "ordinal": rng.binomial(3, 0.3 + 0.3 * z),
        "categorical": rng.binomial(2, 0.3 + 0.3 * z),
        "circular": rng.vonmises(2.0 * z, 2) % (2 * np.pi),
    }
    gaps = {name: np.where(rng.random(1200) < 0.05, np.nan, x) for name, x in columns.items()}
    X, types = pl.DataFrame(gaps), {name: name for name in columns}
    model = MixtureModel(2, types, "VVV", "normal", random_state=0, structure="plain").fit(X)
    found = bivariate_residuals(model, X)
    assert found.columns == ["first", "second", "statistic", "p_value", "df"]
    assert found.row(0)[:2] == ("hurdle", "censored")
    assert found["p_value"][0] < 1e-4
    assert len(found) == 27  # The model correlates the first two.
    assert stats.kstest(found["p_value"][1:], "uniform").pvalue > 0.01


def test_an_empty_cell_is_no_proof_of_a_relation():
    """Two rare answers never meet, where they would about twice."""
    X = np.column_stack([np.arange(1000) < 40, np.arange(1000) >= 950]).astype(int)
    pearson = stats.chi2_contingency(stats.contingency.crosstab(*X.T).count, correction=False)
    for weights in None, np.tile([0.9, 1.1], 500):
        found = bivariate_residuals(classes(X, 1), X, sample_weight=weights)
        assert found["statistic"][0] == pytest.approx(pearson.statistic, rel=0.3)


def test_correlated_columns_have_no_residuals():
    X = np.random.default_rng(0).normal(size=(200, 3))
    for family, n_pairs in ("full", 0), ("diag", 3):
        model = GaussianMixture(covariance_type=family).fit(X)
        assert len(bivariate_residuals(model, X)) == n_pairs


def test_a_saturated_model_leaves_nothing_to_test():
    X = answers(np.random.default_rng(0), 2000)[0][:, :3]
    assert bivariate_residuals(classes(X), X)["p_value"].null_count() == 3


def test_copies_in_one_unit_add_no_evidence():
    X, group = answers(np.random.default_rng(0), 400)[0], np.arange(400) % 2
    copies, psu, model = X.repeat(3, axis=0), np.arange(400).repeat(3), classes(X)
    once, thrice = bivariate_residuals(model, X), bivariate_residuals(model, copies, psu=psu)
    assert_allclose(thrice["p_value"], once["p_value"], atol=0.02)
    test = invariance_test(model, copies, group.repeat(3), psu=psu)
    assert test.p_value == pytest.approx(invariance_test(model, X, group).p_value, abs=0.02)


@pytest.fixture(scope="module")
def countries():
    """The classes are the same, and their shares are not."""
    rng, country = np.random.default_rng(0), np.arange(3000) % 3
    X = answers(rng, 3000, np.array([0.15, 0.4, 0.7])[country])[0]
    return X, np.array(["at", "be", "ch"])[country]


def test_shares_may_differ_between_known_groups(countries):
    X, country = countries
    test = invariance_test(classes(X), X, country)
    assert (test.names, test.df, test.n_rows.tolist()) == (("at", "be", "ch"), 24, [1000] * 3)
    assert test.p_value > 0.05
    assert_allclose(test.shares[:, 1], [0.15, 0.4, 0.7], atol=0.05)
    assert test.to_frame().filter(component=1)["share"].to_list() == test.shares[:, 1].tolist()


def test_an_item_that_works_otherwise_in_one_group_is_found(countries):
    X, country = countries[0].copy(), countries[1]
    X[(country == "be") & (np.arange(3000) % 5 == 0), 0] = 1
    assert invariance_test(classes(X), X, country).p_value < 0.001


def test_an_item_that_one_group_was_not_asked_costs_its_degrees_of_freedom(countries):
    X, country = countries[0].copy(), countries[1].astype(object)
    X[country == "at", 0], country[1] = np.nan, None
    test = invariance_test(classes(X), X, country)
    assert test.df == 22
    assert test.p_value > 0.05
    assert "1 row with a gap" in test.notes[-1]


def test_the_statistic_is_near_the_likelihood_ratio_of_separate_fits(countries):
    """With one class, the fit to each group is its means."""
    X, country = np.random.default_rng(0).integers(3, size=(3000, 4)), countries[1]
    apart = sum(classes(X[country == name], 1).log_likelihood_ for name in set(country))
    model = classes(X, 1)
    ratio = 2 * (apart - model.log_likelihood_)
    assert invariance_test(model, X, country).statistic == pytest.approx(ratio, rel=0.1)
