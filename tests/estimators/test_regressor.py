"""The regressor's p(y | x)."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression

from mixtura import MixtureRegressor


def fanning(rng, n):
    x = rng.uniform(0, 5, n)
    return x[:, None], 2 * np.sin(x) + (0.1 + 0.3 * x) * rng.normal(size=n)


def branching(rng, n):
    x = rng.uniform(0, 4, n)
    return x[:, None], rng.choice([-1, 1], n) * (1 + x) + 0.3 * rng.normal(size=n)


def skewed_with_gaps(rng, n):
    X = np.column_stack([rng.random((n, 2)), np.ones(n)])
    y = np.exp(X[:, 0] + X[:, 1] + 0.6 * rng.normal(size=n))
    return np.where(rng.random(X.shape) < 0.1, np.nan, X), y


@pytest.fixture(scope="module")
def two_targets():
    rng = np.random.default_rng(0)
    x, y = branching(rng, 400)
    X = np.column_stack([x, x + rng.normal(size=x.shape)])
    Y = np.column_stack([y, 10 * y + rng.normal(size=400)])
    Y[:40, 0] = np.nan
    return MixtureRegressor(0).fit(X, Y)


@pytest.mark.parametrize("draw", [fanning, branching, skewed_with_gaps])
def test_intervals_cover_new_rows_all_along_x(draw):
    rng = np.random.default_rng(1)
    model, (X, y) = MixtureRegressor(0).fit(*draw(rng, 1_500)), draw(rng, 6_000)
    low, high = model.predict_quantiles(X, [0.05, 0.95]).T
    covered = ((low < y) & (y < high))[np.argsort(X[:, 0])]
    assert 0.87 < covered.mean() < 0.93
    assert_allclose(covered.reshape(3, -1).mean(axis=1), 0.9, atol=0.05)


def test_intervals_allow_for_the_error_of_the_fit():
    """Those of the fitted Gaussian alone would cover about 78%."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(8):
        X = rng.normal(size=(1_060, 12))
        y = X.sum(axis=1) + rng.normal(size=len(X))
        model = MixtureRegressor(0, n_components=1).fit(X[:60], y[:60])
        low, high = model.predict_quantiles(X[60:], [0.05, 0.95]).T
        covered.append((low < y[60:]) & (y[60:] < high))
    assert 0.86 < np.mean(covered) < 0.95


def test_a_linear_relation_is_found_as_by_least_squares():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(500, 2)), rng.random(500) < 0.03])
    y = X @ [1, -2, 10] + 0.01 * rng.normal(size=500)
    expected = LinearRegression().fit(X, y).predict(X)
    assert_allclose(MixtureRegressor(0).fit(X, y).predict(X), expected, atol=0.02)


@pytest.mark.parametrize("row", [[1.0, 2.0], [np.nan, 3.0]])
def test_every_summary_is_that_of_the_conditioned_mixture(two_targets, row):
    known = {j: value for j, value in enumerate(row) if not np.isnan(value)}
    given = two_targets.mixture_.condition(known).marginal([-2, -1])
    weights, means = given.weights, given.means
    covariances = given.covariances * np.outer(two_targets.spread_, two_targets.spread_)
    deviations = np.sqrt(covariances.diagonal(0, 1, 2))

    (mean,), (std,) = two_targets.predict([row], return_std=True)
    assert_allclose(mean, weights @ means)
    assert_allclose(std**2, weights @ (deviations**2 + means**2) - mean**2)
    (quantiles,) = two_targets.predict_quantiles([row], levels := [0.01, 0.3, 0.9])
    for level, own in zip(levels, quantiles.T, strict=True):
        assert_allclose(weights @ stats.norm.cdf(own, means, deviations), level)
    y = means[0] + 0.1
    densities = [
        stats.multivariate_normal.pdf(y, *own) for own in zip(means, covariances, strict=True)
    ]
    assert_allclose(two_targets.logpdf([row], [y]), np.log(weights @ densities))

    (draws,) = two_targets.sample_y([row], 20_000, random_state=0)
    assert_allclose((draws[..., None] < quantiles[:, None]).mean(axis=1), [levels] * 2, atol=0.015)
    assert np.std(draws[1] - 10 * draws[0]) == pytest.approx(1, rel=0.3)


@pytest.mark.parametrize("library", [pd, pl])
def test_the_joint_mixture_has_the_names_of_the_columns(library):
    x, y = branching(np.random.default_rng(0), 60)
    frame = library.DataFrame({"dose": x[:, 0], "effect": y})
    for target, shape in ((frame["effect"], (60,)), (frame[["effect"]], (60, 1))):
        model = MixtureRegressor(0, n_components=2).fit(frame[["dose"]], target)
        assert model.mixture_.columns == ("dose", "effect")
        assert model.predict(frame[["dose"]]).shape == shape


@pytest.mark.parametrize("levels", [[5, 95], [0, 0.5], [], [np.nan]])
def test_levels_must_lie_between_0_and_1(two_targets, levels):
    with pytest.raises(ValueError, match="between 0 and 1"):
        two_targets.predict_quantiles([[1, 2]], levels)


def test_the_score_leaves_out_each_targets_gaps():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 1)), rng.integers(3, size=200)
    Y = np.where(rng.random((200, 2)) < 0.2, np.nan, X * [1, 3] + rng.normal(size=(200, 2)))
    model = MixtureRegressor(0, n_components=1).fit(X, Y)
    w = weights[:, None] * ~np.isnan(Y)
    centred = Y - np.nansum(w * Y, axis=0) / w.sum(axis=0)
    each = 1 - np.nansum(w * (Y - model.predict(X)) ** 2, 0) / np.nansum(w * centred**2, 0)
    assert model.score(X, Y, weights) == pytest.approx(each.mean())
    assert model.score(X, Y * [1, np.nan], weights) == pytest.approx(each[0])
    with pytest.raises(ValueError, match="no value to score"):
        model.score(X, Y * np.nan)

    y = pd.Series(Y[:, 0], dtype="Float64")
    assert model.fit(X, y).score(X, y, weights) == pytest.approx(each[0], abs=0.01)


@pytest.mark.parametrize("draw", [fanning, branching])
def test_intervals_widen_beyond_the_fitted_rows(draw):
    model = MixtureRegressor(0).fit(*draw(np.random.default_rng(0), 400))

    def widths(x):
        return np.diff(model.predict_quantiles(np.c_[x], [0.05, 0.95]))[:, 0]

    for side in (1, -1):
        near, far, farther = widths(2 + side * np.array([10, 100, 1_000]))
        assert near < far < farther / 3
        assert far > 3 * widths(np.linspace(0, 4, 9)).max()


def test_a_row_within_each_range_but_far_from_all_rows_gets_a_wider_interval():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1)) + 0.1 * rng.normal(size=(500, 2))
    model = MixtureRegressor(0).fit(X, X[:, 0] + rng.normal(size=500))
    _, (along, across) = model.predict([[2, 2], [2, -2]], return_std=True)
    assert 0.9 < along < 1.1 < 3 < across


@pytest.mark.parametrize("scale", [np.log, np.positive], ids=["logarithm", "straight"])
def test_levels_and_a_skewed_predictor_act_as_in_least_squares(scale):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.lognormal(size=600), "kind": rng.choice([*"abcde"], 600)})
    terms = pd.get_dummies(X.assign(size=scale(X["size"])), dtype=float)
    y = terms @ [2, 0, 3, -1, 5, 1] + 0.3 * rng.normal(size=600)
    expected = LinearRegression().fit(terms, y).predict(terms)
    assert_allclose(MixtureRegressor(0).fit(X, y).predict(X), expected, atol=0.15)


def test_an_amount_is_never_predicted_below_zero_but_a_line_goes_on(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (400, 1))
    y = np.c_[rng.lognormal(x[:, 0], 1.2), 5 * x[:, 0] + rng.uniform(0, 0.1, 400)]
    MixtureRegressor(0, n_components=1).fit(x, y).save(tmp_path / "model.json")
    model = MixtureRegressor.load(tmp_path / "model.json")
    assert model.predict_quantiles(x, 0.05)[:, 0].min() == model.sample_y(x, 9, 0)[:, 0].min() == 0
    assert model.predict([[-2.0]])[0, 1] == pytest.approx(-10, abs=0.5)
