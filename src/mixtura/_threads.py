"""A pool of threads that lives for one call. A lasting pool would hang after fork."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
# Set only inside a task that runs beside others, and so keeps its passes to its own thread.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def thread_count() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS."""
    if _abandoned.get() is not None:
        return 1
    chosen = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    if chosen.isdecimal() and int(chosen) > 0:
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """The pool of the enclosing block, or a new one. Its threads start when first needed."""
    if (enclosing := _pool.get()) is not None:
        yield enclosing
        return
    with ThreadPoolExecutor(thread_count(), thread_name_prefix="mixtura") as pool:
        token = _pool.set(pool)
        try:
            yield pool
        finally:
            _pool.reset(token)


def run_together(task: Callable[[], None], most_threads: int) -> None:
    """Run the same task on several threads, this one included."""
    n_helpers = min(thread_count(), most_threads) - 1
    if not n_helpers:
        task()
        return
    with thread_pool() as pool:
        helpers = [pool.submit(task) for _ in range(n_helpers)]
        task()
        for helper in helpers:
            helper.result()


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, inline: bool = False
) -> Iterator[Result]:
    """Results in the order of the items. If the caller stops early, so do the tasks."""
    if inline or thread_count() == 1:
        yield from map(function, items)
        return
    abandoned = threading.Event()
    with ThreadPoolExecutor(thread_count(), "mixtura", _abandoned.set, (abandoned,)) as pool:
        try:
            yield from pool.map(function, items)
        finally:
            abandoned.set()


def single_threaded(function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function on a thread of someone else's pool, which has shared out the cores."""
    token = _abandoned.set(threading.Event())
    try:
        return function(*arguments)
    finally:
        _abandoned.reset(token)


def stop_if_abandoned() -> None:
    if (abandoned := _abandoned.get()) is not None and abandoned.is_set():
        raise CancelledError
