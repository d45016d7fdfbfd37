"""Inference for factor models, under priors, and with measurement errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixtura import GaussianMixture, bootstrap_lrt, relate_outcomes, stability, standard_errors

N, D = 400, 12
Z = (np.arange(N) % 5 < 2).astype(int)
SIZES = np.bincount(Z)
KINDS = {
    "factor": {"covariance_type": "factor", "n_factors": 2},
    "chosen factors": {"covariance_type": "factor"},
    "conjugate": {"prior": "conjugate"},
    "shrinkage": {"prior": "auto"},
}


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((2, D))
    return 8 * Z[:, None] + rng.standard_normal((N, 2)) @ loadings + rng.standard_normal((N, D))


@pytest.fixture(scope="module", params=KINDS.values(), ids=KINDS)
def model(request, X):
    return GaussianMixture(2, random_state=0, **request.param).fit(X)


def test_errors_follow_the_textbook(X, model):
    errors, S = standard_errors(model, X, 100, 0), model.mixture_.covariances
    variances = np.array([X[k == Z].var(axis=0) for k in (0, 1)])
    assert_allclose(errors.means, np.sqrt(variances / SIZES[:, None]), rtol=0.3)
    wishart = np.sqrt((S**2 + variances[:, None] * variances[..., None]) / SIZES[:, None, None])
    assert 0.5 < np.median(errors.covariances / wishart) < 1.1  # Structure only lowers them.
    low, high = errors.covariances_interval
    assert ((low < S) & (high > S)).mean() > 0.97
    assert errors.n_failed == 0


def test_the_groups_are_stable_and_related(X, model):
    assert stability(model, X, 3, 0).jaccard.min() > 0.99
    y = np.random.default_rng(1).normal(Z)
    assert_allclose(relate_outcomes(model, X, y).means[:, 0], np.bincount(Z, y) / SIZES)


def test_the_test_rejects_too_few_components_and_no_more(X, model):
    one, two = (bootstrap_lrt(X, K, None, 6, 0, model=model) for K in (1, 2))
    assert one.statistic > 3 * one.null_statistics.max()
    assert two.statistic < 2 * two.null_statistics.max()


def test_measurement_errors_go_with_their_rows():
    rng = np.random.default_rng(0)
    sigma = rng.choice([0.1, 3.0], (N, 1))
    X, y = rng.normal(rng.normal(40 * Z[:, None]), sigma), rng.normal(Z)
    model = GaussianMixture(2, random_state=0).fit(X, errors=sigma)
    information = np.bincount(Z, 1 / (model.covariances_[Z, 0, 0] + sigma[:, 0] ** 2))
    found = standard_errors(model, X, 200, 0, errors=sigma)
    assert_allclose(found.means[:, 0], information**-0.5, rtol=0.2)
    assert stability(model, X, 3, 0, errors=sigma).jaccard.min() == 1
    means = relate_outcomes(model, X, y, errors=sigma).means
    assert_allclose(means[:, 0], np.bincount(Z, y) / SIZES)
    with pytest.raises(ValueError, match="measurement errors"):
        relate_outcomes(model, X, y)
