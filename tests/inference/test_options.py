"""Every refit is of the model as it was fitted, with all of its options."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from mixtura import (
    BayesianGaussianMixture,
    GaussianMixture,
    GaussianMixtureSearch,
    MixtureModel,
    bootstrap_lrt,
    stability,
    standard_errors,
)
from mixtura._fit.folds import fit_blocks
from mixtura._fit.result import required_result
from mixtura._fit.specification import Procedure
from mixtura._rows import Block

RNG = np.random.default_rng(0)
Z = np.arange(240) % 3 == 0
X = 14 * Z[:, None] + RNG.standard_t(5, (240, 4)) + RNG.normal(size=(240, 1))
X[:, :2] += RNG.normal(size=(240, 1)) * [1, -1] * Z[:, None]  # A second factor.
X[1] = [-9, 6, -7, 5]  # Noise.
ERRORS = RNG.uniform(0, 1.2, X.shape)
MEANS = np.array([[14.5] * 4, [0.5] * 4])  # The smaller group is first.

FREE = {
    "prior": GaussianMixture(2, prior="conjugate"),
    "shrinkage": GaussianMixture(2, prior="auto"),
    "ridge": GaussianMixture(2, reg_covar=4.0),
    "noise": GaussianMixture(2, noise=True),
    "factors": GaussianMixture(2, covariance_type="factor", n_factors=1),
    "errors": GaussianMixture(2),
    "tails": MixtureModel(2, "gaussian", "VVV", "student"),
}
UNTESTABLE = {
    "means": GaussianMixture(2, means_init=MEANS, fixed="means"),
    "weights": GaussianMixture(2, weights_init=[0.2, 0.8], fixed="weights"),
    "covariances": GaussianMixture(
        2, precisions_init=[np.eye(4) / 2, np.eye(4) / 3], fixed="covariances"
    ),
    "variational": BayesianGaussianMixture(2, covariance_prior=400 * np.eye(4)),
}
MODELS = FREE | UNTESTABLE


def fitted(name, **changes):
    given = {"errors": ERRORS} if name == "errors" else {}
    return clone(MODELS[name]).set_params(random_state=0, **changes).fit(X, **given), given


@pytest.mark.parametrize("name", FREE)
def test_the_test_compares_fits_with_the_models_options(name):
    (one, _), (two, given) = fitted(name, n_components=1), fitted(name)
    found = bootstrap_lrt(X, 1, n_boot=2, random_state=0, model=two, **given).statistic
    assert found == pytest.approx(2 * (two.log_likelihood_ - one.log_likelihood_), abs=0.1)
    assert abs(found - bootstrap_lrt(X, 1, n_boot=1, random_state=0).statistic) > 0.5


@pytest.mark.parametrize("name", UNTESTABLE)
def test_the_test_refuses_a_model_that_has_no_larger_one(name):
    with pytest.raises(ValueError, match="variational" if name == "variational" else "fixed"):
        bootstrap_lrt(X, 2, n_boot=2, model=fitted(name)[0])


@pytest.mark.parametrize("name", MODELS)
def test_fresh_refits_are_of_the_same_model(name):
    """Stability, the share of wrong assignments and calibration all refit in this way."""
    model, given = fitted(name)
    specification = required_result(model, "").specification
    (again,) = fit_blocks([Block(X, **given)], specification, Procedure(1))
    assert_allclose(again.mixture.weights, model.mixture_.weights, atol=0.002)
    assert_allclose(again.mixture.means, model.mixture_.means, atol=0.02)
    assert_allclose(again.mixture.covariances, model.mixture_.covariances, atol=0.05)
    assert stability(model, X, 4, 0, **given).jaccard.min() > 0.9


@pytest.mark.parametrize("name", MODELS)
def test_resamples_are_centred_on_the_model(name):
    model, given = fitted(name)
    errors = standard_errors(model, X, 60, 0, level=0.5, **given)
    for field in ("weights", "means", "covariances"):
        centre, error = getattr(errors, f"{field}_interval").mean(axis=0), getattr(errors, field)
        assert (abs(centre - getattr(model.mixture_, field)) <= error + 1e-9).all()
        assert (error.max() < 1e-9) == (field == name)


def test_a_least_share_chooses_the_model_and_does_not_censor_its_intervals():
    search = GaussianMixtureSearch([1, 2], "VVV", random_state=0, min_share=0.32).fit(X)
    assert standard_errors(search, X, 60, 0).weights_interval.min() < 0.32
