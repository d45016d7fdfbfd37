"""A column's type, the values that it can hold, and the part that models it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._limits import MAX_LEVELS
from mixtura._parts.part import Part
from mixtura._schema.column import Column
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import Level
from mixtura._wording import folded, listed

AUTO = "auto"
# Each type has one distribution, or two that the criterion chooses between.
DISTRIBUTIONS = {
    "gaussian": ("normal",),
    "lognormal": ("lognormal",),
    "hurdle": ("lognormal", "gamma"),
    "censored": ("normal", "lognormal"),
    "ordinal": ("levels",),
    "categorical": ("levels", "common levels"),
    "count": ("Poisson", "negative binomial"),
}
TYPES = tuple(DISTRIBUTIONS)
TAILS = (AUTO, "normal", "student")
LEVELLED = ("ordinal", "categorical")

_NEEDS = {
    "lognormal": "numbers above 0",
    "hurdle": "numbers from 0 up",
    "count": "whole numbers from 0 up",
}

Types: TypeAlias = str | Mapping[Any, str]  # One for all columns, or for some by name or place.


@dataclass(frozen=True)
class Variable:
    """Until a fit settles it, its type may be "auto" and it has no distribution."""

    type: str = AUTO
    distribution: str = ""
    levels: tuple[
        Level, ...
    ] = ()  # Numbers, or names. In rows of floats, a name is its place here.
    limits: tuple[float, float] = (-math.inf, math.inf)
    step: float = 0.0
    unit: float = field(default=1.0, compare=False)  # These two are as in `Scale`.
    floor: float = field(default=0.0, compare=False)
    shares: tuple[float, ...] = field(default=(), compare=False)  # Of common levels, in a fit.
    reason: str = field(default="", compare=False)

    @property
    def is_joint(self) -> bool:
        """Whether it is in the one part whose columns are correlated."""
        return self.type in ("gaussian", "lognormal")

    @property
    def has_names(self) -> bool:
        return bool(self.levels) and isinstance(self.levels[0], str | bool)

    @property
    def values(self) -> Floats:
        """Its levels, as rows of floats hold them."""
        return np.array(range(len(self.levels)) if self.has_names else self.levels, np.float64)

    @property
    def support(self) -> str:
        return _NEEDS.get(self.type, _NEEDS["lognormal"])

    def cannot_hold(self, x: Floats) -> Flags:
        if self.type == "count":
            return (x < 0) | (np.floor(x) < x)
        if self.type == "hurdle":
            return x < 0
        if self.distribution == "lognormal" and self.limits[0] > 0:
            return x < 0  # A zero is how many write a value below the limit.
        return (x <= 0) & ("lognormal" in (self.type, self.distribution))


def checked_type(name: object) -> str:
    if not isinstance(name, str) or name.strip().lower() not in (AUTO, *TYPES):
        raise ValueError(f"Unknown column type {name!r}; use one of {', '.join((AUTO, *TYPES))}.")
    return name.strip().lower()


def logged_columns(variables: Sequence[Variable]) -> tuple[int, ...]:
    return tuple(j for j, variable in enumerate(variables) if variable.type == "lognormal")


def separate_parts(variables: Sequence[Variable]) -> tuple[Part[Any, Any], ...]:
    """Those of the columns that are independent given z. Alike columns share a part, for speed."""
    groups = dict[tuple[str, str], list[int]]()
    for j, variable in enumerate(variables):
        if not variable.is_joint:
            kind = "categorical" if variable.type == "ordinal" else variable.type
            groups.setdefault((kind, variable.distribution), []).append(j)
    return tuple(_part(tuple(own), [variables[j] for j in own]) for own in groups.values())


def _part(columns: tuple[int, ...], variables: Sequence[Variable]) -> Part[Any, Any]:
    from mixtura._parts import categorical, censored, count, hurdle, univariate  # They load SciPy.

    kind, distribution = variables[0].type, variables[0].distribution
    if kind in LEVELLED:
        levels = tuple(variable.values for variable in variables)
        ordered = tuple(variable.type == "ordinal" for variable in variables)
        each = categorical.Categorical(columns, levels, ordered)
        if not variables[0].shares:
            return each
        return categorical.CommonLevels(
            columns, each, np.concatenate([v.shares for v in variables])
        )
    if kind == "count":
        return (count.Poisson if distribution == "Poisson" else count.NegativeBinomial)(columns)
    scale = univariate.Scale(*np.array([(v.unit, v.floor, v.step) for v in variables]).T)
    if kind == "hurdle":
        amounts = hurdle.GammaHurdle if distribution == "gamma" else hurdle.LognormalHurdle
        return amounts(columns, scale)
    limits = np.array([variable.limits for variable in variables]).T
    return censored.Censored(columns, limits, scale, distribution == "lognormal")


def asked_variables(types: Types, schema: Schema) -> tuple[Variable, ...]:
    """Return each column's variable, as far as the user's types and the schema settle it."""
    asked = [checked_type(types) if isinstance(types, str) else AUTO] * len(schema)
    places = {folded(str(column.name)): j for j, column in enumerate(schema)}
    places |= {str(column.name): j for j, column in enumerate(schema)}
    for column, kind in () if isinstance(types, str) else types.items():
        is_place = isinstance(column, int | np.integer) and schema.names is not None
        j = column if is_place else places.get(str(column), places.get(folded(str(column))))
        if j is None or j not in range(len(schema)):
            raise ValueError(f"types has the column {column!r}, but that is none of those fitted.")
        asked[j] = checked_type(kind)
    return tuple(map(_asked_variable, asked, schema))


def _asked_variable(asked: str, column: Column) -> Variable:
    where, levels = f"Column {column.name!r}", column.levels
    if asked == AUTO:
        kind = {"numbers": AUTO, "ordinal": "ordinal"}.get(column.scale, "categorical")
        return Variable(kind, levels=levels, reason=column.reason)
    if levels and asked not in LEVELLED:
        raise ValueError(f"{where} holds words, so it cannot be {asked}; fit it as categorical.")
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"{where} has more than {MAX_LEVELS:,} levels, the limit; leave it out.")
    if asked == "ordinal" and len(levels) > 2 and column.scale == "nominal":
        raise ValueError(
            f"{where} cannot be ordinal, since the order of {listed(map(repr, levels))} is not "
            "known. Number the answers, as in '1 low', declare them as an ordered category, mark "
            "any that is off the scale as missing, or fit the column as categorical."
        )
    return Variable(asked, levels=levels, reason="it was asked for")
