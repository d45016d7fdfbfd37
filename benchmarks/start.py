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

_FIT = (
    "import numpy, mixtura;"
    "mixtura.GaussianMixture(3).fit(numpy.random.default_rng(0).normal(size=(500, 3)))"
)
_SEARCH = _FIT.replace("GaussianMixture(3)", "GaussianMixtureSearch()")
_FAITHFUL = Path(__file__).resolve().parents[1] / "examples" / "faithful.csv"
_MCLUST = (
    f"library(mclust); fit <- Mclust(read.csv('{_FAITHFUL.as_posix()}'), verbose = FALSE);"
    "for (what in c('BIC', 'classification', 'uncertainty', 'density')) {"
    "png(paste0(what, '.png')); plot(fit, what = what); dev.off() }"
)


def startup(divisor: int) -> None:
    runs = {
        "a first search, which compiles": ["-c", _SEARCH],
        "the same in the next process": ["-c", _SEARCH],
        "importing scikit-learn's mixtures": ["-c", "import sklearn.mixture"],
        "mixtura --help": ["-m", "mixtura", "--help"],
    }
    with tempfile.TemporaryDirectory() as cache:
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}}
        rows = [
            [
                name,
                f"{timed(subprocess.check_output, [sys.executable, *words], **options)[0]:.2f} s",
            ]
            for name, words in runs.items()
        ]
    print_table(["process", "time"], rows)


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
            (wall, cpu), (peer_wall, peer_cpu) = np.median(turns[1:], axis=0)  # The first compiles.
            times = (f"{x:.2f} s" for x in (wall, peer_wall))
            rows.append([name, peer, *times, f"{peer_wall / wall:.2f}×", f"{peer_cpu / cpu:.2f}×"])
    print_table(["process", "peer", "time", "peer's time", "speed", "by processor time"], rows)


def _seconds(words: list[str], folder: str, settings: dict[str, str]) -> tuple[float, float]:
    """On the clock, and on the processors."""
    before, options = sum(os.times()[2:4]), {"cwd": folder, "env": os.environ | settings}
    wall, _ = timed(subprocess.run, words, check=True, capture_output=True, **options)
    return wall, sum(os.times()[2:4]) - before


PARTS = (startup, processes, report)
