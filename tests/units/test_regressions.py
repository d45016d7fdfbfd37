"""Mixtures of regressions and of growth curves, against SciPy and published figures."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn.base import clone

import mixtura
from mixtura import GrowthMixture, LatentClassRegression
from mixtura._parts.regression import Linear, Lines, Panel
from mixtura._rows import Block

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


def lines(response="gaussian", n=90, seed=0):
    rng = np.random.default_rng(seed)
    units, x = rng.permutation(np.arange(n).repeat(4)), rng.normal(size=4 * n)
    z = (rng.random(n) < 0.35)[units]
    eta = np.where(z, 1 - 1.2 * x, 0.3 + x)
    draws = {
        "gaussian": eta + np.where(z, 0.3, 0.6) * rng.normal(size=len(x)),
        "count": rng.poisson(np.exp(eta)),
        "binary": rng.binomial(1, special.expit(2 * eta)),
    }
    return x, draws[response], units


def study(n=150, seed=0, gap=5.0, spread=1.0):
    rng = np.random.default_rng(seed)
    t, z = np.arange(5) + rng.uniform(-0.3, 0.3, (n, 5)), rng.random((n, 1)) < 0.4
    own = spread * (rng.normal(size=(n, 1)) + 0.3 * rng.normal(size=(n, 1)) * t)
    seen = np.arange(5) <= rng.geometric(0.1, (n, 1))
    y = 10 + gap * z * (1 - t / 2) + own + 0.5 * rng.normal(size=t.shape)
    return t[seen], y[seen], seen.nonzero()[0], z[:, 0]


def curvature(f, theta, h=1e-4):
    E = h * np.eye(len(theta))
    at = lambda a, b: f(theta + a + b) - f(theta + a - b) - f(theta - a + b) + f(theta - a - b)  # noqa: E731
    return np.array([[at(a, b) for a in E] for b in E]) / (4 * h * h)


@pytest.mark.parametrize("response", ["gaussian", "count", "binary"])
def test_the_fit_and_its_errors_are_those_of_a_direct_maximisation(response):
    x, y, units = lines(response)
    model = LatentClassRegression([1, 2, 3], random_state=0).fit(x, y, units)
    assert (model.n_components_, model.response_) == (2, response)

    def loss(theta):
        eta = theta[[0, 2], None] + theta[[1, 3], None] * x
        if response == "gaussian":
            each = stats.norm.logpdf(y, eta, np.exp(theta[5:, None] / 2))
        elif response == "count":
            each = stats.poisson.logpmf(y, np.exp(eta))
        else:
            each = stats.bernoulli.logpmf(y, special.expit(eta))
        log_pi = special.log_softmax([0, theta[4]])[:, None]
        return -special.logsumexp([np.bincount(units, own) for own in each] + log_pi, axis=0).sum()

    odds = np.log(model.weights_[1] / model.weights_[0])
    theta = np.r_[np.c_[model.intercept_, model.coef_].ravel(), odds, np.log(model.variances_)]
    assert model.log_likelihood_ == pytest.approx(-loss(theta), abs=1e-8)
    assert model.score(x, y, units) * 90 == pytest.approx(model.log_likelihood_)
    assert -optimize.minimize(loss, theta).fun < model.log_likelihood_ + 1e-4
    errors = np.sqrt(np.linalg.inv(curvature(loss, theta)).diagonal())
    assert model.standard_errors_.ravel() == pytest.approx(errors[:4], rel=0.01)
    assert all(len({*model.labels_[units == u]}) == 1 for u in range(90))
    drawn, z = model.sample(np.ones(20_000))
    means = [drawn[z == k].mean() for k in range(2)]
    assert means == pytest.approx(model.predict_components([1.0])[0], abs=0.08)


@given(st.integers(0, 2), st.integers(1, 3), st.integers(0, 10**6))
def test_the_density_of_a_unit_is_multivariate_normal(q, n_waves, seed):
    rng = np.random.default_rng(seed)
    bounds = np.r_[0, rng.integers(1, 6, 4).cumsum()]
    n = bounds[-1]
    X, y, waves = (
        np.r_[np.ones((1, n)), rng.normal(size=(2, n))],
        rng.normal(size=n),
        rng.integers(n_waves, size=n),
    )
    root = rng.normal(size=(2, 2)) * (np.arange(2) < q)[:, None]
    beta, variances, G = rng.normal(size=3), rng.uniform(0.1, 2, n_waves), root @ root.T
    part = Linear((0,), Panel(X, y, waves, bounds), q, n_waves)
    parameters = Lines(beta[None, None], variances[None, None], G[None, None])
    found = part.log_density(parameters, part.encode(Block(np.arange(4.0)[None, ::-1, None])))
    for own, value in zip(map(slice, bounds, bounds[1:]), found[0, 0, ::-1], strict=False):
        V = X[:2, own].T @ G @ X[:2, own] + np.diag(variances[waves[own]])
        assert value == pytest.approx(stats.multivariate_normal.logpdf(y[own], beta @ X[:, own], V))


@pytest.mark.parametrize("residuals", ["equal", "class", "time", "both"])
def test_growth_is_a_maximum_of_the_mixed_model(residuals):
    rng, t = np.random.default_rng(1), np.arange(4.0)
    Y = 6 * (rng.random((200, 1)) < 0.4) + rng.normal(size=(200, 2)) @ [t**0, t / 2]
    Y += rng.normal(size=Y.shape) * [0.8, 0.6, 0.7, 1]
    model = GrowthMixture(2, 1, "slope", 0, residuals=residuals).fit(t, Y)
    Z, shape = np.c_[t**0, t], (1 + (residuals in ("class", "both")), -1)

    def loss(theta):
        L, log_pi = np.array([[theta[5], 0], theta[6:8]]), special.log_softmax([0, theta[4]])
        variances = np.broadcast_to(np.exp(theta[8:]).reshape(shape), (2, 4))
        each = [
            stats.multivariate_normal.logpdf(Y, Z @ beta, Z @ L @ L.T @ Z.T + np.diag(own))
            for beta, own in zip(theta[:4].reshape(2, 2), variances, strict=True)
        ]
        return -special.logsumexp(each + log_pi[:, None], axis=0).sum()

    theta = np.r_[
        np.c_[model.intercept_, model.coef_].ravel(),
        np.log(model.weights_[1] / model.weights_[0]),
        np.linalg.cholesky(model.effects_covariance_[0])[np.tril_indices(2)],
        np.log(model.variances_[: shape[0]].ravel()),
    ]
    assert (model.log_likelihood_, model.n_parameters_) == pytest.approx((-loss(theta), len(theta)))
    assert -optimize.minimize(loss, theta, tol=1e-3).fun < model.log_likelihood_ + 1e-4
    if residuals == "equal":
        errors = np.sqrt(np.linalg.inv(curvature(loss, theta)).diagonal())
        assert model.standard_errors_.ravel() == pytest.approx(errors[:4], rel=0.01)


@pytest.mark.parametrize(
    ("gap", "spread", "chosen"),
    [(5, 1, (2, 1, "slope")), (0, 1, (1, 1, "slope")), (5, 0, (2, 1, "none"))],
)
def test_differences_between_people_do_not_become_classes(gap, spread, chosen):
    t, y, units, z = study(200, gap=gap, spread=spread)
    order = np.random.default_rng(0).permutation(len(t))
    model = GrowthMixture(range(1, 4), random_state=0).fit(t[order] + 2000, y[order], units[order])
    assert (model.n_components_, model.degree_, model.random_effects_) == chosen
    assert model.units_.tolist() == pd.unique(units[order]).tolist()
    assert not gap or np.mean(model.labels_ == z[model.units_]) > 0.95


def test_on_many_units_the_sizes_grow_with_the_winner(monkeypatch):
    monkeypatch.setattr("mixtura._fit.curves._MANY_UNITS", 100)
    model = GrowthMixture(random_state=0).fit(*study(200)[:3])
    assert (model.n_components_, model.degree_, model.random_effects_) == (2, 1, "slope")
    assert (model.results_["n_components"].tolist(), model.notes_) == ([1, 2, 3], [])


def test_growth_of_counts_finds_its_curve():
    rng, t = np.random.default_rng(0), np.arange(6.0)
    eta = np.where(rng.random((150, 1)) < 0.4, 0.5, t - 0.18 * t**2)
    model = GrowthMixture([1, 2, 3], random_state=0).fit(t, rng.poisson(np.exp(eta)))
    assert (model.response_, model.n_components_, model.degree_) == ("count", 2, 2)
    assert model.curves(t)[:, 0] == pytest.approx(np.exp(t - 0.18 * t**2), rel=0.2)


def test_a_forecast_follows_the_units_own_line_and_samples_have_its_spread():
    t, y, units, _ = study(gap=0)
    model = GrowthMixture(1, 1, "slope", 0, residuals="equal").fit(t, y, units)
    Z, G, beta = (
        np.c_[np.ones(3), [0, 1, 6]],
        model.effects_covariance_[0],
        np.r_[model.intercept_, model.coef_[0]],
    )
    V = Z @ G @ Z.T + model.variances_ * np.eye(3)
    wanted = Z[2] @ beta + V[2, :2] @ np.linalg.solve(V[:2, :2], [12, 14] - Z[:2] @ beta)
    assert model.impute([0, 1, 6], [[12, 14, np.nan]])[0] == pytest.approx([12, 14, wanted])
    drawn, _ = model.sample(np.tile([0, 1, 6], 20_000), np.arange(60_000) // 3)
    assert np.cov(drawn.reshape(-1, 3).T) == pytest.approx(V, rel=0.1)


def test_weights_are_repeats_or_get_a_sandwich():
    x, y, _ = lines()
    w = np.random.default_rng(0).integers(1, 4, len(x))
    weighted = LatentClassRegression(2, random_state=0).fit(x, y, sample_weight=w)
    repeated = LatentClassRegression(2, random_state=0).fit(x.repeat(w), y.repeat(w))
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_)
    assert weighted.standard_errors_ == pytest.approx(repeated.standard_errors_, rel=0.01)
    one, X = LatentClassRegression(1).fit(x, y, sample_weight=w * 1.7), np.c_[x**0, x]
    hat = np.linalg.solve(X.T * w @ X, X.T * w)
    assert one.standard_errors_[0] == pytest.approx(
        np.sqrt(hat**2 @ (y - X @ hat @ y) ** 2), rel=1e-3
    )


def test_one_line_stays_one_and_rounded_measurements_are_no_counts():
    for seed in range(4):
        x, noise = np.random.default_rng(seed).normal(size=(2, 60))
        model = LatentClassRegression(range(1, 4), random_state=0).fit(
            1e9 + x, np.rint(200 + 40 * (x + noise))
        )
        assert (model.n_components_, model.response_) == (1, "gaussian")


def test_a_few_rows_that_chance_puts_on_a_line_are_no_class():
    x, noise = np.random.default_rng([57, 1, 1]).normal(size=(2, 57))  # A rare table.
    model = LatentClassRegression([1, 2, 3], random_state=0).fit(x, 1 + x + noise)
    assert model.results_["bic"][1] < model.results_["bic"][0] - 5
    assert model.n_components_ == 1
    assert "very few rows" in model.notes_[-1]
    assert model.fit(x, np.where(np.arange(57) < 18, noise / 20 - x, x + noise)).n_components_ == 2


@pytest.fixture(scope="module")
def frame():
    x, y, units = lines()
    site = np.array(["north", "south", "west"])[units % 3]
    return pd.DataFrame(
        {"who": [f"p{u}" for u in units], "x": x, "site": site, "y": y + (site == "west")}
    )


def test_every_kind_of_table_gives_the_same_fit(frame, tmp_path):
    model = LatentClassRegression(2, random_state=0).fit(frame[["x", "site"]], frame.y, frame.who)
    assert model.terms_ == ("intercept", "x", "site=south", "site=west")
    table = model.coefficients_table().filter(term="site=west")
    assert table["coefficient"].to_numpy() == pytest.approx(1, abs=0.25)
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    dask = pytest.importorskip("dask.dataframe").from_pandas(frame, 7)
    for X in (frame, path, pl.read_csv(path), pl.scan_csv(path), dask):
        other = clone(model).fit(X, "y", "who")
        assert other.log_likelihood_ == pytest.approx(model.log_likelihood_)
        assert model.predict_proba(X, "y", "who").argmax(axis=1).tolist() == model.labels_.tolist()
    growth = GrowthMixture(2, 1, "none", 0, residuals="class")
    np.save(tmp_path / "x.npy", frame.x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    wanted = (
        LatentClassRegression(2, random_state=0).fit(mapped, frame.y, frame.who).log_likelihood_
    )
    for data in (frame, path, pl.read_csv(path), dask):
        assert growth.fit("x", "y", "who", data=data).log_likelihood_ == pytest.approx(wanted)


def test_yes_and_no_in_words_and_rows_that_are_left_out(frame):
    answers, X = frame.y.gt(0.5).map({True: "yes", False: "no"}), frame[["x"]].copy()
    X.iloc[:3] = np.nan
    with pytest.warns(UserWarning, match="leaves out 3 rows"):
        model = LatentClassRegression(1).fit(X, answers)
    assert model.labels_[:4].tolist() == [-1, -1, -1, 0]
    assert np.nanmean(model.predict(X)) == pytest.approx(np.mean(answers[3:] == "yes"))
    assert set(model.sample(X)[0]) == {"yes", "no", None}


def test_saved_and_pickled_models_are_the_same(frame, tmp_path):
    path, (t, y, units, _) = tmp_path / "model.json", study()
    for model, rows in [
        (LatentClassRegression(2).fit(frame, "y", "who"), (frame, "y", "who")),
        (LatentClassRegression(2).fit(*lines("count")), lines("count")),
        (GrowthMixture(2, 2, "slope", residuals="time").fit(t.round(), y, units), (t, y, units)),
    ]:
        model.save(path)
        for other in (type(model).load(path), pickle.loads(pickle.dumps(model))):
            assert np.array_equal(other.predict_proba(*rows), model.predict_proba(*rows))
            assert other.coefficients_table().equals(model.coefficients_table())
        with pytest.raises(ValueError, match=f"open it with {type(model).__name__}.load"):
            mixtura.load(path)
    fields = json.loads(path.read_text())
    for name in fields:
        path.write_text(json.dumps({key: own for key, own in fields.items() if key != name}))
        with pytest.raises(ValueError, match="Cannot read the model file"):
            GrowthMixture.load(path)


def test_bad_input_is_named(frame):
    model = LatentClassRegression(2)
    with pytest.raises(ValueError, match="'x' and 'twice' are collinear"):
        model.fit(frame.assign(twice=2 * frame.x + 1), "y", "who")
    with pytest.raises(ValueError, match="'one' is constant"):
        model.fit(frame.assign(one=1.0), "y", "who")
    with pytest.raises(ValueError, match=f"unit '{frame.who[0]}' have different weights"):
        model.fit(frame, "y", "who", np.r_[2, np.ones(len(frame) - 1)])
    with pytest.raises(ValueError, match="unit is missing in row 1"):
        model.fit(frame[["x"]], frame.y, [None, *frame.who[1:]])
    with pytest.raises(ValueError, match="cannot be count"):
        LatentClassRegression(response="count").fit(frame, "y", "who")
    with pytest.raises(ValueError, match="needs units"):
        GrowthMixture().fit(frame.x, frame.y)
    with pytest.raises(ValueError, match="count response has no random effects"):
        GrowthMixture(random_effects="slope", response="count").fit(*lines("count"))


def test_published_figures(shared):
    rows, model = (
        pd.read_csv(shared / "studies/npreg.csv"),
        LatentClassRegression(2, random_state=0),
    )
    assert -642.545 < model.fit(np.c_[rows.x, rows.x**2], rows.yn).log_likelihood_ < -642.5
    assert model.fit(rows[["x"]], rows.yp).log_likelihood_ == pytest.approx(-440.64, abs=1e-3)
    assert model.fit(shared / "studies/tone.csv", "tuned").log_likelihood_ > 141.198
    grades = range(7, 13)
    growth = GrowthMixture(1, 1).fit(
        grades, [f"science{grade}" for grade in grades], data=shared / "studies/lsay_science.csv"
    )
    assert (growth.log_likelihood_, growth.n_parameters_) == pytest.approx(
        (-63865.663, 11), abs=1e-3
    )
