"""Many models at once.

Parameters and statistics are nested named tuples of arrays. The first axis of every array runs
over the B candidates of a batch, and the second over their K components. One model is a batch of
one. Starts, the cells of a search and bootstrap replicates are all batches, which is what makes
small tables fast: a call to NumPy costs about the same for one candidate as for fifty.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from mixtura._arrays import Integers

Tree = TypeVar("Tree")


def mapped(function: Callable[..., Any], tree: Tree, *others: Any) -> Tree:
    """Apply the function to the arrays in the same place of each tree. None stays None."""
    if not isinstance(tree, tuple):
        return tree if tree is None else function(tree, *others)
    if others:
        branches = [mapped(function, *branch) for branch in zip(tree, *others, strict=True)]
    else:  # Small fits spend a twentieth of their time here.
        branches = [function(b) if type(b) is np.ndarray else mapped(function, b) for b in tree]
    return tuple.__new__(type(tree), branches)


def leaves(tree: Any) -> list[np.ndarray]:
    if isinstance(tree, tuple):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [] if tree is None else [tree]


def flat(tree: Any) -> np.ndarray:
    """(B, numbers): all of each candidate's."""
    return np.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves(tree)], axis=1)


def shaped(numbers: np.ndarray, like: Tree) -> Tree:
    """The inverse of `flat`."""
    end = 0

    def next_leaf(leaf: np.ndarray) -> np.ndarray:
        nonlocal end
        start, end = end, end + leaf.size // len(leaf)
        return numbers[:, start:end].reshape(leaf.shape)

    return mapped(next_leaf, like)


def take(tree: Tree, index: Any) -> Tree:
    """What an index picks from the first axes of every array."""
    return mapped(operator.itemgetter(index), tree)


def put(tree: Tree, index: Any, values: Tree) -> Tree:
    """A copy with these values at the index."""

    def changed(array: np.ndarray, new: np.ndarray) -> np.ndarray:
        array = array.copy()
        array[index] = new
        return array

    return mapped(changed, tree, values)


def joined(trees: Sequence[Tree], axis: int = 0) -> Tree:
    if len(trees) == 1:
        return trees[0]
    return mapped(lambda *arrays: np.concatenate(arrays, axis), *trees)


def each(components: Integers) -> tuple[Integers, Integers]:
    """The index of the (B, m) components, each in its own candidate."""
    return np.arange(len(components))[:, None], components


def along(values: np.ndarray, array: np.ndarray) -> np.ndarray:
    """The values, shaped to broadcast along the first axes of the array."""
    return values.reshape(values.shape + (1,) * (array.ndim - values.ndim))


def slices(n: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most this size. Even no items have one."""
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, max(n, 1), size))


def best_of_each(groups: Integers, merits: np.ndarray) -> Integers:
    """The place of the highest merit in each group that occurs, the earliest among equals."""
    order = np.lexsort([-merits, groups])
    ordered, is_first = groups[order], np.ones(len(order), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return order[is_first]
