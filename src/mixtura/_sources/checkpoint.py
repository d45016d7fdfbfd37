"""Checkpoints. A fit is a deterministic function of its passes' results, so those are all we save.

A fit that is started again repeats its cheap work on the sample, and finds here the answer to
every pass that it had finished. That serves any loop, search or accelerator, with no state of
theirs. An answer is filed under every cell of the data and every parameter of its pass, so one
from other data or other settings is never found.
"""

import hashlib
import secrets
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.source import Result, Source
from mixtura._files import PathLike
from mixtura._kernel.block import Block
from mixtura._kernel.layout import Terms
from mixtura._model.statistics import Statistics
from mixtura._version import __version__

_APPLICATION_ID = 0x6D697874  # "mixt", in SQLite's field for the owner of a file.
_SLICE = 1 << 14  # Rows copied at once, where they must be made contiguous.


@dataclass(frozen=True)
class Checkpointed:
    """A source that records its passes, and replays those on record."""

    source: Source
    journal: sqlite3.Connection

    @property
    def seed(self) -> int:
        """For a fit that was given none, and must make the same choices when it resumes."""
        return self.journal.execute("PRAGMA user_version").fetchone()[0]

    @property
    def is_empty(self) -> bool:
        return self.journal.execute("SELECT 1 FROM passes").fetchone() is None

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return self.source.map(function, *arguments)

    def scores(self, terms: Terms, field: str) -> Any:
        return self.source.scores(terms, field)

    def statistics(self, terms: Terms, centres: Floats, height: int) -> Statistics:
        key = self._fingerprint + _digest([*terms, centres, np.array([height])])
        query = "SELECT scalars, first, second FROM passes WHERE key = ?"
        if found := self.journal.execute(query, [key]).fetchone():
            scalars, first, second = (np.frombuffer(field).copy() for field in found)
            K, d = centres.shape
            return Statistics(scalars, first.reshape(K, d), second.reshape(K, height, d))
        statistics = self.source.statistics(terms, centres, height)
        record = [key, *(field.tobytes() for field in statistics)]
        self.journal.execute("INSERT OR IGNORE INTO passes VALUES (?, ?, ?, ?)", record)
        return statistics

    @cached_property
    def _fingerprint(self) -> bytes:
        blocks = self.source.map(_block_digest)
        return hashlib.sha256(b"".join([__version__.encode(), *blocks])).digest()


def _block_digest(block: Block) -> bytes:
    return _digest([block.X, block.weights, block.labels])


def _digest(arrays: Iterable[np.ndarray | None]) -> bytes:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"none" if array is None else f"{array.dtype}{array.shape}".encode())
        if array is not None:
            for start in range(0, len(array), _SLICE):
                digest.update(array[start : start + _SLICE].tobytes())
    return digest.digest()


@contextmanager
def checkpointed(source: Source, path: PathLike) -> Iterator[Checkpointed]:
    """The file is deleted when the block ends well, or fails with nothing to resume."""
    file, spent = Path(path).expanduser().absolute(), False
    try:
        with closing(sqlite3.connect(file, timeout=0, isolation_level=None)) as journal:
            _claim(journal, file)
            recorder = Checkpointed(source, journal)
            try:
                yield recorder
                spent = True
            finally:
                spent = spent or recorder.is_empty
    except sqlite3.DatabaseError as error:
        raise ValueError(
            f"Cannot keep a checkpoint in {path} ({error}); choose another file."
        ) from None
    finally:
        if spent:
            file.unlink(missing_ok=True)
            Path(f"{file}-journal").unlink(missing_ok=True)  # SQLite's, if a fit was killed.


def _claim(journal: sqlite3.Connection, file: Path) -> None:
    """Set up a new file, refuse one that is not ours, and lock out other fits until the end."""
    journal.execute("PRAGMA locking_mode = EXCLUSIVE")
    owner = journal.execute("PRAGMA application_id").fetchone()[0]  # Undoes a half-written record.
    is_new = not file.stat().st_size
    if not is_new and owner != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is not a mixtura checkpoint")
    journal.execute("BEGIN EXCLUSIVE")
    if is_new:
        journal.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        journal.execute(f"PRAGMA user_version = {secrets.randbits(31)}")
        journal.execute("CREATE TABLE passes (key BLOB PRIMARY KEY, scalars, first, second)")
    journal.execute("COMMIT")
