"""A column of times, as numbers or as dates in any usual spelling."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from mixtura._schema.cells import distinct, stored_numbers
from mixtura._schema.spelling import MISSING_MARKS, text_of
from mixtura._wording import folded, named_row

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d*")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")  # 20241231
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)[-/.] ?(\d\d?)[-/.] ?\d\d")  # In either order.


def as_times(values: Any) -> Any:
    """Return the values as floats or as NumPy's dates, with NaN or NaT for a gap."""
    if (numbers := stored_numbers(values)) is not None:
        known = numbers[~np.isnan(numbers)]
        if not len(known) or not all(_COMPACT.fullmatch(text_of(own)) for own in known):
            return numbers.astype(float)
    elif (times := np.asarray(values)).dtype.kind in "mM":
        return times
    found, places = distinct(values)
    texts = [str(own) if isinstance(own, date) else text_of(own).strip() for own in found]
    texts = ["" if folded(own) in {*MISSING_MARKS, "nat"} else own for own in texts]
    if not any(texts) or not all(_COMPACT.fullmatch(own) for own in texts if own):
        with suppress(ValueError):
            return np.array([own or "nan" for own in texts], float)[places]
    is_day_first = _is_day_first(texts)
    dates = [_moment(own, is_day_first) for own in texts]
    if odd := [i for i, own in enumerate(texts) if own and dates[i] is None]:
        place = min(odd, key=lambda i: bool(_NUMBER.fullmatch(texts[i])))  # A word, if any.
        raise ValueError(
            f"The time {texts[place]!r} in {named_row(int((places == place).argmax()))} is unlike "
            "the others, or no time; write all as numbers, or all as dates such as 2024-12-31."
        )
    return np.array(dates, "datetime64[us]")[places]


def _is_day_first(texts: list[str]) -> bool:
    """Return the order of day and month, which only a day above 12 can show."""
    pairs = {m.string: (int(m[1]), int(m[2])) for m in map(_DAY_AND_MONTH.search, texts) if m}
    first, second = ([own for own, pair in pairs.items() if pair[i] > 12] for i in (0, 1))
    unclear = [own for own, (a, b) in pairs.items() if a != b]
    if first and second:
        cause = f"The day comes first in the time {first[0]!r}, and the month in {second[0]!r}"
    elif unclear and not first and not second:
        cause = f"No time shows whether the day or the month comes first, as in {unclear[0]!r}"
    else:
        return bool(first)
    raise ValueError(f"{cause}; write the dates with the year first, as in 2024-12-31.")


def _moment(text: str, is_day_first: bool) -> datetime | None:
    """Return the date and time, in UTC if the text has an offset, or None if it has no year."""
    try:
        found = datetime.fromisoformat(text)
    except ValueError:
        from dateutil.parser import parse  # type: ignore[import-untyped]

        swaps = is_day_first and bool(_DAY_AND_MONTH.search(text))
        try:
            found = parse(text, default=datetime(1, 1, 1), dayfirst=swaps)
        except (ValueError, OverflowError):
            return None
        if found.year == 1 or _NUMBER.fullmatch(text):
            return None
    return found.astimezone(UTC).replace(tzinfo=None) if found.tzinfo else found
