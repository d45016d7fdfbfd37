"""Rows dealt into folds, so that each can be scored by a fit that did not see it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._fit.entry import fit_each
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure, Specification, Start
from mixtura._rows import Block
from mixtura._search import prediction
from mixtura._types.profile import MOST_RATINGS


class Fold(NamedTuple):
    kept: Block
    held_out: Block


class Folds(NamedTuple):
    """A table's distinct rows, ready to be split. A typical one has weight 1.

    Copies of a row stay in one fold, or one would give away the others. Only a pile, such as a row
    of zeros that new rows will repeat, is shared by all folds. And where every column has few
    values, as in a questionnaire, equal rows are different people's, and are dealt like any others.
    """

    rows: Block
    piles: Flags
    is_whole: bool  # Whether they are all the rows, and no sample.

    @staticmethod
    def of(data: Dataset, size: int) -> "Folds":
        """Take about `size` rows at most."""
        rows = data.sample(size)
        unit = data.unit if data.fits_in(size) else 1.0
        if (n := rows.row_weights.sum() / unit) > len(rows) and _has_few_values(rows.X, n):
            share = min(1, prediction.MOST_COPIES / n)
            copies = np.maximum(np.rint(share * rows.row_weights / unit), 1).astype(int)
            rows = reweighted(rows, 1 / copies)[np.repeat(np.arange(len(rows)), copies)]
        weights, one = rows.row_weights, max(data.unit, rows.row_weights.min())
        piles = weights >= max(prediction.PILE_ROWS * one, prediction.PILE_SHARE * weights.sum())
        typical = weights[~piles].mean()  # The lightest row is never a pile.
        return Folds(reweighted(rows, 1 / typical), piles, data.fits_in(size))

    def split(self, n_folds: int, enough: int, seed: int) -> list[Fold]:
        """Return as many folds as hold out `enough` rows. Each has its share of every class."""
        n = len(self.rows)
        n_folds = min(max(n_folds, n // enough), n)
        shuffled = np.random.default_rng(seed).permutation(n)
        places = np.argsort(np.lexsort([shuffled, self.rows.row_labels])) % n_folds
        n_needed = min(n_folds, math.ceil(n_folds * enough / n)) if n > 1 else 0
        shares = (np.where(self.piles, 1 / n_folds, places == fold) for fold in range(n_needed))
        return [Fold(reweighted(self.rows, 1 - own), reweighted(self.rows, own)) for own in shares]


def _has_few_values(X: Floats, n_rows: float) -> bool:
    most = min(MOST_RATINGS, n_rows / prediction.PILE_ROWS)
    return all(len(np.unique(x[~np.isnan(x)])) <= most for x in X.T)


def reweighted(rows: Block, factors: Floats | float) -> Block:
    """Multiply the weights, and drop the rows whose weight becomes zero."""
    weights = rows.row_weights * factors
    rows = replace(rows, weights=weights)[np.flatnonzero(weights)]
    return rows.unweighted if (rows.row_weights == 1).all() else rows


# Each is one partition, whose numbering may not be that of the fixed parameters.
_STARTS_WITH_FIXED_TYPES = 12


def partial_table(rows: Block) -> Dataset:
    """Return a data set of some of a table's rows, which need not show every column."""
    return Dataset.of(LocalSource.of(rows), partial=True)


def fit_blocks(
    blocks: Sequence[Block], specification: Specification, procedure: Procedure
) -> list[Result | None]:
    """Fit the same model to each block. None stands for one whose rows allow no fit."""
    if specification.fixed:  # The search knows nothing of them, and might number them otherwise.
        start = Start(*specification.known[:3]) if not specification.is_typed else None
        n_init = procedure.n_init if start else _STARTS_WITH_FIXED_TYPES
        procedure = replace(procedure, start=start, n_init=n_init, rough_starts=0)
    found = fit_each([*map(partial_table, blocks)], specification, lambda: procedure)
    return [result if isinstance(result, Result) else None for result in found]


def without_few_gaps(rows: Block, model: Specification) -> Block:
    """Return the rows whose correlated columns are complete, if the others are few and like them.

    Gaps are slow, and a fit to these is a good start.
    """
    X = rows.X[:, model.gaussian_columns(rows.X.shape[1])]
    complete = ~np.isnan(X).any(axis=1)
    if not prediction.MOSTLY_COMPLETE < complete.mean() < 1:
        return rows
    offsets = np.nansum(X[~complete] - X[complete].mean(axis=0), axis=0)
    n = np.count_nonzero(~np.isnan(X[~complete]), axis=0)
    are_alike = np.abs(offsets) <= (n + 2 * np.sqrt(n)) * X[complete].std(axis=0)
    return rows[np.flatnonzero(complete)] if are_alike.all() else rows


def rough_fits(blocks: Sequence[Block], K: int, model: Specification, seed: int) -> list[Result]:
    """Fit the model with K components roughly to each block, or raise the first error."""
    specification = replace(model, sizes=(K,))
    is_dear = K > prediction.FEW_COMPONENTS and (model.parts or blocks[0].has_gaps)
    procedure = Procedure(
        seed,
        tol=prediction.TOLERANCE,
        max_iter=prediction.MOST_ITERATIONS,
        rough_starts=prediction.DEAR_STARTS if is_dear else prediction.ROUGH_STARTS,
    )
    found = fit_each([*map(partial_table, blocks)], specification, lambda: procedure)
    if errors := [own for own in found if isinstance(own, Exception)]:
        raise errors[0]
    return [own for own in found if isinstance(own, Result)]
