"""What a user waits for besides the fit: compiling, starting, and the report."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_table, timed
from benchmarks.synthetic import truth
from mixtura import GaussianMixture, save_report
from mixtura._fit.ahead import compile_ahead

_FIT = (
    "import numpy, mixtura;"
    "mixtura.GaussianMixture(3).fit(numpy.random.default_rng(0).normal(size=(500, 3)))"
)
_FAITHFUL = Path(__file__).resolve().parents[1] / "examples" / "faithful.csv"
_MCLUST = (
    f"library(mclust); fit <- Mclust(read.csv('{_FAITHFUL.as_posix()}'), verbose = FALSE);"
    "for (what in c('BIC', 'classification', 'uncertainty', 'density')) {"
    "png(paste0(what, '.png')); plot(fit, what = what); dev.off() }"
)


def first_command(divisor: int) -> None:
    """`mixtura fit` on Old Faithful with nothing compiled, beside its later runs."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "mixtura", "fit", str(_FAITHFUL)]
        empty = {"NUMBA_CACHE_DIR": f"{folder}/empty"}
        first, second = (_seconds(command, folder, empty)[0] for _ in range(2))
        compile_ahead()
        times = {"the first": first, "the second": second}
        times["with all compiled"] = _seconds(command, folder, {})[0]
    rows = [[name, f"{own:.2f} s", f"{own / first:.2f}×"] for name, own in times.items()]
    print_table(["run", "time", "speed of the first against it"], rows)


def report(divisor: int) -> None:
    rows = []
    for d, K in [(2, 3), (8, 8), (30, 12)]:
        X = truth(d, K, 2.0).sample(1_000_000 // divisor, 0)[0]
        fit = GaussianMixture(K, random_state=0).fit(X)
        with tempfile.TemporaryDirectory() as folder:
            seconds, _ = timed(save_report, fit, X, path := Path(folder, "report.html"))
            size = f"{path.stat().st_size / 1e6:.1f} MB"
        rows.append([f"{len(X):,} × {d}, {K}", f"{seconds:.1f} s", size])
    print_table(["rows × columns, K", "time", "size"], rows)


def processes(divisor: int) -> None:
    """Whole processes beside their peers, in turns, so that both meet the same machine."""
    with tempfile.TemporaryDirectory() as folder:
        python, empty = sys.executable, {"NUMBA_CACHE_DIR": f"{folder}/empty"}
        command = [python, "-m", "mixtura", "fit", str(_FAITHFUL)]
        pairs = {
            "`mixtura fit` on Old Faithful": (command, {}, "Rscript", ["Rscript", "-e", _MCLUST]),
            "a small first fit after an install": (
                [python, "-c", _FIT],
                empty,
                "scikit-learn",
                [python, "-c", _FIT.replace("mixtura", "sklearn.mixture")],
            ),
        }
        rows = []
        for name, (ours, settings, peer, theirs) in pairs.items():
            if not shutil.which(theirs[0]):
                continue
            turns = [
                [_seconds(words, folder, settings) for words in (ours, theirs)]
                for _ in range(1 + max(7 // divisor, 1))
            ]
            (wall, cpu), (peer_wall, peer_cpu) = np.median(turns[1:], axis=0)  # The first warms up.
            times = (f"{x:.2f} s" for x in (wall, peer_wall))
            rows.append([name, peer, *times, f"{peer_wall / wall:.2f}×", f"{peer_cpu / cpu:.2f}×"])
    print_table(["process", "peer", "time", "peer's time", "speed", "by processor time"], rows)


def _seconds(words: list[str], folder: str, settings: dict[str, str]) -> tuple[float, float]:
    """On the clock, and on the processors."""
    before, options = sum(os.times()[2:4]), {"cwd": folder, "env": os.environ | settings}
    wall, _ = timed(subprocess.run, words, check=True, capture_output=True, **options)
    return wall, sum(os.times()[2:4]) - before


PARTS = (first_command, processes, report)
