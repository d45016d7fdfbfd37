"""Files on disk, streams, Dask and PyTorch, each against the in-memory fit in the same run.

From the repository root: python -m benchmarks.scale [--quick] [disk] [stream] [dask] [torch]
"""

import argparse
import multiprocessing
import os
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import polars as pl

from mixtura import GaussianMixture, Mixture, _progress

COLUMNS, COMPONENTS = 8, 8
PARTITIONS = 4


def truth(d: int = COLUMNS, K: int = COMPONENTS, spread: float = 1.0, seed: int = 0) -> Mixture:
    """Correlated clusters of about unit variance, with means drawn from N(0, spread²)."""
    rng = np.random.default_rng(seed)
    factors = np.eye(d) + 0.5 * rng.standard_normal((K, d, d)) / np.sqrt(d)
    means = spread * rng.standard_normal((K, d))
    return Mixture(rng.dirichlet(np.full(K, 4.0)), means, factors @ factors.mT)


def draw(n: int, seed: int = 0) -> np.ndarray:
    return truth().sample(n, seed)[0].astype(np.float32)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(cells), "|")
    print(flush=True)


def seconds_per_iteration(estimator: GaussianMixture, X: Any) -> float:
    """Fit, and return the median time of the iterations over every row."""
    ticks = []

    def tick(task: str, done: int, total: int | None) -> None:
        if task == "EM iterations" and done:
            ticks.append(time.perf_counter())

    with _progress.listening(tick), warnings.catch_warnings(action="ignore"):
        estimator.fit(X)
    return float(np.median(np.diff(ticks)))


def textbook(K: int = COMPONENTS, max_iter: int = 8, **options: Any) -> GaussianMixture:
    return GaussianMixture(K, algorithm="em", max_iter=max_iter, tol=0, random_state=0, **options)


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.{int(seconds < 0.01)}f} ms"


def anonymous_bytes() -> int:
    """Memory that Linux cannot drop and read again. Files in a tmpfs count."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * sum(int(s.split()[1]) for s in lines if s.startswith(("RssAnon", "RssShmem")))


def fit_from_disk(path: Path, load: bool) -> tuple[int, float, float]:
    """A default fit: its peak memory beyond the imports, time per iteration and whole time."""
    readings, done = [anonymous_bytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            readings.append(anonymous_bytes())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    estimator = GaussianMixture(COMPONENTS, random_state=0)
    iteration = seconds_per_iteration(estimator, np.load(path) if load else path)
    done.set()
    return max(readings) - readings[0], iteration, time.perf_counter() - start


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_npy(path: Path, n: int, chunk: int = 200_000) -> None:
    table = np.lib.format.open_memmap(path, "w+", np.float32, (n, COLUMNS))
    for start in range(0, n, chunk):
        table[start : start + chunk] = draw(chunk, seed=start)
    table.flush()


def convert(npy: Path, parquet: Path) -> None:
    pl.DataFrame(np.load(npy, mmap_mode="r")).write_parquet(parquet)
    npy.unlink()


def disk(divisor: int) -> None:
    rows = []
    GaussianMixture(COMPONENTS).fit(draw(100_000))  # Fills the compiler's cache.
    for n in (4_000_000 // divisor, 40_000_000 // divisor):
        with tempfile.TemporaryDirectory() as folder:
            npy, parquet = Path(folder, "rows.npy"), Path(folder, "rows.parquet")
            write_npy(npy, n)
            found = {
                "array in memory": in_new_process(fit_from_disk, npy, True),
                ".npy": in_new_process(fit_from_disk, npy, False),
            }
            in_new_process(convert, npy, parquet)
            found["Parquet"] = in_new_process(fit_from_disk, parquet, False)
        for name, (peak, iteration, whole) in found.items():
            times = milliseconds(iteration), f"{iteration / found['array in memory'][1]:.2f}×"
            rows.append([f"{n:,}", name, f"{peak / 1e6:,.0f} MB", *times, f"{whole:.1f} s"])
    print_table(["rows", "input", "memory", "iteration", "against memory", "whole fit"], rows)


def stream(divisor: int) -> None:
    n, rows = 300_000 // divisor, []
    for K, spread in [(8, 3.0), (8, 1.0), (8, 0.4), (16, 1.0)]:
        gaps, seconds = [], 0.0
        for seed in range(5):
            X = truth(K=K, spread=spread, seed=seed).sample(n, seed)[0]
            online, start = GaussianMixture(K, random_state=seed), time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                for batch in np.split(X, 60):
                    online.partial_fit(batch)
            seconds += (time.perf_counter() - start) / 5
            gaps.append(GaussianMixture(K, random_state=seed).fit(X).score(X) - online.score(X))
        figures = f"{np.median(gaps):.4f}", f"{max(gaps):.4f}", f"{seconds:.1f} s"
        rows.append([f"{n:,}", str(K), f"{spread:g}", *figures])
    print_table(["rows", "K", "spread of means", "median gap", "worst gap", "one pass"], rows)


def on_cluster(n_workers: int, shapes: Iterable[tuple[int, int]]) -> list[float]:
    """The time per iteration for each number of rows and of partitions."""
    import dask.array as da
    from dask.delayed import delayed
    from distributed import Client, LocalCluster

    def table(n: int, n_parts: int) -> Any:
        parts = (delayed(draw)(n // n_parts, seed) for seed in range(n_parts))
        return da.vstack([da.from_delayed(p, (n // n_parts, COLUMNS), np.float32) for p in parts])

    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "threads_per_worker": 1, "scheduler_kwargs": no_dashboard}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster):
        return [seconds_per_iteration(textbook(), table(*shape)) for shape in shapes]


def locally(n_threads: int, X: np.ndarray) -> float:
    with mock.patch.dict(os.environ, OMP_NUM_THREADS=str(n_threads)):
        return seconds_per_iteration(textbook(), X)


def dask(divisor: int) -> None:
    sizes = [10_000, *(n // divisor for n in (300_000, 1_000_000, 3_000_000, 10_000_000))]
    shapes, many = [(n, PARTITIONS) for n in sizes], 200
    X = np.vstack([draw(sizes[-1] // 10, seed) for seed in range(10)])
    local, threads = ([locally(n_threads, X[:n]) for n in sizes] for n_threads in (1, 2))
    one, (*two, scattered) = on_cluster(1, shapes), on_cluster(2, [*shapes, (sizes[0], many)])
    print_table(
        ["rows", "local, 1 thread", "local, 2 threads", "1 worker", "2 workers"],
        (
            [f"{n:,}", *map(milliseconds, times)]
            for n, *times in zip(sizes, local, threads, one, two, strict=True)
        ),
    )
    overhead, per_row = two[0] - local[0] / 2, local[-1] / sizes[-1]
    winners = [n for n, mine, theirs in zip(sizes, local, two, strict=True) if theirs < mine]
    figures = {
        f"overhead per iteration, {PARTITIONS} partitions": milliseconds(overhead),
        "each further partition": milliseconds((scattered - two[0]) / (many - PARTITIONS)),
        "2 workers beat 1 thread from, by that overhead": f"{round(2 * overhead / per_row, -4):,.0f} rows",
        "smallest table above on which they did": f"{winners[0]:,} rows" if winners else "none",
    }
    print_table(["cost of a cluster", "value"], figures.items())


def pomegranate_iteration(start: Mixture, X: np.ndarray, family: str, device: str) -> float:
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    spreads = start.covariances if family == "full" else start.covariances.diagonal(0, 1, 2)
    components = [
        Normal(mean.astype(X.dtype), spread.astype(X.dtype), covariance_type=family)
        for mean, spread in zip(start.means, spreads, strict=True)
    ]
    model, rows = GeneralMixtureModel(components).to(device), torch.tensor(X, device=device)
    ticks = [time.perf_counter()]
    for _ in range(4):
        model.summarize(rows)
        model.from_summaries()
        model.priors.cpu()  # Waits for the device.
        ticks.append(time.perf_counter())
    return float(np.median(np.diff(ticks)[1:]))


def torch(divisor: int) -> None:
    from torch import cuda

    shapes = [(1_000_000, 2, 8, "full"), (200_000, 16, 16, "full"), (50_000, 64, 16, "full")]
    devices, rows = {"cpu": "CPU"}, []
    if cuda.is_available():
        devices["cuda"] = cuda.get_device_name()
    for device, name in devices.items():
        for n, d, K, family in [*shapes, (100_000, 32, 32, "diag")]:
            n, start = n * (1 if device == "cpu" else 10) // divisor, truth(d, K, 2 / np.sqrt(d))
            X = start.sample(n, 0)[0].astype(np.float32)
            options = {"covariance_type": family, "means_init": start.means, "max_iter": 4}
            compiled = seconds_per_iteration(textbook(K, **options), X)
            ours = seconds_per_iteration(textbook(K, device=device, **options), X)
            times = compiled, ours, pomegranate_iteration(start, X, family, device)
            rows.append([f"{n:,} × {d}, {K} {family}", name, *map(milliseconds, times)])
    header = ["rows × columns, K", "device", "compiled pass (CPU)", "PyTorch pass", "pomegranate"]
    print_table(header, rows)


def main() -> None:
    parts = {part.__name__: part for part in (disk, stream, dask, torch)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    for name in arguments.parts or parts:
        print(f"## {name}\n")
        parts[name](10 if arguments.quick else 1)


if __name__ == "__main__":
    main()
