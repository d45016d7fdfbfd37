"""Paragraphs and tables as plain lines, so that nothing in a user's text is ever markup."""

import shutil
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from mixtura._cli.terminal import printable

_WIDEST = 100
_GAP = "  "


def paragraph(*sentences: str, indent: str = "") -> list[str]:
    """Break the sentences into lines at spaces. All but the first are indented."""
    lines: list[str] = []
    for word in printable(" ".join(sentences)).split():
        if lines and cell_len(f"{lines[-1]} {word}") <= _width():
            lines[-1] += f" {word}"
        else:
            lines.append(indent * bool(lines) + word)
    return lines


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Columns that do not fit go on below, each time beside the first."""
    names, *others = ([*map(printable, column)] for column in zip(*rows, strict=True))
    first = [_GAP + name + spaces for name, spaces in zip(names, _padding(names), strict=True)]
    lines = first
    for column in others:
        cells = [
            _GAP + spaces + cell for cell, spaces in zip(column, _padding(column), strict=True)
        ]
        if lines is not first and cell_len(lines[0] + cells[0]) > _width():
            yield from (*map(str.rstrip, lines), "")
            lines = first
        lines = [line + cell for line, cell in zip(lines, cells, strict=True)]
    yield from map(str.rstrip, lines)


def _padding(cells: Sequence[str]) -> list[str]:
    """What each cell lacks of the widest. A Korean letter is two spaces wide."""
    widths = [*map(cell_len, cells)]
    return [" " * (max(widths) - width) for width in widths]


def _width() -> int:
    return min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)
