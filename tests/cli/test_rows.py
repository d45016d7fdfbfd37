"""Rows without a group keep their line, and no file holds a person's own row."""

import re

import numpy as np
import pytest

import mixtura
from tests.cli.shell import GAUSSIAN, OUTPUT, columns, fit, refusal, save, succeed
from tests.support import blobs

pytestmark = pytest.mark.usefixtures("reports")

X = blobs(120, 2, 2)[0].round(3)
MODEL, ASSIGNMENTS = OUTPUT / "model.json", OUTPUT / "assignments.csv"


@pytest.mark.parametrize("named", [False, True])
def test_those_who_answered_nothing_keep_their_line(named):
    empty = [3, 4, 20, 31, 70, 96]
    rows = [["", ""] if i in empty else [*x] for i, x in enumerate(X)]
    rows[9][1] = ""
    rows = [[f"p{i}"] * named + row for i, row in enumerate(rows)]
    facts = fit(save("x.csv", ["who"] * named + ["a", "b"], rows), "-k", 2)
    penalty = facts["bic"] + 2 * facts["log_likelihood"]
    assert penalty == pytest.approx(facts["n_parameters"] * np.log(114))
    found = columns(ASSIGNMENTS)["component"]
    assert (len(found), [i for i, z in enumerate(found) if not z]) == (120, empty)


def test_a_stray_is_named_by_its_number_and_stays_out_of_the_files():
    data = save("x.csv", ["a", "b"], np.insert(X, 7, [63.4, 2345678.91], axis=0))
    result = succeed("fit", data, "-k", "1:4", "--covariance", "all")
    assert "Row 8 is a stray" in result.stdout + result.stderr
    assert not columns(ASSIGNMENTS)["component"][7]
    assert "23456" not in MODEL.read_text() + (OUTPUT / "profiles.csv").read_text()


def test_a_known_class_of_one_row_is_refused():
    rows = [[*x, "common"] for x in X] + [[500, 900, "rare"]]
    data = save("x.csv", ["a", "b", "kind"], rows)
    assert "'rare' holds only a row or two" in refusal(
        "fit", data, "--labels", "kind", "-k", 2, *GAUSSIAN
    )


def test_addresses_never_become_levels():
    rows = [[*x, ["web", "shop"][i % 2], f"Hauptstraße {i % 6}"] for i, x in enumerate(X)]
    rows[5][2] = "ann@example.org"
    found = fit(save("x.csv", ["a", "b", "via", "where"], rows), "--types", "auto", "-k", 2)
    assert found["columns"] == ["a", "b"]


def test_missing_takes_a_list():
    rows = X.copy()
    rows[:2, 0] = -0.125, -0.375
    fit(save("x.csv", ["a", "b"], rows), "--missing=-0.125,-0.375", "-k", 1, *GAUSSIAN)
    mean = float(columns(OUTPUT / "profiles.csv")["mean"][0])
    assert mean == pytest.approx(X[2:, 0].mean(), abs=0.05)
    assert '["-0.125", "-0.375"]' in MODEL.read_text()


def test_our_own_assignments_are_read_back():
    rows = [[*x, ["=yes", "-no"][i % 2]] for i, x in enumerate(X)]
    first = fit(save("x.csv", ["a", "+b", "c"], rows), "--types", "auto", "-k", 2)
    written = columns(ASSIGNMENTS)
    again = columns(succeed("predict", MODEL, ASSIGNMENTS).stdout)
    assert [*again.values()][-1] == written["log_density"]
    refit = fit(ASSIGNMENTS, "--types", "auto", "-k", 2, "-o", "again")
    assert (refit["columns"], refit["bic"]) == (first["columns"], pytest.approx(first["bic"]))


def test_a_column_of_few_answers_gives_no_value_away():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 4)) + 9 * (np.arange(120) >= 70)[:, None]
    X[71:, 2], X[1:, 3], X[70, 2], X[0, 3] = np.nan, np.nan, 71.234, 88.765
    said = succeed("fit", save("few.csv", "abcd", X), "-k", 2, "--bootstrap", 20, *GAUSSIAN)
    assert "Left out column 'd'" in said.stderr
    assert "Under three rows of component 1" in " ".join((said.stdout + said.stderr).split())
    means = mixtura.load(OUTPUT / "model.json").means
    assert means[:, 2] == pytest.approx(X[:70, 2].mean(), abs=0.01)
    for name in ("model.json", "profiles.csv"):
        assert not re.search(r"\b(71\.2|88\.7)", (OUTPUT / name).read_text())
