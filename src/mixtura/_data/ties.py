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
        spreads = np.zeros(len(values)) if resolution.step[t, j] else _steps(values, counts)
        if (piles := _are_piles(counts)).any():
            spreads[piles] = _SPREAD_OF_PILE * resolution.local_scale[t, j]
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
    """For each tied value that has a tied neighbour, a spread from the nearer value beside it."""
    gaps, tied = np.diff(values), counts >= 3
    nearer = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    on_grid = tied & (np.append(tied[1:], False) | np.append(False, tied[:-1]))
    return SPREAD_OF_STEP * nearer * on_grid


def _are_piles(counts: Floats) -> Flags:
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(counts, _NEIGHBOURS), 2 * _NEIGHBOURS + 1
    )
    beside = np.maximum(windows[:, :_NEIGHBOURS].max(axis=1), windows[:, -_NEIGHBOURS:].max(axis=1))
    excess = np.full(len(counts), _EXCESS_INSIDE)
    excess[[0, -1]] = _EXCESS_AT_AN_END
    return counts >= np.maximum(excess * beside, max(_PILE_ROWS, _PILE_SHARE * counts.sum()))
