"""Whether this process was forked from one in which Polars had started its threads.

Polars starts them once, for its first query. A fork inherits none of them, and would wait for ever.
"""

import os
import re
import sys
from pathlib import Path
from typing import Any

_POLARS_THREAD = re.compile(rb"polars-\d|async-executor|tokio-")


def lacks_polars_threads() -> bool:
    return _is_lacking


def refuse_fork(*_: object) -> Any:
    if _is_lacking:
        raise RuntimeError(
            "Polars cannot run in a process that was forked after its parent had used it, since "
            "its threads do not survive a fork; give the worker a path or an array, or start it "
            'with multiprocessing.get_context("spawn").'
        )


def _has_polars_threads(process: int) -> bool:
    """Of this process or its parent. Where the system does not tell, any loaded Polars may have."""
    if "polars" not in sys.modules:
        return False
    try:
        threads = Path(f"/proc/{process}/task").iterdir()
        return any(_POLARS_THREAD.match((thread / "comm").read_bytes()) for thread in threads)
    except OSError:
        return True


def _is_forked_worker() -> bool:
    pools = sys.modules.get("multiprocessing")
    return bool(pools and pools.parent_process() and pools.get_start_method(True) == "fork")


def _before_fork() -> None:
    global _child_will_lack
    _child_will_lack = _is_lacking or _has_polars_threads(os.getpid())


def _after_fork() -> None:
    global _is_lacking
    _is_lacking = _child_will_lack


# A worker may import mixtura only after its fork.
_is_lacking = _child_will_lack = _is_forked_worker() and _has_polars_threads(os.getppid())

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
