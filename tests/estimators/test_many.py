import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mixtura import BayesianGaussianMixture, GaussianMixture, GaussianMixtureSearch, fit_many
from tests.support import blobs


def tables():
    found = [blobs(n, d=2, K=2, spread=2.5, seed=n)[0] for n in (90, 100, 110, 120, 400, 3000)]
    found[1][::7, 0] = np.nan
    return [*found, found[0][:, :1], pd.DataFrame(found[2], columns=["a", "b"])]


@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        GaussianMixture(2, random_state=0),
        GaussianMixture(3, covariance_type="tied", random_state=1),
        GaussianMixture(2, noise=True, random_state=2),
        BayesianGaussianMixture(n_components=3, random_state=0),
        GaussianMixtureSearch(range(1, 4), random_state=0),
    ],
    ids=repr,
)
def test_each_is_as_if_fitted_alone(estimator):
    for X, found in zip(tables(), fit_many(estimator, tables()), strict=True):
        alone = type(estimator)(**estimator.get_params()).fit(X)
        assert found.score(X) == pytest.approx(alone.score(X), abs=1e-6)
        assert_allclose(found.predict_proba(X), alone.predict_proba(X), atol=1e-3)
        assert found.mixture_.columns == alone.mixture_.columns
    assert not hasattr(estimator, "n_features_in_")


def test_a_table_that_fails_does_not_lose_the_others():
    X = blobs(100, d=1, K=2)[0]
    with pytest.warns(UserWarning, match="Table 1: It was not fitted.* Likewise for 2"):
        first, short, infinite, last = fit_many(GaussianMixture(2), [X, X[:1], X * np.inf, X + 1])
    assert "cannot be fitted to 1 row" in str(short)
    assert "infinity" in str(infinite)
    assert_allclose(first.means_ + 1, last.means_, atol=1e-3)


def test_no_tables_give_no_fits():
    assert fit_many(GaussianMixture(2), iter([])) == []
