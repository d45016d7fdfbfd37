"""Users' text stays text: in the terminal, and in a spreadsheet."""

import codecs
import io
import json
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from mixtura._cli.main import main
from mixtura._io.results import write_csv
from tests.cli.shell import GAUSSIAN, OUTPUT, columns, refusal, save, succeed
from tests.support import blobs

X = blobs(40, 3, 1)[0]


def written(frame):
    write_csv([frame], stream := io.BytesIO(), marked=False)
    return columns(stream.getvalue().decode())


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "  =1", "\t1", "\r=1", "-1+1", "-2,3+A1", "\uff1d1"]
)
def test_a_formula_gets_an_apostrophe_in_a_cell_and_in_a_name(text):
    assert written(pl.DataFrame({text: [text, "plain"]})) == {f"'{text}": [f"'{text}", "plain"]}


@pytest.mark.parametrize("text", ["-1.5", "+3", "-1,5", "-1e-3", "-5%", 'a "b",\nc', "^a.*$", "키"])
def test_numbers_and_other_text_are_left_alone(text):
    assert written(pl.DataFrame({text: [text], "x": [1]})) == {text: [text], "x": ["1"]}


def test_minus_infinity_is_no_formula_and_nan_is_empty():
    frame = pl.DataFrame({"x": [-float("inf"), float("nan"), -1.5], "y": [1, 2, 3]})
    assert written(frame)["x"] == ["'-inf", "", "-1.5"]


@pytest.mark.usefixtures("model")
def test_files_are_marked_for_excel_and_pipes_are_not():
    data = save("new.csv", ["a", "b", "이름"], [[*x[:2], "참새"] for x in X])
    succeed("predict", "model.json", data, "-o", "out.csv")
    piped = succeed("predict", "model.json", data).stdout_bytes
    assert Path("out.csv").read_bytes() == codecs.BOM_UTF8 + piped
    assert piped.decode().startswith("a,b,이름,")


def test_odd_names_reach_the_terminal_the_files_and_the_figure_literally():
    names = ["[bold red]키[/]", "=$\\frac$:smile:", "\x1b[2J<b>"]
    result = succeed("fit", save("x.csv", names, X), "-k", 1, *GAUSSIAN)
    assert all(name in result.stdout for name in [*names[:2], "\\x1b[2J<b>"])
    assert "\x1b" not in result.output
    assert "Glyph" not in result.stderr
    assert [*columns(OUTPUT / "assignments.csv")][:3] == [names[0], f"'{names[1]}", names[2]]


@pytest.mark.usefixtures("reports")
def test_json_escapes_what_a_terminal_would_obey():
    names = ["\x9b2J", "a\u202eb", "키"]
    text = succeed("fit", save("x.csv", names, X), "-k", 1, "--json", "--encoding", "utf-8").stdout
    assert text.isascii()
    assert json.loads(text)["columns"] == names


def test_an_error_stays_on_one_line():
    assert "no\\nsuch\\x1b" in refusal("fit", "no\nsuch\x1b.csv")


@pytest.mark.usefixtures("reports")
def test_a_terminal_without_korean_gets_the_summary_all_the_same():
    data = save("x.csv", ["키", "b", "c"], X)
    result = CliRunner("cp1252").invoke(main, ["fit", data, "-k", "1"], catch_exceptions=False)
    assert "\\ud0a4" in result.stdout
