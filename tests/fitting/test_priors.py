"""Fits with `prior=`, against mclust, the paper's equations and held-out rows."""

import shutil
import subprocess
import warnings

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from mixtura import GaussianMixture, GaussianMixtureSearch, Mixture, fit_many
from mixtura._covariance.families import MCLUST_NAMES
from tests.support import agreement, blobs, faithful

pytestmark = pytest.mark.filterwarnings("error::mixtura.DegenerateFitWarning")
both_priors = pytest.mark.parametrize("prior", ["conjugate", "auto"])

WITH_A_PRIOR_IN_MCLUST = [n for n in MCLUST_NAMES if n not in ("VEE", "EVE", "VVE", "EVV")]
MCLUST = """
suppressMessages(library(mclust))
table <- as.matrix(read.table(file("stdin"))); X <- table[, -1]
for (name in commandArgs(TRUE)) {
  fit <- me(X, name, unmap(table[, 1]), priorControl(), emControl(tol = c(1e-14, 1e-14)))
  S <- if (NCOL(X) == 1) rep_len(fit$parameters$variance$sigmasq, fit$G) else fit$parameters$variance$sigma
  cat(format(c(fit$loglik, fit$parameters$mean, S), digits = 15), "\\n")
}"""  # noqa: E501


def from_partition(X, z, name):
    """The conjugate fit that begins with an M step on this partition."""
    start = GaussianMixture(z.max() + 1, covariance_type=name, prior="conjugate").fit(X, labels=z)
    return start.set_params(warm_start=True).fit(X)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with mclust")
@pytest.mark.parametrize(
    ("columns", "names"), [(slice(4), WITH_A_PRIOR_IN_MCLUST), (slice(2, 3), ["E", "V"])]
)
def test_conjugate_fits_are_those_of_mclust(columns, names, tmp_path):
    X, z = load_iris(return_X_y=True)
    X, script = X[:, columns], tmp_path / "fits.R"
    script.write_text(MCLUST)
    table = "\n".join(" ".join(map(str, row)) for row in np.column_stack([z, X]))
    printed = subprocess.run(
        ["Rscript", script, *names], input=table + "\n", capture_output=True, text=True, check=True
    )
    for name, line in zip(names, printed.stdout.splitlines(), strict=True):
        fit = from_partition(X, z, name)
        found = [[fit.log_likelihood_], fit.means_.ravel(), fit.mixture_.covariances.ravel()]
        expected = np.array(line.split(), float)
        assert_allclose(np.concatenate(found), expected, rtol=0, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("n", [300, 30_000])
def test_the_conjugate_fit_solves_the_papers_equations(n):
    X, _ = blobs(n, d=3, K=2, spread=3)
    fit = GaussianMixture(2, prior="conjugate", random_state=0).fit(X)
    for gamma, mean, covariance in zip(
        fit.predict_proba(X).T, fit.means_, fit.covariances_, strict=True
    ):
        N, centre = gamma.sum(), np.average(X, 0, gamma)
        offset = centre - X.mean(axis=0)
        scatter = N * np.cov(X.T, aweights=gamma, ddof=0)
        scatter += 0.01 * N / (N + 0.01) * np.outer(offset, offset) + np.cov(X.T) / 2 ** (2 / 3)
        assert_allclose(mean, centre - 0.01 / (N + 0.01) * offset, atol=2e-5)
        assert_allclose(covariance, scatter / (N + 5 + 3 + 2), atol=2e-5)


def few_rows(kind, seed, d=30, K=3):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((K, d, 4 if kind == "factors" else d))
    covariances = A @ A.mT / A.shape[2] + 0.3 * np.eye(d)
    if kind == "shared":
        covariances[:] = covariances[0]
    if kind == "scaled":
        covariances = covariances[0] * np.array([0.4, 1, 2.5])[:, None, None]
    truth = Mixture(np.full(K, 1 / K), 1.5 * rng.standard_normal((K, d)), covariances)
    return truth.sample(40 * K, rng)[0], truth.sample(2_000, rng)[0]


@pytest.mark.parametrize("kind", ["own", "factors", "shared", "scaled"])
def test_shrinkage_predicts_better_than_the_plain_families(kind):
    X, held_out = few_rows(kind, seed=1)
    shrunk = GaussianMixture(3, prior="auto", random_state=0).fit(X).score(held_out)
    for name in ("full", "diag", "tied"):
        plain = GaussianMixture(3, covariance_type=name, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            assert shrunk > plain.fit(X).score(held_out)


def test_shrinkage_ignores_units_and_fades_with_many_rows():
    X, _ = blobs(6_000)
    units = np.array([1e-4, 1, 1e5])
    shrunk, rescaled = (
        GaussianMixture(3, prior="auto", random_state=0).fit(rows) for rows in (X, X * units)
    )
    assert_allclose(rescaled.covariances_ / np.outer(units, units), shrunk.covariances_, atol=1e-6)
    plain = GaussianMixture(3, random_state=0).fit(X)
    assert_allclose(shrunk.covariances_, plain.covariances_, atol=0.05)


@both_priors
@pytest.mark.parametrize("name", ["full", "diag", "VEV", "EVE"])
def test_no_component_is_degenerate(prior, name):
    X, z = blobs(24, d=20, K=3)
    X[z == 0] = X[z == 0][0]  # One group is a single point, and all have fewer rows than columns.
    fit = GaussianMixture(3, covariance_type=name, prior=prior, random_state=0).fit(X)
    assert agreement(fit.predict(X), z) == 1
    assert np.linalg.eigvalsh(fit.mixture_.covariances).min() > 1e-4


@both_priors
def test_a_weight_is_a_repeat_and_a_share_is_a_weight(prior):
    X, weights = faithful()[:60], np.arange(60) % 3 + 1
    fit = GaussianMixture(2, prior=prior, random_state=0).fit
    repeated = fit(X.repeat(weights, axis=0)).covariances_
    assert_allclose(fit(X, sample_weight=weights).covariances_, repeated, rtol=1e-6)
    shares = fit(X, sample_weight=np.full(60, 1 / 60)).covariances_
    assert_allclose(shares, fit(X).covariances_, rtol=1e-4)


@both_priors
@pytest.mark.parametrize("n", [90, 12_300])
def test_gaps_labels_disk_and_dask(prior, n, tmp_path):
    X, z = blobs(n)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    np.save(tmp_path / "rows.npy", X)
    labels = np.where(np.arange(n) < 10, z, -1)
    fits = [
        GaussianMixture(3, prior=prior, random_state=0).fit(rows, labels=labels)
        for rows in (X, tmp_path / "rows.npy", dask.array.from_array(X, (n // 3, 3)))
    ]
    assert (fits[0].predict(X) == z).mean() > 0.98
    for fit in fits[1:]:
        assert_allclose(fit.covariances_, fits[0].covariances_, atol=1e-3)


@both_priors
@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
def test_a_search_fits_every_cell_and_hands_on_its_prior(prior):
    X, z = blobs(30, d=12, K=3)
    search = GaussianMixtureSearch(range(1, 5), ["VVV", "VVI"], prior=prior, random_state=0).fit(X)
    assert np.isfinite(search.results_["bic"]).all()
    assert search.best_estimator_.prior == prior
    assert agreement(search.predict(X), z) == 1


@both_priors
def test_many_tables_each_get_their_own_prior(prior):
    tables = [blobs(50 + seed, seed=seed)[0] * (seed + 1) for seed in range(3)]
    estimator = GaussianMixture(3, prior=prior, random_state=0)
    for X, fit in zip(tables, fit_many(estimator, tables), strict=True):
        assert fit.log_likelihood_ == pytest.approx(estimator.fit(X).log_likelihood_, abs=1e-4)


@both_priors
def test_a_stream_keeps_its_prior(prior):
    X, z = blobs(200, d=10, K=2)
    estimator = GaussianMixture(2, prior=prior, random_state=0)
    for batch in np.split(X, 20):
        estimator.partial_fit(batch)
    assert agreement(estimator.predict(X), z) == 1
