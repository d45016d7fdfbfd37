"""The report claims only what it knows."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.findings import analysis_of, error_rates, groups
from mixtura import GaussianMixture, GaussianMixtureSearch, MixtureModel, read_table
from mixtura._fit.result import result_of
from mixtura._report import findings
from mixtura._report.analysis import Analysis, Rival
from mixtura._report.doubts import doubts
from mixtura._rows import Block
from tests.support import faithful


def one(X, K=1):
    return analysis_of(GaussianMixture(K, random_state=0), X)


def searched(sizes, family, X):
    return analysis_of(GaussianMixtureSearch(sizes, family, random_state=0), X)


def test_gaussians_that_trace_one_skewed_cloud_are_no_evidence_for_many_groups():
    analysis = searched(range(1, 7), "VVI", np.random.default_rng(0).lognormal(size=(800, 2)))
    edge, gaps = doubts(analysis)
    assert edge.endswith("no more than 6 were tried; widen n_components.")
    assert gaps.startswith("No gap divides groups")
    assert "evidence" not in " ".join(findings.confidence(analysis))


@pytest.mark.parametrize("seed", range(6))
def test_gaussian_groups_get_no_doubt(seed):
    X, _ = groups(90 * (1 + seed) ** 2, 4, 3, 9, np.random.default_rng(seed), 0.2)
    X[::7, 0] = np.nan
    analysis = one(X + 20, 3)
    assert findings.headline(analysis) == f"The {len(X):,} rows fall into 3 groups."
    assert not doubts(analysis)


def test_the_edges_of_a_range_and_the_lack_of_a_gap_are_doubts():
    def doubted(sizes, family="EEE"):
        return [own.split(",")[0] for own in doubts(searched(sizes, family, faithful()))]

    assert doubted([1, 2], "VVV") == ["There may be more groups"]
    assert doubted([2, 3, 4]) == ["No gap divides groups 0 and 2"]
    assert doubted([3, 4]) == ["There may be fewer groups", "No gap divides groups 0 and 2"]


@pytest.mark.parametrize(("lag", "words"), [(1, "uncertain"), (4, "moderate"), (30, "very strong")])
def test_the_number_is_as_sure_as_its_lead_over_another_number(lag, words):
    analysis = searched(range(1, 5), "VVV", faithful())
    vars(analysis)["rival"] = Rival(3, lag)
    (sentence,) = [*doubts(analysis), *findings.confidence(analysis)[:-2]]
    assert words in sentence


def test_another_family_with_as_many_groups_is_no_rival():
    analysis = searched([1, 2, 5], ["VVE", "VVV"], faithful())
    assert [row["n_components"] for row in analysis.ranking[:2]] == [2, 2]
    assert analysis.rival == (5, analysis.ranking[2]["bic"] - analysis.ranking[0]["bic"])
    assert not doubts(analysis)


def test_a_bootstrap_test_that_disagrees_takes_the_place_of_the_evidence():
    def told(K, p):
        test = SimpleNamespace(n_components=K, p_value=p, p_text=f"= {p}", n_boot=99, n_failed=0)
        analysis = replace(plain, tests=[test])
        vars(analysis)["misassigned"] = 0
        return " ".join([*doubts(analysis), *findings.confidence(analysis)])

    plain = searched([1, 2, 5], "VVV", faithful())
    for text in (told(2, 0.01), told(1, 0.3)):
        assert text.startswith("There may be")
        assert "evidence" not in text
    assert "tests agree" in told(2, 0.3)


@pytest.mark.parametrize(
    ("share", "words"),
    [
        (0.001, "are well separated: under 1%"),
        (0.1, "overlap in part: about 10%"),
        (0.37, "overlap a good deal: about 37%"),
    ],
)
def test_the_verdict_follows_from_the_figure(share, words):
    vars(analysis := one(faithful(), 2))["misassigned"] = share
    assert words in findings.confidence(analysis)[-1]


@pytest.mark.parametrize("name", ["carcinoma", "cheating", "gss82", "crdc"])
def test_published_latent_classes_get_no_doubt(shared, name):
    path, left_out = shared / "studies" / f"{name}.csv", ["GPA"] * (name == "cheating")
    table = read_table(path, categories=True, exclude=left_out)
    model = MixtureModel(random_state=0).fit(table)
    assert not doubts(Analysis(result_of(model), Block(table.X)))


@pytest.mark.parametrize(("gap", "slack"), [(2.5, 0.12), (7, 0.02)])
def test_the_error_rate_is_near_the_truth(gap, slack):
    tables = (groups(120, 4, 3, gap, np.random.default_rng([3, seed])) for seed in range(8))
    true, exact, reported = np.mean([error_rates(X, z, "full") for X, z in tables], axis=0)
    assert reported == pytest.approx(true, abs=slack)
    assert gap == 7 or exact < true / 3


def test_the_error_rate_without_refits_is_a_lower_limit():
    X, _ = groups(30_000, 1, 2, 3, np.random.default_rng(0))
    assert "if the fit is exact, about 7%" in findings.confidence(one(X, 2))[-1]  # Φ(−1.5) = 6.7%


def test_clear_groups_that_starts_often_miss_are_not_called_uncertain():
    def rates(rng):
        z = rng.choice(16, 700, p=[0.22, 0.2, 0.19, *[0.03] * 13])
        X = 8 * np.column_stack(np.divmod(z, 4)) + rng.normal(size=(700, 2))
        return error_rates(X, z, "full")

    true, _, reported = np.mean([rates(np.random.default_rng(seed)) for seed in range(4)], axis=0)
    assert true < 0.005
    assert reported < 0.008
