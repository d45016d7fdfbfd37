"""Files on disk, streams, Dask and PyTorch, each against the in-memory fit in the same run."""

import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.measuring import (
    in_new_process,
    memory_watched,
    milliseconds,
    print_table,
    seconds_per_iteration,
)
from benchmarks.peers import pomegranate_iteration
from benchmarks.synthetic import textbook, truth
from mixtura import GaussianMixture

COLUMNS, COMPONENTS = 8, 8
PARTITIONS = 4


def draw(n: int, seed: int = 0) -> np.ndarray:
    return truth(COLUMNS, COMPONENTS).sample(n, seed)[0].astype(np.float32)


def fit_from_disk(path: Path, load: bool) -> tuple[int, float, float]:
    """A default fit: its peak memory beyond the imports, time per iteration and whole time."""
    estimator, start = GaussianMixture(COMPONENTS, random_state=0), time.perf_counter()
    with memory_watched() as growth:
        iteration = seconds_per_iteration(estimator, np.load(path) if load else path)
    return max(growth), iteration, time.perf_counter() - start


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
            X = truth(COLUMNS, K, spread, seed).sample(n, seed)[0]
            online, start = GaussianMixture(K, random_state=seed), time.perf_counter()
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
        return [seconds_per_iteration(textbook(COMPONENTS), table(*shape)) for shape in shapes]


def locally(n_threads: int, X: np.ndarray) -> float:
    with mock.patch.dict(os.environ, OMP_NUM_THREADS=str(n_threads)):
        return seconds_per_iteration(textbook(COMPONENTS), X)


def dask(divisor: int) -> None:
    sizes = [10_000, *(n // divisor for n in (300_000, 1_000_000, 3_000_000, 10_000_000))]
    shapes, many = [(n, PARTITIONS) for n in sizes], 200
    X = np.vstack([draw(sizes[-1] // 10, seed) for seed in range(10)])
    locally(1, X[: sizes[0]])  # Loads the compiled code.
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
        "2 workers beat 1 thread from about": f"{round(2 * overhead / per_row, -4):,.0f} rows",
        "smallest table above on which they did": f"{winners[0]:,} rows" if winners else "none",
    }
    print_table(["cost of a cluster", "value"], figures.items())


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


PARTS = (disk, stream, dask, torch)
