"""A specification with its data: the batch of models, and the last passes over every row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import leaves, take
from mixtura._covariance.constraints import Constraints
from mixtura._covariance.families import FACTOR
from mixtura._covariance.forms import Dense, Diagonal
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._data.source import LocalSource, Source
from mixtura._em.loop import Fit, Step
from mixtura._em.run import run
from mixtura._em.stopping import Stop, default_tolerance
from mixtura._fit.conjugate import conjugate_prior
from mixtura._fit.noise import noise_box
from mixtura._fit.shrinking import chosen_shrinkage, first_shrinkage, with_shrinkage
from mixtura._fit.specification import Specification
from mixtura._model.noise import Noise, log_widths
from mixtura._model.variables import logged_columns
from mixtura._parts.deconvolution import for_errors
from mixtura._parts.factor import Factor
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.held import Held
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.window import Truncated
from mixtura._search import policy, wide
from mixtura._search.coordinates import coordinates
from mixtura._search.criteria import Cell
from mixtura._search.degeneracy import Diagnosis, variance_floor
from mixtura._search.pool import Pool
from mixtura._search.proposals import k_means
from mixtura._search.rounds import challenged

_LEAN_TOLERANCE = 0.3  # Of the log-likelihood. Spare classes creep on by less for a long time.


@dataclass(frozen=True, eq=False)
class Problem:
    """Candidate t × len(cells) + c is cell c on table t. Several tables are small and local."""

    tables: Sequence[Dataset]
    specification: Specification
    cells: Sequence[Cell]
    sample: Sample
    exact_m_step: bool = False  # Solve the covariance rules that have no closed form to the end.

    @staticmethod
    def of(
        tables: Sequence[Dataset],
        specification: Specification,
        *,
        large: bool = False,
        exact_m_step: bool = False,
    ) -> "Problem":
        """One model, or a few, on a first sample or a large one."""
        assert not logged_columns(specification.variables or ()), "Take the logarithms first."
        data, cells = tables[0], specification.cells(tables[0].n_columns)
        for table in tables:
            specification.check(cells[-1], table)
        needed = specification.rows_needed(cells[-1], data.n_columns)
        size = policy.first_sample_size(data.n_weighted, cells[-1].n_components, needed)
        if (
            large or data.n_columns > policy.MOST_PLAIN_COLUMNS
        ):  # Principal components need many rows.
            size = max(size, _large_sample_size(data, specification, cells))
        sample = Sample.of(tables, size, specification.parts)
        return Problem(tables, specification, cells, sample, exact_m_step)

    @cached_property
    def variants(self) -> Integers:
        """For each candidate, the place of its covariance type."""
        return np.array([self._names.index(name) for _, name in self.cells] * len(self.tables))

    @cached_property
    def boxes(self) -> list[Noise | None]:
        finest = self.sample.resolution.finest
        return [
            noise_box(self.specification, *own) for own in zip(self.tables, finest, strict=True)
        ]

    @cached_property
    def model(self) -> Model:
        if not self.specification.fixed:
            return self._free_model
        return Held.of(self._free_model, self.specification.known)

    @cached_property
    def _free_model(self) -> Model:
        specification = self.specification
        sizes = np.array([K for K, _ in self.cells] * len(self.tables))
        tables = np.arange(len(sizes)) // len(self.cells)
        noise = (
            np.array([log_widths(box) for box in self.boxes if box])[tables]
            if specification.noise
            else None
        )
        parts = (*self._gaussian(tables), *specification.parts)
        monotone = specification.ridge is None and all(part.is_monotone for part in parts)
        kind = Truncated if specification.window and specification.window.is_cut.any() else Model
        model = kind(parts, sizes, int(sizes.max()), tables, noise, monotone)
        if self.sample.rows.errors is not None:
            model = for_errors(model, True)
        if specification.prior and isinstance(model.parts[0], Gaussian):
            return self._with_prior(replace(model, monotone=False), model.parts[0])
        if specification.priors is None:
            return model
        from mixtura._fit.variational import (
            variational_model,  # It needs SciPy, which is slow to load.
        )

        return variational_model(self.tables[0], self.sample, model, specification)

    @cached_property
    def source(self) -> Source:
        """All the rows. Those of a small table are prepared for many passes."""
        data = self.tables[0]
        if not data.is_local or not data.is_small:
            return data.source
        return (
            self.sample.source
            if self.sample.is_whole
            else LocalSource((replace(data.distinct_rows, reused=True),))
        )

    @cached_property
    def weight(self) -> Floats:
        """For each candidate, that of all its rows."""
        return np.array([data.weight for data in self.tables])[self.model.tables]

    @cached_property
    def tolerance(self) -> Floats:
        tables, of_each = (
            self.model.tables,
            [(default_tolerance(data), data.unit) for data in self.tables],
        )
        by_rows, unit = np.array(of_each)[tables].T
        by_rows = by_rows * (wide.TOLERANCE_UNDER_A_PRIOR if self.specification.prior else 1)
        if self.model.work < policy.MANY_PARAMETERS:  # The work bounds their number.
            return by_rows
        beyond = self.model.n_parameters() - policy.MANY_PARAMETERS
        return np.maximum(by_rows, policy.TOLERANCE_PER_PARAMETER * beyond * unit)

    @cached_property
    def n_free_cells(self) -> float:
        """The patterns of answers less one, which bound the parameters that they can identify."""
        if self.sample.n_labelled or self.specification.gaussian_columns(self.tables[0].n_columns):
            return math.inf
        return math.prod(part.n_patterns for part in self.specification.parts) - 1

    @property
    def shares_covariance(self) -> bool:
        """Whether the components have one shape and orientation."""
        return (
            "V" not in self.specification.family(self.cells[0], self.tables[0].n_columns).name[1:]
        )

    @property
    def has_dear_steps(self) -> bool:
        """Whether the model has column types, tails, a prior or large matrices to decompose."""
        asked, d = self.specification, self.tables[0].n_columns
        if asked.parts or asked.tails == "student" or asked.prior:
            return True
        families = (asked.family(cell, d) for cell in self.cells if not self.has_factors)
        return d > policy.MANY_CORRELATED_COLUMNS and not all(own.is_diagonal for own in families)

    @property
    def has_factors(self) -> bool:
        return self._names == [FACTOR]

    def pool(self, *seed: int) -> Pool:
        """Return an empty pool. It ignores fixed parameters, since moves reorder the components."""
        pool = Pool.of(self.sample, self._free_model, self.variants, (*seed, 0))
        if any(part.is_conditional for part in self.specification.parts):
            return _lean(pool)
        if self.specification.criterion and self.variants.max() + 1 >= policy.MANY_VARIANTS:
            n_starts = policy.STARTS_OF_MANY_VARIANTS // (1 if pool.effort.n_more else 2)
            n_starts = policy.STARTS_WITH_DEAR_STEPS if self.has_dear_steps else n_starts
            return replace(pool, effort=pool.effort._replace(n_starts=n_starts))
        if not self.has_factors:
            return pool
        each, effort = wide.RANKING_TOLERANCE, pool.effort
        if len(self.cells) > 1:
            each = wide.TOLERANCE_IN_A_SEARCH
            effort = effort._replace(n_starts=wide.STARTS_IN_A_SEARCH)
        by_size = each * pool.models.n_parameters() * self.sample.unit
        points = cache(partial(coordinates, self.sample, pool.models.K, by_covariance=False))
        return replace(
            pool, tolerance=np.maximum(pool.tolerance, by_size), points=points, effort=effort
        )

    def in_family(self, *names: str) -> "Problem":
        """Return the problem of the same size in these covariance families."""
        specification = replace(self.specification, covariance_types=names)
        cells = [self.cells[0]._replace(covariance_type=name) for name in names]
        return replace(self, specification=specification, cells=cells)

    def with_large_sample(self) -> "Problem":
        """The same, on a sample that is large enough for overlapping components and for moves."""
        size = _large_sample_size(self.tables[0], self.specification, self.cells)
        if self.sample.is_whole or size < 1.5 * len(self.sample.rows):
            return self
        return replace(self, sample=Sample.of(self.tables, size, self.sample.parts))

    def run(self, model: Model, start: Estimate | Statistics, stop: Stop, **options: Any) -> Fit:
        """EM over every row."""
        return run(self.source, model, start, stop, n_rows=self.tables[0].n_weighted, **options)

    def diagnosis(self, model: Model, step: Step) -> Diagnosis:
        return Diagnosis(self.sample, model, step, np.array([data.unit for data in self.tables]))

    def largest_first(self, model: Model, step: Step) -> Step:
        """Labelled classes keep their places. Equal weights go by the first parameter, a mean."""
        weights, places = step.estimate.weights[:, : model.K], np.arange(model.K)
        keys = np.where(places < self.sample.n_labelled, places - model.K - 1.0, -weights)
        order = np.argsort(np.where(model.used, keys, places + 1.0), kind="stable")
        rows = np.arange(len(model))[:, None]
        ordered, apart = keys[rows, order], np.ones(keys.shape, bool)
        apart[:, 1:] = ordered[:, 1:] - ordered[:, :-1] > policy.EQUAL_WEIGHTS
        if not (apart := apart | ~model.used).all():
            firsts = leaves(step.estimate.parts)[0].reshape(len(model), model.K, -1)[rows, order]
            order = order[rows, np.lexsort([*firsts.T[::-1].mT, np.cumsum(apart, axis=1)])]
        return step if (order == places).all() else step.components(order, model.has_noise)

    def alone(self, model: Model, step: Step, b: int) -> tuple[Model, Step]:
        """One candidate, without unused places."""
        if len(model) > 1:
            model, step = model.take(slice(b, b + 1)), take(step, slice(b, b + 1))
        if (K := int(model.sizes[0])) < model.K:
            model, step = replace(model, K=K), step.components(np.arange(K)[None], model.has_noise)
        return model, step

    def _gaussian(self, tables: Integers) -> tuple[Gaussian | Factor, ...]:
        specification, n_columns = self.specification, self.tables[0].n_columns
        if not (columns := specification.gaussian_columns(n_columns)):
            return ()
        if self.has_factors:
            finest = self.sample.resolution.restricted(columns).finest[tables, None]
            return (replace(specification.factor(n_columns), floor=finest),)
        families = [specification.family(Cell(1, name), n_columns) for name in self._names]
        dense = any(family.form(len(columns)) is Dense for family in families)
        cycles = policy.m_step_cycles(self.tables[0].n_weighted, len(columns), self.exact_m_step)
        constraints, floor = Constraints(families, self.variants, cycles), None
        if specification.ridge is None:
            floor = variance_floor(self.sample.resolution.restricted(columns), constraints, tables)
        form = Dense if dense else Diagonal
        return (
            specification.joint_part(columns, form, constraints, floor, specification.ridge or 0.0),
        )

    def _with_prior(self, model: Model, part: Gaussian) -> Model:
        """As in mclust, runs are judged by their likelihood, which a step may now lower."""
        if self.specification.prior == "auto":
            first = first_shrinkage(model) * self.sample.unit[model.tables, None]
            pool = Pool.of(self.sample, with_shrinkage(model, first), self.variants, (0,))
            unit = np.array([data.unit for data in self.tables])[model.tables, None]
            n_starts = min(pool.effort.n_starts, policy.STARTS_OF_MANY_VARIANTS)
            estimate = challenged(pool, [k_means(n_starts)]).best.step.estimate
            return with_shrinkage(
                model, chosen_shrinkage(self.sample, pool.models, estimate) * unit
            )
        if part.floor is not None:
            scale = self.sample.resolution.restricted(part.columns).local_scale[model.tables, None]
            part = replace(part, floor=np.minimum(part.floor, wide.FLOOR_UNDER_A_PRIOR * scale**2))
        part = replace(part, prior=conjugate_prior(self.tables, self.sample, model))
        return replace(model, parts=(part, *model.parts[1:]))

    @cached_property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for _, name in self.cells))


def _lean(pool: Pool) -> Pool:
    """Spare the moves of regressions and chains, whose passes are dear and whose optima are few.

    In a grid, the cells find optima for each other.
    """
    if len(pool.models) == 1 and pool.effort.is_cheap:
        return pool
    n_starts = policy.STARTS_WITH_DEAR_STEPS if pool.variants.any() else 4
    effort = pool.effort._replace(
        n_starts=n_starts, n_more=2, n_perturbations=2, n_moves=0, by_inertia=False
    )
    if len(np.unique(pool.models.sizes)) == 1:
        effort = effort._replace(n_moves=3)
    tolerance = np.maximum(pool.tolerance, _LEAN_TOLERANCE * pool.sample.unit[0])
    return replace(pool, effort=effort._replace(patience=1, most_patience=1), tolerance=tolerance)


def _large_sample_size(data: Dataset, specification: Specification, cells: Sequence[Cell]) -> int:
    n_parameters = specification.n_parameters(cells[-1], data.n_columns)
    return policy.large_sample_size(data.n_weighted, data.n_columns, n_parameters)
