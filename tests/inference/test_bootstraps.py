from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2

from mixtura import GaussianMixture, Mixture, bootstrap_lrt, standard_errors
from mixtura._data.design import SurveyDesign
from mixtura._fit.pairing import best_pairing
from mixtura._fit.result import required_result
from mixtura._inference import likelihood_ratio
from mixtura._inference.refits import Refitter
from mixtura._rows import Block
from tests import textbook
from tests.support import blobs, reference, reference_rows


def test_the_test_rejects_too_few_components_and_no_more():
    X, _ = blobs(300, d=2, K=2)
    one, two = (bootstrap_lrt(X, K, n_boot=39, random_state=0) for K in (1, 2))
    fits = [GaussianMixture(K, random_state=0).fit(X).log_likelihood_ for K in (1, 2)]
    assert one.statistic == pytest.approx(2 * (fits[1] - fits[0]), abs=0.1)
    assert one.p_value == 1 / (40 - one.n_failed)
    assert two.p_value > 0.05
    assert len(two.null_statistics) + two.n_failed == 39
    # The usual χ² does not hold for mixtures, but it is not far below.
    assert np.median(one.null_statistics) > chi2(6).median()


def test_replicates_keep_the_gaps(monkeypatch):
    X, _ = blobs(100, K=2)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    compare, fitted = likelihood_ratio.compare, []
    monkeypatch.setattr(
        likelihood_ratio,
        "compare",
        lambda tables, *rest: fitted.extend(rows.X for rows in tables) or compare(tables, *rest),
    )
    bootstrap_lrt(X, 1, n_boot=3, random_state=0)
    assert len(fitted) == 4
    assert_array_equal(np.isnan(fitted), [np.isnan(X)] * 4)


def test_counts_are_tested_as_repeated_rows():
    X, counts = blobs(60, d=2, K=2)[0], np.arange(60) % 3
    weighted = bootstrap_lrt(X, 1, "full", 5, 0, sample_weight=counts)
    repeated = bootstrap_lrt(X.repeat(counts, axis=0), 1, "full", 5, 0)
    assert weighted.statistic == repeated.statistic
    assert_array_equal(weighted.null_statistics, repeated.null_statistics)
    halves = GaussianMixture(weight_type="frequency").fit(X, sample_weight=counts / 2)
    with pytest.raises(ValueError, match="whole counts"):
        bootstrap_lrt(X, 1, model=halves)


def test_the_test_finds_a_class_that_no_label_names():
    X, z = blobs(300, d=2)
    labels = np.where((z < 2) & (np.arange(300) < 60), z, -1)
    two, three = (bootstrap_lrt(X, K, "full", 19, 0, labels=labels) for K in (2, 3))
    assert two.statistic > 5 * two.null_statistics.max()
    assert three.p_value > 0.05


def test_errors_of_separated_groups_follow_the_textbook():
    X, _ = blobs(1000, d=2, K=2, spread=10)
    model = GaussianMixture(2, random_state=0).fit(X)
    errors = standard_errors(model, X, n_boot=400, random_state=0)
    n, variances = 1000 * model.weights_[:, None], model.covariances_.diagonal(axis1=1, axis2=2)
    assert_allclose(errors.weights, np.sqrt(model.weights_.prod() / 1000), rtol=0.15)
    assert_allclose(errors.means, np.sqrt(variances / n), rtol=0.15)
    assert_allclose(errors.covariances.diagonal(0, 1, 2), variances * np.sqrt(2 / n), rtol=0.2)
    low, high = errors.means_interval
    assert ((low < model.means_) & (model.means_ < high)).all()
    assert_allclose(high - low, 2 * 1.96 * errors.means, rtol=0.15)
    assert errors.n_failed == 0


def test_counts_narrow_the_errors_as_repeats_do():
    X, _ = blobs(300, d=2, K=2, spread=10)
    model = GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)
    once = standard_errors(model, X, 300, 0)
    four_times = standard_errors(model, X, 300, 0, sample_weight=np.full(300, 4))
    assert_allclose(four_times.means, once.means / 2, rtol=0.2)
    assert once.covariances.shape == (2, 2, 2)


def test_replicates_that_collapse_are_counted():
    X = np.vstack([blobs(100, d=2, K=1)[0], [[20, 20], [21, 20.5], [20.3, 21], [20.8, 19.4]]])
    errors = standard_errors(GaussianMixture(2, random_state=0).fit(X), X, 50, 0)
    assert 5 < errors.n_failed < 48


def test_switched_components_are_aligned():
    means = [[0.0, 0], [0, 0], [5, 5]]
    truth = Mixture([0.6, 0.3, 0.1], means, np.eye(2) * np.array([1.0, 9, 1])[:, None, None])
    X = truth.sample(600, 0)[0]
    result = required_result(GaussianMixture(3, random_state=0).fit(X), "")
    refitter = Refitter.of(result.specification, result.density.estimate, Block(X))
    refits = refitter.refits(
        SurveyDesign(np.ones(600)), [np.random.default_rng(s) for s in range(6)]
    )
    switched = refits.components(np.array([*permutations(range(3))]), False)
    assert_array_equal(refitter.aligned(switched).parts[0].means, refits.parts[0].means)
    assert_allclose(refits.weights - result.mixture.weights, 0, atol=0.12)


@pytest.mark.parametrize("K", [2, 4, 7, 8])
@pytest.mark.parametrize("n_fixed", [0, 1, 2])
def test_the_best_pairing_is_that_of_all_permutations(K, n_fixed):
    orders = np.array([own for own in permutations(range(K)) if own[:n_fixed] == (0, 1)[:n_fixed]])
    for table in np.random.default_rng(K).random((4, K, K)):
        best = orders[table[range(K), orders].sum(axis=1).argmax()]
        assert_array_equal(best_pairing(table, n_fixed), best)


def test_a_seed_gives_one_result_on_any_number_of_threads(monkeypatch):
    X, _ = blobs(9000, d=6, K=2)
    model, found = GaussianMixture(2, random_state=0).fit(X), []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        test, errors = bootstrap_lrt(X, 1, "full", 4, 5), standard_errors(model, X, 8, 5)
        found.append([*test.null_statistics, *errors.means.flat])
    assert found[0] == found[1]


@pytest.mark.usefixtures("shared")
def test_statistics_match_mclust_or_rest_on_a_better_optimum():
    case = reference("extras")["bootstrap_lrt"]
    X = reference_rows(case["data"], case["d"])
    ours = [bootstrap_lrt(X, K, case["family"], 9, 0).statistic for K in (1, 2)]
    theirs = [test["statistic"] for test in case["tests"][:2]]
    assert sum(ours) == pytest.approx(sum(theirs), abs=1)  # So K = 1 and K = 3 agree.

    one, two = (GaussianMixture(K, random_state=0).fit(X) for K in (1, 2))
    by_scipy = [textbook.e_step(X, (m.weights_, m.means_, m.covariances_))[1] for m in (one, two)]
    assert ours[0] == pytest.approx(2 * (by_scipy[1] - by_scipy[0]), abs=0.1)
    assert ours[0] > theirs[0]
    assert two.weights_.min() > 0.2


def test_a_replicate_does_not_depend_on_its_batch_or_on_the_threads(monkeypatch):
    X, _ = blobs(120, 2, 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    together = bootstrap_lrt(X, 2, n_boot=12, random_state=0)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    shared_out = bootstrap_lrt(X, 2, n_boot=12, random_state=0)
    assert shared_out.null_statistics.tolist() == together.null_statistics.tolist()
    monkeypatch.setattr(likelihood_ratio, "batch_size", lambda *_: 1)
    alone = bootstrap_lrt(X, 2, n_boot=12, random_state=0)
    assert_allclose(alone.null_statistics, together.null_statistics, atol=1e-3)


@pytest.mark.usefixtures("shared")
def test_errors_match_mclust():
    case = reference("extras")["standard_errors"]
    X = reference_rows(case["data"], case["d"])
    model = GaussianMixture(case["K"], covariance_type=case["family"], random_state=0).fit(X)
    errors = standard_errors(model, X, 999, 0)
    for name, expected in case["se"].items():
        assert_allclose(getattr(errors, name), expected, rtol=0.2)


def test_few_replicates_do_not_narrow_the_intervals():
    X, _ = blobs(200, d=1, K=1)
    fit = GaussianMixture(1).fit(X)
    intervals = [standard_errors(fit, X, 19, s, level=0.9, progress=False) for s in range(40)]
    widths = [np.ptp(errors.means_interval) for errors in intervals]
    # The least and the greatest of 19 normal draws lie 3.69 standard deviations apart on average.
    assert np.mean(widths) == pytest.approx(3.69 * X.std() / np.sqrt(len(X)), rel=0.08)
