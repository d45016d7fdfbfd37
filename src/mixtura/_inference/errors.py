"""Standard errors and intervals by the nonparametric bootstrap."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from mixtura import _progress
from mixtura._arrays import Floats, Integers
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._estimators.density import MixtureDensity
from mixtura._fitting.loop import steps
from mixtura._fitting.rule import Estimate
from mixtura._fitting.stopping import Stop, run
from mixtura._inference.replicates import check_count, draw_entropy, replicate
from mixtura._kernel.block import Block
from mixtura._kernel.passes import precisions_of
from mixtura._model.mixture import Seed
from mixtura._model.stacks import expanded, in_form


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
    estimator: MixtureDensity,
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
    if not isinstance(estimator, MixtureDensity):
        raise TypeError("standard_errors takes a fitted estimator of mixtura's.")
    opened = estimator._open_fitted(X, sample_weight, labels)
    if (rows := opened.rows) is None:
        raise ValueError("The bootstrap runs in one process; pass an array or a file, not Dask.")
    fitted: Any = getattr(estimator, "best_estimator_", estimator)
    task = fitted._task(Dataset.in_memory(rows))
    original = task.finish(fitted._current(task), Stop(0.0, max_iter=1)).step
    stop, K = Stop(2e-3 * task.data.unit, max_iter=1000), len(original.estimate.means)
    n_unsound = task.n_degenerate(original)

    def work(rng: np.random.Generator) -> tuple[Floats, Floats, Floats] | None:
        source = LocalSource.of(Block(rows.X, _resampled(rows, rng), rows.labels))
        fit = run(steps(source, task.rule, original.estimate, True), stop, task.rule.monotone)
        if not fit.converged or task.n_degenerate(fit.step) > n_unsound:
            return None
        estimate = fit.step.estimate
        order = aligned(estimate, original.estimate, task.data.n_labelled)
        return estimate.weights[:K][order], estimate.means[order], estimate.covariances[order]

    with _progress.progress_bar(progress):
        seed, light = draw_entropy(random_state), task.sample.is_light(K)
        found = replicate(work, n_boot, seed, task="Resampling", light=light)
    if len(found) < 2:
        raise ValueError(
            f"{n_boot - len(found)} of {n_boot} replicates collapsed; fit fewer components."
        )
    weights, means, covariances = (np.array(draws) for draws in zip(*found, strict=True))

    def interval(draws: Floats) -> Floats:
        """At the ranks (B + 1) p. NumPy's default rule is too narrow with few replicates."""
        return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")

    return StandardErrors(
        weights.std(axis=0, ddof=1),
        means.std(axis=0, ddof=1),
        expanded(covariances.std(axis=0, ddof=1)),
        interval(weights),
        interval(means),
        np.array([expanded(end) for end in interval(covariances)]),
        level,
        n_boot,
        n_boot - len(found),
    )


def _resampled(rows: Block, rng: np.random.Generator) -> Floats:
    n, weights = len(rows), rows.weights
    if weights is None:
        return np.bincount(rng.integers(n, size=n), minlength=n).astype(np.float64)
    if (weights == np.rint(weights)).all():
        return rng.multinomial(round(weights.sum()), weights / weights.sum()).astype(np.float64)
    present = np.flatnonzero(weights)
    return weights * np.bincount(rng.choice(present, len(present)), minlength=n)


def aligned(replica: Estimate, original: Estimate, n_labelled: int) -> Integers:
    """The replica's components in the original's order, by least Kullback–Leibler divergence."""
    precisions = precisions_of(original.terms.whiteners)
    gaps = replica.means - original.means[:, None]
    pulls = gaps * precisions if precisions.shape[1] == 1 else gaps @ precisions
    covariances = in_form(replica.covariances, precisions.shape[1] == 1)
    # The log-determinants add the same to every assignment.
    divergence = (gaps * pulls).sum(axis=2) + np.einsum("aij,bij->ab", precisions, covariances)
    _, order = linear_sum_assignment(divergence[n_labelled:, n_labelled:])
    return np.append(np.arange(n_labelled), n_labelled + order)
