"""Why a column holds no measurements, and the notes that say so. They quote no cell of it."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from mixtura._io.columns.identifiers import (
    is_doubtful,
    named_as_date,
    named_as_identifier,
    why_no_measurement,
)
from mixtura._io.columns.scan import CellProfile, is_number_type, is_readable
from mixtura._io.grid import Grid
from mixtura._schema.numerals import Kind
from mixtura._wording import listed, named_columns

WORDS = ("text", "mostly text", "categories", "true or false")  # These may yet be categories.
_DATE_OR_TIME = (
    r"^\d{1,4}[-/.] ?(\d\d?|\pL{3})[-/.] ?\d{1,4}|^\d\d?:\d\d|^\d{4}-\d\d$"
    r"|^(\d\d?\.? \pL{3,10}\.?|\pL{3,10}\.? \d\d?,?) (19|20)\d\d\b|^\d{4}[년年]"
)
# The columns that we add to the user's in assignments.csv.
_RESULTS = (
    r"^(mixtura_)*(component|cluster(_name)?|p_(cluster_)?\d+|p_noise|uncertainty|log_density"
    r"|p_value)$"
)


def why_left_out(grid: Grid, j: int, profile: CellProfile | None) -> str | None:
    """Return why the column is no measurement, or None if it is one."""
    if not grid.by_hand and not grid.has_header and grid.types[j].is_numeric():
        return None  # A bare array is all data.
    return _why_by_type(grid, j) or (_why_by_content(grid, j, profile) if profile else None)


def require_readable(grid: Grid, columns: Sequence[int]) -> None:
    for j in columns:
        if not is_readable(grid.types[j]):
            raise ValueError(
                f"Column {grid.names[j]!r} holds {_why_by_type(grid, j)}, not numbers; "
                "turn it into numbers, or leave it out."
            )


def _why_by_type(grid: Grid, j: int) -> str | None:
    dtype = grid.types[j]
    if j in grid.aside:
        return grid.aside[j]
    if dtype.is_numeric() or dtype == pl.String:
        return None
    if dtype.is_temporal():
        return "dates or times"
    if dtype in (pl.Categorical, pl.Enum):
        return "categories"
    if dtype == pl.Boolean:
        return "true or false" if grid.has_header or grid.in_memory else None
    return "empty" if dtype == pl.Null else f"values of the type {dtype.base_type()}"


def _why_by_content(grid: Grid, j: int, profile: CellProfile) -> str | None:
    name, word = grid.names[j], profile.earliest(Kind.WORD)
    if _is_our_result(grid, j):
        return "the results of an earlier fit"
    if not profile.n_numbers and word is None:
        return "text" if profile.n_answers else "empty"
    if word and profile.n_words + profile.n_answers >= profile.n_numbers:
        if pl.Series([word.text]).str.contains(_DATE_OR_TIME).item():
            return "dates or times"
        return "mostly text" if profile.n_numbers else "text"
    if j in grid.unnamed and grid.has_header and profile.counts[Kind.EMPTY] > profile.n_numbers:
        return "no name, and mostly empty"
    if named_as_date(name):
        return "dates or times, by its name"
    if word and named_as_identifier(name):
        return "an identifier, by its name"
    if profile.whole is None or profile.units:
        return None
    is_row_name = j == 0 and j in grid.unnamed and grid.has_header
    return why_no_measurement(None if is_row_name else name, profile.whole, profile.is_padded)


def _is_our_result(grid: Grid, j: int) -> bool:
    """Whether the table is an assignments.csv, and the column one of those that we added."""
    if not re.match(_RESULTS, grid.names[j]):
        return False
    ours = [name.replace("mixtura_", "") for name in grid.names[j:]]
    if ours[0] in ours[1:] or {"p_0", "uncertainty", "log_density"} - {*ours, *grid.names}:
        return False
    return all(re.match(_RESULTS, name) or name == "class" for name in ours)


def left_out_notes(
    grid: Grid, reasons: Mapping[int, str | None], profiles: Mapping[int, CellProfile]
) -> list[str]:
    """Return a note for each reason, and one on the columns that were kept in doubt."""
    groups, doubtful = dict[str, list[int]](), []
    for j, reason in reasons.items():
        if reason is None:
            whole = profiles[j].whole if j in profiles else None
            doubtful += [j] if whole and grid.has_header and is_doubtful(whole) else []
        elif reason != "empty" or j not in grid.unnamed or grid.in_memory:  # Else it is a margin.
            groups.setdefault(reason, []).append(j)
    notes = []
    for reason, columns in groups.items():
        shown = (j if grid.in_memory and j in grid.unnamed else grid.names[j] for j in columns)
        names, j = listed(map(repr, shown), most=len(columns)), columns[0]
        remedy = "" if grid.in_memory else _remedy(grid, j, profiles.get(j), reason)
        notes.append(f"Left out column{'s' * (len(columns) > 1)} {names}: {reason}{remedy}.")
    if doubtful:
        notes.append(
            f"Kept {named_columns(doubtful, grid.names)}, whose whole numbers all differ as "
            "identifiers do; --exclude leaves a column out."
        )
    return notes


def _remedy(grid: Grid, j: int, profile: CellProfile | None, reason: str) -> str:
    if "--" in reason:
        return ""
    if reason == "mostly text":
        assert profile is not None
        word = profile.first[Kind.WORD]
        return f", as in {grid.unit} {word.line:,}; --missing marks words as gaps"
    is_number = profile.n_numbers > profile.n_words if profile else j in grid.aside
    if is_number or (is_number_type(grid.types[j]) and grid.types[j] != pl.Null):
        return "; --columns chooses what is fitted"
    if reason in ("text", "categories"):
        return "; --types auto fits categories, and --labels takes known classes"
    return ""
