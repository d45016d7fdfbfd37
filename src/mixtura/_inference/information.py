"""Each row's score and the observed information, for a mixture of any parts.

No part names its free parameters or has derivatives. But whatever the M step returns is a valid
model, with its constraints met. So the M steps of slightly jolted responsibilities, the *probes*,
move the estimate in just the directions that are free, and central differences along them give the
derivative of anything. A parameter that is held, or lies on a boundary, does not move.

A move is measured by what it does to log p(x_n, z_k), so units and rotations that change no
density play no part. With A those changes for an orthonormal basis of moves, the information is
that of the complete data less the share that EM leaves after a step (Meng and Rubin 1991):

    H = I_c (I − J),  where I_c = Aᵀ (the jolts), and J = Aᵀ diag(w γ) (A after one more step).

That takes a few passes for each parameter, where second differences take one for each pair.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._batch import joined, slices, take
from mixtura._data.sampling import distinct
from mixtura._data.source import LocalSource
from mixtura._em.run import run_in_step
from mixtura._em.stopping import Stop
from mixtura._engine import arrays
from mixtura._fit.result import Result
from mixtura._fit.specification import Specification
from mixtura._inference.refits import Refitter
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block
from mixtura._wording import counted

# From a batch of models and their parameters to an array for each.
Figures: TypeAlias = Callable[[Model, Estimate], Floats]

MOST_PARAMETERS = 1_000
# Beyond any of these, the information comes from a sample, which must have so many rows for each
# parameter. The entries are those of A, and the work is that of a pass at every probe.
_MOST_ROWS, _MOST_ENTRIES, _MOST_WORK, _ROWS_PER_PARAMETER = 20_000, 1 << 25, 1e10, 5
_ENTRIES_AT_ONCE = 1 << 21
_STEP = 1e-4  # The length of a probe's move, in standard deviations of a row.
_NEGLIGIBLE = 1e-10  # A responsibility.
_RIGID = 1e-9  # A direction whose squared moves are below this share of the largest is not free.
_FLAT = 1e-5  # One with under this share of the complete data's information is not determined.


class TooManyParametersError(ValueError):
    """The information matrix would take too long, or too much memory."""


class Slopes(NamedTuple):
    """The derivatives of some figures."""

    values: Floats  # (free parameters, …)
    undetermined: Flags  # (…): the figure changes along a ridge of the likelihood.


@dataclass(frozen=True, eq=False)
class Information:
    """The local shape of the log-likelihood, in coordinates of its own."""

    refitter: Refitter
    estimate: Estimate  # The maximum, more exactly than a fit needs it.
    probes: Estimate  # In pairs, on either side of it.
    basis: Floats  # (pairs, free parameters): each coordinate, as a blend of the pairs' moves.
    matrix: Floats  # H: minus the second derivatives of the weighted log-likelihood.

    @staticmethod
    def of(result: Result, rows: Block) -> "Information":
        return Information.at(result.specification, result.density.estimate, rows)

    @staticmethod
    def at(specification: Specification, estimate: Estimate, rows: Block) -> "Information":
        """Return that of the maximum nearest to the estimate."""
        (cell,) = specification.in_logarithms().cells(d := rows.X.shape[1])
        if (p := specification.in_logarithms().n_parameters(cell, d)) > MOST_PARAMETERS:
            raise too_many(p, f"the limit is {MOST_PARAMETERS:,}")
        rows = replace(rows, X=rows.X.astype(np.float64, copy=False))
        refitter = Refitter.of(specification, estimate, rows, exact_m_step=True)
        model, rng = refitter.problem.model, np.random.default_rng(0)
        n_pairs = int(1.1 * p) + 8  # Random directions need some spares to span all evenly.
        rows = replace(_enough_rows(refitter, p, n_pairs, rng), reused=True)
        stop = Stop(1e-11 * rows.row_weights.sum(), 300)
        fit = run_in_step(LocalSource((rows,)), model, refitter.start, stop, len(rows))
        estimate = fit.step.estimate._replace(origin=None)
        return Information(refitter, estimate, *_probed(rows, model, estimate, n_pairs, rng))

    @property
    def rows(self) -> Block:
        return self.refitter.rows

    @cached_property
    def inverse(self) -> Floats:
        """H⁻¹, within the directions that the rows determine."""
        left, values, right = self._decomposition
        return (right[values > _FLAT].T / values[values > _FLAT]) @ left.T[values > _FLAT]

    @property
    def notes(self) -> list[str]:
        if not (n := int((self._decomposition[1] <= _FLAT).sum())):
            return []
        return [
            f"The likelihood is flat in {counted(n, 'direction')}, so the rows do not determine "
            "every parameter; fit fewer components."
        ]

    def scores(self, some: slice = slice(None)) -> Floats:
        """Return ∂ log p(x_n) / ∂θ for the model's rows, of shape (n, free parameters)."""
        return self.scores_of(self.rows[some])

    def scores_of(self, rows: Block) -> Floats:
        """The same for any rows, as the fit takes them."""
        kinds, kind_of_row = rows, np.arange(len(rows))
        if rows.labels is None and rows.errors is None:  # Answers to a few items repeat.
            X = np.ascontiguousarray(rows.X)
            patterns = X.view(f"V{X.itemsize * X.shape[1]}").ravel()
            _, firsts, kind_of_row = np.unique(patterns, return_index=True, return_inverse=True)
            kinds = rows[firsts]
        found = self.slopes(self.of_rows(kinds, "log_density"), len(kinds)).values.T
        return np.where(rows.row_weights[:, None] > 0, found[kind_of_row], 0)

    @np.errstate(invalid="ignore")
    def slopes(self, figures: Figures, size: int) -> Slopes:
        """Return the derivatives of some figures, of which one model has about so many."""
        changes = _changes(figures, self.refitter.problem.model, self.probes, size)
        values = np.tensordot(self.basis.T, changes, 1)
        _, singular, right = self._decomposition
        on_ridges = np.square(np.tensordot(right[singular <= _FLAT], values, 1)).sum(axis=0)
        return Slopes(values, on_ridges > 1e-4 * np.square(values).sum(axis=0))

    @staticmethod
    def of_rows(rows: Block, field: str) -> Figures:
        """Return the function that gives a field of `Scores` for some of `self.rows`."""
        stack = replace(rows.unweighted, reused=True).stack
        return lambda model, estimate: getattr(
            arrays.scores(stack, model, estimate, [field]), field
        )

    @cached_property
    def _decomposition(self) -> tuple[Floats, Floats, Floats]:
        return np.linalg.svd(self.matrix)


def _probed(
    rows: Block, model: Model, estimate: Estimate, n_pairs: int, rng: np.random.Generator
) -> tuple[Estimate, Floats, Floats]:
    """Return the probes, the basis and the information."""
    (gamma,) = Information.of_rows(rows, "responsibilities")(model, estimate)
    z, places = np.nonzero(gamma > _NEGLIGIBLE)
    weights, unit = rows.row_weights[places] * gamma[z, places], min(rows.row_weights.mean(), 1)
    # As in a bootstrap, a row that stands for many varies less.
    reach = min(_STEP * math.sqrt(rows.row_weights.sum() / unit), 0.05)
    sizes = reach * weights / np.sqrt(np.maximum(rows.row_weights[places] / unit, 1))
    jolts = sizes * rng.uniform(-1.7, 1.7, (n_pairs, len(z)))
    # Each row once for each state, labelled as such, lets the E step take any responsibilities.
    completed = rows[places].labelled(z).stack

    def probes_of(some: Floats) -> Estimate:
        both = weights + np.stack([some, -some], axis=1).reshape(-1, len(z))
        copies, stack = np.zeros(len(both), int), replace(completed, weights=both, reused=True)
        batch = replace(model.take(copies), tables=np.arange(len(both)))
        return _stepped(stack, batch, take(estimate, copies))

    def log_joint(batch: Model, estimates: Estimate) -> Floats:
        return joint(batch, estimates)[:, z, places]

    def after_a_step(batch: Model, estimates: Estimate) -> Floats:
        return log_joint(batch, _stepped(rows.stack, batch, estimates))

    joint = Information.of_rows(rows, "joint")
    probes = joined([probes_of(jolts[own]) for own in slices(n_pairs, _ENTRIES_AT_ONCE // len(z))])
    A = _changes(log_joint, model, probes, gamma.size)
    if not np.isfinite(A).all():
        raise ValueError("A degenerate fit has no information matrix; fit fewer components.")
    squares, axes = np.linalg.eigh((A * weights) @ A.T)
    free = squares > max(_RIGID * squares[-1], 1e-20 * weights.sum())
    basis = axes[:, free] / np.sqrt(squares[free])
    A = basis.T @ A
    J = (A * weights) @ _changes(after_a_step, model, probes, gamma.size).T @ basis
    return probes, basis, A @ jolts.T @ basis @ (np.eye(len(J)) - J)


@np.errstate(all="ignore")
def _stepped(stack: Block, batch: Model, estimates: Estimate) -> Estimate:
    """Return the parameters after one step of EM."""
    statistics = arrays.expect(stack, batch, estimates).statistics
    return batch.maximise(statistics, estimates)._replace(origin=None)


@np.errstate(invalid="ignore")
def _changes(figures: Figures, model: Model, probes: Estimate, size: int) -> Floats:
    """Return half the difference of the figures within each pair of probes."""
    found = []
    for some in slices(len(probes.weights), 2 * max(_ENTRIES_AT_ONCE // (2 * size), 1)):
        own = take(probes, some)
        values = figures(model.take(np.zeros(len(own.weights), int)), own)
        found.append((values[::2] - values[1::2]) / 2)
    return np.concatenate(found)


def _enough_rows(refitter: Refitter, p: int, n_pairs: int, rng: np.random.Generator) -> Block:
    """Return the distinct rows, or a sample with as many of each component, and the same weight."""
    model, rows = refitter.problem.model, refitter.rows
    rows = distinct(rows[np.flatnonzero(rows.row_weights)])
    size = min(_MOST_ROWS, _MOST_ENTRIES / (n_pairs * model.K), _MOST_WORK / (n_pairs * model.work))
    if len(rows) <= size:
        return rows
    if size < _ROWS_PER_PARAMETER * p:
        raise too_many(p, f"a model of its kind may have {size:,.0f} different rows")
    gamma = Information.of_rows(rows, "responsibilities")(model, refitter.start)[0]
    gamma = gamma * rows.row_weights
    shares = 1 / np.maximum(gamma.sum(axis=1), rows.row_weights.min()) @ gamma
    chances = np.minimum(size * shares / shares.sum(), 1)
    drawn = np.flatnonzero(rng.random(len(rows)) < chances)
    return replace(rows, weights=rows.row_weights / chances)[drawn]


def too_many(p: int, limit: str) -> TooManyParametersError:
    return TooManyParametersError(
        f"The model's {p:,} parameters are too many for its information matrix ({limit})."
    )
