"""Empty rows, strays and sampling weights: which rows count in a fit, and for how much."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mixtura
from mixtura import GaussianMixture, GaussianMixtureSearch, MixtureModel, models_table
from tests.support import blobs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Z = blobs(300, 2, 2, spread=5)


def search(rows, weights=None, **options):
    model = GaussianMixtureSearch(range(1, 5), ["EEE", "VVV"], random_state=0, **options)
    return model.fit(rows, sample_weight=weights)


def test_empty_rows_change_no_criterion_and_get_no_group():
    padded = np.insert(X, np.arange(0, 300, 4), np.nan, axis=0)
    is_empty, model = np.isnan(padded[:, 0]), search(padded)
    figures = "bic", "icl", "relative_entropy"
    assert_allclose(models_table(model)[figures], models_table(search(X))[figures])
    assert model.bic(padded) == pytest.approx(model.bic(X))
    assert any("75 rows" in note for note in model.notes_)
    for predictor in (model, model.mixture_, mixtura.merge_components(model.mixture_, X).at(2)):
        assert_array_equal(predictor.predict(padded) == -1, is_empty)


def test_mplus_s_figures_for_a_study_with_empty_rows(shared):
    study = pd.read_csv(shared / "studies" / "lsay_attitudes.csv").filter(like="ga33")
    model = MixtureModel(range(2, 6), structure="plain", random_state=0).fit(study)
    table = models_table(model).sort("n_components")
    assert model.best_params_["n_components"] == 4
    assert_allclose(table["bic"][1:3], [12107.99, 12106.51], atol=0.02)
    assert table["relative_entropy"][1] == pytest.approx(0.689, abs=2e-3)


def test_mplus_s_bic_under_sampling_weights(shared):
    model = MixtureModel(range(3, 5), structure="plain", random_state=0)
    model.fit(shared / "studies" / "els.csv", sample_weight="f3bytscwt")
    assert_allclose(model.results_["bic"], [94452.927, 91954.348], atol=0.05)


@pytest.mark.parametrize(
    ("low", "high", "whole", "kind"),
    [(1, 5, True, "frequency"), (10, 30, True, "sampling"), (0.5, 2, False, "sampling")],
)
def test_the_type_of_weights_on_individual_rows(low, high, whole, kind):
    weights = np.random.default_rng(0).uniform(low, high, 300)
    model = GaussianMixture(2).fit(X, sample_weight=weights.round() if whole else weights)
    assert model.weight_type_ == kind
    assert kind[:8] in model.notes_[0]


def test_counts_of_patterns_and_of_bins_are_frequencies():
    rng = np.random.default_rng(0)
    counts, edges = np.histogram(rng.normal(size=50_000), 40)
    patterns = np.array([*itertools.product([0, 1], repeat=6)])
    for rows, weights in ((edges[1:, None], counts), (patterns, rng.integers(20, 900, 64))):
        assert GaussianMixture().fit(rows, sample_weight=weights).weight_type_ == "frequency"


def test_the_scale_of_sampling_weights_changes_no_choice_and_no_test():
    rng = np.random.default_rng(1)
    weights, noise = rng.integers(10, 30, 300), rng.normal(size=(300, 1))
    found = []
    for own in (weights, weights / 777, weights * 1000):
        model = search(X, own)
        effects = mixtura.relate_covariates(model, X, noise, sample_weight=own, n_boot=0)
        assert model.best_params_["n_components"] == 2
        found.append([*model.results_["bic"], *np.ravel(effects.standard_errors)])
    assert_allclose(found[1:], [found[0]] * 2, rtol=1e-4)
    # That of a logistic regression on 300 rows with even classes is 2 / √300.
    assert effects.standard_errors[1, 1] == pytest.approx(2 / np.sqrt(300), rel=0.3)
    as_counts = search(X, weights, weight_type="frequency")
    assert as_counts.results_["log_likelihood"][0] == pytest.approx(
        model.results_["log_likelihood"][0] * weights.mean()
    )


@pytest.mark.parametrize("seed", range(3))
def test_very_unequal_weights_buy_no_groups(seed):
    rows = blobs(1000, 2, 2, spread=5, seed=seed)[0]
    weights = np.random.default_rng(seed).lognormal(5, 1.2, 1000)
    assert search(rows, weights).best_params_["n_components"] == 2


@pytest.mark.parametrize("weight", [None, 0.1, 1, 3])
def test_a_stray_is_named_and_is_no_group(weight):
    rows = np.insert(X, 7, [500, 900], axis=0)
    weights = weight and np.insert(np.random.default_rng(0).uniform(0.5, 1.5, 300), 7, weight)
    model = search(rows, weights)
    without = search(X, weight and np.delete(weights, 7))
    assert any(note.startswith("Row 8 is a stray") for note in model.notes_)
    assert_allclose(model.mixture_.means, without.mixture_.means)
    assert model.bic(rows, weights) == pytest.approx(
        without.bic(X, weight and np.delete(weights, 7))
    )


def test_a_model_that_is_not_identified_cannot_win_and_says_so():
    rng = np.random.default_rng(0)
    z = rng.integers(4, size=20_000)
    chances = np.array([[1, 1, 1], [9, 9, 1], [1, 9, 9], [9, 1, 9]]) / 10
    items = pd.DataFrame(rng.random((20_000, 3)) < chances[z], columns=[*"abc"])
    model = MixtureModel(range(1, 5), random_state=0).fit(items)
    assert model.best_params_["n_components"] == 2  # With 7 parameters for 7 free cells.
    assert all("not identified" in status for status in model.results_["status"][2:])
    with pytest.warns(mixtura.SelectionWarning, match="not identified"):
        MixtureModel(3, random_state=0).fit(items)
