"""Markov chains and covariates, against enumeration, SciPy and published figures."""

import itertools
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
from mixtura import ConditionalMixture, HiddenMarkovModel, Mixture
from mixtura._data.dataset import Dataset
from mixtura._fit.latent import fit_with_covariates
from mixtura._fit.specification import Specification
from mixtura._model.markov import HiddenMarkov
from mixtura._model.units import Steps
from mixtura._model.variables import asked_variables
from mixtura._rows import Block
from mixtura._sources.opening import open_rows
from mixtura._sources.units import open_predictors, units_of

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


def regimes(rng, n, stay=0.9):
    return rng.integers(2, size=n)[np.maximum.accumulate(np.arange(n) * (rng.random(n) > stay))]


def one_series(n):
    return Steps.of(units_of(None, n, are_rows=False))


def plain(K=2):
    return HiddenMarkovModel(K, "gaussian", "full", random_state=0, tails="normal")


@given(st.integers(1, 3), st.integers(1, 5), st.integers(0, 10**6))
def test_the_recursions_agree_with_a_sum_over_all_paths(K, n, seed):
    rng = np.random.default_rng(seed)
    initial, A, means = rng.dirichlet(np.ones(K)), rng.dirichlet(np.ones(K), K), rng.normal(size=K)
    x = np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n))
    b = np.nan_to_num(stats.norm.pdf(x[:, None], means), nan=1)
    paths = np.array([*itertools.product(range(K), repeat=n)])
    p = initial[paths[:, 0]] * A[paths[:, :-1], paths[:, 1:]].prod(1) * b[range(n), paths].prod(1)
    model = HiddenMarkov(Mixture(np.ones(K) / K, means, np.ones(K)), initial, A)
    found = model.smoothed(Block(x[:, None]), one_series(n))
    assert found.log_density.sum() == pytest.approx(np.log(p.sum()))
    assert found.probabilities == pytest.approx(np.tensordot(p, np.eye(K)[paths], 1) / p.sum())
    path = model.path(Block(x[:, None]), one_series(n))
    assert p[(paths == path).all(axis=1)] == pytest.approx(p.max())


def test_long_series_far_rows_and_impossible_transitions():
    mixture = Mixture([0.3, 0.7], [0, 2], [1, 1])
    X = mixture.sample(500_000, 0)[0]
    X[7] = 1e4
    independent = HiddenMarkov(mixture, mixture.weights, np.tile(mixture.weights, (2, 1)))
    found = independent.smoothed(Block(X), one_series(len(X)))
    assert np.abs(found.probabilities - mixture.responsibilities(X)).max() < 1e-10
    assert found.log_density.sum() == pytest.approx(mixture.logpdf(X).sum(), rel=1e-13)
    one_way = HiddenMarkov(mixture, np.array([1.0, 0]), np.array([[0.5, 0.5], [0, 1]]))
    found = one_way.smoothed(Block(np.array([[0], [1e4], [-1e4], [1e200]])), one_series(4))
    assert found.probabilities.sum(axis=1) == pytest.approx(1)


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    x = 2.5 * regimes(rng, 400, 0.7) + rng.normal(size=400)
    x[rng.random(400) < 0.1] = np.nan
    return pd.DataFrame({"who": np.arange(400) // 5, "wave": 2.0 * (np.arange(400) % 5), "x": x})


@pytest.fixture(scope="module")
def fitted(panel):
    return plain().fit(panel[["x"]], panel.who)


def test_a_weighted_panel_is_fitted_as_by_a_direct_maximisation(panel):
    w = 1.0 + np.arange(80) % 3
    model, X = plain().fit(panel[["x"]], panel.who, w.repeat(5)), panel.x.to_numpy().reshape(-1, 5)

    def loss(theta):
        p = special.expit(theta[:3])
        alpha, *A = np.c_[p, 1 - p]
        b = np.nan_to_num(stats.norm.pdf(X[..., None], theta[3:5], np.exp(theta[5:] / 2)), nan=1)
        for t in range(5):
            alpha = alpha * b[:, t] @ A
        return -w @ np.log(alpha.sum(axis=1))

    odds = special.logit([model.initial_[0], *model.transitions_[:, 0]])
    theta = np.r_[odds, model.means_[:, 0], np.log(model.mixture_.covariances.ravel())]
    assert (model.log_likelihood_, model.n_parameters_) == pytest.approx((-loss(theta), 7))
    assert -optimize.minimize(loss, theta).fun < model.log_likelihood_ + 1e-4


@pytest.mark.parametrize("entries", [1 << 20, 2_000])  # The second cuts the rows into pieces.
def test_errors_are_those_of_the_scores_of_a_plain_filter(panel, entries, monkeypatch):
    monkeypatch.setattr("mixtura._fit.information._ENTRIES_AT_ONCE", entries)
    model = plain().set_params(standard_errors=True).fit(panel[["x"]], panel.who)

    def each(theta):
        (alpha, *A), found = np.c_[theta[4:], 1 - theta[4:]], []
        for x in panel.x.to_numpy().reshape(-1, 5).T:
            alpha = alpha * np.nan_to_num(
                stats.norm.pdf(x[:, None], theta[:4:2], theta[1:4:2]), nan=1
            )
            found.append(total := alpha.sum(axis=1))
            alpha = alpha / total[:, None] @ A
        return np.log(found).ravel()

    free = model.standard_errors_[[0, 1, 2, 3, 4, 6, 8]]
    assert free["estimate"][5:].to_list() == pytest.approx(model.transitions_[:, 0])
    scores = optimize.approx_fprime(free["estimate"].to_numpy(), each)
    errors = np.sqrt(np.linalg.inv(scores.T @ scores).diagonal())
    assert free["standard_error"].to_numpy() == pytest.approx(errors, rel=2e-3)


def test_rows_in_any_order_and_skipped_visits(panel, fitted, tmp_path):
    rows = panel[panel.x.notna() | (panel.wave == 0)].sample(frac=1, random_state=0)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    wanted = fitted.predict_proba(panel, "who")[rows.index]
    dask = pytest.importorskip("dask.dataframe").from_pandas(rows.reset_index(drop=True), 5)
    for X in (rows, path, pl.read_csv(path), dask):
        model = clone(fitted).fit(X, "who", time="wave")
        assert model.log_likelihood_ == pytest.approx(fitted.log_likelihood_)
        assert model.predict_proba(X, "who", time="wave") == pytest.approx(wanted, abs=1e-2)
    dated = panel.assign(wave=pd.to_datetime(panel.wave, unit="D"))[::-1]
    dated.to_csv(path, index=False)
    for X in (dated, path):
        assert fitted.predict(X, "who", time="wave").tolist() == fitted.labels_[::-1].tolist()
    with pytest.raises(ValueError, match="time 2 is repeated in unit 0"):
        model.fit(panel.assign(wave=panel.wave.clip(upper=2)), "who", time="wave")
    with pytest.raises(ValueError, match="unit 0 have different weights"):
        model.fit(panel[["x"]], panel.who, 1 + panel.wave)


def test_forecasts_samples_and_files(panel, fitted, tmp_path):
    last = fitted.predict_proba(panel, "who")[4::5]
    assert fitted.forecast(panel, "who") == pytest.approx(last @ fitted.transitions_)
    assert fitted.model_.given(last[0]).weights == pytest.approx(last[0])
    X, z = fitted.sample(40_000)
    stays = [np.sum(z == k) / np.sum((z[:-1] == k) & (z[1:] != k)) for k in range(2)]
    assert stays == pytest.approx(fitted.durations_, rel=0.1)
    assert X[z == 1].mean() == pytest.approx(fitted.means_[1, 0], abs=0.05)
    fitted.save(path := tmp_path / "model.json")
    for other in (HiddenMarkovModel.load(path), pickle.loads(pickle.dumps(fitted))):
        assert other.score(panel, "who") == fitted.score(panel, "who")
    with pytest.raises(ValueError, match=r"open it with HiddenMarkovModel\.load"):
        mixtura.load(path)


def test_types_do_not_follow_from_ignoring_time():
    rng = np.random.default_rng(0)
    z, model = regimes(rng, 600, 0.95), HiddenMarkovModel([1, 2, 3], random_state=0)
    model.fit(rng.normal(size=600) * (1 + 2 * z))  # Without time, it has heavy tails.
    assert (model.n_components_, model.mixture_.degrees_of_freedom) == (2, None)
    model.fit(rng.poisson(3 + 4 * z))  # Without time, it is overdispersed.
    assert (model.n_components_, model.n_parameters_) == (2, 5)


def test_a_series_longer_than_its_sample_keeps_a_brief_regime():
    rng = np.random.default_rng(0)
    z = regimes(rng, 20_000)
    z[9_000:9_200] = 2
    model = plain(3).fit(X := 4.0 * z + rng.normal(size=len(z)))
    assert np.mean(model.means_[model.labels_, 0].round() == 4 * z) > 0.99
    assert model.score_samples(X).sum() == pytest.approx(model.log_likelihood_)


def with_covariates(X, covariates, sizes):
    opened = open_rows(X, types="auto")
    asked = Specification(sizes, None, "bic", variables=asked_variables("auto", opened.schema))
    data = Dataset.of(opened.source, opened.schema)
    result, figures, notes = fit_with_covariates(data, *open_predictors(covariates)[:2], asked, 0)
    return result, result.conditional, notes, figures


def test_covariates_are_fitted_as_by_a_direct_maximisation(tmp_path):
    rng = np.random.default_rng(0)
    U = pd.DataFrame({"age": rng.normal(40, 10, 400), "sex": rng.choice(["f", "m"], 400)})
    terms = np.c_[np.ones(400), U.age, U.sex == "m"]
    z = rng.random(400) < special.expit(terms @ [-5, 0.1, 1])
    X = pd.DataFrame({"x": 3 * z + rng.normal(size=400)})
    result, model, _, figures = with_covariates(X, U, (1, 2, 3))

    def each(theta):
        p, b = special.expit(terms @ theta[:3]), stats.norm.pdf(X, theta[3:5], theta[5])
        return np.log((1 - p) * b[:, 0] + p * b[:, 1])

    mixture = model.mixture
    theta = np.r_[model.coefficients[1], mixture.means[:, 0], mixture.covariances[0, 0] ** 0.5]
    assert (result.log_likelihood, result.n_parameters) == pytest.approx((each(theta).sum(), 6))
    assert (
        -optimize.minimize(lambda own: -each(own).sum(), theta).fun < result.log_likelihood + 1e-4
    )
    scores = optimize.approx_fprime(theta, each)
    errors = np.sqrt(np.linalg.inv(scores.T @ scores).diagonal())
    assert model.standard_errors[1] == pytest.approx(errors[:3], rel=1e-3)
    assert [own.standard_error for own in figures] == pytest.approx(errors[[3, 5, 4, 5]], rel=1e-3)
    model.save(path := tmp_path / "model.json")
    assert ConditionalMixture.load(path).logpdf(X, U) == pytest.approx(each(theta))
    assert model.prior(U.assign(age=np.nan))[0] == pytest.approx(mixture.weights)
    assert model.sample(U.loc[[0] * 5_000], 0)[1].mean() == pytest.approx(
        model.prior(U)[0, 1], abs=0.03
    )
    with pytest.raises(ValueError, match="holds a mixture with covariates"):
        mixtura.load(path)


def test_published_figures(shared):
    rows = pd.read_csv(shared / "studies/cheating.csv")
    result, model, notes, _ = with_covariates(rows.iloc[:, :4], rows.GPA, (2,))
    found = result.log_likelihood, model.coefficients[1, 1], model.standard_errors[1, 1]
    assert found == pytest.approx((-429.638, -0.842, 0.281), abs=1e-3)
    assert "leaves out 4 rows" in notes[0]
    wide = pd.read_csv(shared / "studies/lsay_attitudes.csv", na_values=9999).to_numpy()[:, 2:]
    chain = HiddenMarkovModel(4, random_state=0).fit(
        wide.reshape(-1, 5), np.arange(2 * len(wide)) // 2
    )
    assert (chain.log_likelihood_, chain.n_parameters_) == pytest.approx((-14542.768, 35), abs=1e-3)
    assert np.sort(chain.transitions_.diagonal()) == pytest.approx(
        [0.267, 0.301, 0.524, 0.559], abs=2e-3
    )
