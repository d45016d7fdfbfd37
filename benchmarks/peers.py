"""scikit-learn, pomegranate and R's mclust, and the reference data that they are run on."""

import json
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture

from benchmarks.synthetic import start_at
from mixtura import Mixture

SHARED = Path(__file__).resolve().parents[2] / "shared"
_ITERATIONS = 4


def scikit_learn_iteration(start: Mixture, X: np.ndarray, family: str) -> float:
    """The median time from one M step to the next, so that its start is not counted."""
    ticks = []

    class Ticking(GaussianMixture):
        def _m_step(self, *arguments: Any, **options: Any) -> None:
            super()._m_step(*arguments, **options)
            ticks.append(time.perf_counter())

    with warnings.catch_warnings(action="ignore"):
        Ticking(start.n_components, max_iter=_ITERATIONS, tol=0, **start_at(start, family)).fit(X)
    return float(np.median(np.diff(ticks)))


def pomegranate_iteration(start: Mixture, X: np.ndarray, family: str, device: str = "cpu") -> float:
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    spreads = start.covariances if family == "full" else start.covariances.diagonal(0, 1, 2)
    components = [
        Normal(mean.astype(X.dtype), spread.astype(X.dtype), covariance_type=family)
        for mean, spread in zip(start.means, spreads, strict=True)
    ]
    model, rows = GeneralMixtureModel(components).to(device), torch.as_tensor(X, device=device)
    ticks = []
    for _ in range(_ITERATIONS):
        model.summarize(rows)
        model.from_summaries()
        model.priors.cpu()  # Waits for the device.
        ticks.append(time.perf_counter())
    return float(np.median(np.diff(ticks)))


def mclust_output(X: np.ndarray, program: str) -> str | None:
    """What a program in R prints about the matrix X, or None where mclust is not installed."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "X.txt"), X)
        opening = (
            "suppressMessages(library(mclust)); set.seed(0);"
            "X <- drop(as.matrix(read.table('X.txt')));"
        )
        done = subprocess.run(
            ["Rscript", "-e", opening + program], cwd=folder, capture_output=True, text=True
        )
    if done.returncode and "no package called" not in done.stderr:
        raise RuntimeError(done.stderr)
    return None if done.returncode else done.stdout


def mclust_seconds(X: np.ndarray, call: str, before: str = "") -> float | None:
    """The time of a call in R on the matrix X."""
    printed = mclust_output(X, f"{before}\ncat(system.time({call})[['elapsed']])")
    return None if printed is None else float(printed.split()[-1])


def against(theirs: float | None, ours: float) -> list[str]:
    """Cells for our time, the peer's and their ratio."""
    peer = ["not installed", ""] if theirs is None else [f"{theirs:.2f} s", f"{theirs / ours:.1f}×"]
    return [f"{ours:.2f} s", *peer]


def has_references() -> bool:
    if not SHARED.is_dir():
        print("Skipped: the reference data in ../shared is absent.\n")
    return SHARED.is_dir()


def mclust_searches() -> dict[str, Any]:
    return json.loads((SHARED / "reference" / "search.json").read_text())


def reference_rows(name: str) -> np.ndarray:
    path, d = SHARED / "reference" / "data" / f"{name}.csv", mclust_searches()[name]["d"]
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(d), ndmin=2)
