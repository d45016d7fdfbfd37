"""Arrays that grow a batch at a time, and move to a temporary file once they are large."""

import io
import math
import tempfile
import weakref
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mixtura import _progress
from mixtura._arrays import Floats

_BATCH_CELLS = 1 << 18
_MOST_BYTES_IN_MEMORY = 1 << 23


class Spool:
    """A growing array. Its file has no name, so not even a kill leaves it behind."""

    def __init__(self, dtype: DTypeLike, *row_shape: int, in_memory: bool = False) -> None:
        self._room = math.inf if in_memory else _MOST_BYTES_IN_MEMORY
        self._dtype, self._row_shape, self._n_rows = np.dtype(dtype), row_shape, 0
        self._store: IO[bytes] = io.BytesIO()

    def __len__(self) -> int:
        return self._n_rows

    def append(self, rows: NDArray[Any]) -> None:
        data = np.ascontiguousarray(rows, self._dtype).tobytes()
        self._n_rows += len(rows)
        store = self._store
        if isinstance(store, io.BytesIO) and store.tell() + len(data) > self._room:
            data, self._store = store.getvalue() + data, tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._store.close)  # Memory maps outlive the open file.
        try:
            self._store.write(data)
            self._store.flush()
        except OSError as error:
            raise OSError(
                f"The rows cannot be kept in {tempfile.gettempdir()} ({error.strerror}); "
                "set TMPDIR to a folder with more room."
            ) from None

    def array(self) -> NDArray[Any]:
        """Return the rows so far, read-only."""
        shape = (self._n_rows, *self._row_shape)
        if isinstance(self._store, io.BytesIO):
            return np.frombuffer(self._store.getvalue(), self._dtype).reshape(shape)
        # A map leaves the file's position at its end, where the next rows belong.
        return np.memmap(self._store, self._dtype, "r", shape=shape)


def batch_rows(n_columns: int) -> int:
    return max(_BATCH_CELLS // max(n_columns, 1), 1)


def converted(X: NDArray[Any], function: Callable[[NDArray[Any]], Floats]) -> Floats:
    """Apply a function to the rows a batch at a time. A mapped X gives a mapped result."""
    empty, size = function(X[:0]), batch_rows(X.shape[1])
    spool = Spool(empty.dtype, empty.shape[1], in_memory=not isinstance(X, np.memmap))
    for start in range(0, len(X), size):
        spool.append(function(X[start : start + size]))
        _progress.report("Reading rows", len(spool), len(X))
    return spool.array()
