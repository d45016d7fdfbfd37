"""The types that a user asks for, and those that a column's words or its name imply."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mixtura._arrays import Floats
from mixtura._io.columns.categories import named_as_category
from mixtura._io.names import find_columns
from mixtura._limits import MAX_LEVELS
from mixtura._model.levels import Levels
from mixtura._model.variables import AUTO, LEVELLED, Variable, checked_type

Types: TypeAlias = str | Mapping[Any, str]

_ASKED = "it was asked for"
_MOST_CODES = (
    100  # Numbers under a name such as "region" may yet be measurements if there are more.
)


def asked_types(types: Types, names: Sequence[str] | None, n_columns: int) -> list[str]:
    """One for each column. A column may be given by its name or by its position."""
    if isinstance(types, str):
        return [checked_type(types)] * n_columns
    asked = [AUTO] * n_columns
    for column, name in types.items():
        if isinstance(column, int | np.integer) and 0 <= column < n_columns:
            asked[column] = checked_type(name)
        elif isinstance(column, str) and names:
            asked[find_columns([column], names)[0]] = checked_type(name)
        else:
            choices = "names, or " * bool(names) + f"positions from 0 to {n_columns - 1}"
            raise ValueError(f"types has the column {column!r}, but the data has only {choices}.")
    return asked


def numbers_as(asked: str, name: str | None, x: Floats | None) -> Variable:
    if asked != AUTO:
        return Variable(asked, reason=_ASKED)
    if name and x is not None and named_as_category(name):
        values = np.unique(x[~np.isnan(x)])
        if not (values % 1).any() and len(values) <= min(_MOST_CODES, len(x) / 2):
            return Variable("categorical", reason="its name says that its numbers are codes")
    return Variable()


def words_as(asked: str, name: str | None, levels: Levels, is_ordered: bool = False) -> Variable:
    where = f"Column {name!r}" if name else "A column"
    if asked not in (AUTO, *LEVELLED):
        raise ValueError(
            f"{where} holds words, such as {levels[0]!r}, so it cannot be {asked}; fit it as "
            "categorical or ordinal."
        )
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"{where} has more than {MAX_LEVELS:,} levels, the limit; leave it out.")
    if asked != AUTO:
        return Variable(asked, levels=levels, reason=_ASKED)
    if is_ordered:
        return Variable("ordinal", levels=levels, reason="its categories are declared as ordered")
    kind = "true or false" if isinstance(levels[0], bool) else "words"
    return Variable("categorical", levels=levels, reason=f"it holds {kind}")
