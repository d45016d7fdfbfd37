"""Bootstrap replicates on all cores. Each has its own stream of random numbers."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from mixtura import _progress
from mixtura._kernel.threads import parallel_map
from mixtura._model.mixture import Seed
from mixtura._model.terms import SingularCovarianceError

Result = TypeVar("Result")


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
    inline: bool,
) -> list[Result]:
    """The results of the replicates that did not fail."""

    def attempt(index: int) -> Result | None:
        with _progress.listening(None), suppress(SingularCovarianceError, np.linalg.LinAlgError):
            return work(np.random.default_rng([seed, index]))
        return None

    results = _progress.tracked(task, parallel_map(attempt, range(n_boot), inline=inline), n_boot)
    return [result for result in results if result is not None]
