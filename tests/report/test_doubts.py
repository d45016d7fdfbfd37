"""The report claims only what it knows."""

import numpy as np
import pytest

from benchmarks.findings import analysis_of, error_rates, groups
from mixtura import GaussianMixture, GaussianMixtureSearch, MixtureModel
from mixtura._report import doubts, findings
from tests.support import faithful


def one(X, K=1):
    return analysis_of(GaussianMixture(K, random_state=0), X)


def test_one_lognormal_cloud_is_not_strong_evidence_for_many_groups():
    X = np.random.default_rng(0).lognormal(size=(800, 2))
    analysis = analysis_of(GaussianMixtureSearch(range(1, 7), "VVI", random_state=0), X)
    headline = findings.headline(analysis)
    assert headline.startswith("Take care: the groups are not Gaussian, no more than 6 groups")
    assert "Try MixtureModel" in headline
    assert "more n_components" not in headline
    assert "strong" not in findings.margin(analysis)[0]
    assert analysis.faults.skewed.tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(6))
def test_gaussian_groups_get_a_plain_headline(seed):
    X, _ = groups(90 * (1 + seed) ** 2, 4, 3, 9, np.random.default_rng(seed), 0.2)
    X[::7, 0] = np.nan
    assert (
        findings.headline(one(X + 20, 3)) == f"The model divides the {len(X):,} rows into 3 groups."
    )


def test_mammals_are_skewed_although_each_small_group_fits(shared):
    X = np.loadtxt(shared / "tables" / "mammals.csv", delimiter=",", skiprows=1)
    analysis = analysis_of(GaussianMixtureSearch(random_state=0), X)
    assert analysis.faults.skewed.tolist() == [0, 1]


def test_each_fault_names_its_column():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(4, 2000))
    heavy = normal[3] * rng.choice([1, 4], 2000, p=[0.9, 0.1])
    X = np.c_[
        normal[0],
        normal[1] > 0,
        normal[2].clip(0),
        rng.exponential(size=2000),
        heavy,
        np.ones(2000),
    ]
    analysis = one(X)
    assert [own.tolist() for own in analysis.faults] == [[1], [2], [3], [4], []]
    assert "column 2 piles up at one end; column 3 is skewed" in doubts.shape_details(analysis)[0]
    assert 'tails="student"' in findings.headline(one(X[:, [0, 4]]))


def test_a_type_that_does_not_suit_its_column_is_found():
    rng = np.random.default_rng(0)
    X = np.c_[rng.poisson(4, 500), rng.poisson(rng.choice([1, 20], 500))] * 1.0
    analysis = analysis_of(MixtureModel(1, "count", random_state=0), X)
    assert analysis.faults.unlike_type.tolist() == [1]
    assert not analysis_of(MixtureModel(2, "count", random_state=0), X).faults


def test_the_edges_and_merging_come_first():
    def headline(sizes, family="EEE"):
        search = GaussianMixtureSearch(sizes, family, random_state=0)
        return findings.headline(analysis_of(search, faithful()))

    assert headline([1, 2], "VVV").startswith("Take care: no more than 2 groups were tried.")
    assert headline([2, 3, 4]).startswith("Take care: overlap suggests only 2 clusters.")
    assert headline([3, 4]).endswith("Try fewer n_components, or merge_components.")


@pytest.mark.parametrize(("gap", "slack"), [(2.5, 0.12), (7, 0.02)])
def test_the_error_rate_is_near_the_truth(gap, slack):
    tables = (groups(120, 4, 3, gap, np.random.default_rng([3, seed])) for seed in range(8))
    true, exact, reported = np.mean([error_rates(X, z, "full") for X, z in tables], axis=0)
    assert reported == pytest.approx(true, abs=slack)
    assert gap == 7 or exact < true / 3


def test_the_error_rate_says_when_it_takes_the_parameters_as_exact():
    X, _ = groups(30_000, 1, 2, 3, np.random.default_rng(0))
    (sentence, *_) = findings.confidence(one(X, 2))
    assert "At least 6." in sentence  # Φ(−1.5) = 6.7%
    assert "takes the fitted parameters as exact" in sentence


def test_clear_groups_that_starts_often_miss_are_not_called_uncertain():
    def rates(rng):
        z = rng.choice(16, 700, p=[0.22, 0.2, 0.19, *[0.03] * 13])
        X = 8 * np.column_stack(np.divmod(z, 4)) + rng.normal(size=(700, 2))
        return error_rates(X, z, "full")

    true, _, reported = np.mean([rates(np.random.default_rng(seed)) for seed in range(4)], axis=0)
    assert true < 0.005
    assert reported < 0.008
