"""Give every column a name of its own, and find the columns that a user names."""

import re
from collections.abc import Sequence

from mixtura._inputs import require_columns
from mixtura._schema.spelling import text_of, unguarded
from mixtura._wording import folded, listed


def made_up_name(position: int) -> str:
    return f"x{position + 1}"


def distinct_names(cells: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """The header's cells as names, and a note on those that were repeated."""
    tidy = [text_of(cell) for cell in cells]
    written, names, renamed = set(tidy), dict[str, None](), []
    for position, cell in enumerate(tidy):
        name, number = cell or made_up_name(position), 1
        while name in names or (name != cell and name in written):
            number += 1
            name = f"{cell or made_up_name(position)}_{number}"
        names[name] = None
        if cell and name != cell:
            renamed.append(f"column {position + 1} ({cell!r}) is called {name!r}")
    return tuple(names), [f"The header repeats names, so {listed(renamed)}."] if renamed else []


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """An exact name wins. Otherwise letter case and spacing do not count."""
    exact, loose = {name: j for j, name in enumerate(names)}, dict[str, list[int]]()
    for j, name in enumerate(names):
        loose.setdefault(_loosely(name), []).append(j)
    found = [[exact[name]] if name in exact else loose.get(_loosely(name), []) for name in wanted]
    require_columns([name for name, js in zip(wanted, found, strict=True) if not js], names)
    for name, positions in zip(wanted, found, strict=True):
        if len(positions) > 1:
            raise ValueError(
                f"The name {name!r} fits the columns {listed(repr(names[j]) for j in positions)}; "
                "spell it exactly."
            )
    return [positions[0] for positions in found]


def _loosely(name: str) -> str:
    """Also without what a header may gain or lose in a file: the apostrophe, and NumPy's '#'."""
    return re.sub("^# (?=.)", "", folded(unguarded(name)))
