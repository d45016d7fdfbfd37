"""A random sample of all the rows, the same whichever way they are cut into blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._data.source import Source
from mixtura._kernel.block import Block, Extent

_SLICE = 1 << 18  # Rows whose running weight is held at once.


class Survey(NamedTuple):
    """What one look at a block shows."""

    n_rows: int
    n_weighted: int  # Rows whose weight is above zero.
    weight: float
    extent: Extent
    example_of_label: dict[int, int]

    @staticmethod
    def of(block: Block) -> "Survey":
        examples: dict[int, int] = {}
        if block.labels is not None:
            for start in range(0, len(block), _SLICE):
                part = block[start : start + _SLICE]
                rows = np.flatnonzero((part.row_labels >= 0) & (part.row_weights > 0))
                labels, first = np.unique(part.row_labels[rows], return_index=True)
                examples = dict(zip(labels.tolist(), start + rows[first], strict=True)) | examples
        if block.weights is None:
            return Survey(len(block), len(block), len(block), block.extent, examples)
        n_weighted, weight = int(np.count_nonzero(block.weights)), float(block.weights.sum())
        return Survey(len(block), n_weighted, weight, block.extent, examples)


def weighted_rows(source: Source) -> Block:
    return Block.joined(source.map(_weighted_rows))


def _weighted_rows(block: Block) -> Block:
    return block if block.weights is None else block[np.flatnonzero(block.weights)]


def random_rows(source: Source, surveys: Sequence[Survey], size: int) -> Block:
    """One row from each of `size` equal stretches of the total weight, and the landmarks.

    Each drawn row gets weight 1, and a landmark keeps its own weight on that scale.
    """
    bounds = np.cumsum([0, *(survey.weight for survey in surveys)])
    stretch = bounds[-1] / size
    places = (np.arange(size) + np.random.default_rng(0).random(size)) * stretch
    by_block = np.split(places, np.searchsorted(places, bounds[1:-1]))
    offsets = [own - start for own, start in zip(by_block, bounds, strict=False)]
    parts = source.map(_draw, offsets, _landmarks(surveys), [1 / stretch] * len(surveys))
    return distinct(Block.joined(parts))


def _landmarks(surveys: Sequence[Survey]) -> list[Integers]:
    """Per block, the rows that a sample must not miss: the extremes, and one of each class."""
    chosen: list[set[int]] = [set() for _ in surveys]
    outward = np.array([survey.extent.extremes * [[-1], [1]] for survey in surveys])
    for (side, j), b in np.ndenumerate(outward.argmax(axis=0)):
        chosen[b].add(surveys[b].extent.extreme_rows.item(side, j))
    seen: set[int] = set()
    for rows, survey in zip(chosen, surveys, strict=True):
        rows.update(row for label, row in survey.example_of_label.items() if label not in seen)
        seen.update(survey.example_of_label)
    return [np.array(sorted(rows), dtype=np.int64) for rows in chosen]


def _draw(block: Block, places: Floats, landmarks: Integers, scale: float) -> Block:
    drawn, special = block[_rows_at(block, places)], block[landmarks]
    special = Block(special.X, special.row_weights * scale, special.labels)
    return Block.joined([Block(drawn.X, None, drawn.labels), special])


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
    if not (np.diff(block.X[order, 0]) > 0).all():
        order = np.lexsort([block.row_labels, *block.X.T[::-1]])
    rows = block[order]
    above, below = rows.X[:-1], rows.X[1:]
    repeats = ((above == below) | (np.isnan(above) & np.isnan(below))).all(axis=1)
    repeats &= np.diff(rows.row_labels) == 0
    firsts = np.flatnonzero(np.append(True, ~repeats))
    weights = np.add.reduceat(rows.row_weights, firsts)
    rows = rows[firsts] if repeats.any() else rows
    return Block(rows.X, None if (weights == 1).all() else weights, rows.labels)
