"""Standard errors and intervals by the nonparametric bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, Integers
from mixtura._batch import each, joined, take
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._fit.problem import Problem
from mixtura._fit.result import required_result
from mixtura._fit.specification import Procedure, Start
from mixtura._fit.starting import first_estimate, start_at
from mixtura._inference.replicates import batch_size, check_count, draw_entropy, replicate
from mixtura._model.mixture import Seed
from mixtura._parts.normal import Normal
from mixtura._rows import Block
from mixtura._sources.opening import rows_for


@dataclass(frozen=True, eq=False)
class StandardErrors:
    """Standard errors, shaped as in `Mixture`. An interval's low end is [0], its high end [1]."""

    weights: Floats
    means: Floats
    covariances: Floats
    weights_interval: Floats = field(repr=False)
    means_interval: Floats = field(repr=False)
    covariances_interval: Floats = field(repr=False)
    level: float
    n_boot: int
    n_failed: int  # Replicates that collapsed or did not converge, which are left out.


def standard_errors(
    estimator: Any,
    X: Any,
    n_boot: int = 999,
    random_state: Seed = None,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    level: float = 0.95,
    progress: bool = True,
) -> StandardErrors:
    """Refit a fitted estimator to resamples of the data that it was fitted to.

    A resample is a set of row weights, so no row is copied. Whole-number weights are counts, and
    that many observations are drawn; with any other weights, rows are drawn and keep theirs.
    Intervals are percentiles.
    """
    check_count(n_boot, 2)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    result = required_result(estimator, "standard_errors")
    if (rows := rows_for(result.mixture, X, sample_weight, labels)) is None:
        raise ValueError("The bootstrap runs in one process; pass an array or a file, not Dask.")
    problem = Problem.of([data := Dataset.in_memory(rows)], result.specification)
    start = (
        Start(estimate=result.density.estimate) if result.is_bayesian else start_at(result.mixture)
    )
    model, K = problem.model, problem.model.K
    original = problem.run(
        model, first_estimate(problem, Procedure(start=start)), Stop(0.0, 1)
    ).step
    n_unsound, stop = (
        problem.diagnosis(model, original).degenerate.sum(),
        Stop(2e-3 * data.unit, 1000),
    )

    def refitted(rngs: Sequence[np.random.Generator]) -> tuple[Any, ...]:
        copies = np.zeros(len(rngs), int)
        source, batch = _resamples(rows, rngs), model.take(copies)
        own_tables = replace(batch, tables=np.arange(len(rngs)))
        fit = run(source, own_tables, take(original.estimate, copies), stop, n_rows=len(rows))
        sound = fit.converged & (
            problem.diagnosis(batch, fit.step).degenerate.sum(axis=1) <= n_unsound
        )
        weights, _, (normal,), _ = take(fit.step.estimate, sound)
        order = aligned(normal, original.estimate.parts[0], data.n_labelled)
        return take((weights, normal.means, normal.covariances.matrices), each(order))

    with _progress.progress_bar(progress):
        size, seed = batch_size(len(rows), K, n_boot), draw_entropy(random_state)
        weights, means, matrices = joined(replicate(refitted, n_boot, size, seed, "Resampling"))
    if len(weights) < 2:
        raise ValueError(
            f"{n_boot - len(weights)} of {n_boot} replicates collapsed; fit fewer components."
        )
    form, covariances = type(matrices), matrices.values

    def interval(draws: Floats) -> Floats:
        """At the ranks (B + 1) p. NumPy's default rule is too narrow with few replicates."""
        return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")

    return StandardErrors(
        weights.std(axis=0, ddof=1),
        means.std(axis=0, ddof=1),
        form(covariances.std(axis=0, ddof=1)).dense,
        interval(weights),
        interval(means),
        form(interval(covariances)).dense,
        level,
        n_boot,
        n_boot - len(weights),
    )


def _resamples(rows: Block, rngs: Sequence[np.random.Generator]) -> LocalSource:
    """A stack of tables that share their rows, and differ in their weights."""
    if len(rngs) == 1:
        return LocalSource.of(replace(rows, weights=_resampled(rows, rngs[0])))
    counted = np.flatnonzero(rows.row_weights)
    weights = np.array([_resampled(rows, rng)[counted] for rng in rngs])
    return LocalSource((replace(rows[counted].stack, weights=weights, reused=True),))


def _resampled(rows: Block, rng: np.random.Generator) -> Floats:
    n, weights = len(rows), rows.weights
    if weights is None:
        return np.bincount(rng.integers(n, size=n), minlength=n).astype(np.float64)
    if (weights == np.rint(weights)).all():
        return rng.multinomial(round(weights.sum()), weights / weights.sum()).astype(np.float64)
    present = np.flatnonzero(weights)
    return weights * np.bincount(rng.choice(present, len(present)), minlength=n)


def aligned(replicas: Normal, original: Normal, n_labelled: int) -> Integers:
    """(B, K): each replica's components in the original's order, by least KL divergence."""
    precisions, S = (
        take(original.precisions, np.s_[:, :, None]),
        take(replicas.covariances.matrices, np.s_[:, None]),
    )
    gaps = replicas.means[:, None] - original.means[:, :, None]
    # The log-determinants add the same to every assignment.
    divergence = np.vecdot(gaps, precisions.times(gaps[..., None])[..., 0]) + precisions.trace_with(
        S
    )
    free = divergence[:, n_labelled:, n_labelled:]
    order = np.tile(np.arange(gaps.shape[1]), (len(gaps), 1))
    for b in np.flatnonzero((free < free.diagonal(0, 1, 2)[..., None]).any(axis=(1, 2))):
        from scipy.optimize import linear_sum_assignment  # Slow to load, and seldom needed.

        order[b, n_labelled:] = n_labelled + linear_sum_assignment(free[b])[1]
    return order
