"""From columns of names, such as "yes" and "no", to the floats that a fit takes, and back.

A column here is a series of pandas or Polars, or a flat array.
"""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._inputs import is_frame, library_of
from mixtura._model.parameters import ClassName
from mixtura._wording import folded, listed, named_columns, named_row

Levels: TypeAlias = tuple[ClassName, ...]


class UnseenLevelWarning(UserWarning):
    """A new row holds a category that the fitted rows did not."""


def key_of(value: object) -> str:
    """Equal for the spellings of one level. It is empty for a gap."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else repr(float(value)).removesuffix(".0")
    return "" if value is None or library_of(value) == "pandas" else folded(str(value))


def distinct(column: Any) -> tuple[list[Any], Integers]:
    """Its values, and the place of each cell's among them."""
    if library_of(column) == "pandas":
        places, values = column.factorize()
        return [*values.tolist(), None], np.where(places < 0, len(values), places)
    if library_of(column) == "polars" and str(column.dtype) != "Object":
        values = column.unique(maintain_order=True)
        places = column.replace_strict(values, range(len(values)), return_dtype=int)
        return values.to_list(), places.to_numpy()
    seen = dict[Any, int]()
    places = [seen.setdefault(v if v == v else None, len(seen)) for v in _cells(column)]
    return list(seen), np.array(places, np.intp)


def _cells(column: Any) -> Iterable[Any]:
    return (None if library_of(v) == "pandas" else v for v in np.asarray(column).tolist())


def tally(column: Any) -> Counter[Any]:
    values, places = distinct(column)
    return +Counter(dict(zip(values, np.bincount(places).tolist(), strict=False)))


def levels_among(counts: Mapping[Any, int], order: Sequence[Any] = ()) -> Levels:
    """Each in its commonest spelling. They are sorted, unless the data declares an order."""
    spellings = dict[str, Any]()
    for value in sorted(counts, key=lambda value: (-counts[value], str(value))):
        if key := key_of(value):
            spellings.setdefault(key, value)
    ranks = {key_of(value): rank for rank, value in enumerate(order)}
    values = [spellings[key] for key in sorted(spellings, key=lambda k: (ranks.get(k, -1), k))]
    if all(isinstance(value, bool) for value in values):
        return tuple(values)
    return tuple(value.strip() if isinstance(value, str) else key_of(value) for value in values)


def codes_of(values: Sequence[Any], levels: Levels, where: str) -> Floats:
    """The place of each value among the levels, or NaN."""
    places = {key_of(level): place for place, level in enumerate(levels)}
    places |= {key_of(int(v)): place for place, v in enumerate(levels) if isinstance(v, bool)}
    keys = [key_of(value) for value in values]
    unseen = (repr(v) for v, key in zip(values, keys, strict=True) if key and key not in places)
    warn_of_unseen(sorted(unseen), where)
    return np.array([places.get(key, np.nan) for key in keys], np.float64)


def warn_of_unseen(values: Sequence[str], where: str) -> None:
    if values:
        message = f"The fit never saw {listed(values)} in {where}, so such cells count as gaps."
        warnings.warn(message, UnseenLevelWarning, stacklevel=4)


def as_number(value: Any) -> float | None:
    """NaN for a gap, and None for what is no number."""
    try:
        return float(value) if key_of(value) else np.nan
    except (TypeError, ValueError):
        return None


def holds_numbers(column: Any) -> bool:
    """By its type alone. True and false are names."""
    dtype = column.dtype
    return dtype.is_numeric() if library_of(column) == "polars" else dtype.kind in "iuf"


def columns_of(X: Any) -> list[Any]:
    if is_frame(X):
        return X.get_columns() if library_of(X) == "polars" else [c for _, c in X.items()]
    return list(X.T)


def as_cells(X: Any) -> Any:
    """A frame or a two-dimensional array, if X may hold names; otherwise None."""
    if is_frame(X):
        return X
    if isinstance(X, list | tuple):
        X = np.array(X, object)
    return X if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUSb" else None


def in_numbers(cells: Any, levels: Sequence[Levels], names: Sequence[str] | None) -> Floats:
    """`levels` has the names of each column's levels, or nothing if it holds numbers."""
    columns = columns_of(cells)
    single = all(str(column.dtype).lower() == "float32" for column in columns)
    X = np.empty(cells.shape, np.float32 if single else np.float64)
    for j, (column, own) in enumerate(zip(columns, levels, strict=True)):
        where = named_columns([j], names)
        if own:
            values, places = distinct(column)
            X[:, j] = codes_of(values, own, where)[places]
        else:
            X[:, j] = _numbers(column, where)
    return X


def _numbers(column: Any, where: str) -> Floats:
    if holds_numbers(column):
        if library_of(column) == "pandas":
            return column.to_numpy(np.float64, na_value=np.nan)
        return column.cast(float).to_numpy() if library_of(column) == "polars" else column
    values, places = distinct(column)
    numbers = [as_number(value) for value in values]
    if None in numbers:
        row = int(np.argmax(places == (place := numbers.index(None))))
        raise ValueError(
            f"The value {values[place]!r} in {where}, {named_row(row)}, is no number; correct it, "
            "mark it as missing, or fit the column as categorical."
        )
    return np.array(numbers, np.float64)[places]


def in_words(
    X: Floats, levels: Sequence[Levels], names: Sequence[str] | None, library: str | None = None
) -> Any:
    """X, if no column has names. Else a frame of that library, or an array of objects."""
    if not any(levels):
        return X
    columns = [
        np.array([*own, None], object)[np.nan_to_num(x, nan=len(own)).astype(int)] if own else x
        for x, own in zip(X.T, levels, strict=True)
    ]
    if library == "pandas":
        import pandas

        return pandas.DataFrame(dict(zip(names or range(len(levels)), columns, strict=True)))
    if library == "polars" and names:
        import polars

        cells = (x.tolist() if x.dtype == object else x for x in columns)
        return polars.DataFrame(dict(zip(names, cells, strict=True)))
    return np.column_stack(columns)
