import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mixtura
from tests.cli.shell import (
    GAUSSIAN,
    OUTPUT,
    columns,
    fit_gaussian,
    joint,
    numbers,
    refusal,
    save,
    succeed,
)
from tests.report.support import Page
from tests.support import agreement

HEADER = ["sensor", "x"]


def readings(sizes, n=150):
    """Shuffled rows of a sensor, a value and its true group. Groups are 12 deviations apart."""
    rng = np.random.default_rng(0)
    rows = [
        [name, 100 * place + 12 * z + rng.normal(), z]
        for place, (name, K) in enumerate(sizes.items())
        for z in rng.integers(K, size=n)
    ]
    return [rows[i] for i in rng.permutation(len(rows))]


def test_each_level_gets_its_own_number_of_groups_and_its_own_assignments():
    sizes = {"one": 1, "two": 2, "three": 3}
    rows = readings(sizes)
    result = succeed(
        "fit",
        save("x.csv", HEADER, [r[:2] for r in rows]),
        "--by",
        "Sensor",
        "-k",
        "1:4",
        "--covariance",
        "all",
    )
    summary, table = columns(OUTPUT / "summary.csv"), columns(OUTPUT / "assignments.csv")
    assert dict(zip(summary["sensor"], map(int, summary["n_components"]), strict=True)) == sizes
    assert "1 has 1 group, 1 has 2 groups" in result.stdout
    assert table["sensor"] == [row[0] for row in rows]
    assert [*table][2:] == [
        "component",
        "cluster",
        "p_0",
        "p_1",
        "p_2",
        "uncertainty",
        "log_density",
    ]

    for name, path, bic in zip(summary["sensor"], summary["model"], summary["bic"], strict=True):
        own = np.array(table["sensor"]) == name
        x, z = np.array([row[1:] for row in rows])[own].T
        alone = mixtura.GaussianMixtureSearch(range(1, 5), random_state=0).fit(x[:, None])
        assert float(bic) == pytest.approx(alone.bic(x[:, None]), abs=0.01)
        density = joint(mixtura.load(OUTPUT / path), x).sum(axis=1)
        np.testing.assert_allclose(numbers(table, "log_density")[own, 0], np.log(density))
        assert agreement(np.array(table["component"], int)[own], z.astype(int)) == 1
    assert len(columns(OUTPUT / "models.csv")["sensor"]) == 3 * 4 * 2
    assert len(columns(OUTPUT / "profiles.csv")["mean"]) == 6
    assert columns(succeed("predict", OUTPUT / "model.json", "x.csv").stdout) == table


def test_each_level_gets_the_bootstraps_and_relations_of_its_own_rows(reports):
    rng, rows = np.random.default_rng(1), readings({"<i>a": 2, "b": 2, "flat": 1}, n=90)
    rows = [
        [name, x, rng.normal(z), rng.normal(3 * z), f"p{i}"] for i, (name, x, z) in enumerate(rows)
    ]
    header = [*HEADER, "age", "pay", "who"]
    flags = [
        "-k",
        "1:2",
        "--covariance",
        "V",
        "--bootstrap",
        "19",
        "--covariates",
        "age",
        "--outcomes",
        "pay",
        "--id",
        "who",
    ]
    found = fit_gaussian(save("x.csv", header, rows), "--by", "sensor", *flags)
    levels = {level["level"]: level for level in found["levels"]}
    alone = fit_gaussian(
        save("b.csv", header, [row for row in rows if row[0] == "b"]), *flags, "-o", "b"
    )

    for name in ("standard_errors", "tests", "stability", "covariates", "outcomes"):
        assert levels["b"][name]
        assert rounded(levels["b"][name]) == rounded(alone[name])
    for name in ("models", "profiles", "covariates", "outcomes"):
        table = pl.read_csv(found["files"][name]).filter(sensor="b").drop("sensor")
        assert_frame_equal(table, pl.read_csv(alone["files"][name]), rel_tol=1e-3)
    assert "nothing to relate" in levels["flat"]["warnings"]
    assert levels["flat"]["covariates"] is None

    page = Page((OUTPUT / "report.html").read_text("utf-8"))
    section = page[f"level-{[*levels].index('<i>a') + 1}"]
    assert "sensor: <i>a" in section.text
    assert "The groups differ in pay (p < 0.001)" in section.text
    headings = [table[0][0] for table in section.tables]
    assert headings == ["group", "test", "group", "covariate", "outcome"]
    density = numbers(columns(OUTPUT / "assignments.csv"), "log_density")[:, 0]
    worst = min((i for i, row in enumerate(rows) if row[0] == "<i>a"), key=density.__getitem__)
    assert f"from 1: {worst + 1} (p{worst})" in " ".join(section.text.split())


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda text: f"{float(text):.3g}")


def test_an_index_of_the_first_release_still_assigns_rows():
    saved = Path(__file__).parent / "saved"
    found = columns(
        succeed("predict", saved / "model.json", "-", stdin="sensor,x\nb,9\na,1\n").stdout
    )
    for level, x, log_density in zip(
        found["sensor"], found["x"], found["log_density"], strict=True
    ):
        density = joint(mixtura.load(saved / "models" / f"{level}.json"), [float(x)]).sum()
        assert float(log_density) == pytest.approx(np.log(density))


def test_a_level_that_fails_does_not_lose_the_others():
    rows = [["tiny", 1.5], ["blank", ""], ["blank", ""], ["", 2.5]]
    rows += [row[:2] for row in readings({"fine": 2})]
    result = succeed(
        "fit", save("x.csv", HEADER, rows), "--by", "sensor", "-k", 2, "--json", *GAUSSIAN
    )
    tiny, blank, fine = json.loads(result.stdout)["levels"]
    assert (tiny["n_rows"], tiny["n_components"], fine["n_components"]) == (1, None, 2)
    assert "2 components cannot be fitted to 1 row" in tiny["status"]
    assert "Nothing is observed" in blank["status"]
    assert "2 levels could not be fitted: 'tiny' and 'blank'" in result.stderr
    assert "1 row in which 'sensor' is empty" in result.stderr
    components = columns(OUTPUT / "assignments.csv")["component"]
    assert (components[:4], set(components[4:])) == ([""] * 4, {"0", "1"})

    again = succeed("predict", OUTPUT / "model.json", "-", stdin="sensor,x\nnew,1\nfine,9000\n")
    assert [bool(cell) for cell in columns(again.stdout)["component"]] == [False, True]
    assert "There is none for 'new'" in again.stderr
    assert "For 'fine': 1 of 1 row lies far outside" in again.stderr
    assert "fine.json" in refusal("sample", OUTPUT / "model.json", "-n", 3)


def test_any_level_gets_a_file_of_its_own_inside_the_folder_and_stays_text():
    names = ["../up", "A", "a", "=1+1", "<b>x</b>", "NUL", "꽃"]
    rows = [row[:2] for row in readings(dict.fromkeys(names, 1), n=12)]
    found = fit_gaussian(save("x.csv", HEADER, rows), "--by", "sensor", "-k", 1)
    paths = [OUTPUT / level["model"] for level in found["levels"]]
    assert sorted(paths) == sorted((OUTPUT / "models").iterdir())
    assert len({path.name.casefold() for path in paths} - {"nul.json"}) == len(names)
    assert "'=1+1" in columns(OUTPUT / "summary.csv")["sensor"]
    (shown,) = Page((OUTPUT / "report.html").read_text("utf-8"))["finding"].tables
    assert {line[0] for line in shown[1:]} == set(names)


def test_spacing_and_the_form_of_accents_make_no_new_level():
    names = ["S\u00fcd ost", "Su\u0308d\u00a0ost", " S\u00fcd  ost", "none"]
    data = save("x.csv", HEADER, [[name, 0.5 + place] for place, name in enumerate(names)])
    (level,) = fit_gaussian(data, "--by", "sensor", "-k", 1, "--missing", "none")["levels"]
    assert (level["level"], level["n_rows"]) == (names[0], 3)


def test_numbers_may_be_the_levels_and_weights_follow_their_rows():
    rows = [[1.0, 0, 3], [2.0, 10.5, 1], [1.0, 4.5, 1], [2.0, 20, 1], [1.0, 3, 1], [2.0, 5.5, 1]]
    found = fit_gaussian(
        save("x.csv", ["run", "x", "n"], rows), "--by", "run", "--weights", "n", "-k", 1
    )
    assert (found["columns"], [own["level"] for own in found["levels"]]) == (["x"], ["1", "2"])
    assert numbers(columns(OUTPUT / "profiles.csv"), "mean")[:, 0] == pytest.approx([1.5, 12])


@pytest.mark.parametrize(
    "names",
    [
        [f"p{i}" for i in range(90)],
        [7000 + i // 3 for i in range(90)],
        [f"p{i}" for i in range(30)] + ["anonymous"] * 60,
    ],
    ids=["once each", "three visits each", "mostly one value"],
)
def test_an_identifier_is_refused_before_any_fit(names, monkeypatch):
    monkeypatch.delattr("mixtura._cli.fit.fitted")
    data = save("x.csv", HEADER, zip(names, np.random.default_rng(0).random(90), strict=True))
    error = refusal("fit", data, "--by", "sensor")
    assert "'sensor' looks like an identifier" in error
    assert "--id" in error


def test_a_tail_of_rare_levels_is_no_identifier_and_no_single_row_becomes_a_model():
    rows = [row[:2] for row in readings({"a": 1, "b": 1}, n=40)]
    rows += [[f"rare {i}", 0.5 + i] for i in range(8)]
    levels = fit_gaussian(save("x.csv", HEADER, rows), "--by", "sensor", "-k", 1)["levels"]
    assert ["a copy of the data" in own["status"] for own in levels] == [False] * 2 + [True] * 8
    assert {*columns(OUTPUT / "profiles.csv")["sensor"]} == {"a", "b"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--by", "nothing"], "'nothing'"),
        (["--by", "sensor", "--columns", "x,sensor"], "both name 'sensor'"),
        (["--by", "sensor", "-k", 2], "No level could be fitted"),
    ],
)
def test_refusals_leave_nothing(flags, message):
    assert message in refusal("fit", save("x.csv", HEADER, [["a", 0.5], ["b", 1.5]]), *flags)
    assert not Path(OUTPUT).exists()
