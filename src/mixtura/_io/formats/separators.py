"""Find the separator: the one under which most of the text turns into numbers."""

from collections import Counter
from collections.abc import Sequence

from mixtura._io.formats.records import WIDE_SPACES, split_line
from mixtura._io.options import SPACES
from mixtura._schema.numerals import looks_missing, looks_numeric

# How far each is trusted. Spaces also stand inside cells and around other separators.
_TRUST = {"\t": 1.0, ";": 1.0, "|": 1.0, ",": 1.0, SPACES: 0.6, WIDE_SPACES: 0.6}
_ONE_COLUMN = 0.5
_UNFIT_HEADER = 0.25
_SAMPLE_CHARACTERS = 1 << 17


def find_separator(lines: Sequence[str], decimal: str | None) -> str:
    filled = [line for line in lines if line.strip()]
    filled = filled[: max(_SAMPLE_CHARACTERS // max(map(len, filled), default=1), 8)]
    trust = _TRUST | ({",": 0.4} if decimal == "," else {})
    return max(trust, key=lambda s: _merit([split_line(line, s) for line in filled], trust[s]))


def _merit(rows: Sequence[list[str]], trust: float) -> tuple[float, int]:
    """Characters that stand in numbers, in rows of the usual width; and that width, for a tie."""
    digits = [sum(len(cell) + 1 for cell in row if looks_numeric(cell)) for row in rows]
    by_width = Counter[int]()
    for row, count in zip(rows, digits, strict=True):
        by_width[len(row)] += count
    if not any(digits):
        return 0, Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    width, total = by_width.most_common(1)[0]
    first = next(i for i, row in enumerate(rows) if digits[i] and len(row) == width)
    above = [row for row in rows[:first] if not all(map(looks_missing, row))]
    if above and not any(_could_head(row, width) for row in above):
        trust *= _UNFIT_HEADER
    return total * (trust * _ONE_COLUMN if width == 1 else trust), width


def _could_head(row: list[str], width: int) -> bool:
    """R writes no name over its row names, and NumPy starts its header with '#'."""
    n_names = len(row) - (row[0] == "#" and len(row) > width)
    return n_names == width or (n_names > 1 and abs(n_names - width) == 1)
