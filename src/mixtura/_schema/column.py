"""One column of a schema."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from mixtura._arrays import Floats
from mixtura._schema.cells import distinct, stored_numbers
from mixtura._schema.spelling import (
    MISSING,
    MISSING_MARKS,
    NONE_WORDS,
    Level,
    key_of,
    loosely,
    text_of,
)
from mixtura._wording import folded, listed

# What stands in a row of floats for a level that the fit never saw, and for a word among numbers.
UNSEEN, NO_NUMBER = -1.0, np.inf

# Codes are numbers whose name, such as "region", says that they stand for categories. Nominal
# levels have no order. Listed ones came in an order, of which nobody said that it ranks.
Scale = Literal["numbers", "codes", "nominal", "listed", "ordinal"]


class UnseenLevelWarning(UserWarning):
    """A new row holds a category that the fitted rows did not."""


@dataclass(frozen=True)
class Column:
    """How the cells of one column become floats: a number as itself, and a level as its place."""

    name: str | int  # Its position, in a table without names.
    levels: tuple[Level, ...] = ()  # Empty if it holds numbers.
    codes: tuple[str, ...] = ()  # Of each level, if the levels are a file's value labels.
    missing: tuple[str, ...] = ()  # Its own codes for no answer.
    unit: str = ""  # What stands beside each number, such as 'mm'.
    decimal: str = "."  # The mark of numbers that come as text.
    is_box: bool = False  # It is ticked or blank, and a blank counts as 0.
    none_is_zero: bool = False  # The word 'none' is its count of 0, and no gap.
    # These two serve to choose its type, and are not saved.
    scale: Scale = field(default="numbers", compare=False)
    reason: str = field(default="", compare=False)

    def encode(self, cells: Any, missing: Collection[str] = ()) -> Floats:
        """Return the cells as floats. `missing` holds more spellings of a gap."""
        if not self.levels and (numbers := stored_numbers(cells)) is not None:
            return numbers
        values, places = distinct(cells)
        return self.encode_values(values, missing)[places]

    def encode_values(self, values: Sequence[Any], missing: Collection[str] = ()) -> Floats:
        """Return a short list of cells as floats, one at a time."""
        gaps = _spellings_of_gaps(*missing, *self.missing)
        if not self.levels:
            return self._numbers(values, gaps)
        texts = [*map(text_of, values)]
        places = {text: self._place(text, gaps) for text in texts}
        warn_of_unseen(sorted(repr(text) for text in places if places[text] == UNSEEN), self.name)
        return np.array([places[text] for text in texts], float)

    def decode(self, x: Floats) -> Any:
        """Return each level by its name, with None for a gap. Numbers stay as they are."""
        if not self.levels:
            return x
        return np.array([*self.levels, None], object)[np.nan_to_num(x, nan=-1).astype(int)]

    def only(self, places: Sequence[int]) -> "Column":
        """Return the column with just these of its levels."""
        codes = tuple(self.codes[i] for i in places) if self.codes else ()
        return replace(self, levels=tuple(self.levels[i] for i in places), codes=codes)

    def _place(self, text: str, gaps: Collection[str]) -> float:
        if (loose := folded(text)) in gaps:
            return np.nan
        exact, alike = self._places
        if text in exact:
            return exact[text]
        unknown = np.nan if loose in MISSING_MARKS else UNSEEN
        return alike.get(key_of(text), alike.get(loosely(text), unknown))

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        """Each level's place by its exact spellings, and by those that fit no other level."""
        exact = {code: place for place, code in enumerate(self.codes)}
        exact |= {str(int(v)): place for place, v in enumerate(self.levels) if isinstance(v, bool)}
        exact |= {text_of(level): place for place, level in enumerate(self.levels)}
        alike = dict[str, list[int]]()
        for place, level in enumerate(self.levels):
            alike.setdefault(loosely(text_of(level)), []).append(place)
        return exact, {key: places[0] for key, places in alike.items() if len(places) == 1}

    def _numbers(self, values: Sequence[Any], gaps: Collection[str]) -> Floats:
        x, texts = np.full(len(values), np.nan), dict[int, str]()
        for i, value in enumerate(values):
            if isinstance(value, (int, float, Decimal)):
                x[i] = value
            elif (loose := folded(text := text_of(value))) in gaps:
                continue
            elif self.none_is_zero and loose in NONE_WORDS:
                x[i] = 0
            elif loose not in MISSING:
                texts[i] = text
        if texts:
            from mixtura._schema.numerals import numbers_in  # Polars is slow to load.

            found = numbers_in([*texts.values()], self.unit, self.decimal)
            x[[*texts]] = np.where(np.isnan(found), NO_NUMBER, found)
        return x


@lru_cache
def _spellings_of_gaps(*missing: str) -> frozenset[str]:
    return frozenset(["", *map(folded, missing)])


def warn_of_unseen(values: Sequence[str], name: str | int) -> None:
    if values:
        warnings.warn(
            f"The fit never saw {listed(values)} in column {name!r}. Such rows count as unusual, "
            "and get their group from their other columns.",
            UnseenLevelWarning,
            stacklevel=4,
        )
