"""A random sample of all the rows, the same whichever way they are cut into blocks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import slices
from mixtura._data.source import Source
from mixtura._rows import Block, Extent

_SLICE = 1 << 18  # Rows that are looked at together.
_SMALL_WEIGHT = 8  # Counts of repeated rows are mostly below it, and the weights of a survey above.


class Weights(NamedTuple):
    """A summary of a block's weights."""

    squares: float
    highest: float
    are_whole: bool
    n_small: int
    n_respondents: int  # Rows with something observed, whatever their weight.

    @staticmethod
    def of(block: Block) -> "Weights":
        w = block.row_weights
        n_small = int(np.count_nonzero((w > 0) & (w < _SMALL_WEIGHT)))
        whole, highest = bool((w == np.rint(w)).all()), float(w.max(initial=0))
        return Weights(float(w @ w), highest, whole, n_small, int((~block.ungrouped).sum()))


class Overview(NamedTuple):
    """What one look at a block shows."""

    n_rows: int
    n_weighted: int  # Rows whose weight is above zero.
    weight: float
    extent: Extent
    example_of_label: dict[int, int]
    example_of_column: dict[int, int]  # A row with a value there, if the block has gaps.
    error_axes: int  # Of a row's errors: 0 for none, 1 for standard deviations, 2 for covariances.
    n_empty: int  # Rows that have weight, but nothing observed.
    weights: Weights | None

    @staticmethod
    def of(block: Block) -> "Overview":
        labels = {} if block.labels is None else _examples(block, _first_of_each_label)
        columns = _examples(block, _first_in_each_column) if block.has_gaps else {}
        rest = block.extent, labels, columns, 0 if block.errors is None else block.errors.ndim - 1
        n_empty = (
            int(np.count_nonzero(block.row_weights[block.empty]))
            if block.extent.has_gaps.all()
            else 0
        )
        if block.weights is None:
            return Overview(len(block), len(block), len(block), *rest, n_empty, None)
        n_weighted, weight = int(np.count_nonzero(block.weights)), float(block.weights.sum())
        return Overview(len(block), n_weighted, weight, *rest, n_empty, Weights.of(block))


def _examples(block: Block, firsts: Callable[[Block], tuple[Integers, Integers]]) -> dict[int, int]:
    examples: dict[int, int] = {}
    for some in slices(len(block), _SLICE):
        keys, rows = firsts(block[some])
        examples = dict(zip(keys.tolist(), some.start + rows, strict=True)) | examples
    return examples


def _first_of_each_label(block: Block) -> tuple[Integers, Integers]:
    rows = np.flatnonzero((block.row_labels >= 0) & (block.row_weights > 0))
    labels, first = np.unique(block.row_labels[rows], return_index=True)
    return labels, rows[first]


def _first_in_each_column(block: Block) -> tuple[Integers, Integers]:
    observed = ~np.isnan(block.X) & (block.row_weights > 0)[:, None]
    columns = np.flatnonzero(observed.any(axis=0))
    return columns, observed.argmax(axis=0)[columns]


def weighted_rows(source: Source) -> Block:
    return Block.joined(source.map(_weighted_rows))


def _weighted_rows(block: Block) -> Block:
    return block if block.weights is None else block[np.flatnonzero(block.weights)]


def random_rows(source: Source, overviews: Sequence[Overview], size: int) -> Block:
    """One row from each of `size` equal stretches of the total weight, and the landmarks.

    Each drawn row gets weight 1, and a landmark keeps its own weight on that scale.
    """
    bounds = np.cumsum([0, *(overview.weight for overview in overviews)])
    stretch = bounds[-1] / size
    places = (np.arange(size) + np.random.default_rng(0).random(size)) * stretch
    by_block = np.split(places, np.searchsorted(places, bounds[1:-1]))
    offsets = [own - start for own, start in zip(by_block, bounds, strict=False)]
    parts = source.map(_draw, offsets, _landmarks(overviews), [1 / stretch] * len(overviews))
    return distinct(Block.joined(parts))


def _landmarks(overviews: Sequence[Overview]) -> list[Integers]:
    """Per block, the rows that a sample must not miss: one of each class, one in each column."""
    chosen, labels, columns = list[Integers](), set[int](), set[int]()
    for overview in overviews:
        rows = {row for label, row in overview.example_of_label.items() if label not in labels}
        rows |= {row for j, row in overview.example_of_column.items() if j not in columns}
        labels.update(overview.example_of_label)
        columns.update(overview.example_of_column)
        chosen.append(np.array(sorted(rows), dtype=np.int64))
    return chosen


def _draw(block: Block, places: Floats, landmarks: Integers, scale: float) -> Block:
    drawn, special = block[_rows_at(block, places)].unweighted, block[landmarks]
    if not len(special):
        return drawn
    return Block.joined([drawn, replace(special, weights=special.row_weights * scale)])


def _rows_at(block: Block, places: Floats) -> Integers:
    """The rows that hold these places along the running weight."""
    if block.weights is None:
        return np.minimum(places.astype(np.int64), len(block) - 1)
    rows, passed = [np.empty(0, np.int64)], 0.0
    for start in range(0, len(block), _SLICE):
        running = passed + np.cumsum(block.weights[start : start + _SLICE])
        inside = places[(places >= passed) & (places < running[-1])]
        rows.append(start + np.searchsorted(running, inside, side="right"))
        passed = running[-1]
    return np.concatenate(rows)


def distinct(block: Block) -> Block:
    """Sorted, with equal rows made one. So a start cannot tell a weight from a repeat."""
    order = np.argsort(block.X[:, 0])
    first_column = block.X[order, 0]
    tied = ~(first_column[1:] > first_column[:-1])
    if not tied.any():
        return _without_unit_weights(block[order])

    # Only rows that share their first value need the other columns looked at.
    places = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
    some = block[order[places]]
    cells = some.X if some.errors is None else np.c_[some.X, some.errors.reshape(len(some), -1)]
    ranks = np.lexsort([some.row_labels, *cells.T[::-1]])
    order[places], some, cells = order[places[ranks]], some[ranks], cells[ranks]
    above, below = cells[:-1], cells[1:]
    repeats = ((above == below) | (np.isnan(above) & np.isnan(below))).all(axis=1)
    repeats &= np.diff(some.row_labels) == 0
    firsts = np.delete(np.arange(len(block)), places[1:][repeats])
    weights = np.add.reduceat(block.row_weights[order], firsts)
    return _without_unit_weights(replace(block[order[firsts]], weights=weights))


def _without_unit_weights(block: Block) -> Block:
    return block.unweighted if block.weights is not None and (block.weights == 1).all() else block
