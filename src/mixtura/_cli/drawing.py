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
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

if TYPE_CHECKING:
    from mixtura._report.gallery import Pictures, Subject

Value = TypeVar("Value")

# At Python's usual 700, looking for cycles among modules takes a sixth of the time to load them.
OBJECTS_PER_COLLECTION = 50_000


class Figures(NamedTuple):
    pictures: "Pictures"
    three_panels: bytes
    has_all_letters: bool


# Starts to draw, and returns the function that waits for the figures.
Draw: TypeAlias = Callable[["Subject"], Callable[[], Figures]]


@contextmanager
def drawing(ahead: bool) -> Iterator[Draw]:
    if (
        not ahead or "matplotlib" in sys.modules
    ):  # The command was called from a program, which has loaded it.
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
    """The second process. It ends with its input, so it never outlives the first."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    from mixtura._report import pictures

    pictures.warm_up()
    subject = pickle.load(sys.stdin.buffer)
    png = _on_another_core(lambda: pictures.three_panels_png(subject.scene))
    pickle.dump(Figures(pictures.draw(subject), *png()), sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # There is nothing to tidy, and the first process is waiting.


def _on_another_core(work: Callable[[], Value]) -> Callable[[], Value]:
    """A fork has Matplotlib loaded already. Only on Linux is that safe with NumPy's libraries."""
    if sys.platform != "linux":
        return work
    reading, writing = os.pipe()
    try:
        is_fork = not os.fork()
    except OSError:
        return work
    if is_fork:
        try:
            os.closerange(0, 3)  # The first process waits for the end of these.
            os.close(reading)
            with open(writing, "wb") as pipe:
                pipe.write(pickle.dumps(work()))
        finally:
            os._exit(0)
    os.close(writing)

    def result() -> Value:
        with open(reading, "rb") as pipe:
            reply = pipe.read()
        return pickle.loads(reply) if reply else work()  # Here, its error can be told.

    return result


def _ask(process: "subprocess.Popen[bytes]", subject: bytes) -> Figures:
    reply, complaints = process.communicate(subject)
    if process.returncode:
        *_, reason = (
            f"exit status {process.returncode}",
            *complaints.decode(errors="replace").splitlines(),
        )
        raise ChildProcessError(f"The figures could not be drawn ({reason}).")
    return pickle.loads(reply)


def _figures(subject: "Subject") -> Figures:
    from mixtura._report import pictures

    return Figures(pictures.draw(subject), *pictures.three_panels_png(subject.scene))
