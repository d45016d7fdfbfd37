"""Which spellings of a cell mean the same level, and which mean no answer."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from mixtura._arrays import Floats
from mixtura._wording import folded, listed

Level: TypeAlias = str | int | float | bool

# How a cell starts that a spreadsheet would run. We write it with an apostrophe in front.
FORMULA = r"^[\t\r]|^\s*[=+\-@＝＋－＠]"  # noqa: RUF001
MISSING_SIGNS = frozenset(". .. ... ? * - -- --- – — −".split())  # noqa: SIM905
MISSING_MARKS = MISSING_SIGNS | frozenset(
    r"na n/a n.a. n.a nan -nan null <na> \n missing 결측 #n/a #na #div/0! #value! #null! #num! "  # noqa: SIM905
    "#ref! #name? #nv".split()
)
NO_ANSWERS = frozenset(
    {"refused", "refusal", "declined", "skipped", "no answer", "not answered", "no response"}
    | {"don't know", "don’t know", "dont know", "do not know", "dk", "not stated"}  # noqa: RUF001
    | {"not applicable", "inapplicable", "iap", "not asked", "not ascertained"}
    | {"prefer not to say", "prefer not to answer", "keine angabe", "weiß nicht", "무응답", "모름"}
)
NONE_WORDS = frozenset({"none", "nil", "없음"})  # Among counts, these can mean 0.
# These are gaps among numbers, but answers among words.
MISSING_WORDS = NO_ANSWERS | NONE_WORDS | {"unknown"}
MISSING = MISSING_MARKS | MISSING_WORDS

# Letter case is the meaning of genotypes such as Aa and AaBb, of credit ratings, and of alleles.
# The single letters for yes, no, true, false, male and female are typed in either case.
_CASE_MATTERS = re.compile(r"(([a-z])[/|]?\2+\W?)+|[^\W\dyntfm]")


def unguarded(text: str) -> str:
    """Return the text without the apostrophe that keeps a spreadsheet from running it."""
    return text[1:] if text.startswith("'") and re.match(FORMULA, text[1:]) else text


def text_of(value: object) -> str:
    """Return a cell as text with single spaces, which is empty for a gap. 1.0 becomes '1'."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else repr(float(value)).removesuffix(".0")
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    return " ".join(unicodedata.normalize("NFC", unguarded(str(value))).split())


def key_of(value: object) -> str:
    """Return what all spellings of one level have in common."""
    text = text_of(value)
    return text if _CASE_MATTERS.fullmatch(key := loosely(text)) else key


def loosely(text: str) -> str:
    """Return the text without its letter case, and without a full stop after a word."""
    return re.sub(r"(?<=[^\W\d]{2})\.$", "", folded(text))


def spellings_of(counts: Mapping[Any, int]) -> dict[str, list[str]]:
    """Group the values by level, with the commonest spelling of each first. Gaps are left out."""
    rows, levels = dict[str, int](), dict[str, list[str]]()
    for value, n in counts.items():
        if text := text_of(value):
            rows[text] = rows.get(text, 0) + n
    for text in sorted(rows, key=lambda text: (-rows[text], text)):
        levels.setdefault(key_of(text), []).append(text)
    return levels


def gaps_among(texts: Collection[str], has_nulls: bool) -> list[str]:
    """Return the words of a column that stand for a gap.

    A sign is a level beside other signs, as '-' is beside '+'. Where the format `has_nulls` of its
    own, NA is a level among other codes of two capitals, such as those of countries.
    """
    gaps = [text for text in texts if folded(text) in MISSING_MARKS]
    others = [text for text in texts if text not in gaps]
    if any(not any(map(str.isalnum, text)) for text in others):
        gaps = [text for text in gaps if text not in MISSING_SIGNS or text in ".?"]
    if has_nulls and others and all(re.fullmatch("[A-Z]{2}", text) for text in others):
        gaps = [text for text in gaps if text != "NA"]
    return gaps


def joined_note(where: str, spellings: Mapping[str, list[str]]) -> list[str]:
    """Return a note that names the spellings which became one level, if any did."""
    joined = [
        f"{listed(map(repr, others))} as {usual!r}"
        for usual, *others in spellings.values()
        if others
    ]
    return [f"In {where}, read {listed(joined, separator='; ')}."] if joined else []


def numbers_among(texts: Iterable[str]) -> Floats:
    """Return those of the spellings that are numbers, since -999 also means -999.0."""

    def number(text: str) -> float:
        try:
            return float(text)
        except ValueError:
            return np.nan

    numbers = np.array([*map(number, texts)], float)
    return numbers[~np.isnan(numbers)]
