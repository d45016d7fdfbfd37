"""What a fit gives. The estimators, the command line, figures, the report and inference read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._data.design import Sampling
from mixtura._data.labels import Classes
from mixtura._data.weights import Weighting
from mixtura._fit.naming import Order, arranged
from mixtura._fit.specification import Specification
from mixtura._model.covariates import ConditionalMixture
from mixtura._model.density import Density
from mixtura._model.emissions import Emissions, Loan
from mixtura._model.latent import Proportions
from mixtura._model.likeness import Likeness
from mixtura._model.mixture import Mixture, assembled, density_of, schema_of
from mixtura._model.noise import Noise
from mixtura._parts.model import Model, Statistics
from mixtura._schema.schema import Schema
from mixtura._search.criteria import OK, Cell, Criteria, Entry, Selection
from mixtura._types.variable import Variable
from mixtura._wording import counted, listed, named_columns


class Strays(NamedTuple):
    """Rows that were set aside, since each would have been a component of its own."""

    places: Integers
    X: Floats
    numbers: Integers | None = (
        None  # Of all the fit's rows, if they are a part of the user's table.
    )

    @staticmethod
    def none(n_columns: int) -> "Strays":
        return Strays(np.empty(0, int), np.empty((0, n_columns)))

    def plus(self, other: "Strays") -> "Strays":
        return Strays(np.append(self.places, other.places), np.vstack([self.X, other.X]))

    def among(self, X: Floats) -> Flags:
        """Flag the strays, if these are the rows of the fit."""
        found = np.zeros(len(X), bool)
        for place, x in zip(self.places, self.X, strict=True):
            if place < len(X):
                found[place] = np.array_equal(X[place], x, equal_nan=True)
        return found

    @property
    def notes(self) -> list[str]:
        if not (n := len(self.places)):
            return []
        places = self.places if self.numbers is None else self.numbers[self.places]
        rows = listed(np.sort(places) + 1, most=12)
        subject = f"Row {rows} is a stray" if n == 1 else f"Rows {rows} are strays"
        return [
            f"{subject}, far from all others (counting from 1). The groups are those of the rest."
        ]


@dataclass(frozen=True, eq=False)
class Result:
    specification: Specification  # Of the one model, even if a search chose it.
    density: Density  # By which it predicts. For variational Bayes, the expected log joint.
    fitted_model: Model  # With the settings of its M step.
    statistics: Statistics | None  # Of the last E step. None if the parameters were given.
    log_likelihood: float
    n_rows: int = 0  # Of those that have weight.
    schema: Schema | None = None
    classes: Classes = None
    box: Noise | None = None
    history: Floats = field(default_factory=lambda: np.empty(0))  # The objective in the last run.
    approach: Floats = field(default_factory=lambda: np.empty(0))  # In the run before that.
    bound_scale: float = 1.0  # The objective over this is scikit-learn's lower bound.
    converged: bool = True
    causes: dict[int, str] = field(default_factory=dict)  # Of each degenerate component.
    selection: Selection | None = None
    seed: int | None = None  # The user's own, if it was a number.
    entropy: float = np.nan  # Of the fitted rows' responsibilities.
    weighting: Weighting = Weighting()  # noqa: RUF009
    sampling: Sampling | None = None  # The weights, strata and PSUs that an estimator was given.
    n_empty: int = 0  # Rows with nothing observed, which took no part.
    strays: Strays = Strays.none(0)  # noqa: RUF009
    lone: tuple[int, ...] = ()  # Components of one or two rows that could not be set aside.
    loans: tuple[Loan, ...] = ()  # For the columns that hardly any row of a component has answered.
    sparse: tuple[int, ...] = ()  # Columns with so few answers in every component.
    clusters: tuple[int, ...] | None = None  # Each component's group. None: each is its own.
    cluster_names: tuple[str, ...] | None = None  # The user's, for each group.
    likeness: Likeness | None = None  # What makes drawn rows look like the fitted ones.
    conditional: ConditionalMixture | None = None  # If covariates give each row its own weights.
    penalised_log_likelihood: float = np.nan  # Of a rough fit: less what ties and suspects earned.

    @staticmethod
    def given(mixture: Mixture, specification: Specification) -> "Result":
        """Return a result for parameters that were given, and not fitted."""
        density = density_of(mixture)
        result = Result(
            specification, density, density.model, None, np.nan, schema=schema_of(mixture)
        )
        return result.with_mixture(mixture)

    def with_mixture(self, mixture: Mixture, density: Density | None = None) -> "Result":
        changed = replace(self, density=density or density_of(mixture))
        vars(changed)["mixture"] = mixture
        return changed

    def annotated(self, **fields: Any) -> "Result":
        """Return the same fit with other fields beside it. It keeps its very `mixture`."""
        return replace(self, **fields).with_mixture(self.mixture, self.density)

    def with_clusters(
        self, clusters: tuple[int, ...] | None, names: tuple[str, ...] | None = None
    ) -> "Result":
        """Return the same fit with other groups."""
        return self.annotated(clusters=clusters, cluster_names=names)

    def arranged(self, names: Sequence[str] | None, order: Order) -> "Result":
        """Return the same fit with its groups in this order, and with these names."""
        return self.with_clusters(
            *arranged(self.mixture, self.groups, self.cluster_names, names, order)
        )

    @cached_property
    def mixture(self) -> Mixture:
        variables = self.specification.variables
        return as_mixture(
            self.density, self.box, self.schema, self.classes, variables, self.likeness
        )

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.schema.names if self.schema else None

    @property
    def cell(self) -> Cell:
        assert self.specification.covariance_types is not None
        return Cell(self.density.model.K, self.specification.covariance_types[0])

    @property
    def is_bayesian(self) -> bool:
        return self.specification.priors is not None

    @property
    def used(self) -> Integers:
        """The components, but for those that variational Bayes emptied or that have no weight."""
        if self.is_bayesian and (origin := self.density.estimate.origin) is not None:
            return np.flatnonzero(origin.counts[0] >= min(0.5, 0.01 * origin.counts.max()))
        return self.density.used

    @property
    def groups(self) -> Integers:
        """The group of each component."""
        return np.array(self.clusters or range(self.density.model.K))

    @property
    def is_joined(self) -> bool:
        """Whether any group has several components."""
        return self.clusters is not None and len({*self.clusters}) < len(self.clusters)

    @property
    def is_regrouped(self) -> bool:
        """Whether any component's group has another number than the component."""
        return any(k != group for k, group in enumerate(self.clusters or ()))

    @property
    def n_parameters(self) -> int:
        """A variational fit has none of its own, and is counted by its components in use."""
        cell = self.cell._replace(n_components=len(self.used)) if self.is_bayesian else self.cell
        n_columns = sum(len(part.columns) for part in self.density.model.parts)
        return self.specification.n_parameters(cell, n_columns)

    @property
    def choice(self) -> Selection:
        """The selection, or one of just this model, counted by its components in use."""
        if self.selection:
            return self.selection
        cell = self.cell._replace(n_components=len(self.used))
        n = float(self.statistics.counts.sum()) if self.statistics else np.nan
        criteria = Criteria(self.log_likelihood, self.entropy, self.n_parameters, n)
        entry = Entry(criteria, criteria.bic, n * self.mixture.weights[self.used].min())
        status = next((f"component {k} {cause}" for k, cause in self.causes.items()), OK)
        return Selection("bic", {cell: entry}, cell, {cell: status}, ())

    @property
    def trace(self) -> Floats:
        return np.append(self.approach, self.history)

    @property
    def degenerate(self) -> Flags:
        return np.array([k in self.causes for k in range(self.density.model.K)])

    @property
    def cautions(self) -> list[str]:
        causes = [f"component {k} {cause}" for k, cause in self.causes.items()]
        return [f"The fit is degenerate: {listed(causes, 4, '; ')}."] if causes else []

    @property
    def notes(self) -> tuple[str, ...]:
        """What qualifies the choice of model."""
        notes = [*(self.selection.notes if self.selection else ()), *self.strays.notes]
        if self.loans:
            what = "a value" + " apart from zero" * any(own.keeps_piles for own in self.loans)
            components, columns, *_ = (sorted({*own}) for own in zip(*self.loans, strict=True))
            notes.append(
                f"Under three rows of component{'s' * (len(components) > 1)} {listed(components)} "
                f"have {what} in {named_columns(columns, self.columns)}. There, the figures are "
                "those of the component with the most values, so as to give no one's away."
            )
        if self.sparse:
            notes.append(
                f"No component has three values in {named_columns(self.sparse, self.columns)}, "
                "so the means there give single rows away."
            )
        return tuple(notes)

    @property
    def remarks(self) -> list[str]:
        """How the rows were taken."""
        remarks = []
        if self.weighting.type and self.statistics:
            remarks.append(self.weighting.note(self.n_rows, float(self.statistics.counts.sum())))
        if (window := self.specification.window) and window.reason:
            remarks.append(
                f"Took the values as the centres of bins {window.width[0]:.6g} wide, since "
                f"{window.reason}; a bin width of 0 overrides that."
            )
        if self.n_empty:
            remarks.append(
                f"Nothing is observed in {counted(self.n_empty, 'row')}. Such a row takes no part "
                "in the fit, and has no group."
            )
        return remarks


def result_of(fitted: Any) -> Result | None:
    """The result that a fitted estimator holds, or the result itself. None for anything else."""
    if isinstance(fitted, Result):
        return fitted
    holds_one = hasattr(fitted, "__mixtura_result__") and fitted.__sklearn_is_fitted__()
    return fitted.__mixtura_result__() if holds_one else None


def required_result(fitted: Any, caller: str) -> Result:
    """The same, or an error. That of an estimator which is not fitted is scikit-learn's."""
    if isinstance(fitted, Result):
        return fitted
    if not hasattr(fitted, "__mixtura_result__"):
        raise TypeError(f"{caller} takes a fitted estimator of mixtura's.")
    return fitted.__mixtura_result__()


def as_mixture(
    density: Density,
    box: Noise | None,
    schema: Schema | None,
    classes: Classes,
    variables: Sequence[Variable] | None = None,
    likeness: Likeness | None = None,
) -> Mixture:
    """Return the mixture of a fitted candidate. The box is in the data's own units."""
    emissions = Emissions.of(variables, *density).standardised()
    return assembled(
        schema or Schema.of_numbers(range(len(emissions.variables))),
        Proportions.of(density.estimate.weights[0], box),
        emissions,
        classes and classes + (None,) * (density.model.K - len(classes)),
        likeness,
    )
