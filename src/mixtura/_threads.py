"""A pool of threads that lives for one call. A lasting pool would hang after fork."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Pool(NamedTuple):
    executor: ThreadPoolExecutor
    size: int


class _Libraries:
    """The thread pools of BLAS and OpenMP, whose sizes belong to the whole process."""

    def __init__(self) -> None:
        self._lock, self._n_users, self._sizes = threading.Lock(), 0, list[int]()

    @cached_property
    def _all(self) -> list[Any]:
        return ThreadpoolController().lib_controllers

    def limits(self, cores: int) -> list[int]:
        """The sizes that someone has lowered. A library's own variable is for it alone."""
        with self._lock:
            sizes = self._sizes if self._n_users else [library.num_threads for library in self._all]
        own = (
            os.environ.get(f"{library.internal_api.upper()}_NUM_THREADS") for library in self._all
        )
        return [
            size
            for size, said in zip(sizes, own, strict=True)
            if size < cores and str(size) != said
        ]

    @contextmanager
    def serial_blas(self) -> Iterator[None]:
        """After each call, idle BLAS threads would spin on the cores that our own need."""
        with self._lock:
            if not self._n_users:
                self._sizes = [library.num_threads for library in self._all]
                self._set_blas([1] * len(self._all))
            self._n_users += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_users -= 1
                if not self._n_users:
                    self._set_blas(self._sizes)

    def _set_blas(self, sizes: list[int]) -> None:
        for library, size in zip(self._all, sizes, strict=True):
            if library.user_api == "blas":
                library.set_num_threads(size)


_libraries = _Libraries()
_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)
# Set only inside a task that runs beside others, and so keeps its passes to its own thread.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def thread_count() -> int:
    """The cores that this process may use, OMP_NUM_THREADS, or what threadpoolctl allows."""
    if _abandoned.get() is not None:
        return 1
    if (enclosing := _pool.get()) is not None:
        return enclosing.size
    chosen = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(
        [
            int(chosen) if chosen.isdecimal() and int(chosen) > 0 else cores,
            *_libraries.limits(cores),
        ]
    )


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """The pool of the enclosing block, or a new one. Its threads start when first needed."""
    if (enclosing := _pool.get()) is not None:
        yield enclosing.executor
        return
    size = thread_count()
    with (
        ThreadPoolExecutor(size, thread_name_prefix="mixtura") as executor,
        _libraries.serial_blas(),
    ):
        token = _pool.set(_Pool(executor, size))
        try:
            yield executor
        finally:
            _pool.reset(token)


def run_together(task: Callable[[], None], most_threads: int) -> None:
    """Run the same task on several threads, this one included."""
    n_helpers = most_threads > 1 and min(thread_count(), most_threads) - 1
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
    with (
        ThreadPoolExecutor(thread_count(), "mixtura", _abandoned.set, (abandoned,)) as pool,
        _libraries.serial_blas(),
    ):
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
