"""Questions with several ticked choices in one cell, such as '1,3', which is no decimal."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from mixtura._io.grid import Batch
from mixtura._schema.spelling import MISSING

_CODE = "(0|[1-9][0-9]{0,2})"
_LIST = f"^{_CODE}(, ?{_CODE})*$"
_LONG_LIST = re.compile(f"({_CODE}, ?){{2,}}[0-9]{{1,2}}")
_DIGITS = re.compile(r"([1-9](,[1-9])?)?")
_UNANSWERED = "^(-[0-9]+)?$"  # Qualtrics can write -99 for a question that was seen and skipped.
_USUAL_CODES = 20  # Few questions have more choices.


def ticked_columns(
    batches: Callable[[Sequence[int]], Iterator[Batch]], columns: Sequence[int], is_survey: bool
) -> dict[int, str]:
    """Find the columns of text that list choices, with the reason to set them aside.

    Two choices also spell a decimal, so outside a survey tool's export they need more proof.
    """
    found = {j: set[str]() for j in columns}
    for batch in batches(columns) if columns else ():
        for j in list(found):
            cells = batch.column(j).drop_nulls().unique().str.strip_chars()
            is_gap = cells.str.contains(_UNANSWERED) | cells.str.to_lowercase().is_in(MISSING)
            if (answers := cells.filter(~is_gap)).str.contains(_LIST).all():
                found[j].update(answers)
            else:
                del found[j]
        if not found:
            break
    return {
        j: "several ticked choices in one cell"
        for j, cells in found.items()
        if _are_choices([tuple(map(int, cell.split(","))) for cell in cells], is_survey)
    }


def may_be_ticked(cells: Collection[str]) -> bool:
    """Whether a column's first cells list three numbers, or are single digits and pairs of them."""
    has_pairs = any(len(cell) == 3 for cell in cells) and all(map(_DIGITS.fullmatch, cells))
    return has_pairs or any(map(_LONG_LIST.fullmatch, cells))


def _are_choices(answers: Collection[tuple[int, ...]], is_survey: bool) -> bool:
    if any(len(set(codes)) < len(codes) for codes in answers):
        return False
    if any(len(codes) > 2 and codes[-1] < 100 for codes in answers):
        return True
    pairs = {codes for codes in answers if len(codes) == 2}
    firsts, seconds = {codes[0] for codes in answers}, {second for _, second in pairs}
    # Choices keep their order, whereas decimals have 1,2 beside 2,1, or 0,7, or only halves.
    are_decimals = any(pair[::-1] in pairs or 0 in pair for pair in pairs) or (
        seconds == {5} and len(pairs) > 1
    )
    if not pairs or are_decimals:
        return False
    if not is_survey:  # Each choice is also given alone, and no pair falls, as 2,1 would.
        singles = {codes[0] for codes in answers if len(codes) == 1}
        return len(pairs) > 1 and all(a < b and {a, b} <= singles for a, b in pairs)
    return max(firsts | seconds) <= _USUAL_CODES or 2 * len(seconds & firsts) >= len(seconds)
