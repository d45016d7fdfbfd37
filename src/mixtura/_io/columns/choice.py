"""Which columns of a table are fitted, what each of them holds, and why the others are left out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mixtura._io.columns.codes import labelled_as_no_answer
from mixtura._io.columns.identifiers import why_no_categories
from mixtura._io.columns.levels import Counts, column_of_levels, count_words
from mixtura._io.columns.marks import columns_of_zeros, notes_on_words, settle_marks
from mixtura._io.columns.reasons import WORDS, left_out_notes, require_readable, why_left_out
from mixtura._io.columns.scan import CellProfile, is_readable, scan_with_units
from mixtura._io.grid import Grid
from mixtura._io.options import Options
from mixtura._limits import check_size
from mixtura._model.variables import AUTO, LEVELLED
from mixtura._schema.column import Column
from mixtura._schema.names import expand_ranges, find_columns, present_columns
from mixtura._schema.order import in_order
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import text_of
from mixtura._wording import counted, folded, listed, named_columns

_MOST_MIXED_LEVELS = 12  # Numbers and words, such as 1, 2, 3 and '4 or more'.


class Choice(NamedTuple):
    schema: Schema
    positions: tuple[int, ...]  # Of its columns, in the grid.
    weights: int | None
    labels: int | None
    marks: Mapping[int, str]  # This table's decimal marks, for its numbers and its weights.
    decimal: str | None  # The mark for the next table to inherit.
    notes: tuple[str, ...]
    declined: tuple[str, ...]  # Left out on request, which needs no note.


def choose(grid: Grid, options: Options) -> Choice:
    """Look at all rows, and settle the columns to fit. With `options.schema`, find its columns."""
    weights, labels = (
        None if name is None else find_columns([name], grid.names)[0]
        for name in (options.weights, options.labels)
    )
    if weights is not None and weights == labels:
        raise ValueError("--weights and --labels name the same column; give each its own.")
    taken = {weights, labels, *find_columns(expand_ranges(options.exclude, grid.names), grid.names)}
    roles, wanted = [] if weights is None else [weights], _wanted(grid, options, taken)
    has_names = grid.has_header or any(folded(name) in grid.names for name in wanted or ())
    if by_name := wanted is not None and has_names:
        names = _find_wanted(grid, wanted or (), taken, (weights, labels))
    else:
        names = {j: name for j, name in enumerate(grid.names) if j not in taken}
    require_readable(grid, [*roles, *(names if by_name else ())])

    readable = [j for j in names if is_readable(grid.types[j]) and (by_name or j not in grid.aside)]
    in_order_given = wanted is not None and not by_name and len(wanted) == len(readable)
    if options.schema and (by_name or in_order_given):
        fitted = {column.name: column for column in options.schema}
        given = names.values() if by_name else wanted or ()
        columns = {j: fitted[name] for j, name in zip(readable, given, strict=True)}
        units = {j: own.unit for j, own in columns.items() if not own.levels}
        profiles, notes = scan_with_units(grid, [*units, *roles], options, units), list[str]()
    else:
        profiles = scan_with_units(grid, [*readable, *roles], options)
        asked = set(readable) if by_name or in_order_given else set()
        columns, notes = _describe_columns(grid, [*names], profiles, asked, options)
    if not columns:
        raise ValueError(_nothing_to_fit(grid, notes))
    check_size(1, len(columns))
    if wanted is not None and not by_name:
        names, note = _name_in_order(columns, wanted)
        notes.append(note)

    numbers = [j for j, own in columns.items() if not own.levels]
    profiles = {j: profiles[j] for j in numbers + roles}
    marks, decimal, remarks = settle_marks(grid, profiles, options)
    if not options.schema:
        zeros = columns_of_zeros({j: profiles[j] for j in numbers})
        columns |= {
            j: replace(columns[j], decimal=marks[j], none_is_zero=j in zeros) for j in numbers
        }
    remarks += notes_on_words(grid, profiles, [j for j in numbers if columns[j].none_is_zero])
    schema = Schema(
        tuple(replace(own, name=names[j]) for j, own in columns.items()), options.missing
    )
    accounted_for = {*(columns if by_name else range(len(grid.names))), weights, labels}
    declined = (j for j in range(len(grid.names)) if j not in accounted_for or j in taken)
    return Choice(
        schema,
        tuple(columns),
        weights,
        labels,
        marks,
        decimal,
        (*notes, *remarks),
        tuple(grid.names[j] for j in declined if j not in (weights, labels)),
    )


def _wanted(grid: Grid, options: Options, taken: set[int | None]) -> Sequence[str] | None:
    """Return the names that the user asks for, or those of a model's columns that the grid has."""
    if options.columns is None:
        return None
    if not options.schema:
        return expand_ranges(options.columns, grid.names)
    # Without a header, nothing shows which column is absent.
    return (
        present_columns(options.columns, grid.names, taken) if grid.has_header else options.columns
    )


def _describe_columns(
    grid: Grid,
    candidates: Sequence[int],
    profiles: Mapping[int, CellProfile],
    asked: set[int],
    options: Options,
) -> tuple[dict[int, Column], list[str]]:
    """Return the columns that are kept, and notes. One that is `asked` for or typed is kept."""
    types = {j: own for j, own in options.types_by_position(grid.names).items() if j in candidates}
    require_readable(grid, [*types])
    profiles = {**profiles, **scan_with_units(grid, [*types.keys() - profiles.keys()], options)}
    reasons = {j: why_left_out(grid, j, profiles.get(j)) for j in candidates}
    asked = asked | types.keys()

    def may_have_levels(j: int) -> bool:
        if types.get(j, AUTO) != AUTO:
            return types[j] in LEVELLED and (
                bool(grid.labels_of(j)) or not grid.types[j].is_numeric()
            )
        is_wordy = j in profiles and profiles[j].n_words > 0 and (j in asked or not reasons[j])
        is_labelled = bool(grid.labels_of(j)) and (j in asked or not reasons[j])
        return options.has_categories and (is_wordy or is_labelled or reasons[j] in WORDS)

    counts = count_words(grid, [*filter(may_have_levels, candidates)], options.missing)
    columns, notes = dict[int, Column](), list[str]()
    for j in candidates:
        is_levelled = types.get(j, options.types) in LEVELLED
        if j in counts and (is_levelled or _are_levels(grid, j, counts[j], reasons[j])):
            reasons[j] = None if j in asked else why_no_categories(grid.names[j], counts[j])
            if not reasons[j]:
                columns[j], remarks = column_of_levels(grid, j, counts[j], options)
                notes += remarks
        elif j in asked or not reasons[j]:
            gaps = {} if options.keep_codes else labelled_as_no_answer(grid.labels_of(j))
            codes, reasons[j] = tuple(map(text_of, gaps)), None
            columns[j] = Column(grid.names[j], missing=codes, unit=profiles[j].unit)
    if labelled := [j for j, own in columns.items() if own.missing and grid.labels_of(j)]:
        notes.append(
            f"In {named_columns(labelled, grid.names)}, the codes that are labelled as no answer "
            "are gaps; --keep-codes keeps them."
        )
    unasked = {j: why for j, why in reasons.items() if j not in asked}
    return columns, left_out_notes(grid, unasked, profiles) + notes


def _are_levels(grid: Grid, j: int, counts: Counts, reason: str | None) -> bool:
    """Whether it holds categories, and no scale with labelled ends or numbers with a stray word."""
    texts = {text_of(value) for value in counts} - {""}
    if labels := grid.labels_of(j):
        answers = texts - {*labelled_as_no_answer(labels).values()}
        return answers <= {*labels.values()} or not grid.types[j].is_numeric()
    return reason in WORDS or (len(texts) <= _MOST_MIXED_LEVELS and in_order([*texts]) is not None)


def _find_wanted(
    grid: Grid, wanted: Sequence[str], taken: set[int | None], roles: Sequence[int | None]
) -> dict[int, str]:
    """Return the wanted columns by position, under the names by which a model knows them."""
    check_size(1, len(wanted))
    chosen = dict[int, str]()
    for j, name in zip(find_columns(wanted, grid.names), wanted, strict=True):
        if j in chosen:
            raise ValueError(f"--columns names {grid.names[j]!r} twice.")
        if j in roles:
            raise ValueError(f"Column {name!r} cannot be both fitted and the weights or labels.")
        if j not in taken:
            chosen[j] = name
    return chosen


def _name_in_order(
    columns: Mapping[int, Column], wanted: Sequence[str]
) -> tuple[dict[int, str], str]:
    """Give the wanted names to the columns of a table that has no header."""
    names = listed(map(repr, wanted), most=12)
    if len(wanted) != len(columns):
        raise ValueError(
            f"The data has no header, and {counted(len(columns), 'numeric column')} to "
            f"stand for {names}; give it a header."
        )
    return dict(zip(columns, wanted, strict=True)), f"Took the columns, in order, for {names}."


def _nothing_to_fit(grid: Grid, notes: Sequence[str]) -> str:
    reasons = [note.partition(";")[0].rstrip(".") for note in notes]
    why = f" ({'; '.join(r[0].lower() + r[1:] for r in reasons[:4])})" if reasons else ""
    if grid.in_memory:
        return f"The data has no columns to fit{why}."
    flags = "--separator, --header-row, --exclude and --columns" if grid.by_hand else "--columns"
    return f"There is no column of numbers to fit{why}; check {flags}."
