"""Where results may go: somewhere that can be written, and never over an input."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

STANDARD_STREAM = "-"


def check_target(target: Path, inputs: Iterable[str]) -> None:
    """Refuse now what would fail, or do harm, after the work is done."""
    if target.is_dir():
        raise ValueError(f"Cannot write {target}, which is a folder; choose another -o.")
    if target.is_file() and is_one_of(target, inputs):
        raise ValueError(f"Writing {target} would overwrite the input; choose another -o.")
    if target.is_file() or not target.exists():  # A pipe or a device needs no draft beside it.
        with _blaming(target):
            tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(target))).close()


def is_one_of(target: Path, inputs: Iterable[str]) -> bool:
    files = (file for source in inputs for file in _files_of(source))
    return any(os.path.samestat(target.stat(), file) for file in files)


@contextmanager
def output_folder(folder: Path) -> Iterator[None]:
    """Make the folder, and take back whatever part of it stays empty."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, but -o names the folder to write into.")
    new = [part for part in (folder, *folder.parents) if not part.exists()]
    try:
        with _blaming(folder):
            folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for part in new:
            with suppress(OSError):
                part.rmdir()


def remove_drafts(folder: Path) -> None:
    """Delete the drafts that a killed process left behind."""
    for draft in folder.glob(f".{'[0-9a-f]' * 12}.draft.*"):
        draft.unlink(missing_ok=True)


def _files_of(source: str) -> list[os.stat_result]:
    """Return the identities of the source's files, which no link or spelling can hide."""
    try:
        if source == STANDARD_STREAM:
            return [os.fstat(sys.stdin.fileno())]
        return [file.stat() for file in (Path(source), *Path(source).rglob("*.parquet"))]
    except OSError:  # The reader will say what is wrong with it.
        return []


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        absent = isinstance(error, FileNotFoundError)
        reason = "its folder does not exist" if absent else str(error.strerror).lower()
        raise ValueError(f"Cannot write {path} ({reason}); choose another -o.") from None
