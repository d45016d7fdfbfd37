"""Known values of z: component indices, or class names."""

import warnings
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from mixtura._arrays import Integers
from mixtura._batch import slices
from mixtura._inputs import library_of
from mixtura._limits import MAX_COMPONENTS
from mixtura._model.parameters import ClassName
from mixtura._rows import UNKNOWN
from mixtura._schema.cells import distinct
from mixtura._schema.spelling import joined_note, key_of, spellings_of, text_of
from mixtura._wording import counted

Classes = tuple[ClassName, ...] | None

_ROWS_AT_ONCE = 1 << 20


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
    named = classes_among(label_counts(values), warn=classes is None)
    classes = classes or named
    return encoded(values, named and classes), classes


def check_labels(n_labelled: int, K: int) -> None:
    """Refuse labels that name more components than there are."""
    if n_labelled > K:
        raise ValueError(f"The labels are out of range for {counted(K, 'component')}.")


def label_array(labels: Any) -> np.ndarray:
    if library_of(labels) == "torch":
        labels = labels.cpu()
    if library_of(labels) == "pandas" and labels.dtype.kind not in "iuf":
        return labels.to_numpy(object, na_value=None)
    # Left to itself, NumPy would make the text 'nan' of a NaN among names.
    return np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)


def label_counts(values: np.ndarray) -> Counter[Any]:
    """Count the rows of each known label, a slice at a time: they may be mapped from a file."""
    counts = Counter[Any]()
    for some in slices(len(values), _ROWS_AT_ONCE):
        if values.dtype == object:
            counts.update(values[some].tolist())
        else:
            found, n = np.unique(values[some], return_counts=True)
            counts.update(dict(zip(found.tolist(), n.tolist(), strict=True)))
    return Counter({_plain(value): n for value, n in counts.items() if not _is_unknown(value)})


def _plain(value: Any) -> Any:
    """An interval of pandas is a class by its text."""
    if isinstance(value, np.generic):
        return value.item()
    return text_of(value) if library_of(value) == "pandas" else value


def _is_unknown(value: Any) -> bool:
    return not text_of(value) or (isinstance(value, Real) and value == UNKNOWN)


def classes_among(counts: Mapping[Any, int], warn: bool = True) -> Classes:
    """Return the sorted class names, or None if the values are numbers, and so component indices.

    Spellings are joined as those of a column's levels are.
    """
    if not all(isinstance(value, ClassName) for value in counts):
        raise ValueError("labels must be whole numbers or text, with None or NaN where unknown.")
    if any(isinstance(value, str | bool) for value in counts):
        spellings = spellings_of({v: n for v, n in counts.items() if isinstance(v, str)})
        for note in joined_note("the labels", spellings) * warn:
            warnings.warn(note, stacklevel=5)
        others = sorted(value for value in counts if not isinstance(value, str))
        return (*others, *sorted(own[0] for own in spellings.values()))
    if wrong := [v for v in counts if not 0 <= v < MAX_COMPONENTS or v != int(v)]:
        raise ValueError(
            f"The label {wrong[0]} is out of range: numeric labels are component indices from 0, "
            "with -1 where unknown. Pass class names as text."
        )
    return None


def encoded(values: np.ndarray, classes: Classes) -> Integers:
    """Return each row's component, or −1."""
    if classes is None and values.dtype != object:
        known = np.nan_to_num(values, nan=UNKNOWN) if values.dtype.kind == "f" else values
        return known.astype(np.int32, copy=False)
    index = {key_of(name): k for k, name in enumerate(classes or ())}
    index |= {text_of(name): k for k, name in enumerate(classes or ())}

    def component(value: Any) -> int:
        if _is_unknown(value) or classes is None:
            return UNKNOWN if _is_unknown(value) else int(value)
        if (k := index.get(text_of(value), index.get(key_of(value)))) is None:
            raise ValueError(f"The label {value!r} is not among the classes {classes}.")
        return k

    found, places = distinct(values)
    return np.array([*map(component, found)], np.int32)[places]
