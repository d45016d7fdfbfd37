"""The user's own words for a row, such as its id, which say more than its number."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polars import DataFrame

_MOST_COLUMNS = 2
_MOST_LETTERS = 200


def identities(
    cells: Iterable["DataFrame"], fitted: Collection[str], rows: Collection[int]
) -> dict[str, dict[int, str]]:
    """By column and row: the cells of the first columns that were not fitted."""
    found: dict[str, dict[int, str]] = {}
    start = 0
    for batch in cells:
        names = [name for name in batch.columns if name not in fitted][:_MOST_COLUMNS]
        here = [row for row in rows if start <= row < start + len(batch)]
        for name in names:
            texts = {row: _text(batch[name][row - start]) for row in here}
            found.setdefault(name, {}).update(texts)
        start += len(batch)
        if not names or start > max(rows):
            break
    return found


def _text(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return text if len(text) <= _MOST_LETTERS else f"{text[:_MOST_LETTERS]}…"
