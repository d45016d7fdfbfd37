"""Rows in memory that stand for one data set, or for each of several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._data.dataset import Dataset
from mixtura._data.resolution import Resolution
from mixtura._data.source import LocalSource
from mixtura._data.ties import tie_variances
from mixtura._parts.deconvolution import error_covariances
from mixtura._parts.part import Part
from mixtura._rows import Block


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Block  # A stack of T tables, each sorted and without repeats.
    resolution: Resolution
    unit: Floats  # (T,): the weight that counts as one row.
    n_labelled: int
    is_whole: bool
    design_effect: Floats  # (T,): so many rows are worth one, under unequal sampling weights.
    parts: tuple[Part[Any, Any], ...] = ()  # Those of the columns that are not Gaussian.

    @staticmethod
    def of(
        tables: Sequence[Dataset], size: int, parts: tuple[Part[Any, Any], ...] = ()
    ) -> "Sample":
        """Several tables must be small enough to be taken whole."""
        whole = all(data.fits_in(size) for data in tables)
        rows = replace(Block.stacked([data.sample(size) for data in tables]), reused=True)
        unit = np.array([data.unit if whole else 1.0 for data in tables])
        effect = np.array([data.weighting.design_effect if whole else 1.0 for data in tables])
        return Sample(rows, Resolution.of(rows), unit, tables[0].n_labelled, whole, effect, parts)

    @staticmethod
    def of_rows(rows: Block) -> "Sample":
        """Some distinct rows, to show the resolution of their table."""
        return Sample(rows.stack, Resolution.of(rows.stack), np.ones(1), 0, False, np.ones(1))

    def with_rows(self, rows: Block, parts: tuple[Part[Any, Any], ...]) -> "Sample":
        """The same rows, with other columns or on another scale."""
        return replace(self, rows=rows, resolution=Resolution.of(rows), parts=parts)

    @cached_property
    def as_points(self) -> "Sample":
        """With each part's coordinates in the place of its columns."""
        if not self.parts:
            return self
        X = self.rows.X.mT.astype(np.float64)
        own = [part.coordinates(X[:, part.columns]) for part in self.parts]
        points = np.concatenate([X[:, self._gaussian_columns], *own], axis=1)
        points = points if points.size else np.zeros((len(X), 1, len(self.rows)))
        return self.with_rows(replace(self.rows, X=points.mT), ())

    @cached_property
    def correlated(self) -> "Sample":
        """With only the Gaussian columns."""
        if not self.parts:
            return self
        return self.with_rows(replace(self.rows, X=self.rows.X[..., self._gaussian_columns]), ())

    @cached_property
    def source(self) -> LocalSource:
        return LocalSource((self.rows,))

    @cached_property
    def weights(self) -> Floats:
        """(T, n)"""
        return self.rows.row_weights

    @cached_property
    def weight(self) -> Floats:
        """(T,)"""
        return self.weights.sum(axis=1)

    @cached_property
    def lengths(self) -> Integers:
        """(T,): the rows of each table, without those that pad it."""
        return np.count_nonzero(self.weights, axis=1)

    @cached_property
    def typical_errors(self) -> Floats | None:
        """(T, d): the median variance of each column's measurement errors."""
        if self.rows.errors is None:
            return None
        return np.median(error_covariances(self.rows).diagonal, axis=1)

    @cached_property
    def tie_variances(self) -> Floats | None:
        return tie_variances(self.rows, self.resolution, self.unit, self._gaussian_columns)

    @property
    def _gaussian_columns(self) -> Flags:
        gaussian = np.ones(self.rows.X.shape[2], bool)
        gaussian[[j for part in self.parts for j in part.columns]] = False
        return gaussian
