"""The call without flags is `MixtureModel()`, and all its outputs speak of groups."""

import json
import re

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, norm

import mixtura
from tests.cli.shell import OUTPUT, columns, fit, joint, numbers, save, succeed
from tests.report.support import Page
from tests.report.support import numbers as numbers_in
from tests.support import FAITHFUL, agreement, faithful

MODEL = OUTPUT / "model.json"


def page():
    return Page((OUTPUT / "report.html").read_text("utf-8"))


def answers(levels, n_items=6, n=400):
    """Two classes that lean to either end of the levels, with an id and an unrelated age."""
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=n)
    places = rng.binomial(len(levels) - 1, 0.15 + 0.7 * z[:, None], (n, n_items))
    frame = pl.DataFrame(np.array(levels)[places], [f"q{j}" for j in range(n_items)])
    frame.with_columns(id=pl.int_range(1, n + 1), age=rng.integers(18, 80, n)).write_csv("x.csv")
    return z


def test_old_faithful_has_two_groups_in_every_output():
    result = succeed("fit", FAITHFUL)
    lines, is_short = result.stdout.splitlines(), faithful()[:, 0] < 3
    assert (lines[0], len(lines) <= 24) == ("The 272 rows fall into 2 groups.", True)
    assert not re.search("component|cluster|--", result.output)

    model, table = (
        mixtura.MixtureModel(random_state=0).fit(FAITHFUL),
        pl.read_csv(OUTPUT / "assignments.csv"),
    )
    assert mixtura.load(MODEL) == model.mixture_
    assert table["cluster"].to_list() == is_short.astype(int).tolist()
    density = joint(model.mixture_, faithful())
    gamma = density @ np.eye(2)[model.cluster_of_component_] / density.sum(1, keepdims=True)
    np.testing.assert_allclose(table["p_cluster_0", "p_cluster_1"], gamma, atol=1e-12)
    np.testing.assert_allclose(table["uncertainty"], gamma.min(axis=1), atol=1e-12)

    report, profiles = page(), pl.read_csv(OUTPUT / "profiles.csv")
    assert not [
        n for n, own in report.sections.items() if "component" in own.text and n != "choice"
    ]
    header, shares, counts, eruptions, _ = report["groups"].tables[0]
    assert (header, counts[1:]) == (["group", "0", "1"], ["175", "97"])
    long = faithful()[~is_short, 0]
    # The groups are all but certain, so the joined one has the intervals of a plain sample.
    share = binomtest(len(long), 272).proportion_ci(method="wilson")
    assert numbers_in(shares[1]) == pytest.approx(100 * np.r_[len(long) / 272, share], abs=0.3)
    ends = norm.interval(0.95, long.mean(), long.std() / len(long) ** 0.5)
    assert numbers_in(eruptions[1]) == pytest.approx([long.mean(), long.std(), *ends], abs=0.015)
    own = profiles.filter(cluster=0, column="eruptions")
    assert own["cluster_mean"].to_list() == pytest.approx([long.mean()] * len(own), abs=0.01)
    assert own["cluster_mean_low"].to_list() == pytest.approx([ends[0]] * len(own), abs=0.01)
    errors = mixtura.standard_errors(model, FAITHFUL)
    assert mixtura.profiles_table(model, errors=errors).columns == profiles.columns
    assert "under 1% of the rows" in report["finding"].text


@pytest.mark.parametrize(
    ("levels", "axis"), [(["no", "yes"], "share of the group"), ([1, 2, 3, 4, 5], "mean answer")]
)
def test_items_get_their_profile_plot_first_and_no_clouds(levels, axis):
    z = answers(levels)
    result = succeed("fit", "x.csv", "-k", "1:3")
    assert agreement(np.array(columns(OUTPUT / "assignments.csv")["cluster"], int), z) > 0.95
    assert "Left out column 'id'" in result.stderr
    assert "The groups do not differ in age." in " ".join(result.stdout.split())
    assert len(result.stdout.splitlines()) <= 24
    report = page()
    assert report.source.index(axis) < report.source.index("<table")
    assert not re.search('jittered|none with|class="caution"', report.source)


@pytest.mark.usefixtures("reports")
class TestWhichModel:
    @pytest.fixture
    def skewed(self):
        return save("x.csv", ["a", "b"], np.random.default_rng(0).lognormal(size=(200, 2)))

    def test_a_skewed_cloud_is_one_group_without_a_warning(self, skewed):
        found = fit(skewed)
        assert (found["n_clusters"], found["warnings"]) == (1, [])

    def test_k_is_the_number_of_groups(self):
        found, model = fit(FAITHFUL, "-k", 3), mixtura.MixtureModel(3, random_state=0).fit(FAITHFUL)
        assert (found["n_clusters"], mixtura.load(MODEL)) == (3, model.mixture_)

    @pytest.mark.parametrize(
        ("flags", "is_named"),
        [
            *((own, True) for own in ("--covariance full", "--factors 1", "--bayesian", "--noise")),
            *((own, True) for own in ("--prior auto", "--types gaussian")),
            *((own, False) for own in ("--tails normal", "--criterion aic", "--structure plain")),
            ("--types auto --covariance full", False),
        ],
    )
    def test_only_flags_that_name_a_model_keep_the_columns_gaussian(self, skewed, flags, is_named):
        found = fit(skewed, "-k", 1, *flags.split())
        assert ({*found["types"].values()} == {"gaussian"}) == is_named
        assert found["n_clusters"] == 1

    def test_levels_with_and_without_joined_components_share_their_columns(self):
        X = faithful()
        apart = np.random.default_rng(0).normal(size=(90, 2)) + 20 * np.arange(90)[:, None] % 60
        rows = [[*x, "geyser"] for x in X] + [[*x, "apart"] for x in apart]
        flags = "--by", "site", "-k", 3, "--covariance", "EEE", "--clusters", "auto"
        found = fit(save("x.csv", ["a", "b", "site"], rows), *flags)
        assert [own["n_clusters"] for own in found["levels"]] == [2, 3]
        table = columns(OUTPUT / "assignments.csv")
        gamma = np.array([[float(p or 0) for p in table[f"p_cluster_{g}"]] for g in range(3)])
        np.testing.assert_array_equal(gamma.argmax(axis=0), numbers(table, "cluster")[:, 0])
        assert [*table][-2:] == ["uncertainty", "log_density"]

    def test_a_model_file_without_groups_has_one_for_each_component(self, model):
        assert "clusters" not in json.loads((OUTPUT.parent / "model.json").read_text())
        drawn = succeed("sample", "model.json", "-n", 30, "--seed", 0).stdout
        found = columns(succeed("predict", "model.json", "-", stdin=drawn).stdout)
        assert found["cluster"] == found["component"]
        assert found["mixtura_cluster"] == found["mixtura_component"]
