"""A table as the fits for prediction see it: each column with its type, on its scale, in its place.

Correlations predict much, and only Gaussian, lognormal and skewed columns have them. So a column of
numbers takes one of those three types, unless another is asked for.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Integers
from mixtura._data.dataset import Dataset
from mixtura._data.logarithms import in_logarithms
from mixtura._data.sample import Sample
from mixtura._fit.result import as_mixture
from mixtura._fit.specification import Specification
from mixtura._model.density import Density
from mixtura._model.emissions import Emissions
from mixtura._model.latent import Proportions
from mixtura._model.mixture import Mixture, assembled
from mixtura._model.support import Misfits
from mixtura._model.variables import AUTO, logged_columns, separate_parts
from mixtura._rows import Block
from mixtura._schema.schema import Schema
from mixtura._search import policy, prediction, types
from mixtura._search.columns import Partition, joint_deviance
from mixtura._types.gaussian import GAUSSIAN, Lognormal, Skewed
from mixtura._types.hurdle import Hurdle
from mixtura._types.profile import Profile
from mixtura._types.variable import Variable


class Scaled(NamedTuple):
    data: Dataset  # With logarithms for the skewed columns.
    variables: tuple[Variable, ...]
    order: Integers  # The place of each column in the user's table.
    schema: Schema  # Of that table.

    @staticmethod
    def of(data: Dataset, asked: Sequence[Variable], n_targets: int = 0) -> "Scaled":
        """Settle the types. The last columns may be targets, which keep their places."""
        schema = data.schema or Schema.of_numbers(range(data.n_columns))
        asked = [replace(own, levels=c.levels) for own, c in zip(asked, schema, strict=True)]
        Misfits.of(rows := data.all_rows(), asked).refuse(asked, data.columns)
        order = _own_order(rows, n_targets)
        moved = data.source.mapped(lambda rows: replace(rows, X=rows.X.take(order, axis=1)))
        data = replace(data.over(moved), schema=schema.only(order))
        variables = _settled(data, [asked[j] for j in order], n_targets)
        return Scaled(in_logarithms(data, logged_columns(variables))[0], variables, order, schema)

    def specification(self, sizes: tuple[int, ...], family: str) -> Specification:
        return Specification(sizes, (family,), parts=separate_parts(self.variables))

    def as_fitted(self, density: Density) -> Mixture:
        """Return a fit's mixture, over the columns of `data`."""
        plain = [GAUSSIAN if own.is_joint else own for own in self.variables]
        return as_mixture(density, None, None, None, plain)

    def as_given(self, density: Density) -> Mixture:
        """Return a fit's mixture, over the user's columns and in their units."""
        emissions = Emissions.of(self.variables, *density).standardised()
        latent = Proportions.of(density.estimate.weights[0], None)
        return assembled(self.schema, latent, emissions.marginal(np.argsort(self.order)), None)


def _own_order(rows: Block, n_targets: int) -> Integers:
    """Return an order of the columns that follows from their values, in whatever units.

    Folds and starts depend on the order, and so a prediction would too. Any figure will do that
    seldom ties. This one mixes a column's shape with its relation to the others and to the class.
    """
    rows = rows[np.arange(0, len(rows), 1 + len(rows) // prediction.ROWS_TO_ORDER)]
    weights = rows.row_weights[:, None] * ~np.isnan(rows.X) + 1e-300
    Z = np.nan_to_num(rows.X - np.average(np.nan_to_num(rows.X), 0, weights))
    Z /= np.sqrt(np.average(np.square(Z), 0, weights)) + 1e-300
    context = 2 + np.sin(Z.sum(axis=1) + rows.row_labels)
    keys = (rows.row_weights * context) @ np.exp(np.sin(Z))
    keys[len(keys) - n_targets :] = np.inf
    return np.argsort(keys, kind="stable")


def _settled(data: Dataset, asked: Sequence[Variable], n_targets: int) -> tuple[Variable, ...]:
    """Return the type that fits each column best within the classes, or within all the rows."""
    sample = Sample.of([data], prediction.ENOUGH_TO_CHOOSE)
    rows, weights = sample.rows.table(0), sample.weights[0] / sample.unit[0]
    gamma = (rows.row_labels == np.unique(rows.row_labels)[:, None]) * weights
    columns, n = types.profiles_of(data, sample, asked), weights.sum()
    partition = Partition(rows.X, columns, gamma, np.log(n), [None] * len(asked))
    is_density = not (data.n_labelled or n_targets)  # Whether p(x) itself is wanted.
    margin = max(policy.DECISIVE, prediction.GAIN_OF_A_SCALE * n)

    def best(j: int, own: Variable) -> Variable:
        kinds = [own] if own.type != AUTO else _kinds(columns[j], is_density)
        options = [
            partition.fitted(j, v) if not kind.distribution else v
            for kind in kinds
            for v in types.candidates(kind, columns[j], is_plain=True)
        ]
        if len(options) == 1:
            return options[0]
        return min(options, key=lambda v: partition.score(j, v) + margin * (v != GAUSSIAN))

    found = tuple(map(best, range(len(asked)), asked))
    # Logarithms may break the linear relations between columns, and so lose more than they gain.
    pairs = zip(asked, found, strict=True)
    straight = tuple(GAUSSIAN if a.type == AUTO and own.is_logged else own for a, own in pairs)
    if straight == found:
        return found

    def loss(own: Sequence[Variable]) -> float:
        given = joint_deviance(rows.X[:, :-n_targets], gamma, own[:-n_targets]) if n_targets else 0
        return joint_deviance(rows.X, gamma, own) - given + margin * (own != straight)

    return min(straight, found, key=loss)


def _kinds(column: Profile, is_density: bool) -> list[Variable]:
    """Return the types to try on a column of numbers. A few far rows do not make it skewed."""
    if len(column.values) < prediction.FEWEST_VALUES_TO_BEND:
        return [GAUSSIAN]
    if is_density and column.large_piles == [0] and Hurdle.proposal(column):
        return [Hurdle("lognormal")]
    places = np.searchsorted(column.counts.cumsum() / column.counts.sum(), [0.1, 0.5, 0.9])
    low, median, high = column.values[places]
    skew = (high + low - 2 * median) / (high - low or 1)  # Kelly's measure.
    if column.low >= 0 and skew > prediction.SKEW_FOR_LOGARITHMS and not column.large_piles:
        if column.low > 0 and is_density:
            return [GAUSSIAN, Lognormal("lognormal")]
        # Nearly the logarithm, under which a zero is low and not impossible.
        if (least := column.values[column.values > 0][0]) > column.step:
            return [GAUSSIAN, Skewed("arcsinh", width=10 ** np.floor(np.log10(least) - is_density))]
    return [GAUSSIAN, *[Skewed()] * bool(abs(skew) > prediction.SKEW_TO_BEND)]
