"""What every format is reduced to: named columns, and batches of rows that know their place."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

from mixtura import _progress
from mixtura._arrays import Flags, Integers
from mixtura._forks import refuse_fork
from mixtura._io.spool import Spool
from mixtura._schema.spelling import text_of

NO_ROWS = "The table has no rows of data."

State = TypeVar("State")
ValueLabels: TypeAlias = Mapping[Any, str]  # By code.


class Batch(NamedTuple):
    lines: Integers  # Where each row is in the file, from 1.
    cells: pl.DataFrame  # Named by position: Polars takes a name like '^a$' for a pattern.

    def column(self, position: int) -> pl.Series:
        return self.cells.get_column(str(position))


@dataclass(frozen=True, eq=False)
class Grid:
    names: tuple[str, ...]
    types: tuple[pl.DataType, ...]
    batches: Callable[[Sequence[int]], Iterator[Batch]]  # Of the columns at these positions.
    notes: Callable[[], Sequence[str]] = tuple  # Complete once all batches have been read.
    unit: str = "row"  # What `Batch.lines` counts.
    n_rows: int | None = None
    unnamed: frozenset[int] = frozenset()  # The columns whose names we made up.
    aside: Mapping[int, str] = field(default_factory=dict)  # No data, and why not.
    in_memory: bool = False  # A user's frame, whose notes need name no flags.
    remote_fold: Callable[..., Any] | None = None  # For batches that stay on a cluster.
    by_hand: bool = False  # Text and sheets, in which people add totals and number their classes.
    separator: str | None = None
    sheet: str | None = None
    stored: Flags | None = None  # By line and column: the cells that a sheet holds as numbers.
    value_labels: Mapping[int, ValueLabels] | None = None  # By column, if the format has any.
    ordered: frozenset[int] = frozenset()  # The columns whose categories are declared as ordered.

    def fold(
        self,
        step: Callable[[State, "Grid", Batch], State],
        state: State,
        columns: Sequence[int],
        until: Callable[[State], bool] = lambda _: False,
    ) -> State:
        """Pass a state through the batches of these columns in turn, wherever they are."""
        if self.remote_fold:
            return self.remote_fold(step, state, columns)
        done = 0
        for batch in self.batches(columns):
            state, done = step(state, self, batch), done + len(batch.lines)
            _progress.report("Checking rows", done, self.n_rows)
            if until(state):
                break
        if not done:
            raise ValueError(NO_ROWS)
        return state

    def labels_of(self, column: int) -> ValueLabels:
        """Return the value labels that tell the column's codes apart."""
        return distinct_labels((self.value_labels or {}).get(column, {}))

    @property
    def has_header(self) -> bool:
        return len(self.unnamed) < len(self.names)

    @property
    def point_is_usual(self) -> bool:
        """Whether 1.234 may be read with a decimal point, and no note, if nothing else tells."""
        return self.separator != ";"

    def stored_in(self, batch: Batch, columns: Sequence[int]) -> Flags | None:
        """Flag the cells that a sheet holds as numbers, one column after another."""
        if self.stored is None:
            return None
        return self.stored[batch.lines - 1][:, list(columns)].ravel("F")

    def in_words(self, cells: pl.Series, column: int, missing: Sequence[str] = ()) -> pl.Series:
        """Replace the column's codes by their value labels, and those in `missing` by null."""
        if not (labels := self.labels_of(column)):
            return cells
        codes = cells.drop_nulls().unique()
        pairs = zip(codes, as_text(codes), strict=True)
        words = [None if text in missing else labels.get(code, text) for code, text in pairs]
        return cells.replace_strict(codes, words, default=None, return_dtype=pl.String)

    def place(self, line: int, column: int) -> str:
        return f"{self.unit.capitalize()} {line:,}, column {self.names[column]!r}"


class Replay:
    """Parses batches once, and keeps them compressed for later passes."""

    def __init__(self, batches: Iterator[Batch]) -> None:
        self._unread = batches
        self._spool, self._ends = Spool(np.uint8), [0]

    def __call__(self, columns: Sequence[int]) -> Iterator[Batch]:
        refuse_fork()
        kept = self._spool.array()
        for start, end in zip(self._ends[:-1], self._ends[1:], strict=True):
            frame = pl.read_ipc(kept[start:end].tobytes(), columns=["line", *map(str, columns)])
            yield Batch(frame["line"].to_numpy(), frame[[str(j) for j in columns]])
        for lines, cells in self._unread:
            packed = io.BytesIO()
            cells.with_columns(line=lines).write_ipc(packed, compression="lz4")
            self._spool.append(np.frombuffer(packed.getvalue(), np.uint8))
            self._ends.append(len(self._spool))
            yield Batch(lines, cells[:, list(columns)])


def distinct_labels(given: ValueLabels) -> ValueLabels:
    """Return the value labels without blank ones. A repeated one gets its code."""
    labels = {code: text_of(label) for code, label in given.items()}
    uses = Counter(labels.values())
    return {
        code: label if uses[label] == 1 else f"{label} ({text_of(code)})"
        for code, label in labels.items()
        if label.strip(" ._") and (uses[label] == 1 or any(map(str.isalnum, label)))
    }


def as_text(codes: pl.Series) -> pl.Series:
    """Return codes as text, without the '.0' that SPSS and SAS give whole numbers."""
    text = codes.cast(pl.String)
    return text.str.strip_suffix(".0") if codes.dtype.is_float() else text
