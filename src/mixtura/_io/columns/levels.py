"""Columns of categories: words, true and false, declared ones, and codes with value labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from mixtura._io.columns.codes import is_code, labelled_as_no_answer
from mixtura._io.grid import Batch, Grid
from mixtura._io.options import Options
from mixtura._limits import MAX_LEVELS
from mixtura._schema.cells import tally
from mixtura._schema.column import Column, Scale
from mixtura._schema.order import in_order
from mixtura._schema.spelling import (
    MISSING,
    NO_ANSWERS,
    gaps_among,
    joined_note,
    key_of,
    numbers_among,
    spellings_of,
    text_of,
)
from mixtura._wording import folded, listed

Counts = Counter[Any]

_BLANK = "(blank)"  # The level of a box that is not ticked.


def count_words(grid: Grid, columns: Sequence[int], missing: Sequence[str]) -> dict[int, Counts]:
    """Count the rows of each value in these columns, with gaps under None."""

    def add(found: dict[int, Counts], grid: Grid, batch: Batch) -> dict[int, Counts]:
        for j, counts in found.items():
            if len(counts) <= MAX_LEVELS:  # So that free text takes no more memory than that.
                counts.update(tally(grid.in_words(batch.column(j), j, missing)))
        return found

    return grid.fold(add, {j: Counts() for j in columns}, columns) if columns else {}


def column_of_levels(
    grid: Grid, j: int, counts: Counts, options: Options
) -> tuple[Column, list[str]]:
    """Return the column that has these words, and notes on what was decided."""
    if grid.labels_of(j):
        return _of_value_labels(grid, j, counts, options), []
    name, dtype, given = grid.names[j], grid.types[j], {*map(folded, options.missing)}
    order = [*map(text_of, dtype.categories)] if isinstance(dtype, pl.Enum) else []
    spellings = spellings_of({v: n for v, n in counts.items() if folded(text_of(v)) not in given})
    if j in grid.ordered:  # Ranks that were declared to differ stay apart.
        spellings = {text: [text] for own in spellings.values() for text in own}
    gaps = gaps_among([own[0] for own in spellings.values()], has_nulls=not grid.by_hand)
    levels = sorted((own[0] for own in spellings.values() if own[0] not in gaps), key=key_of)
    numbers = [level for level in levels if len(numbers_among([level]))]
    answers = [level for level in levels if level not in numbers and folded(level) not in MISSING]
    if numbers and not answers and _are_numbers(numbers, order):
        scale: Scale = "ordinal" if j in grid.ordered else "nominal"
        return Column(name, scale=scale, reason="the data declares it as categories"), []
    codes = numbers if len(answers) > len(numbers) and all(map(is_code, numbers)) else []
    if len(answers) > 2 and in_order(answers):  # On a rating, "don't know" is no rank.
        codes += [level for level in levels if folded(level) in NO_ANSWERS]
    codes = [] if options.keep_codes else codes
    notes = joined_note(f"column {name!r}", spellings)
    if spelled := [repr(text) for text in gaps + codes]:
        remedy = "; --keep-codes keeps the codes" * bool(codes)
        notes.append(f"In column {name!r}, read {listed(spelled)} as a gap{remedy}.")
    levels = [level for level in levels if level not in codes]
    return _ranked(name, levels, order, j in grid.ordered, missing=tuple(codes)), notes


def as_box(column: Column) -> Column:
    """Return a column of one level as a box that is ticked with it, or blank."""
    (tick,) = column.levels
    levels = (False, True) if tick is True else (_BLANK, tick)
    codes = ("0", *column.codes) if column.codes else ()
    return Column(column.name, levels, codes, column.missing, is_box=True, scale="nominal")


def _are_numbers(texts: Sequence[str], order: Sequence[str]) -> bool:
    """Whether the levels lose nothing as numbers: they stay apart, and keep a declared order."""
    numbers = numbers_among([text for text in order if text in texts] or texts).tolist()
    return len(set(numbers)) == len(texts) and (not order or numbers == sorted(numbers))


def _of_value_labels(grid: Grid, j: int, counts: Counts, options: Options) -> Column:
    """Return the column of a file's labelled codes. Each code is a level, whatever its label."""
    labels, given = grid.labels_of(j), {*map(folded, options.missing)}
    gaps = {} if options.keep_codes else labelled_as_no_answer(labels)
    codes = {word: text_of(code) for code, word in sorted(labels.items(), key=_by_code)}
    present = {text_of(value) for value in counts} - {"", *gaps.values()}
    present = {word for word in present if folded(word) not in given}
    codes |= {word: word for word in present if word not in codes}
    order = sorted(codes, key=lambda word: _by_code((*numbers_among([codes[word]]), codes[word])))
    missing = (*map(text_of, gaps), *gaps.values())
    column = _ranked(grid.names[j], [*present], order, j in grid.ordered, missing=missing)
    own = tuple(codes[str(level)] for level in column.levels if not isinstance(level, bool))
    return replace(column, codes=own)


def _by_code(pair: tuple[Any, ...]) -> tuple[bool, Any]:
    return isinstance(pair[0], str), pair[0]


def _ranked(
    name: str, levels: list[str], order: Sequence[str], is_ordered: bool, missing: tuple[str, ...]
) -> Column:
    """Put the levels in their declared order, or else in that of their words."""
    if levels and {*map(folded, levels)} <= {"false", "true"} and not is_ordered:
        truths = tuple(sorted({folded(level) == "true" for level in levels}))
        return Column(
            name, truths, missing=missing, scale="nominal", reason="it holds true or false"
        )
    ranks = {text: rank for rank, text in enumerate(order)}
    declared = sorted(levels, key=lambda level: ranks.get(level, -1))
    # Left to themselves, pandas and Stata list categories by the alphabet, which ranks nothing.
    by_alphabet = declared in (sorted(levels), sorted(levels, key=folded))
    is_listed = bool(order) and (not by_alphabet or len(numbers_among(levels)) == len(levels))
    worded = in_order(levels) if len(levels) > 2 and not is_ordered else None
    scale: Scale = "listed" if is_listed else "nominal"
    reason = "it holds words"
    if is_ordered:
        scale, reason = "ordinal", "its categories are declared as ordered"
    elif worded and (not is_listed or declared in (worded, worded[::-1])):
        scale, reason = "ordinal", "its words have an order"
        declared = declared if is_listed else worded
    return Column(name, tuple(declared), missing=missing, scale=scale, reason=reason)
