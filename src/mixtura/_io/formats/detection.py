"""Tell formats apart by their first bytes, since names mislead and a pipe has none."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from mixtura._files import PathLike
from mixtura._io.formats import typed
from mixtura._io.formats.parquet import PARQUET, folder_grid, parquet_file
from mixtura._io.formats.text import text_grid
from mixtura._io.grid import Grid
from mixtura._io.options import Options

_GZIP, _NUMPY = b"\x1f\x8b", b"\x93NUMPY"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LABELLED = {
    "sav": rb"\$FL[23]@\(#\)",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00",  # Since Stata 13, and before.
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "por": rb"(?s).{200,480}SPSSPORT",  # After a banner and a table of characters.
}


@contextmanager
def open_grid(source: PathLike, options: Options) -> Iterator[Grid]:
    """Open a file, a folder or '-' as a grid. Read all its batches once before the block ends."""
    path = None if source == "-" else Path(source).expanduser()
    if path and path.is_dir():
        yield folder_grid(path)
        return
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
        if path is None or not path.is_file():  # A pipe can be read only once.
            path, stream = None, stack.enter_context(_copy(stream))
        if _start(stream).startswith(_GZIP):
            path, stream = None, stack.enter_context(_copy(gzip.GzipFile(fileobj=stream, mode="r")))
        yield _grid(path, stream, os.fspath(source), options)


def _grid(path: Path | None, stream: IO[bytes], name: str, options: Options) -> Grid:
    start = _start(stream)
    if not start:
        raise ValueError(f"{'Standard input' if name == '-' else name} is empty.")
    if options.sheet is not None and not start.startswith(_WORKBOOKS):
        raise ValueError(f"--sheet is for workbooks, and {name} is not one.")
    if start.startswith(_NUMPY):
        return typed.array_grid(typed.load_array(path or stream))
    if start.startswith(_WORKBOOKS):
        from mixtura._io.formats.workbook import workbook_grid

        return workbook_grid(stream.read(), options)
    if start.startswith(PARQUET):
        return parquet_file(path or stream.read())
    if kind := next((k for k, magic in _LABELLED.items() if re.match(magic, start)), None):
        from mixtura._io.formats.labelled import labelled_grid

        return labelled_grid(kind, path, stream, options.encoding)
    return text_grid(stream, options)


def _start(stream: IO[bytes]) -> bytes:
    start = stream.read(512)
    stream.seek(0)
    return start


@contextmanager
def _copy(stream: IO[bytes] | gzip.GzipFile) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        try:
            shutil.copyfileobj(stream, copy)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"The compressed file is damaged: {error}.") from None
        copy.seek(0)
        yield copy
