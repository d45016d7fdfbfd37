"""The account of rows that were left out or read with a doubt."""

from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl

from mixtura._wording import listed

_MOST_SHOWN = 5
_SENTENCES = {
    "above": "Left out {rows} above the data, as titles or units; --header-row places the header.",
    "empty": "Left out {rows}: empty.",
    "rule": "Left out {rows}: ruled lines.",
    "header": "Left out {rows}: the header again.",
    "comment": "Left out {rows}: comments; --keep-rows keeps them.",
    "total": "Left out {rows}: totals or other summaries; --keep-rows keeps them.",
    "footnote": "Left out {rows}: notes below the data; --keep-rows keeps them.",
    "short": "Found too few cells in {rows}; the last columns are read as missing there.",
    "spanning": "A cell in quotation marks runs on from {rows} into the next.",
}


class Ledger:
    """Every row is counted, though only the first few of a kind are named."""

    def __init__(self, unit: str, notes: Iterable[str]) -> None:
        self.unit, self.remarks = unit, list(notes)
        self._counts, self._first = Counter[str](), dict[str, list[int]]()

    def add(self, kind: str, lines: pl.Series | Sequence[int]) -> None:
        if len(lines):
            self._counts[kind] += len(lines)
            first = [*self._first.get(kind, ()), *lines[:_MOST_SHOWN]]
            self._first[kind] = sorted(first)[:_MOST_SHOWN]

    def notes(self) -> list[str]:
        kinds = filter(self._counts.__contains__, _SENTENCES)
        return [*self.remarks, *(_SENTENCES[kind].format(rows=self._rows(kind)) for kind in kinds)]

    def _rows(self, kind: str) -> str:
        count, shown = self._counts[kind], [str(line) for line in self._first[kind]]
        more = [f"{count - len(shown):,} more"] if count > len(shown) else []
        return f"{self.unit}{'s' if count > 1 else ''} {listed([*shown, *more])}"
