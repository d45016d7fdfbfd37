"""Which columns are fitted, and why the others are not."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from mixtura._io.columns.identifiers import (
    is_doubtful,
    named_as_date,
    named_as_identifier,
    why_no_categories,
    why_no_measurement,
)
from mixtura._io.columns.survey import Profile, is_number_type, survey
from mixtura._io.columns.words import is_labelled, levels_in, tallies
from mixtura._io.grid import Grid, quoted
from mixtura._io.names import find_columns
from mixtura._io.numerals import Kind
from mixtura._io.options import Options
from mixtura._limits import check_size
from mixtura._model.levels import Levels
from mixtura._wording import counted, folded, listed, named_columns

_WORDS = ("text", "mostly text", "categories", "true or false")  # Of the reasons to leave out.
_DATE_OR_TIME = (
    r"^\d{1,4}[-/.] ?(\d\d?|\pL{3})[-/.] ?\d{1,4}|^\d\d?:\d\d|^\d{4}-\d\d$"
    r"|^(\d\d?\.? \pL{3,10}\.?|\pL{3,10}\.? \d\d?,?) (19|20)\d\d\b|^\d{4}[년年]"
)
_WITH_UNIT = r"^[-+−]?\d[\d.,]* ?[\pL/°²³]{1,5}$"


class Choice(NamedTuple):
    columns: tuple[int, ...]
    names: tuple[str, ...]
    weights: int | None
    labels: int | None
    profiles: Mapping[int, Profile]  # Of the columns and the weights, at least.
    notes: tuple[str, ...]
    declined: tuple[str, ...]  # Left out on request, which needs no note.
    levels: Mapping[int, Levels]  # Of the columns that hold categories.


def choose(grid: Grid, options: Options) -> Choice:
    weights, labels = (
        None if name is None else find_columns([name], grid.names)[0]
        for name in (options.weights, options.labels)
    )
    if weights is not None and weights == labels:
        raise ValueError("--weights and --labels name the same column; give each its own.")
    taken = {weights, labels, *find_columns(options.exclude, grid.names)}
    roles = [] if weights is None else [weights]
    _require_readable(grid, roles)

    wanted, notes, reasons = options.columns, list[str](), dict[int, str | None]()
    if wanted is not None and (grid.has_header or _any_present(wanted, grid)):
        columns, names = _named(grid, wanted, taken, (weights, labels))
        profiles = survey(grid, [*columns, *roles], options.missing, choosing=options.categories)
        words = {
            j: _why_by_type(grid, j) or _why_by_content(grid, j, profiles[j])
            for j in columns
            if options.categories
        }
        levels, notes = _categories(grid, options, dict.fromkeys(columns) | words, chosen=True)
    else:
        free = [j for j in range(len(grid.names)) if j not in taken]
        readable = [j for j in free if _why_by_type(grid, j) is None]
        profiles = survey(grid, [*readable, *roles], options.missing, choosing=True)
        reasons = {j: _why_by_type(grid, j) or _why_by_content(grid, j, profiles[j]) for j in free}
        if wanted is not None and len(wanted) == len(readable):
            reasons |= dict.fromkeys(readable)
        levels, notes = _categories(grid, options, reasons, chosen=False)
        columns = [j for j in free if reasons[j] is None]
        names, notes = [grid.names[j] for j in columns], _notes(grid, reasons, profiles) + notes
        if wanted is not None:
            if len(wanted) != len(columns):
                raise ValueError(
                    f"The data has no header, and {counted(len(columns), 'numeric column')} to "
                    f"stand for {listed(map(repr, wanted), most=12)}; give it a header."
                )
            names = list(wanted)
            notes.append(f"Took the columns, in order, for {listed(map(repr, wanted), most=12)}.")
    if not columns:
        raise ValueError(_nothing_to_fit(grid, notes))
    check_size(1, len(columns))
    accounted_for = {*columns, *reasons, weights, labels}
    declined = tuple(name for j, name in enumerate(grid.names) if j not in accounted_for)
    return Choice(
        tuple(columns), tuple(names), weights, labels, profiles, tuple(notes), declined, levels
    )


def _categories(
    grid: Grid, options: Options, reasons: dict[int, str | None], chosen: bool
) -> tuple[dict[int, Levels], list[str]]:
    """The columns of categories among these, and notes. It updates why each is left out."""
    as_words, as_numbers = (
        [j for j in find_columns(names, grid.names) if j in reasons]
        for names in (options.as_words, options.as_numbers)
    )
    _require_readable(grid, [*as_words, *as_numbers])
    reasons |= dict.fromkeys(as_numbers)
    wordy = [j for j, why in reasons.items() if why and why.startswith(_WORDS)]
    labelled = [j for j in grid.value_labels or () if reasons.get(j, "") is None]
    optional = [
        j for j in wordy + labelled if options.categories and j not in as_words + as_numbers
    ]
    levels, notes = {}, list[str]()
    for j, counts in tallies(grid, as_words + optional, options.missing).items():
        own, remarks = levels_in(grid, j, counts, options.missing)
        if j in optional and j in labelled and not is_labelled(grid, j, counts):
            continue
        reasons[j] = None if chosen or j in as_words else why_no_categories(grid.names[j], counts)
        if reasons[j] is None and own:
            levels[j], notes = own, notes + remarks
    return levels, notes


def _any_present(wanted: Sequence[str], grid: Grid) -> bool:
    return not set(map(folded, wanted)).isdisjoint(grid.names)


def _named(
    grid: Grid, wanted: Sequence[str], taken: set[int | None], roles: Sequence[int | None]
) -> tuple[list[int], list[str]]:
    """The names stay as they were asked for, since a model knows its columns by them."""
    check_size(1, len(wanted))
    chosen = dict[int, str]()
    for j, name in zip(find_columns(wanted, grid.names), wanted, strict=True):
        if j in chosen:
            raise ValueError(f"--columns names {grid.names[j]!r} twice.")
        if j in roles:
            raise ValueError(f"Column {name!r} cannot be both fitted and the weights or labels.")
        if j not in taken:
            chosen[j] = name
    _require_readable(grid, list(chosen))
    return list(chosen), list(chosen.values())


def _require_readable(grid: Grid, columns: Sequence[int]) -> None:
    for j in columns:
        dtype = grid.types[j]
        if not is_number_type(dtype) and dtype not in (pl.String, pl.Categorical, pl.Enum):
            raise ValueError(
                f"Column {grid.names[j]!r} holds {_why_by_type(grid, j)}, not numbers."
            )


def _is_bare_array(grid: Grid, j: int) -> bool:
    """One is all data, as it is in memory."""
    return not grid.by_hand and not grid.has_header and is_number_type(grid.types[j])


def _why_by_type(grid: Grid, j: int) -> str | None:
    dtype = grid.types[j]
    if j in grid.aside:
        return grid.aside[j]
    if dtype.is_numeric() or dtype == pl.String or _is_bare_array(grid, j):
        return None
    if dtype.is_temporal():
        return "dates or times"
    if dtype in (pl.Categorical, pl.Enum):
        return "categories"
    others = {"Boolean": "true or false", "Null": "empty"}
    return others.get(str(dtype), f"values of the type {dtype.base_type()}")


def _why_by_content(grid: Grid, j: int, profile: Profile) -> str | None:
    if _is_bare_array(grid, j):
        return None
    word = profile.earliest(Kind.WORD)
    if not profile.n_numbers and word is None:
        return "empty"
    if word and profile.n_words >= profile.n_numbers:
        if pl.Series([word.text]).str.contains(_DATE_OR_TIME).item():
            return "dates or times"
        if profile.n_numbers:
            return f"mostly text, such as {quoted(word.text)} in {grid.unit} {word.line:,}"
        if pl.Series([word.text]).str.contains(_WITH_UNIT).item():
            return f"text such as {quoted(word.text)}"
        return "text"
    if j in grid.unnamed and grid.has_header and profile.counts[Kind.EMPTY] > profile.n_numbers:
        return "no name, and mostly empty"
    if named_as_date(grid.names[j]):
        return "dates or times, by its name"
    if word and named_as_identifier(grid.names[j]):
        return "an identifier, by its name"
    if profile.whole is None or profile.units:
        return None
    name = None if j == 0 and j in grid.unnamed and grid.has_header else grid.names[j]
    return why_no_measurement(name, profile.whole, profile.is_padded)


def _notes(
    grid: Grid, reasons: Mapping[int, str | None], profiles: Mapping[int, Profile]
) -> list[str]:
    groups, doubtful = dict[str, list[int]](), []
    for j, reason in reasons.items():
        if reason is None:
            whole = profiles[j].whole if j in profiles else None  # True and false have none.
            doubtful += [j] if whole and grid.has_header and is_doubtful(whole) else []
        elif reason != "empty" or j not in grid.unnamed:  # Neither name nor cells: a margin.
            groups.setdefault(reason, []).append(j)
    notes = []
    for reason, columns in groups.items():
        names = listed((repr(grid.names[j]) for j in columns), most=len(columns))
        j, plural = columns[0], "s" * (len(columns) > 1)
        is_number = (
            profiles[j].n_numbers > profiles[j].n_words if j in profiles else j in grid.aside
        )
        remedy = ""
        if is_number or grid.types[j] == pl.Boolean or grid.types[j].is_numeric():
            remedy = "; --columns chooses what is fitted"
        elif reason.startswith("mostly"):
            remedy = "; --missing marks words as gaps"
        elif reason.startswith("text such"):
            remedy = "; remove the unit from the cells to fit them as numbers"
        elif reason in ("text", "categories"):
            remedy = "; --types auto fits categories, and --labels takes known classes"
        notes.append(f"Left out column{plural} {names}: {reason}{remedy}.")
    if doubtful:
        notes.append(
            f"Kept {named_columns(doubtful, grid.names)}, whose whole numbers all differ as "
            "identifiers do; --exclude leaves a column out."
        )
    return notes


def _nothing_to_fit(grid: Grid, notes: Sequence[str]) -> str:
    reasons = [note.partition(";")[0].rstrip(".") for note in notes]
    why = f" ({'; '.join(r[0].lower() + r[1:] for r in reasons[:4])})" if reasons else ""
    flags = "--separator, --header-row, --exclude and --columns" if grid.by_hand else "--columns"
    return f"There is no column of numbers to fit{why}; check {flags}."
