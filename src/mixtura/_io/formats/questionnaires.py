"""Exports of survey tools: their extra header rows, their own columns, and lists of choices."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from mixtura._io.formats.records import Row
from mixtura._io.grid import Batch
from mixtura._schema.numerals import is_word, looks_numeric
from mixtura._schema.spelling import MISSING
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
_CODE = "(0|[1-9][0-9]{0,2})"
_LIST = f"^{_CODE}(, ?{_CODE})*$"
_LONG_LIST = re.compile(f"({_CODE}, ?){{2,}}[0-9]{{1,2}}")
_DIGITS = re.compile(r"([1-9](,[1-9])?)?")
_UNANSWERED = "^(-[0-9]+)?$"  # Qualtrics can write -99 for a question that was seen and skipped.
_USUAL_CODES = 20  # Few questions have more choices.


def find_heading(rows: Sequence[Row], numeric: Sequence[int]) -> tuple[Row, Row] | None:
    """Return the first and last row of an export's header: names, wordings and perhaps JSON.

    A row of data has no words in the `numeric` columns, however long its remarks are.
    """
    top = rows[: _MOST_TITLES + 3]
    for i, row in enumerate(top):
        if i and _IMPORT_ID.match(row.cells[0]):
            return top[max(i - 2, 0)], row
    for names, wordings in itertools.pairwise(top):
        if any(map(looks_numeric, names.cells)):  # The data has begun.
            break
        n_words = sum(is_word(cell) for j, cell in enumerate(wordings.cells) if j in numeric)
        # Qualtrics's older exports call the records V1 to V10, and name them below.
        is_known = is_qualtrics(wordings.cells if names.cells[0] == "V1" else names.cells)
        if (is_known and 2 * n_words > len(numeric)) or (
            n_words and _are_wordings(wordings.cells, names.cells)
        ):
            return names, wordings
    return None


def is_qualtrics(cells: Sequence[str]) -> bool:
    """Whether a row above the data shows that Qualtrics wrote the table."""
    names = set(map(_squeezed, cells))
    return (
        any(map(_IMPORT_ID.match, cells))
        or ("responseid" in names and bool(names & {"startdate", "recordeddate"}))
        or ("durationinseconds" in names and bool(names & {"responseid", "recordeddate"}))
        or {"durationinseconds", "progress", "finished"} <= names
    )


def qualtrics_columns(names: Sequence[str], *below: Sequence[str]) -> dict[int, str]:
    """Find the columns of a Qualtrics export that are no answers, with the reason for each.

    `below` are the rows of wordings and of JSON. The JSON is in English in every export.
    """
    reasons, seen = dict[int, str](), set[str]()
    browser = _browser_columns(names)
    for j, name in enumerate(names):
        texts = [row[j] for row in below if j < len(row)]
        aliases = [name, *(found[1] or "" for text in texts if (found := _IMPORT_ID.match(text)))]
        keys = set(map(_squeezed, aliases))
        is_older = name == f"V{j + 1}" and j < 10 and any(map(is_qualtrics, below))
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
    """Whether the cells spell out the questions that have these short names."""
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
    """Whether cells such as '1,3' list ticked choices, rather than decimals."""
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
