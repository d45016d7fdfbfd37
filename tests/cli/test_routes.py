"""Long fits, clusters and devices all end where a plain fit does."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mixtura
from mixtura._data.source import LocalSource
from tests.cli.shell import FILES, GAUSSIAN, OUTPUT, fit, refusal, run, save, succeed
from tests.support import blobs

pytestmark = pytest.mark.usefixtures("reports")

N_ROWS = 60_000
LONG_FIT = ("long.npy", "-k", "3", *GAUSSIAN)
CHECKPOINT = OUTPUT / "checkpoint.sqlite"
KILLED_WHILE_WRITING = """
import os, signal
from mixtura._cli import fit, main
fit.write_report = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
main.main()
"""


class Passes:
    """Counts the passes of EM over every row, and can press Ctrl-C at one of them."""

    count, stop_at = 0, None

    def see(self, source, model, estimate, statistics=True):
        if statistics and sum(map(len, source.blocks)) == N_ROWS:
            self.count += 1
            if self.count == self.stop_at:
                signal.raise_signal(signal.SIGINT)


@pytest.fixture
def passes(here, monkeypatch):
    np.save("long.npy", blobs(N_ROWS, 4, 3, spread=1.5)[0])
    counter, usual = Passes(), LocalSource.expect
    monkeypatch.setattr(
        LocalSource, "expect", lambda *a, **k: counter.see(*a, **k) or usual(*a, **k)
    )
    return counter


def contents(folder):
    assert sorted(path.name for path in Path(folder).iterdir()) == FILES
    return [Path(folder, name).read_bytes() for name in FILES]


def test_after_ctrl_c_the_same_command_does_only_the_passes_that_were_left(passes):
    fit(*LONG_FIT, "-o", "whole")
    needed, passes.count, passes.stop_at = passes.count, 0, 4
    stopped = run("fit", *LONG_FIT)
    assert stopped.exit_code == 130
    assert stopped.stderr.endswith("Stopped. Run the same command to resume.\n")
    assert [*OUTPUT.iterdir()] == [CHECKPOINT]

    passes.count, passes.stop_at = 0, None
    assert "Resuming" in succeed("fit", *LONG_FIT).stderr
    assert passes.count == needed - 3
    assert contents(OUTPUT) == contents("whole")


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_kill_while_writing_costs_no_pass_and_its_drafts_are_cleared(passes):
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, "fit", *LONG_FIT])
    assert killed.returncode == -signal.SIGKILL
    assert not any((OUTPUT / name).exists() for name in FILES)
    assert [*OUTPUT.glob(".*")]

    fit(*LONG_FIT)
    assert passes.count == 0
    fit(*LONG_FIT, "-o", "whole")
    assert contents(OUTPUT) == contents("whole")


def test_ctrl_c_between_two_renames_lets_the_set_finish(monkeypatch):
    def replace(draft, target, usual=Path.replace):
        if target.name == "model.json":
            signal.raise_signal(signal.SIGINT)
        return usual(draft, target)

    monkeypatch.setattr(Path, "replace", replace)
    fit(save("x.csv", ["a", "b"], blobs(30, 2, 1)[0]), "-k", 1, *GAUSSIAN)
    assert all(contents(OUTPUT))


@pytest.fixture
def with_everything(here):
    """Flags for a table that has gaps, weights, labels and noise, and its plain fit."""
    X, z = blobs(300, 2, 2)
    rows = [[*X[i], 1 + i % 3, "uv"[z[i]] * (i < 20)] for i in range(300)] + [[0.5, "", 1, ""]]
    flags = [save("x.csv", ["a", "b", "n", "kind"], rows), "-k", 2, "--noise"]
    flags += ["--weights", "n", "--labels", "kind"]
    fit(*flags, "-o", "plain")
    return flags


def assert_same_as_plain():
    found, plain = (mixtura.load(Path(folder, "model.json")) for folder in (OUTPUT, "plain"))
    assert (found.columns, found.classes) == (("a", "b"), ("u", "v"))
    np.testing.assert_allclose(found.means, plain.means, rtol=1e-7)
    np.testing.assert_allclose(found.covariances, plain.covariances, rtol=1e-7)


def test_device(with_everything, monkeypatch):
    pytest.importorskip("torch")
    from mixtura._sources.device import TorchSource

    devices, usual = set(), TorchSource.expect
    monkeypatch.setattr(
        TorchSource, "expect", lambda s, *a: devices.add(s.device.type) or usual(s, *a)
    )
    fit(*with_everything, "--device", "cpu")
    assert devices == {"cpu"}
    assert_same_as_plain()
    assert "'abacus'" in refusal("fit", *with_everything, "--device", "abacus")


def local_cluster(n_workers):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=n_workers,
        threads_per_worker=2,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )


def test_scheduler(with_everything):
    with local_cluster(1) as cluster:
        fit(*with_everything, "--scheduler", cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count > 10
    assert_same_as_plain()


def test_a_cluster_without_workers_and_an_address_without_a_cluster(with_everything, monkeypatch):
    monkeypatch.setattr("mixtura._cli.scheduler._SECONDS_TO_WAIT", 1)
    with local_cluster(0) as cluster, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # A port of our own, on which nothing listens.
        problems = {
            cluster.scheduler_address: "no workers",
            f"tcp://127.0.0.1:{closed.getsockname()[1]}": "No Dask scheduler answers",
        }
        for address, hint in problems.items():
            assert hint in refusal("fit", *with_everything, "--scheduler", address)
