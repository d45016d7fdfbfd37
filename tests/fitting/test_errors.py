"""Measurement errors, against a row-by-row extreme deconvolution and a known truth."""

import dask.array
import dask.dataframe
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from mixtura import (
    BayesianGaussianMixture,
    GaussianMixture,
    GaussianMixtureSearch,
    Mixture,
    MixtureModel,
    bootstrap_lrt,
    read_table,
    stability,
    standard_errors,
)
from mixtura._engine import passes
from mixtura._parts.deconvolution import drawn_errors
from mixtura._rows import Block
from tests.fitting.test_factors import analysers, factor_fit, with_gaps
from tests.sources.routes import assert_same_fit
from tests.support import agreement

TRUTH = Mixture(
    [0.6, 0.4],
    [[0, 0, 0], [5, 3, -4]],
    [[[1, 0.6, 0], [0.6, 1, 0.2], [0, 0.2, 1]], [[1.5, -0.5, 0], [-0.5, 0.8, 0], [0, 0, 1]]],
)


def measured(n, truth=TRUTH, correlated=False, seed=0):
    """Measurements, their errors, the true rows and z. Errors are about as large as the spread."""
    rng = np.random.default_rng(seed)
    V, z = truth.sample(n, rng)
    if not correlated:
        errors = rng.uniform(0.5, 1.5, V.shape)
        return V + errors * rng.standard_normal(V.shape), errors, V, z
    A = rng.standard_normal((*V.shape, V.shape[1])) / np.sqrt(V.shape[1])
    return V + np.vecdot(A, rng.standard_normal(V.shape)[:, None]), A @ A.mT, V, z


def by_rows(mixture, X, errors):
    """Bovy, Hogg and Roweis's p(x, z), b and B, for each row and component."""
    (n, d), K = X.shape, mixture.n_components
    joint, b, B = np.empty((n, K)), np.empty((n, K, d)), np.empty((n, K, d, d))
    for i, k in np.ndindex(n, K):
        seen, mu, V = ~np.isnan(X[i]), mixture.means[k], mixture.covariances[k]
        E = errors[i] if errors.ndim == 3 else np.diag(errors[i] ** 2)
        T = (V + E)[seen][:, seen]
        density = multivariate_normal(mu[seen], T).pdf(X[i, seen]) if seen.any() else 1
        joint[i, k], gain = mixture.weights[k] * density, V[:, seen] @ np.linalg.inv(T)
        b[i, k], B[i, k] = mu + gain @ (X[i] - mu)[seen], V - gain @ V[seen]
    return joint, b, B


@pytest.fixture(params=["NumPy", "compiled"])
def engine(request, monkeypatch):
    monkeypatch.setattr(passes, "_LARGE_WITH_ERRORS", np.inf if request.param == "NumPy" else 0)


DIAGONAL = Mixture(TRUTH.weights, TRUTH.means, [[[1, 2, 3]], [[0.5, 1, 1]]])


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    ("mixture", "correlated"),
    [(m, c) for m in (TRUTH, DIAGONAL) for c in (False, True)] + [(analysers(3, 2, 1), False)],
)
def test_densities_and_posterior_means(mixture, correlated):
    X, errors, *_ = measured(150, mixture, correlated)
    X = with_gaps(X)
    errors[np.isnan(X)] = np.nan
    joint, b, _ = by_rows(mixture, X, errors)
    gamma = joint / joint.sum(axis=1, keepdims=True)
    assert_allclose(mixture.logpdf(X, errors=errors), np.log(joint.sum(axis=1)), atol=1e-10)
    assert_allclose(mixture.responsibilities(X, errors=errors), gamma, atol=1e-10)
    assert_allclose(mixture.denoise(X, errors), np.einsum("nk,nkd->nd", gamma, b), atol=1e-10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize(("start", "name"), [(TRUTH, "full"), (DIAGONAL, "diag")])
def test_one_step_is_the_papers(start, name, correlated):
    X, errors, _, z = measured(150, correlated=correlated)
    X, weights, labels = with_gaps(X), np.arange(150) % 4, np.where(np.arange(150) < 20, z, -1)
    precisions = np.linalg.inv(start.covariances)
    fit = GaussianMixture(
        2,
        covariance_type=name,
        algorithm="em",
        max_iter=1,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=precisions if name == "full" else precisions.diagonal(0, 1, 2),
    ).fit(X, sample_weight=weights, labels=labels, errors=errors)

    joint, b, B = by_rows(start, X, errors)
    joint[:20] *= np.eye(2)[z[:20]]
    q = weights[:, None] * joint / joint.sum(axis=1, keepdims=True)
    N = q.sum(axis=0)
    means = np.einsum("nk,nkd->kd", q, b) / N[:, None]
    r = b - means
    V = np.einsum("nk,nkij->kij", q / N, r[..., None] * r[..., None, :] + B)
    assert_allclose(fit.weights_, N / N.sum())
    assert_allclose(fit.means_, means)
    assert_allclose(fit.covariances_, V if name == "full" else V.diagonal(0, 1, 2))


@pytest.mark.parametrize("correlated", [False, True])
def test_the_true_covariances_come_back(correlated):
    X, errors, V, _ = measured(20_000, correlated=correlated)
    fit = GaussianMixture(2, random_state=0).fit(X, errors=errors)
    misses = np.linalg.norm(fit.covariances_ - TRUTH.covariances, axis=(1, 2))
    assert (misses < 0.1 * np.linalg.norm(TRUTH.covariances, axis=(1, 2))).all()
    assert fit.log_likelihood_ == pytest.approx(20_000 * fit.score(X, errors=errors))
    assert np.square(fit.mixture_.denoise(X, errors) - V).mean() < np.square(X - V).mean() / 2


def test_zero_errors_give_the_plain_fit():
    X = TRUTH.sample(300, 0)[0]
    plain, estimator = (GaussianMixture(2, random_state=0) for _ in range(2))
    plain.fit(X)
    assert estimator.fit(X, errors=np.zeros((300, 3, 3))).mixture_ == plain.mixture_
    assert_same_fit(estimator.fit(X, errors=np.full(X.shape, 1e-9)), plain, 1e-5)


def test_equal_errors_come_off_the_covariance():
    X = TRUTH.sample(300, 0)[0]
    fit = GaussianMixture().fit(X, errors=np.full(X.shape, 0.5))
    assert_allclose(fit.covariances_[0], np.cov(X.T, ddof=0) - 0.25 * np.eye(3), atol=2e-3)


def test_a_weight_is_a_repeat_and_equal_rows_keep_their_own_errors():
    X, errors, *_ = measured(200)
    X[100:], weights = X[:100], np.arange(200) % 3
    weighted, repeated = (GaussianMixture(2, random_state=0) for _ in range(2))
    weighted.fit(X, sample_weight=weights, errors=errors)
    repeated.fit(X.repeat(weights, axis=0), errors=errors.repeat(weights, axis=0))
    assert_same_fit(weighted, repeated)
    assert weighted.log_likelihood_ == pytest.approx(weights @ weighted.mixture_.logpdf(X, errors))


def test_a_search_sees_one_group_where_the_errors_make_it_look_like_more():
    rng = np.random.default_rng(0)
    errors = np.where(rng.random((600, 1)) < 0.4, 5.0, 0.2) * np.ones(2)
    X = rng.standard_normal((600, 2)) + errors * rng.standard_normal((600, 2))
    search = GaussianMixtureSearch(range(1, 4), ["EII", "VII", "VVV"], random_state=0)
    assert search.fit(X).best_params_["n_components"] > 1
    assert search.fit(X, errors=errors).best_params_["n_components"] == 1
    assert search.bic(X, errors=errors) == pytest.approx(np.nanmin(search.results_["bic"]))


@pytest.mark.usefixtures("engine")
def test_noise_scores_as_in_a_plain_mixture():
    X = with_gaps(TRUTH.sample(200, 0)[0])
    mixture = GaussianMixture(2, noise=True, random_state=0).fit(X).mixture_
    assert_allclose(mixture.joint_logpdf(X, 0 * X), mixture.joint_logpdf(X), atol=1e-9)
    assert_allclose(mixture.denoise(X, 0 * X), mixture.impute(X), atol=1e-9)


@pytest.mark.parametrize("options", [{"prior": "auto"}, {"prior": "conjugate"}, {"noise": True}])
def test_priors_and_noise(options):
    X, errors, *_ = measured(1_500)
    fit = GaussianMixture(2, random_state=0, **options).fit(X, errors=errors)
    assert_allclose(fit.covariances_, TRUTH.covariances, atol=0.45)


@pytest.mark.parametrize("correlated", [False, True])
def test_the_bootstrap_test_measures_its_replicates_too(correlated):
    one = Mixture([1], [[0, 0]], [np.eye(2)])
    X, errors, *_ = measured(200, one, correlated)
    rows = Block(np.zeros((20_000, 2)), errors=errors[[0] * 20_000])
    expected = errors[0] if correlated else np.diag(errors[0] ** 2)
    assert_allclose(np.cov(drawn_errors(rows, np.random.default_rng(0)).T), expected, atol=0.08)
    assert bootstrap_lrt(X, 1, "EII", 19, 0, errors=errors, progress=False).p_value > 0.05


def test_refits_need_the_errors_again():
    X, errors, *_ = measured(500)
    fit = GaussianMixture(2, random_state=0).fit(X, errors=errors)
    low, high = standard_errors(fit, X, 30, 0, errors=errors, progress=False).covariances_interval
    assert ((low < fit.covariances_) & (fit.covariances_ < high)).all()
    assert stability(fit, X, 3, 0, errors=errors, progress=False).jaccard.min() > 0.95
    for refit in (standard_errors, stability):
        with pytest.raises(ValueError, match="must have theirs"):
            refit(fit, X, 5, progress=False)


def test_streams():
    X, errors, *_ = measured(4_000)
    stream = GaussianMixture(2, random_state=0)
    for some in np.split(np.arange(4_000), 20):
        stream.partial_fit(X[some], errors=errors[some])
    assert_allclose(stream.covariances_, TRUTH.covariances, atol=0.35)


@pytest.mark.parametrize("estimator", [factor_fit(2), GaussianMixture(2, covariance_type="diag")])
def test_wide_tables(estimator):
    truth = analysers(30, 2, 2, spread=2)
    X, errors, _, z = measured(600, truth)
    fit = estimator.set_params(random_state=0).fit(X, errors=errors)
    assert agreement(fit.predict(X, errors=errors), z) > 0.99
    found, expected = (np.einsum("kii", m.covariances).sum() for m in (fit.mixture_, truth))
    assert found == pytest.approx(expected, rel=0.1)


def test_every_route_gives_the_same_fit(tmp_path):
    X, errors, *_ = measured(400)
    errors[:, 1], errors[:, 2], weights = 0, errors[:, 0], 1.0 + np.arange(400) % 2
    frame = pl.DataFrame({"a": X[:, 0], "e": errors[:, 0], "b": X[:, 1], "c": X[:, 2]})
    frame, named = frame.with_columns(w=weights), {"a": "e", "c": "e"}
    frame.write_csv(tmp_path / "rows.csv", separator=";", decimal_comma=True)
    np.save(tmp_path / "rows.npy", X)
    np.save(tmp_path / "errors.npy", errors)
    routes = [
        (frame, "w", named),
        (frame.lazy(), "w", named),
        (tmp_path / "rows.csv", "w", named),
        (read_table(tmp_path / "rows.csv", weights="w", errors=named), None, None),
        (dask.dataframe.from_pandas(frame.to_pandas(), 3), "w", named),
        (dask.array.from_array(X, (150, 2)), weights, dask.array.from_array(errors, (90, 1))),
        (dask.array.from_array(X, ((0, 150, 250), 3)), weights, errors[..., None] ** 2 * np.eye(3)),
        (tmp_path / "rows.npy", weights, tmp_path / "errors.npy"),
    ]
    expected = GaussianMixture(2, random_state=0).fit(X, sample_weight=weights, errors=errors)
    for rows, own_weights, own in routes:
        fit = GaussianMixture(2, random_state=0).fit(rows, sample_weight=own_weights, errors=own)
        assert_same_fit(fit, expected, 1e-6)
        scores = np.asarray(fit.score_samples(rows, errors=own))
        assert_allclose(scores, expected.mixture_.logpdf(X, errors), atol=1e-5)


def test_errors_follow_a_frames_own_order():
    X, errors, *_ = measured(20)
    mixture, order = (
        Mixture(TRUTH.weights, TRUTH.means, TRUTH.covariances, columns=[*"abc"]),
        [2, 0, 1],
    )
    frame, expected = pl.DataFrame(X[:, order], [*"cab"]), TRUTH.denoise(X, errors)
    for own in (errors[:, order], pl.DataFrame(errors, [*"abc"])):
        assert_array_equal(mixture.denoise(frame, own), expected[:, order])
    frame = frame.with_columns(ea=errors[:, 0], eb=errors[:, 1], ec=errors[:, 2])
    named = {name: f"e{name}" for name in "bca"}
    assert_array_equal(mixture.denoise(frame, named), expected[:, order])


def with_entry(errors, index, value):
    errors[index] = value
    return errors


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        (with_entry(np.ones((50, 3)), (7, 1), -1), "column 1 is negative"),
        (with_entry(np.ones((50, 3)), (7, 1), np.nan), "is missing"),
        (with_entry(np.ones((50, 3)), (7, 1), np.inf), "is infinite"),
        (with_entry(np.ones((50, 3, 3)), (7, 1, 1), -1), "is negative"),
        (with_entry(np.ones((50, 3, 3)), (7, 0, 1), 0), "not symmetric"),
        (with_entry(np.ones((50, 3, 3)), (7, 1, 1), 0.5), "positive semi-definite"),
        (np.ones(50), r"shape \(50, 3\), or covariances of shape \(50, 3, 3\)"),
        (np.ones((49, 3)), r"not of shape \(49, 3\)"),
        (0.5, r"not of shape \(\)"),
    ],
)
def test_bad_errors_are_refused(errors, message):
    X = TRUTH.sample(50, 0)[0]
    for call in (GaussianMixture(2).fit, TRUTH.logpdf, TRUTH.denoise):
        with pytest.raises(ValueError, match=message):
            call(X, errors=errors)


@pytest.mark.parametrize(
    ("estimator", "errors", "message"),
    [
        (GaussianMixture(), {"a": "absent"}, "no column 'absent'"),
        (GaussianMixture(), {"a": "a"}, "both have errors and hold them"),
        (GaussianMixture(), "b", "dict from the name"),
        (BayesianGaussianMixture(), np.ones((50, 3)), "variational Bayes"),
        (MixtureModel(), np.ones((50, 3)), "column types"),
        (factor_fit(1), np.ones((50, 3, 3)), "as standard deviations"),
    ],
)
def test_what_does_not_go_with_errors_is_refused(estimator, errors, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(pl.DataFrame(TRUTH.sample(50, 0)[0], [*"abc"]), errors=errors)
