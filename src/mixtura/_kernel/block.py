"""Some rows in memory, and the compiled pass over them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers, read_only
from mixtura._kernel.layout import Rows, Scores, Terms
from mixtura._kernel.passes import NO_SCORES, run_pass
from mixtura._kernel.scan import scan

UNKNOWN = -1  # The label of a row whose z is not known.


class Extent(NamedTuple):
    """Per column, over the rows that have weight."""

    extremes: Floats  # (2, d): the lowest and the highest value.
    extreme_rows: Integers  # (2, d)
    n_missing: Integers


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of float32 or float64, in any strides. NaN is a missing value."""

    X: Floats
    weights: Floats | None = None
    labels: Integers | None = None

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | Integers) -> "Block":
        parts = self.X, self.weights, self.labels
        return Block(*(None if part is None else part[rows] for part in parts))  # type: ignore[arg-type]

    def __reduce__(self) -> tuple[object, ...]:
        return Block, (self.X, self.weights, self.labels)  # The cached views would be copies.

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        """The rows of all, in float64, with explicit weights."""
        labels = [block.labels for block in blocks if block.labels is not None]
        return Block(
            np.concatenate([block.X for block in blocks], dtype=np.float64),
            np.concatenate([block.row_weights for block in blocks]),
            np.concatenate(labels) if labels else None,
        )

    def __sizeof__(self) -> int:
        return self.X.nbytes  # So that a cluster's scheduler knows what moving it would cost.

    @property
    def unweighted(self) -> "Block":
        return self if self.weights is None else Block(self.X, None, self.labels)

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def row_labels(self) -> Integers:
        return np.full(len(self), UNKNOWN, np.int32) if self.labels is None else self.labels

    @cached_property
    def rows(self) -> Rows:
        X, size = self.X, self.X.itemsize
        if not X.flags.aligned or any(step < 0 or step % size for step in X.strides):
            X = X.copy()
        row_step, column_step = (step // size for step in X.strides)
        span = (len(X) - 1) * row_step + (X.shape[1] - 1) * column_step + 1 if X.size else 0
        cells = np.lib.stride_tricks.as_strided(X, (span,), (size,), writeable=False)
        weights = np.ascontiguousarray(() if self.weights is None else self.weights, np.float64)
        labels = np.ascontiguousarray(() if self.labels is None else self.labels, np.int32)
        return Rows(cells, len(X), row_step, column_step, read_only(weights), read_only(labels))

    @cached_property
    def extent(self) -> Extent:
        d = self.X.shape[1]
        extremes = np.array([[np.inf], [-np.inf]]).repeat(d, axis=1)
        extent = Extent(extremes, np.full((2, d), -1), np.zeros(d, np.int64))
        scan(self.rows, *extent)
        return extent

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.extent.n_missing.any())

    def sums(self, terms: Terms, centres: Floats, height: int) -> tuple[Floats, Floats, Floats]:
        """The fields of `Statistics`, with second moments of shape (K, height, d)."""
        return run_pass(self.rows, self.has_gaps, terms, centres, height, NO_SCORES)

    def scores(self, terms: Terms, wanted: Collection[str]) -> Scores:
        """The wanted fields of `Scores`, for every row."""
        scores = blank_scores(len(self), len(terms.constants), wanted)
        self.fill(scores, terms)
        return scores

    def fill(self, scores: Scores, terms: Terms) -> None:
        run_pass(self.rows, self.has_gaps, terms, terms.means[:0], 1, scores)


def blank_scores(n_rows: int, n_states: int, wanted: Collection[str]) -> Scores:
    return Scores._make(
        np.empty((n_rows, n_states)[: empty.ndim], empty.dtype) if name in wanted else empty
        for name, empty in zip(Scores._fields, NO_SCORES, strict=True)
    )
