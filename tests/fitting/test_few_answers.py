"""A column that hardly any row of a component has answered gives no one's value away."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from mixtura import GaussianMixtureSearch, MixtureModel, standard_errors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(n_answers, distance=8):
    """The last 80 rows are a group, of which only so many have the third column."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 3)) + distance * (np.arange(200) >= 120)[:, None]
    X[:, 2] = np.append(rng.normal(50, 5, 120), rng.normal(70, 5, 80))
    X[120 + n_answers :, 2] = np.nan
    return X


@pytest.mark.parametrize("n_answers", [0, 1, 2])
@pytest.mark.parametrize("family", ["VVV", "VVI", "EEE", "VII", "VEV", "factor"])
def test_the_component_takes_the_column_from_the_one_that_answered(family, n_answers):
    X = table(n_answers, distance=30)
    model = GaussianMixtureSearch(2, family, random_state=0).fit(X)
    mixture = model.mixture_
    assert_allclose(mixture.means[:, 2], X[:120, 2].mean(), atol=0.05)
    assert any("Under three rows of component 1" in note for note in model.notes_)
    if family == "VVV":
        assert_allclose(mixture.covariances[1, 2], [0, 0, X[:120, 2].var()], atol=0.05)

    def density(x):
        seen = ~np.isnan(x)
        parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
        return sum(
            w * multivariate_normal(m[seen], S[seen][:, seen]).pdf(x[seen]) for w, m, S in parts
        )

    expected = np.log([*map(density, X)]).sum()
    assert model.best_estimator_.log_likelihood_ == pytest.approx(expected)
    assert model.score(X) * len(X) == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["count", "censored", "hurdle", "lognormal"])
@pytest.mark.parametrize(("n_answers", "distance"), [(1, 8), (0, 4)])
def test_so_does_a_column_of_any_type(kind, n_answers, distance):
    X = table(n_answers, distance)
    X[:, 2] = X[:, 2].round(0 if kind == "count" else 3)
    model = MixtureModel(2, {2: kind}, "VVV", "normal", random_state=0).fit(X)
    assert_allclose(model.mixture_.means[:, 2], X[:120, 2].mean(), atol=0.3)


def test_three_answers_or_a_count_of_three_are_the_component_s_own():
    search = GaussianMixtureSearch(2, "EEI", random_state=0, weight_type="frequency")
    X = table(3)
    assert search.fit(X).mixture_.means[1, 2] == pytest.approx(X[120:123, 2].mean(), abs=0.2)
    X, counts = table(1), np.where(np.arange(200) == 120, 3, 1)
    assert search.fit(X, None, counts).mixture_.means[1, 2] == pytest.approx(X[120, 2], abs=0.2)


def test_a_borrowed_mean_has_no_interval():
    model = GaussianMixtureSearch(2, "EEI", random_state=0).fit(X := table(1))
    errors = standard_errors(model, X, 20, 0, progress=False)
    assert np.argwhere(np.isnan(errors.means_interval).all(axis=0)).tolist() == [[1, 2]]


def test_a_single_amount_among_zeros_is_hidden_and_their_share_is_kept():
    X = table(80)
    X[121:, 2] = 0
    model = MixtureModel(2, {2: "hurdle"}, "VVV", "normal", random_state=0).fit(X)
    zero = model.mixture_.parameters[2]["zero"]
    assert_allclose(zero, [0, 79 / 80], atol=1e-6)
    assert_allclose(model.mixture_.means[:, 2] / (1 - zero), X[:120, 2].mean(), atol=0.05)
    assert any("apart from zero" in note for note in model.notes_)
