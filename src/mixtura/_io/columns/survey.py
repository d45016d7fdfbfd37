"""What each column holds, from all of its rows, in constant memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from mixtura import _progress
from mixtura._arrays import Floats, Integers
from mixtura._io.columns.identifiers import WholeNumbers
from mixtura._io.grid import NO_ROWS, Batch, Grid
from mixtura._io.numerals import Kind, Readings, read_cells, units_of
from mixtura._limits import MAX_COLUMNS, check_size

_UNIT_OR_PADDING = r"^0[0-9]+$|[^-+0-9.,eE]"


class Example(NamedTuple):
    line: int
    text: str


@dataclass
class Profile:
    """Of one column. For a typed column, only `whole` is exact."""

    counts: Integers = field(default_factory=lambda: np.zeros(len(Kind), np.int64))
    first: dict[int, Example] = field(default_factory=dict)  # By kind.
    units: dict[str, Example] = field(default_factory=dict)
    n_with_unit: int = 0
    whole: WholeNumbers | None = field(default_factory=WholeNumbers)  # Until a fraction is seen.
    is_padded: bool = False

    @property
    def n_numbers(self) -> int:
        return int(self.counts[Kind.PLAIN :].sum())

    @property
    def n_words(self) -> int:
        return int(self.counts[Kind.WORD])

    def earliest(self, *kinds: Kind) -> Example | None:
        return min((self.first[kind] for kind in kinds if kind in self.first), default=None)


def stacked_text(columns: Sequence[pl.Series]) -> pl.Series:
    """One column after another, so that a wide table costs no more calls than a narrow one."""
    return pl.concat([column.cast(pl.String) for column in columns], rechunk=True).str.strip_chars()


def is_number_type(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def survey(
    grid: Grid, columns: Sequence[int], missing: Sequence[str], *, choosing: bool
) -> dict[int, Profile]:
    """Unless we are `choosing` among the columns, typed numbers need no look."""
    profiles = {j: Profile() for j in columns}
    texts = [j for j in columns if not is_number_type(grid.types[j])]
    typed = [j for j in columns if choosing and is_number_type(grid.types[j])]
    done = 0
    for batch in grid.batches([*texts, *typed]) if texts or typed else ():
        series = batch.cells.get_columns()
        if texts:
            cells = stacked_text(series[: len(texts)])
            readings = read_cells(cells, missing, grid.stored_in(batch, texts))
            _add_text([profiles[j] for j in texts], cells, readings, batch)
        for j, column in zip(typed, series[len(texts) :], strict=True):
            if profiles[j].whole is not None:
                _add_values(profiles[j], column.cast(pl.Float64).to_numpy())
        if not done:
            _refuse_too_many(profiles)
        done += len(batch.lines)
        _progress.report("Checking rows", done, grid.n_rows)
        if not texts and all(profiles[j].whole is None for j in typed):
            break
    if (texts or typed) and not done:
        raise ValueError(NO_ROWS)
    return profiles


def _refuse_too_many(profiles: dict[int, Profile]) -> None:
    """At once, unless leaving out a few identifiers might yet bring them within the limit."""
    n_numeric = sum(profile.n_numbers > profile.n_words for profile in profiles.values())
    if n_numeric > MAX_COLUMNS + 16:
        check_size(1, n_numeric)


def _add_values(profile: Profile, values: Floats) -> None:
    values = values[~np.isnan(values)]
    profile.counts[Kind.PLAIN] += len(values)
    profile.whole = profile.whole and profile.whole.extended(values)


def _add_text(
    profiles: Sequence[Profile], cells: pl.Series, readings: Readings, batch: Batch
) -> None:
    n = len(batch.lines)

    def example(index: int) -> Example:
        return Example(int(batch.lines[index % n]), cells[index] or "")

    for j, profile in enumerate(profiles):
        own = slice(j * n, (j + 1) * n)
        kinds, point, comma = readings.kinds[own], readings.point[own], readings.comma[own]
        counts = np.bincount(kinds, minlength=len(Kind))
        for kind in np.flatnonzero((counts > 0) & (profile.counts == 0)).tolist():
            profile.first[kind] = example(j * n + int(np.argmax(kinds == kind)))
        profile.counts += counts
        if profile.whole is not None:
            values = np.where(np.isnan(point), comma, point)[kinds >= Kind.PLAIN]
            profile.whole = profile.whole.extended(values)

    dressed = cells.str.contains(_UNIT_OR_PADDING).fill_null(False).to_numpy()
    if len(indices := np.flatnonzero(dressed & (readings.kinds >= Kind.PLAIN))):
        found = cells.gather(indices)
        is_padded = found.str.contains("^0[0-9]+$")
        marks = pl.DataFrame({"index": indices, "unit": units_of(found), "padded": is_padded})
        groups = marks.group_by("unit", "padded", column=pl.col("index") // n, maintain_order=True)
        for unit, padded, j, index, count in groups.agg(pl.col("index").min(), pl.len()).rows():
            profiles[j].is_padded |= padded
            if unit:
                profiles[j].units.setdefault(unit, example(index))
                profiles[j].n_with_unit += count
