"""Some rows in memory, with what is known of each."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import slices, take

Value = TypeVar("Value")

UNKNOWN = -1  # The label of a row whose z is not known.
# Why a row has no group: it was set aside from the fit, or the model cannot hold one of its values.
STRAY, IMPOSSIBLE = 1, 2

# The arrays that a block may carry beside X, each with the value that a row has without it, and
# the value for a row that only pads a table.
_EXTRAS: dict[str, tuple[Any, Any]] = {
    "weights": (1.0, 0.0),
    "labels": (np.int32(UNKNOWN), np.int32(UNKNOWN)),
    "errors": (0.0, 0.0),
    "faults": (np.int8(0), np.int8(0)),
}
_SCANNED_CELLS = 1 << 17  # At once, so that the second look at them finds them in the cache.


class Extent(NamedTuple):
    """Per column, over the rows that have weight."""

    extremes: Floats  # (2, d): the lowest and the highest value.
    has_gaps: Flags


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of float32 or float64, in any strides. NaN is a missing value.

    X is (n, d). In a stack of T tables it is (T, n, d) and the extras are (T, n, …); there, an
    array whose first axis has length 1 serves every table.
    """

    X: Floats
    weights: Floats | None = None
    labels: Integers | None = None
    errors: Floats | None = None  # Standard deviations like X, or each row's d × d covariance.
    faults: Integers | None = None  # 0, STRAY or IMPOSSIBLE. A row with a fault has no weight.
    reused: bool = False  # Whether many passes will follow, so that it pays to prepare the rows.

    def __len__(self) -> int:
        return self.X.shape[-2]

    def __getitem__(self, rows: slice | Integers) -> "Block":
        index = (slice(None), rows) if self.is_stack else rows
        return self._mapped(lambda array: array[index])

    def __reduce__(self) -> tuple[object, ...]:
        return Block, tuple(self.arrays.values())  # What is cached would only be copies.

    def __sizeof__(self) -> int:
        return self.X.nbytes  # So that a cluster's scheduler knows what moving it would cost.

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        """The rows of all, one after another."""
        if len(blocks) == 1:
            return blocks[0]
        extras: dict[str, Any] = {
            name: np.concatenate([block._extra(name, shape) for block in blocks])
            for name in _EXTRAS
            if (shape := _row_shape(blocks, name)) is not None
        }
        return Block(np.concatenate([block.X for block in blocks]), **extras)

    @staticmethod
    def stacked(blocks: Sequence["Block"]) -> "Block":
        """A stack of the tables. Short ones are padded with copies of a row, of no weight."""
        if len(blocks) == 1:
            return blocks[0].stack
        n = max(map(len, blocks))
        rows = Block.joined([block._padded(n) for block in blocks])
        return rows._mapped(lambda array: array.reshape(len(blocks), n, *array.shape[1:]))

    @property
    def is_stack(self) -> bool:
        return self.X.ndim == 3

    @cached_property
    def n_tables(self) -> int:
        return max(len(array) for array in self.stack.arrays.values() if array is not None)

    @property
    def stack(self) -> "Block":
        """These rows as a stack, of one table if they are no stack already."""
        return self if self.is_stack else self.kept("stack", self._as_stack)

    def of_columns(self, columns: Sequence[int]) -> "Block":
        """Return these columns of rows that have no errors, with no need of another scan."""
        rows, chosen = replace(self, X=self.X[..., columns]), [*columns]
        vars(rows)["extent"] = take(self.extent, (..., chosen))
        return rows

    def part(self, rows: slice | Integers) -> "Block":
        """Some of these rows, with the extent of all: a bound that spares another scan."""
        part = self[rows]
        vars(part)["extent"] = self.extent
        return part

    def labelled(self, labels: Integers) -> "Block":
        """The same rows with these labels, and no need of another scan."""
        rows = replace(self, labels=labels.astype(np.int32))
        vars(rows)["extent"] = self.extent
        return rows

    def set_aside(self, chosen: Flags, fault: int = 0) -> "Block":
        """Return the rows with no weight on the chosen ones, and with this fault."""
        if not chosen.any():
            return self
        faults = np.where(chosen, np.int8(fault), self._extra("faults")) if fault else self.faults
        return replace(self, weights=np.where(chosen, 0, self.row_weights), faults=faults)

    @property
    def empty(self) -> Flags:
        """The rows in which nothing is observed, not even a label."""
        empty = np.isnan(self.X[:, 0]) & (self.row_labels == UNKNOWN)
        for j in range(1, self.X.shape[1]):
            if not empty.any():
                break
            empty &= np.isnan(self.X[:, j])
        return empty

    @property
    def ungrouped(self) -> Flags:
        """The rows that get no group."""
        return self.empty if self.faults is None else self.empty | (self.faults > 0)

    def table(self, t: int) -> "Block":
        """One table of a stack."""
        return self.kept(("table", t), lambda: self._mapped(lambda a: a[t % len(a)], self.reused))

    @property
    def unweighted(self) -> "Block":
        return self if self.weights is None else replace(self, weights=None)

    @property
    def unlabelled(self) -> "Block":
        return self if self.labels is None else replace(self, labels=None)

    @property
    def has_correlated_errors(self) -> bool:
        return self.errors is not None and self.errors.ndim > self.X.ndim

    @property
    def row_weights(self) -> Floats:
        return self._extra("weights")

    @property
    def row_labels(self) -> Integers:
        return self._extra("labels")

    @cached_property
    def extent(self) -> Extent:
        X = self.X.reshape(len(self.X) * len(self), self.X.shape[-1]) if self.is_stack else self.X
        masked = not self.is_stack and self.weights is not None and not self.weights.all()
        parts = [
            _extent(X[rows][self.row_weights[rows] > 0] if masked else X[rows])
            for rows in slices(len(X), _SCANNED_CELLS // max(X.shape[1], 1))
        ]
        return whole_extent(parts)

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.extent.has_gaps.any())

    def kept(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Something that is derived from these rows, made once."""
        kept = vars(self).setdefault("_kept", {})
        if key not in kept:
            kept[key] = make()
        return kept[key]

    @property
    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("X", *_EXTRAS)}

    def _mapped(self, function: Callable[[Any], Any], reused: bool = False) -> "Block":
        arrays = {name: function(a) for name, a in self.arrays.items() if a is not None}
        return Block(**arrays, reused=reused)

    def _as_stack(self) -> "Block":
        stack = self._mapped(lambda array: array[None], self.reused)
        vars(stack)["extent"] = self.extent
        return stack

    def _extra(self, name: str, row_shape: tuple[int, ...] = ()) -> Any:
        if (values := getattr(self, name)) is not None:
            return values
        return np.full(self.X.shape[:-1] + row_shape, _EXTRAS[name][0])

    def _padded(self, n: int) -> "Block":
        if len(self) == n:
            return self
        needed: dict[str, Any] = {
            name: np.full((n - len(self), *(_row_shape([self], name) or ())), padding)
            for name, (_, padding) in _EXTRAS.items()
            if name == "weights" or self.arrays[name] is not None
        }
        return Block.joined([self, replace(self[np.zeros(n - len(self), int)], **needed)])


def _row_shape(blocks: Sequence[Block], name: str) -> tuple[int, ...] | None:
    """That of one row's entry in an extra, if any of the blocks has it."""
    shapes = {own.shape[1:] for block in blocks if (own := getattr(block, name)) is not None}
    if len(shapes) > 1:
        raise ValueError("Give the errors of all rows as standard deviations, or as covariances.")
    return next(iter(shapes), None)


def whole_extent(parts: Sequence[Extent]) -> Extent:
    if len(parts) == 1:
        return parts[0]
    boxes, gaps = map(np.array, zip(*parts, strict=True))
    return Extent(np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)]), gaps.max(axis=0))


def _extent(X: Floats) -> Extent:
    # NumPy reduces quickly only along long runs of memory.
    columns = X.T if X.shape[1] > 32 else np.ascontiguousarray(X.T)
    low = columns.min(axis=1, initial=np.inf)
    if (has_gaps := np.isnan(low)).any():
        low = np.fmin.reduce(columns, axis=1, initial=np.inf)
    return Extent(
        np.array([low, np.fmax.reduce(columns, axis=1, initial=-np.inf)], float), has_gaps
    )
