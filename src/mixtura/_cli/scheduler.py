"""--scheduler: send the rows that were read here to a running Dask cluster."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from mixtura import _progress
from mixtura._rows import Block
from mixtura._sources.opening import Opened

_SECONDS_TO_WAIT = 10
_PART_BYTES = 8_000_000  # Dask warns of a message that is much larger.


@contextmanager
def cluster_at(address: str | None) -> Iterator[Callable[[Opened], Opened]]:
    """Yield a function that sends rows to the workers. Without an address, it leaves them here."""
    if address is None:
        yield lambda opened: opened
        return
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    def send(opened: Opened) -> Opened:
        assert opened.rows is not None
        return opened._replace(source=_sent(opened.rows, sum(client.nthreads().values())))

    with _connected(address) as client:
        try:
            yield send
        except (CancelledError, CommClosedError, KilledWorker):
            raise ConnectionError(
                f"The Dask cluster at {address} stopped working; check it, and run this again."
            ) from None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client

    for name in ("asyncio", "distributed", "distributed.client"):  # They log whole tracebacks.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_SECONDS_TO_WAIT)
    except (OSError, ValueError):
        raise ValueError(
            f"No Dask scheduler answers at {address!r}; give --scheduler the address that it "
            "prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT)
        except TimeoutError:
            raise ValueError(f"The Dask cluster at {address} has no workers; start one.") from None
        yield client


def _sent(rows: Block, n_threads: int) -> Any:
    """Send the rows in parts. Each is a task, so the scheduler can replace a dead worker's."""
    from dask.delayed import delayed
    from distributed import wait

    from mixtura._sources.cluster import DaskSource

    size = max(
        min(
            _PART_BYTES // (rows.X[0].nbytes * (1 + (rows.errors is not None)) + 12),
            -(-len(rows) // n_threads),
        ),
        1,
    )
    parts = [rows[start : start + size] for start in range(0, len(rows), size)]
    blocks = []
    for part in _progress.tracked("Sending rows to the cluster", parts, len(parts)):
        blocks.append(delayed(Block, pure=False)(*part.arrays.values()).persist())
        wait(blocks[-1])
    return DaskSource(blocks, [*map(len, parts)])
