"""Bootstrap replicates, in batches on all cores. Each has its own stream of random numbers."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from mixtura import _progress
from mixtura._batch import slices
from mixtura._model.mixture import Seed
from mixtura._search import policy
from mixtura._threads import parallel_map

Result = TypeVar("Result")


def draw_entropy(random_state: Seed) -> int:
    return int(np.random.default_rng(random_state).integers(2**63))


def check_count(n_boot: int, least: int) -> None:
    if not isinstance(n_boot, int | np.integer) or n_boot < least:
        raise ValueError(f"n_boot must be a whole number, at least {least}, not {n_boot!r}.")


def batch_size(n_rows: int, n_components: int, n_boot: int) -> int:
    """Return the size of even batches, of which there are two at least so that two cores work."""
    if n_rows > policy.MOST_ROWS_IN_A_STACK:
        return 1
    n_pairs = -(-n_boot * n_rows * n_components // (2 * policy.ENTRIES_OF_A_STACK))
    return -(-n_boot // (2 * n_pairs))


def replicate(
    work: Callable[[Sequence[np.random.Generator]], Result],
    n_boot: int,
    size: int,
    seed: int,
    task: str,
) -> list[Result]:
    """Return what `work` gives for each batch of so many replicates."""

    def of_batch(indices: range) -> Result:
        with _progress.listening(None):
            return work([np.random.default_rng([seed, index]) for index in indices])

    batches, results = [range(n_boot)[some] for some in slices(n_boot, size)], []
    _progress.report(task, 0, n_boot)
    for indices, result in zip(batches, parallel_map(of_batch, batches), strict=True):
        results.append(result)
        _progress.report(task, indices.stop, n_boot)
    return results
