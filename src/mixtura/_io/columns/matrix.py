"""The chosen columns as floats, with the weights and labels beside them."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from mixtura import _progress
from mixtura._arrays import Flags, Floats
from mixtura._io.columns.choice import Choice
from mixtura._io.columns.classes import LabelReader, Labels
from mixtura._io.columns.scan import is_number_type, stacked_text
from mixtura._io.columns.tally import sampled_rows, with_extremes
from mixtura._io.columns.values import refined
from mixtura._io.grid import NO_ROWS, Batch, Grid
from mixtura._io.options import Options
from mixtura._io.spool import Spool, batch_rows, converted
from mixtura._schema.column import NO_NUMBER, Column
from mixtura._schema.numerals import Kind, read_cells
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import numbers_among

_INFINITE = "is infinite; correct it, or mark it as a gap with --missing"
_BAD_WEIGHT = "has a missing, negative or infinite weight; every weight must be at least 0"
_LEAST_SUMMED = 5
_SUM_TOLERANCE = 1e-3  # Totals are often of the figures before rounding.


def read_matrix(
    grid: Grid, choice: Choice, options: Options
) -> tuple[Floats, Schema, Floats | None, Labels | None, list[str]]:
    """Return X, its schema with what only the values show, the weights, the labels and notes."""
    schema, positions, marks = choice.schema, choice.positions, choice.marks
    d, single = len(schema), all(grid.types[j] == pl.Float32 for j in positions)
    dtype = np.float32 if single else np.float64
    X, weights, labels = Spool(dtype, d, in_memory=grid.in_memory), Spool(np.float64), None
    if choice.labels is not None:
        labels = LabelReader(grid, choice.labels, options.missing)
    roles = [j for j in (choice.weights, choice.labels) if j is not None]
    columns = dict(zip(positions, schema, strict=True))
    numbers = {j: column for j, column in columns.items() if not column.levels}
    is_number = np.array([j in numbers for j in positions])
    last_line, extremes = 0, np.full((2, d), np.nan)
    for batch in grid.batches([*positions, *roles]):
        rows = np.empty((d, len(batch.lines)), dtype)
        rows[is_number] = _floats(grid, batch, numbers, marks, options.missing, dtype)
        for i in np.flatnonzero(~is_number):
            words = grid.in_words(batch.column(positions[i]), positions[i], options.missing)
            rows[i] = schema.columns[i].encode(words, options.missing)
        if not options.schema:
            _refuse(grid, batch, positions, np.isinf(rows), _INFINITE)
        X.append(schema.cleaned(rows.T))
        if choice.weights is not None:
            plain = {choice.weights: Column(choice.weights)}
            w = _floats(grid, batch, plain, marks, options.missing, np.float64)
            w[np.isin(w, numbers_among(options.missing))] = np.nan
            weights.append(w[0])
            _refuse(grid, batch, [choice.weights], ~((w >= 0) & (w < np.inf)), _BAD_WEIGHT)
        if labels:
            labels.add(batch)
        last_line = batch.lines[-1]
        extremes[0] = np.fmin(extremes[0], np.fmin.reduce(rows, axis=1))
        extremes[1] = np.fmax(extremes[1], np.fmax.reduce(rows, axis=1))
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
    if grid.has_header or grid.by_hand or schema.has_levels:  # A bare array is all data.
        sample = with_extremes(array[sampled_rows(*array.shape)], extremes)
        schema, remarks = refined(schema, sample, options, chosen_by_us=options.columns is None)
        notes += remarks
    if schema.changes_numbers and schema != choice.schema:
        array = converted(array, lambda rows: schema.recode(rows, choice.schema))
    known, remarks = labels.finish(len(array)) if labels else (None, [])
    given = None if choice.weights is None else weights.array()[: len(array)]
    return array, schema, given, known, notes + remarks


def _floats(
    grid: Grid,
    batch: Batch,
    columns: Mapping[int, Column],
    marks: Mapping[int, str],
    missing: Sequence[str],
    dtype: type,
) -> Floats:
    """Return a row of floats for each of these columns of numbers."""
    values: Floats = np.empty((len(columns), len(batch.lines)), dtype)
    texts = dict[int, int]()
    for i, j in enumerate(columns):
        if not is_number_type((column := batch.column(j)).dtype):
            texts[i] = j
        else:
            values[i] = (column if column.dtype.is_float() else column.cast(pl.Float64)).to_numpy()
            if missing and column.dtype == pl.Float32:  # Its 99.9 is not that of a float64.
                values[i, np.isin(values[i], numbers_among(missing).astype(np.float32))] = np.nan
    if own := list(texts.values()):
        cells = stacked_text([batch.column(j) for j in own], [columns[j].unit for j in own])
        readings = read_cells(cells, missing, grid.stored_in(batch, own))
        point, comma = (part.reshape(len(own), -1) for part in (readings.point, readings.comma))
        read = np.where([[marks[j] == "."] for j in own], point, comma)
        kinds = readings.kinds.reshape(read.shape)
        read[kinds == Kind.WORD] = NO_NUMBER
        read[(kinds == Kind.NONE) & [[columns[j].none_is_zero] for j in own]] = 0
        values[list(texts)] = read
    return values


def _refuse(grid: Grid, batch: Batch, columns: Sequence[int], wrong: Flags, fault: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong.T)[0]
        raise ValueError(f"{grid.place(batch.lines[row], columns[column])} {fault}.")


def _ends_in_sums(X: Floats) -> bool:
    """Whether the last row holds the sums of the others, though no label says so."""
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
