"""Values that many rows share: the steps of an uneven grid, and piles such as zeros or a ceiling.

A density on such a value is unbounded, and says nothing. So fits are compared as if each tied
value were spread out, over its step or over the width of a typical cluster.
"""

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._data.resolution import Resolution
from mixtura._rows import Block

# Gaussians of this standard deviation, one step apart, add up to a flat density. So components on
# single steps gain nothing over one that spans them.
SPREAD_OF_STEP = 0.5
# A pile is spread like a cluster. The local scale is more, as some pairs span two clusters.
_SPREAD_OF_PILE = 0.75
# A pile holds this many rows and this share of all, and many times those of the values beside it.
# Inside a column it takes more than at an end, since the mode of a narrow cluster stands out too.
_PILE_ROWS, _PILE_SHARE, _EXCESS_AT_AN_END, _EXCESS_INSIDE = 10, 0.01, 4, 10
_NEIGHBOURS = 3  # Values on each side.
_FEWEST_HEAPS = 4
_TIED_ROWS = 3  # Two rows share a rounded value by chance.


def tie_variances(
    rows: Block, resolution: Resolution, unit: Floats, columns: Flags
) -> Floats | None:
    """(T, d, n): each cell's variance, beyond that of an even grid. None if there is none."""
    weights = rows.row_weights / unit[:, None]
    variances = None
    for t, j in zip(*np.nonzero(_may_have_ties(resolution, weights) & columns), strict=True):
        column = rows.X[t, :, j]
        observed = np.flatnonzero(~np.isnan(column))
        values, places = np.unique(column[observed], return_inverse=True)
        if len(values) < 2:
            continue
        counts = np.bincount(places, weights[t, observed]).astype(float)
        spreads = _steps(values, counts)
        if rows.X.shape[2] > 1:  # A row that is merely repeated shows no grid.
            spreads *= np.bincount(places, weights[t, observed] > 0) > 1
        if step := resolution.step[t, j]:  # Then only heaps on a coarser grid add anything.
            spreads *= (counts >= _PILE_ROWS) & (spreads > 1.5 * SPREAD_OF_STEP * step)
        if (piles := _are_piles(counts)).any():
            widest = _SPREAD_OF_PILE * resolution.local_scale[t, j]
            spreads[piles] = np.minimum(widest, _heaps(values[piles]))
        if spreads.any():
            variances = np.zeros(rows.X.mT.shape) if variances is None else variances
            variances[t, j, observed] = np.square(spreads[places])
    return variances


def _may_have_ties(resolution: Resolution, weights: Floats) -> Flags:
    """(T, d): whether a value fills several of the rows looked at, or a row is heavy by itself."""
    ordered = resolution.ordered
    run = max(int(_PILE_SHARE / 2 * ordered.shape[2]), 3)
    heavy = weights.max(axis=1) >= np.maximum(_PILE_ROWS, _PILE_SHARE * weights.sum(axis=1)) / 3
    return (ordered[..., run:] == ordered[..., :-run]).any(axis=2) | heavy[:, None]


def _steps(values: Floats, counts: Floats) -> Floats:
    """For each tied value that has a tied neighbour, a spread from the nearest value beside it.

    A far rarer value is no step of the grid. A scale score has such where an item went unanswered.
    """
    beside, gaps = _beside(counts), np.abs(_beside(values) - values[:, None])
    are_steps = _EXCESS_INSIDE * beside > counts[:, None]
    on_grid = (counts >= _TIED_ROWS) & (are_steps & (beside >= _TIED_ROWS)).any(axis=1)
    return np.where(on_grid, SPREAD_OF_STEP * gaps.min(axis=1, where=are_steps, initial=np.inf), 0)


def _heaps(piles: Floats) -> Floats | float:
    """Return the spreads of piles that are many: they are round numbers, on a coarser grid."""
    if len(piles) < _FEWEST_HEAPS:
        return np.inf
    gaps = np.diff(piles, prepend=-np.inf, append=np.inf)
    return SPREAD_OF_STEP * np.minimum(gaps[:-1], gaps[1:])


def _are_piles(counts: Floats) -> Flags:
    excess = np.full(len(counts), _EXCESS_INSIDE)
    excess[[0, -1]] = _EXCESS_AT_AN_END
    least = max(_PILE_ROWS, _PILE_SHARE * counts.sum())
    return counts >= np.maximum(excess * _beside(counts).max(axis=1), least)


def _beside(entries: Floats) -> Floats:
    """For each entry, those on both its sides. Zeros stand beyond the ends."""
    offsets = [*range(_NEIGHBOURS), *range(_NEIGHBOURS + 1, 2 * _NEIGHBOURS + 1)]
    return np.pad(entries, _NEIGHBOURS)[np.arange(len(entries))[:, None] + offsets]
