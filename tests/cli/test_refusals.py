"""Bad input gets one sentence, and changes no file."""

import errno
import os
import sys
from pathlib import Path

import pytest

from tests.cli.shell import GAUSSIAN, OUTPUT, fit_gaussian, refusal, save
from tests.support import blobs

X = blobs(30, 2, 2)[0]

pytestmark = pytest.mark.usefixtures("reports")


@pytest.fixture(autouse=True)
def data(here, model):
    rows = [[*x, "uvw"[i % 3], i % 4 - 1, 0] for i, x in enumerate(X)]
    save("x.csv", ["a", "b", "kind", "signed", "zero"], rows)
    save("infinite.csv", ["a", "b"], [*X, [1.5, "inf"]])
    save("header.csv", ["a", "b"], [])
    Path("empty.csv").touch()
    Path("broken.json").write_text(Path("model.json").read_text()[:90])


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("fix x.csv", "No such command"),
        ("fit", "DATA"),
        ("fit x.csv --colums a", "--columns"),
        ("fit absent.csv", "absent.csv"),
        ("fit empty.csv", "empty"),
        ("fit header.csv", "no rows"),
        ("fit infinite.csv -k 1", "'b'"),
        ("fit x.csv -k 0", "from 1 up"),
        ("fit x.csv -k 5:2", "rising range"),
        ("fit x.csv -k two", "such as 3"),
        ("fit x.csv -k 31", "30 rows"),
        ("fit x.csv -k 1:99999999999", "limit"),
        (f"fit x.csv -k {'9' * 400}", "-k"),
        ("fit x.csv --seed -1", "--seed"),
        ("fit x.csv --covariance round", "spherical"),
        ("fit x.csv -k 2 --covariance V", "one column"),
        ("fit x.csv --columns a,kind --covariance full", "'kind'"),
        ("fit x.csv --columns a,nope", "'nope'"),
        ("fit x.csv --columns ,", "at least one name"),
        ("fit x.csv --exclude nope", "'nope'"),
        ("fit x.csv --weights signed", "negative"),
        ("fit x.csv --weights zero", "zero"),
        ("fit x.csv --labels kind -k 2", "3 components"),
        ("fit x.csv --bootstrap 1", "from 2 up"),
        ("fit x.csv --bayesian -k 1:4", "-k 4"),
        ("fit x.csv --bayesian --noise", "--noise"),
        ("fit x.csv --bayesian --covariance VEV", "tied"),
        ("fit x.csv --device cpu --scheduler tcp://127.0.0.1:1", "leave one out"),
        ("fit x.csv -o x.csv", "folder"),
        ("fit x.csv -o x.csv/inside", "Cannot write"),
        ("predict absent.json x.csv", "absent.json"),
        ("predict broken.json x.csv", "not valid JSON"),
        ("predict x.csv model.json", "model file x.csv"),
        ("predict model.json x.csv -o x.csv", "overwrite the input"),
        ("predict model.json x.csv -o model.json", "overwrite the input"),
        ("predict model.json x.csv -o .", "folder"),
        ("predict model.json x.csv -o absent/out.csv", "does not exist"),
        ("predict model.json x.csv -o out.xlsx", "CSV"),
        ("sample model.json", "-n"),
        ("sample model.json -n 1.5", "whole number"),
    ],
    ids=lambda text: text[:50],
)
def test_bad_input(command, hint):
    assert hint in refusal(*command.split())


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_no_link_hides_the_input(link):
    link("x.csv", "alias.csv")
    assert "overwrite the input" in refusal("predict", "model.json", "x.csv", "-o", "alias.csv")


def test_fit_does_not_overwrite_the_assignments_that_it_reads():
    fit_gaussian("x.csv", "-k", 1, "--columns", "a,b")
    assert "overwrite the input" in refusal("fit", OUTPUT / "assignments.csv", "-k", 1)


def test_a_full_disk_at_the_last_file_leaves_all_the_earlier_results(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    fit_gaussian("x.csv", "-k", 1, "--columns", "a,b")
    monkeypatch.setattr("mixtura._cli.drawing._figures", fail)
    assert "No space left" in refusal("fit", "x.csv", "-k", 2, "--columns", "a,b", *GAUSSIAN)


def test_assignments_that_a_spreadsheet_has_locked_stop_the_whole_set(monkeypatch):
    def replace(draft, target, usual=Path.replace):
        if target.name == "assignments.csv":
            raise PermissionError(errno.EACCES, "Access is denied", str(draft), None, str(target))
        return usual(draft, target)

    fit_gaussian("x.csv", "-k", 1, "--columns", "a,b")
    monkeypatch.setattr(Path, "replace", replace)
    assert "assignments.csv" in refusal("fit", "x.csv", "-k", 2, "--columns", "a,b", *GAUSSIAN)


@pytest.mark.parametrize(
    ("flag", "module", "extra"),
    [("--device", "torch", "torch"), ("--scheduler", "distributed", "dask")],
)
def test_a_missing_extra_gives_the_install_command(flag, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    error = refusal("fit", "x.csv", flag, "anything")
    assert "pip install" in error
    assert f"[{extra}]" in error
