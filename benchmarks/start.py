"""What a user waits for besides the fit: compiling, starting, and the report."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import print_table, timed
from benchmarks.synthetic import truth
from mixtura import GaussianMixture, save_report

_FIT = (
    "import numpy, mixtura;"
    "mixtura.GaussianMixture(3).fit(numpy.random.default_rng(0).normal(size=(500, 3)))"
)


def startup(divisor: int) -> None:
    runs = {
        "a first fit, which compiles": ["-c", _FIT],
        "the same in the next process": ["-c", _FIT],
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


PARTS = (startup, report)
