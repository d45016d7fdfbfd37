"""Count what kinds of cells each column holds, over all of its rows, in constant memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from mixtura._arrays import Floats, Integers
from mixtura._io.columns.identifiers import WholeNumbers
from mixtura._io.grid import Batch, Grid
from mixtura._io.options import Options
from mixtura._limits import MAX_COLUMNS, check_size
from mixtura._schema.numerals import Kind, Readings, read_cells, unit_in, units_of, without_unit

_UNIT_OR_PADDING = r"^0[0-9]+$|[^-+0-9.,eE]"


class Example(NamedTuple):
    line: int
    text: str


@dataclass
class CellProfile:
    """The counts of one column's kinds of cells. For stored numbers, only `whole` is exact."""

    counts: Integers = field(default_factory=lambda: np.zeros(len(Kind), np.int64))
    first: dict[int, Example] = field(default_factory=dict)  # By kind.
    units: dict[str, Example] = field(default_factory=dict)
    n_with_unit: int = 0
    whole: WholeNumbers | None = field(default_factory=WholeNumbers)  # Until a fraction is seen.
    is_padded: bool = False
    unit: str = ""  # That was taken off its cells, such as 'mm'. `units` are signs, such as '€'.
    n_in_unit: int = 0

    @property
    def has_its_unit(self) -> bool:
        return self.n_in_unit >= self.n_numbers > 0

    @property
    def n_numbers(self) -> int:
        return int(self.counts[Kind.PLAIN :].sum())

    @property
    def n_words(self) -> int:
        return int(self.counts[Kind.WORD])

    @property
    def n_answers(self) -> int:
        """The number of words such as 'unknown' and 'none', which may stand among numbers."""
        return int(self.counts[[Kind.ANSWER, Kind.NONE]].sum())

    def earliest(self, *kinds: Kind) -> Example | None:
        return min((self.first[kind] for kind in kinds if kind in self.first), default=None)


def stacked_text(columns: Sequence[pl.Series], units: Sequence[str]) -> pl.Series:
    """Join the columns end to end as bare text, so that a wide table costs no more calls."""
    texts = map(without_unit, (column.cast(pl.String) for column in columns), units)
    return pl.concat(texts, rechunk=True).str.strip_chars()


def is_number_type(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def is_readable(dtype: pl.DataType) -> bool:
    return is_number_type(dtype) or dtype in (pl.String, pl.Categorical, pl.Enum)


def scan_with_units(
    grid: Grid, columns: Sequence[int], options: Options, units: Mapping[int, str] | None = None
) -> dict[int, CellProfile]:
    """Scan the columns without their units: these, or any that stands in all of their cells."""
    choosing = units is None and (options.columns is None or options.has_categories)
    choosing |= units is None and not grid.has_header
    profiles = scan(grid, columns, options.missing, units or {}, choosing)
    if units is not None:
        return profiles
    found = {
        j: unit
        for j, own in profiles.items()
        if own.n_words and not own.n_numbers and (unit := unit_in(own.first[Kind.WORD].text))
    }
    bare = scan(grid, [*found], options.missing, found)
    return profiles | {j: own for j, own in bare.items() if not own.n_words and own.has_its_unit}


def scan(
    grid: Grid,
    columns: Sequence[int],
    missing: Sequence[str],
    units: Mapping[int, str],
    choosing: bool = False,
) -> dict[int, CellProfile]:
    """Scan the columns. Typed numbers need a look only while we are `choosing` among them."""
    profiles = {j: CellProfile(unit=units.get(j, "")) for j in columns}
    texts = [j for j in columns if not is_number_type(grid.types[j])]
    typed = [j for j in columns if choosing and is_number_type(grid.types[j])]

    def is_known(found: dict[int, CellProfile]) -> bool:
        return not texts and all(found[j].whole is None for j in typed)

    if not texts and not typed:
        return profiles
    return grid.fold(partial(_add_batch, texts, typed, missing), profiles, texts + typed, is_known)


def _add_batch(
    texts: Sequence[int],
    typed: Sequence[int],
    missing: Sequence[str],
    profiles: dict[int, CellProfile],
    grid: Grid,
    batch: Batch,
) -> dict[int, CellProfile]:
    series, own = batch.cells.get_columns(), [profiles[j] for j in texts]
    if texts:
        cells = stacked_text(series[: len(texts)], [profile.unit for profile in own])
        readings = read_cells(cells, missing, grid.stored_in(batch, texts))
        _add_text(own, cells, readings, batch)
    for profile, column in zip(own, series, strict=False):
        if profile.unit:
            profile.n_in_unit += int(
                column.cast(pl.String).str.contains(profile.unit, literal=True).sum()
            )
    for j, column in zip(typed, series[len(texts) :], strict=True):
        if profiles[j].whole is not None:
            _add_values(profiles[j], column.cast(pl.Float64).to_numpy())
    _refuse_too_many(profiles)
    return profiles


def _refuse_too_many(profiles: dict[int, CellProfile]) -> None:
    """Refuse too many columns at once, unless leaving out a few identifiers might yet do."""
    n_numeric = sum(profile.n_numbers > profile.n_words for profile in profiles.values())
    if n_numeric > MAX_COLUMNS + 16:
        check_size(1, n_numeric)


def _add_values(profile: CellProfile, values: Floats) -> None:
    values = values[~np.isnan(values)]
    profile.counts[Kind.PLAIN] += len(values)
    profile.whole = profile.whole and profile.whole.extended(values)


def _add_text(
    profiles: Sequence[CellProfile], cells: pl.Series, readings: Readings, batch: Batch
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

    decorated = cells.str.contains(_UNIT_OR_PADDING).fill_null(False).to_numpy()
    if len(indices := np.flatnonzero(decorated & (readings.kinds >= Kind.PLAIN))):
        found = cells.gather(indices)
        is_padded = found.str.contains("^0[0-9]+$")
        marks = pl.DataFrame({"index": indices, "unit": units_of(found), "padded": is_padded})
        groups = marks.group_by("unit", "padded", column=pl.col("index") // n, maintain_order=True)
        for unit, padded, j, index, count in groups.agg(pl.col("index").min(), pl.len()).rows():
            profiles[j].is_padded |= padded
            if unit:
                profiles[j].units.setdefault(unit, example(index))
                profiles[j].n_with_unit += count
