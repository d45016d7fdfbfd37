"""Each distribution: its density against SciPy's, and its fit against a numerical maximum."""

import copy
import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from mixtura import MixtureModel
from tests.columns import oracle

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")

N = 400
# For each distribution: its type, and a column given the groups z.
DRAWS = {
    "Poisson": ("count", lambda rng, z: rng.poisson(2 + 7 * z)),
    "negative binomial": ("count", lambda rng, z: rng.negative_binomial(1.5, 0.3 - 0.25 * z)),
    "zero-inflated Poisson": ("count", lambda rng, z: rng.poisson(3 + 7 * z) * _coin(rng, z)),
    "zero-inflated negative binomial": (
        "count",
        lambda rng, z: rng.negative_binomial(4, 0.2 - 0.1 * z) * _coin(rng, z),
    ),
    "ordered probit with one spread": ("ordinal", lambda rng, z: _rated(rng.normal(z))),
    "ordered probit": ("ordinal", lambda rng, z: _rated(rng.normal(z, 0.6 + z))),
    "beta": ("bounded:-1..3", lambda rng, z: 4 * rng.beta(0.6 + 5 * z, 3) - 1),
    "lognormal hurdle": ("hurdle", lambda rng, z: rng.lognormal(2 * z, 1.3) * _coin(rng, z)),
    "gamma hurdle": ("hurdle", lambda rng, z: rng.gamma(0.8, 1 + 9 * z) * _coin(rng, z)),
    "normal censored": ("censored", lambda rng, z: rng.normal(2 * z).clip(-0.5, 2.5)),
    "lognormal censored": ("censored", lambda rng, z: rng.lognormal(2 * z).clip(0.6, None)),
    "levels ordinal": ("ordinal", lambda rng, z: rng.normal(2 + z, 1.3).round().clip(1, 4)),
    "levels categorical": ("categorical", lambda rng, z: 10 * rng.binomial(2, 0.3 + 0.4 * z)),
    "von Mises": ("circular", lambda rng, z: rng.vonmises(2 * z, 3 + 2 * z) % (2 * np.pi)),
    "lognormal": ("lognormal", lambda rng, z: rng.lognormal(z)),
    "normal student": ("gaussian", lambda rng, z: 3 * z + rng.standard_t(3, len(z))),
}


def _coin(rng, z):
    return rng.random(len(z)) < 0.5 + 0.3 * z


def _rated(values):
    return np.digitize(values, [-1, -0.6, 0, 0.2, 0.8, 1.2, 1.5])


@functools.cache
def fitted(name):
    """A column of this kind beside a Gaussian one, with gaps and weights."""
    rng, (kind, draw) = np.random.default_rng(0), DRAWS[name]
    z = (rng.random(N) < 0.4).astype(int)
    X = np.column_stack([draw(rng, z), rng.normal(3 * z)])
    X[rng.random(X.shape) < 0.08] = np.nan
    weights, tails = rng.uniform(0.5, 1.5, N), "student" if "student" in name else "normal"
    model = MixtureModel(2, {0: kind, 1: "gaussian"}, "full", tails, random_state=0)
    model.set_params(weight_type="frequency", structure="plain" if "levels" in name else "auto")
    model.fit(X, sample_weight=weights)
    return X, weights, model, oracle.saved_form(model.mixture_)


def moved(saved, steps):
    """With each free parameter moved by the next step, on a scale that has no bounds."""
    saved = copy.deepcopy(saved)

    def step(values):
        return np.reshape([next(steps) for _ in range(np.size(values))], np.shape(values))

    def shares(p):
        p = np.array(p)
        return special.softmax(np.log(p) + np.insert(step(p[..., 1:]), 0, 0, axis=-1), axis=-1)

    saved["weights"], saved["means"] = (
        shares(saved["weights"]),
        saved["means"] + step(saved["means"]),
    )
    L = np.linalg.cholesky(np.reshape(saved["covariances"], (2, -1, len(saved["means"][0]))))
    lower = (slice(None), *np.tril_indices(L.shape[1]))
    L[lower] += step(L[lower])
    saved["covariances"] = L @ L.mT
    if saved["degrees_of_freedom"]:
        saved["degrees_of_freedom"] *= np.exp(next(steps))
    entry = saved["variables"][0]
    for name, values in entry.items():
        if name == "probabilities" and "thresholds" not in entry:
            entry[name] = shares(values)
        elif name == "thresholds":  # The outer two fix the scale.
            entry[name] = np.add(values, np.pad(step(values[0][1:-1]), 1))
        elif name == "spread" and entry["distribution"].endswith("one spread"):
            entry[name] = np.multiply(values, np.exp(next(steps)))
        elif name == "zero":
            entry[name] = special.expit(special.logit(values) + step(values))
        elif name in ("log_mean", "location") or (
            name == "mean" and entry["type"] in ("censored", "circular")
        ):
            entry[name] = values + step(values)
        elif name in oracle.PER_COMPONENT:
            entry[name] = values * np.exp(step(values))
    return saved


@pytest.mark.parametrize("name", DRAWS)
def test_the_density_is_scipy_s(name):
    X, weights, model, saved = fitted(name)
    assert name.startswith(distribution := saved["variables"][0]["distribution"])
    assert len(name.split()) <= len(distribution.split()) + 1
    expected = oracle.log_density(saved, X)
    assert_allclose(model.score_samples(X), expected, atol=1e-9)
    assert_allclose(model.mixture_.logpdf(X), expected, atol=1e-9)
    assert model.log_likelihood_ == pytest.approx(weights @ expected, abs=1e-7)


@pytest.mark.parametrize("name", DRAWS)
def test_no_numerical_search_improves_the_fit(name):
    X, weights, model, saved = fitted(name)
    spare = iter(np.zeros(model.n_parameters_))
    moved(saved, spare)
    assert next(spare, None) is None

    def loss(steps):
        return -weights @ oracle.log_density(moved(saved, iter(steps)), X)

    best = optimize.minimize(loss, np.zeros(model.n_parameters_), options={"maxiter": 4})
    assert -best.fun < model.log_likelihood_ + 1e-3


@pytest.mark.parametrize("name", DRAWS)
def test_samples_follow_the_density(name):
    """Under the true law, the score of every parameter has mean 0."""
    _, _, model, saved = fitted(name)
    X, _ = model.mixture_.sample(20_000, 0, exact=True)
    at_fit = oracle.log_density(saved, X)
    for steps in 1e-6 * np.eye(model.n_parameters_):
        score = oracle.log_density(moved(saved, iter(steps)), X) - at_fit
        assert stats.ttest_1samp(score, 0).pvalue > 1e-4


@pytest.mark.parametrize(
    "name", [name for name in DRAWS if name not in ("normal student", "von Mises")]
)
def test_the_means_are_those_of_samples(name):
    mixture = fitted(name)[2].mixture_
    X, z = mixture.sample(40_000, 1)
    for k in range(2):
        error = np.sqrt(mixture.covariances[k].diagonal() / (z == k).sum())
        assert (np.abs(X[z == k].mean(axis=0) - mixture.means[k]) < 4 * error).all()


@pytest.mark.parametrize("name", DRAWS)
def test_em_never_lowers_the_likelihood(name):
    result = fitted(name)[2].__mixtura_result__()
    assert len(result.trace) > 2
    assert np.diff(result.history).min() > -1e-8
    assert np.diff(result.approach).min(initial=0) > -1e-3  # Starts are ranked with 7 digits.
