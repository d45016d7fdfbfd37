"""Arrays that grow a batch at a time, and move to a temporary file once they are large."""

import io
import tempfile
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mixtura import _progress
from mixtura._arrays import Floats
from mixtura._inputs import as_floats

BATCH_CELLS = 1 << 18
_MOST_BYTES_IN_MEMORY = 1 << 24


class Spool:
    """Rows of one type and shape."""

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._dtype, self._row_shape, self._n_rows = np.dtype(dtype), row_shape, 0
        self._store: IO[bytes] = io.BytesIO()

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()  # A memory map outlives its file, which has no name to clean up.

    def append(self, rows: NDArray[Any]) -> None:
        self._store.write(np.ascontiguousarray(rows, self._dtype).data)
        self._n_rows += len(rows)
        if isinstance(self._store, io.BytesIO) and self._store.tell() > _MOST_BYTES_IN_MEMORY:
            so_far, self._store = self._store, tempfile.TemporaryFile()  # noqa: SIM115
            self._store.write(so_far.getvalue())

    def array(self) -> NDArray[Any]:
        shape = (self._n_rows, *self._row_shape)
        if isinstance(self._store, io.BytesIO):
            return np.frombuffer(self._store.getvalue(), self._dtype).reshape(shape)
        self._store.flush()
        return np.memmap(self._store, self._dtype, "r", shape=shape)


def batch_rows(n_columns: int) -> int:
    return max(BATCH_CELLS // max(n_columns, 1), 1)


def spooled_floats(X: NDArray[Any], columns: Sequence[int] | None = None) -> Floats:
    """X, or some of its columns, as floats, without ever holding a large copy in memory."""
    chosen = slice(None) if columns is None else list(columns)
    empty, size = as_floats(X[:0, chosen]), batch_rows(X.shape[1])
    with Spool(empty.dtype, empty.shape[1]) as spool:
        for start in range(0, len(X), size):
            spool.append(as_floats(X[start : start + size, chosen]))
            _progress.report("Reading rows", min(start + size, len(X)), len(X))
        return spool.array()
