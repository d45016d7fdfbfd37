"""Known values of z: component indices, or class names."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mixtura._arrays import Integers
from mixtura._inputs import library_of
from mixtura._limits import MAX_COMPONENTS
from mixtura._model.parameters import ClassName
from mixtura._rows import UNKNOWN

Classes = tuple[ClassName, ...] | None


def as_labels(labels: Any, n_rows: int, classes: Classes = None) -> tuple[Integers | None, Classes]:
    """A component index for each row, and the class names if the labels were names."""
    if labels is None:
        return None, classes
    values = label_array(labels)
    if values.shape != (n_rows,):
        raise ValueError(
            f"labels must have one label for each of the {n_rows:,} rows, "
            f"but its shape is {values.shape}."
        )
    named = classes_among(distinct_labels(values))
    classes = classes or named
    return encoded(values, named and classes), classes


def label_array(labels: Any) -> np.ndarray:
    if library_of(labels) == "torch":
        labels = labels.cpu()
    if library_of(labels) == "pandas" and labels.dtype.kind not in "iuf":
        return labels.to_numpy(object, na_value=None)
    # Left to itself, NumPy would make the text 'nan' of a NaN among names.
    return np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)


def distinct_labels(values: np.ndarray) -> set[Any]:
    found = set(values.tolist() if values.dtype == object else _unique(values))
    return {v.item() if isinstance(v, np.generic) else v for v in found if not _is_unknown(v)}


def _unique(values: np.ndarray, size: int = 1 << 20) -> list[Any]:
    """A slice at a time, since the labels may be mapped from a large file."""
    parts = (np.unique(values[start : start + size]) for start in range(0, len(values), size))
    return [value for part in parts for value in part.tolist()]


def _is_unknown(value: Any) -> bool:
    return value is None or library_of(value) == "pandas" or value != value or value == UNKNOWN


def classes_among(values: Iterable[Any]) -> Classes:
    """The sorted class names, or None if the values are numbers, and so component indices."""
    values = list(values)
    if not all(isinstance(value, ClassName) for value in values):
        raise ValueError("labels must be whole numbers or text, with None or NaN where unknown.")
    if any(isinstance(value, str | bool) for value in values):
        return tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))
    if wrong := [v for v in values if not 0 <= v < MAX_COMPONENTS or v != int(v)]:
        raise ValueError(
            f"The label {wrong[0]} is out of range: numeric labels are component indices from 0, "
            "with -1 where unknown. Pass class names as text."
        )
    return None


def encoded(values: np.ndarray, classes: Classes) -> Integers:
    if classes is None and values.dtype != object:
        known = np.nan_to_num(values, nan=UNKNOWN) if values.dtype.kind == "f" else values
        return known.astype(np.int32, copy=False)
    present = distinct_labels(values)
    index = (
        {v: int(v) for v in present} if classes is None else {v: k for k, v in enumerate(classes)}
    )
    if new := present - set(index):
        raise ValueError(f"The label {new.pop()!r} is not among the classes {classes}.")
    return np.fromiter((index.get(v, UNKNOWN) for v in values.tolist()), np.int32, len(values))
