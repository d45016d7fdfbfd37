"""Clocks, memory and tables."""

import itertools
import multiprocessing
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mixtura import _progress


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(cells), "|", flush=True)
    print(flush=True)


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.{int(seconds < 0.1)}f} ms"


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def seconds_per_iteration(
    estimator: Any, X: Any, average: Callable[..., Any] = np.median, **roles: Any
) -> float:
    """Fit one of our estimators, and return the usual time of an iteration over every row."""
    ticks = []

    def tick(task: str, done: int, total: int | None) -> None:
        if task == "EM iterations" and done:
            ticks.append((time.perf_counter(), done))

    with _progress.listening(tick), warnings.catch_warnings(action="ignore"):
        whole, _ = timed(estimator.fit, X, **roles)
    if len(ticks) < 2:  # A small table is fitted in one compiled call.
        return whole / estimator.n_iter_
    seconds, iterations = np.diff(ticks, axis=0).T
    return float(average(seconds / iterations))


def _anonymous_bytes() -> int:
    """Memory that Linux cannot drop and read again. Files in a tmpfs count. Elsewhere, 0."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return 1024 * sum(int(s.split()[1]) for s in lines if s.startswith(("RssAnon", "RssShmem")))


@contextmanager
def memory_watched() -> Iterator[list[int]]:
    """The bytes gained since the block began, read every 5 ms."""
    before, growth, done = _anonymous_bytes(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            growth.append(_anonymous_bytes() - before)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield growth
    finally:
        done.set()


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
