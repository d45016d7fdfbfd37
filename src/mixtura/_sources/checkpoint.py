"""Checkpoints. A fit is a deterministic function of its passes' results, so those are all we save.

A fit that is started again repeats its cheap work on the sample, and finds here the answer to
every pass that it had finished. That serves any loop, search or accelerator, with no state of theirs.
"""

import hashlib
import secrets
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.source import Result, Source
from mixtura._files import PathLike
from mixtura._kernel.layout import Terms
from mixtura._model.statistics import Statistics

_APPLICATION_ID = 0x6D697874  # "mixt", in SQLite's field for the owner of a file.


class Checkpointed:
    """A source that records its passes, and replays those on record."""

    def __init__(self, source: Source, journal: sqlite3.Connection) -> None:
        self._source, self._journal = source, journal
        self._fingerprint: bytes | None = None

    @property
    def seed(self) -> int:
        """For a fit that was given none, and must make the same choices when it resumes."""
        return self._journal.execute("PRAGMA user_version").fetchone()[0]

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return self._source.map(function, *arguments)

    def scores(self, terms: Terms, field: str) -> Any:
        return self._source.scores(terms, field)

    def statistics(self, terms: Terms, centres: Floats, height: int) -> Statistics:
        if self._fingerprint is None:  # The first pass always runs, and shows if a row has changed.
            first = self._source.statistics(terms, centres, height)
            self._fingerprint = _digest(b"", first)
            return first
        key = _digest(self._fingerprint + str(height).encode(), [*terms, centres])
        found = self._journal.execute("SELECT a, b, c FROM passes WHERE key = ?", [key]).fetchone()
        if found:
            scalars, first_moments, second = (np.frombuffer(field).copy() for field in found)
            K, d = centres.shape
            return Statistics(scalars, first_moments.reshape(K, d), second.reshape(K, height, d))
        statistics = self._source.statistics(terms, centres, height)
        record = [key, *(field.tobytes() for field in statistics)]
        self._journal.execute("INSERT OR IGNORE INTO passes VALUES (?, ?, ?, ?)", record)
        return statistics


def _digest(prefix: bytes, arrays: Iterable[Floats]) -> bytes:
    return hashlib.sha256(prefix + b"".join(array.tobytes() for array in arrays)).digest()


@contextmanager
def checkpointed(source: Source, path: PathLike) -> Iterator[Checkpointed]:
    """The file stays if the block is interrupted, and is deleted when it ends well."""
    is_new = not Path(path).exists() or Path(path).stat().st_size == 0
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as journal:
            if is_new:
                journal.executescript(
                    f"BEGIN; PRAGMA application_id = {_APPLICATION_ID};"
                    f"PRAGMA user_version = {secrets.randbits(31)};"
                    "CREATE TABLE passes (key BLOB PRIMARY KEY, a, b, c); COMMIT;"
                )
            elif journal.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise sqlite3.DatabaseError("it is not a mixtura checkpoint")
            yield Checkpointed(source, journal)
    except sqlite3.DatabaseError as error:
        raise ValueError(
            f"Cannot keep a checkpoint in {path} ({error}); choose another file."
        ) from None
    Path(path).unlink(missing_ok=True)
