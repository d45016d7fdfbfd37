"""Bootstrap replicates on all cores. Each has its own stream of random numbers."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

import numpy as np

from mixtura import _progress
from mixtura._kernel.threads import parallel_map, single_threaded, thread_count
from mixtura._model.mixture import Seed
from mixtura._model.terms import SingularCovarianceError

Result = TypeVar("Result")

_N_TIMED = 4
_SECONDS_WORTH_PROCESSES = 5.0


def draw_entropy(random_state: Seed) -> int:
    return int(np.random.default_rng(random_state).integers(2**63))


def check_count(n_boot: int, least: int) -> None:
    if not isinstance(n_boot, int | np.integer) or n_boot < least:
        raise ValueError(f"n_boot must be a whole number, at least {least}, not {n_boot!r}.")


def replicate(
    work: Callable[[np.random.Generator], Result | None],
    n_boot: int,
    seed: int,
    *,
    task: str,
    light: bool,
    portable: bool = False,
) -> list[Result]:
    """The results of the replicates that did not fail.

    Threads would only queue for `light` work. `portable` work is cheap to pickle.
    """
    results = _attempts(partial(_attempt, work, seed), n_boot, light, portable)
    return [result for result in _progress.tracked(task, results, n_boot) if result is not None]


def _attempt(
    work: Callable[[np.random.Generator], Result | None], seed: int, index: int
) -> Result | None:
    with _progress.listening(None), suppress(SingularCovarianceError, np.linalg.LinAlgError):
        return work(np.random.default_rng([seed, index]))
    return None


def _attempts(
    attempt: Callable[[int], Result], n_boot: int, light: bool, portable: bool
) -> Iterator[Result]:
    """The first few show whether the rest will take long enough to repay starting processes."""
    start, n_first = time.perf_counter(), min(n_boot, _N_TIMED) if portable else 0
    yield from map(attempt, range(n_first))
    rest, seconds_each = range(n_first, n_boot), (time.perf_counter() - start) / max(n_first, 1)
    if portable and seconds_each * len(rest) > _SECONDS_WORTH_PROCESSES and thread_count() > 1:
        import joblib

        pool = joblib.Parallel(thread_count(), return_as="generator", max_nbytes=None)
        yield from pool(joblib.delayed(single_threaded)(attempt, index) for index in rest)
    else:
        yield from parallel_map(attempt, rest, inline=light)
