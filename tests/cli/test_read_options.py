"""predict reads a file as fit read its own."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixtura import load
from tests.cli.shell import GAUSSIAN, OUTPUT, columns, refusal, succeed
from tests.io.files import NAMES, X, european, lines, save_workbook, with_cell

pytestmark = pytest.mark.usefixtures("reports")
MODEL = OUTPUT / "model.json"


def write(name, rows, encoding="utf-8"):
    Path(name).write_text("\n".join(rows), encoding)
    return name


def fit(rows, *flags):
    succeed("fit", write("old.csv", rows), "-k", 1, *GAUSSIAN, *flags)


def assert_read_as(expected, data, *flags):
    """By the density, which shows the numbers that were scored. Returns the notes."""
    result = succeed("predict", MODEL, data, *flags)
    found = np.array(columns(result.stdout)["log_density"], float)
    assert_allclose(found, load(MODEL).logpdf(expected))
    return result.stderr


def test_a_plain_file_leaves_nothing_to_remember():
    fit(lines())
    assert "reading" not in json.loads(MODEL.read_bytes())


def test_the_spellings_of_a_gap_are_remembered_until_others_are_given():
    fit(with_cell(3, 2, "-5"), "--missing=-5", "--missing", "refused")
    saved = json.loads(MODEL.read_bytes())
    assert saved["reading"] == {"missing": ["-5", "refused"]}
    new = write("new.csv", ["height,mass,age", "170,0,-5"])
    assert "'-5' and 'refused' as missing, as in" in assert_read_as([[170, 0, np.nan]], new)
    assert "--missing replaces" in assert_read_as([[170, np.nan, -5]], new, "--missing=0")


@pytest.mark.parametrize(
    ("rows", "flags", "expected"),
    [
        (["height;mass;age", "170;1.250;30"], [], [170, 1250, 30]),
        (["height;mass;age", "170,125;7;30"], [], [170.125, 7, 30]),
        (["height\tmass\tage", "170,125\t7\t30"], [], [170.125, 7, 30]),
        (["height;mass;age", "170;1.250;30"], ["--decimal", "."], [170, 1.25, 30]),
        (["height;mass;age", "170.5;1.250;30"], [], [170.5, 1.25, 30]),
        (["height;mass;age;other", "170;1.250;30;0.5"], [], [170, 1.25, 30]),
        (["height,mass,age", "170,1.250,30"], [], [170, 1.25, 30]),
    ],
)
def test_the_decimal_comma_is_remembered_unless_the_file_shows_a_point(rows, flags, expected):
    fit(lines(";", european))
    assert_read_as([expected], write("new.csv", rows), *flags)


def test_a_thousand_is_not_assumed_in_a_file_from_elsewhere():
    fit(lines(";", european))
    new = write("new.csv", ["height\tmass\tage", "170\t1.250\t30"])
    assert "ambiguous" in refusal("predict", MODEL, new)


def test_grouped_thousands_are_remembered_too():
    fit(lines("\t", "{:,.2f}".format))
    assert_read_as([[170, 1250, 30]], write("new.csv", ["height\tmass\tage", "170\t1,250\t30"]))


def test_rows_that_were_kept_are_kept_again():
    rows = [
        "name,height,mass,age",
        *(f"{'Ann' if i else 'Bo'},{row}" for i, row in enumerate(lines()[1:])),
    ]
    fit([*rows, "Total,170,60,30"], "--keep-rows")
    assert "as in the fitted file" in assert_read_as([*X, [170, 60, 30]], "old.csv")


def test_the_layout_is_the_second_try():
    names = ("ύψος", "μάζα", "ηλικία")
    old = write("old.csv", lines(":", names=names), "cp1253")
    succeed("fit", old, "-k", 1, *GAUSSIAN, "--separator", ":", "--encoding", "cp1253")
    assert "--encoding 'cp1253' and --separator ':'" in assert_read_as(X, old)
    assert_read_as(X, write("new.csv", lines(names=names)))
    assert "no columns" in refusal("predict", MODEL, write("other.csv", lines()))


def test_the_sheet_is_remembered_by_its_name():
    decoy, wanted = [NAMES, *(X + 1).tolist()], [NAMES, *X.tolist()]
    succeed(
        "fit", save_workbook("old.xlsx", raw=decoy, clean=wanted), "-k", 1, *GAUSSIAN, "--sheet", 2
    )
    assert_read_as(X, save_workbook("new.xlsx", raw=decoy, more=decoy, clean=wanted))
    assert_read_as(X + 1, "new.xlsx", "--sheet", "raw")
    assert_read_as(X, save_workbook("other.xlsx", data=wanted))


@pytest.mark.parametrize("reading", [[], {"missing": "-5"}, {"decimal": ";"}, {"sheet": 2}])
def test_damage_to_what_was_remembered_is_named(reading):
    fit(lines())
    MODEL.write_text(json.dumps(json.loads(MODEL.read_bytes()) | {"reading": reading}))
    assert 'model.json: its "reading"' in refusal("predict", MODEL, "old.csv")
