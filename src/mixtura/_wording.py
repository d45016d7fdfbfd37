"""Small pieces that messages share."""

import math
import unicodedata
from collections.abc import Iterable, Sequence


def listed(items: Iterable[object], most: int = 6, separator: str = ", ") -> str:
    """'a, b and c', cut short when long."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [separator.join(words[:-1]), *words[-1:]]))


def counted(n: int, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def named_columns(indices: Iterable[int], names: Sequence[str] | None) -> str:
    """ "column 'height'", or "columns 0 and 2" where there are no names."""
    words = [repr(names[j]) if names else str(j) for j in indices]
    return f"column{'' if len(words) == 1 else 's'} {listed(words)}"


def named_row(index: int) -> str:
    return f"row {index + 1} (index {index})"


def folded(text: str) -> str:
    """Without the differences of letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def percent(share: float) -> str:
    """Never 0% for something, nor 100% for less than all."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    return "over 99.9%" if 0.9995 <= share < 1 - 1e-9 else f"{share:.1%}".replace("100.0", "100")


def to_precision(value: float, spread: float) -> str:
    """Spell the value with as many decimals as show two or three digits of the spread."""
    if not (spread > 0 and math.isfinite(value)):
        return f"{value:.6g}"
    decimals = max(2 - math.floor(math.log10(spread) + 0.5), 0)
    if decimals <= 6 and abs(value) < 1e13:
        return f"{value:z,.{decimals}f}"
    return f"{value:,.{min(3 + max(round(math.log10(abs(value) / spread + 1)), 0), 15)}g}"
