"""Settle how numbers are written in each column: the decimal mark, units, and words among them."""

from collections.abc import Collection, Mapping

import polars as pl

from mixtura._io.columns.scan import CellProfile, Example, scan
from mixtura._io.grid import Grid
from mixtura._io.options import Options
from mixtura._schema.numerals import Kind
from mixtura._wording import counted, folded, listed, named_columns

_PROOF = {".": (Kind.POINT, Kind.GROUPED_POINT), ",": (Kind.COMMA, Kind.GROUPED_COMMA)}
_EITHER = {".": Kind.EITHER_POINT, ",": Kind.EITHER_COMMA}
_OTHER = {".": ",", ",": "."}
_NAME = {".": "point", ",": "comma"}
_NEAR_ZERO = 0.2  # Of the highest value. Ages and heights start above that.
_LOW_MEAN = 0.4  # Of the range. Counts thin out upwards, and ratings seldom do.


def settle_marks(
    grid: Grid, profiles: Mapping[int, CellProfile], options: Options
) -> tuple[dict[int, str], str | None, list[str]]:
    """Return each column's mark, the one for the next file, and notes. Refuse unclear cells."""
    for j, profile in profiles.items():
        # Among new rows a word costs only its row, unless it is a weight or the column is wrong.
        is_weight = options.weights is not None and folded(grid.names[j]) == folded(options.weights)
        if not options.schema or is_weight or profile.n_words > max(profile.n_numbers, 1):
            _refuse_words(grid, j, profile)
        _refuse_mixed_units(grid, j, profile)
    decimal, inherited = (
        (options.decimal, []) if options.decimal else _inherited_mark(grid, profiles, options)
    )
    marks, notes = _column_marks(grid, profiles, decimal)
    return marks, decimal or _mark_to_remember(profiles, marks), inherited + notes


def _column_marks(
    grid: Grid, profiles: Mapping[int, CellProfile], decimal: str | None
) -> tuple[dict[int, str], list[str]]:
    proven = {j: _proven_mark(grid, j, profile, decimal) for j, profile in profiles.items()}
    in_file = set(filter(None, proven.values()))
    marks, doubts = {}, []
    for j, profile in profiles.items():
        marks[j], is_sure = proven[j] or _likely_mark(grid, j, profile, in_file), bool(in_file)
        grouped = profile.earliest(_EITHER[_OTHER[marks[j]]])
        unproven = profile.earliest(Kind.EITHER_POINT)
        if decimal is None and grouped and not profile.counts[_PROOF[marks[j]][1]]:
            if proven[j]:  # 1,234 among 5.1 and 4.9 is as likely a slip as a thousand.
                raise ValueError(_ambiguous(grid, j, grouped))
            doubts.append((j, grouped))
        elif unproven and not is_sure and not grid.point_is_usual:
            doubts.append((j, unproven))
    notes = [
        f"{grid.place(cell.line, j)} holds {_quoted(cell.text)}; it and its like are read with a "
        f"decimal {_NAME[marks[j]]}, as {_as_read(cell, marks[j])}; --decimal overrides that."
        for j, cell in doubts[:1]
    ]
    return marks, [*notes, *_notes_on_units(grid, profiles)]


def _mark_to_remember(profiles: Mapping[int, CellProfile], marks: Mapping[int, str]) -> str | None:
    """Return the mark of a file with commas in its numbers, which a few new rows may not show."""
    commas = [Kind.COMMA, Kind.GROUPED_COMMA, Kind.GROUPED_POINT, Kind.EITHER_COMMA]
    in_file = set(marks.values())
    has_commas = any(profile.earliest(*commas) for profile in profiles.values())
    return in_file.pop() if has_commas and len(in_file) == 1 else None


def _inherited_mark(
    grid: Grid, profiles: Mapping[int, CellProfile], options: Options
) -> tuple[str | None, list[str]]:
    """Return the fitted file's mark, if a cell needs one and this file does not contradict it."""
    mark = options.saved.decimal
    unclear = [(cell, j) for j, p in profiles.items() if (cell := p.earliest(*_EITHER.values()))]
    if mark is None or not unclear:
        return None, []
    shown = _marks_in_file(grid, profiles, options)
    if _OTHER[mark] in shown:
        return None, []
    cell, j = min(unclear)
    # Another separator means another program, so its 1.234 need not be a thousand.
    if not shown and grid.separator != options.saved.separator and mark not in cell.text:
        if grid.separator == mark:
            return None, []
        raise ValueError(_ambiguous(grid, j, cell))
    return mark, [
        f"{grid.place(cell.line, j)} holds {_quoted(cell.text)}; it and its like are read as "
        f"in the fitted file, as {_as_read(cell, mark)}; --decimal overrides that."
    ]


def _marks_in_file(grid: Grid, profiles: Mapping[int, CellProfile], options: Options) -> set[str]:
    """Return the marks that any column of numbers proves, fitted or not."""
    others = [j for j, dtype in enumerate(grid.types) if dtype == pl.String and j not in profiles]
    every = [*profiles.values(), *scan(grid, others, options.missing, {}).values()]
    numeric = [profile for profile in every if not profile.n_words]
    return {mark for mark, kinds in _PROOF.items() if any(p.earliest(*kinds) for p in numeric)}


def _refuse_words(grid: Grid, j: int, profile: CellProfile) -> None:
    if (word := profile.earliest(Kind.WORD)) is None:
        return
    others = profile.n_words - 1
    more = (
        f" (nor {'is' if others == 1 else 'are'} {counted(others, 'more cell')})" if others else ""
    )
    raise ValueError(
        f"{grid.place(word.line, j)} holds {_quoted(word.text)}, which is not a number{more}; "
        "correct it, mark it as a gap with --missing, or leave the column out with --exclude."
    )


def _refuse_mixed_units(grid: Grid, j: int, profile: CellProfile) -> None:
    """Refuse two units, or 5% beside 0.05. A currency may be written in some cells only."""
    cells = sorted(profile.units.values())
    if len(cells) > 1 or ("%" in profile.units and profile.n_with_unit < profile.n_numbers):
        raise ValueError(
            f"{grid.place(cells[-1].line, j)} holds {_quoted(cells[-1].text)}, but other cells "
            "lack that unit; write the column in one unit, or leave it out with --exclude."
        )


def _proven_mark(grid: Grid, j: int, profile: CellProfile, decimal: str | None) -> str | None:
    proofs = {mark: cell for mark, kinds in _PROOF.items() if (cell := profile.earliest(*kinds))}
    if decimal and (wrong := proofs.get(_OTHER[decimal])):
        raise ValueError(
            f"{grid.place(wrong.line, j)} holds {_quoted(wrong.text)}, which is not a number with "
            f"a decimal {_NAME[decimal]}; correct it, or change --decimal."
        )
    if len(proofs) > 1:
        rare, usual = sorted(proofs, key=lambda mark: profile.counts[list(_PROOF[mark])].sum())
        odd, other = proofs[rare], proofs[usual]
        raise ValueError(
            f"{grid.place(odd.line, j)} holds {_quoted(odd.text)}, but {grid.unit} {other.line:,} "
            f"holds {_quoted(other.text)}; use one decimal mark."
        )
    return decimal or next(iter(proofs), None)


def _likely_mark(grid: Grid, j: int, profile: CellProfile, in_file: set[str]) -> str:
    """Return the mark of a column that proves none itself, by what the other columns prove."""
    dotted = profile.earliest(Kind.EITHER_POINT)
    if dotted and "," in in_file and (grid.point_is_usual or len(in_file) > 1):
        raise ValueError(_ambiguous(grid, j, dotted))
    if len(in_file) == 1:
        return next(iter(in_file))
    if cell := profile.earliest(Kind.EITHER_COMMA):
        raise ValueError(_ambiguous(grid, j, cell))
    return "."


def _ambiguous(grid: Grid, j: int, cell: Example) -> str:
    return (
        f"{grid.place(cell.line, j)} holds {_quoted(cell.text)}, which is ambiguous; give "
        f"--decimal . to read {_as_read(cell, '.')}, or --decimal , to read {_as_read(cell, ',')}."
    )


def _as_read(cell: Example, mark: str) -> str:
    return cell.text.replace(_OTHER[mark], "").replace(mark, ".")


def _notes_on_units(grid: Grid, profiles: Mapping[int, CellProfile]) -> list[str]:
    columns = [j for j, profile in profiles.items() if "%" in profile.units]
    notes = [f"In {named_columns(columns, grid.names)}, 5% is read as 5."] if columns else []
    if with_unit := [j for j, profile in profiles.items() if profile.n_in_unit]:
        units = listed(dict.fromkeys(repr(profiles[j].unit) for j in with_unit))
        notes.append(f"Read {named_columns(with_unit, grid.names)} as numbers, without {units}.")
    return notes


def notes_on_words(
    grid: Grid, profiles: Mapping[int, CellProfile], zeros: Collection[int]
) -> list[str]:
    """Return notes on the words among numbers: 'none' in the columns of `zeros`, and the gaps."""

    def note(kinds: Mapping[int, list[Kind]], reading: str, remedy: str = "") -> list[str]:
        first = {j: cell for j, own in kinds.items() if (cell := profiles[j].earliest(*own))}
        if not first:
            return []
        n_cells = sum(int(profiles[j].counts[kinds[j]].sum()) for j in first)
        spellings = listed(dict.fromkeys(_quoted(cell.text) for cell in first.values()))
        return [
            f"Read {counted(n_cells, 'cell')} such as {spellings} as {reading}, "
            f"in {named_columns(first, grid.names)}{remedy}."
        ]

    gaps = {j: [Kind.MARKED, Kind.ANSWER, *[Kind.NONE] * (j not in zeros)] for j in profiles}
    nones = {j: [Kind.NONE] for j in zeros}
    return note(gaps, "missing") + note(nones, "0", "; --missing marks a word as a gap")


def columns_of_zeros(profiles: Mapping[int, CellProfile]) -> list[int]:
    """Return the columns in which 'none' means 0: counts that come down to near 0 with no 0.

    Python writes a gap as 'None', so that spelling must stand only in counts that thin out.
    """
    words = {j: cell.text for j, own in profiles.items() if (cell := own.earliest(Kind.NONE))}
    counts, thinning = [], []
    for j in words:
        if (x := profiles[j].whole) and x.n and 0 < x.lowest <= max(1, _NEAR_ZERO * x.highest):
            counts.append(j)
            if x.lowest == 1 and x.sums[0] / x.n - 1 <= _LOW_MEAN * (x.highest - 1):
                thinning.append(j)
    are_gaps = any(word == "None" and j not in thinning for j, word in words.items())
    return [j for j in counts if not (are_gaps and words[j] == "None")]


def _quoted(text: str, most: int = 40) -> str:
    """Return a user's cell in quotes, cut short for a message."""
    return repr(text if len(text) <= most else text[: most - 1] + "…")
