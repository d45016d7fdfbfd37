"""The distribution of a table whose columns are of any type."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixtura._arrays import Floats, Integers, read_only
from mixtura._covariance.forms import Dense, Matrices, as_stack
from mixtura._inputs import column_names, is_frame, library_of
from mixtura._model import completion, entries
from mixtura._model.density import Density
from mixtura._model.display import html_table, to_precision
from mixtura._model.marginals import Marginal, covariances_of
from mixtura._model.mixture import (
    Column,
    Mixture,
    Seed,
    density_of,
    indices_of,
    matrices_of,
    mixture_from,
    variables_of,
)
from mixtura._model.parameters import ClassName, checked_classes, checked_columns, checked_weights
from mixtura._model.support import with_misfits_as_gaps
from mixtura._model.variables import Variable
from mixtura._schema.cells import as_cells
from mixtura._schema.column import Column as SchemaColumn
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import Level
from mixtura._wording import counted

_MOST_LINES = 60  # Of the table for notebooks.


class TypedMixture(Mixture):
    """A `Mixture` with columns that are not Gaussian, or with Student's tails.

    It comes from `MixtureModel` or from `load`. Its densities, `means` and `covariances` are in the
    data's own units. In an array of floats, a named level is given by its place in `levels`.
    """

    _variables: tuple[Variable, ...]
    _parameters: tuple[Mapping[str, Floats], ...]  # Of each column that is independent given z.
    _joint: Mixture | None  # Of the others, in logarithms where they are lognormal.
    degrees_of_freedom: float | None

    def __init__(
        self,
        weights: ArrayLike,
        means: Any,
        covariances: Any,
        *,
        variables: Sequence[Mapping[str, Any]],
        degrees_of_freedom: float | None = None,
        columns: Iterable[str] | None = None,
        classes: Iterable[ClassName | None] | None = None,
        noise: None = None,
        schema: Mapping[str, Any] | None = None,
    ) -> None:
        weights = checked_weights(weights)
        own, parameters = entries.read(variables, len(weights))
        n_joint = sum(variable.is_joint for variable in own)
        joint = Mixture(weights, means, covariances) if n_joint else None
        if noise is not None or (joint and joint.n_columns != n_joint):
            raise ValueError(f"The means must have {counted(n_joint, 'column')}, and no noise.")
        vars(self).update(
            _weights=weights,
            _variables=own,
            _parameters=parameters,
            _joint=joint,
            degrees_of_freedom=entries.checked_degrees(degrees_of_freedom) if joint else None,
            columns=checked_columns(columns, len(own)),
            classes=checked_classes(classes, len(weights)),
            noise=None,
        )
        words = (variable.levels if variable.has_names else () for variable in own)
        plain = Schema(tuple(map(SchemaColumn, self._names, words)))
        vars(self).update(_schema=plain.with_json(schema))

    @property
    def types(self) -> dict[Column, str]:
        return {name: v.type for name, v in zip(self._names, self._variables, strict=True)}

    @property
    def levels(self) -> dict[Column, tuple[Level, ...]]:
        """Those of each categorical or ordinal column."""
        return {name: v.levels for name, v in zip(self._names, self._variables) if v.levels}  # noqa: B905

    @property
    def parameters(self) -> dict[Column, dict[str, Floats]]:
        """For each column, its parameters by name: (K,) each, and `probabilities` (K, levels)."""
        return {
            name: {key: read_only(values) for key, values in marginal.parameters.items()}
            for name, marginal in zip(self._names, self._marginals, strict=True)
        }

    @property
    def n_components(self) -> int:
        return len(self._weights)

    @property
    def n_columns(self) -> int:
        return len(self._variables)

    def sample(self, n: int, rng: Seed = None) -> tuple[Any, Integers]:
        """As `Mixture.sample`. Rows with named levels come as a Polars frame, or as objects."""
        X, z = super().sample(n, rng)
        return self._schema.decode(X, "polars"), z

    def marginal(self, columns: Column | Iterable[Column]) -> Mixture:
        kept = indices_of(self, columns)
        among = [self._joint_columns.index(j) for j in kept if j in self._joint_columns]
        joint = self._joint.marginal(among) if self._joint and among else None
        return self._restricted(kept, self._weights, joint, self.degrees_of_freedom)

    def condition(self, values: Mapping[Column, Any]) -> Mixture:
        if not values:
            return self
        given = indices_of(self, values)
        if not len(rest := np.setdiff1d(np.arange(self.n_columns), given)):
            raise ValueError("Every column is given; leave at least one to have a distribution.")
        cells = np.full((1, self.n_columns), None, object)
        cells[0, given] = list(values.values())
        x = with_misfits_as_gaps(self._schema.encode(cells), self._variables)[0]
        if np.isnan(x[given]).any():
            raise ValueError("Give one known value for each column to condition on.")
        joint, degrees = self._joint, self.degrees_of_freedom
        if joint and np.isnan(y := completion.latent(self._variables, x[None])[0]).any():
            joint, degrees = completion.conditioned(joint, degrees, y)
        else:
            joint = None
        return self._restricted(rest, self.responsibilities(x[None])[0], joint, degrees)

    def impute(self, X: ArrayLike) -> Any:
        """A copy of X with each gap filled in from the row's observed cells.

        An amount gets its mean, a count that mean rounded, an ordinal cell its median level and a
        categorical one its likeliest.
        """
        return self._filled(X, partial(completion.expected, self._density, self._marginals))

    def sample_missing(self, X: ArrayLike, rng: Seed = None) -> Any:
        rng = np.random.default_rng(rng)
        return self._filled(X, partial(completion.drawn, self._density, self._variables, rng=rng))

    def to_sklearn(self) -> Any:
        raise ValueError(
            "scikit-learn holds only Gaussian mixtures, but this one has other column types or "
            "Student's tails; fit with types='gaussian' and tails='normal', or use save and load."
        )

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        TypedMixture.__init__(self, **arguments)

    def _repr_html_(self) -> str:
        rows = [["", "weight", *(f"{weight:.1%}" for weight in self._weights)]]
        for name, marginal in zip(self._names, self._marginals, strict=True):
            for statistic, level, values in marginal.summaries():
                shown = (
                    f"{v:.1%}" if statistic.startswith("share") else to_precision(v, abs(v))
                    for v in values
                )
                rows.append([str(name), level or statistic, *shown])
        cut = f", first {_MOST_LINES} of {len(rows):,} lines" if len(rows) > _MOST_LINES else ""
        header = ["column", "", *range(self.n_components)]
        return html_table(f"Mixture: each component's columns{cut}", header, rows[:_MOST_LINES])

    def _arguments(self) -> dict[str, Any]:
        return {
            "weights": self._weights,
            **_joint_arguments(self._joint),
            "columns": self.columns,
            "classes": self.classes,
            "noise": None,
            "schema": self._schema.as_json(),
            "degrees_of_freedom": self.degrees_of_freedom,
            "variables": entries.written(self._variables, self._parameters),
        }

    @cached_property
    def _density(self) -> Density:  # type: ignore[override]
        joint = density_of(self._joint) if self._joint else None
        return entries.as_density(
            self._weights, self._variables, self._parameters, joint, self.degrees_of_freedom
        )

    @cached_property
    def _marginals(self) -> list[Marginal]:
        return entries.marginals(self._variables, self._density.model, self._density.estimate, 0)

    @cached_property
    def _means(self) -> Floats:  # type: ignore[override]
        return np.column_stack([marginal.moments()[0] for marginal in self._marginals])

    @cached_property
    def _matrices(self) -> Matrices:  # type: ignore[override]
        joint = matrices_of(self._joint) if self._joint else None
        return Dense(covariances_of(self._marginals, joint).dense)

    @property
    def _names(self) -> Sequence[Column]:
        return self.columns or range(self.n_columns)

    @property
    def _joint_columns(self) -> list[int]:
        return [j for j, variable in enumerate(self._variables) if variable.is_joint]

    def _restricted(
        self, kept: Integers, weights: Floats, joint: Mixture | None, degrees: float | None
    ) -> Mixture:
        variables = self._arguments()["variables"]
        arguments = {"weights": weights, **_joint_arguments(joint), "classes": self.classes}
        arguments["columns"] = self.columns and [self.columns[j] for j in kept]
        arguments["schema"] = self._schema_of(kept)
        if degrees or any(self._variables[j].type != "gaussian" for j in kept):
            arguments |= {"variables": [variables[j] for j in kept], "degrees_of_freedom": degrees}
        return mixture_from(arguments)

    def _shaped_like(self, X: Any, rows: Floats) -> Any:
        """With named levels, of the same kind as X; and with its columns in its own order."""
        if not self._schema.has_levels or as_cells(X) is None:
            return super()._shaped_like(X, rows)
        order = np.arange(self.n_columns)
        if self.columns and (given := column_names(X)):
            order = np.argsort([given.index(name) for name in self.columns])
        library = library_of(X) if is_frame(X) else None
        filled = self._schema.only(order).decode(rows[:, order], library)
        return filled.set_axis(X.index) if library == "pandas" else filled


def _joint_arguments(joint: Mixture | None) -> dict[str, Any]:
    if joint is None:
        return {"means": None, "covariances": None}
    return {"means": joint.means, "covariances": as_stack(matrices_of(joint))}


def marginals_of(mixture: Mixture) -> list[Marginal]:
    model, estimate = density_of(mixture)
    return entries.marginals(variables_of(mixture), model, estimate, 0)
