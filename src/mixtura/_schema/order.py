"""The order of answers that are written in words, such as 'never', 'sometimes' and 'often'."""

import re
from collections.abc import Sequence

from mixtura._wording import folded

# From low to high. Words between slashes have one rank.
_SCALES = (
    "never/none of the time < almost never/hardly ever/very rarely < rarely/seldom/a little of the "
    "time < occasionally/once in a while < sometimes/some of the time < about half the time "
    "< fairly often < often/frequently < very often/very frequently/usually/most of the time "
    "< almost always/nearly always < always/all of the time/all the time",
    "never < yearly/annually/once a year < quarterly < monthly/once a month < weekly/once a week "
    "< several times a week < daily/every day/once a day",
    "not at all < several days < more than half the days < nearly every day",
    "not at all/none/none at all < very little < a little/a little bit/slightly < somewhat/some "
    "< moderately/a moderate amount < quite a bit/quite/much < a lot/very < very much/a great deal "
    "< extremely/completely",
    "terrible/very poor/very bad < poor/bad < below average < fair/average/ok/okay/neutral "
    "< above average < good < very good < excellent",
    "none/absent < minimal < very mild < mild/slight < moderate < severe < very severe < extreme",
    "none < very low < low < medium/mid/middle/moderate/average/normal < high < very high",
    "very small/xs < small/s < medium/m < large/l < very large/xl < xxl",
    "much worse < worse < somewhat worse < same/about the same/no change < somewhat better "
    "< better < much better",
    "definitely not < probably not < maybe/might or might not < probably/probably yes "
    "< definitely/definitely yes",
    "nie < selten < manchmal/gelegentlich < oft/häufig < sehr oft < immer",
    "전혀 그렇지 않다 < 그렇지 않다 < 보통/보통이다 < 그렇다 < 매우 그렇다",
)
_RANKS = [
    {word: rank for rank, words in enumerate(scale.split(" < ")) for word in words.split("/")}
    for scale in _SCALES
]
# How far an adverb takes an answer from the middle. Without one, it is 3.
_STRENGTHS = {
    **dict.fromkeys(["slightly", "a little", "mildly"], 1),
    **dict.fromkeys(["somewhat", "rather", "tend to", "fairly", "moderately", "partly"], 2),
    **dict.fromkeys(["mostly", "quite"], 2.5),
    **dict.fromkeys(["very", "strongly", "highly"], 4),
    **dict.fromkeys(["extremely", "completely", "totally", "definitely", "very strongly"], 5),
}
_ADVERB = "|".join(sorted(_STRENGTHS, key=len, reverse=True))
_ANSWER = re.compile(
    rf"(?:({_ADVERB}) )?(not at all |not (?:very|so|too) |not )?(\w+)(?: ({_ADVERB}))?"
)
_MIDDLE = re.compile(r"neutral|undecided|unsure|not sure|neither( .*)?")
_OPPOSITES = {"oppose": "support", "difficult": "easy", "negative": "positive", "false": "true"}
_NUMBER = re.compile(r"(<=?|≤|under|below|less than|>=?|≥|over|above|more than)?[ (\[$€£]*"
                     r"(-?(?:\d[\d,]*\.?\d*|inf\b))(?=$|[ ,.:=)+–-])")  # fmt: skip
_BELOW = ("<", "<=", "≤", "under", "below", "less than")


def in_order(levels: Sequence[str]) -> list[str] | None:
    """Sort the levels from low to high, or return None if their words give no order."""
    words = [folded(re.sub("_|(?<=[a-z])-(?=[a-z])", " ", level)) for level in levels]
    on_scales: list[list[float | None]] = [[*map(ranks.get, words)] for ranks in _RANKS]
    for ranks in [*on_scales, _by_strength(words), [*map(_leading_number, words)]]:
        if None not in ranks and len(set(ranks)) == len(levels):
            return [level for _, level in sorted(zip(ranks, levels, strict=True))]
    return None


def _by_strength(words: Sequence[str]) -> list[float | None]:
    """Rank answers that vary one stem, from 'strongly disagree' to 'strongly agree'."""
    answers = [_ANSWER.fullmatch(word) for word in words if not _MIDDLE.fullmatch(word)]
    stems = [_OPPOSITES.get(answer[3], answer[3]) for answer in answers if answer]
    stem = min(stems, key=len, default="")

    def rank(word: str) -> float | None:
        if _MIDDLE.fullmatch(word):
            return 0
        if not (answer := _ANSWER.fullmatch(word)):
            return None
        before, denial, own, after = answer.groups()
        strength = _STRENGTHS.get(before or after, 3)
        if own == stem:
            return {None: strength, "not at all ": -5, "not ": -strength}.get(denial, -1)
        is_opposite = _OPPOSITES.get(own) == stem or re.fullmatch(f"(dis|un|in|im){stem}", own)
        return -strength if is_opposite and not denial else None

    return [*map(rank, words)]


def _leading_number(word: str) -> float | None:
    """Rank numbered answers and bands, such as '1 - never', 'under 18', '18-24' and '(0, 5]'."""
    if not (match := _NUMBER.match(word)):
        return None
    number = float(re.sub(r",(?=\d{3}\b)", "", match[2]).partition(",")[0])
    side = 0 if match[1] is None else -1 if match[1] in _BELOW else 1
    return number + side * 1e-9 * (abs(number) + 1) if side else number
