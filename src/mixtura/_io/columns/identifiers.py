"""Tell row numbers, identifiers and dates from whole numbers that were measured."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._limits import MAX_LEVELS
from mixtura._schema.spelling import text_of

_LEAST_RUN = 10  # Fewer rows may count up by chance.
_LEAST_PATTERN = 20
_MOST_NAMED_LEVELS = 10  # Under a header such as "name", a few levels are kinds and no people.
_MODULUS = 1 << 64

_IDENTIFIER = re.compile(
    r"^(id|uid|uuid) |\b(id|ids|uid|uuid|identifier|zip|zipcode|postcode|phone|code|seqn)$"
    r"|^(user|customer|patient|subject|sample|row|record|order|item|case|resp|person)id$"
    r"|^index level \d+$|(번호|아이디|코드|학번|사번|순번|연번)$"
)
# These also name measurements, so the values must look the part.
_COUNTER = re.compile(
    r"^(#|index|idx|row|rows|rownames?|row names?|obs|unnamed \d+|subject|patient|participant"
    r"|respondent|sample|record|case|serial)$|\b(no|nr|num|number|key)$"
    r"|^(case|row|obs|rec|record|resp|subj|subject|serial|id)(no|nr|num|number)$"
)
_NAME = re.compile(
    r"\b(name|surname|username|e ?mail|address|ssn|user|customer|client|patient|student|employee)$"
    r"|(이름|성명|주소)$"
)
# E-mail, web, IP and street addresses, and numbers of telephones, accounts and social security.
_PERSONAL = re.compile(
    r"\S@\S+\.\w|^(https?://|www\.)|^\d{1,3}(\.\d{1,3}){3}$|^[+(]?(\d[ ().-]{0,2}){9,}$(?<!\d{5})"
    r"|^\d+\w? .+ (st|street|ave|avenue|rd|road|lane|ln|drive|dr|way|blvd)\b"
    r"|(stra(ß|ss)e|str\.|weg|platz|gasse|allee|straat|laan) \d|^(\d+,? )?(rue|calle|via|rua) \w",
    re.I,
)
_EMAIL = re.compile(r"\w@\w[\w-]*\.\w")
# The levels of a category are saved with the model, and those of an identifier must not be. Many
# is over 50 on a short table, and over 250, the countries of the world, on any.
_MANY_LEVELS, _ROWS_PER_LEVEL = (50, 250), 20
_DATE = re.compile(r"^date |(?<!to )\b(date|datetime|timestamp|datum|dob)$|(날짜|일자|일시)$")
_TIME = re.compile(r"^(day|month|week|time|when|born|created|updated|start|end)$| at$")
# From 1955 to 2064, as a spreadsheet counts days; from 1973, as Unix counts seconds and less.
_CLOCKS = ((20_000, 60_000), (1e8, 4e9), (1e11, 4e12))


class WholeNumbers(NamedTuple):
    """A running summary of a column in which all values are whole."""

    n: int = 0
    lowest: float = np.inf
    highest: float = -np.inf
    last: float | None = None
    rises: int = 0
    falls: int = 0
    sums: tuple[int, int] = (0, 0)  # Of the values and their squares, modulo 2⁶⁴.
    repeats: bool = False  # Within a batch.
    are_dates: bool = True  # Such as 20240131.

    def extended(self, values: Floats) -> "WholeNumbers | None":
        """Return the summary with these values too, or None if one of them is not whole."""
        if not len(values):
            return self
        if not (np.abs(values) < 2.0**63).all() or (values % 1).any():
            return None
        steps = np.diff(values, prepend=values[0] if self.last is None else self.last)
        wrapping = values.astype(np.int64).view(np.uint64)
        sums = self.sums[0] + int(wrapping.sum()), self.sums[1] + int((wrapping**2).sum())
        return WholeNumbers(
            self.n + len(values),
            min(self.lowest, values.min()),
            max(self.highest, values.max()),
            values[-1],
            self.rises + int((steps > 0).sum()),
            self.falls + int((steps < 0).sum()),
            (sums[0] % _MODULUS, sums[1] % _MODULUS),
            self.repeats or len(np.unique(values)) < len(values),
            self.are_dates and _are_dates(values),
        )

    @property
    def span(self) -> int:
        return int(self.highest - self.lowest) + 1

    @property
    def is_monotone(self) -> bool:
        return self.n - 1 in (self.rises, self.falls)

    @property
    def is_a_range(self) -> bool:
        """Whether each number from the lowest to the highest occurs once, in any order."""
        if self.repeats or self.span != self.n:
            return False
        low, n = int(self.lowest), self.n
        first, second = n * (n - 1) // 2, n * (n - 1) * (2 * n - 1) // 6
        sums = n * low + first, n * low**2 + 2 * low * first + second
        return self.sums == (sums[0] % _MODULUS, sums[1] % _MODULUS)

    @property
    def n_digits(self) -> int:
        """The number of digits that all values have, or 0 if they differ in length."""
        low, high = (len(str(int(end))) for end in (self.lowest, self.highest))
        return low if low == high and self.lowest >= 0 else 0


def named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(words_of(name)))


def named_as_date(name: str) -> bool:
    return bool(_DATE.search(words_of(name)))


def why_no_measurement(name: str | None, values: WholeNumbers, is_padded: bool) -> str | None:
    """Return why whole numbers are no measurements, or None. Row names have None as `name`."""
    words = words_of(name or "")
    is_counter = values.n > 1 and (not values.repeats or not values.falls)
    if values.is_a_range and values.n >= _LEAST_RUN:
        return "row numbers or an identifier"
    if _IDENTIFIER.search(words) or (_COUNTER.search(words) and is_counter):
        return "an identifier, by its name"
    if name is None and not values.repeats:
        return "row numbers or an identifier"
    is_clock = any(low <= values.lowest and values.highest <= high for low, high in _CLOCKS)
    if values.are_dates or (is_clock and _TIME.search(words)):
        return "dates or times"
    if is_padded:
        return "codes with leading zeros"
    if values.n >= _LEAST_PATTERN:
        # A sorted measurement that filled its range so densely would have ties.
        if values.is_monotone and values.span <= 2 * values.n:
            return "row numbers or an identifier"
        if values.n_digits >= 12 and not values.repeats:
            return "long codes"
    return None


def why_no_categories(name: str, counts: Mapping[Any, int]) -> str | None:
    """Return why a column's words name people or things and no categories, or None."""
    rows = {text: n for value, n in counts.items() if (text := text_of(value))}
    n_rows = sum(rows.values())
    if not rows:
        return "empty"
    if len(rows) == 1 and n_rows == sum(counts.values()):
        return "the same text in every row"
    if len(rows) > min(max(n_rows / 2, 2), MAX_LEVELS):
        return "an identifier or free text, since its values hardly repeat"
    if 2 * sum(bool(_PERSONAL.search(text)) for text in rows) >= len(rows) or any(
        map(_EMAIL.search, rows)
    ):
        return "addresses, or other personal identifiers"
    if len(rows) > _MOST_NAMED_LEVELS and (
        named_as_identifier(name) or _NAME.search(words_of(name))
    ):
        return "an identifier, by its name"
    if len(rows) > np.clip(n_rows / _ROWS_PER_LEVEL, *_MANY_LEVELS):
        return "an identifier, since it has many values with few rows each"
    return None


def is_doubtful(values: WholeNumbers) -> bool:
    """Whether the values may be an identifier, though a measurement could look the same."""
    if values.n < _LEAST_PATTERN or values.repeats:
        return False
    return values.is_monotone or values.n_digits >= 6


def words_of(name: str) -> str:
    """Split a name into words: 'sampleID' and 'Sample_Id' both give 'sample id'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+|^#$", spaced)).lower()


def _are_dates(values: Floats) -> bool:
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    parts = (year, 1900, 2100), (month, 1, 12), (day, 1, 31)
    return all(low <= part.min() and part.max() <= high for part, low, high in parts)
