"""Files of SPSS, Stata and SAS, which declare their missing values and label their codes."""

import codecs
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import pyreadstat

from mixtura._io.formats.dates import Clock, clocks_of
from mixtura._io.formats.questionnaires import bookkeeping, is_export
from mixtura._io.formats.spss import por_weight, sav_weight
from mixtura._io.formats.ticks import ticked_columns
from mixtura._io.formats.transport import transport_extent
from mixtura._io.grid import NO_ROWS, Batch, Grid, Replay, ValueLabels, telling_labels
from mixtura._io.spool import batch_rows
from mixtura._wording import named_columns

_BATCHES_PER_READING = 8  # Each reading of a compressed file passes over the rows before it.
# Where Python's name for an encoding differs from iconv's by more than its hyphens.
_ICONV_NAMES = {"utf-8-sig": "utf-8", "mac-roman": "macintosh", "mac-latin2": "mac-centraleurope"}

Columns = dict[str, list[Any]]
Reader = Callable[..., tuple[Columns, Any]]


def labelled_grid(kind: str, path: Path | None, stream: IO[bytes], encoding: str | None) -> Grid:
    """`kind` is the format, as pyreadstat names its readers."""
    encoding = encoding and _iconv_name(encoding)

    def read(**options: Any) -> tuple[Columns, Any]:
        stream.seek(0)
        reader: Reader = getattr(pyreadstat, f"read_{kind}")
        options |= {} if kind == "por" else {"encoding": encoding}  # It holds its own alphabet.
        return reader(
            path or stream, output_format="dict", disable_datetime_conversion=True, **options
        )

    try:
        # Only then does SPSS's header list what it declares missing.
        header = read(metadataonly=True, **({"user_missing": True} if kind == "sav" else {}))[1]
        labels = header.variable_value_labels or _catalog_labels(kind, path, header, encoding)
        most_rows, notes = _first_data_set(stream, header) if kind == "xport" else (sys.maxsize, [])
        replay = Replay(_batches(read, header, most_rows))
        telling = [telling_labels(labels.get(name, {})) for name in header.column_names]
        types, unlabelled, n_rows = _scan(replay, telling)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        letters = "" if kind == "por" else "if its letters are the cause, give --encoding, or else "
        raise ValueError(
            f"The {kind} file cannot be read ({error}); {letters}save it again."
        ) from None

    names = tuple(header.column_names)
    numeric = {j: n for j, n in enumerate(names) if header.readstat_variable_types[n] != "string"}
    dated = clocks_of(
        kind, {j: header.original_variable_types[n] or "" for j, n in numeric.items()}
    )
    clocks, wild = _fitted_clocks(replay, {j: clock for j, clock in dated.items() if clock})
    types = tuple(clocks[j].dtype if j in clocks else dtype for j, dtype in enumerate(types))

    def batches(columns: Sequence[int]) -> Iterator[Batch]:
        wanted = {str(j): types[j] for j in columns}  # A batch with no value has no type.
        for lines, cells in replay(columns):
            times = (clocks[j].read(cells[str(j)]) for j in columns if j in clocks)
            yield Batch(lines, cells.with_columns(times).cast(pl.Schema(wanted)))

    by_place = {j: labels[n] for j, n in enumerate(names) if n in labels and j not in clocks}
    notes += _declared_gaps(header)
    if wild:
        notes.append(
            f"In {named_columns(wild, names)}, dates outside the years 1 to 9999 are gaps."
        )
    texts = [j for j, dtype in enumerate(types) if dtype == pl.String]
    wordings = [label or "" for label in header.column_labels]
    is_survey = is_export(names) or is_export(wordings)
    return Grid(
        names,
        types,
        batches,
        lambda: notes,
        n_rows=n_rows,
        aside=_categories(header, by_place, unlabelled)
        | {j: "dates or times" for j in dated if j not in clocks}
        | ticked_columns(batches, texts, is_survey)
        | (bookkeeping(names, wordings) if is_survey else {})
        | _weight_variable(kind, stream, numeric),
        value_labels=by_place,
        ordered=frozenset(j for j in by_place if header.variable_measure[names[j]] == "ordinal"),
    )


def _iconv_name(encoding: str) -> str:
    """Translate any of Python's names for an encoding into the one that pyreadstat needs."""
    name = codecs.lookup(encoding).name
    return _ICONV_NAMES.get(name, name).replace("_", "-").replace("iso8859", "iso-8859").upper()


def _first_data_set(stream: IO[bytes], header: Any) -> tuple[int, list[str]]:
    """Count the rows of a transport file's first data set, with a note if there are others."""
    n_rows, n_data_sets = transport_extent(stream, sum(header.variable_storage_width.values()))
    note = (
        f"Read only {header.table_name!r}, the first of the file's {n_data_sets:,} data sets; "
        "to read another, save it in a file of its own."
    )
    return n_rows, [note] if n_data_sets > 1 else []


def _batches(read: Reader, header: Any, most_rows: int) -> Iterator[Batch]:
    """Whatever is declared missing comes as None."""
    size = batch_rows(header.number_columns)
    step = size * _BATCHES_PER_READING
    for start in range(0, most_rows, step):
        columns, _ = read(row_offset=start, row_limit=min(step, most_rows - start))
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


def _fitted_clocks(
    replay: Replay, clocks: Mapping[int, Clock]
) -> tuple[dict[int, Clock], list[int]]:
    """Show times of day as such, and find the columns that have a date beyond the calendar."""
    longer, wild = {j for j, clock in clocks.items() if clock.dtype == pl.Date}, set[int]()
    for batch in replay(list(clocks)) if clocks else ():
        for j, clock in clocks.items():
            counts = batch.column(j).cast(pl.Float64)
            longer |= set() if clock.within_a_day(counts) else {j}
            wild |= set() if clock.holds(counts).all() else {j}
    fitted = {j: c if j in longer else c._replace(dtype=pl.Time()) for j, c in clocks.items()}
    return fitted, sorted(wild)


def _weight_variable(kind: str, stream: IO[bytes], numeric: Mapping[int, str]) -> dict[int, str]:
    """Give the reason to set aside the column that SPSS weights by, if there is one."""
    if kind not in ("sav", "por"):
        return {}
    weight = sav_weight(stream, list(numeric.values())) if kind == "sav" else por_weight(stream)
    reason = f"the file's weight variable, which --weights {weight} applies"
    return {j: reason for j, name in numeric.items() if name == weight}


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
