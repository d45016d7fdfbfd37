"""A report is handed on, so it holds no cell of a row unless it is asked to."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mixtura
from tests.cli.shell import GAUSSIAN, refusal, succeed
from tests.report.support import Page, report
from tests.support import blobs

N_ROWS, ODD_ROW = 80, 41
FITTED = ["height", "income"]


@pytest.fixture(scope="module")
def people():
    X = (blobs(N_ROWS, 2, 2)[0] * 1000 + 50_000).round()
    X[ODD_ROW] += 4_000
    return pd.DataFrame(
        {
            "mail": [f"<b>{i}</b>@example.org" for i in range(N_ROWS)],
            "phone": 77_000_000.0 + 13 * np.arange(N_ROWS),
            "ward": ["east", "west"] * (N_ROWS // 2),
            **dict(zip(FITTED, X.T, strict=True)),
        },
        index=np.arange(N_ROWS)[::-1],
    )


@pytest.fixture(scope="module")
def model(people):
    return mixtura.GaussianMixture(2, random_state=0).fit(people[FITTED])


@pytest.fixture
def path(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people.to_csv("people.csv", index=False)
    return "people.csv"


def listed_rows(page):
    tables = page["separation"].tables[-2:]
    return [dict(zip(header, line, strict=True)) for header, *lines in tables for line in lines]


@pytest.mark.parametrize("flags", [[], ["--exclude", "mail,phone"], ["--by", "ward"]])
def test_no_cell_of_a_column_that_is_not_fitted_is_shown(path, tmp_path, flags):
    printed = succeed("fit", path, "-k", 2, "--json", "-o", "out", *flags, *GAUSSIAN).stdout
    files = (file for file in (tmp_path / "out").rglob("*.*") if file.name != "assignments.csv")
    for text in (printed.encode(), *(file.read_bytes() for file in files)):
        assert not re.search(rb"example\.org|\b77,?00\d,?\d{3}\b", text)


def test_rows_have_numbers_and_no_values(path, tmp_path, model):
    page = report(tmp_path, model, mixtura.read_table(path))
    assert "example.org" not in page.source
    assert {tuple(row) for row in listed_rows(page)} == {("row", "group", "or else", "log density")}
    figures = page.source.partition('<section id="rows">')[2].partition("</section>")[0]
    assert figures.count("<use ") < N_ROWS  # Points as shapes would have exact coordinates.
    assert "<image " in figures


def test_the_command_names_rows_by_the_id_and_does_not_fit_it(people, tmp_path, path):
    people.assign(ticket=np.random.default_rng(0).random(N_ROWS).round(4)).to_csv(path, index=False)
    tickets = pd.read_csv(path, dtype=str).ticket
    succeed("fit", path, "-k", 2, "--id", "Ticket", "-o", "out", *GAUSSIAN)
    page = Page((tmp_path / "out/report.html").read_text("utf-8"))
    assert all(row["ticket"] == tickets[int(row["row"]) - 1] for row in listed_rows(page))
    assert mixtura.load("out/model.json").columns == tuple(FITTED)
    assert "example.org" not in page.source
    assert "'nobody'" in refusal("fit", path, "--id", "nobody", "--columns", "height")
    assert "one role" in refusal("fit", path, "--id", "height", "--columns", "height")


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("read", [str, mixtura.read_table, pd.read_csv, pl.read_csv, pl.scan_csv])
def test_save_report_takes_the_id_from_any_table(read, path, tmp_path, model):
    page = report(tmp_path, model, read(path), id="mail")
    for row in listed_rows(page):
        assert row["mail"] == f"<b>{int(row['row']) - 1}</b>@example.org"


def test_an_id_is_found_by_position_and_keeps_its_digits(people, tmp_path, model):
    for row in listed_rows(report(tmp_path, model, people, id="phone")):
        assert row["phone"] == str(77_000_000 + 13 * (int(row["row"]) - 1))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_an_id_must_be_a_column_that_was_not_fitted(people, tmp_path, model):
    for X, name, message in [
        (people, "height", "fit without it"),
        (people, "nobody", "no column 'nobody'"),
        (people[FITTED].to_numpy(), "mail", "no column names"),
    ]:
        with pytest.raises(ValueError, match=message):
            report(tmp_path, model, X, id=name)
    assert not [*tmp_path.iterdir()]
