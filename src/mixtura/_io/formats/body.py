"""Keep the rows of data, and account for every other row."""

import itertools
import re
from collections.abc import Container, Iterator, Sequence

import polars as pl

from mixtura._io.formats.foot import TOTAL, without_foot
from mixtura._io.formats.header import HEAD_ROWS, Layout, find_layout
from mixtura._io.formats.ledger import Ledger
from mixtura._io.formats.questionnaires import bookkeeping, is_export
from mixtura._io.formats.records import Row, rows_of
from mixtura._io.formats.ticks import may_be_ticked, ticked_columns
from mixtura._io.grid import Batch, Grid, Replay
from mixtura._io.names import distinct_names
from mixtura._io.options import Options

_HEAD_CELLS = 1 << 15
_LEAST_HEAD_ROWS = 50
_LEAST_RECORDS = 10
_MOST_SPACINGS = 2  # Different distances between the empty rows that merely part a table's blocks.
_MOST_TOTALS = 0.4  # Of the rows. If more are called 'total', that is a category.

_cells, _line = pl.col("cells"), pl.col("line")


def body_grid(
    records: Iterator[pl.DataFrame],
    separator: str | None,
    ledger: Ledger,
    options: Options,
    comments: Container[int] = (),
) -> Grid:
    """`separator` is None for a sheet, which has no lines of `comments` either."""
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
    kept = parts if options.keep_rows else without_foot(parts, layout, ledger)
    batches = (_widened(part, layout, separator, ledger) for part in kept if len(part))
    replay = Replay(batches)
    return Grid(
        names,
        (pl.String(),) * len(names),
        replay,
        ledger.notes,
        ledger.unit,
        unnamed=frozenset(j for j, cell in enumerate(written) if not cell),
        aside=_no_answers(names, layout, head, replay),
        by_hand=True,
        separator=separator,
    )


def _no_answers(
    names: Sequence[str], layout: Layout, head: Sequence[Row], replay: Replay
) -> dict[int, str]:
    """Find a survey tool's own columns, and those that list several choices."""
    top = layout.header.line if layout.header else layout.start
    below = [row.cells for row in head if top < row.line < layout.start]
    if any(map(is_export, [names, *below])):
        return ticked_columns(replay, range(len(names)), True) | bookkeeping(names, *below)
    # Other tables are spared a pass over their rows, unless the first of them give a reason.
    rows = (row.cells[: len(names)] for row in head if row.line >= layout.start)
    columns = itertools.zip_longest(*rows, fillvalue="")
    suspects = [j for j, cells in enumerate(columns) if may_be_ticked({*cells})]
    return ticked_columns(replay, suspects, False)


def _head(records: pl.DataFrame) -> list[Row]:
    widest = records["cells"].list.len().to_numpy().max(initial=1)
    return rows_of(records.head(min(max(_HEAD_CELLS // widest, _LEAST_HEAD_ROWS), HEAD_ROWS)))


def _why_no_data(layout: Layout, head: Sequence[Row], keep_rows: bool) -> pl.Expr:
    """A kind of the ledger's for the rows that are no data wherever they stand, else null."""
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


def _has_blank_records(layout: Layout, head: Sequence[Row]) -> bool:
    """Whether rows of empty cells are people who answered nothing, and no spacing.

    They are among boxes to tick, and where they lie at random among rows with some empty cells.
    """
    rows = [row for row in head if row.line >= layout.start and len(row.cells) >= layout.width > 1]
    filled = [row.cells[: layout.width] for row in rows if any(row.cells)]
    if all(map(all, filled)) or len(filled) < _LEAST_RECORDS:
        return False
    are_boxes = all(len({*column} - {""}) <= 1 for column in zip(*filled, strict=True))
    ends = [b.line for a, b in itertools.pairwise(rows) if any(b.cells) and not any(a.cells)]
    return are_boxes or len({b - a for a, b in itertools.pairwise(ends)}) > _MOST_SPACINGS


def _data_rows(
    records: pl.DataFrame, layout: Layout, fault: pl.Expr, ledger: Ledger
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


def _widened(records: pl.DataFrame, layout: Layout, separator: str | None, ledger: Ledger) -> Batch:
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
