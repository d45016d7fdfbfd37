"""Arrays that grow a batch at a time, and move to a temporary file once they are large."""

import io
import tempfile
import weakref
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mixtura import _progress
from mixtura._arrays import Floats
from mixtura._inputs import as_floats

_BATCH_CELLS = 1 << 18
_MOST_BYTES_IN_MEMORY = 1 << 23


class Spool:
    """Rows of one type and shape. The file has no name, so not even a kill leaves it behind."""

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._dtype, self._row_shape, self._n_rows = np.dtype(dtype), row_shape, 0
        self._store: IO[bytes] = io.BytesIO()

    def __len__(self) -> int:
        return self._n_rows

    def append(self, rows: NDArray[Any]) -> None:
        data = np.ascontiguousarray(rows, self._dtype).tobytes()
        self._n_rows += len(rows)
        store = self._store
        if isinstance(store, io.BytesIO) and store.tell() + len(data) > _MOST_BYTES_IN_MEMORY:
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
        """The rows so far, read-only."""
        shape = (self._n_rows, *self._row_shape)
        if isinstance(self._store, io.BytesIO):
            return np.frombuffer(self._store.getvalue(), self._dtype).reshape(shape)
        # A map leaves the file's position at its end, where the next rows belong.
        return np.memmap(self._store, self._dtype, "r", shape=shape)


def batch_rows(n_columns: int) -> int:
    return max(_BATCH_CELLS // max(n_columns, 1), 1)


def spooled_floats(X: NDArray[Any], columns: Sequence[int] | None = None) -> Floats:
    """X, or some of its columns, as floats, without ever holding a large copy in memory."""
    chosen = slice(None) if columns is None else list(columns)
    empty, size = as_floats(X[:0, chosen]), batch_rows(X.shape[1])
    spool = Spool(empty.dtype, empty.shape[1])
    for start in range(0, len(X), size):
        spool.append(as_floats(X[start : start + size, chosen]))
        _progress.report("Reading rows", len(spool), len(X))
    return spool.array()
