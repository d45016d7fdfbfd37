"""Bootstrap replicates, in batches on all cores. Each has its own stream of random numbers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mixtura import _progress
from mixtura._batch import slices
from mixtura._fit.result import Result
from mixtura._model.mixture import Seed, density_of
from mixtura._parts.deconvolution import drawn_errors
from mixtura._rows import UNKNOWN, Block
from mixtura._search import policy
from mixtura._threads import parallel_map

Found = TypeVar("Found")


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
    work: Callable[[Sequence[np.random.Generator]], Found],
    n_boot: int,
    size: int,
    seed: int,
    task: str,
) -> list[Found]:
    """Return what `work` gives for each batch of so many replicates."""

    def of_batch(indices: range) -> Found:
        with _progress.listening(None):
            return work([np.random.default_rng([seed, index]) for index in indices])

    batches, results = [range(n_boot)[some] for some in slices(n_boot, size)], []
    _progress.report(task, 0, n_boot)
    for indices, result in zip(batches, parallel_map(of_batch, batches), strict=True):
        results.append(result)
        _progress.report(task, indices.stop, n_boot)
    return results


def drawn_like(rows: Block, fitted: Result, rng: np.random.Generator) -> Block:
    """Draw new values under the same gaps. A labelled row comes from its own component."""
    null = density_of(fitted.mixture)
    z = rng.choice(null.n_states, len(rows), p=null.estimate.weights[0])
    if rows.labels is not None:
        z = np.where(rows.labels == UNKNOWN, z, rows.labels)
    X = null.draw(z, fitted.box, rng)
    if rows.errors is not None:
        X += drawn_errors(rows, rng)
    X[np.isnan(rows.X)] = np.nan
    return replace(rows, X=X)
