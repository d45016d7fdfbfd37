"""Tell codes of categories, years and dates from whole numbers that were counted or rated."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from mixtura._io.columns.identifiers import words_of
from mixtura._io.columns.tally import Tally

_LEAST_ROWS = 20  # With fewer, any column has few values.
_MOST_LEVELS = 12  # Unless the name says that they are categories.
_LEAST_ITEMS = 3  # So many columns on one scale are a questionnaire.
_DAYS = 32_874, 51_501  # From 1990 to 2040, as a spreadsheet counts days.

_CATEGORY = re.compile(
    r"\b(region|state|country|county|district|city|zone|site|channel|sex|gender|race|ethnicity"
    r"|marital|religion|education|occupation|industry|sector|department|status|type|kind|class"
    r"|category|cat|group|grp|cluster|segment|component|label|species|cultivar|condition|arm"
    r"|treatment|batch|wave|origin|brand|season|quarter|month|weekday)( \d+)?$"
    r"|(성별|지역|구분|유형|종류|집단|그룹|학년)$"
)
_COUNT = re.compile(r"\b(n|no|num|number|count|total|per)\b")
_AMOUNT = re.compile(r"\b(score|rating|age|size)\b|[^su]s$|수$")  # Or any plural.
_YEAR = re.compile(r"\b(year|yr|jahr|año|ano|anno|année|jaar|cohort|yob)\b|(연도|년도|년)$")


def named_as_category(name: str) -> bool:
    words = words_of(name)
    return bool(_CATEGORY.search(words)) and not (name.startswith("#") or _COUNT.search(words))


def find_years(tallies: Mapping[int, Tally], names: Sequence[str]) -> list[int]:
    def holds_years(tally: Tally, words: str) -> bool:
        low, high = tally.values[[0, -1]]
        if _YEAR.search(words):
            is_short = bool(re.fullmatch("(model |birth )?(year|yr)", words))
            return is_short or 1000 <= low <= high <= 2200
        return 1900 <= low <= high <= 2040 and tally.counts.sum() >= _LEAST_ROWS

    return [j for j, t in tallies.items() if _is_whole(t) and holds_years(t, words_of(names[j]))]


def find_days(tallies: Mapping[int, Tally]) -> list[int]:
    """Dates that a spreadsheet wrote as its count of days. Amounts this large vary more."""
    first, last = _DAYS
    return [
        j
        for j, tally in tallies.items()
        if _is_whole(tally)
        and first <= tally.values[0] <= tally.values[-1] <= last
        and (tally.values % 10).any()
        and tally.counts.sum() >= _LEAST_ROWS
    ]


def find_categories(tallies: Mapping[int, Tally], names: Sequence[str]) -> list[int]:
    whole = {j: tally for j, tally in tallies.items() if _is_whole(tally) and _repeats(tally)}
    n_items = Counter(tally.values[-1] for tally in whole.values() if _is_numbered(tally))

    def holds_codes(tally: Tally, name: str) -> bool:
        if name.startswith("#") or _COUNT.search(words := words_of(name)):
            return False
        if _CATEGORY.search(words):
            return True
        if _AMOUNT.search(words) or tally.counts.sum() < _LEAST_ROWS:
            return False
        if not _is_numbered(tally) or _thins_out(tally):
            return False
        top = tally.values[-1]
        return top <= 2 or n_items[top] < _LEAST_ITEMS

    return [j for j, tally in whole.items() if holds_codes(tally, names[j])]


def _is_whole(tally: Tally) -> bool:
    return len(tally.values) > 0 and not (tally.values % 1).any()


def _repeats(tally: Tally) -> bool:
    return 1 < len(tally.values) <= min(tally.counts.sum() // 2, 100)


def _is_numbered(tally: Tally) -> bool:
    """0 or 1, and then each number up to a small one."""
    low, high = tally.values[[0, -1]]
    return low in (0, 1) and high - low + 1 == len(tally.values) <= _MOST_LEVELS


def _thins_out(tally: Tally) -> bool:
    """As counts do, and ratings about their middle. A last category is seldom so rare."""
    if len(tally.values) < (4 if tally.values[0] else 3):
        return False
    return bool(tally.counts[-1] < np.max(tally.counts) / 3)
