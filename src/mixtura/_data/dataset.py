"""A source with what is known about its rows."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._data.sampling import Overview, distinct, random_rows, weighted_rows
from mixtura._data.source import LocalSource, Source
from mixtura._data.weights import AUTO, FREQUENCY, SAMPLING, WEIGHT_TYPES, Weighting, are_tallies
from mixtura._inputs import check_finite
from mixtura._model.parameters import ClassName
from mixtura._rows import STRAY, Block, whole_extent
from mixtura._schema.schema import Schema
from mixtura._wording import named_columns

_LARGEST_VALUE = 1e140  # Sums of squares must stay finite.
_SMALL = 8_000  # Rows. Such a table is kept sorted in memory, so their order decides nothing.
_HEAD = 100_000  # So many rows show whether a table is one of counts.


@dataclass(frozen=True, eq=False)
class Dataset:
    source: Source
    overviews: Sequence[Overview]
    schema: Schema | None = None  # None for a bare array.
    classes: tuple[ClassName, ...] | None = None  # The names of the first components.
    weighting: Weighting = Weighting()  # noqa: RUF009
    n_empty: int = 0  # Rows with nothing observed. They have lost their weight.

    @staticmethod
    def of(
        source: Source,
        schema: Schema | None = None,
        classes: tuple[ClassName, ...] | None = None,
        *,
        partial: bool = False,
        weight_type: str = FREQUENCY,
    ) -> "Dataset":
        """Look at every row once, and refuse what cannot be fitted.

        A partial data set continues an earlier one, so it need not show every column.
        """
        data = Dataset(source, source.map(Overview.of), schema, classes)
        if not data.n_rows:
            raise ValueError("The data has no rows (0 samples).")
        if not data.weight:
            raise ValueError("Every row's weight is zero; at least one must be above zero.")
        data._check_values(partial)
        if n_empty := sum(own.n_empty for own in data.overviews):
            data = replace(data.over(source.mapped(_without_empty_rows)), n_empty=n_empty)
            if not data.weight:
                raise ValueError("Nothing is observed in any row.")
        return data.weighted(weight_type)

    def over(self, source: Source) -> "Dataset":
        """Return the same table from a source in which its rows were changed."""
        return replace(self, source=source, overviews=source.map(Overview.of))

    def weighted(self, weight_type: str) -> "Dataset":
        """Return the data with the meaning of its weights settled, and sampling weights scaled."""
        if weight_type not in WEIGHT_TYPES:
            raise ValueError(f"weight_type must be one of {WEIGHT_TYPES}, not {weight_type!r}.")
        summaries = [own.weights for own in self.overviews if own.weights]
        are_whole = all(own.are_whole for own in summaries)
        if are_whole and self.heaviest <= 1:  # They only leave rows out.
            return self
        kind, reason = (weight_type, "") if weight_type != AUTO else self._weight_type(are_whole)
        if kind == FREQUENCY:
            return replace(self, weighting=Weighting(kind, reason=reason))
        n = sum(own.weights.n_respondents if own.weights else own.n_rows for own in self.overviews)
        factor = n / self.weight
        data = self.over(self.source.mapped(functools.partial(reweighted, factor=factor)))
        squares = sum(own.weights.squares if own.weights else 0 for own in data.overviews)
        effect = max(round(squares / n, 9), 1)
        return replace(
            data, weighting=Weighting(kind, factor, effect, reason, bool(reason) and are_whole)
        )

    def without(self, index: Integers) -> "Dataset":
        """Return the data with no weight on these rows."""
        if not len(index):
            return self
        places = [index - start for start in self.starts]
        data, before = self.over(self.source.mapped(_without_rows, places)), self.weighting
        if before.are_counts:
            return data
        data = data.weighted(SAMPLING)
        factor, effect = before.factor * data.weighting.factor, data.weighting.design_effect
        return replace(data, weighting=before._replace(factor=factor, design_effect=effect))

    def with_levels_in_use(self) -> "Dataset":
        """Return the data without the levels that only rows of no weight have."""
        if self.schema is None or not self.schema.has_levels:
            return self
        found = self.source.map(functools.partial(_levels_in_use, schema=self.schema))
        used = (np.unique(np.concatenate(own)).astype(int) for own in zip(*found, strict=True))
        columns = (column.only(own.tolist()) for column, own in zip(self.schema, used, strict=True))
        if (schema := replace(self.schema, columns=tuple(columns))) == self.schema:
            return self
        recode = functools.partial(recoded, schema=schema, source=self.schema)
        return replace(self.over(self.source.mapped(recode)), schema=schema)

    def _weight_type(self, are_whole: bool) -> tuple[str, str]:
        if not are_whole:
            return SAMPLING, "they are no whole numbers"
        if 2 * sum(own.weights.n_small for own in self.overviews if own.weights) > self.n_weighted:
            return FREQUENCY, "they are small whole numbers"
        quotas = np.diff(
            np.cumsum([0, *(own.n_weighted for own in self.overviews)]).clip(max=_HEAD)
        )
        if are_tallies(Block.joined(self.source.map(_first_rows, quotas.tolist()))):
            return FREQUENCY, "the rows are patterns or bins"
        return SAMPLING, "they are large and the rows are individuals"

    def _check_values(self, partial: bool) -> None:
        (low, high), columns = self.extremes, self.columns
        if ((low >= -_LARGEST_VALUE) & (low <= high) & (high <= _LARGEST_VALUE)).all():
            return
        check_finite(self.extremes, columns)
        if not partial and len(empty := self.empty_columns):
            raise ValueError(
                f"Nothing is observed in {named_columns(empty, columns)}; leave it out."
            )
        reach = np.maximum(-low, high)
        if len(huge := np.flatnonzero(reach > _LARGEST_VALUE)):
            raise ValueError(
                f"Values beyond ±{_LARGEST_VALUE:g} in {named_columns(huge, columns)} are too "
                "large to square; rescale, or mark them as missing (NaN)."
            )

    @staticmethod
    def in_memory(block: Block) -> "Dataset":
        return Dataset.of(LocalSource.of(block))

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.schema.names if self.schema else None

    @property
    def starts(self) -> list[int]:
        """The place of each block's first row."""
        return np.cumsum([0, *(own.n_rows for own in self.overviews[:-1])]).tolist()

    @property
    def weight_of_one(self) -> float:
        """The most weight that a single person may have."""
        return self.unit if self.weighting.are_counts else self.heaviest

    @property
    def heaviest(self) -> float:
        """The highest weight of a row."""
        return max(own.weights.highest if own.weights else 1 for own in self.overviews)

    @cached_property
    def n_rows(self) -> int:
        return sum(own.n_rows for own in self.overviews)

    @cached_property
    def n_weighted(self) -> int:
        return sum(own.n_weighted for own in self.overviews)

    @cached_property
    def weight(self) -> float:
        """The n of the likelihood and the BIC."""
        return float(sum(own.weight for own in self.overviews))

    @cached_property
    def unit(self) -> float:
        """The weight that counts as one row: the mean weight, or at most 1 among frequencies."""
        mean = self.weight / self.n_weighted
        return min(1.0, mean) if self.weighting.are_counts else mean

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
        return whole_extent([own.extent for own in self.overviews]).extremes

    @property
    def has_gaps(self) -> bool:
        return any(own.extent.has_gaps.any() for own in self.overviews)

    @property
    def has_errors(self) -> bool:
        return any(own.error_axes for own in self.overviews)

    @property
    def has_correlated_errors(self) -> bool:
        return any(own.error_axes > 1 for own in self.overviews)

    @property
    def empty_columns(self) -> Integers:
        return np.flatnonzero(self.extremes[0] > self.extremes[1])

    @cached_property
    def n_labelled(self) -> int:
        """How many components, from the first on, the labels tie down."""
        labels = [label for own in self.overviews for label in own.example_of_label]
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
            return random_rows(LocalSource((rows,)), [Overview.of(rows)], size)
        return random_rows(self.source, self.overviews, size)

    @cached_property
    def distinct_rows(self) -> Block:
        return distinct(self.all_rows())


def reweighted(rows: Block, factor: float) -> Block:
    return replace(rows, weights=rows.row_weights * factor)


def _without_empty_rows(rows: Block) -> Block:
    return rows.set_aside(rows.empty)


def _without_rows(rows: Block, places: Integers) -> Block:
    return rows.set_aside(np.isin(np.arange(len(rows)), places), STRAY)


def _first_rows(rows: Block, n: int) -> Block:
    return rows[np.flatnonzero(rows.row_weights)[:n]]


def _levels_in_use(rows: Block, schema: Schema) -> list[Floats]:
    counted = rows.row_weights > 0
    columns = zip(schema, rows.X.T, strict=True)
    return [np.unique(x[counted & (x >= 0)]) if own.levels else x[:0] for own, x in columns]


def recoded(rows: Block, schema: Schema, source: Schema) -> Block:
    """Return rows that the source encoded, with their levels numbered as the schema has them."""
    if all(mine.levels == theirs.levels for mine, theirs in zip(schema, source, strict=True)):
        return rows
    with warnings.catch_warnings(action="ignore"):  # Of the levels that are no longer known.
        return replace(rows, X=schema.recode(rows.X, source))
