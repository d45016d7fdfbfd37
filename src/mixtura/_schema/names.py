"""Find the columns that a user or a fitted model names."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from mixtura._inputs import require_columns
from mixtura._schema.spelling import unguarded
from mixtura._wording import folded, listed

_LEAST_SIMILARITY = 0.8  # Of a misspelled name: one wrong letter in five.


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the positions of the wanted names. Case and spacing count only to break a tie."""
    found = _matches(wanted, names)
    require_columns([name for name, js in zip(wanted, found, strict=True) if not js], names)
    for name, positions in zip(wanted, found, strict=True):
        if len(positions) > 1:
            raise ValueError(
                f"The name {name!r} fits the columns {listed(repr(names[j]) for j in positions)}; "
                "spell it exactly."
            )
    return [positions[0] for positions in found]


def expand_ranges(wanted: Iterable[str], names: Sequence[str]) -> tuple[str, ...]:
    """Replace each range, such as 'q1:q20', by the names from its first to its last."""
    return tuple(name for text in wanted for name in _range(text, names) or [text])


def expand_keys(given: Mapping[Any, Any], names: Sequence[str]) -> dict[Any, Any]:
    """Replace each range among the keys by its names. A column's own key wins over a range."""
    ranges = {key: _range(key, names) for key in given if isinstance(key, str)}
    expanded = {name: given[key] for key, members in ranges.items() for name in members}
    return expanded | {key: value for key, value in given.items() if not ranges.get(key)}


def expand_pairs(given: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """Pair the columns of two ranges in their order, or those of a range with one other."""
    found = dict[str, str]()
    for key, value in given.items():
        keys, values = expand_ranges([key], names), expand_ranges([value], names)
        if len(values) not in (1, len(keys)):
            raise ValueError(f"{key!r} and {value!r} must name equally many columns.")
        found |= zip(keys, values * len(keys), strict=False)
    return found


def present_columns(
    fitted: Sequence[str], names: Sequence[str], taken: Container[int | None] = ()
) -> list[str]:
    """Return the fitted columns that new rows have. The columns in `taken` have another use.

    It is an error if they have none, or if an absent one seems to be there under a misspelling.
    """
    found = dict(zip(fitted, _matches(fitted, names), strict=True))
    if not (used := {j for positions in found.values() for j in positions}):
        require_columns(fitted, names)
    unused = [name for j, name in enumerate(names) if j not in used and j not in taken]
    for name in (name for name in fitted if not found[name]):
        if alike := [other for other in unused if _is_misspelling(other, name)]:
            raise ValueError(
                f"The data has no column {name!r}, but it has {alike[0]!r}; rename that if it is "
                "the same column, and otherwise leave it out."
            )
    return [name for name in fitted if found[name]]


def _matches(wanted: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """Return the positions that each wanted name may mean. An exact name wins."""

    def key(name: str) -> str:  # A file may add a spreadsheet's apostrophe, or NumPy's '#'.
        return re.sub("^# (?=.)", "", folded(unguarded(name)))

    exact, loose = {name: j for j, name in enumerate(names)}, dict[str, list[int]]()
    for j, name in enumerate(names):
        loose.setdefault(key(name), []).append(j)
    return [[exact[name]] if name in exact else loose.get(key(name), []) for name in wanted]


def _range(text: str, names: Sequence[str]) -> Sequence[str]:
    """Return the names in a range, or none if the text is a name itself or has no known end."""
    if ":" not in text or text in names or any(_matches([text], names)):
        return ()
    splits = [(text[:i], text[i + 1 :]) for i, letter in enumerate(text) if letter == ":"]
    ends = max(splits, key=lambda ends: sum(map(bool, _matches(ends, names))))
    if not any(_matches(ends, names)):
        return ()
    try:
        first, last = find_columns(ends, names)
    except ValueError as error:
        raise ValueError(f"The range {text!r} needs a column at each end. {error}") from None
    if first > last:
        raise ValueError(
            f"The range {text!r} runs backwards, since {names[last]!r} comes before "
            f"{names[first]!r} in the data; swap its ends."
        )
    return names[first : last + 1]


def _is_misspelling(one: str, other: str) -> bool:
    """Whether two names differ by a slip. Items with other numbers, as q12 and q13, do not."""
    numbers = [[*map(int, re.findall(r"\d+", name))] for name in (one, other)]
    if all(numbers) and numbers[0] != numbers[1]:
        return False
    a, b = (re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", folded(name)) for name in (one, other))
    return sorted(a) == sorted(b) or SequenceMatcher(None, a, b).ratio() >= _LEAST_SIMILARITY
