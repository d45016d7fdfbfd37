"""Column types, covariates, outcomes, stability and the other flags of a study."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import norm

import mixtura
from tests.cli.shell import (
    GAUSSIAN,
    OUTPUT,
    columns,
    fit,
    fit_gaussian,
    numbers,
    refusal,
    save,
    succeed,
)
from tests.report.support import Page
from tests.report.support import numbers as numbers_in
from tests.support import FAITHFUL, agreement, blobs, mixed_table

MODEL = OUTPUT / "model.json"


@pytest.mark.usefixtures("reports")
class TestTypes:
    @pytest.fixture
    def table(self):
        frame, z, types = mixed_table()
        frame.write_csv("x.csv")
        flags = ",".join(f"{name}={kind}" for name, kind in types.items())
        found = fit("x.csv", "-k", 2, "--covariance", "VVV", "--tails", "normal", "--types", flags)
        assert found["types"] == types
        return frame, z, found

    def test_the_fit_is_that_of_python_and_predict_follows_it(self, table):
        frame, z, found = table
        same = mixtura.MixtureModel(2, found["types"], "VVV", "normal", random_state=0).fit(frame)
        assert found["log_likelihood"] == pytest.approx(same.log_likelihood_)
        assigned = columns(OUTPUT / "assignments.csv")
        assert agreement(np.array(assigned["component"], int), z) > 0.98
        assert [town.lstrip("'") for town in assigned["town"]] == frame["town"].to_list()

        # A file that lacks a category numbers the others differently.
        others = frame.filter(town="=Hull").rename({"town": "place"})
        others.write_csv("new.csv")
        result = succeed("predict", MODEL, "new.csv", "--columns", ",".join(others.columns))
        expected = same.score_samples(frame.filter(town="=Hull"))
        np.testing.assert_allclose(
            numbers(columns(result.stdout), "log_density")[:, 0], expected, 1e-5
        )
        assert "Warning" not in result.stderr

    def test_an_unrelated_column_is_listed_unless_the_structure_is_plain(self):
        rng = np.random.default_rng(0)
        items = rng.random((600, 6)) < 0.2 + 0.6 * rng.integers(2, size=(600, 1))
        frame = pl.DataFrame(items.astype(int), [*"abcdef"])
        frame.with_columns(age=rng.integers(18, 80, 600)).write_csv("x.csv")
        words = "x.csv", "-k", 2, "--types", "auto"
        assert "The groups do not differ in age." in " ".join(succeed("fit", *words).stdout.split())
        assert fit(*words)["shared_columns"] == ["age"]
        assert fit(*words, "--structure", "plain")["shared_columns"] == []

    def test_new_categories_and_impossible_values_are_named_and_stop_no_other_row(self, table):
        frame = table[0].head(5)
        frame.with_columns(town=pl.lit("Rye")).write_csv("new.csv")
        assert "never saw 'Rye'" in succeed("predict", MODEL, "new.csv").stderr
        frame.with_columns(income=pl.Series([1.5, 2, -3, 4, 5])).write_csv("new.csv")
        assert (
            "-3 in column 'income'" in succeed("predict", MODEL, "new.csv", "-o", "out.csv").stderr
        )
        found = pl.read_csv("out.csv")
        assert found["component"].is_null().to_list() == [False, False, True, False, False]
        assert found["log_density"][2] == -np.inf

    def test_samples_are_in_the_datas_own_values(self, table):
        drawn = columns(succeed("sample", MODEL, "-n", 3000, "--seed", 0).stdout)
        assert set(drawn["town"]) == {"<b>Ely", "'=Hull", "$York$"}
        assert set(drawn["rating"]) == set("12345")
        assert all(map(str.isdigit, drawn["visits"]))
        zeros = (numbers(drawn, "spend") == 0).mean()
        assert zeros == pytest.approx((table[0]["spend"] == 0).mean(), abs=0.03)

    def test_a_gaussian_model_of_words_names_the_flag_that_fits_them(self):
        data = save("x.csv", ["a", "b"], np.random.default_rng(0).choice(["yes", "no"], (40, 2)))
        assert refusal("fit", data, *GAUSSIAN).endswith("add --types auto.")
        assert refusal("fit", data, "--columns", "a", "--noise").endswith("add --types auto.")
        assert fit(data, "-k", 1, "--types", "auto", *GAUSSIAN)["means"] == [[None, None]]

    def test_tails_leave_the_columns_of_a_named_model_gaussian(self):
        rows = np.random.default_rng(0).standard_t(3, (400, 2)) + 30
        found = fit_gaussian(save("x.csv", ["a", "b"], rows), "-k", 1, "--tails", "student")
        assert (found["tails"], set(found["types"].values())) == ("student", {"gaussian"})
        assert 2 < mixtura.load(MODEL).degrees_of_freedom < 6

    def test_types_go_with_noise_and_factors(self):
        frame, _, types = mixed_table()
        frame.write_csv("x.csv")
        flags = ",".join(f"{name}={kind}" for name, kind in types.items())
        assert fit("x.csv", "-k", 2, "--types", flags, "--noise", "--factors", 1)["types"] == types
        saved = mixtura.load(OUTPUT / "model.json")
        assert (saved.loadings.shape, len(saved.noise.low)) == ((2, 2, 1), len(types))

    def test_each_level_has_its_own_types_and_shares_the_categories(self):
        frame = mixed_table(200)[0].select("income", "town", site=pl.int_range(200) % 2)
        frame.write_csv("x.csv")
        fit("x.csv", "--by", "site", "--types", "auto", "-k", 1)
        assigned = columns(OUTPUT / "assignments.csv")
        frame.filter(town="=Hull").write_csv("new.csv")
        again = columns(succeed("predict", MODEL, "new.csv").stdout)
        expected = numbers(assigned, "log_density")[(frame["town"] == "=Hull").to_numpy()]
        np.testing.assert_allclose(numbers(again, "log_density"), expected)


def test_covariates_outcomes_and_stability_reach_the_files_and_the_report():
    (X, z), rng = blobs(300, 2, 2, spread=3), np.random.default_rng(0)
    sex, age = 1 + (rng.random(300) < 0.25 + 0.5 * z), rng.normal(40, 9, 300).round(1)
    job, pay = rng.choice(["<i>cook", "nurse", ""], 300), rng.normal(5 * z).round(2)
    frame = pl.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "sex": sex, "age": age, "job": job, "pay": pay}
    )
    text = frame.write_csv(separator=";", decimal_comma=True, quote_style="never")
    flags = "-k", 2, "--covariates", "sex,age", "--outcomes", "pay,job", "--bootstrap", 8
    found = fit_gaussian("-", *flags, stdin=text)
    assert (found["columns"], min(found["stability"]["jaccard"]) > 0.9) == (["a", "b"], True)

    model = mixtura.GaussianMixture(2, random_state=0).fit(X)
    effects = mixtura.relate_covariates(model, X, frame["sex", "age"], categorical=["sex"])
    outcomes = mixtura.relate_outcomes(model, X, frame["pay", "job"])
    for name, own in (("covariates", effects), ("outcomes", outcomes)):
        written = pl.read_csv(found["files"][name], schema=own.to_frame().schema)
        assert_frame_equal(written, own.to_frame(), rel_tol=1e-3)
        assert len(found[name]) == len(written)

    page = Page((OUTPUT / "report.html").read_text("utf-8"))
    ratios, means = ({line[0]: line[1:] for line in own} for own in page["relations"].tables)
    expected = [effects.odds_ratios[1, 1], *effects.odds_ratios_interval[:, 1, 1]]
    assert numbers_in(ratios["sex=2"][0]) == pytest.approx(expected, rel=0.02)
    assert numbers_in(means["pay"][1])[0] == pytest.approx(outcomes.means[1, 0], abs=0.01)
    assert "job=<i>cook" in means
    assert "Membership depends on sex (p < 0.001)" in page["finding"].text
    assert "Jaccard index" in page["separation"].text


@pytest.mark.usefixtures("reports")
class TestFlags:
    def test_types_may_say_how_a_covariate_is_read_and_the_fit_stays_plain(self):
        X, z = blobs(200, 2, 2)
        data = save("x.csv", ["a", "b", "dose"], np.c_[X, np.arange(200) % 3 + z])
        found = fit_gaussian(data, "-k", 2, "--covariates", "dose", "--types", "dose=categorical")
        assert [row["term"] for row in found["covariates"]][1:] == ["dose=1", "dose=2", "dose=3"]
        assert "variables" not in json.loads(MODEL.read_text())

    def test_the_fit_is_kept_when_nothing_can_be_related(self):
        data = save("x.csv", ["a", "b", "c"], np.c_[blobs(80, 2, 2)[0], np.ones(80)])
        assert "has one group" in succeed("fit", data, "-k", 1, "--outcomes", "c").stderr
        assert (
            "only one value" in succeed("fit", data, "-k", 2, "--covariates", "c", *GAUSSIAN).stderr
        )
        assert MODEL.exists()

    def test_a_prior_gives_the_fit_of_python(self):
        X = blobs(24, 6, 2)[0]
        found = fit(save("x.csv", list("abcdef"), X), "-k", 2, "--prior", "conjugate")
        same = mixtura.GaussianMixture(2, prior="conjugate", random_state=0).fit(X)
        assert found["log_likelihood"] == pytest.approx(same.log_likelihood_)

    def test_factors_are_given_or_chosen(self):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 12)) + 0.3 * rng.normal(size=(300, 12))
        data = save("x.csv", [f"x{j}" for j in range(12)], X)
        same = mixtura.GaussianMixture(covariance_type="factor", random_state=0).fit(X).mixture_
        assert fit(data, "-k", 1, "--covariance", "factor")["n_factors"] == same.loadings.shape[2]
        assert fit(data, "-k", 1, "--factors", 3)["covariance_type"] == "factor"
        assert mixtura.load(MODEL).loadings.shape == (1, 12, 3)

    def test_measurement_errors_are_taken_out_of_the_fit_and_into_predict(self):
        rng = np.random.default_rng(0)
        errors = rng.uniform(0.5, 3, 800)
        x = rng.normal(8 * rng.integers(2, size=800), np.hypot(1, errors))
        found = fit(save("x.csv", ["x", "dx"], np.c_[x, errors]), "-k", 2, "--errors", "x=dx")
        mixture, table = mixtura.load(MODEL), columns(OUTPUT / "assignments.csv")
        assert (found["columns"], found["warnings"]) == (["x"], [])
        np.testing.assert_allclose(mixture.covariances.ravel(), 1, atol=0.5)
        spreads = np.sqrt(mixture.covariances.ravel() + errors[:, None] ** 2)
        density = norm.pdf(x[:, None], mixture.means.ravel(), spreads) @ mixture.weights
        np.testing.assert_allclose(numbers(table, "log_density")[:, 0], np.log(density))
        assert columns(succeed("predict", MODEL, "x.csv").stdout) == table
        assert "'dx'" in refusal("predict", MODEL, save("new.csv", ["x"], x[:, None]))
        negative = save("new.csv", ["x", "e"], [[1.5, -1], [2.5, 1]])
        assert "negative" in refusal("predict", MODEL, negative, "--errors", "x=e")

    def test_a_small_group_cannot_win_under_a_least_share(self):
        X = np.vstack([blobs(300, 2, 2)[0], np.random.default_rng(0).normal(40, 1, (9, 2))])
        flags = save("x.csv", ["a", "b"], X), "-k", "1:4", "--covariance", "VVV"
        assert min(fit(*flags)["weights"]) < 0.05
        found = fit(*flags, "--min-share", "5%")
        models = pl.read_csv(OUTPUT / "models.csv")
        allowed = models.filter(pl.col("smallest_share") >= 0.05)
        assert found["bic"] == pytest.approx(allowed["bic"].min())
        assert "holds 2.9% of the rows, under 5%" in models["status"][2]
        same = mixtura.GaussianMixtureSearch(range(1, 5), "VVV", random_state=0, min_share=0.05)
        with pytest.warns(mixtura.SelectionWarning, match="would have won"):
            assert same.fit(X).bic(X) == pytest.approx(found["bic"])
        assert "below the least share" in refusal(
            "fit", "x.csv", "-k", 3, "--min-share", 0.4, *GAUSSIAN
        )

    def test_calibrated_p_values_are_uniform_on_new_rows(self):
        X = blobs(4400, 6, 2)[0]
        fit_gaussian(save("x.csv", list("abcdef"), X[:400]), "-k", 2, "--calibrate")
        new = save("new.csv", list("abcdef"), [*X[400:], X[0] + [40, 0, 0, 0, 0, 0]])
        *p, stray = numbers(columns(succeed("predict", MODEL, new).stdout), "p_value")[:, 0]
        assert np.mean(np.less_equal(p, 0.05)) == pytest.approx(0.05, abs=0.025)
        assert stray == pytest.approx(1 / 401)

    @pytest.mark.parametrize(
        ("flags", "message"),
        [
            ("--types waiting=normal", "Unknown column type 'normal'"),
            ("--types wait=count", "'wait'"),
            ("--types waiting=count --exclude waiting", "is not fitted"),
            ("--types count,waiting=count", "one type for all"),
            ("--types eruptions=count", "cannot be count"),
            ("--types auto --bayesian", "--bayesian does not work with --types"),
            ("--covariates age", "'age'"),
            ("--covariates waiting --weights waiting", "give it one role"),
            ("--prior auto --bayesian", "does not work with --prior"),
            ("--factors 1 --covariance diag", "--factors needs factor"),
            ("--min-share 5", "such as 0.05 or 5%"),
            ("--errors waiting", "as in x=x_err"),
            ("--clusters some", "neither auto nor a number"),
        ],
    )
    def test_refusals(self, flags, message):
        assert message in refusal("fit", FAITHFUL, *flags.split())
