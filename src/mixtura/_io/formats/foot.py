"""Totals, other summaries and notes at the foot of a table."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from mixtura._io.formats.header import Layout
from mixtura._io.formats.ledger import Ledger
from mixtura._io.formats.records import Row, rows_of
from mixtura._schema.numerals import is_word, looks_numeric

_HELD_ROWS = 60  # The last half may be the foot, and the first half shows what data looks like.

TOTAL = (
    r"(?i)^((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|suma|gesamt|insgesamt|итого"
    r"|합 ?계|총 ?계|소 ?계|총 ?합계?|合計|合计|总计)( ?\(.*\))? ?:?$"
)
# These may also be a row's category, so they count only at the foot.
_SUMMARY = re.compile(
    r"(mean|average|avg|median|min(imum)?|max(imum)?|range|count|n|all|overall|var(iance)?"
    r"|s\.?[de]|std?\.? ?(dev|err)?|standard (deviation|error)|mittelwert|moyenne"
    r"|평균|표준편차|계|전체)\.? ?:?|(grand |sub ?)?totals?\b.*|.*\btotal",
    re.I,
)
_FOOTNOTE = re.compile(r"(sources?|notes?|quelle|출처|자료|주) ?[:)].*|[*※†©].*|\(\d+ rows.*", re.I)


def without_foot(
    parts: Iterator[pl.DataFrame], layout: Layout, ledger: Ledger
) -> Iterator[pl.DataFrame]:
    """The last records are held back until the end shows whether they are data."""
    held = next(parts)
    for part in parts:
        records = pl.concat([held, part])
        yield records[:-_HELD_ROWS]
        held = records[-_HELD_ROWS:]
    rows = [row for row in rows_of(held[-_HELD_ROWS:]) if any(row.cells)]
    for _ in range(min(_HELD_ROWS // 2, len(rows) - 1)):
        last = rows.pop()
        if _is_summary(last, rows):
            ledger.add("total", [last.line])
        elif _is_footnote(last, rows[-1], layout):
            ledger.add("footnote", [last.line])
        else:
            break
        held = held.filter(pl.col("line") < last.line)
    yield held


def _is_summary(row: Row, before: Sequence[Row]) -> bool:
    position, label = _label(row)
    if not _SUMMARY.fullmatch(label):
        return False
    above = [other.cells[position] for other in before if position < len(other.cells)]
    words = list(filter(is_word, above))
    if words and (row.line == before[-1].line + 1):
        # Among categories or initials, 'N' and 'All' are as likely one more of them.
        is_short = len(label) < 4 and label.isascii()
        if is_short and (len(set(words)) < len(words) or len(words[0]) < 4):
            return False
    return label not in words


def _is_footnote(row: Row, previous: Row, layout: Layout) -> bool:
    position, label = _label(row)
    n_numbers = sum(looks_numeric(row.cells[j]) for j in layout.numeric if j < len(row.cells))
    if not any(map(is_word, row.cells)):  # A lone '*' is a gap.
        return False
    if _FOOTNOTE.fullmatch(label) and 2 * n_numbers <= len(layout.numeric):
        return True
    if n_numbers or not is_word(label):
        return False
    is_lone = sum(map(bool, row.cells)) == 1
    is_apart = row.line > previous.line + 1 or len(row.cells) < layout.width
    is_misplaced = position in layout.numeric and layout.width > 1
    return (is_apart and is_lone) or (" " in label and (is_apart or is_misplaced))


def _label(row: Row) -> tuple[int, str]:
    return next((j, cell) for j, cell in enumerate(row.cells) if cell)
