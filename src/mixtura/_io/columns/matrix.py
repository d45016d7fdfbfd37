"""The chosen columns as floats, with the weights and labels beside them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from mixtura import _progress
from mixtura._arrays import Flags, Floats
from mixtura._io.columns.choice import Choice
from mixtura._io.columns.classes import LabelReader, Labels
from mixtura._io.columns.doubts import doubts
from mixtura._io.columns.survey import is_number_type, stacked_text
from mixtura._io.columns.words import codes_in
from mixtura._io.grid import NO_ROWS, Batch, Grid
from mixtura._io.numerals import missing_codes, read_cells
from mixtura._io.options import Options
from mixtura._io.spool import Spool, batch_rows

_INFINITE = "is infinite; correct it, or mark it as a gap with --missing"
_BAD_WEIGHT = "has a missing, negative or infinite weight; every weight must be at least 0"
_LEAST_SUMMED = 5
_SUM_TOLERANCE = 1e-3  # Totals are often of the figures before rounding.


class Matrix(NamedTuple):
    X: Floats
    weights: Floats | None
    labels: Labels | None
    notes: tuple[str, ...]


def read_matrix(grid: Grid, choice: Choice, marks: Mapping[int, str], options: Options) -> Matrix:
    d, single = len(choice.columns), all(grid.types[j] == pl.Float32 for j in choice.columns)
    dtype = np.float32 if single else np.float64
    X, weights, labels = Spool(dtype, d), Spool(np.float64), None
    if choice.labels is not None:
        labels = LabelReader(grid, choice.labels, options.missing)
    roles = [j for j in (choice.weights, choice.labels) if j is not None]
    numbers = [j for j in choice.columns if j not in choice.levels]
    last_line, extremes = 0, np.full((2, d), np.nan)

    for batch in grid.batches([*choice.columns, *roles]):
        rows = _floats(grid, batch, numbers, marks, options.missing, dtype)
        for i, j in enumerate(choice.columns):
            if j in choice.levels:
                codes = codes_in(grid, batch, j, choice.levels[j], options.missing)
                rows = np.insert(rows, i, codes, axis=0)
        _refuse(grid, batch, choice.columns, np.isinf(rows), _INFINITE)
        X.append(rows.T)
        if choice.weights is not None:
            w = _floats(grid, batch, [choice.weights], marks, options.missing, np.float64)
            weights.append(w[0])
            bad = ~((w >= 0) & (w < np.inf))
            _refuse(grid, batch, [choice.weights], bad, _BAD_WEIGHT)
        if labels:
            labels.add(batch)
        last_line, extremes = batch.lines[-1], _widened(extremes, rows)
        _progress.report("Reading rows", len(X), grid.n_rows)
    if not len(X):
        raise ValueError(NO_ROWS)

    array, notes = X.array(), []
    if grid.by_hand and not options.keep_rows and _ends_in_sums(array):
        array, extremes = array[:-1], np.full((2, d), np.nan)  # They would be the sums.
        notes.append(
            f"Left out {grid.unit} {last_line}: it holds the sums of the rows above; "
            "--keep-rows keeps it."
        )
    chosen_by_us = options.columns is None and (grid.has_header or grid.by_hand)
    worded = [i for i, j in enumerate(choice.columns) if j in choice.levels]
    typed = options.categories or bool(worded)
    notes += doubts(array, extremes, choice.names, worded, chosen_by_us=chosen_by_us, typed=typed)
    known, remarks = labels.finish(len(array)) if labels else (None, [])
    given = None if choice.weights is None else weights.array()[: len(array)]
    return Matrix(array, given, known, (*notes, *remarks))


def _floats(
    grid: Grid,
    batch: Batch,
    columns: Sequence[int],
    marks: Mapping[int, str],
    missing: Sequence[str],
    dtype: type,
) -> Floats:
    """One row for each column."""
    values: Floats = np.empty((len(columns), len(batch.lines)), dtype)
    texts = dict[int, int]()
    for i, j in enumerate(columns):
        if not is_number_type((column := batch.column(j)).dtype):
            texts[i] = j
        else:
            values[i] = (column if column.dtype.is_float() else column.cast(pl.Float64)).to_numpy()
            if missing:
                precision = np.float32 if column.dtype == pl.Float32 else np.float64
                values[i, np.isin(values[i], missing_codes(missing).astype(precision))] = np.nan
    if own := list(texts.values()):
        cells = stacked_text([batch.column(j) for j in own])
        readings = read_cells(cells, missing, grid.stored_in(batch, own))
        point, comma = (part.reshape(len(own), -1) for part in (readings.point, readings.comma))
        read = np.where([[marks[j] == "."] for j in own], point, comma)
        if missing:  # Only the mark shows whether 9.999 is the code 9999.
            read[np.isin(read, missing_codes(missing))] = np.nan
        values[list(texts)] = read
    return values


def _widened(extremes: Floats, rows: Floats) -> Floats:
    low, high = np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)
    return np.array([np.fmin(extremes[0], low), np.fmax(extremes[1], high)])


def _refuse(grid: Grid, batch: Batch, columns: Sequence[int], wrong: Flags, fault: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong.T)[0]
        raise ValueError(f"{grid.place(batch.lines[row], columns[column])} {fault}.")


def _ends_in_sums(X: Floats) -> bool:
    """A totals row with no label, or with one in a language that we do not know."""
    last, size = X[-1], batch_rows(X.shape[1])
    filled = ~np.isnan(last)
    if len(X) <= _LEAST_SUMMED or not filled.any():
        return False
    sums, largest = np.zeros(len(last)), np.zeros(len(last))
    for start in range(0, len(X) - 1, size):
        rows = X[:-1][start : start + size]
        with np.errstate(over="ignore"):
            sums += np.nansum(rows, axis=0)
        largest = np.fmax(largest, np.fmax.reduce(np.abs(rows), axis=0))
    stands_out = (np.abs(last) > 2 * largest).any()
    return bool(stands_out and np.allclose(last[filled], sums[filled], _SUM_TOLERANCE, 0))
