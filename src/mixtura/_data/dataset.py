"""A source with what is known about its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._data.sampling import Survey, distinct, random_rows, weighted_rows
from mixtura._data.source import LocalSource, Source
from mixtura._inputs import check_finite
from mixtura._model.parameters import ClassName
from mixtura._rows import Block, whole_extent
from mixtura._wording import named_columns

_LARGEST_VALUE = 1e140  # Sums of squares must stay finite.
_SMALL = 8_000  # Rows. Such a table is kept sorted in memory, so their order decides nothing.


@dataclass(frozen=True, eq=False)
class Dataset:
    source: Source
    surveys: Sequence[Survey]
    columns: tuple[str, ...] | None = None
    classes: tuple[ClassName, ...] | None = None  # The names of the first components.

    @staticmethod
    def of(
        source: Source,
        columns: tuple[str, ...] | None = None,
        classes: tuple[ClassName, ...] | None = None,
        *,
        partial: bool = False,
    ) -> "Dataset":
        """Look at every row once, and refuse what cannot be fitted.

        A partial data set continues an earlier one, so it need not show every column.
        """
        data = Dataset(source, source.map(Survey.of), columns, classes)
        if not data.n_rows:
            raise ValueError("The data has no rows (0 samples).")
        if not data.weight:
            raise ValueError("Every row's weight is zero; at least one must be above zero.")
        low, high = data.extremes
        if ((low >= -_LARGEST_VALUE) & (low <= high) & (high <= _LARGEST_VALUE)).all():
            return data
        check_finite(data.extremes, columns)
        if not partial and len(empty := data.empty_columns):
            raise ValueError(
                f"Nothing is observed in {named_columns(empty, columns)}; leave it out."
            )
        reach = np.maximum(-low, high)
        if len(huge := np.flatnonzero(reach > _LARGEST_VALUE)):
            raise ValueError(
                f"Values beyond ±{_LARGEST_VALUE:g} in {named_columns(huge, columns)} are too "
                "large to square; rescale, or mark them as missing (NaN)."
            )
        return data

    @staticmethod
    def in_memory(block: Block) -> "Dataset":
        return Dataset.of(LocalSource.of(block))

    @cached_property
    def n_rows(self) -> int:
        return sum(survey.n_rows for survey in self.surveys)

    @cached_property
    def n_weighted(self) -> int:
        return sum(survey.n_weighted for survey in self.surveys)

    @cached_property
    def weight(self) -> float:
        """The n of the likelihood and the BIC."""
        return float(sum(survey.weight for survey in self.surveys))

    @cached_property
    def unit(self) -> float:
        """The weight that counts as one row: 1, or less where the weights are mere shares."""
        return min(1.0, self.weight / self.n_weighted)

    @property
    def is_small(self) -> bool:
        return self.fits_in(_SMALL)

    @property
    def is_local(self) -> bool:
        return self.source.is_local

    @property
    def n_columns(self) -> int:
        return self.extremes.shape[1]

    @cached_property
    def extremes(self) -> Floats:
        """(2, d): the bounding box."""
        return whole_extent([survey.extent for survey in self.surveys]).extremes

    @property
    def has_gaps(self) -> bool:
        return any(survey.extent.has_gaps.any() for survey in self.surveys)

    @property
    def has_errors(self) -> bool:
        return any(survey.error_axes for survey in self.surveys)

    @property
    def has_correlated_errors(self) -> bool:
        return any(survey.error_axes > 1 for survey in self.surveys)

    @property
    def empty_columns(self) -> Integers:
        return np.flatnonzero(self.extremes[0] > self.extremes[1])

    @cached_property
    def n_labelled(self) -> int:
        """How many components, from the first on, the labels tie down."""
        labels = [label for survey in self.surveys for label in survey.example_of_label]
        return max(max(labels, default=-1) + 1, len(self.classes or ()))

    def all_rows(self) -> Block:
        """Those that have weight, in their own order."""
        return weighted_rows(self.source)

    def fits_in(self, size: int) -> bool:
        """Whether a sample of this size is all the rows. One of most of them would save little."""
        return self.n_weighted <= 1.5 * size

    def sample(self, size: int) -> Block:
        """About `size` rows in memory, sorted and distinct."""
        if self.fits_in(size):
            return self.distinct_rows
        if self.is_small:
            rows = self.distinct_rows
            return random_rows(LocalSource((rows,)), [Survey.of(rows)], size)
        return random_rows(self.source, self.surveys, size)

    @cached_property
    def distinct_rows(self) -> Block:
        return distinct(self.all_rows())
