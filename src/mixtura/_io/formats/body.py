"""Keep the rows of data in a text or a sheet, and write a note on every other row."""

import itertools
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence

import polars as pl

from mixtura._io.formats.header import HEAD_ROWS, HeaderLayout, find_layout
from mixtura._io.formats.questionnaires import (
    is_qualtrics,
    may_be_ticked,
    qualtrics_columns,
    ticked_columns,
)
from mixtura._io.formats.records import Row, rows_of
from mixtura._io.grid import Batch, Grid, Replay
from mixtura._io.names import distinct_names
from mixtura._io.options import Options
from mixtura._schema.numerals import is_word, looks_numeric
from mixtura._wording import listed

_HEAD_CELLS = 1 << 15
_LEAST_HEAD_ROWS = 50
_LEAST_RECORDS = 10
_MOST_SPACINGS = 2  # Different distances between the empty rows that merely part a table's blocks.
_MOST_TOTALS = 0.4  # Of the rows. If more are called 'total', that is a category.

_cells, _line = pl.col("cells"), pl.col("line")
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
_MOST_SHOWN = 5
_NOTES = {
    "above": "Left out {rows} above the data, as titles or units; --header-row places the header.",
    "empty": "Left out {rows}: empty.",
    "rule": "Left out {rows}: ruled lines.",
    "header": "Left out {rows}: the header again.",
    "comment": "Left out {rows}: comments; --keep-rows keeps them.",
    "total": "Left out {rows}: totals or other summaries; --keep-rows keeps them.",
    "footnote": "Left out {rows}: notes below the data; --keep-rows keeps them.",
    "short": "Found too few cells in {rows}; the last columns are read as missing there.",
    "spanning": "A cell in quotation marks runs on from {rows} into the next.",
}


class Ledger:
    """Counts the rows that were left out or read with a doubt, and names the first few."""

    def __init__(self, unit: str, notes: Iterable[str]) -> None:
        self.unit, self.remarks = unit, list(notes)
        self._counts, self._first = Counter[str](), dict[str, list[int]]()

    def add(self, kind: str, lines: pl.Series | Sequence[int]) -> None:
        if len(lines):
            self._counts[kind] += len(lines)
            first = [*self._first.get(kind, ()), *lines[:_MOST_SHOWN]]
            self._first[kind] = sorted(first)[:_MOST_SHOWN]

    def notes(self) -> list[str]:
        kinds = filter(self._counts.__contains__, _NOTES)
        return [*self.remarks, *(_NOTES[kind].format(rows=self._rows(kind)) for kind in kinds)]

    def _rows(self, kind: str) -> str:
        count, shown = self._counts[kind], [str(line) for line in self._first[kind]]
        more = [f"{count - len(shown):,} more"] if count > len(shown) else []
        return f"{self.unit}{'s' if count > 1 else ''} {listed([*shown, *more])}"


def body_grid(
    records: Iterator[pl.DataFrame],
    separator: str | None,
    ledger: Ledger,
    options: Options,
    comments: Container[int] = (),
) -> Grid:
    """Return the grid of a text's or a sheet's records. A sheet has no `separator`."""
    first = next(records, None)
    if first is None:
        raise ValueError("The file holds no rows.")
    head = _head(first.filter(_line >= (options.header_row or 0)))
    layout = find_layout(head, options.header_row, ledger.unit, comments)
    written = layout.header.cells if layout.header else [""] * layout.width
    names, renamed = distinct_names(written)
    ledger.remarks += [*layout.notes, *renamed]

    fault = _why_no_data(layout, head, options.keep_rows)
    parts = (_data_rows(part, layout, fault, ledger) for part in itertools.chain([first], records))
    kept = parts if options.keep_rows else _without_foot(parts, layout, ledger)
    batches = (_as_batch(part, layout, separator, ledger) for part in kept if len(part))
    replay = Replay(batches)
    return Grid(
        names,
        (pl.String(),) * len(names),
        replay,
        ledger.notes,
        ledger.unit,
        unnamed=frozenset(j for j, cell in enumerate(written) if not cell),
        aside=_columns_to_set_aside(names, layout, head, replay),
        by_hand=True,
        separator=separator,
    )


def _columns_to_set_aside(
    names: Sequence[str], layout: HeaderLayout, head: Sequence[Row], replay: Replay
) -> dict[int, str]:
    """Find a survey tool's own columns, and those that list several choices."""
    top = layout.header.line if layout.header else layout.start
    below = [row.cells for row in head if top < row.line < layout.start]
    if any(map(is_qualtrics, [names, *below])):
        return ticked_columns(replay, range(len(names)), True) | qualtrics_columns(names, *below)
    # Other tables are spared a pass over their rows, unless the first of them give a reason.
    rows = (row.cells[: len(names)] for row in head if row.line >= layout.start)
    columns = itertools.zip_longest(*rows, fillvalue="")
    suspects = [j for j, cells in enumerate(columns) if may_be_ticked({*cells})]
    return ticked_columns(replay, suspects, False)


def _head(records: pl.DataFrame) -> list[Row]:
    widest = records["cells"].list.len().to_numpy().max(initial=1)
    return rows_of(records.head(min(max(_HEAD_CELLS // widest, _LEAST_HEAD_ROWS), HEAD_ROWS)))


def _why_no_data(layout: HeaderLayout, head: Sequence[Row], keep_rows: bool) -> pl.Expr:
    """Return an expression for why a row is no data: a key of `_NOTES`, or null for data."""
    filled = _cells.list.filter(pl.element() != "")
    label = filled.list.first()
    is_record = (_cells.list.len() >= layout.width) & _has_blank_records(layout, head)
    tests = {
        "empty": label.is_null() & (~is_record | (_line < layout.start)),
        "above": _line < layout.start,
        "rule": label.str.contains("[-=_]{3}") & filled.list.join("").str.contains("^[-=_+:| ]*$"),
    }
    if layout.header:
        tests["header"] = _cells.list.head(layout.width) == layout.header.cells
    if not keep_rows:
        # '#1' may be a row's name, and '#N/A' a gap.
        is_remark = label.str.contains(r"^#[^0-9]") & (_cells.list.len() < layout.width)
        tests["comment"] = label.str.contains(r"^#+(\s|$)") | is_remark
        n_totals = sum(bool(re.match(TOTAL, row.cells[0])) for row in head if row.cells)
        if n_totals <= max(_MOST_TOTALS * len(head), 1):
            tests["total"] = label.str.contains(TOTAL)
    return pl.coalesce(pl.when(test).then(pl.lit(kind)) for kind, test in tests.items())


def _has_blank_records(layout: HeaderLayout, head: Sequence[Row]) -> bool:
    """Whether rows of empty cells are people who answered nothing, rather than spacing.

    They are in a table of boxes to tick, and where they lie at random in a table with other gaps.
    """
    rows = [row for row in head if row.line >= layout.start and len(row.cells) >= layout.width > 1]
    filled = [row.cells[: layout.width] for row in rows if any(row.cells)]
    if all(map(all, filled)) or len(filled) < _LEAST_RECORDS:
        return False
    are_boxes = all(len({*column} - {""}) <= 1 for column in zip(*filled, strict=True))
    ends = [b.line for a, b in itertools.pairwise(rows) if any(b.cells) and not any(a.cells)]
    return are_boxes or len({b - a for a, b in itertools.pairwise(ends)}) > _MOST_SPACINGS


def _data_rows(
    records: pl.DataFrame, layout: HeaderLayout, fault: pl.Expr, ledger: Ledger
) -> pl.DataFrame:
    records = records.with_columns(_cells.list.eval(pl.element().str.strip_chars()))
    if layout.header:
        records = records.filter(_line != layout.header.line)
    # Most rows start with a number, and need no closer look.
    is_usual = _cells.list.first().fill_null("").str.contains("^-?[0-9]") & (_line >= layout.start)
    dropped = records.filter(~is_usual).select(_line, kind=fault).drop_nulls()
    for (kind,), rows in dropped.group_by("kind"):
        ledger.add(kind, rows["line"])
    return records.filter(~_line.is_in(dropped["line"].implode())) if len(dropped) else records


def _as_batch(
    records: pl.DataFrame, layout: HeaderLayout, separator: str | None, ledger: Ledger
) -> Batch:
    """Turn records into columns. Too many cells are an error, and too few get a note."""
    width, length = layout.width, _cells.list.len()
    wrong = uneven = records.filter(length != width)
    # Between spaces nothing shows which cell is absent.
    if not (is_spaced := separator is not None and not separator.strip(" ")):
        wrong = uneven.filter(_cells.list.slice(width).list.join("") != "")
    if len(wrong):
        line, cells = wrong.row(0)
        usual = f"the header in line {layout.header.line:,}" if layout.header else "the table"
        remedy = "write NA in gaps and " if is_spaced else ""
        raise ValueError(
            f"{ledger.unit.capitalize()} {line:,} has {len(cells):,} cells, but {usual} has "
            f"{width:,}; {remedy}put cells that hold the separator in quotes, or check "
            "--separator and --header-row."
        )
    ledger.add("short", uneven.filter(length < width)["line"])
    columns = records["cells"].list.to_struct(fields=list(map(str, range(width)))).struct.unnest()
    return Batch(records["line"].to_numpy(), columns)


def _without_foot(
    parts: Iterator[pl.DataFrame], layout: HeaderLayout, ledger: Ledger
) -> Iterator[pl.DataFrame]:
    """Yield the records without the summaries and notes below the data."""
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


def _is_footnote(row: Row, previous: Row, layout: HeaderLayout) -> bool:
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
