"""How functions are compiled and cached."""

import hashlib
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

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
    """Of the modules with compiled code, and those that they take constants and types from."""
    here = Path(__file__).parent
    everything = (path.read_bytes() for path in sorted(here.glob("*.py")))
    sources = [*filter(re.compile(rb"\n@(compiled|stage|inlined)").search, everything)]
    compiled_code = b"".join(sources)
    for name in sorted(set(re.findall(rb"from mixtura\.(\S+) import", compiled_code))):
        sources.append(
            here.parents[1].joinpath(name.decode().replace(".", "/") + ".py").read_bytes()
        )
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]


_DIGEST = _source_digest()


class _CheckedFiles(IndexDataCacheFile):
    """Cache files that count as absent when damaged. Damaged machine code would end the process.

    Numba writes the index first, so after a full disk it may name the file of another signature.
    """

    def save(self, key: Any, data: Any) -> None:
        payload = self._dump((key, data))
        super().save(key, (_checksum(payload), payload))

    def load(self, key: Any) -> Any:
        checksum, payload = super().load(key) or (None, b"")
        if checksum != _checksum(payload):
            return None
        own_key, data = pickle.loads(payload)
        return data if own_key == key else None

    def _load_index(self) -> Any:
        with suppress(Exception):  # A damaged pickle may raise anything.
            return dict(super()._load_index())
        return {}


def _checksum(payload: bytes) -> bytes:
    return hashlib.sha256(numba.__version__.encode() + payload).digest()


class _Cache(FunctionCache):
    """A cache whose failures cost only the time to compile."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports all that it could compile, and SciPy's LAPACK. That takes
        # longer than a small search, and code that allocates nothing needs none of it.
        with suppress(Exception):
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def is_enabled() -> bool:
    """False under NUMBA_DISABLE_JIT. The vector type exists only in compiled code."""
    return not numba.config.DISABLE_JIT


def compiled(function: Function) -> Function:
    """Compile for calls from Python, without the GIL, and keep the result on disk."""
    # Numba notices edits only in the defining file, so the cache's name covers the callees.
    function.__qualname__ += f"_{_DIGEST}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError, AttributeError):  # No folder is writable, or Numba has changed.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def signatures_on_disk(function: Any) -> list[str]:
    """The argument types for which the cache holds a function's code for this processor."""
    with suppress(AttributeError, OSError):  # It has no cache.
        cache, codegen = function._cache, function.targetctx.codegen()
        here = cache._index_key(None, codegen)[1:]
        return [str(key[0]) for key in cache._cache_file._load_index() if key[1:] == here]
    return []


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
