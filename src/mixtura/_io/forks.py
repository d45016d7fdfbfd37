"""Polars starts its threads once. A fork inherits none of them, and would wait for ever."""

import functools
import os


def refuse_fork() -> None:
    if _first_reader() != os.getpid():
        raise RuntimeError(
            "A file cannot be read in a process that was forked after its parent had read one, "
            "since the threads of Polars do not survive a fork; start the workers with "
            'multiprocessing.get_context("spawn"), or read the table first and give them its X.'
        )


@functools.cache
def _first_reader() -> int:
    """A fork inherits the cache."""
    return os.getpid()
