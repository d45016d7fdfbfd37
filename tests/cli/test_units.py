"""Regressions, trajectories, chains and one-step covariates, on the command line."""

import datetime
import io
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.special import expit, logsumexp
from scipy.stats import norm

import mixtura
from tests.cli.shell import OUTPUT, fit, refusal, succeed
from tests.report.support import Page
from tests.support import agreement

MODEL = OUTPUT / "model.json"
PERSON, WAVE = np.divmod(np.arange(320), 4)


@pytest.fixture
def visits():
    """Eighty people of two kinds, with four visits each, in a file whose rows are shuffled."""
    rng = np.random.default_rng(0)
    z, x, region = (rng.random(80) < 0.35)[PERSON], rng.uniform(0, 4, 320), rng.integers(1, 4, 320)
    rows = pl.DataFrame(
        {
            "person": [f"<i>{own}" for own in PERSON],
            "wave": WAVE,
            "$x$": x,
            "region": region,
            "y": rng.normal(np.where(z, 6 - x, x) + (region == 3), 0.5),
            "score": rng.normal(np.where(z, 3, 0) * WAVE + 20),
            "z": z,
        }
    ).sample(fraction=1, shuffle=True, seed=0)
    rows.drop("z").write_csv("x.csv")
    return rows


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("mixtura._report.units.of_figure", lambda *_: (None, b"figure"))


def printed(*words):
    return pl.read_csv(io.StringIO(succeed(*words).stdout))


def assigned():
    """The assignments of the fit, which `predict` must repeat."""
    found = pl.read_csv(OUTPUT / "assignments.csv")
    assert_frame_equal(printed("predict", MODEL, "x.csv"), found)
    return found


def page():
    return Page((OUTPUT / "report.html").read_text("utf-8"))


def test_regressions_have_the_likelihood_of_their_coefficients(visits):
    words = "x.csv", "--response", "y", "--predictors", "$x$:region", "--unit", "PERSON"
    found = fit(*words, "-k", "1:3")
    assert agreement(assigned()["cluster"].to_numpy(), visits["z"].to_numpy().astype(int)) == 1
    table = pl.read_csv(OUTPUT / "coefficients.csv")
    assert table["term"][:4].to_list() == ["intercept", "$x$", "region=2", "region=3"]
    terms = np.c_[np.ones(320), visits["$x$"], visits["region"].to_numpy()[:, None] == [2, 3]]
    means = terms @ table["coefficient"].to_numpy().reshape(2, 4).T
    sigma = np.sqrt(mixtura.LatentClassRegression.load(MODEL).variances_)
    each = norm.logpdf(visits["y"].to_numpy()[:, None], means, sigma)
    people = np.unique(visits["person"], return_inverse=True)[1]
    joint = np.eye(80)[people].T @ each + np.log(found["weights"])
    assert found["log_likelihood"] == pytest.approx(logsumexp(joint, axis=1).sum())

    shown = page()
    assert "y rises with $x$ and region=3" in shown["finding"].text
    assert ("$x$" in shown["part-1"].text, "&lt;i&gt;" in shown.source) == (True, False)
    visits.drop("y", "person").write_csv("new.csv")
    new = printed("predict", MODEL, "new.csv")
    assert_allclose(new["predicted"], means @ found["weights"])
    assert new["cluster"].is_null().all()
    drawn = printed("sample", MODEL, "-n", 2000, "--seed", 0)
    assert (drawn["person"].n_unique(), {*drawn["region"]}) == (500, {1, 2, 3})
    assert np.polyfit(*drawn.filter(cluster=1)["$x$", "y"], 1)[0] == pytest.approx(-1, abs=0.15)


def test_long_and_wide_trajectories_are_one_model(visits):
    form = "-k", 2, "--degree", 1, "--random-effects", "none", "--residuals", "equal"
    long = fit("x.csv", "--response", "score", "--unit", "person", "--time", "wave", *form)
    assert agreement(assigned()["cluster"].to_numpy(), visits["z"].to_numpy().astype(int)) == 1
    assert [row["coefficient"] for row in long["coefficients"]] == pytest.approx(
        [20, 0, 20, 3], abs=0.4
    )
    assert printed("sample", MODEL, "-n", 6)["wave"].to_list() == [0, 1, 2, 3, 0, 1]

    wide = visits.sort("wave").pivot("wave", index="person", values="score")
    wide.rename(lambda name: f"y{name}" if name.isdigit() else name).write_csv("x.csv")
    found = fit("x.csv", "--response", "y0:y3", *form)
    assert found["log_likelihood"] == pytest.approx(long["log_likelihood"])
    assert len(assigned()) == len(printed("sample", MODEL, "-n", 80)["y3"]) == 80
    assert "The 80 rows follow 2 different trajectories." in page()["finding"].text


@pytest.mark.usefixtures("undrawn")
def test_dates_stay_dates(visits):
    day = datetime.date(2024, 1, 1)
    visits.with_columns(wave=day + pl.duration(days=10 * pl.col("wave"))).write_csv("x.csv")
    words = "--response", "score", "--unit", "person", "--time", "wave", "-k", 1, "--degree", 1
    assert "on 2024-01-31." in succeed("fit", "x.csv", *words).stdout
    assert printed("sample", MODEL, "-n", 2)["wave"].to_list() == ["2024-01-01", "2024-01-11"]


def test_one_series_changes_once_and_comes_back_in_the_files_order():
    rng, year = np.random.default_rng(0), np.random.default_rng(1).permutation(100) + 1900
    flow = rng.normal(np.where(year < 1930, 1200, 800), 80)
    pl.DataFrame({"year": year, "flow": flow}).write_csv("x.csv")
    found = fit("x.csv", "--time", "year", "-k", "1:3")
    assert assigned()["cluster"].to_list() == (year < 1930).tolist()
    same = mixtura.HiddenMarkovModel.load(MODEL)
    assert found["log_likelihood"] == pytest.approx(100 * same.score(flow, time=year))
    assert found["transitions"][-2]["probability"] == pytest.approx(1 / 30, abs=1e-3)
    assert "changes state once" in page()["finding"].text
    assert (OUTPUT / "groups.png").read_bytes()[1:4] == b"PNG"


def test_waves_side_by_side_are_the_chain_of_the_long_table():
    rng = np.random.default_rng(0)
    z = np.cumsum(rng.random((200, 2)) < [0.4, 0.2], axis=1) % 2
    words = np.where(rng.random((200, 2, 3)) < 0.1 + 0.8 * z[..., None], "yes", "no")
    words[0, 1, 0] = "maybe"  # Only the second wave has it.
    long = pl.DataFrame(words.reshape(400, 3), [*"abc"]).with_columns(id=np.arange(400) // 2)
    long.write_csv("long.csv")
    pl.DataFrame(words.reshape(200, 6), [*"abcdef"]).write_csv("x.csv")
    expected = fit("long.csv", "--unit", "id", "-k", 2, "--types", "categorical", "-o", "long")
    found = fit("x.csv", "--wave", "a:c", "--wave", "d,e,f", "-k", 2, "--types", "categorical")
    assert found["log_likelihood"] == pytest.approx(expected["log_likelihood"])
    assert agreement(assigned()["wave_2_cluster"].to_numpy(), z[:, 1]) > 0.9
    assert printed("sample", MODEL, "-n", 3).columns[:6] == [*"abcdef"]
    assert "equally many" in refusal("fit", "x.csv", "--wave", "a:c", "--wave", "d,e")


@pytest.mark.usefixtures("undrawn")
def test_one_step_covariates_weigh_each_rows_groups():
    rng = np.random.default_rng(0)
    age = rng.normal(size=400)
    x = rng.normal(3.0 * (rng.random(400) < expit(1.5 * age - 0.7)))
    pl.DataFrame({"x": x, "age": age}).write_csv("x.csv")
    found = fit("x.csv", "--covariates", "age", "--one-step", "-k", 2, "--covariance", "full")
    saved, (a, b) = json.loads(MODEL.read_text()), (r["coefficient"] for r in found["covariates"])
    densities = norm.pdf(
        x[:, None], np.ravel(saved["means"]), np.sqrt(np.ravel(saved["covariances"]))
    )
    joint = densities * expit(np.outer(a + b * age, [-1, 1]))
    assert found["log_likelihood"] == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert_allclose(assigned()["p_1"], joint[:, 1] / joint.sum(axis=1), atol=1e-9)
    assert "Higher age makes group 1 more likely" in page()["finding"].text
    drawn = printed("sample", MODEL, "-n", 500, "--seed", 0)
    assert np.corrcoef(drawn["age"], drawn["cluster"])[0, 1] > 0.3
    assert "no plain mixture" in refusal("relate", MODEL, "x.csv", "--outcomes", "age")


def test_a_model_from_python_takes_its_roles_from_flags(visits):
    model = mixtura.GrowthMixture(2, 1, "none", 0, residuals="equal")
    model.fit("wave", "score", "person", data=visits).save("model.json")
    assert "give --response" in refusal("predict", "model.json", "x.csv")
    roles = "--response", "score", "--unit", "person", "--time", "wave"
    found = printed("predict", "model.json", "x.csv", *roles).unique("person", maintain_order=True)
    assert found["cluster"].to_list() == model.labels_.tolist()


@pytest.mark.usefixtures("reports")
def test_a_plain_fit_says_when_an_identifier_repeats(visits):
    words = "fit", "x.csv", "--columns", "y", "-k", 1, "--covariance", "full"
    assert "'person' repeat" in succeed(*words).stderr
    assert "repeat" not in succeed(*words, "--psu", "person").stderr
    visits.unique("person").write_csv("x.csv")
    assert "repeat" not in succeed(*words).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--predictors wave", "--predictors needs --response"),
        ("--response y --time wave", "Trajectories need --unit"),
        ("--response y --degree 2", "--degree does not work with regressions"),
        ("--response y --predictors y", "names 'y' twice"),
        ("--response y --types y=lognormal", "gaussian, count, or categorical"),
        ("--response y,score --time 1", "a number for each"),
        ("--time wave --bootstrap 9", "--bootstrap does not work with a hidden Markov chain"),
        ("--time wave --columns y", "is repeated in the series"),
        ("--response y --unit person --weights region", "different weights"),
        ("--one-step", "--one-step needs --covariates"),
        ("--wave y", "two times or more"),
    ],
)
def test_refusals(visits, flags, message):
    assert message in refusal("fit", "x.csv", *flags.split())
