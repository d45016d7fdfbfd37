"""Column types with noise, factors, fixed parameters, batches and single steps of EM."""

import json

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import mixtura
from mixtura import Mixture, MixtureModel, Noise, em_steps
from tests.columns import oracle
from tests.model.test_files import SAVED
from tests.support import agreement

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")

GAUSSIAN = {"type": "gaussian", "distribution": "normal"}
LOGNORMAL = {"type": "lognormal", "distribution": "lognormal"}
COUNT = {"type": "count", "distribution": "Poisson", "mean": [2.0, 6.0]}
RATING = {"type": "ordinal", "distribution": "levels", "levels": [1, 2, 3]} | {
    "probabilities": [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]]
}
OTHERS = [
    {
        "type": "hurdle",
        "distribution": "gamma",
        "zero": [0.3, 0.5],
        "mean": [2, 5],
        "shape": [3, 3],
    },
    {"type": "censored", "distribution": "normal", "limits": [0, 10], "step": 0}
    | {"mean": [1, 9], "variance": [2, 2]},
    {"type": "circular", "distribution": "von Mises", "period": 24}
    | {"mean": [0, 9], "concentration": [4, 4]},
]
SPREAD = [[[1, 0.2], [0.2, 0.25]], [[1.5, -0.2], [-0.2, 0.2]]]


def simple(weights=(0.6, 0.4), means=((0, 1), (3, 2)), **more):
    variables = [GAUSSIAN, LOGNORMAL, COUNT, RATING]
    return Mixture(weights, means, SPREAD, variables=variables, **more)


def noisy():
    box = Noise(0.1, [-12, 0.02, 0, 1, 0, 0, 0], [15, 900, 30, 3, 40, 10, 24])
    variables = [GAUSSIAN, LOGNORMAL, COUNT, RATING, *OTHERS]
    return Mixture([0.55, 0.35], [[0, 1], [3, 2]], SPREAD, variables=variables, noise=box)


def with_factors():
    rng = np.random.default_rng(0)
    means, W = [[0] * 6, [1.5] * 6], rng.uniform(0.3, 1, (2, 6, 1)) * [[[1]], [[-1]]]
    variables = [COUNT, LOGNORMAL, *[GAUSSIAN] * 5, RATING]
    psi = np.full((2, 6), 0.2)
    return Mixture([0.6, 0.4], means, loadings=W, uniquenesses=psi, variables=variables)


def holed(X, share=0.08):
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)


def gamma_of(mixture, X):
    return special.softmax(oracle.log_joint(oracle.saved_form(mixture), X), axis=0)


def sums(gamma, X):
    """Each component's sufficient statistics under `simple`, for complete rows."""
    Y = np.column_stack([X[:, 0], np.log(X[:, 1])])
    terms = np.ones(len(X)), Y, Y[:, :, None] * Y[:, None], X[:, 2], X[:, 3:] == [1, 2, 3]
    return [np.tensordot(gamma, own, 1) for own in terms]


def assert_is_m_step(mixture, N, first, second, counts, ratings, tolerance=1e-8):
    saved, mu = oracle.saved_form(mixture), first / N[:, None]
    expected = {
        "weights": N / N.sum(),
        "means": mu,
        "covariances": second / N[:, None, None] - mu[:, :, None] * mu[:, None],
        "mean": counts / N,
        "probabilities": ratings / N[:, None],
    }
    found = saved | saved["variables"][2] | saved["variables"][3]
    for name, values in expected.items():
        assert_allclose(found[name], values, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("truth", [noisy, with_factors])
def test_the_density_is_scipy_s_and_the_file_holds_it(truth, tmp_path):
    X = holed((mixture := truth()).sample(300, 0)[0])
    assert_allclose(mixture.joint_logpdf(X).T, oracle.log_joint(oracle.saved_form(mixture), X))
    mixture.save(tmp_path / "model.json")
    assert mixtura.load(tmp_path / "model.json") == mixture


@pytest.mark.parametrize("truth", [noisy, with_factors])
def test_samples_follow_the_density(truth):
    """Then each state's rows have, on average, the responsibilities that their share implies."""
    X, z = (mixture := truth()).sample(30_000, 0)
    for j in range(mixture.n_columns):
        gamma = mixture.marginal(j).responsibilities(X[:, j])
        states = np.eye(gamma.shape[1])[z]
        assert_allclose(states.T @ gamma / len(X), gamma.T @ gamma / len(X), atol=0.006)


@pytest.mark.parametrize("truth", [noisy, with_factors, lambda: simple(degrees_of_freedom=6.0)])
def test_conditioning_imputing_and_drawing_gaps_agree(truth):
    x, y = (mixture := truth()).sample(2, 1)[0]
    known, rest = [0, 2, 3], [1, *range(4, len(x))]
    given, row = mixture.condition(dict(zip(known, x[known], strict=True))), x.copy()
    y[known], row[rest], saved = x[known], np.nan, oracle.saved_form(mixture)
    expected = oracle.log_density(saved, np.array([y, row]))
    assert given.logpdf([y[rest]]) == pytest.approx(expected[0] - expected[1])

    drawn = mixture.sample_missing(np.tile(row, (20_000, 1)), 0)
    assert_array_equal(drawn[0, known], x[known])
    for ours, theirs in zip(drawn[:, rest].T, given.sample(20_000, 1)[0].T, strict=True):
        assert stats.ks_2samp(ours, theirs).pvalue > 1e-4
    if not mixture.degrees_of_freedom:
        error = 4 * drawn.std(axis=0) / np.sqrt(len(drawn))
        assert (np.abs(mixture.impute([row])[0] - drawn.mean(axis=0)) < error)[[1, 4, 5]].all()


def test_the_saved_file_of_version_3_opens_whole():
    mixture = mixtura.load(path := SAVED / "version-3-combined.json")
    X = holed(mixture.sample(50, 0)[0])
    assert_allclose(mixture.joint_logpdf(X).T, oracle.log_joint(json.loads(path.read_bytes()), X))
    assert (mixture.types["hour"], mixture.loadings.shape) == ("circular", (2, 3, 1))


def test_noise_takes_the_stray_rows_of_a_typed_table(tmp_path):
    X, z = (truth := noisy()).sample(900, 0)
    X = holed(X, 0.03)
    model = MixtureModel(range(1, 4), truth.types, "VVV", "normal", noise=True, random_state=0)
    model.fit(X)
    assert model.best_params_["n_components"] == 2
    assert (model.predict(X) == z).mean() > 0.97
    saved = oracle.saved_form(model.mixture_)
    assert model.log_likelihood_ == pytest.approx(oracle.log_density(saved, X).sum())
    shares = gamma_of(model.mixture_, X).mean(axis=1)
    assert_allclose([*model.weights_, model.noise_weight_], shares, atol=1e-3)
    mixtura.save_report(model, X, tmp_path / "report.html")
    assert "scattered noise" in (tmp_path / "report.html").read_text("utf-8")


def test_a_number_is_the_noise_s_density_over_the_correlated_columns():
    X = simple().sample(300, 0)[0]
    model = MixtureModel(2, simple().types, "VVV", "normal", noise=0.01, random_state=0)
    noise = model.fit(X).mixture_.noise
    assert (noise.high[0] - noise.low[0]) * np.log(noise.high[1] / noise.low[1]) == pytest.approx(
        100
    )
    with pytest.raises(ValueError, match="use noise=True"):
        MixtureModel(2, "count", noise=0.01).fit(X[:, 2:])


def test_factors_beside_other_types_reach_the_maximum():
    X, z = (truth := with_factors()).sample(600, 0)
    X = holed(X, 0.02)
    model = MixtureModel(range(1, 4), truth.types, "factor", random_state=0).fit(X)
    assert model.mixture_.loadings.shape == (2, 6, 1)
    assert model.n_parameters_ == 1 + 2 * (3 * 6 + 1 + 2)
    assert agreement(model.predict(X), z) > 0.95
    saved = oracle.saved_form(model.mixture_)
    names = "means", "loadings", "uniquenesses"

    def loss(steps):
        each = zip(names, steps.reshape(3, 2, 6), strict=True)
        moved = {n: saved[n] + 0.01 * own.reshape(np.shape(saved[n])) for n, own in each}
        return -oracle.log_density(saved | moved, X).sum()

    assert model.log_likelihood_ == pytest.approx(-loss(np.zeros(36)))
    best = optimize.minimize(loss, np.zeros(36), options={"maxiter": 2})
    assert -best.fun < model.log_likelihood_ + 0.1
    figure = mixtura.plot_pairs(model, X, figure=Figure())
    assert len(figure.axes) == 10


def test_em_steps_from_a_typed_mixture_are_its_own():
    X = simple().sample(400, 0)[0]
    start, *rest = steps = [*em_steps(X, simple((0.5, 0.5), [[1, 1], [2, 1.5]]))]
    assert start.mixture == simple((0.5, 0.5), [[1, 1], [2, 1.5]])
    for before, after in zip(steps[:3], rest, strict=False):
        assert_is_m_step(after.mixture, *sums(gamma_of(before.mixture, X), X))
        saved = oracle.saved_form(after.mixture)
        assert after.log_likelihood == pytest.approx(oracle.log_density(saved, X).sum())


@pytest.mark.parametrize("truth", [noisy, with_factors, lambda: simple(degrees_of_freedom=6.0)])
def test_em_steps_keep_noise_factors_and_tails_and_never_fall(truth, tmp_path):
    X = holed((start := truth()).sample(300, 0)[0])
    steps = [*em_steps(X, start, max_iter=5)]
    first, last = (oracle.saved_form(step.mixture) for step in (steps[0], steps[-1]))
    assert first.keys() == last.keys()
    assert steps[0].log_likelihood == pytest.approx(start.logpdf(X).sum())
    assert steps[-1].log_likelihood == pytest.approx(oracle.log_density(last, X).sum())
    assert np.diff([step.log_likelihood for step in steps]).min() > 0
    mixtura.save_animation(steps[:2], X, tmp_path / "em.gif", columns=[0, 1])


def test_a_start_keeps_levels_that_no_row_holds():
    town = RATING | {"type": "categorical", "levels": ["a", "b", "c"]}
    start = Mixture([0.5, 0.5], variables=[town, COUNT], columns=["town", "visits"])
    X = start.sample(300, 0)[0].filter(pl.col("town") != "a").select("visits", "town")
    *_, last = em_steps(X, start)
    model = MixtureModel(start=start).fit(X)
    for mixture in (last.mixture, model.mixture_):
        assert mixture.levels == start.levels
        assert mixture.parameters["town"]["probabilities"][:, 0].max() < 1e-9
        assert mixture.logpdf(X).sum() == pytest.approx(model.log_likelihood_, abs=0.01)
    assert_array_equal(model.fit_predict(X), model.predict(X))
    assert mixtura.fit_many(MixtureModel(start=start), [X])[0].mixture_ == model.mixture_


@pytest.mark.parametrize(
    ("fixed", "n_free"), [("weights", 16), ("means", 13), ("covariances", 11), ("independent", 11)]
)
def test_fixed_parameters_stay_and_the_others_solve_the_m_step(fixed, n_free):
    X, start = simple().sample(500, 0)[0], simple((0.5, 0.5), [[0.3, 1], [2.8, 2.1]])
    model = MixtureModel(start=start, fixed=fixed).fit(X)
    N, first, second, counts, ratings = sums(gamma_of(model.mixture_, X), X)
    before, mu = oracle.saved_form(start), first / N[:, None]
    held = np.array(before["means"]) if fixed == "means" else mu
    gap = (mu - held)[:, :, None] * (mu - held)[:, None]
    S = second / N[:, None, None] - mu[:, :, None] * mu[:, None] + gap
    S = np.array(SPREAD) if fixed == "covariances" else S
    counts, ratings = counts / N, ratings / N[:, None]
    if fixed == "independent":
        counts, ratings = np.array(COUNT["mean"]), np.array(RATING["probabilities"])
    N = start.weights if fixed == "weights" else N
    averages = held, S + held[:, :, None] * held[:, None], counts, ratings
    assert_is_m_step(model.mixture_, N, *((N * own.T).T for own in averages), tolerance=2e-3)
    assert model.n_parameters_ == n_free


def test_student_s_degrees_are_fitted_beside_fixed_scales():
    X = simple(degrees_of_freedom=3.0).sample(500, 0)[0]
    start = simple(degrees_of_freedom=12.0)
    model = MixtureModel(start=start, fixed=["weights", "means", "covariances", "independent"])
    saved = oracle.saved_form(start)
    best = optimize.minimize_scalar(
        lambda nu: -oracle.log_density(saved | {"degrees_of_freedom": nu}, X).sum(), bounds=(1, 20)
    )
    assert model.fit(X).degrees_of_freedom_ == pytest.approx(best.x, rel=0.01)
    assert model.n_parameters_ == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": "weights"}, "give a Mixture as start"),
        ({"start": simple(), "fixed": "rates"}, "takes any of"),
        ({"start": simple(), "n_components": 3}, "n_components does not agree"),
        ({"start": simple(), "types": "gaussian"}, "types does not agree"),
        ({"start": simple(), "tails": "student"}, "tails does not agree"),
        ({"start": simple(), "covariance_types": ["EEE", "VVV"]}, "one covariance type"),
        ({"start": simple(), "covariance_types": "factor"}, "start that has factors"),
        ({"start": simple().marginal([1, 0, 2, 3])}, "cannot be lognormal"),
    ],
)
def test_a_start_that_does_not_suit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        MixtureModel(**options).fit(simple().sample(100, 0)[0])


def test_a_batch_is_one_step_of_online_em():
    first, second = np.split(simple().sample(800, 0)[0], 2)
    model = MixtureModel(2, simple().types, "VVV", "normal", forgetting_rate=0.99, random_state=0)
    before = model.partial_fit(first).mixture_
    old, new = (sums(gamma_of(before, X), X) for X in (first, second))
    blend = (0.01 * a + 0.99 * b for a, b in zip(old, new, strict=True))
    assert_is_m_step(model.partial_fit(second).mixture_, *blend, tolerance=1e-5)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(second).sum())
    with pytest.raises(ValueError, match="cannot change between batches"):
        model.set_params(noise=True).partial_fit(second)


@pytest.mark.parametrize("truth", [noisy, with_factors])
def test_a_stream_comes_close_to_the_truth(truth):
    X = (mixture := truth()).sample(12_000, 0)[0]
    family = "VVV" if mixture.loadings is None else "factor"
    model = MixtureModel(
        2, mixture.types, family, "normal", noise=bool(mixture.noise), random_state=0
    )
    scores = [model.partial_fit(batch).score(X) for batch in np.split(X, 30)]
    assert scores[0] < scores[-1] == pytest.approx(mixture.logpdf(X).mean(), abs=0.01)
