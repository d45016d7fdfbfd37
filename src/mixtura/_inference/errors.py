"""Standard errors and intervals by the nonparametric bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, Integers
from mixtura._batch import each, joined, take
from mixtura._fit.result import required_result
from mixtura._inference.refits import Refitter, rows_in_memory
from mixtura._inference.replicates import batch_size, check_count, draw_entropy, replicate
from mixtura._inference.wald import check_level
from mixtura._model.mixture import Seed
from mixtura._parts.normal import Normal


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
    check_level(level)
    result = required_result(estimator, "standard_errors")
    rows, K = rows_in_memory(result, X, sample_weight, labels), result.density.model.K
    refitter = Refitter.of(result, rows)
    original, n_labelled = refitter.original.estimate, refitter.problem.sample.n_labelled

    def refitted(rngs: Sequence[np.random.Generator]) -> tuple[Any, ...]:
        refits = refitter.refits(rngs)
        weights, _, (normal,), _ = take(refits.estimate, refits.sound)
        order = aligned(normal, original.parts[0], n_labelled)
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
