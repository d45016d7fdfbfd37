"""The CSV files that we write, a batch at a time. docs/files.md describes them."""

import csv
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, Literal, TypeAlias

import numpy as np
import polars as pl

from mixtura import _progress
from mixtura._arrays import Flags, Floats, Integers
from mixtura._io.saved import SavedModel
from mixtura._io.table import Table
from mixtura._model.mixture import NOISE, Mixture, as_z, density_of, sample_rows, variables_of
from mixtura._model.posterior import cluster_responsibilities, posterior
from mixtura._rows import Block
from mixtura._schema.spelling import FORMULA

_BATCH_CELLS = 1 << 19
_PREFIX = "mixtura_"
_VERDICTS = (
    *("component", "class", "cluster", "cluster_name", "p_", "p_noise", "p_cluster_"),
    *("uncertainty", "log_density", "p_value"),
)
_BYTE_ORDER_MARK = "\ufeff"  # Without it, Excel reads UTF-8 in the system's old code page.
_SMALLEST_IN_EXCEL = 1e-307  # It takes a smaller number for text.
_SIGNED_NUMBER = r"^ *[+-][.,]?[0-9][0-9.,' \u00a0\u202f]*([eE][+-]?[0-9]+)?%? *$"

# It is shown each batch of rows, with their log densities.
Watch: TypeAlias = Callable[[Block, Floats], None]


def assignments(
    saved: SavedModel, table: Table, rows: Block, watch: Watch | None = None
) -> Iterator[pl.DataFrame]:
    """The user's cells, and beside each row what the model says of it."""
    K = saved.mixture.n_components
    return with_cells(table, K, lambda some: verdicts(saved, rows[some], watch))


def assignments_by_level(
    table: Table, each: Iterable[tuple[Integers, pl.DataFrame]]
) -> Iterator[pl.DataFrame]:
    """Yield the user's cells beside each level's verdicts. Rows of no model get empty cells."""
    places, frames = zip(*each, strict=True)
    if any("p_cluster_0" in own.columns for own in frames):  # Then every level has such columns.
        as_groups = pl.col(r"^p_\d+$").name.map(lambda name: name.replace("p_", "p_cluster_"))
        frames = tuple(
            own if "p_cluster_0" in own.columns else own.with_columns(as_groups) for own in frames
        )
    ours = pl.concat([*frames, frames[0].clear(1)], how="diagonal", rechunk=True)
    ours = ours.select(sorted(ours.columns, key=_place_among_verdicts))
    order = np.full(len(table.X), len(ours) - 1)
    order[np.concatenate(places)] = np.arange(len(ours) - 1)
    return with_cells(table, ours.width, lambda some: ours[order[some]])


def _place_among_verdicts(name: str) -> tuple[int, int]:
    stem = name.rstrip("0123456789")
    return _VERDICTS.index(stem), int(name[len(stem) :] or 0)


def verdicts(saved: SavedModel, rows: Block, watch: Watch | None = None) -> pl.DataFrame:
    """Return the columns that the model adds to each row."""
    mixture = saved.mixture
    gamma, log_density = posterior(rows, density_of(mixture))
    gamma[gamma < _SMALLEST_IN_EXCEL] = 0
    if watch:
        watch(rows, log_density)
    groups, K = saved.groups, mixture.n_components
    is_joined = not np.array_equal(groups, range(K))
    summed = cluster_responsibilities(gamma, groups) if is_joined else gamma
    clusters = np.append(range(n_groups := groups.max() + 1), NOISE)[summed.argmax(axis=1)]
    ours = _states(saved, as_z(mixture, gamma.argmax(axis=1)), clusters)
    states = [*range(K), *(["noise"] if mixture.noise else [])]
    ours |= {f"p_{state}": pl.Series(p) for state, p in zip(states, gamma.T, strict=True)}
    ours |= {f"p_cluster_{g}": pl.Series(summed[:, g]) for g in range(n_groups * is_joined)}
    ours["uncertainty"] = pl.Series(np.maximum(1 - summed.max(axis=1), 0))
    scores = {"log_density": pl.Series(log_density)}
    if saved.calibration:
        scores["p_value"] = pl.Series(saved.calibration.p_values(mixture, rows.X))
    return pl.DataFrame(_blanked(ours, rows.ungrouped) | _blanked(scores, rows.empty))


def verdicts_of(labels: Integers, gamma: Floats, log_density: Floats) -> pl.DataFrame:
    """Return those columns for a model whose components are its groups. A label of −1 is none."""
    ours = {"component": pl.Series(labels), "cluster": pl.Series(labels)}
    shares = np.where(gamma < _SMALLEST_IN_EXCEL, 0, gamma).T
    ours |= {f"p_{k}": pl.Series(p) for k, p in enumerate(shares)}
    ours["uncertainty"] = pl.Series(np.maximum(1 - gamma[np.arange(len(gamma)), labels], 0))
    return pl.DataFrame(_blanked(ours | {"log_density": pl.Series(log_density)}, labels < 0))


def _blanked(columns: dict[str, pl.Series], rows: Flags) -> dict[str, pl.Series]:
    places = np.flatnonzero(rows)
    return {
        name: own.scatter(places, None) if len(places) else own for name, own in columns.items()
    }


def draws(
    saved: SavedModel, names: Sequence[str], n_rows: int, seed: int | None
) -> Iterator[pl.DataFrame]:
    """Rows drawn from the mixture, each with its component and its group."""
    rng, size = np.random.default_rng(seed), _batch_rows(len(names))
    for done in range(0, max(n_rows, 1), size):  # Even no rows have a header.
        X, z = sample_rows(saved.mixture, min(size, n_rows - done), rng)
        ours = _states(saved, z, np.append(saved.groups, NOISE)[z])
        yield beside(
            pl.DataFrame(dict(zip(names, own_values(saved.mixture, X), strict=True))),
            pl.DataFrame(ours),
        )
        _progress.report("Drawing rows", done + len(X), n_rows)


def with_level(by: str, levels: Sequence[str], ours: pl.DataFrame) -> pl.DataFrame:
    return beside(pl.Series(by, levels, pl.String).to_frame(), ours)


def save_csv(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as stream:
        write_csv(frames, stream, marked=True)


def write_csv(frames: Iterable[pl.DataFrame], stream: BinaryIO, *, marked: bool) -> None:
    """UTF-8, with a byte order mark if `marked`. No cell is left that would run as a formula."""
    for index, frame in enumerate(frames):
        if not index:
            stream.write(((_BYTE_ORDER_MARK if marked else "") + _header(frame.columns)).encode())
        # By position, since Polars would take a name such as '^a.*$' for a pattern.
        columns = (_inert(column).alias(str(j)) for j, column in enumerate(frame))
        lines = io.BytesIO()  # Polars would hide the kind of an error from the stream.
        pl.DataFrame(columns).write_csv(lines, include_header=False)
        stream.write(lines.getbuffer())


def _batch_rows(n_columns: int) -> int:
    return max(_BATCH_CELLS // n_columns, 1)


def with_cells(
    table: Table, n_ours: int, ours: Callable[[slice], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    done = 0
    for frame in table.cells():
        for own in frame.iter_slices(_batch_rows(frame.width + n_ours)):
            rows = slice(done, done + len(own))
            fitted = zip(table._positions, table._schema, table.X[rows].T, strict=True)
            values = {j: x for j, column, x in fitted if not (column.levels or column.is_box)}
            cells = [_as_read(c, values[j]) if j in values else c for j, c in enumerate(own)]
            yield beside(pl.DataFrame(cells), ours(rows))
            done = rows.stop
            _progress.report("Assigning rows", done, len(table.X))


def _as_read(cells: pl.Series, values: Floats) -> pl.Series:
    """A number such as 1.234,5 is spelled again, since our own columns have decimal points."""
    if cells.dtype != pl.String:
        return cells
    text = cells.alias("")  # Polars would take a name such as '^a$' for a pattern.
    numbers = pl.Series(np.where(np.isinf(values), np.nan, values), nan_to_null=True)
    plain = text.cast(pl.Float64, strict=False).eq_missing(numbers) | numbers.is_null()
    return cells if plain.all() else text.zip_with(plain, numbers.cast(pl.String)).alias(cells.name)


def own_values(mixture: Mixture, X: Floats) -> Iterator[pl.Series]:
    """Categories by name, and whole numbers without a decimal point."""
    for x, variable in zip(X.T, variables_of(mixture), strict=True):
        column = pl.Series(x)
        if variable.has_names:
            yield pl.Series(variable.levels).gather(column.cast(pl.UInt32))
        elif not (x % 1).any() and (abs(x) < 1e15).all():
            yield column.cast(pl.Int64)
        else:
            yield column


def _states(saved: SavedModel, z: Integers, clusters: Integers) -> dict[str, pl.Series]:
    """Name each row's component and group. A component without a class takes its group's."""
    columns = {"component": pl.Series(z)}
    if classes := saved.mixture.classes:
        pairs = [*zip(saved.groups.tolist(), classes, strict=True)]
        known = {g: str(name) for g, name in reversed(pairs) if name is not None}
        names = [known.get(g) if name is None else str(name) for g, name in pairs]
        places = np.where(z == NOISE, len(names), z)
        columns["class"] = pl.Series([*names, None], dtype=pl.String).gather(places)
    columns["cluster"] = pl.Series(clusters)
    if saved.names:  # The noise, as −1, finds the last.
        columns["cluster_name"] = pl.Series([*saved.names, None], dtype=pl.String).gather(clusters)
    return columns


def beside(own: pl.DataFrame, ours: pl.DataFrame) -> pl.DataFrame:
    """Join our columns to the user's, and prefix any name that is taken in any letter case."""
    taken = {name.casefold() for name in own.columns}

    def free(name: str) -> str:
        return free(_PREFIX + name) if name in taken else name

    for name in ("component", "cluster"):
        if name in ours.columns and name in taken:
            message = f"A column is already named {name!r}, so ours is {free(name)!r}."
            warnings.warn(message, stacklevel=2)
    return own.hstack([column.alias(free(column.name)) for column in ours])


def _header(names: Sequence[str]) -> str:
    line = io.StringIO()
    # Without quotes, a line that starts with '#' passes for a comment.
    quoting: Literal[0, 1] = csv.QUOTE_ALL if names[0].startswith("#") else csv.QUOTE_MINIMAL
    # It also quotes what its line ending holds.
    csv.writer(line, quoting=quoting).writerow(_inert(pl.Series(names)))
    return line.getvalue().removesuffix("\r\n") + "\n"


def _inert(column: pl.Series) -> pl.Series:
    """With an apostrophe before each cell that a spreadsheet would run."""
    if column.dtype.is_float():
        column = column.alias("").fill_nan(None).alias(column.name)
    # Excel would run -inf, to no harm. Our own column stays one of numbers for other programs.
    is_ours = column.name.endswith("log_density")
    if column.dtype.is_numeric() and (is_ours or not column.alias("").is_infinite().any()):
        return column
    text = column.alias("").cast(pl.String)
    runs = text.str.contains(FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(runs, text).alias(column.name) if runs.any() else text
