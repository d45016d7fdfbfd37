"""Columns of categories in a file: text, true and false, and codes that have value labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from mixtura._arrays import Floats
from mixtura._io.grid import Batch, Grid, as_text
from mixtura._io.numerals import MISSING, MISSING_WORDS
from mixtura._limits import MAX_LEVELS
from mixtura._model.levels import Levels, codes_of, distinct, key_of, levels_among, tally
from mixtura._wording import listed

_GAPS = MISSING - MISSING_WORDS  # Among categories, "None" and "unknown" are answers.


def tallies(grid: Grid, columns: Sequence[int], missing: Sequence[str]) -> dict[int, Counter[Any]]:
    """Counting stops at the limit of levels, so that free text takes no more memory than that."""
    found = {j: Counter[Any]() for j in columns}
    for batch in grid.batches(columns) if columns else ():
        for j, counts in found.items():
            if len(counts) <= MAX_LEVELS:
                counts.update(tally(_cells(grid, batch, j, missing)))
    return found


def levels_in(
    grid: Grid, j: int, counts: Mapping[Any, int], missing: Sequence[str]
) -> tuple[Levels, list[str]]:
    """Also a note on the words that were taken for gaps."""
    gaps = [value for value in counts if _is_gap(grid, value, missing)]
    labels = (grid.value_labels or {}).get(j, {})
    order = [
        labels[code] for code in sorted(labels, key=lambda code: (isinstance(code, str), code))
    ]
    if isinstance(dtype := grid.types[j], pl.Enum):
        order = dtype.categories.to_list()
    levels = levels_among({v: n for v, n in counts.items() if v not in gaps}, order)
    spelled = [repr(value) for value in gaps if key_of(value) and key_of(value).isalpha()]
    notes = [f"In column {grid.names[j]!r}, read {listed(spelled)} as a gap."] if spelled else []
    return levels, notes


def codes_in(grid: Grid, batch: Batch, j: int, levels: Levels, missing: Sequence[str]) -> Floats:
    values, places = distinct(_cells(grid, batch, j, missing))
    known = [None if _is_gap(grid, value, missing) else value for value in values]
    return np.asarray(codes_of(known, levels, f"column {grid.names[j]!r}")[places])


def is_labelled(grid: Grid, j: int, counts: Mapping[Any, int]) -> bool:
    """Whether every code has a label. A scale may have them only at its ends."""
    return set(counts) - {None} <= set((grid.value_labels or {})[j].values())


def _cells(grid: Grid, batch: Batch, j: int, missing: Sequence[str]) -> pl.Series:
    cells = batch.column(j)
    if cells.dtype == pl.Boolean:
        return cells
    if (grid.value_labels or {}).get(j):  # --missing may name a code as well as its label.
        cells = grid.in_words(cells.set(as_text(cells).is_in(missing).fill_null(False), None), j)
    return as_text(cells.fill_nan(None) if cells.dtype.is_float() else cells)


def _is_gap(grid: Grid, value: Any, missing: Sequence[str]) -> bool:
    key = key_of(value)
    return not key or key in map(key_of, missing) or (grid.by_hand and key in _GAPS)
