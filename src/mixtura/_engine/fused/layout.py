"""The arrays that go into a pass, come out of it, and serve it as working space."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mixtura._arrays import Floats, Integers
from mixtura._engine.fused.vector import LANES, TILE

# Padding keeps successive columns out of the same cache set, and lets a load overrun a tile.
PITCH = TILE + 8
# The row-wise sums take this many rows at a time, and this many columns.
BATCH, PANEL = 48, 8
# Between these numbers of columns, the cheaper way to sum is chosen tile by tile.
ROW_WISE_FROM, LANE_WISE_UP_TO = 8, 40
# Patterns of gaps are hashed modulo this prime.
BUCKETS = 1021


class Rows(NamedTuple):
    """A table as flat memory, so that one compiled pass serves C and Fortran order."""

    cells: Floats
    n_rows: int
    row_step: int
    column_step: int
    weights: Floats  # Empty when all are 1.
    labels: Integers  # Empty when none is known.


class Lookups(NamedTuple):
    """The columns that are independent given z. A row holds one of U patterns in each of P sets."""

    places: Integers  # (P, n): each row's patterns.
    log_densities: Floats  # (B, K, U)
    counts: Floats  # (B, K, U): the pass adds Σ γ over each pattern's rows, if it sums moments.


class Outputs(NamedTuple):
    """For each candidate and row. The pass fills those that have room for any row."""

    joint: Floats  # (B, n, states)
    responsibilities: Floats
    log_density: Floats  # (B, n)
    most_likely: Integers


class Tile(NamedTuple):
    """Up to TILE rows, transposed so that vector lanes run over rows."""

    places: Integers  # (TILE,): where each row is in the table.
    columns: Floats  # (d, PITCH)
    rows: Floats  # (TILE, padded d): the same cells, kept for the row-wise sums.
    states: Floats  # (states, PITCH): the log joint, then the weighted responsibilities.
    weights: Floats  # (1, PITCH); zero beyond the last row.
    log_density: Floats  # (1, PITCH)


class Sums(NamedTuple):
    """Running sums of one chunk, in the forms that are quickest to add to."""

    scalars: Floats  # (states + 2 + 2 K, LANES): counts, log-likelihood, entropy; see `weigh`.
    by_lane: Floats  # (K, moments × LANES)
    by_row: Floats  # (K × (1 + padded d), padded d): per component, first then second moments.
    active: Integers  # (TILE,): rows that matter to one component.
    residuals: Floats  # (BATCH, padded d + LANES): √γ (x − centre).
    centre: Floats  # (1, padded d)
    by_gaps: Floats  # (K, 3, d + 1): see `tabulate`.
    tails: Floats  # (3 + 2 K, PITCH): those for each row, and each component's E[u] and E[log u].


class Gaps(NamedTuple):
    """A tile's runs of rows that lack the same columns, and working space for them."""

    order: Integers  # (chunk rows,): the chunk's rows, equal patterns together.
    keys: Integers  # (chunk rows,): a hash of each row's pattern.
    places: Integers  # (BUCKETS + 1,)
    bounds: Integers  # (TILE, 3): first row, row after the last, number of gaps.
    columns: Integers  # (TILE, d): the missing columns, then the observed ones.
    changes: Floats  # (2, PITCH): each row's number of gaps; whether it starts a run.
    covariance: Floats  # (d, d): the conditional covariance of the run at hand.
    pull: Floats  # (d, LANES)
    shifts: Floats  # (1, PITCH): what the gaps add to each row's log joint.
    lane_numbers: Floats  # (1, LANES)


def aligned(n_rows: int, n_columns: int, dtype: DTypeLike = np.float64) -> Floats:
    """A matrix of zeros that starts on a cache line."""
    memory = np.zeros(n_rows * n_columns + 16, dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + n_rows * n_columns].reshape(n_rows, n_columns)


def working_space(n_states: int, K: int, height: int, d: int) -> tuple[Tile, Sums]:
    """Space for one thread, to sum second moments of shape (K, height, d)."""
    padded = d + -d % PANEL if height >= ROW_WISE_FROM else 0
    n_moments = 2 * d if height == 1 else d * (d + 3) // 2 if d <= LANE_WISE_UP_TO else 0
    tile = Tile(
        places=np.zeros(TILE, np.int64),
        columns=aligned(d, PITCH),
        rows=aligned(TILE, padded),
        states=aligned(n_states, PITCH),
        weights=aligned(1, PITCH),
        log_density=aligned(1, PITCH),
    )
    sums = Sums(
        scalars=aligned(n_states + 2 + 2 * K, LANES),
        by_lane=aligned(K, n_moments * LANES),
        by_row=aligned(K * (1 + padded), padded),
        active=np.zeros(TILE, np.int64),
        residuals=aligned(BATCH, padded + LANES),
        centre=aligned(1, padded),
        by_gaps=np.zeros((K, 3, d + 1)),
        tails=aligned(3 + 2 * K, PITCH),
    )
    return tile, sums


def space_for_gaps(chunk_rows: int, height: int, d: int) -> Gaps:
    """Space for one thread, for precisions of shape (K, height, d)."""
    return Gaps(
        order=np.empty(chunk_rows, np.uint32),
        keys=np.empty(chunk_rows, np.uint32),
        places=np.empty(BUCKETS + 1, np.uint32),
        bounds=np.empty((TILE, 3), np.int64),
        columns=np.empty((TILE, d), np.uint32),
        changes=aligned(2, PITCH),
        covariance=np.empty((height, d)),
        pull=aligned(d, LANES),
        shifts=aligned(1, PITCH),
        lane_numbers=np.arange(float(LANES))[None],
    )
