"""Notes and progress on standard error, and results on standard output."""

import os
import re
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from mixtura import _progress

# Controls, which a terminal would obey; marks that reorder a line; and undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_LINES = 10.0


def printable(text: object) -> str:
    """The text with its control characters spelled out, as in a Python string."""
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], str(text))


def replace_closed_streams() -> None:
    """Python has None for a standard stream that the caller closed."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def tell(sentence: object) -> None:
    print(printable(sentence), file=sys.stderr, flush=True)


def note(sentence: object) -> None:
    tell(f"Note: {sentence}")


def warn(sentence: object) -> None:
    tell(f"Warning: {sentence}")


def progress(bar: bool = True) -> AbstractContextManager[None]:
    """A bar on a terminal, and a line now and then in a log."""
    if sys.stderr.isatty():
        return _progress.progress_bar(bar)
    last_line = time.monotonic()

    def log(task: str, done: int, total: int | None) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            count = f"{done:,} of {total:,}" if total else f"{done:,}"
            tell(f"{task}: {count}" if done else task)
            last_line = time.monotonic()

    return _progress.listening(log)


def show(lines: Iterable[str]) -> None:
    """On standard output, with any letter that its encoding lacks spelled out."""
    text, encoding = "\n".join(lines), sys.stdout.encoding
    with printing():
        print(text.encode(encoding, "backslashreplace").decode(encoding))


def prints_to_file() -> bool:
    try:
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:  # It is no file of the system's at all.
        return False


@contextmanager
def printing() -> Iterator[None]:
    """Around writes to standard output, whose reader may leave early, as `head` does."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise
