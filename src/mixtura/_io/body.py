"""Keep the rows of data, and account for every other row."""

import itertools
import re
from collections.abc import Iterator, Sequence

import polars as pl

from mixtura._io.grid import Batch, Grid, Replay
from mixtura._io.header import HEAD_ROWS, Layout, find_layout
from mixtura._io.ledger import Ledger
from mixtura._io.names import distinct_names
from mixtura._io.numerals import is_word, looks_numeric
from mixtura._io.options import Options
from mixtura._io.records import Row, rows_of

_FOOT_ROWS = 30
_HEAD_CELLS = 1 << 15
_TOTAL = (
    r"(?i)^((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|suma|gesamt|insgesamt|итого"
    r"|합 ?계|총 ?계|소 ?계|총 ?합계?|合計|合计|总计)( ?\(.*\))? ?:?$"
)
# These may also be a row's category, so they count only at the foot.
_SUMMARY = re.compile(
    r"(mean|average|avg|median|min(imum)?|max(imum)?|count|n|sd|std( ?dev)?|stdev|all|overall"
    r"|mittelwert|moyenne|평균|표준편차|계|전체)\.? ?:?|(grand |sub ?)?total\b.*|.*\btotal",
    re.I,
)
_FOOTNOTE = re.compile(r"(sources?|notes?|quelle|출처|자료|주) ?[:)].*|[*※†©].*|\(\d+ rows.*", re.I)
_RULE = r"^[-=_+:| ]*[-=_]{3}[-=_+:| ]*$"

_cells, _line = pl.col("cells"), pl.col("line")


def body_grid(
    records: Iterator[pl.DataFrame], separator: str | None, ledger: Ledger, options: Options
) -> Grid:
    """`separator` is None for a sheet."""
    first = next(records, None)
    if first is None:
        raise ValueError("The file holds no rows.")
    below = first.filter(_line >= (options.header_row or 0))
    n_head = _HEAD_CELLS // max(below["cells"].list.len().to_numpy().max(initial=0), 1)
    head = rows_of(below.head(min(max(n_head, 50), HEAD_ROWS)))
    layout = find_layout(head, options.header_row, ledger.unit)
    written = layout.header.cells if layout.header else [""] * layout.width
    names, renamed = distinct_names(written)
    ledger.remarks += [*layout.notes, *renamed]

    parts = (
        _data_rows(part, layout, ledger, options) for part in itertools.chain([first], records)
    )
    if not options.keep_rows:
        parts = (part for part in _without_foot(parts, layout, ledger))
    batches = (_widened(part, layout, separator, ledger) for part in parts if len(part))
    return Grid(
        names,
        (pl.String(),) * len(names),
        Replay(batches),
        ledger.notes,
        ledger.unit,
        unnamed=frozenset(j for j, cell in enumerate(written) if not cell),
        by_hand=True,
    )


def _data_rows(
    records: pl.DataFrame, layout: Layout, ledger: Ledger, options: Options
) -> pl.DataFrame:
    """Without the rows that are no data wherever they stand."""
    header = layout.header
    records = records.with_columns(_cells.list.eval(pl.element().str.strip_chars()))
    records = records.filter(_line != (header.line if header else 0))
    # Few rows start with anything but a digit, so only those need a closer look.
    odd = records.filter(
        ~_cells.list.first().fill_null("").str.contains(r"^-?[0-9]")
        | (_line < layout.start)
        | (_cells.list.first() == (header.cells[0] if header else ""))
    )
    filled = _cells.list.filter(pl.element() != "")
    label, is_above = filled.list.first(), _line < layout.start
    is_repeat = _cells.list.head(layout.width) == header.cells if header else pl.lit(False)
    is_bare = ~pl.any_horizontal(
        False,
        *(
            _cells.list.get(j, null_on_oob=True).str.contains(r"^-?[0-9.,]+$").fill_null(False)
            for j in layout.numeric[:8]
        ),
    )
    is_comment = label.str.contains(r"^#(\s|$)") | (
        label.str.starts_with("#") & is_bare & (_cells.list.len() < layout.width)
    )
    kinds = {
        "empty": label.is_null(),
        "above": is_above,
        "rule": filled.list.join("").str.contains(_RULE) & label.str.contains(r"[-=_]{3}"),
        "header": is_repeat,
    }
    if not options.keep_rows:
        kinds |= {"comment": is_comment, "total": label.str.contains(_TOTAL)}
    kind = pl.coalesce(pl.when(test).then(pl.lit(name)) for name, test in kinds.items())
    dropped = odd.select(_line, kind=kind).drop_nulls()
    for (name,), rows in dropped.group_by("kind"):
        ledger.add(name, rows["line"])
    return records.filter(~_line.is_in(dropped["line"].implode())) if len(dropped) else records


def _without_foot(
    parts: Iterator[pl.DataFrame], layout: Layout, ledger: Ledger
) -> Iterator[pl.DataFrame]:
    """The last rows are held back until the end shows them to be summaries or notes."""
    held = next(parts)
    for part in parts:
        rows = pl.concat([held, part])
        yield rows[: -2 * _FOOT_ROWS]
        held = rows[-2 * _FOOT_ROWS :]
    rows, n_kept = rows_of(held[-2 * _FOOT_ROWS :]), len(held)
    for _ in range(min(_FOOT_ROWS, len(rows) - 1)):
        last = rows.pop()
        if (kind := _foot_kind(last, rows, layout)) is None:
            break
        ledger.add(kind, [last.line])
        n_kept -= 1
    yield held[:n_kept]


def _foot_kind(row: Row, before: Sequence[Row], layout: Layout) -> str | None:
    position, label = next((j, cell) for j, cell in enumerate(row.cells) if cell)
    if not is_word(label):
        return None
    above = [other.cells[position] for other in before if position < len(other.cells)]
    if _SUMMARY.fullmatch(label):
        # A column of categories repeats itself. A column of names or of numbers does not.
        words = list(filter(is_word, above))
        is_category = label in words or (len(label) < 4 and len(set(words)) < len(words))
        return None if is_category else "total"
    n_numbers = sum(looks_numeric(row.cells[j]) for j in layout.numeric if j < len(row.cells))
    if _FOOTNOTE.fullmatch(label) and (not n_numbers or 2 * n_numbers < len(layout.numeric)):
        return "footnote"
    is_misplaced = position in layout.numeric and layout.width > 1
    is_apart = row.line > before[-1].line + 1 or len(row.cells) < layout.width
    is_sentence = " " in label and (is_apart or is_misplaced)
    is_lone = sum(map(bool, row.cells)) == 1
    return "footnote" if not n_numbers and (is_sentence or (is_lone and is_apart)) else None


def _widened(records: pl.DataFrame, layout: Layout, separator: str | None, ledger: Ledger) -> Batch:
    width, length = layout.width, _cells.list.len()
    uneven = records.filter(length != width)
    wrong = _cells.list.slice(width).list.join("") != ""
    if separator and not separator.strip(" "):  # Nothing tells which cell is absent.
        wrong = pl.lit(True)
    for line, cells in uneven.filter(wrong).head(1).iter_rows():
        raise ValueError(_uneven(line, len(cells), layout, separator, ledger.unit))
    ledger.add("short", uneven.filter(length < width)["line"])
    columns = records["cells"].list.to_struct(fields=list(map(str, range(width)))).struct.unnest()
    return Batch(records["line"].to_numpy(), columns)


def _uneven(line: int, n_cells: int, layout: Layout, separator: str | None, unit: str) -> str:
    usual = f"the header in {unit} {layout.header.line:,}" if layout.header else "the table"
    remedy = "check --header-row"
    if separator and separator.strip(" "):
        remedy = (
            f"put cells that hold {separator!r} in quotes, or check --separator and --header-row"
        )
    elif separator:
        remedy = (
            "write NA in gaps and quote text with spaces, or check --separator and --header-row"
        )
    return f"{unit.capitalize()} {line:,} has {n_cells:,} cells, but {usual} has {layout.width:,}; {remedy}."
