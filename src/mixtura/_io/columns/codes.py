"""Which of the numbers that sit apart from their columns are plainly codes for no answer."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._io.columns.identifiers import words_of
from mixtura._io.columns.sentinels import looks_typed
from mixtura._io.columns.tally import Tally
from mixtura._schema.spelling import MISSING_MARKS, NO_ANSWERS
from mixtura._wording import folded

_SEVERAL_ROWS = 3
# Beyond this share of its column, a 7, 8 or 9 may be the answer of a real group.
_MOST_SHARE_OF_A_DIGIT = 0.15
_MOST_TIERS = 12  # So few values, unevenly spaced or far apart, may be prices or doses.
_PRICE = re.compile(r"\b(price|prices|cost|fee|fare|preis|prix)\b|가격")


def is_code(text: str) -> bool:
    """Whether a number looks like a code, as -9 and 99 do."""
    return (value := float(text)) < 0 or looks_typed(value)


def labelled_as_no_answer(labels: Mapping[Any, str]) -> dict[Any, str]:
    """Return the value labels such as 'Refused', if their codes look like codes too."""

    def means_no_answer(label: str) -> bool:
        parts = re.split(r" ?[/,(] ?", folded(label).rstrip(")"))
        return folded(label) in MISSING_MARKS or any(part in NO_ANSWERS for part in parts)

    return {
        code: label
        for code, label in labels.items()
        if not isinstance(code, str) and is_code(str(code)) and means_no_answer(label)
    }


def plain_codes(
    suspects: Mapping[int, Floats], tallies: Mapping[int, Tally], names: Mapping[int, str]
) -> dict[int, Floats]:
    """Return each column's suspects that one column proves, or that several columns share."""
    likely = {j: _likely(own, tallies[j], names[j]) for j, own in suspects.items()}
    n_columns = Counter(code for own in likely.values() for code in own)
    plain = {}
    for j, own in suspects.items():
        body = tallies[j].part(~np.isin(tallies[j].values, own))
        found = [
            code
            for code in likely[j]
            if n_columns[code] > 1 + (code == -1)
            or _is_proven(code, _rows_at(code, tallies[j]), body)
        ]
        if found:  # Codes come in families, such as 97, 98 and 99, or -1 to -9.
            plain[j] = np.array([c for c in likely[j] if np.abs(np.subtract(found, c)).min() < 9])
    return plain


def _likely(suspects: Floats, tally: Tally, name: str) -> list[float]:
    """Those that look like codes and lie beyond every other value."""
    body = tally.values[~np.isin(tally.values, suspects)]
    digits = tally.counts[
        np.isin(tally.values, suspects) & (tally.values > 0) & (tally.values < 10)
    ]
    are_rare = digits.sum() <= _MOST_SHARE_OF_A_DIGIT * tally.counts.sum()

    def is_likely(code: float) -> bool:
        if code < body[0]:
            return code < 0 and (
                looks_typed(code) or (body[0] >= 0 and code % 1 == 0 and code > -10)
            )
        is_price = code < 9999 and _PRICE.search(words_of(name))
        return code > body[-1] and looks_typed(code) and not is_price and (code >= 10 or are_rare)

    return [*filter(is_likely, map(_as_written, suspects))] if len(body) else []


def _is_proven(code: float, n_rows: int, body: Tally) -> bool:
    """Whether the code is so far from the other values that it cannot be one of them."""
    low, high = float(body.values[0]), float(body.values[-1])
    if n_rows < _SEVERAL_ROWS and abs(code) < 99:
        return False
    if code < 0 <= low:  # Just below zero, a count may go on.
        return code < -1 or low >= 1
    gap = max(code - high, low - code)
    are_tiers = len(body.values) <= _MOST_TIERS and np.diff(body.values).min(initial=1e9) > 1
    return gap >= high - low and not (are_tiers and 0 < code < 999)


def _rows_at(code: float, tally: Tally) -> int:
    return int(tally.counts[tally.values == tally.values.dtype.type(code)].sum())


def _as_written(value: Any) -> float:
    """The float32 nearest to 99.9 is another number as a float64."""
    return float(str(value))
