"""Exports of survey tools."""

import csv
import json
import re

import pandas as pd
import pyreadstat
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


NO_ANSWERS = {
    "Status": "Response Type",
    "Finished": "Finished",
    "ExternalReference": "External Data Reference",
    "DistributionChannel": "Distribution Channel",
    "UserLanguage": "User Language",
    "Q_RecaptchaScore": "Q_RecaptchaScore",
    "Q_TotalDuration": "Q_TotalDuration",
    **{
        f"{page}_{event}": f"Timing - {event}"
        for page in ("Q4", "intro", "Q7.2")
        for event in ("First Click", "Last Click", "Page Submit", "Click Count")
    },
    "Q5_DO_1": "Pick one - Display Order Tea",
    "FL_6_DO_Block1": "FL_6 - Block Randomizer - Display Order Block1",
    "Q6 Do 2": "Pick again - Display Order Coffee",
    "Trust_DO": "Trust - Display Order",
    "meta_Browser": "Browser Meta Info - Browser",
    "meta_Version": "Browser Meta Info - Version",
    "meta_Operating System": "Browser Meta Info - Operating System",
}
ANSWERS = {
    "status_2": "What is your marital status?",
    "conflict_resolution": "How well do you settle conflicts?",
    "WHAT_DO_YOU_EARN": "What was your first click",
}


def save_as(kind, folder, columns, wordings):
    """Save an export with these further columns, as Qualtrics does for each kind of file."""
    names, worded, _, *body = export(3, {})
    names, worded = [*names, *columns], [*worded, *(wordings.get(n, "Say") for n in columns)]
    body = [[*row, *more] for row, *more in zip(body, *columns.values(), strict=True)]
    if kind == "csv":
        ids = [json.dumps({"ImportId": f"QID{j}"}) for j in range(len(names))]
        return save(folder / "a.csv", [names, worded, ids, *body])
    if kind == "xlsx":
        return save_workbook(folder / "a.xlsx", data=[names, worded, *body])
    frame = pd.DataFrame(body, columns=[re.sub(r"[^\w.]", "_", name) for name in names])
    pyreadstat.write_sav(frame, folder / "a.sav", column_labels=worded)
    return folder / "a.sav"


@pytest.mark.parametrize("kind", ["csv", "xlsx", "sav"])
@pytest.mark.parametrize("wordings", [NO_ANSWERS | ANSWERS, {}], ids=["worded", "by name"])
def test_only_the_answers_of_an_export_are_fitted(tmp_path, kind, wordings):
    columns = dict.fromkeys(NO_ANSWERS, X[:, 0]) | dict(zip(ANSWERS, X.T, strict=True))
    columns["UserLanguage"] = ["EN", "DE"] * 20
    table = read_table(save_as(kind, tmp_path, columns, wordings), categories=True)
    assert table.columns == tuple(ANSWERS)
    for reason in ("records", "page timings", "display orders", "notes on the browser"):
        assert f"the survey tool's {reason}" in said(table)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "sav"])
def test_renamed_columns_are_known_by_their_wordings(tmp_path, kind):
    wordings = {"t_3": "Timing-Page Submit", "o": "Tea - Display Order", "v": "Meta Info - Version"}
    columns = dict.fromkeys([*wordings, "Q1"], X[:, 0])
    assert read_table(save_as(kind, tmp_path, columns, wordings)).columns == ("Q1",)


def test_timings_in_another_language_are_known_by_the_json(tmp_path):
    rows = export(3, {"Q1": "Größe", "Q4_Erster Klick": "Zeit"})
    rows[2][-1] = json.dumps({"ImportId": "QID4_FIRST_CLICK"})
    assert read_table(save(tmp_path / "a.csv", rows)).columns == ("Q1",)


def test_the_older_export_numbers_its_records(tmp_path):
    rows = export(2, {"Q1": "Height"})
    rows[0][:5], rows[1][:5] = [f"V{j}" for j in range(1, 6)], list(RECORDS)
    assert read_table(save(tmp_path / "a.csv", rows)).columns == ("Q1",)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("kind", ["csv", "xlsx", "sav"])
@pytest.mark.parametrize(
    "cells",
    [
        ["1,3", "2", "2,4", "3"],
        ["1,3", "", "-99", "1,2,4"],
        ["4,1", "1,12", "4", "4,12"],
        ["31,47", "47,52", "52", "31"],
        ["1", "5"] * 19 + ["2", "1,5"],
    ],
    ids=lambda cells: " ".join(cells[-4:]),
)
def test_several_ticked_choices_are_no_decimal(tmp_path, kind, cells):
    path = save_as(kind, tmp_path, {"Q1": X[:, 0], "Q3": (cells * 10)[:40]}, {})
    table = read_table(path)
    assert table.columns == ("Q1",)
    assert "'Q3': several ticked choices in one cell" in said(table)


@pytest.mark.parametrize(
    "cells",
    [
        ["1,75", "1,82", "1,6", "2"],
        ["70,5", "82", "64,3", "91,2"],
        ["1,5", "2,5", "5", "3,5"],
        ["1,3", "2,7", "3,3", "4"],
        ["1,2", "2,1", "3", "1,7"],
        ["0,3", "0,9", "1", "1,2"],
        ["1,05", "2", "1,3", "3"],
    ],
    ids=" ".join,
)
def test_decimal_commas_in_an_export_are_numbers(tmp_path, cells):
    table = read_table(save_as("csv", tmp_path, {"Q3": cells * 10}, {}))
    assert table.X[:4, 0].tolist() == [float(cell.replace(",", ".")) for cell in cells]


def test_in_another_table_only_three_choices_show_a_list(read):
    def column(*cells):
        return read(
            ["a;b", *(f"{x:.0f};{cell}" for x, cell in zip(X[:, 0], cells * 10, strict=True))]
        )

    assert column("1,3", "2", "2,4", "1,2,4").columns == ("a",)
    assert column("1,3", "2", "2,4", "3").X[0, 1] == 1.3
    assert column("1,300", "2", "2,400", "1,234,567").X[3, 1] == 1_234_567
