"""From a survey to the tables of a paper: its design, the tests, names, and `relate`."""

import json
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.stats import norm

import mixtura
from tests.cli.shell import OUTPUT, columns, fit, fit_gaussian, refusal, save, succeed
from tests.report.support import Page, numbers, report
from tests.support import FAITHFUL, ROOT, blobs

SURVEY, MODEL = ROOT / "examples" / "survey.csv", OUTPUT / "model.json"
ITEMS = "--columns", "enjoys:freezes", "--structure", "plain"
DESIGN = "--weights", "weight", "--strata", "region", "--psu", "school"


def table(name, folder=OUTPUT):
    return pl.read_csv(Path(folder) / f"{name}.csv", infer_schema_length=None)


def page(folder=OUTPUT):
    return Page((Path(folder) / "report.html").read_text("utf-8"))


def test_a_survey_reaches_every_output_and_relate_repeats_it():
    names = ["<b>$calm$", "=anxious", "engaged"]
    asked = "--covariates", "age:tutor", "--outcomes", "grade", "--adjust", "--invariance", "region"
    asked += "--reference", "engaged"
    named = "--order", "enjoys", "--names", ",".join(names), "--plot-format", "svg"
    found = fit(SURVEY, *ITEMS, *DESIGN, "-k", "2:3", *asked, *named)

    rows = pl.read_csv(SURVEY)
    model = mixtura.MixtureModel(3, structure="plain", random_state=0)
    model.fit(rows[:, :9], sample_weight="weight", strata="region", psu="school")
    model.name_groups(names, order="enjoys")
    assert found["cluster_names"] == json.loads(MODEL.read_text())["cluster_names"] == names
    assert table("assignments")["cluster"].to_list() == model.predict(rows).tolist()
    for output in (succeed("predict", MODEL, SURVEY), succeed("sample", MODEL, "-n", 99)):
        pairs = zip(*map(columns(output.stdout).get, ("cluster", "cluster_name")), strict=True)
        assert {(int(k), name.lstrip("'")) for k, name in pairs} == {*enumerate(names)}

    effects = mixtura.relate_covariates(model, rows, ["age", "tutor"], reference="engaged")
    grades = mixtura.relate_outcomes(model, rows, ["grade"], covariates=["age", "tutor"])
    for name, own in (("covariates", effects), ("outcomes", grades)):
        assert_allclose(table(name)["standard_error"], own.to_frame()["standard_error"], 0.01)
    wald = [*effects.pairwise()["statistic"], *grades.pairwise()["statistic"]]
    assert_allclose(table("pairwise")["statistic"], wald, 0.02)
    test = mixtura.invariance_test(model, rows, "region")
    assert found["invariance"][0]["p_value"] == pytest.approx(test.p_value, 0.02)
    errors = mixtura.standard_errors(model, rows)
    assert_allclose(found["standard_errors"]["weights"], errors.weights, 0.01)

    shown = page()
    header, shares, _, enjoys, *_ = shown["groups"].tables[0]
    assert header[1:] == [f"{k} ({name})" for k, name in enumerate(names)]
    assert (np.diff([numbers(cell)[0] for cell in enjoys[1:]]) > 0).all()
    ends = errors.of_groups(model.cluster_of_component_).weights[1:]
    assert_allclose([numbers(cell)[1:] for cell in shares[1:]], 100 * ends.T, atol=0.2)
    assert "Higher age makes group 1 (=anxious) more likely" in shown["finding"].text
    assert "highest in group 2 (engaged) and lowest in group 0 (<b>$calm$)" in shown["finding"].text
    assert [line[0] for line in shown["choice"].tables[1]] == ["K", "2", "3"]
    assert len(shown["fit"].tables[0]) == 6
    assert "0 (<b>$calm$)" in shown["relations"].text
    assert ElementTree.parse(OUTPUT / "profiles.svg").getroot().tag.endswith("svg")

    assert "--psu school, as the fit did" in succeed("relate", MODEL, SURVEY, *asked).stderr
    for name in ("covariates", "outcomes", "invariance", "pairwise"):
        assert_frame_equal(table(name, "mixtura-relations"), table(name), rel_tol=0.01)
    assert page("mixtura-relations")["relations"].tables[-1] == shown["relations"].tables[-1]

    rows.drop("school", "asks")[:600].write_csv("later.csv")
    later = succeed("relate", MODEL, "later.csv", "--outcomes", "grade")
    assert all(own in later.stderr for own in ("--psu school, which", "'asks'", "other rows"))
    saved = mixtura.relate_outcomes(
        MODEL,
        rows,
        ["grade"],
        covariates=["age", "tutor"],
        sample_weight="weight",
        strata="region",
        psu="school",
    )
    assert_allclose(saved.standard_errors, grades.standard_errors, 0.01)
    with pytest.warns(UserWarning):  # noqa: PT030
        same = mixtura.relate_outcomes(model, pl.read_csv("later.csv"), ["grade"])
    assert_allclose(table("outcomes", "mixtura-relations")["mean"], same.means[:, 0], 1e-3)
    assert not Path("mixtura-relations/covariates.csv").exists()
    assert "holds a fit" in refusal("relate", MODEL, SURVEY, *asked, "-o", OUTPUT)
    assert "Give --covariates" in refusal("relate", MODEL, SURVEY)


def test_the_plot_for_a_journal_is_a_pdf_that_the_next_run_removes():
    fit_gaussian(FAITHFUL, "-k", 1, "--plot-format", "pdf")
    content = (OUTPUT / "profiles.pdf").read_bytes()
    assert (content[:4], b"/Type3" in content) == (b"%PDF", False)
    succeed("fit", FAITHFUL, "--response", "waiting", "-k", 1)
    assert not (OUTPUT / "profiles.pdf").exists()


@pytest.mark.usefixtures("reports")
class TestFlags:
    def test_each_level_is_a_subpopulation_of_the_design(self):
        rows = pl.read_csv(SURVEY).with_columns(old=pl.col("age") > 17)  # Some schools have none.
        rows.write_csv("x.csv")
        found = fit_gaussian("x.csv", "--columns", "grade", "-k", 1, *DESIGN, "--by", "old")
        (error,) = (own["standard_errors"] for own in found["levels"] if own["level"] == "true")
        w, y = (rows["weight"] * rows["old"]).to_numpy(), rows["grade"].to_numpy()
        totals = (w * (y - np.average(y, weights=w)) / w.sum()).reshape(4, 15, 20).sum(axis=2)
        assert (totals == 0).any()
        assert error["means"][0][0] == pytest.approx(
            np.sqrt(15 * totals.var(1, ddof=1).sum()), 1e-3
        )

    def test_each_k_is_tested_until_one_is_not_rejected(self):
        data = save(
            "x.csv", ["a"], np.random.default_rng(0).normal(np.arange(150) % 3 * 8)[:, None]
        )
        found = fit_gaussian(data, "-k", "1:6", "--bootstrap", 19, "--criterion", "caic")
        assert [(t["n_components"], t["is_bound"]) for t in found["tests"]][:2] == [
            (1, True),
            (2, True),
        ]
        assert (len(found["tests"]), found["tests"][2]["p_value"] > 0.05) == (3, True)
        models = table("models")
        assert models["p_value_is_bound"].to_list() == [None, True, True, False, None, None]
        assert found["caic"] == pytest.approx(found["bic"] + found["n_parameters"])

    def test_what_would_take_long_is_left_out_until_asked_for(self, monkeypatch, reports):
        monkeypatch.setattr("mixtura._report.analysis._USUAL_EFFORT", 1)
        assert fit_gaussian(FAITHFUL, "-k", "1:2")["standard_errors"] is None
        assert "--thorough" in reports[-1]["sandwich"].excuse
        assert fit_gaussian(FAITHFUL, "-k", "1:2", "--thorough")["standard_errors"]
        assert table("models")["vlmr_p_value"][1] < 0.001

    def test_ranges_stand_for_columns_in_errors_and_in_predict(self):
        X = np.c_[blobs(60, 2, 2)[0], np.full((60, 2), 0.1)]
        fit(save("x.csv", ["a", "b", "da", "db"], X), "-k", 1, "--errors", "a:b=da:db")
        assert json.loads(MODEL.read_text())["error_columns"] == {"a": "da", "b": "db"}
        new = save("new.csv", ["u", "v", "da", "db"], X)
        again = columns(succeed("predict", MODEL, new, "--columns", "u:v").stdout)
        assert again["log_density"] == columns(OUTPUT / "assignments.csv")["log_density"]

    def test_groups_of_factor_analysers_take_another_order(self):
        data = save("x.csv", [*"abcd"], blobs(120, 4, 2)[0])
        usual = fit(data, "-k", 2, "--factors", 1, "-o", "usual")
        found = fit(data, "-k", 2, "--factors", 1, "--order", "1,0")
        assert (found["clusters"], found["weights"]) == ([1, 0], usual["weights"])
        before, after = (table("assignments", own) for own in ("usual", OUTPUT))
        assert after["p_cluster_0"].to_list() == before["p_1"].to_list()

    @pytest.mark.parametrize(
        ("flags", "message"),
        [
            ("--names a,b,c", "has 2 groups, but there are 3"),
            ("--order 0,0", "each group from 0 to 1 once"),
            ("--order a,b", "one column, or the groups' numbers"),
            ("--covariates age --reference 7", "the groups are 0 and 1"),
            ("--reference 1", "--reference needs --covariates"),
            ("--adjust --covariates age", "--adjust needs --outcomes"),
            ("--strata school --psu region", "not swapped"),
            ("--psu enjoys", "psu is missing in"),
            ("--by region --plot-format pdf", "no figures"),
        ],
    )
    def test_refusals(self, flags, message):
        words = "--columns", "grade", "-k", 2, "--covariance", "full", *flags.split()
        assert message in refusal("fit", SURVEY, *words)

    def test_the_published_figures(self, shared):
        answers = json.loads((shared / "studies" / "answers.json").read_text())
        fit(shared / "studies" / "crdc.csv", "--structure", "plain", "-k", "2:5")
        for row in table("models").to_dicts():
            known = answers["crdc.csv"][str(row["n_components"])]
            for name in ("g_squared", "chi_squared", "df", "vlmr_p_value"):
                assert row[name] == pytest.approx(known[name], rel=0.01, abs=1e-4)
        words = shared / "studies" / "cheating.csv", "--structure", "plain", "-k", 2
        words += "--covariates", "GPA"
        modal = fit(*words, "--assignment", "modal")["covariates"][1]
        assert modal["coefficient"] == pytest.approx(-0.698, abs=1e-3)
        found = fit(*words, "--one-step")
        assert found["log_likelihood"] == pytest.approx(-429.638, abs=1e-3)


@pytest.mark.parametrize("draw", ["trait", "follow_up"])
def test_linked_columns_have_intervals_that_the_bootstrap_confirms(draw):
    from tests.columns import test_links

    model, X, _ = getattr(test_links, draw)()
    sandwich, refits = (mixtura.standard_errors(model, X, n, 0).summaries for n in (0, 60))
    assert np.median(sandwich / np.maximum(refits, 1e-9)) == pytest.approx(1, abs=0.15)


def test_the_report_marks_boundaries_and_names_a_related_pair(tmp_path):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=(1500, 1))
    X = (rng.random((1500, 8)) < 0.1 + 0.8 * z).astype(int)
    X[:, 1], X[:, 7] = np.where(rng.random(1500) < 0.4, X[:, 0], X[:, 1]), X[:, 7] * z[:, 0]
    rows = pl.DataFrame(X, [*"abcdefgh"])
    model = mixtura.MixtureModel(2, structure="plain", random_state=0).fit(rows)
    shown = report(tmp_path, model, rows)
    assert shown["fit"].tables[0][1][0] == "a and b"
    assert "more related than chance explains. There may be" in shown["fit"].text
    assert [line[0] for line in shown["groups"].tables[0] if "†" in "".join(line)] == ["h = 1"]


def test_compile_says_whether_the_passes_were_kept(monkeypatch):
    calls = []  # The kernels themselves take minutes to compile.
    monkeypatch.setattr("mixtura._fit.ahead._run_kernels", lambda *kind: calls.append(kind))
    monkeypatch.setattr("mixtura._engine.compiling.can_compile", lambda: True)
    for is_kept in (True, False):
        monkeypatch.setattr("mixtura._engine.compiling.is_compiled", cache(lambda _: is_kept))  # noqa: B023
        if is_kept:
            assert succeed("compile").stdout.startswith("Compiled.")
        else:
            assert "NUMBA_CACHE_DIR" in refusal("compile")
    assert len({*calls}) == 4


def test_a_single_column_gets_its_cut_off_and_the_share_on_each_wrong_side():
    rng = np.random.default_rng(0)
    x = rng.normal(4.0 * (rng.random(500) < 0.3))
    found = fit(save("x.csv", ["x"], x[:, None]), "-k", 2, "--covariance", "tied")
    (a, b), (w, v) = np.ravel(found["means"]), found["weights"]
    variance = mixtura.load(MODEL).covariances[0, 0, 0]
    cut = (a + b) / 2 + variance * np.log(w / v) / (b - a)
    (own,), text = found["cut_offs"], page()["finding"].text
    assert own["low"] < own["threshold"] == pytest.approx(cut) and cut < own["high"]  # noqa: PT018
    assert f"from group 0 to group 1 at {cut:.2f} (95% interval {own['low']:.2f} to" in text
    assert f"{norm.cdf(cut, b, variance**0.5):.1%} of group 1 on the wrong side" in text


@pytest.mark.usefixtures("reports")
def test_bins_and_limits_give_the_distribution_before_them():
    x = np.random.default_rng(0).normal(10, 2, 4000)
    counts, edges = np.histogram(x, np.arange(9, 22, 2))
    data = save("x.csv", ["x", "n"], np.c_[edges[1:] - 1, counts])
    words = data, "-k", 1, "--weights", "n", "--bin-width", 2, "--truncate", "X=9:"
    found = fit_gaussian(*words)
    mean, sigma = found["means"][0][0], mixtura.load(MODEL).covariances.item() ** 0.5
    assert [mean, sigma] == pytest.approx([10, 2], abs=0.25)
    chances = np.diff(norm.cdf(edges, mean, sigma)) / norm.sf(9, mean, sigma)
    assert found["log_likelihood"] == pytest.approx(counts @ np.log(chances))
    assert not found["warnings"]
    assert "K is not tested" in succeed("fit", *words, "--bootstrap", 2).stderr
    assert "0:100" in refusal("fit", data, "--truncate", 9)
