"""Run a function in a new process, for a forked worker that lacks the threads of Polars."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")


def in_new_interpreter(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call the function in a new Python process. Its memory maps come back as memory maps.

    It uses `subprocess`, since a pool's workers may not start processes through `multiprocessing`.
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "call").write_bytes(pickle.dumps((function, arguments)))
        program = f"from {__name__} import answer; answer({folder!r})"
        paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run([sys.executable, "-c", program], env=os.environ | paths, check=True)
        with Path(folder, "answer").open("rb") as file:
            outcome = _Unpickler(file).load()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def answer(folder: str) -> None:
    """Run the call that is saved in the folder, and save its result or its error there."""
    function, arguments = pickle.loads(Path(folder, "call").read_bytes())
    try:
        outcome = function(*arguments)
    except Exception as error:
        outcome = error

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> str | None:
            if not isinstance(value, np.memmap):
                return None
            np.save(path := Path(folder, f"{id(value)}.npy"), value)
            return str(path)

    with Path(folder, "answer").open("wb") as file:
        Pickler(file, protocol=5).dump(outcome)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, path: str) -> Any:
        return np.load(path, "r")
