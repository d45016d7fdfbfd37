"""Which components have collapsed, and how much of the likelihood is owed to that.

The likelihood of a mixture is unbounded, so a better optimiser finds more spurious optima. They
are compared by their merit: the objective, less the credit that a component has not earned.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._covariance.constraints import Constraints
from mixtura._covariance.floor import RELATIVE_FLOOR, raise_to_floor
from mixtura._data.resolution import Resolution
from mixtura._data.sample import Sample
from mixtura._data.ties import SPREAD_OF_STEP
from mixtura._em.loop import Step
from mixtura._engine import passes
from mixtura._equations import mixing_weights
from mixtura._parts.factor import Factor, Factors
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Model
from mixtura._parts.normal import Moments, Normal
from mixtura._parts.window import Windowed
from mixtura._search import policy
from mixtura._wording import named_columns


class DegenerateFitWarning(UserWarning):
    """A component has collapsed, or has too few rows for its parameters."""


def variance_floor(resolution: Resolution, constraints: Constraints, tables: Integers) -> Floats:
    """(B, 1, d): the lowest variances of the columns. A sphere has one variance, their mean."""
    floor = resolution.finest[tables]
    if floor.shape[1] > 1:
        if (dense := constraints.of_each(lambda family: not family.is_diagonal)).any():
            floor[dense] = resolution.finest_jointly[tables[dense]]
        if (spheres := constraints.of_each(lambda family: family.shape == "I")).any():
            floor[spheres] = floor[spheres].mean(axis=1, keepdims=True)
    return floor[:, None]


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Of a batch of fits, to a sample or to all of its data. Flags are (B, K)."""

    sample: Sample
    model: Model
    step: Step
    unit: Floats  # (T,): the weight that counts as one row in the step's counts.

    @cached_property
    def rows(self) -> Floats:
        return self._N / self.unit[self.model.tables, None]

    @cached_property
    def too_few_rows(self) -> Flags:
        return (
            (self.rows < self._rows_needed - 1e-6) & self.model.used & (not self.model.is_bayesian)
        )

    @cached_property
    def collapsed(self) -> Flags:
        """On the floor in more directions than the whole table is."""
        return self._n_collapsed > 0

    @cached_property
    def degenerate(self) -> Flags:
        return self.too_few_rows | self.collapsed

    @cached_property
    def piles(self) -> Flags:
        """Components whose rows are all the same point, which may be a single row."""
        if self._gaussian is None:
            return np.zeros(self.rows.shape, bool)
        return self._constant.all(axis=2) & ~self._empty & self.model.used

    @cached_property
    def on_ties(self) -> Flags:
        """Collapsed just because many rows share a value in some columns, which is evidence."""
        if not self.collapsed.any():
            return self.collapsed
        tied = self._constant & (self._tie_variances > 0) & ~self._flat_columns
        many = self.rows >= np.maximum(2 * self._rows_needed, policy.FEW_ROWS)
        return self.collapsed & many & (tied.sum(axis=2) >= self._n_collapsed) & ~self.piles

    @cached_property
    def stretched(self) -> Flags:
        """(B, K, d): far wider than its rows, and wider than the whole table, in that column.

        A family that shares a volume or a shape does that to make up for a flat direction.
        """
        if not isinstance(part := self._gaussian, Gaussian) or not part.constraints or part.prior:
            return np.zeros((*self.rows.shape, 1), bool)
        (means, S, *_), shares = self._moments, mixing_weights(self._N)[:, None]
        overall = shares @ (S.diagonal + np.square(means - shares @ means))
        variances = self._normal.covariances.matrices.diagonal
        wide = (variances > policy.STRETCHED**2 * S.diagonal) & (variances > overall)
        shaped = part.constraints.of_each(
            lambda family: family.shape != "I"
        )  # A sphere has no say.
        return wide & ~self._flat_columns & (shaped[:, None] & self.model.used)[..., None]

    def suspect(self, in_search: bool = False) -> Flags:
        """Degenerate, or so small that chance alone could make it look narrow.

        A search casts a wider net, since a hundred models give chance many more tries than one.
        """
        if self._gaussian is None:
            return self.too_few_rows
        rows = self.rows / self.sample.design_effect[self.model.tables, None]
        needed, sizes = self._rows_needed, self.model.sizes[:, None]
        few = np.maximum(2 * needed, min(2 * (self._d + 1), policy.FEW_ROWS))
        mean_size = rows.sum(axis=1, keepdims=True) / sizes
        small = rows < np.minimum(few, mean_size / 2)
        if in_search:
            own = rows < np.maximum(
                2 * needed + np.minimum(needed, policy.FEW_ROWS), policy.FEW_ROWS
            )
            # Where one covariance serves all, it is as sound as the mean size.
            shared = mean_size < policy.FEW_ROWS / 2 - 1e-6
            small |= np.where(needed > 1, own, shared) & (sizes > 1)
        return (small & self.model.used) | (self.degenerate & ~self.on_ties)

    def penalised_log_likelihood(self, in_search: bool = False) -> Floats:
        """(B,): with no credit for ties, nor to a suspect for being narrower than the rest.

        A real pile or outlier still earns its component, by what it spares the others.
        """
        ties = self.tie_penalty if in_search else self._penalty_of_steps
        merit, suspect = self.step.objective - ties, self.suspect(in_search)
        if in_search:
            optimism = self.model.parts[0].optimism(self.step.estimate.parts[0], self.rows)
            by_chance = optimism * self.model.used
            merit = merit - self.unit[self.model.tables] * by_chance.sum(axis=1)
        if suspect.any():
            merit = merit - self._chance_penalty(suspect)
            if not in_search:  # A fit with an empty component is one of a smaller model.
                n_empty = (self._empty & self.model.used).sum(axis=1)
                merit = merit - n_empty * self._d * self._N.sum(axis=1)
        return np.where(np.isnan(merit), -np.inf, merit)

    @cached_property
    def tie_penalty(self) -> Floats:
        return (
            np.zeros(len(self.model))
            if self._widening is None
            else np.vecdot(self._N, self._widening)
        )

    @property
    def _penalty_of_steps(self) -> Floats:
        """(B,): the same for just the components that sit on one value of some column."""
        if self._tie_ratios is None:
            return np.zeros(len(self.model))
        assert self._widening is not None
        on_steps = (self._tie_ratios > np.where(self._constant, 1, policy.ON_A_STEP)).any(axis=2)
        return np.vecdot(self._N, self._widening * on_steps)

    def causes(self, b: int, columns: tuple[str, ...] | None) -> dict[int, str]:
        """For each degenerate component, the end of a sentence that starts with its name."""
        return {k: self.cause(b, k, columns) for k in self.degenerate[b].nonzero()[0].tolist()}

    @cached_property
    def _empty(self) -> Flags:
        """Components that hold less than half of the lightest row."""
        weights = self.sample.weights
        lightest = np.where(weights > 0, weights, np.inf).min(axis=1) / self.sample.unit
        return self.rows <= np.minimum(lightest, 1)[self.model.tables, None] / 2

    @cached_property
    def _widening(self) -> Floats | None:
        """(B, K): the log density that a row loses if tied values are spread out.

        Spreading them by a variance R costs ½ log(1 + R Λ) in each column. What that costs a
        component as wide as a whole step is not charged: above that, a grid fools no one.
        """
        if (ratios := self._tie_ratios) is None:
            return None
        return (np.log(np.maximum(ratios, 1)) + (self._constant & (ratios > 1))).sum(axis=2) / 2

    @cached_property
    def _tie_ratios(self) -> Floats | None:
        """(B, K, d): how much spreading the ties raises a variance, beyond what is free."""
        if self._gaussian is None or not self._tie_variances.any():
            return None
        precisions = self._normal.precision_diagonal
        if (errors := self.sample.typical_errors) is not None:  # They spread the values already.
            precisions = precisions / (1 + precisions * errors[self.model.tables, None])
        ratios = (1 + self._tie_variances * precisions) / (1 + SPREAD_OF_STEP**2)
        if isinstance(part := self._gaussian, Windowed):  # A bin's probability is bounded.
            ratios = np.where(part.window.is_binned[[*part.columns]], 1, ratios)
        return np.where(self._flat_columns, 1, ratios)

    @cached_property
    def _tie_variances(self) -> Floats:
        """(B, K or 1, d): the mean over each component's rows."""
        assert self._gaussian is not None
        tables = self.model.tables
        of_grid = np.square(SPREAD_OF_STEP * self._resolution.step[tables, None])
        if (cells := self.sample.tie_variances) is None:
            return of_grid
        scores = passes.scores(
            self.sample.rows, self.model, self.step.estimate, ["responsibilities"]
        )
        gamma = scores.responsibilities[:, : self.model.K] * self.sample.weights[tables, None]
        cells = cells[:, self._gaussian.columns]
        sums = gamma @ (cells if len(cells) == 1 else cells[tables]).mT
        return np.maximum(of_grid, sums / (gamma.sum(axis=2, keepdims=True) + 1e-300))

    def _chance_penalty(self, suspect: Flags) -> Floats:
        unit = self.unit[self.model.tables]
        if self._gaussian is None:
            return unit * suspect.sum(axis=1)
        N, log_volumes = self._N, self._normal.covariances.log_determinants / 2
        log_volumes = log_volumes + (0 if self._widening is None else self._widening)
        sound = N * (self.model.used & ~suspect)
        typical = (np.vecdot(sound, log_volumes) / (sound.sum(axis=1) + 1e-300))[:, None]
        # A pile is worth the same to every fit, or fits would compete by narrowing the rest.
        if (by_table := self.piles | ~sound.any(axis=1, keepdims=True)).any():
            local = np.log(self._resolution.local_scale).sum(axis=1)[self.model.tables, None]
            typical = np.where(by_table, local, typical)
        unearned = np.vecdot(N * suspect, np.maximum(typical - log_volumes, 0))
        return unearned + unit * (self._d + 2) * (self.degenerate & suspect).sum(axis=1)

    @cached_property
    def _n_collapsed(self) -> Integers:
        if (part := self._gaussian) is None or not part.is_plain:
            return np.zeros(self.rows.shape, int)
        n_raised = self._normal.n_raised
        if isinstance(part, Factor):
            return np.maximum(n_raised - self._flat_columns.sum(axis=2), 0) * self.model.used
        if part.floor is None:  # A ridge hides collapse from the M step, so look without it.
            assert part.constraints is not None
            S, N = self.model.trimmed(self.step.statistics).parts[0].scatter, self._N
            n_raised = part.constraints.maximise(S, N, self._floor, None).n_raised
        if not n_raised.any():
            return n_raised
        assert part.constraints is not None
        n_flat = self._flat_columns.sum(axis=2)
        if (dense := part.constraints.of_each(lambda family: not family.is_diagonal)).any():
            n_flat[dense, 0] = self._resolution.n_flat_directions[self.model.tables[dense]]
        return np.maximum(n_raised - np.minimum(n_flat, self._d - 1), 0) * self.model.used

    def cause(self, b: int, k: int, names: tuple[str, ...] | None) -> str:
        rows, needed = self.rows[b, k], self._rows_needed[b % len(self._rows_needed), 0]

        def where(chosen: Flags) -> str:
            assert self._gaussian is not None
            return named_columns(np.array(self._gaussian.columns)[chosen], names)

        if self._empty[b, k]:
            return "is empty"
        if self.piles[b, k] and rows > 1.5:
            columns = where(self._constant[b, k])
            return f"has collapsed onto {rows:,.0f} rows that are identical in {columns}"
        if self.too_few_rows[b, k]:
            held = np.floor(rows * 10 + 1e-5) / 10
            return f"has too few rows: {held:g}, where its covariance needs {needed:g}"

        flat, floor, S = self._flat_columns[b, 0], self._floor[b, 0], self._moments.scatter
        informative = ~flat | flat.all()
        if (constant := informative & (S.diagonal[b, k] <= floor)).any():
            columns = where(constant)
            return f"has collapsed: its rows are constant, to the data's resolution, in {columns}"
        raised = raise_to_floor(type(S)(S.values[b, k, None]), floor)
        floor = floor + RELATIVE_FLOOR * raised.matrices.diagonal[0]
        pressure = raised.whiteners.gram().diagonal[0] * floor * informative
        collinear = where(pressure >= 0.05 * pressure.max())
        return f"has collapsed: its rows are collinear, to the data's resolution, in {collinear}"

    @cached_property
    def _gaussian(self) -> Gaussian | Factor | None:
        """The part that can collapse. It comes first, if there is one."""
        first = self.model.parts[0]
        return (
            first if isinstance(first, Gaussian | Factor) and not self.model.is_bayesian else None
        )

    @property
    def _d(self) -> int:
        return len(self.model.parts[0].columns)

    @property
    def _N(self) -> Floats:
        return self.step.statistics.counts[:, : self.model.K]

    @property
    def _normal(self) -> Normal | Factors:
        return self.step.estimate.parts[0]

    @property
    def _moments(self) -> Moments:
        return Moments(*self.step.statistics.parts[0][:2])

    @cached_property
    def _rows_needed(self) -> Floats:
        needed = reduce(np.maximum, (part.rows_needed() for part in self.model.parts))
        return np.asarray(needed).reshape(-1, 1)

    @property
    def _resolution(self) -> Resolution:
        return self.sample.resolution.restricted(self.model.parts[0].columns)

    @cached_property
    def _floor(self) -> Floats:
        assert self._gaussian is not None
        if self._gaussian.floor is not None:
            return self._gaussian.floor
        assert isinstance(self._gaussian, Gaussian)
        assert self._gaussian.constraints is not None
        return variance_floor(self._resolution, self._gaussian.constraints, self.model.tables)

    @property
    def _flat_columns(self) -> Flags:
        return self._resolution.flat_columns[self.model.tables, None]

    @cached_property
    def _constant(self) -> Flags:
        """(B, K, d)"""
        return self._moments.scatter.diagonal <= self._resolution.finest[self.model.tables, None]
