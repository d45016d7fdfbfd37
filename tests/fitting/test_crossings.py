"""Clusters that share a place, and differ in their correlations."""

import numpy as np
import pytest

from benchmarks import synthetic
from mixtura import GaussianMixture, fit_many

SPREAD = 0.4  # In 12 columns, the means then lie about two standard deviations apart.


@pytest.mark.parametrize("seed", [102, 107, 109])  # Splits along axes alone miss a cluster of each.
def test_the_fit_is_at_least_as_likely_as_the_truth(seed):
    truth = synthetic.truth(12, 8, SPREAD, seed)
    X, _ = truth.sample(60_000, 0)
    assert GaussianMixture(8, random_state=seed).fit(X).score(X) > truth.logpdf(X).mean()


@pytest.mark.parametrize("extra", ["gaps", "weights", "labels", "noise", "constant"])
def test_crossings_are_parted_in_real_rows_too(extra):
    truth = synthetic.truth(12, 8, SPREAD, 109)
    rng, roles = np.random.default_rng(0), {}
    X, z = truth.sample(60_000, 0)
    if extra == "gaps":
        X[rng.random(X.shape) < 0.02] = np.nan
    elif extra == "weights":
        roles["sample_weight"] = rng.integers(4, size=len(X))
    elif extra == "labels":
        roles["labels"] = np.where((z < 2) & (rng.random(len(z)) < 0.01), z, -1)
    elif extra == "constant":
        X = np.column_stack([X, np.ones(len(X))])
    fit = GaussianMixture(8, noise=extra == "noise", random_state=0).fit(X, **roles)
    assert np.allclose(np.sort(fit.weights_), np.sort(truth.weights), atol=0.02)


def test_a_table_among_many_gets_the_fit_that_it_gets_alone():
    tables = [synthetic.truth(8, 4, SPREAD, seed).sample(1_200, 0)[0] for seed in range(8)]
    estimator = GaussianMixture(4, random_state=0)
    together = [fit.log_likelihood_ for fit in fit_many(estimator, tables)]
    assert together == pytest.approx([estimator.fit(X).log_likelihood_ for X in tables], abs=0.01)
