"""Exports of survey tools, which put the wording of each question below its name."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from mixtura._io.formats.records import Row
from mixtura._schema.numerals import is_word, looks_numeric
from mixtura._wording import folded

_MOST_TITLES = 5
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
_SENTENCE = re.compile(r"\?|\S+( \S+){3}")
# What Qualtrics notes about a response, as far as it is numbers.
_RECORDS = re.compile(
    r"status|progress|duration\(inseconds\)|finished|location(latitude|longitude|accuracy)"
    r"|externalreference|q_(recaptcha|relevantid)\w+"
)


class Heading(NamedTuple):
    names: Row
    last: Row


def find_heading(rows: Sequence[Row], numeric: Sequence[int]) -> Heading | None:
    """Names, then wordings, and in Qualtrics's text files a third row of JSON.

    A row of data has no words in the `numeric` columns, however long its remarks are.
    """
    top = rows[: _MOST_TITLES + 3]
    for i, row in enumerate(top):
        if i and _IMPORT_ID.match(row.cells[0]):
            return Heading(top[max(i - 2, 0)], row)
    for names, wordings in itertools.pairwise(top):
        if any(map(looks_numeric, names.cells)):  # The data has begun.
            break
        is_data = not any(is_word(cell) for j, cell in enumerate(wordings.cells) if j in numeric)
        if not is_data and _are_wordings(wordings.cells, names.cells):
            return Heading(names, wordings)
    return None


def bookkeeping(names: Sequence[str]) -> dict[int, str]:
    """The columns of a Qualtrics export that are no answers."""
    lowered = [folded(name).replace(" ", "") for name in names]
    if not {"startdate", "responseid"} <= set(lowered):
        return {}
    return {
        j: "the survey tool's records" for j, name in enumerate(lowered) if _RECORDS.fullmatch(name)
    }


def _are_wordings(cells: Sequence[str], names: Sequence[str]) -> bool:
    if not 1 < len(cells) == len(names) == len(set(filter(None, names))):
        return False
    if not all(cells) or any(map(looks_numeric, cells)):
        return False
    are_short = 4 * sum(" " in name for name in names) <= len(names)
    is_spelled_out = any(
        _SENTENCE.search(cell) or (" " in cell and cell.replace(" ", "") == name)
        for name, cell in zip(names, cells, strict=True)
    )
    return are_short and is_spelled_out
