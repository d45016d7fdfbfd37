"""Numbers that stand for no answer, such as 99 or -77.

Measurements thin out towards their ends. A code is one value, often on many rows, with nothing
near it. `find_suspects` finds such values, and `plain_codes` picks those that are beyond doubt.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._io.columns.identifiers import words_of
from mixtura._io.columns.tally import Tally
from mixtura._schema.spelling import MISSING_MARKS, NO_ANSWERS
from mixtura._wording import folded

_MOST_AT_AN_END = 9  # As in -1 to -9.
_EDGE_ROWS = 10  # The room that these take up shows how fast a column thins out.
_SMALL_PILE, _PILE = 3, 5  # Rows on one value.
_NEIGHBOURS = 5  # On either side of a spike.
# Such as 9, 77, 98, 996, 888888 and 99.9.
_TYPED = re.compile(r"[7-9]|([6-8])\1|(\d)\2\2+|9+[4-9]|99+[0-3]|9+\.9+")
_SEVERAL_ROWS = 3
# Beyond this share of its column, a 7, 8 or 9 may be the answer of a real group.
_MOST_SHARE_OF_A_DIGIT = 0.15
_MOST_TIERS = 12  # So few values, unevenly spaced or far apart, may be prices or doses.
_PRICE = re.compile(r"\b(price|prices|cost|fee|fare|preis|prix)\b|가격")


def find_suspects(tallies: Mapping[int, Tally]) -> dict[int, Floats]:
    """Return the values that sit apart from the rest, in rising order, for columns with any."""
    return {j: found for j, tally in tallies.items() if len(found := _suspects(tally))}


def _suspects(tally: Tally) -> Floats:
    tally = _without_typos(_without_typos(tally.mirrored()).mirrored())
    with np.errstate(over="ignore"):  # The largest float is a code too.
        found = np.union1d(_at_the_ends(tally), _spikes(tally))
    rest = tally.without(found)
    return np.union1d(found, rest.values[:1]) if _ends_at_minus_one(rest) else found


def spelled(code: float) -> str:
    return str(code).removesuffix(".0")


def spelled_codes(codes: Mapping[int, Floats]) -> list[str]:
    """Return the distinct codes of all columns as text, in rising order."""
    return [*map(spelled, np.unique(np.concatenate([*codes.values()])))] if codes else []


def _without_typos(tally: Tally) -> Tally:
    """Drop a mistyped value or two above a pile of codes, which would hide the pile."""
    values, counts = tally
    for n in (1, 2):
        if len(values) <= n or counts[-n] > 1 or looks_typed(values[-n]):
            break
        if counts[-n - 1] >= _PILE and looks_typed(values[-n - 1]):
            return tally.part(slice(-n))
    return tally


def _at_the_ends(tally: Tally) -> Floats:
    """Find codes at both ends at once, since those at one end would stretch the range."""
    n, highs = len(tally.values), _breaks(tally)
    cuts = [(a, n - b) for a in _breaks(tally.mirrored()) for b in highs if 0 < a + b < n]
    for start, stop in sorted(cuts, key=lambda cut: cut[1] - cut[0]):
        below, body, above = map(tally.part, (slice(start), slice(start, stop), slice(stop, n)))
        are_negative = start > 0 and below.values[-1] < 0 <= body.values[0]
        if _are_apart(above, body) and _are_apart(below.mirrored(), body.mirrored(), are_negative):
            return np.concatenate([below.values, above.values])
    return tally.values[:0]


def _breaks(tally: Tally) -> list[int]:
    """Return how many of the highest values might be codes: none, or all above some wide step."""
    values, counts = (part[::-1][: _MOST_AT_AN_END + 2] for part in tally)
    top, breaks = values.tolist(), [0]
    for i in range(min(len(top) - 1, _MOST_AT_AN_END)):
        # Zeros pile up in real data.
        if not top[i] or (counts[i] == 1 and not looks_typed(values[i])):
            break
        next_step = top[i + 1] - top[i + 2] if i + 2 < len(top) else 0
        is_wide = top[i] - top[i + 1] >= 2 * next_step or top[i] > 0 >= top[i + 1]
        breaks += [i + 1] if is_wide else []
    return breaks


def _are_apart(codes: Tally, body: Tally, changes_sign: bool = False) -> bool:
    """Whether codes above the body are too far off to belong to it. Past zero, less will do."""
    if not len(codes.values):
        return True
    first, n_rows = codes.values[0], body.counts.sum()
    if (n_rows < _EDGE_ROWS and abs(first) < 100) or _is_a_scale(codes, body):
        return False
    gaps = np.diff(codes.values.astype(float), prepend=body.values[-1])
    span, edge = float(body.values[-1]) - float(body.values[0]) or 1.0, _edge(body)

    for value, count, gap in zip(*codes, gaps, strict=True):
        if looks_typed(value) or (changes_sign and value % 1 == 0 and count > 1):
            continue
        # Doses also come in piles that are far apart, and so may a whole group.
        is_far = gap > max(span, 15 * edge) and len(body.values) > 2
        if not is_far or not _SMALL_PILE <= count <= n_rows / 3:
            return False

    is_near = np.cumsum(gaps > gaps[0]) == 0  # A pile further out vouches for nothing here.
    pile = (codes.counts[is_near] - 1).sum() + 1
    if pile >= _SMALL_PILE and gaps[0] >= max((2 if pile >= _PILE else 3) * edge, span / 10):
        return True
    if changes_sign and looks_typed(first):
        return bool(first > 10 or gaps[0] > span)
    return bool(gaps[0] > 2.5 * span)


def _edge(body: Tally) -> float:
    """Return the range that the body's highest few rows take up, which is at least one step."""
    values, counts = body.part(slice(None, -_EDGE_ROWS - 2, -1))
    n_rows = min(_EDGE_ROWS, body.counts.sum() // 3)
    steps = max(int(np.searchsorted(np.cumsum(counts), n_rows)), 1)
    return float(values[0]) - float(values[min(steps, len(values) - 1)]) or 1.0


def _is_a_scale(codes: Tally, body: Tally) -> bool:
    """Whether the values are a scale: just 1 and 7, alike about zero, or prices ending in 9."""
    if len(body.values) == 1 and abs(codes.values[0]) < 9:
        return True
    if np.array_equal(-codes.values[::-1], body.values[body.values != 0]):
        return True
    return len(body.values) > 1 and all(spelled(v).endswith("9") for v in body.values[-5:])


def _spikes(tally: Tally) -> Floats:
    """Find piles amid values that seldom repeat, such as 99999 among incomes, or -1 below them."""
    values, counts = tally
    if len(values) <= 4 * _NEIGHBOURS or counts.max() < _PILE:
        return values[:0]
    negative = values[: np.searchsorted(values, 0)]
    n_minus = len(negative) * (len(negative) <= _MOST_AT_AN_END and not (negative % 1).any())
    piles = np.flatnonzero((counts >= max(_PILE, 4 * np.median(counts))) & (values != 0)).tolist()

    def stands_out(i: int) -> bool:
        usual = np.median(counts[max(i - _NEIGHBOURS, 0) : i + _NEIGHBOURS + 1 + n_minus])
        return bool(counts[i] >= 4 * (usual + np.sqrt(usual)))

    # Rounding and ceilings heap up short numbers, such as 95 and 99.
    suspects = (i for i in piles if i < n_minus or looks_typed(values[i], least=100))
    return values[list(filter(stands_out, suspects))]


def _ends_at_minus_one(tally: Tally) -> bool:
    """Whether -1 lies below whole numbers from 0 up, where real negatives would have gone on."""
    values, counts = tally
    if values[:2].tolist() != [-1, 0] or values[-1] < 3 or counts[0] < _PILE or (values % 1).any():
        return False
    median = values[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
    # The rows to expect below -1: if the fall from 0 continued, or if the two ends were alike.
    expected = counts[0] ** 2 / counts[1], counts[values >= 2 * median + 2].sum()
    return bool(max(expected) >= _PILE)


def looks_typed(value: float, least: float = 0) -> bool:
    """Whether a number looks typed on purpose, as 99 and -777 do."""
    return abs(value) >= least and bool(_TYPED.fullmatch(spelled(abs(value))))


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
    suspects: Mapping[int, Floats], tallies: Mapping[int, Tally], names: Sequence[str]
) -> dict[int, Floats]:
    """Return each column's suspects that one column proves, or that several columns share."""
    likely = {j: _likely_codes(own, tallies[j], names[j]) for j, own in suspects.items()}
    n_columns = Counter(code for own in likely.values() for code in own)
    plain = {}
    for j, own in suspects.items():
        body = tallies[j].without(own)
        found = [
            code
            for code in likely[j]
            if n_columns[code] > 1 + (code == -1) or _is_proven(code, tallies[j], body)
        ]
        if found:  # Codes come in families, such as 97, 98 and 99, or -1 to -9.
            plain[j] = np.array([c for c in likely[j] if np.abs(np.subtract(found, c)).min() < 9])
    return plain


def _likely_codes(suspects: Floats, tally: Tally, name: str) -> list[float]:
    """Return the suspects that look like codes and lie beyond every other value."""
    body, digits = tally.without(suspects).values, suspects[(suspects > 0) & (suspects < 10)]
    n_digits = tally.counts[np.isin(tally.values, digits)].sum()
    are_rare = n_digits <= _MOST_SHARE_OF_A_DIGIT * tally.counts.sum()

    def is_likely(code: float) -> bool:
        if code < body[0]:
            is_small = body[0] >= 0 and code % 1 == 0 and code > -10
            return code < 0 and (looks_typed(code) or is_small)
        is_price = code < 9999 and _PRICE.search(words_of(name))
        return code > body[-1] and looks_typed(code) and not is_price and (code >= 10 or are_rare)

    written = (float(str(code)) for code in suspects)  # So that a float32's 99.9 stays 99.9.
    return [*filter(is_likely, written)] if len(body) else []


def _is_proven(code: float, tally: Tally, body: Tally) -> bool:
    """Whether the code is so far from the other values that it cannot be one of them."""
    low, high = float(body.values[0]), float(body.values[-1])
    n_rows = tally.counts[tally.values == tally.values.dtype.type(code)].sum()
    if n_rows < _SEVERAL_ROWS and abs(code) < 99:
        return False
    if code < 0 <= low:  # Just below zero, a count may go on.
        return code < -1 or low >= 1
    gap = max(code - high, low - code)
    are_tiers = len(body.values) <= _MOST_TIERS and np.diff(body.values).min(initial=1e9) > 1
    return gap >= high - low and not (are_tiers and 0 < code < 999)
