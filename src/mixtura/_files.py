"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A draft path that takes the place of `path` if the block ends without an error."""
    target = Path(path)
    if target.exists() and not target.is_file():  # A pipe or a device must not be replaced.
        if target.is_dir():
            raise IsADirectoryError(f"{target} is a folder; give the name of a file.")
        yield target
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist; create it first.")
    draft = target.with_name(f".{secrets.token_hex(6)}.draft{target.suffix}")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
