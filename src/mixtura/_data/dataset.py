"""A source with what is known about its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._data.resolution import Resolution
from mixtura._data.sampling import Survey, distinct, random_rows, weighted_rows
from mixtura._data.source import LocalSource, Source
from mixtura._inputs import check_finite
from mixtura._kernel.block import Block
from mixtura._model.parameters import ClassName
from mixtura._wording import named_columns

_LARGEST_VALUE = 1e140  # Sums of squares must stay finite.
_RESOLUTION_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Dataset:
    source: Source
    surveys: Sequence[Survey]
    columns: tuple[str, ...] | None = None
    classes: tuple[ClassName, ...] | None = None  # The names of the first components.
    _samples: dict[int | None, Block] = field(default_factory=dict)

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
        check_finite(data.extremes, columns)
        if not partial and len(empty := data.empty_columns):
            raise ValueError(
                f"Nothing is observed in {named_columns(empty, columns)}; leave it out."
            )
        reach = np.maximum(-data.extremes[0], data.extremes[1])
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
    def is_local(self) -> bool:
        return isinstance(self.source, LocalSource)

    @property
    def n_columns(self) -> int:
        return self.extremes.shape[1]

    @cached_property
    def extremes(self) -> Floats:
        """(2, d): the bounding box."""
        boxes = np.array([survey.extent.extremes for survey in self.surveys])
        return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])

    @property
    def empty_columns(self) -> Integers:
        return np.flatnonzero(self.extremes[0] > self.extremes[1])

    @cached_property
    def n_labelled(self) -> int:
        """How many components, from the first on, the labels tie down."""
        labels = [label for survey in self.surveys for label in survey.example_of_label]
        return max(max(labels, default=-1) + 1, len(self.classes or ()))

    @cached_property
    def resolution(self) -> Resolution:
        return Resolution.of(self.sample(_RESOLUTION_ROWS + 2 * self.n_columns))

    def all_rows(self) -> Block:
        """Those that have weight, in their own order."""
        return weighted_rows(self.source)

    def fits_in(self, size: int) -> bool:
        """Whether a sample of this size is all the rows. One of most of them would save little."""
        return self.n_weighted <= 1.5 * size

    def sample(self, size: int) -> Block:
        """About `size` rows in memory, sorted and distinct."""
        key = None if self.fits_in(size) else size
        if key not in self._samples:
            self._samples[key] = (
                random_rows(self.source, self.surveys, size) if key else distinct(self.all_rows())
            )
        return self._samples[key]
