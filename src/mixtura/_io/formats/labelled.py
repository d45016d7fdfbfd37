"""Files of SPSS, Stata and SAS, which declare their missing values and label their codes."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import pyreadstat

from mixtura._io.grid import NO_ROWS, Batch, Grid, Replay, ValueLabels
from mixtura._io.spool import batch_rows
from mixtura._wording import named_columns

_BATCHES_PER_READING = 8  # Each reading of a compressed file passes over the rows before it.

Columns = dict[str, list[Any]]
Reader = Callable[..., tuple[Columns, Any]]


def labelled_grid(kind: str, path: Path | None, stream: IO[bytes], encoding: str | None) -> Grid:
    """`kind` is the format, as pyreadstat names its readers."""

    def read(**options: Any) -> tuple[Columns, Any]:
        stream.seek(0)
        reader: Reader = getattr(pyreadstat, f"read_{kind}")
        return reader(path or stream, output_format="dict", encoding=encoding, **options)

    try:
        # Only then does SPSS's header list what it declares missing.
        header = read(metadataonly=True, **({"user_missing": True} if kind == "sav" else {}))[1]
        labels = header.variable_value_labels or _catalog_labels(kind, path, header, encoding)
        replay = Replay(_batches(read, header))
        types, unlabelled, n_rows = _scan(replay, [labels.get(n, {}) for n in header.column_names])
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as e:
        raise ValueError(
            f"The {kind} file cannot be read ({e}); if its letters are the cause, give "
            "--encoding, or else save it again."
        ) from None

    def batches(columns: Sequence[int]) -> Iterator[Batch]:
        wanted = {str(j): types[j] for j in columns}  # A batch with no value has no type.
        return (Batch(lines, cells.cast(pl.Schema(wanted))) for lines, cells in replay(columns))

    names = tuple(header.column_names)
    by_place = {j: labels[name] for j, name in enumerate(names) if name in labels}
    notes = _declared_gaps(header)
    return Grid(
        names,
        types,
        batches,
        lambda: notes,
        n_rows=n_rows,
        aside=_categories(header, by_place, unlabelled),
        value_labels=by_place,
    )


def _batches(read: Reader, header: Any) -> Iterator[Batch]:
    """Whatever is declared missing comes as None."""
    size = batch_rows(header.number_columns)
    step = size * _BATCHES_PER_READING
    for start in itertools.count(0, step):
        columns, _ = read(row_offset=start, row_limit=step)
        frame = pl.DataFrame(
            pl.Series(str(j), values, pl.Float32 if _is_single(header, name, values) else None)
            for j, (name, values) in enumerate(columns.items())
        )
        for offset in range(0, len(frame), size):
            cells = frame.slice(offset, size)
            yield Batch(start + offset + 1 + np.arange(len(cells)), cells)
        if len(frame) < step or start + step == header.number_rows:
            return


def _is_single(header: Any, name: str, values: list[Any]) -> bool:
    """Stata's usual type, in which 5.1 would otherwise be shown as 5.099999904632568."""
    first = next((value for value in values if value is not None), None)
    return header.readstat_variable_types[name] == "float" and isinstance(first, float)


def _scan(
    replay: Replay, labels: Sequence[ValueLabels]
) -> tuple[tuple[pl.DataType, ...], set[int], int]:
    """The columns' types, those that hold a value with no label, and the number of rows."""
    types: list[pl.DataType] = [pl.Null()] * len(labels)
    unlabelled, n_rows = {j for j, own in enumerate(labels) if not own}, 0
    for batch in replay(range(len(labels))):
        n_rows += len(batch.lines)
        for j, column in enumerate(batch.cells):
            types[j] = types[j] if column.dtype == pl.Null else column.dtype
            if j not in unlabelled and set(column.unique()) - {*labels[j], None, ""}:
                unlabelled.add(j)
    if not n_rows:
        raise ValueError(NO_ROWS)
    return tuple(types), unlabelled | {j for j, t in enumerate(types) if t == pl.Null}, n_rows


def _categories(
    header: Any, labels: dict[int, ValueLabels], unlabelled: set[int]
) -> dict[int, str]:
    """A label on every value makes a category, unless it is an item among others on one scale."""
    n_users = Counter(frozenset(own.items()) for own in labels.values())
    return {
        j: "categories"
        for j, own in labels.items()
        if j not in unlabelled
        and n_users[frozenset(own.items())] == 1
        and header.variable_measure.get(header.column_names[j]) not in ("scale", "ordinal")
    }


def _catalog_labels(
    kind: str, path: Path | None, header: Any, encoding: str | None
) -> dict[str, ValueLabels]:
    """SAS keeps them in a second file."""
    if kind != "sas7bdat" or path is None:
        return {}
    for catalog in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalog.is_file():
            try:
                found = pyreadstat.read_sas7bcat(catalog, encoding, output_format="dict")[1]
            except pyreadstat.ReadstatError as error:
                raise ValueError(
                    f"The value labels in {catalog} cannot be read ({error}); move that file "
                    "away to read the data without them."
                ) from None
            uses = header.variable_to_label.items()
            return {n: found.value_labels[form] for n, form in uses if form in found.value_labels}
    return {}


def _declared_gaps(header: Any) -> list[str]:
    names = list(header.missing_ranges)
    columns = named_columns(range(len(names)), names)
    return [f"In {columns}, the values that the file declares missing are gaps."] if names else []
