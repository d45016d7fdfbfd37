"""A user's table, read into the matrix that is fitted. docs/reading.md gives the rules.

Every format becomes a `Grid` of batches. One pass scans the columns, and a second converts those
that were chosen, so a decision never rests on the top of a file alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from mixtura._arrays import Floats, Integers
from mixtura._batch import slices
from mixtura._data.labels import Classes
from mixtura._forks import lacks_polars_threads, refuse_fork
from mixtura._inputs import is_frame, require_columns
from mixtura._io.columns.choice import choose
from mixtura._io.columns.classes import Labels
from mixtura._io.columns.matrix import read_matrix
from mixtura._io.forks import in_new_interpreter
from mixtura._io.formats.detection import open_grid
from mixtura._io.formats.typed import lazy_grid
from mixtura._io.frames import Columns, frame_grid
from mixtura._io.grid import Grid
from mixtura._io.options import Options, as_options
from mixtura._io.read_options import ReadOptions
from mixtura._io.spool import Spool, batch_rows, converted
from mixtura._model.error_columns import ErrorColumns
from mixtura._model.variables import AUTO, Types
from mixtura._schema.names import expand_pairs
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import Level


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A table that `read_table` read. An estimator takes it as X, with its weights and labels.

    Attributes
    ----------
    X : (n, d) read-only floats with NaN for gaps, mapped from a temporary file when large.
    columns : the d names.
    weights : (n,), or None.
    errors : (n, d) standard deviations of the measurements, or None.
    levels : for each column of categories, their names. X holds each one's place among them.
    notes : a sentence for everything that was left out or decided.
    """

    X: Floats
    _schema: Schema
    weights: Floats | None
    notes: tuple[str, ...]
    _labels: Labels | None
    _grid: Grid
    _declined: tuple[str, ...]
    _positions: tuple[int, ...]  # Of the columns in the grid, or -1 for one that it lacks.
    _read_options: ReadOptions
    errors: Floats | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self._schema.names or ()

    @property
    def levels(self) -> dict[str, tuple[Level, ...]]:
        return {str(column.name): column.levels for column in self._schema if column.levels}

    def __repr__(self) -> str:
        return f"Table(columns={self.columns!r}, notes={self.notes!r})"

    def labels_among(self, classes: Classes = None) -> tuple[Integers | None, Classes]:
        """Return each row's component (−1 if unknown) and the class names. Either may be None.

        `classes` fixes the order of the names; by default it is sorted.
        """
        return (None, classes) if self._labels is None else self._labels.among(classes)

    def cells(self) -> Iterator[pl.DataFrame]:
        """Yield all of the source's columns for exactly the rows of X, in order and in batches.

        A code of SPSS, Stata or SAS comes as its value label.
        """
        names, n_rows, done = self._grid.names, len(self.X), 0
        for batch in self._grid.batches(range(len(names))):
            own = enumerate(batch.cells.head(max(n_rows - done, 0)))
            yield pl.DataFrame({names[j]: _writable(self._grid.in_words(c, j)) for j, c in own})
            done += len(batch.lines)
        if done != n_rows and not self._grid.by_hand:  # Text was kept, but this is read again.
            raise ValueError("The data has changed since it was read; read it again.")


def read_table(
    source: Any,
    *,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    weights: str | None = None,
    labels: str | None = None,
    errors: Mapping[str, str] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    missing: Sequence[str] = (),
    keep_rows: bool = False,
    keep_codes: bool = False,
    categories: bool = False,
) -> Table:
    """Read a `Table` from text, a workbook, Parquet, .npy, or a file of SPSS, Stata or SAS.

    Parameters
    ----------
    source : a file, a folder of Parquet files, "-" for standard input, or a data frame.
    columns : the columns to fit, in this order. By default, all that hold measurements.
        Here and in `exclude`, "q1:q20" stands for those two and every column between them.
    exclude : columns to leave out.
    weights, labels : the columns that hold each row's weight and known class.
    errors : for each column with measurement errors, the column of their standard deviations.
    sheet : a workbook's sheet, by name or by position from 1.
    encoding, separator, decimal : how the text is written, in place of the guess.
    header_row : the line of the names, from 1, or 0 if there is none.
    missing : more spellings of a gap, such as "-999".
    keep_rows : keep rows that look like totals, comments or footnotes.
    keep_codes : keep codes for no answer, such as 99 among ratings, as numbers.
    categories : also read the columns that hold words, for `MixtureModel`.

    Input that cannot be read with certainty raises a ValueError that names the line and the column.

    Examples
    --------
    >>> from mixtura import read_table
    >>> with open("sizes.csv", "w") as file:
    ...     print("name;height;weight", "Ann;1,62;55", "Bo;1,80;81", sep="\\n", file=file)
    >>> table = read_table("sizes.csv")
    >>> table.columns, table.X.tolist()
    (('height', 'weight'), [[1.62, 55.0], [1.8, 81.0]])
    """
    options = as_options(
        columns=columns,
        exclude=exclude,
        weights=weights,
        labels=labels,
        errors=errors,
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        header_row=header_row,
        missing=missing,
        keep_rows=keep_rows,
        keep_codes=keep_codes,
        types=AUTO if categories else None,
    )
    return read_with(source, options)


def read_with(source: Any, options: Options) -> Table:
    """Read a file, a frame, a lazy frame or some `Columns`."""
    source = Columns.of(source) if is_frame(source) else source
    if lacks_polars_threads():
        return in_new_interpreter(_read_without_cells, source, options)
    if isinstance(source, Columns):
        return _table(frame_grid(source), options)
    if isinstance(source, pl.LazyFrame):
        return _table(lazy_grid(source), options)
    with open_grid(source, options) as grid:
        return _table(grid, options)


def read_for(schema: Schema, source: Any, options: Options) -> Table:
    """Read new rows as a fitted model's were read. A column that they lack becomes gaps."""
    return completed(read_present(schema, source, options), schema)


def read_present(schema: Schema, source: Any, options: Options) -> Table:
    """Read those of the schema's columns that the source has. Without names, they go in order."""
    options = replace(options, missing=options.missing or schema.missing)
    if schema.names:
        return read_with(source, replace(options, columns=schema.names, schema=schema))
    types = AUTO if schema.has_levels else None
    table = read_with(source, replace(options, types=types, keep_codes=True))
    return conformed(table, schema) if len(table.columns) == len(schema) else table


def completed(table: Table, schema: Schema) -> Table:
    """Add a column of gaps, with a warning, for each of the schema's that the table lacks."""
    if not schema.names or len(table.columns) == len(schema):
        return table
    places, errors = schema.warn_of_absent(table.columns), table.errors
    positions = dict(zip(places, table._positions, strict=True))
    return replace(
        table,
        X=converted(table.X, lambda rows: schema.spread(rows, places, np.nan)),
        errors=None if errors is None else converted(errors, lambda e: schema.spread(e, places, 0)),
        _schema=replace(schema, missing=table._schema.missing),
        _positions=tuple(positions.get(j, -1) for j in range(len(schema))),
    )


def conformed(table: Table, schema: Schema) -> Table:
    """Return the schema's columns of a table, encoded as the schema has them."""
    if (own := table._schema) == schema:
        return table
    if schema.names:
        require_columns(schema.names, table.columns)
    places = [table.columns.index(name) for name in schema.names or table.columns]
    source = own.only(places)
    schema = schema.renamed(source.names or ()) if len(schema) == len(source) else source
    same = [mine.levels for mine in schema] == [theirs.levels for theirs in own]
    if same and source == own and not schema.changes_numbers:
        return replace(table, _schema=schema)
    return replace(
        table,
        X=converted(table.X, lambda rows: schema.recode(rows[:, places], source)),
        _schema=schema,
        _positions=tuple(table._positions[j] for j in places),
    )


def _read_without_cells(source: Any, options: Options) -> Table:
    """Read a table for a process that cannot run Polars, and so cannot use the cells."""
    table = read_with(source, options)
    return replace(table, _grid=Grid(table._grid.names, table._grid.types, refuse_fork))


def _table(grid: Grid, options: Options) -> Table:
    if options.errors:
        pairs = ErrorColumns.of(expand_pairs(dict(options.errors.pairs), grid.names))
        return _with_errors(grid, replace(options, errors=None), pairs)
    choice = choose(grid, options)
    X, schema, weights, labels, remarks = read_matrix(grid, choice, options)
    notes = (*grid.notes(), *choice.notes, *remarks)
    used = ReadOptions(
        missing=options.missing,
        decimal=choice.decimal,
        separator=grid.separator if choice.decimal else options.separator,
        encoding=options.encoding,
        header_row=options.header_row,
        sheet=None if options.sheet is None else grid.sheet,
        keep_rows=options.keep_rows,
        keep_codes=options.keep_codes,
    )
    return Table(X, schema, weights, notes, labels, grid, choice.declined, choice.positions, used)


def read_beside(table: Table, columns: Sequence[str], types: Types | None = None) -> Table:
    """Read more columns for the same rows, from the kept cells: a pipe cannot be read twice."""
    options = Options(
        tuple(columns),
        decimal=table._read_options.decimal,
        missing=table._read_options.missing,
        keep_rows=True,  # Only the fitted columns say whether the last row holds their sums.
        keep_codes=table._read_options.keep_codes,
        types=types,
    )
    more = _table(table._grid, options)
    return replace(more, X=more.X[: len(table.X)])


def _with_errors(grid: Grid, options: Options, own: ErrorColumns) -> Table:
    """Read a table with the standard deviations that stand in some of its columns."""
    table = _table(grid, replace(options, exclude=(*options.exclude, *own.names)))
    beside = read_beside(table, own.names)
    values, errors = beside.X, Spool(beside.X.dtype, len(table.columns))
    for some in slices(len(values), batch_rows(len(table.columns))):
        errors.append(own.arranged(values[some], table.columns))
    notes = tuple(dict.fromkeys(table.notes + beside.notes))
    return replace(table, errors=errors.array(), notes=notes)


def _writable(column: pl.Series) -> pl.Series:
    """Return the column fit for a CSV: empty text as null, and lists or the like as text."""
    if column.dtype == pl.String:
        return column.replace("", None)
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series([v if v is None else str(v) for v in column.to_list()], dtype=pl.String)
    return column
