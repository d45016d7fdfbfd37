"""G² and Pearson's χ² of a model against the table of all patterns of answers.

With gaps, each is that of the model less that of the unrestricted table, which is fitted by EM. The
difference takes the gaps as missing at random, as the model does (Fuchs 1982), and Mplus gives it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._data.sampling import distinct
from mixtura._rows import Block
from mixtura._types.variable import Variable

_MOST_CELLS = 1 << 40  # Beyond this, degrees of freedom are of no use to anyone.
_MOST_COMPLETIONS = 1 << 20  # Of all different rows with gaps, in the cells that each may be in.


class Contingency(NamedTuple):
    rows: Block  # The different ones, with their counts.
    totals: Floats  # For each, the count of all rows with the same gaps.
    unrestricted: Floats  # Its log probability in the unrestricted table.
    n_cells: int

    @staticmethod
    def of(rows: Block, variables: Sequence[Variable]) -> "Contingency":
        """Return the table, or raise a ValueError that says why there is none."""
        if rows.labels is not None:
            raise ValueError("some rows have labels")
        sizes = [len(own.levels) for own in variables]
        if (n_cells := math.prod(sizes)) > _MOST_CELLS:
            raise ValueError("nearly every cell of the table of answers is empty")
        rows = distinct(rows[np.flatnonzero(rows.row_weights)])
        counts, gaps = rows.row_weights, np.isnan(rows.X)
        kinds = np.unique(gaps, axis=0, return_inverse=True)[1].ravel()
        totals = np.bincount(kinds, counts).astype(np.float64)[kinds]
        if np.where(gaps, sizes, 1.0).prod(axis=1)[gaps.any(axis=1)].sum() > _MOST_COMPLETIONS:
            raise ValueError("the gaps leave too many cells open to fit the unrestricted table")
        shares = _unrestricted(*_completions(rows.X, variables), counts)
        return Contingency(rows, totals, np.log(shares), n_cells)

    def statistics(self, log_p: Floats) -> tuple[float, float]:
        """Return G² and χ², given the model's log probability of each row."""
        counts = self.rows.row_weights
        pearson = counts**2 / self.totals @ (np.exp(-log_p) - np.exp(-self.unrestricted))
        return max(float(2 * counts @ (self.unrestricted - log_p)), 0), max(float(pearson), 0)


def _completions(X: Floats, variables: Sequence[Variable]) -> tuple[Integers, Integers]:
    """Return every pair of a row and a cell that agrees with its answers."""
    owners, cells = np.arange(len(X)), np.zeros(len(X), np.int64)
    for x, variable in zip(X.T, variables, strict=True):
        L, gap = len(variable.levels), np.isnan(x[owners])
        answered = L * cells[~gap] + np.searchsorted(variable.values, x[owners[~gap]])
        cells = np.append(answered, L * cells[gap, None] + np.arange(L))
        owners = np.append(owners[~gap], owners[gap].repeat(L))
    return owners, np.unique(cells, return_inverse=True)[1]


def _unrestricted(owners: Integers, cells: Integers, counts: Floats) -> Floats:
    """Return each row's probability under the likeliest shares of the cells."""
    shares, before = np.full(cells.max() + 1, 1 / (cells.max() + 1)), -np.inf
    for _ in range(2_000):
        p = np.bincount(owners, shares[cells]).astype(np.float64)
        if (now := float(counts @ np.log(p))) - before < 1e-10 * counts.sum():
            break
        shares, before = shares * np.bincount(cells, (counts / p)[owners]) / counts.sum(), now
    return p
