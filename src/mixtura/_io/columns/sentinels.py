"""Numbers that stand for no answer, such as 99 or -77, found by how they sit in their column.

Measurements thin out towards their ends. A code is one value, often on many rows, with nothing
near it. The less it looks typed on purpose, the further off it has to be.
"""

import re

import numpy as np

from mixtura._arrays import Floats
from mixtura._io.columns.tally import Tally

_MOST_AT_AN_END = 9  # As in -1 to -9.
_EDGE_ROWS = 10  # The room that these take up shows how fast a column thins out.
_SMALL_PILE, _PILE = 3, 5  # Rows on one value.
_NEIGHBOURS = 5  # On either side of a spike.
# Such as 9, 77, 98, 996, 888888 and 99.9.
_TYPED = re.compile(r"[7-9]|([6-8])\1|(\d)\2\2+|9+[4-9]|99+[0-3]|9+\.9+")


def find_sentinels(tally: Tally) -> Floats:
    """In rising order."""
    tally = _without_slips(_without_slips(tally.mirrored()).mirrored())
    with np.errstate(over="ignore"):  # The largest float is a code too.
        found = np.union1d(_at_the_ends(tally), _spikes(tally))
    rest = tally.part(~np.isin(tally.values, found))
    return np.union1d(found, rest.values[:1]) if _ends_at_minus_one(rest) else found


def spelled(code: float) -> str:
    return str(code).removesuffix(".0")


def _without_slips(tally: Tally) -> Tally:
    """A mistyped value or two above a pile must not hide it."""
    values, counts = tally
    for n in (1, 2):
        if len(values) <= n or counts[-n] > 1 or looks_typed(values[-n]):
            break
        if counts[-n - 1] >= _PILE and looks_typed(values[-n - 1]):
            return tally.part(slice(-n))
    return tally


def _at_the_ends(tally: Tally) -> Floats:
    """Both at once, since codes at one end would stretch the range by which others are judged."""
    n, highs = len(tally.values), _breaks(tally)
    cuts = [(a, n - b) for a in _breaks(tally.mirrored()) for b in highs if 0 < a + b < n]
    for start, stop in sorted(cuts, key=lambda cut: cut[1] - cut[0]):
        below, body, above = map(tally.part, (slice(start), slice(start, stop), slice(stop, n)))
        are_negative = start > 0 and below.values[-1] < 0 <= body.values[0]
        if _are_apart(above, body) and _are_apart(below.mirrored(), body.mirrored(), are_negative):
            return np.concatenate([below.values, above.values])
    return tally.values[:0]


def _breaks(tally: Tally) -> list[int]:
    """How many of the highest values might be codes: none, or all above some wide step."""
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
    """For codes above the body. Below a column that is never negative, less distance will do."""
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
    """From the highest value down over the next rows, and at least one step."""
    values, counts = body.part(slice(None, -_EDGE_ROWS - 2, -1))
    n_rows = min(_EDGE_ROWS, body.counts.sum() // 3)
    steps = max(int(np.searchsorted(np.cumsum(counts), n_rows)), 1)
    return float(values[0]) - float(values[min(steps, len(values) - 1)]) or 1.0


def _is_a_scale(codes: Tally, body: Tally) -> bool:
    """Two values such as 1 and 7, the same values on both sides of zero, or prices ending in 9."""
    if len(body.values) == 1 and abs(codes.values[0]) < 9:
        return True
    if np.array_equal(-codes.values[::-1], body.values[body.values != 0]):
        return True
    return len(body.values) > 1 and all(spelled(v).endswith("9") for v in body.values[-5:])


def _spikes(tally: Tally) -> Floats:
    """Piles amid values that seldom repeat, as 99999 is among incomes, or -1 just below them."""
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
