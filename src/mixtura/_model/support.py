"""The values that a mixture cannot hold. A row with one has a density of zero, and no group."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import slices
from mixtura._rows import IMPOSSIBLE, Block
from mixtura._schema.column import warn_of_unseen
from mixtura._types.variable import Variable
from mixtura._wording import counted, named_columns, named_row

_ROWS_AT_ONCE = 1 << 18


class Misfits(NamedTuple):
    """The cells of some rows that their columns' types do not cover."""

    n_rows: int
    n_impossible: int  # Rows.
    first: tuple[int, int, float] | None  # The row, column and value of the first impossible cell.
    unseen: dict[int, set[float]]  # By column: numbers that are none of its levels.

    @staticmethod
    def of(rows: Block, variables: Sequence[Variable]) -> "Misfits":
        """Find the misfits among the rows that have weight."""
        counted, n, first, unseen = rows.row_weights > 0, 0, None, dict[int, set[float]]()
        for some in slices(len(rows), _ROWS_AT_ONCE):
            X = rows.X[some]
            wrong = impossible_cells(X, variables) & counted[some, None]
            n += int(wrong.any(axis=1).sum())
            if n and not first:
                row, j = np.argwhere(wrong)[0].tolist()
                first = some.start + row, j, float(X[row, j])
            for j, variable in enumerate(variables):
                if variable.levels and not variable.has_names:
                    new = counted[some] & np.isfinite(X[:, j]) & ~np.isin(X[:, j], variable.values)
                    unseen.setdefault(j, set()).update(np.unique(X[new, j]).tolist())
        return Misfits(len(rows), n, first, unseen)

    @staticmethod
    def joined(blocks: Sequence["Misfits"]) -> "Misfits":
        n_rows, n, first, unseen = 0, 0, None, dict[int, set[float]]()
        for own in blocks:
            first = first or (own.first and (n_rows + own.first[0], *own.first[1:]))
            n_rows, n = n_rows + own.n_rows, n + own.n_impossible
            unseen = {j: unseen.get(j, set()) | values for j, values in own.unseen.items()}
        return Misfits(n_rows, n, first, unseen)

    def refuse(self, variables: Sequence[Variable], names: Sequence[str] | None) -> None:
        """Raise an error for rows that are to be fitted."""
        if self.first:
            raise ValueError(
                f"The {self._first_case(variables, names)}; correct it, mark it as missing, or "
                "fit the column with another type."
            )

    def warn(self, variables: Sequence[Variable], names: Sequence[str] | None) -> None:
        """Warn of new rows. If a column is wrong in its very kind, there is nothing to score."""
        if self.first and np.isinf(self.first[2]) and self.n_impossible == self.n_rows > 1:
            raise ValueError(f"No row can be scored: the {self._first_case(variables, names)}.")
        if self.first:
            warnings.warn(
                f"No group, and a density of zero, for {counted(self.n_impossible, 'row')} that "
                f"the model cannot hold. The first: the {self._first_case(variables, names)}.",
                stacklevel=5,
            )
        for j, values in self.unseen.items():
            warn_of_unseen([f"{value:g}" for value in sorted(values)], names[j] if names else j)

    def _first_case(self, variables: Sequence[Variable], names: Sequence[str] | None) -> str:
        assert self.first is not None
        row, j, value = self.first
        where = f"{named_columns([j], names)}, {named_row(row)},"
        if np.isinf(value):
            return f"cell in {where} is no finite number"
        own = variables[j]
        return f"value {value:g} in {where} cannot be {own.type}, which takes {own.support}"


def impossible_cells(X: Floats, variables: Sequence[Variable]) -> Flags:
    wrong = np.isinf(X)
    for j, variable in enumerate(variables):
        if variable.support:
            wrong[:, j] |= variable.cannot_hold(X[:, j])
    return wrong


def marked(rows: Block, variables: Sequence[Variable]) -> Block:
    """Return the rows, with those that the variables cannot hold marked and without weight."""
    parts = (rows.X[some] for some in slices(len(rows), _ROWS_AT_ONCE))
    wrong = np.concatenate([impossible_cells(X, variables).any(axis=1) for X in parts])
    return rows.set_aside(wrong, IMPOSSIBLE)


def checked(
    rows: Block,
    variables: Sequence[Variable],
    names: Sequence[str] | None,
    places: Integers | None = None,
) -> Block:
    """Mark the rows and warn. `places` are their own, if they are a part of a table."""
    found = Misfits.of(rows, variables)
    if found.first and places is not None:
        found = found._replace(n_rows=0, first=(places[found.first[0]], *found.first[1:]))
    found.warn(variables, names)
    return marked(rows, variables)


def with_misfits_as_gaps(X: Floats, variables: Sequence[Variable]) -> Floats:
    """Return a copy in which impossible values and unseen levels are gaps."""
    X = np.where(impossible_cells(X, variables), np.nan, X.astype(np.float64))
    for j, variable in enumerate(variables):
        if variable.levels:
            X[~np.isin(X[:, j], variable.values), j] = np.nan
    return X
