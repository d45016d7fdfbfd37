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
from mixtura._fit.specification import Procedure, Specification
from mixtura._rows import Block
from mixtura._search import prediction


class Fold(NamedTuple):
    kept: Block
    held_out: Block


class Deck(NamedTuple):
    """Distinct rows, of which a typical one has weight 1.

    Copies of a row stay in one fold, or one would give away the others. Only a pile, such as a row
    of zeros that new rows will repeat, is shared by all folds.
    """

    rows: Block
    piles: Flags
    is_whole: bool  # Whether they are all the rows, and no sample.

    @staticmethod
    def of(data: Dataset, size: int) -> "Deck":
        """Of about `size` rows at most."""
        rows = data.sample(size)
        weights, one = rows.row_weights, max(data.unit, rows.row_weights.min())
        piles = weights >= max(prediction.PILE_ROWS * one, prediction.PILE_SHARE * weights.sum())
        typical = weights[~piles].mean()  # The lightest row is never a pile.
        return Deck(reweighted(rows, 1 / typical), piles, data.fits_in(size))

    def folds(self, n_folds: int, enough: int, seed: int) -> list[Fold]:
        """Only so many of them that `enough` rows are held out. Each gets its share of a class."""
        n = len(self.rows)
        n_folds = min(max(n_folds, n // enough), n)
        shuffled = np.random.default_rng(seed).permutation(n)
        places = np.argsort(np.lexsort([shuffled, self.rows.row_labels])) % n_folds
        n_needed = min(n_folds, math.ceil(n_folds * enough / n)) if n > 1 else 0
        shares = (np.where(self.piles, 1 / n_folds, places == fold) for fold in range(n_needed))
        return [Fold(reweighted(self.rows, 1 - own), reweighted(self.rows, own)) for own in shares]


def reweighted(rows: Block, factors: Floats | float) -> Block:
    """Without the rows whose weight becomes zero."""
    weights = rows.row_weights * factors
    rows = replace(rows, weights=weights)[np.flatnonzero(weights)]
    return rows.unweighted if (rows.row_weights == 1).all() else rows


def partial_table(rows: Block) -> Dataset:
    """Some of a table's rows, which need not show every column."""
    return Dataset.of(LocalSource.of(rows), partial=True)


def fit_blocks(
    blocks: Sequence[Block], specification: Specification, procedure: Procedure
) -> list[Result | None]:
    """Each block's own fit, or None if its rows allow none."""
    found = fit_each([partial_table(rows) for rows in blocks], specification, lambda: procedure)
    return [result if isinstance(result, Result) else None for result in found]
