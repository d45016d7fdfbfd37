"""Match measurement errors to the columns that they belong to, also within the table itself."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._inputs import as_errors, as_floats, column_names, require_columns


class ErrorColumns(NamedTuple):
    pairs: tuple[tuple[str, str], ...]  # A column, and the one with its standard deviations.

    @staticmethod
    def of(errors: Mapping[Any, Any]) -> "ErrorColumns":
        if not all(isinstance(name, str) for pair in errors.items() for name in pair):
            raise ValueError(
                "errors must map the name of a column to that of its errors, as in {'x': 'x_err'}."
            )
        if both := [name for name in errors if name in errors.values()]:
            raise ValueError(f"The column {both[0]!r} cannot both have errors and hold them.")
        return ErrorColumns(tuple(errors.items()))

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns that hold errors. One may serve several others."""
        return tuple(dict.fromkeys(name for _, name in self.pairs))

    def split(self, frame: Any, columns: Sequence[str] | None) -> tuple[Any, Any]:
        """A data frame of these columns without those that hold errors, and just those."""
        if columns is None:
            raise ValueError("errors names columns, but the data has no names; give an array.")
        require_columns([name for pair in self.pairs for name in pair], columns)
        return frame[[name for name in columns if name not in self.names]], frame[list(self.names)]

    def arranged(self, values: Any, columns: Sequence[str]) -> Floats:
        """From the values under `names`, the errors of these columns: zero for those not named."""
        require_columns([column for column, _ in self.pairs], columns)
        values = as_floats(values)
        errors = np.zeros((len(values), len(columns)), values.dtype)
        for column, name in self.pairs:
            errors[:, columns.index(column)] = values[:, self.names.index(name)]
        return errors


def errors_in_order(
    errors: Any, X: Floats, columns: Sequence[str] | None, present: Sequence[str] | None
) -> Floats | None:
    """Return the errors in the order of X, whose `columns` were picked from those `present`."""
    by_name = columns and set(columns) <= set(column_names(errors) or ())
    if errors is None or by_name or not columns or not present:
        return as_errors(errors, X, columns)
    require_columns(columns, present)
    own = np.argsort([present.index(name) for name in columns])
    if (own == np.arange(len(own))).all():
        return as_errors(errors, X, columns)
    checked, back = as_errors(errors, X[:, own], [columns[j] for j in own]), np.argsort(own)
    assert checked is not None
    return checked[:, back] if checked.ndim == 2 else checked[:, back[:, None], back]
