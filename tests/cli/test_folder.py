"""A run replaces the results of the last one, and nothing else."""

import errno
import hashlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mixtura._cli import fit as driver
from tests.cli.shell import FILES, GAUSSIAN, OUTPUT, RECORD, fit, refusal, run, save, succeed
from tests.support import blobs

pytestmark = pytest.mark.usefixtures("reports")

PLAIN = ("x.csv", "--columns", "a,b", "-k", "2", *GAUSSIAN)
RELATED = (*PLAIN, "--covariates", "age", "--outcomes", "grade")
BY_SITE, BY_SHIFT = ((*PLAIN, "--by", name) for name in ("site", "shift"))
OF_LEVELS = sorted({*FILES, "summary.csv"} - {"three-panels.png", "profiles.png"})
KILLED_BETWEEN_RENAMES = """
import os, pathlib, signal
from mixtura._cli import main
usual = pathlib.Path.replace
def replace(draft, target):
    return os.kill(os.getpid(), 9) if target.name == "model.json" else usual(draft, target)
pathlib.Path.replace = replace
main.main()
"""


@pytest.fixture(autouse=True)
def data(here):
    X = np.column_stack([blobs(90, 2, 2)[0], np.random.default_rng(0).normal(size=(90, 2))])
    rows = [[*x, "PQR"[i % 3], "pn"[i % 2]] for i, x in enumerate(X)]
    save("x.csv", ["a", "b", "age", "grade", "site", "shift"], rows)


def listing():
    return sorted(path.relative_to(OUTPUT).as_posix() for path in OUTPUT.rglob("*"))


def edit(name):
    path = OUTPUT / name
    path.write_bytes(text := path.read_bytes() + b"checked by me\n")
    return text


def test_each_run_leaves_only_its_own_files():
    for flags, expected in [
        (RELATED, [*FILES, "covariates.csv", "outcomes.csv", "pairwise.csv"]),
        (BY_SITE, [*OF_LEVELS, "models", "models/P.json", "models/Q.json", "models/R.json"]),
        (BY_SHIFT, [*OF_LEVELS, "models", "models/p.json", "models/n.json"]),
        (PLAIN, FILES),
    ]:
        assert "Warning: Left" not in succeed("fit", *flags).stderr
        assert listing() == sorted(expected)


def test_the_users_files_stay_even_under_names_that_other_runs_write():
    fit(*BY_SITE)
    own = ["notes.txt", "outcomes.csv", "models/best.json"]
    for name in own:
        shutil.copy(OUTPUT / "models/P.json", OUTPUT / name)
    fit(*PLAIN)
    assert listing() == sorted([*FILES, *own, "models"])


@pytest.mark.parametrize("after_a_run", [False, True])
@pytest.mark.parametrize(
    ("name", "flags"),
    [("covariates.csv", RELATED), ("summary.csv", BY_SITE), ("models/Q.json", BY_SITE)],
)
def test_a_file_of_the_users_is_refused_before_the_fit(name, flags, after_a_run, monkeypatch):
    if after_a_run:
        fit(*PLAIN)
    (OUTPUT / "models").mkdir(parents=True)
    (OUTPUT / name).write_text("mine")
    monkeypatch.delattr("mixtura._cli.fit.fitted")
    error = refusal("fit", *flags)
    assert f"replace {name} in" in error
    assert "did not write; move or delete it, or choose another -o" in error


def test_a_model_saved_from_python_is_the_users(model):
    assert "did not write" in refusal("fit", *PLAIN, "-o", ".")


def test_an_edited_file_is_neither_replaced_nor_removed():
    fit(*RELATED)
    edited = edit("outcomes.csv")
    for _ in range(2):
        assert "Warning: Left outcomes.csv" in succeed("fit", *PLAIN).stderr
        assert "outcomes.csv in mixtura-output, which someone has edited" in refusal(
            "fit", *RELATED
        )
    assert (OUTPUT / "outcomes.csv").read_bytes() == edited
    assert listing() == sorted([*FILES, "outcomes.csv"])


def test_a_file_that_is_edited_during_the_fit_is_not_lost(monkeypatch):
    fit(*PLAIN)
    usual = driver.examine
    monkeypatch.setattr(driver, "examine", lambda *a: edit("profiles.csv") and usual(*a))
    assert "someone has edited" in run("fit", *PLAIN).stderr
    assert (OUTPUT / "profiles.csv").read_bytes().endswith(b"checked by me\n")
    assert listing() == FILES


def test_an_earlier_result_that_is_the_input_stays():
    fit(*BY_SITE)
    fit(OUTPUT / "summary.csv", "--columns", "bic", "-k", 1, *GAUSSIAN)
    assert listing() == sorted([*FILES, "summary.csv"])


@pytest.mark.parametrize(
    ("first", "second"), [(RELATED, BY_SITE), ((*RELATED, "--by", "site"), BY_SHIFT)]
)
def test_results_without_a_record_are_copied_before_they_are_replaced(first, second):
    subprocess.run([sys.executable, "-m", "mixtura", "fit", *first], check=True)
    (OUTPUT / RECORD).unlink()
    edit("assignments.csv")
    before = {name: (OUTPUT / name).read_bytes() for name in listing() if name != "models"}
    said = succeed("fit", *second).stderr
    (backup,) = OUTPUT.glob("earlier-*")
    assert str(backup) in said
    assert {name: (backup / name).read_bytes() for name in before} == before
    shutil.rmtree(backup)
    found = listing()
    shutil.rmtree(OUTPUT)
    fit(*second)
    assert found == listing()


def test_a_file_of_the_users_is_told_apart_without_a_record():
    fit(*BY_SITE)
    (OUTPUT / RECORD).write_bytes(b"\xff damaged")
    (OUTPUT / "profiles.csv").write_text("component,supplier\n")
    assert "replace profiles.csv in" in refusal("fit", *BY_SITE)


def test_no_record_leads_out_of_the_folder():
    fit(*PLAIN)
    Path("outside").mkdir()
    (victim := Path("outside/a.json")).write_text("keep")
    (OUTPUT / "notes.txt").write_text("keep")
    (OUTPUT / "models").symlink_to(victim.parent.resolve())
    (OUTPUT / "outcomes.csv").symlink_to(victim.resolve())
    names = [f"../{victim}", victim.resolve(), "models/a.json", "outcomes.csv", "notes.txt"]
    with (OUTPUT / RECORD).open("a") as record:
        record.writelines(f"{hashlib.sha256(b'keep').hexdigest()}  {name}\n" for name in names)
    assert "link" in refusal("fit", *RELATED)
    assert "link" in refusal("fit", *BY_SITE)
    fit(*PLAIN)
    assert {(OUTPUT / name).read_text() for name in names} == {"keep"}

    (OUTPUT / RECORD).unlink()
    (OUTPUT / RECORD).symlink_to(victim.resolve())
    assert "link" in refusal("fit", *PLAIN)


def test_a_failed_run_removes_nothing():
    fit(*RELATED)
    assert "rows" in refusal("fit", "x.csv", "-k", 91)


def test_a_run_follows_one_that_stopped_at_a_locked_file(monkeypatch):
    def replace(draft, target, usual=Path.replace):
        if target.name == "profiles.csv":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return usual(draft, target)

    fit(*RELATED)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        assert run("fit", *BY_SITE).exit_code == 1
    fit(*PLAIN)
    assert listing() == FILES


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_run_follows_one_that_was_killed_between_renames():
    fit(*RELATED)
    killed = subprocess.run([sys.executable, "-c", KILLED_BETWEEN_RENAMES, "fit", *BY_SITE])
    assert killed.returncode == -signal.SIGKILL
    fit(*PLAIN)
    assert [name for name in listing() if ".draft." not in name and name != "models"] == FILES
