"""What only a real process shows: imports, pipes, terminals and signals."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mixtura._cli.main import main
from tests.cli.shell import GAUSSIAN, MIXTURA, OUTPUT, columns, snapshot, succeed
from tests.support import FAITHFUL

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and signals")

ENDLESS = [*MIXTURA, "sample", "model.json", "-n", str(10**12)]


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "mixtura", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--covariance" in result.stdout
    assert "click" in loaded
    assert not loaded & {"numpy", "polars", "rich", "matplotlib"}


@pytest.mark.usefixtures("model")
def test_a_job_with_closed_streams_writes_its_file(monkeypatch):
    for name in ("stdin", "stdout", "stderr"):
        monkeypatch.setattr(sys, name, None)
    main(["sample", "model.json", "-n", "3", "-o", "out.csv"], standalone_mode=False)
    assert len(columns(Path("out.csv"))["a"]) == 3


@pytest.mark.usefixtures("model")
def test_a_reader_that_leaves_early_ends_the_command_quietly():
    with subprocess.Popen(ENDLESS, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"a,b,component,cluster\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_gets_a_bar_and_a_stop_leaves_the_old_file(stop):
    Path("out.csv").write_text("old")
    before, (screen, terminal) = snapshot(), os.openpty()
    command, environment = [*ENDLESS, "-o", "out.csv"], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stderr=terminal, env=environment) as process:
        os.close(terminal)
        try:
            _read_until(screen, b"Drawing rows")
            process.send_signal(stop)
            assert b"Traceback" not in _read_until(screen, b"Stopped.")
            assert process.wait(60) == 128 + stop
        finally:
            process.kill()
            os.close(screen)
    assert snapshot() == before


def _read_until(screen, text):
    seen = b""
    while text not in seen:
        seen += (more := os.read(screen, 4096))
        assert more, seen
    return seen


def test_a_process_of_its_own_writes_the_same_files_and_imports_nothing_of_the_users():
    Path("pickle.py").write_text("raise SystemExit('the module in the working folder was run')")
    words = ["fit", str(FAITHFUL), "-k", "2", *GAUSSIAN]
    succeed(*words)
    here = snapshot()
    shutil.rmtree(OUTPUT)
    command = [sys.executable, "-P", "-X", "importtime", "-m", "mixtura", *words]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(matplotlib|sklearn|numba|scipy)$", result.stderr, re.MULTILINE)
    assert snapshot() == here


def test_a_search_loads_its_compiled_code_without_the_compilers_libraries():
    words = ["fit", "x.csv", "-k", "1:2", "--by", "kind", "--covariance", "all"]
    Path("x.csv").write_text(FAITHFUL.read_text().replace("\n", ",kind\n"))
    expected = succeed(*words).stdout  # This fills the cache, if there can be one.
    command = [sys.executable, "-X", "importtime", "-m", "mixtura", *words]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.stdout == expected
    assert "numba" in loaded
    assert "numba.np.linalg" not in loaded
