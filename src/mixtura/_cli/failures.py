"""How a command ends when it cannot finish: one sentence and an exit status."""

import functools
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from mixtura._cli.terminal import tell, warn

BAD_INPUT = 1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_BEFORE_RETRY = 0.05


@contextmanager
def explained() -> Iterator[None]:
    """Turn warnings, and the errors that a user can mend, into plain sentences."""
    warn_once = functools.cache(warn)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: warn_once(" ".join(str(text).split()))
            yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        _end(f"Error: {error.format_message()}", error.exit_code)
    except (ValueError, ImportError) as error:
        _end(f"Error: {error}", BAD_INPUT)
    except OSError as error:
        _end(f"Error: {_system_failure(error)}", BAD_INPUT)
    except MemoryError:
        _end("Error: There is not enough memory; use fewer columns or components.", BAD_INPUT)


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C and `kill` unwind the stack, so that drafts are removed, and end quietly."""
    received: list[int] = []

    def stop(number: int, frame: object) -> NoReturn:
        received.append(number)
        raise KeyboardInterrupt

    def retry(lost: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised in a finaliser or a callback, of which compiling has many."""
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(_SECONDS_BEFORE_RETRY, signal.raise_signal, received[-1:]).start()
        else:
            usual_hook(lost)

    usual_hook, sys.unraisablehook = sys.unraisablehook, retry
    usual_handlers = {number: signal.signal(number, stop) for number in _STOP_SIGNALS}
    try:
        yield
    except BaseException as error:
        if not received:  # Otherwise, a library may have put an error of its own in our place.
            raise
        _end(" ".join(["Stopped.", *getattr(error, "__notes__", ())]), 128 + received[0])
    finally:
        sys.unraisablehook = usual_hook
        for number, handler in usual_handlers.items():
            signal.signal(number, handler)


def ignore_interrupts() -> None:
    """From here to the end of `interruptible`, the command finishes whatever is pressed."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _system_failure(error: OSError) -> str:
    if not error.strerror:
        return str(error)
    name = error.filename2 or error.filename  # The first of two is only a draft.
    return f"{error.strerror}: {name}." if name else f"{error.strerror}."


def _end(sentence: str, status: int) -> NoReturn:
    tell(sentence)
    raise click.exceptions.Exit(status)
