"""The figures of `mixtura fit`, from a second process that loads Matplotlib during the fit.

On a small table, loading and drawing take as long as all the rest.
"""

import functools
import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from mixtura._report.gallery import Pictures, Subject

# At Python's usual 700, looking for cycles among modules takes a sixth of the time to load them.
OBJECTS_PER_COLLECTION = 50_000


class Figures(NamedTuple):
    pictures: "Pictures"
    images: dict[str, bytes]  # By their names among the files.
    has_all_letters: bool


# Starts to draw, and returns the function that waits for the figures.
Draw: TypeAlias = Callable[["Subject"], Callable[[], Figures]]


@contextmanager
def drawing(ahead: bool) -> Iterator[Draw]:
    """Yield the function that draws. With `ahead`, the second process starts now."""
    if not ahead or "matplotlib" in sys.modules:  # A program that calls us may have loaded it.
        yield lambda subject: functools.cache(lambda: _figures(subject))
        return
    # With -P, a file such as random.py in the user's folder is not imported.
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    environment, pipe = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment) as process,
        ThreadPoolExecutor(1) as waiting,
    ):
        try:
            yield lambda subject: waiting.submit(_ask, process, pickle.dumps(subject)).result
        finally:
            process.kill()


def serve() -> None:
    """Draw one subject from standard input. It ends with that input, and so with the command."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    from mixtura._report import pictures

    pictures.warm_up()
    pickle.dump(_figures(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # There is nothing to tidy, and the first process is waiting.


def _ask(process: "subprocess.Popen[bytes]", subject: bytes) -> Figures:
    reply, complaints = process.communicate(subject)
    if process.returncode:
        lines = complaints.decode(errors="replace").splitlines()
        reason = lines[-1] if lines else f"exit status {process.returncode}"
        raise ChildProcessError(f"The figures could not be drawn ({reason}).")
    return pickle.loads(reply)


def _figures(subject: "Subject") -> Figures:
    from mixtura._report import pictures

    return Figures(pictures.draw(subject), *pictures.pngs(subject))
