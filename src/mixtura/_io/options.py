"""The options of the reader."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mixtura._io.read_options import ReadOptions
from mixtura._model.error_columns import ErrorColumns
from mixtura._model.variables import AUTO, LEVELLED, Types, checked_type
from mixtura._schema.names import expand_keys, find_columns
from mixtura._schema.schema import Schema

SPACES = " "  # As a separator: any run of white space.
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Options(ReadOptions):
    """The checked keywords of `read_table`, and what a fitted model knows of its own file."""

    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    weights: str | None = None
    labels: str | None = None
    errors: ErrorColumns | None = None
    types: Types | None = None  # As `MixtureModel` takes them. With None, only numbers are read.
    schema: Schema | None = None  # That of a fitted model, for new rows.
    saved: ReadOptions = ReadOptions()  # Those of a fitted model's file.  # noqa: RUF009

    @property
    def has_categories(self) -> bool:
        """Whether columns of words are read too."""
        if isinstance(self.types, str):
            return checked_type(self.types) in (AUTO, *LEVELLED)
        return self.types is not None

    def types_by_position(self, names: Sequence[str]) -> dict[int, str]:
        """Return the types that were asked for by name, under their columns' positions."""
        given = expand_keys(self.types, names) if isinstance(self.types, Mapping) else {}
        named = {name: checked_type(kind) for name, kind in given.items() if isinstance(name, str)}
        return dict(zip(find_columns([*named], names), named.values(), strict=True))

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"--separator must be one character, 'tab' or 'space', not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        row = self.header_row
        if row is not None and (type(row) is not int or row < 0):
            raise ValueError(
                f"--header-row counts from 1, with 0 for no header; {row!r} is neither."
            )
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise ValueError(
                    f"--encoding {self.encoding!r} is unknown; try utf-8, utf-16, cp1252 or cp949."
                ) from None


def as_options(
    *,
    columns: Iterable[str] | None = None,
    exclude: Iterable[str] = (),
    missing: Iterable[str] = (),
    separator: str | None = None,
    errors: Mapping[str, str] | None = None,
    **others: Any,
) -> Options:
    """Return the options for the keywords of `read_table`."""
    return Options(
        columns=None if columns is None else _as_texts(columns),
        exclude=_as_texts(exclude),
        missing=_as_texts(missing),
        separator=separator and _SEPARATORS.get(separator.lower(), separator),
        errors=ErrorColumns.of(errors) if errors else None,
        **others,
    )


def _as_texts(values: str | Iterable[object]) -> tuple[str, ...]:
    """Return the values as a tuple of texts. A single text is one value."""
    return (values,) if isinstance(values, str) else tuple(map(str, values))
