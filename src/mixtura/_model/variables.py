"""A column's type, the values that it can hold, and the part that models it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._batch import slices
from mixtura._model.levels import Levels, warn_of_unseen
from mixtura._parts.part import Part
from mixtura._rows import Block
from mixtura._wording import named_columns, named_row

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
_ROWS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Variable:
    """Until a fit settles it, its type may be "auto" and it has no distribution."""

    type: str = AUTO
    distribution: str = ""
    levels: Levels = ()  # Numbers, or names. In rows of floats, a name is its place here.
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

    def cannot_hold(self, x: Floats) -> Flags:
        if self.type == "count":
            return (x < 0) | (np.floor(x) < x)
        if self.type == "hurdle":
            return x < 0
        no_floor = self.distribution == "lognormal" and self.limits[0] < 0
        return (x <= 0) & (self.type == "lognormal" or no_floor)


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


class Strays(NamedTuple):
    """The values in some rows that their columns' types do not cover."""

    n_rows: int
    impossible: list[tuple[int, int, float]]  # A row, a column and a value; the first of some.
    unseen: dict[int, set[float]]  # By column: values that are none of its levels.

    @staticmethod
    def of(rows: Block, variables: Sequence[Variable]) -> "Strays":
        strays = Strays(len(rows), [], {})
        for j, variable in enumerate(variables):
            for some in () if variable.type == "gaussian" else slices(len(rows), _ROWS_AT_ONCE):
                x = rows.X[some, j]
                x = x if rows.weights is None else np.where(rows.weights[some] > 0, x, np.nan)
                if variable.levels:
                    new = np.unique(x[~np.isin(x, variable.values) & ~np.isnan(x)])
                    strays.unseen.setdefault(j, set()).update(new.tolist())
                for row in np.flatnonzero(variable.cannot_hold(x))[:1].tolist():
                    strays.impossible.append((some.start + row, j, float(x[row])))
        return strays


def check_strays(
    blocks: Sequence[Strays], variables: Sequence[Variable], names: Sequence[str] | None
) -> None:
    """Refuse an impossible value, and warn of levels that are new."""
    start = 0
    for block in blocks:
        if block.impossible:
            row, j, value = min(block.impossible)
            kind = variables[j].type
            raise ValueError(
                f"The value {value:g} in {named_columns([j], names)}, {named_row(start + row)}, "
                f"cannot be {kind}, which takes {_NEEDS.get(kind, _NEEDS['lognormal'])}; "
                "correct it, mark it as missing, or fit the column with another type."
            )
        start += block.n_rows
    for j in range(len(variables)):
        unseen = set[float]().union(*(block.unseen.get(j, ()) for block in blocks))
        warn_of_unseen([f"{value:g}" for value in sorted(unseen)], named_columns([j], names))
