"""The variables of a table: those that the user asks for, and the parts that model them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from mixtura._limits import MAX_LEVELS
from mixtura._parts.logarithm import Logged
from mixtura._parts.part import Part
from mixtura._parts.shared import Shared
from mixtura._schema.column import Column
from mixtura._schema.names import expand_keys
from mixtura._schema.schema import Schema
from mixtura._types import AUTO as AUTO
from mixtura._types import TYPES
from mixtura._types.variable import Variable as Variable
from mixtura._types.variable import type_named
from mixtura._wording import folded, listed

TAILS = (AUTO, "normal", "student")
STRUCTURES = (AUTO, "plain")
ASKED = "it was asked for"  # The reason for a type that the user named.
LEVELLED = tuple(name for name, entry in TYPES.items() if entry.takes_words)

Types: TypeAlias = str | Mapping[Any, str]  # One for all columns, or for some by name or place.


def checked_type(text: object) -> str:
    """Return the standard spelling of a type, such as "count" or "circular:24"."""
    return variable_named(text).request


def variable_named(text: object) -> Variable:
    name, _, argument = str(text).strip().lower().partition(":")
    return Variable() if (name, argument) == (AUTO, "") else type_named(name).asked(argument)


def logged_columns(variables: Sequence[Variable]) -> Logged:
    """Return the logarithm of each correlated column that is Gaussian in one."""
    return {j: own.logarithm for j, own in enumerate(variables) if own.logarithm and own.is_joint}


def alike_columns(variables: Sequence[Variable]) -> list[tuple[int, ...]]:
    """Return the columns that are independent given z, in the groups that share a part."""
    groups = dict[Hashable, list[int]]()
    for j, variable in enumerate(variables):
        if not variable.is_joint:
            groups.setdefault((variable.kind, variable.is_shared), []).append(j)
    return [*map(tuple, groups.values())]


def separate_parts(variables: Sequence[Variable]) -> tuple[Part[Any, Any], ...]:
    """Return the part of each of those groups."""

    def part_of(columns: tuple[int, ...]) -> Part[Any, Any]:
        alike = [variables[j] for j in columns]
        part = alike[0].part(columns, alike)
        return Shared(columns, part) if alike[0].is_shared else part

    return tuple(map(part_of, alike_columns(variables)))


def asked_variables(types: Types, schema: Schema) -> tuple[Variable, ...]:
    """Return each column's variable, as far as the user's types and the schema settle it."""
    asked = [variable_named(types if isinstance(types, str) else AUTO)] * len(schema)
    places = {folded(str(column.name)): j for j, column in enumerate(schema)}
    places |= {str(column.name): j for j, column in enumerate(schema)}
    given = {} if isinstance(types, str) else expand_keys(types, schema.names or ())
    for column, kind in given.items():
        is_place = isinstance(column, int | np.integer) and schema.names is not None
        j = column if is_place else places.get(str(column), places.get(folded(str(column))))
        if j is None or j not in range(len(schema)):
            raise ValueError(f"types has the column {column!r}, but that is none of those fitted.")
        asked[j] = variable_named(kind)
    return tuple(map(_for_column, asked, schema))


def _for_column(asked: Variable, column: Column) -> Variable:
    where, levels = f"Column {column.name!r}", column.levels
    if asked.type == AUTO:
        name = {"numbers": AUTO, "ordinal": "ordinal"}.get(column.scale, "categorical")
        return replace(variable_named(name), levels=levels, reason=column.reason)
    if levels and asked.type not in LEVELLED:
        raise ValueError(
            f"{where} holds words, so it cannot be {asked.type}; fit it as categorical."
        )
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"{where} has more than {MAX_LEVELS:,} levels, the limit; leave it out.")
    if asked.is_ordered and len(levels) > 2 and column.scale == "nominal":
        raise ValueError(
            f"{where} cannot be {asked.type}, since the order of {listed(map(repr, levels))} is "
            "not known. Number the answers, as in '1 low', declare them as an ordered category, "
            "mark any that is off the scale as missing, or fit the column as categorical."
        )
    return replace(asked, levels=levels, reason=ASKED)
