"""Exports of survey tools."""

import csv
import json

import pytest
from numpy.testing import assert_array_equal

from mixtura import read_table
from tests.io.files import X, beside, lines, said, save_workbook

QUESTIONS = {"Q1": "How tall are you,\nin cm?", "Q2_1": "Balance", "Q2_2": "Balance"}
RECORDS = {
    "StartDate": "Start Date",
    "Progress": "Progress",
    "Duration (in seconds)": "Duration (in seconds)",
    "ResponseId": "Response ID",
    "LocationLatitude": "Location Latitude",
}


def export(n_header_rows, questions=QUESTIONS):
    wordings = RECORDS | questions
    header = [[*wordings], [*wordings.values()], [json.dumps({"ImportId": n}) for n in wordings]]
    body = [
        ["2024-05-02 09:30:00", 100, 200 + i * i, f"R_{i}x", 48.25 + i, *x[: len(questions)]]
        for i, x in enumerate(X.tolist())
    ]
    return header[:n_header_rows] + body


def save(path, rows, separator=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return path


@pytest.mark.parametrize("n_header_rows", [1, 2, 3])
@pytest.mark.parametrize("header_row", [None, 1])
def test_the_answers_are_read_under_their_names(tmp_path, n_header_rows, header_row):
    rows = export(n_header_rows)
    for path in (
        save(tmp_path / "a.csv", rows),
        save(tmp_path / "a.tsv", rows, "\t", "utf-16"),
        save_workbook(tmp_path / "a.xlsx", data=rows),
    ):
        table = read_table(path, header_row=header_row)
        assert table.columns == tuple(QUESTIONS)
        assert_array_equal(table.X, X)
        assert "'LocationLatitude': the survey tool's records; --columns" in said(table)


def test_short_wordings_are_known_by_the_names_that_they_spell_out(tmp_path):
    assert read_table(save(tmp_path / "a.csv", export(2, {"Q1": "Height"}))).columns == ("Q1",)


def test_the_records_can_be_asked_for(tmp_path):
    table = read_table(save(tmp_path / "a.csv", export(3)), columns=["Duration (in seconds)"])
    assert table.X[:3, 0].tolist() == [200, 201, 204]


def test_a_column_is_bookkeeping_only_in_such_an_export(read):
    assert read(lines(names=("Progress", "b", "c"))).columns[0] == "Progress"


def test_a_first_row_with_a_long_remark_and_no_answers_is_data(read):
    rows = beside("remark", ["fine"] * len(X))
    table = read([rows[0], "Why do you ask me that?,NA,NA,NA", *rows[1:]])
    assert len(table.X) == len(X) + 1
