"""When to wait for Numba: never for longer than NumPy takes over the same work.

Code that is on disk is always used. For the rest NumPy stands in, until the work that it has done
and is about to do would have paid for compiling. That work is counted, and never timed.
"""

import functools
import importlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._rows import Block

# What NumPy takes for the calls of one pass and its M step, and for each multiply-add.
_SECONDS_OF_CALLS, _SECONDS_OF_WORK = 3e-4, 5e-10


class Kernel(NamedTuple):
    module: str
    name: str
    seconds: float  # To compile it for one kind of rows.


RUNS = Kernel("runs", "run_each", 15.0)
M_STEP = Kernel("maximisation", "maximise_each", 5.0)
PASS = Kernel("sweep", "sweep", 4.0)
PASS_WITH_ERRORS = Kernel("deconvolution", "_sweep", 3.0)

_spent = defaultdict[tuple[Kernel, bool, bool], float](float)  # By NumPy, in each one's place.


def is_worthwhile(
    kernel: Kernel, rows: Block, work: float, n_passes: int = 1, has_gaps: bool | None = None
) -> bool:
    """Return whether the kernel should make these passes. This loads Numba, so ask it last.

    `has_gaps` is for the columns that the kernel sees, if those are not all.
    """
    if not can_compile():
        return False
    has_gaps = bool(rows.has_gaps if has_gaps is None else has_gaps) and kernel in (RUNS, PASS)
    key = kernel, has_gaps, rows.X.dtype == np.float32 and kernel in (PASS, PASS_WITH_ERRORS)
    before = _spent[key]
    _spent[key] += n_passes * (_SECONDS_OF_CALLS + _SECONDS_OF_WORK * work)
    if _is_eager or is_compiled(*key):
        return True
    if before <= kernel.seconds < _spent[key]:
        _progress.report("Compiling, only this once", 0)
    return _spent[key] > kernel.seconds


_is_eager = False
_is_avoided: ContextVar[bool] = ContextVar("is_avoided", default=False)


@contextmanager
def avoided(is_tiny: bool = True) -> Iterator[None]:
    """Around work on small tables that NumPy does sooner than compiled code would load."""
    token = _is_avoided.set(is_tiny or is_avoided())
    try:
        yield
    finally:
        _is_avoided.reset(token)


def is_avoided() -> bool:
    return _is_avoided.get()


def always() -> None:
    """From now on, compile whatever this process could use."""
    global _is_eager
    _is_eager = True


def can_compile() -> bool:
    """Return whether the compiled engine may run at all. This loads Numba too."""
    from mixtura._engine.fused import compiler

    return compiler.is_enabled()


@functools.cache
def is_compiled(kernel: Kernel, has_gaps: bool = False, is_single: bool = False) -> bool:
    """Return whether it was on disk for such rows, when this process first asked."""
    from mixtura._engine.fused import compiler

    function = getattr(importlib.import_module(f"mixtura._engine.fused.{kernel[0]}"), kernel.name)
    kinds = (("Gaps" in own, "float32" in own) for own in compiler.signatures_on_disk(function))
    return (has_gaps, is_single) in kinds
