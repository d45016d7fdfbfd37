"""How functions are compiled and cached."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would delete the NaN tests.
# Compiled code allocates nothing, so it need count no references.
_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def _source_digest() -> str:
    """Of this package, and of the modules that its compiled code takes constants and types from."""
    here = Path(__file__).parent
    sources = [path.read_bytes() for path in sorted(here.glob("*.py"))]
    compiled_code = b"".join(filter(re.compile(rb"\n@(compiled|stage|inlined)").search, sources))
    for name in sorted(set(re.findall(rb"from mixtura\.(\S+) import", compiled_code))):
        sources.append(
            here.parents[1].joinpath(name.decode().replace(".", "/") + ".py").read_bytes()
        )
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]


_DIGEST = _source_digest()


class _QuickCache(FunctionCache):
    """Before Numba reads its cache, it imports all that it could compile, and SciPy's LAPACK.

    That takes longer than a small search, and code that allocates nothing needs none of it. On a
    miss, the compiler does it for itself. Another Numba may lack these methods, and is left alone.
    """

    is_possible = all(
        hasattr(FunctionCache, name)
        for name in ("_load_overload", "_guard_against_spurious_io_errors")
    )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None


def compiled(function: Function) -> Function:
    """Compile for calls from Python, without the GIL, and keep the result on disk."""
    # Numba notices edits only in the defining file, so the cache's name covers the callees.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        dispatcher = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))
    if type(getattr(dispatcher, "_cache", None)) is FunctionCache and _QuickCache.is_possible:
        dispatcher._cache = _QuickCache(function)
    return cast(Function, dispatcher)


def is_compiled(function: Any) -> bool:
    """Whether a compiled function has been loaded, or is on disk."""
    folder = function.stats.cache_path
    cached = folder and any(Path(folder).glob(f"*{function.__name__}_{_DIGEST}*.nbi"))
    return bool(function.signatures or cached)


def stage(function: Function) -> Function:
    """Compile for calls from compiled code."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def reduction(function: Function) -> Function:
    """A stage whose sums may be taken in any order, and so a register at a time."""
    options = _OPTIONS | {"fastmath": {"contract", "reassoc"}}
    return cast(Function, numba.njit(no_cpython_wrapper=True, **options)(function))


def inlined(function: Function) -> Function:
    """A stage so short that the call would cost more than the work."""
    compile_ = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(Function, compile_(function))
