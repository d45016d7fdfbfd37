"""Give every column a name of its own."""

from collections.abc import Sequence

from mixtura._schema.names import find_columns as find_columns
from mixtura._schema.spelling import text_of
from mixtura._wording import listed


def made_up_name(position: int) -> str:
    return f"x{position + 1}"


def distinct_names(cells: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """Return the header's cells as distinct names, and a note on those that were repeated."""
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
