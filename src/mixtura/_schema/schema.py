"""A table's columns: found once from all its rows, saved with the model, applied to new rows."""

import warnings
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._inputs import column_names, require_columns
from mixtura._schema.cells import columns_of, lists_of
from mixtura._schema.column import UNSEEN, Column
from mixtura._schema.names import present_columns
from mixtura._schema.spelling import numbers_among
from mixtura._wording import counted, named_columns

_FEW_ROWS = 32  # Up to here, Python's lists are quicker than a library's calls for each column.
_SAVED: dict[str, type] = {
    "codes": list,
    "missing": list,
    "unit": str,
    "decimal": str,
    "is_box": bool,
    "none_is_zero": bool,
}


@dataclass(frozen=True)
class Schema:
    """The columns of a table, with how each one's cells become floats."""

    columns: tuple[Column, ...]
    missing: tuple[str, ...] = ()  # The user's spellings of a gap, which hold in every column.

    @staticmethod
    def of_numbers(names: Iterable[str | int]) -> "Schema":
        """Return the schema of plain numbers under these names or positions."""
        return Schema(tuple(map(Column, names)))

    def __len__(self) -> int:
        return len(self.columns)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """The columns' names, or None if the table had none."""
        names = tuple(column.name for column in self if isinstance(column.name, str))
        return names or None

    @cached_property
    def has_levels(self) -> bool:
        return any(column.levels for column in self)

    def only(self, places: Iterable[int]) -> "Schema":
        """Return the schema of these columns, in this order."""
        return replace(self, columns=tuple(self.columns[j] for j in places))

    def renamed(self, names: Sequence[str | int]) -> "Schema":
        pairs = zip(self, names, strict=True)
        return replace(self, columns=tuple(replace(own, name=name) for own, name in pairs))

    def encode(self, cells: Any) -> Floats:
        """Return the schema's columns of a frame or of an array of objects, as rows of floats.

        A named column that the frame lacks becomes gaps, with a warning.
        """
        given = column_names(cells)
        if self.names and given and not set(self.names) <= set(given):
            require_columns(present := present_columns(self.names, given), given)
            kept = self.warn_of_absent(present)
            return self.spread(self.only(kept).encode(cells), kept, np.nan)
        n_rows, width = cells.shape
        places, is_short = self._places_among(given, width), n_rows <= _FEW_ROWS
        types = [] if self.has_levels else [*getattr(cells, "dtypes", ())]
        single = bool(types) and all(str(types[j]).lower() == "float32" for j in places)
        X: Floats = np.empty((n_rows, len(self)), np.float32 if single else np.float64)
        columns = lists_of(cells) if is_short else columns_of(cells)
        for j, column in enumerate(self):
            encode = column.encode_values if is_short else column.encode
            X[:, j] = encode(columns[places[j]], self.missing)
        return self.cleaned(X)

    def warn_of_absent(self, present: Container[str]) -> list[int]:
        """Warn of the columns that new rows lack, and return the places of the others."""
        absent = [j for j, column in enumerate(self) if column.name not in present]
        warnings.warn(
            f"The data has no {named_columns(absent, self.names)}, so each row has a gap there "
            "and gets its group from its other columns.",
            stacklevel=5,
        )
        return [j for j, column in enumerate(self) if column.name in present]

    def spread(self, X: Floats, places: Sequence[int], fill: float) -> Floats:
        """Return rows as wide as the schema, with X's columns at these places."""
        wide = np.full((len(X), len(self)), fill, X.dtype)
        wide[:, places] = X
        return wide

    def recode(self, X: Floats, source: "Schema") -> Floats:
        """Return rows that another schema of the same columns encoded, as this one would have."""
        X = np.array(X, np.float64 if self.has_levels else X.dtype)
        for j, (mine, theirs) in enumerate(zip(self, source, strict=True)):
            if mine.levels != theirs.levels:
                values, places = np.unique(X[:, j], return_inverse=True)
                found = mine.encode_values(theirs.decode(values).tolist(), self.missing)
                X[:, j] = np.where(bool(theirs.levels) & (values == UNSEEN), UNSEEN, found)[places]
        return self.cleaned(X, settled=source._boxes)

    def cleaned(self, X: Floats, settled: Container[int] = ()) -> Floats:
        """Turn codes for no answer into gaps and blank boxes into zeros, in place.

        The boxes in `settled` have had that done, so a gap in them is a real one.
        """
        for j, codes in self._codes.items():
            X[np.isin(X[:, j], codes.astype(X.dtype)), j] = np.nan
        if boxes := [j for j in self._boxes if j not in settled]:
            gaps = np.isnan(X)
            # One who left every other question out has not said no to the boxes either.
            answered = ~gaps.all(axis=1, keepdims=True) | (len(self._boxes) == len(self))
            X[:, boxes] = np.where(gaps[:, boxes] & answered, 0, X[:, boxes])
        return X

    @property
    def changes_numbers(self) -> bool:
        """Whether `cleaned` has anything to do."""
        return bool(self._codes or self._boxes)

    def decode(self, X: Floats, library: str | None = None) -> Any:
        """Return X with its levels by name: as a frame of that library, or an array of objects."""
        if not self.has_levels:
            return X
        cells = {column.name: column.decode(x) for column, x in zip(self, X.T, strict=True)}
        if library == "pandas":
            import pandas

            return pandas.DataFrame(cells)
        if library == "polars" and self.names:
            import polars

            lists = (x.tolist() if x.dtype == object else x for x in cells.values())
            return polars.DataFrame(dict(zip(self.names, lists, strict=True)))
        return np.column_stack([*cells.values()])

    def as_json(self) -> dict[str, Any]:
        """Return what the model file needs beside the names and the levels."""

        def entry(j: int, column: Column) -> dict[str, Any]:
            own = {name: getattr(column, name) for name in _SAVED}
            fields = {
                name: _SAVED[name](v) for name, v in own.items() if v != getattr(Column, name)
            }
            return fields | ({} if self.names or column.name == j else {"position": column.name})

        entries = [entry(j, column) for j, column in enumerate(self)]
        fields = {"missing": list(self.missing), "columns": entries * any(entries)}
        return {name: value for name, value in fields.items() if value}

    def with_json(self, fields: Any) -> "Schema":
        """Return the schema with the fields that `as_json` gave. Refuse any that are damaged."""

        def column(own: Column, entry: Any) -> Column:
            if any(type(entry[name]) is not kind for name, kind in _SAVED.items() if name in entry):
                raise TypeError
            given = {name: _frozen(entry[name]) for name in _SAVED if name in entry}
            if len(given.get("codes", own.levels)) != len(own.levels):
                raise TypeError
            return replace(
                own, name=own.name if self.names else int(entry.get("position", own.name)), **given
            )

        if not fields:
            return self
        try:
            pairs = zip(self, fields.get("columns", [{}] * len(self)), strict=True)
            return Schema(
                tuple(column(*pair) for pair in pairs), _frozen(fields.get("missing", []))
            )
        except (AttributeError, TypeError, ValueError):
            raise ValueError('its "schema" is damaged; fit again.') from None

    def _places_among(self, given: Sequence[str] | None, width: int) -> Sequence[int]:
        """Return where the schema's columns are in a table with these names, or with none."""
        if self.names and given:
            by_name = {name: j for j, name in enumerate(given)}
            return [by_name[name] for name in self.names]
        if width == len(self):
            return range(width)
        places = [column.name for column in self if isinstance(column.name, int)]
        if places and len(self) <= max(places) < width:  # The fit left some columns out.
            return places
        raise ValueError(
            f"X has {width} features, but Mixture is expecting {len(self)} features as "
            f"input; pass the {counted(len(self), 'column')} that were fitted."
        )

    @cached_property
    def _boxes(self) -> list[int]:
        return [j for j, column in enumerate(self) if column.is_box]

    @cached_property
    def _codes(self) -> dict[int, Floats]:
        """The numbers that mean no answer, for each column of numbers that has any."""
        codes = {
            j: numbers_among((*self.missing, *column.missing))
            for j, column in enumerate(self)
            if not column.levels and (self.missing or column.missing)
        }
        return {j: own for j, own in codes.items() if len(own)}


def _frozen(value: Any) -> Any:
    return tuple(map(str, value)) if isinstance(value, list) else value
