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
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mixtura._batch import flat, leaves, shaped
from mixtura._data.dataset import Dataset
from mixtura._data.source import Result, Source
from mixtura._engine import arrays
from mixtura._engine.results import Totals
from mixtura._files import PathLike
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block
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
    def is_local(self) -> bool:
        return self.source.is_local

    @property
    def is_empty(self) -> bool:
        return self.journal.execute("SELECT 1 FROM totals").fetchone() is None

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return self.source.map(function, *arguments)

    def mapped(self, function: Callable[..., Block], *arguments: Sequence[Any]) -> "Checkpointed":
        return Checkpointed(self.source.mapped(function, *arguments), self.journal)

    def scores(self, model: Model, estimate: Estimate, field: str) -> Any:
        return self.source.scores(model, estimate, field)

    def expect(self, model: Model, estimate: Estimate, statistics: bool = True) -> Totals:
        settings = np.array(
            [repr([part.encoding for part in model.parts]), model.rough, statistics], str
        )
        parameters = leaves((estimate.log_weights, estimate.parts, model.guide))
        key = self._fingerprint + _digest([settings, model.noise, *parameters])
        query = "SELECT totals FROM totals WHERE key = ?"
        if found := self.journal.execute(query, [key]).fetchone():
            one_row = Block(np.zeros((1, 1, sum(len(part.columns) for part in model.parts))))
            like = arrays.expect(one_row, model, estimate, statistics)
            return shaped(np.frombuffer(found[0]).reshape(len(model), -1).copy(), like)
        totals = self.source.expect(model, estimate, statistics)
        self.journal.execute(
            "INSERT OR IGNORE INTO totals VALUES (?, ?)", [key, flat(totals).tobytes()]
        )
        return totals

    @cached_property
    def _fingerprint(self) -> bytes:
        blocks = self.source.map(_block_digest)
        return hashlib.sha256(b"".join([__version__.encode(), *blocks])).digest()


def _block_digest(block: Block) -> bytes:
    return _digest(block.arrays.values())


def _digest(items: Iterable[np.ndarray | None]) -> bytes:
    digest = hashlib.sha256()
    for array in items:
        digest.update(b"none" if array is None else f"{array.dtype}{array.shape}".encode())
        if array is not None:
            for start in range(0, len(array), _SLICE):
                digest.update(array[start : start + _SLICE].tobytes())
    return digest.digest()


@contextmanager
def resumable(data: Dataset, path: PathLike | None, seed: Any) -> Iterator[tuple[Dataset, Any]]:
    """The data behind a checkpoint if there is a path, and the seed to fit it with."""
    if path is None:
        yield data, seed
        return
    with checkpointed(data.source, path) as source:
        yield replace(data, source=source), source.seed if seed is None else seed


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
    journal.execute("CREATE TABLE IF NOT EXISTS totals (key BLOB PRIMARY KEY, totals)")
    journal.execute("COMMIT")
