"""A column of known classes, kept as small codes so that it may be of any length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mixtura._arrays import Integers
from mixtura._data.labels import Classes, as_labels
from mixtura._io.grid import Batch, Grid, as_text
from mixtura._io.spool import Spool, batch_rows
from mixtura._limits import MAX_COMPONENTS
from mixtura._rows import UNKNOWN
from mixtura._schema.spelling import gaps_among, joined_note, key_of, numbers_among, spellings_of
from mixtura._wording import folded, listed

_SPARE_SPELLINGS = 64  # Of an unknown class.


@dataclass(frozen=True, eq=False)
class Labels:
    codes: Integers
    values: tuple[Any, ...]  # By code: a class name, a component index, or None.

    def among(self, classes: Classes) -> tuple[Integers | None, Classes]:
        values = self.values
        if classes:  # A file does not say whether 2 is a number or a name, but the model does.
            by_text = {str(name): name for name in classes}
            values = tuple(v if v is None else by_text.get(str(v), v) for v in values)
        components, classes = as_labels(list(values), len(values), classes)
        assert components is not None
        spool, size = Spool(np.int32), batch_rows(1)
        for start in range(0, len(self.codes), size):
            spool.append(components[self.codes[start : start + size]])
        return spool.array(), classes


class LabelReader:
    """Reads the column of labels, a batch at a time."""

    def __init__(self, grid: Grid, position: int, missing: Sequence[str]) -> None:
        self._grid, self._position, self._missing = grid, position, missing
        self._name = grid.names[position]
        self._by_hand = grid.by_hand or grid.value_labels is not None
        self._codes, self._seen = Spool(np.int32), dict[Any, int]()

    def add(self, batch: Batch) -> None:
        column = batch.column(self._position)
        if self._grid.value_labels is not None:
            column = as_text(self._grid.in_words(column, self._position, self._missing))
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise ValueError(f"Column {self._name!r} holds no labels: give whole numbers or text.")
        if column.dtype.is_float():
            column = column.fill_nan(None)
        elif not column.dtype.is_integer() and column.dtype != pl.Boolean:
            column = column.cast(pl.String).str.strip_chars()
        distinct = column.unique(maintain_order=True)
        codes = [self._seen.setdefault(value, len(self._seen)) for value in distinct]
        if len(self._seen) > MAX_COMPONENTS + _SPARE_SPELLINGS:
            raise ValueError(
                f"Column {self._name!r} has more than {MAX_COMPONENTS:,} different labels, which "
                "is the limit; --labels takes a column of classes."
            )
        self._codes.append(column.replace_strict(distinct, codes, return_dtype=pl.Int32).to_numpy())

    def finish(self, n_rows: int) -> tuple[Labels, list[str]]:
        """Return the labels of the first `n_rows` rows, and notes on their reading."""
        codes = self._codes.array()[:n_rows]
        seen = list(self._seen)[: int(codes.max()) + 1]  # Codes are given in order of appearance.
        gaps = self._gaps_among(seen)
        values = [None if value in gaps else value for value in seen]
        known, notes = [value for value in values if value is not None], []
        if self._by_hand and (indices := _as_indices(known)) is not None:
            values = [None if value is None else indices[value] for value in values]
        elif self._grid.value_labels is None and all(isinstance(value, str) for value in known):
            spellings = spellings_of(dict(zip(values, np.bincount(codes).tolist(), strict=True)))
            values = [value and spellings[key_of(value)][0] for value in values]
            notes += joined_note(f"column {self._name!r}", spellings)
        if spelled := [repr(v) for v in gaps if v and isinstance(v, str)]:
            notes.append(f"In column {self._name!r}, read {listed(spelled)} as an unknown class.")
        return Labels(codes, tuple(values)), notes

    def _gaps_among(self, values: Sequence[Any]) -> list[Any]:
        given = {"", *map(folded, self._missing), *[str(UNKNOWN)] * self._by_hand}
        usual = gaps_among([v for v in values if v and isinstance(v, str)], not self._grid.by_hand)

        def is_gap(value: Any) -> bool:
            if isinstance(value, str):
                return value in usual or folded(value) in given
            return value is None or value in numbers_among(self._missing)

        return [*filter(is_gap, values)]


def _as_indices(texts: Sequence[str]) -> dict[str, int] | None:
    """Return the texts as component indices if they are whole numbers from 0, and else None."""
    numbers = pl.Series(texts, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
    if 0 not in numbers or not all(x.is_integer() and x >= UNKNOWN for x in numbers):
        return None
    return {text: int(number) for text, number in zip(texts, numbers, strict=True)}
