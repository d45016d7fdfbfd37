"""What a data frame's own types and names say about its columns, before any is modelled."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mixtura._inputs import library_of
from mixtura._io.columns.identifiers import (
    WholeNumbers,
    why_no_categories,
    why_no_measurement,
)
from mixtura._io.requests import numbers_as, words_as
from mixtura._model.levels import as_number, holds_numbers, in_numbers, key_of, levels_among
from mixtura._model.variables import AUTO, LEVELLED, Variable
from mixtura._wording import named_columns


def declared(
    column: Any, name: str | None, asked: str, tally: Callable[[], Counter[Any]]
) -> Variable | str:
    """The column's variable, or why it is left out."""
    if _is_temporal(column):
        if asked == AUTO:
            return "dates or times"
        raise ValueError(f"Column {name!r} holds dates or times; turn them into numbers first.")
    if asked not in (AUTO, *LEVELLED):
        return numbers_as(asked, name, None)
    order, is_ordered = _declared_order(column)
    if not holds_numbers(column):
        counts = {value: n for value, n in tally().items() if key_of(value)}
        if not counts and asked == AUTO:
            return "empty"
        if any(isinstance(value, bool) or as_number(value) is None for value in counts):
            if asked == AUTO and (why := why_no_categories(name, counts, declared=bool(order))):
                return why
            return words_as(asked, name, levels_among(counts, order), is_ordered)
        if order and asked == AUTO:
            return Variable("ordinal" if is_ordered else "categorical", reason="the data says so")
    if asked != AUTO or name is None:
        return numbers_as(asked, name, None)
    x = in_numbers(column.to_frame(), [()], [name])[:, 0].astype(np.float64)
    if not len(x := x[~np.isnan(x)]):
        return "empty" if len(column) else Variable()
    whole = WholeNumbers().extended(x) if np.isfinite(x).all() else None
    why = whole and why_no_measurement(name, whole, is_padded=False)
    return why or numbers_as(asked, name, x)


def left_out_notes(found: Sequence[Variable | str], names: Sequence[str] | None) -> tuple[str, ...]:
    reasons = dict[str, list[int]]()
    for j, why in enumerate(found):
        if isinstance(why, str):
            reasons.setdefault(why, []).append(j)
    return tuple(f"Left out {named_columns(own, names)}: {why}." for why, own in reasons.items())


def _is_temporal(column: Any) -> bool:
    dtype = column.dtype
    return dtype.is_temporal() if library_of(column) == "polars" else dtype.kind in "mM"


def _declared_order(column: Any) -> tuple[list[Any], bool]:
    """The categories of a pandas Categorical or a Polars Enum, and whether they are ordered."""
    if library_of(column) == "polars":
        is_enum = str(column.dtype).startswith("Enum")
        return column.dtype.categories.to_list() if is_enum else [], False
    if str(column.dtype) == "category":
        return column.dtype.categories.tolist(), bool(column.dtype.ordered)
    return [], False
