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
from mixtura._io.formats.metadata import first_data_set, weight_variable
from mixtura._io.formats.questionnaires import is_qualtrics, qualtrics_columns, ticked_columns
from mixtura._io.grid import NO_ROWS, Batch, Grid, Replay, ValueLabels, distinct_labels
from mixtura._io.spool import batch_rows
from mixtura._wording import named_columns

_BATCHES_PER_READING = 8  # Each reading of a compressed file passes over the rows before it.
# Where Python's name for an encoding differs from iconv's by more than its hyphens.
_ICONV_NAMES = {"utf-8-sig": "utf-8", "mac-roman": "macintosh", "mac-latin2": "mac-centraleurope"}

Reader = Callable[..., tuple[dict[str, list[Any]], Any]]


def labelled_grid(kind: str, path: Path | None, stream: IO[bytes], encoding: str | None) -> Grid:
    """Return the grid of a file of this `kind`, as pyreadstat names its readers."""
    encoding = encoding and _iconv_name(encoding)

    def read(**options: Any) -> Any:
        stream.seek(0)
        reader = getattr(pyreadstat, f"read_{kind}")
        options |= {} if kind == "por" else {"encoding": encoding}  # It holds its own alphabet.
        return reader(
            path or stream, output_format="dict", disable_datetime_conversion=True, **options
        )

    try:
        # Only then does SPSS's header list what it declares missing.
        header = read(metadataonly=True, **({"user_missing": True} if kind == "sav" else {}))[1]
        labels = header.variable_value_labels or _catalog_labels(kind, path, header, encoding)
        most_rows, notes = first_data_set(stream, header) if kind == "xport" else (sys.maxsize, [])
        replay = Replay(_batches(read, header, most_rows))
        telling = [distinct_labels(labels.get(name, {})) for name in header.column_names]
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
    is_survey = is_qualtrics(names) or is_qualtrics(wordings)
    return Grid(
        names,
        types,
        batches,
        lambda: notes,
        n_rows=n_rows,
        aside=_categories(header, by_place, unlabelled)
        | {j: "dates or times" for j in dated if j not in clocks}
        | ticked_columns(batches, texts, is_survey)
        | (qualtrics_columns(names, wordings) if is_survey else {})
        | weight_variable(kind, stream, numeric),
        value_labels=by_place,
        ordered=frozenset(j for j in by_place if header.variable_measure[names[j]] == "ordinal"),
    )


def _iconv_name(encoding: str) -> str:
    """Translate any of Python's names for an encoding into the one that pyreadstat needs."""
    name = codecs.lookup(encoding).name
    return _ICONV_NAMES.get(name, name).replace("_", "-").replace("iso8859", "iso-8859").upper()


def _batches(read: Reader, header: Any, most_rows: int) -> Iterator[Batch]:
    """Yield the rows in batches, with null for whatever the file declares missing."""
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
    """Whether the column is Stata's float32, whose 5.1 would be shown as 5.099999904632568."""
    first = next((value for value in values if value is not None), None)
    return header.readstat_variable_types[name] == "float" and isinstance(first, float)


def _scan(
    replay: Replay, labels: Sequence[ValueLabels]
) -> tuple[tuple[pl.DataType, ...], set[int], int]:
    """Return the columns' types, those that hold a value with no label, and the number of rows."""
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


def _categories(
    header: Any, labels: dict[int, ValueLabels], unlabelled: set[int]
) -> dict[int, str]:
    """Find the columns with a label on every value, unless they are items on a shared scale."""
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
    """Return the value labels that SAS keeps in a second file."""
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
