"""Whether this process was forked from one that had loaded Polars.

Polars starts its threads once. A fork inherits none of them, and would wait for ever.
"""

import os
import sys

_inherited = False


def lacks_polars_threads() -> bool:
    return _inherited


def _after_fork() -> None:
    global _inherited
    _inherited = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
