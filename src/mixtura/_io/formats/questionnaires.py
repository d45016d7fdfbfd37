"""Exports of survey tools, which put the wording of each question below its name."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mixtura._io.formats.records import Row
from mixtura._schema.numerals import is_word, looks_numeric
from mixtura._wording import folded

_MOST_TITLES = 5
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["'](?:\s*:\s*["']([^"']*))?""")
_SENTENCE = re.compile(r"\?|\S+( \S+){3}")

# These match squeezed names, since SPSS, Stata and R each mangle the spaces in their own way.
_RECORDS = re.compile(
    "(start|end|recorded)date|status|ipaddress|progress|durationinseconds|finished|recordid"
    "|response(id|set|type)|recipient(lastname|firstname|email)|external(data)?reference"
    "|location(latitude|longitude|accuracy)|distributionchannel|userlanguage"
    "|q(recaptcha|relevantid|straightlining|unanswered|duplicate|datapolicy|ambiguoustext)[a-z]*"
    "|q(ballotboxstuffing|totalduration|terminateflag|language|url|chl)"
)
_TIMING = re.compile(r"(firstclick|lastclick|pagesubmit|clickcount)\d*$")
_BROWSER = re.compile(
    "(.*?)(browser|(?:flash)?version|os|operatingsystem|(?:screen)?resolution|javasupport|useragent)"
)
_QUESTION = re.compile(r"q(id)?\d+")

_ORDER_NAME = re.compile(
    r"_DO($|_(?![A-Z]+(_|$)))|^DO[-_.](Q|BL|BR)[-_.]|(?i:^(q|qid|fl)[\d_. -]+do([_. -]|$))"
)
_ORDER_WORDING = re.compile(r"(^|- ?)Display Order\b")
_TIMING_WORDING = re.compile(
    r"(?i)(- ?|Timing)(First ?Click|Last ?Click|Page ?Submit|Click ?Count)#?$"
)
_BROWSER_WORDING = re.compile(r"(?i)^(Browser )?Meta Info ?-")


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
        n_words = sum(is_word(cell) for j, cell in enumerate(wordings.cells) if j in numeric)
        # Qualtrics's older exports call the records V1 to V10, and name them below.
        is_known = is_export(wordings.cells if names.cells[0] == "V1" else names.cells)
        if (is_known and 2 * n_words > len(numeric)) or (
            n_words and _are_wordings(wordings.cells, names.cells)
        ):
            return Heading(names, wordings)
    return None


def is_export(cells: Sequence[str]) -> bool:
    """Whether a row above the data shows that Qualtrics wrote the table."""
    names = set(map(_squeezed, cells))
    return (
        any(map(_IMPORT_ID.match, cells))
        or ("responseid" in names and bool(names & {"startdate", "recordeddate"}))
        or ("durationinseconds" in names and bool(names & {"responseid", "recordeddate"}))
        or {"durationinseconds", "progress", "finished"} <= names
    )


def bookkeeping(names: Sequence[str], *below: Sequence[str]) -> dict[int, str]:
    """Find the columns of a Qualtrics export that are no answers, with the reason for each.

    `below` are the rows of wordings and of JSON. The JSON is in English in every export.
    """
    reasons, seen = dict[int, str](), set[str]()
    browser = _browser_columns(names)
    for j, name in enumerate(names):
        texts = [row[j] for row in below if j < len(row)]
        aliases = [name, *(found[1] or "" for text in texts if (found := _IMPORT_ID.match(text)))]
        keys = set(map(_squeezed, aliases))
        is_older = name == f"V{j + 1}" and j < 10 and any(map(is_export, below))
        # The records come first, so a second 'status' is a question.
        if is_older or any(map(_RECORDS.fullmatch, keys - seen)):
            reasons[j] = "the survey tool's records"
        elif any(map(_TIMING.search, keys)) or any(map(_TIMING_WORDING.search, texts)):
            reasons[j] = "the survey tool's page timings"
        elif any(map(_ORDER_NAME.search, aliases)) or any(map(_ORDER_WORDING.search, texts)):
            reasons[j] = "the survey tool's display orders"
        elif j in browser or any(map(_BROWSER_WORDING.search, texts)):
            reasons[j] = "the survey tool's notes on the browser"
        seen |= keys
    return reasons


def _browser_columns(names: Sequence[str]) -> set[int]:
    """Find 'meta_Version' beside 'meta_Browser', but not a lone 'conflict_resolution'."""
    parts = {j: m.groups() for j, n in enumerate(names) if (m := _BROWSER.fullmatch(_squeezed(n)))}
    stems = Counter(stem for stem, _ in parts.values())
    return {j for j, (stem, _) in parts.items() if stems[stem] > 1 or _QUESTION.fullmatch(stem)}


def _squeezed(name: str) -> str:
    """Keep only the letters and digits, in lower case."""
    return "".join(filter(str.isalnum, folded(name)))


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
