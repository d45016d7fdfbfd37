"""Errors from the information matrix, against derivatives and refits in plain NumPy."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

from mixtura import (
    BayesianGaussianMixture,
    GaussianMixture,
    MixtureModel,
    relate_covariates,
    relate_outcomes,
    standard_errors,
)
from mixtura._covariance.families import MCLUST_NAMES
from mixtura._fit.result import required_result
from mixtura._inference import information
from mixtura._inference.information import Information
from mixtura._inference.study import Study
from tests.inference.studies import answers, classes, read
from tests.support import blobs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def log_joint(theta, X):
    """Of two classes of yes/no items, from the second's share and each one's chances of a yes."""
    yes = theta[1:].reshape(2, -1)
    return np.log([1 - theta[0], theta[0]]) + (X == 1) @ np.log(yes).T + (X == 0) @ np.log1p(-yes).T


def jacobian(function, x, step=1e-5):
    return np.array([function(x + h) - function(x - h) for h in step * np.eye(len(x))]).T / step / 2


@pytest.mark.parametrize("seed", range(3))
def test_errors_are_the_sandwich_of_the_likelihoods_derivatives(seed):
    rng = np.random.default_rng(seed)
    X = answers(rng, 500)[0]
    X[:, 1:][rng.random((500, 5)) < 0.1 * seed] = np.nan
    model = classes(X)
    theta = np.append(model.weights_[1], model.mixture_.means)

    def scores(theta):
        return jacobian(lambda own: special.logsumexp(log_joint(own, X), axis=1), theta)

    moves = scores(theta) @ np.linalg.inv(jacobian(lambda own: scores(own).sum(axis=0), theta))
    errors = standard_errors(model, X)
    found = np.append(errors.weights[1], errors.means)
    assert_allclose(found, np.linalg.norm(moves, axis=0), rtol=2e-3)
    assert (errors.n_boot, errors.notes, errors.on_boundary.any()) == (0, (), False)
    assert errors.to_frame()["standard_error"].to_list() == errors.summaries.ravel().tolist()


@pytest.mark.parametrize("family", [*MCLUST_NAMES, "factor"])
def test_every_family_has_its_own_free_parameters(family):
    rng = np.random.default_rng(0)
    X = rng.normal(4 * (rng.random((300, 1)) < 0.4) + rng.normal(size=(300, 1)), [1, 0.8, 1.2, 1])
    rank = {"n_factors": 1} if family == "factor" else {}
    model = GaussianMixture(2, covariance_type=family, random_state=0, **rank).fit(X)
    result, rows, _ = Study.of(model, "", X)
    H = Information.of(result, rows).matrix
    assert len(H) == result.n_parameters
    assert_allclose(H, H.T, atol=0.02)
    # A saved model does not name its family.
    assert Study.of(model.mixture_, "", X).result.n_parameters == result.n_parameters


@pytest.mark.parametrize(
    "model",
    [
        MixtureModel(2, {0: "hurdle", 1: "censored", 2: "count", 3: "ordinal", 4: "lognormal"}),
        MixtureModel(2, "gaussian", "EEV", "student"),
        GaussianMixture(2, noise=True, covariance_type="VEI"),
        GaussianMixture(2, prior="conjugate"),
        BayesianGaussianMixture(n_components=2),
    ],
    ids=["types", "tails", "noise", "prior", "variational"],
)
def test_errors_agree_with_the_bootstrap(model):
    rng = np.random.default_rng(0)
    z = rng.random(600) < 0.4
    X = rng.standard_t(6, (600, 2)) + 4 * z[:, None]
    if isinstance(getattr(model, "types", ""), dict):
        amounts = rng.lognormal(z, 0.5) * (rng.random(600) > 0.08), rng.normal(0.6 + 2 * z).clip(0)
        counts = rng.poisson(2 + 4 * z), rng.binomial(4, 0.3 + 0.3 * z)
        X = np.column_stack([*amounts, *counts, rng.lognormal(z)])
    model.set_params(random_state=0).fit(X)
    quick, slow = standard_errors(model, X), standard_errors(model, X, 150, 0)
    for name in ("weights", "means", "summaries"):
        assert_allclose(getattr(quick, name), getattr(slow, name), rtol=0.3, err_msg=name)


def test_the_units_of_the_data_only_scale_the_errors():
    X = blobs(300, d=2, K=2, spread=2)[0]
    plain, moved = (
        standard_errors(GaussianMixture(2, random_state=0).fit(Y), Y)
        for Y in (X, X * [1e-6, 1e3] + [0, 1e9])
    )
    assert_allclose(moved.means, plain.means * [1e-6, 1e3], rtol=0.01)


def test_a_share_of_zero_is_marked_and_has_an_interval():
    X, z = answers(np.random.default_rng(0), 400)
    X = np.column_stack([X, z, z, z * X[:, 0]])
    errors = standard_errors(classes(X), X)
    marked = errors.to_frame().filter("on_boundary")
    assert set(marked["column"]) == {6, 7, 8}
    assert marked.filter(column=8)["component"].to_list() == [0, 0]
    n = (z == 0).sum()
    assert_allclose(errors.summaries_interval[:, 0, -1], [0, 3.8415 / (n + 3.8415)], atol=1e-4)


@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
def test_what_the_rows_cannot_identify_has_infinite_errors():
    X = answers(np.random.default_rng(0), 500)[0][:, :2]
    errors = standard_errors(classes(X), X)
    assert np.isinf(errors.weights).all()
    assert_array_equal(errors.weights_interval, [[0, 0], [1, 1]])
    assert "flat in 2 directions" in errors.notes[0]


def test_a_large_table_is_sampled_with_its_rare_component(monkeypatch):
    X = np.random.default_rng(0).standard_normal((6000, 2))
    X[:2500] += 3
    X[:20] += 30
    model = GaussianMixture(3, random_state=0).fit(X)
    whole = standard_errors(model, X)
    monkeypatch.setattr(information, "_MOST_ROWS", 2000)
    assert_allclose(standard_errors(model, X).means, whole.means, rtol=0.15)


def test_too_many_parameters_are_named_as_the_reason(monkeypatch):
    monkeypatch.setattr(information, "MOST_PARAMETERS", 10)
    monkeypatch.setattr("mixtura._inference.errors._N_BOOT", 5)
    X, z = answers(np.random.default_rng(0), 300)
    model = classes(X)
    with pytest.raises(ValueError, match="13 parameters are too many"):
        standard_errors(model, X, 0)
    with pytest.warns(UserWarning, match="5 refits instead"):
        assert standard_errors(model, X, random_state=0).n_boot == 5
    assert "as known" in relate_outcomes(model, X, z).notes[0]


def test_three_step_errors_are_the_response_of_all_three_steps_to_the_rows():
    """Whole PSUs are made heavier in turn, and everything is estimated again."""
    rng = np.random.default_rng(0)
    X, z = answers(rng, 600)
    y, psu, model = rng.normal(z), np.arange(600) % 6, classes(X)
    start, U = np.append(model.weights_[1], model.mixture_.means), np.c_[np.ones(600), y]

    def three_steps(factors):
        w, theta = factors[psu], start
        for _ in range(300):
            gamma = special.softmax(log_joint(theta, X), axis=1)
            N = w @ gamma
            theta = np.append(N[1] / N.sum(), (gamma.T * w) @ X / N[:, None])
        D = (gamma.T * w) @ gamma / N[:, None]
        unmixed = w[:, None] * gamma @ np.linalg.inv(D)

        def gradient(b):
            p = special.expit(U @ b)
            return w * (gamma / (np.c_[1 - p, p] @ D) @ (D[1] - D[0])) * p * (1 - p) @ U

        return np.append(
            optimize.root(gradient, [-1, 1], tol=1e-10).x, y @ unmixed / unmixed.sum(axis=0)
        )

    expected = np.linalg.norm(jacobian(three_steps, np.ones(6), 1e-3), axis=1) * (6 / 5) ** 0.5
    effects, means = (f(model, X, y, psu=psu) for f in (relate_covariates, relate_outcomes))
    assert_allclose(np.append(effects.standard_errors[1], means.standard_errors), expected, 5e-3)


@pytest.mark.usefixtures("shared")
def test_the_error_of_gpa_is_near_that_of_mplus_for_every_seed():
    """Mplus assigns each row to one class, and takes the classes as known."""
    table, found = read("cheating"), []
    for seed in range(3):
        model = classes(table.drop("GPA"), seed=seed)
        effects = relate_covariates(required_result(model, ""), table, ["GPA"], random_state=seed)
        found.append(effects.to_frame().filter(pl.col("term") == "GPA").row(0, named=True))
    assert np.ptp([own["standard_error"] for own in found]) < 0.002
    assert 0.255 < found[0]["standard_error"] < 0.33
    known = relate_covariates(model, table, ["GPA"], n_boot=0)
    assert known.standard_errors[1, 1] == pytest.approx(0.255, abs=0.01)
