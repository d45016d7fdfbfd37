"""Moves that add components: split those that fit worst, or start one at unlikely rows."""

import numpy as np

from mixtura._arrays import Floats, Stack
from mixtura._fitting.landscape import Sample
from mixtura._fitting.loop import Step
from mixtura._kernel.compiler import compiled
from mixtura._kernel.vector import keep_loops_rolled
from mixtura._model.stacks import diagonals, is_diagonal, outer_like, pooled, times
from mixtura._model.statistics import Moments

_EXPLAINED = 0.8  # The share of the variance along the axis that goes between the two halves.
_MOST_AXES = 8


def split(
    sample: Sample, step: Step, n_new: int, rng: np.random.Generator, daring: float = 0
) -> Moments:
    """Halve up to n_new components, each along its least Gaussian axis. New ones come last.

    With daring above 0, chance has a say in the components and the axes.
    """
    moments = step.moments
    K, d = moments.means.shape
    metric = diagonals(pooled(step.estimate.covariances, moments.sizes))[0]
    projections = _projections(moments.scatter, metric * np.exp(daring * rng.normal(size=d)))
    variance, skewness, kurtosis = _shape_along(sample, step, projections)

    # To second order, how much likelihood a Gaussian of the model's width leaves unexplained.
    modelled = _variance_along(step.estimate.covariances, projections)
    excess = np.maximum(variance / modelled, 1)
    misfit = (
        skewness**2 / 12 + np.minimum(kurtosis, 0) ** 2 / 16 + (excess - 1 - np.log(excess)) / 2
    )
    misfit = np.minimum(misfit, 1) * moments.sizes[:, None]
    misfit *= np.exp(2 * daring * rng.normal(size=misfit.shape))
    parents = np.argsort(-misfit.max(axis=1), kind="stable")[:n_new]
    axes = misfit.argmax(axis=1)[parents]

    # Two halves with the parent's mean, covariance and, within reason, skewness.
    chosen = np.eye(d)[axes] if is_diagonal(projections) else projections[parents, axes]
    spread = np.sqrt(variance[parents, axes] + 1e-9 * modelled[parents, axes])
    direction = times(moments.scatter[parents], chosen) / spread[:, None]
    lean = np.clip(skewness[parents, axes] / _EXPLAINED**1.5, -8, 8)
    share = (1 - lean / np.sqrt(lean**2 + 4)) / 2
    for i, k in enumerate(parents):  # A class stays with the half that is on its labels' side.
        if k in sample.class_means and chosen[i] @ (sample.class_means[k] - moments.means[k]) > 0:
            direction[i], share[i] = -direction[i], 1 - share[i]

    counts, means, scatter = moments.take(np.append(np.arange(K), parents))
    children, odds = np.arange(K, K + len(parents)), (share / (1 - share))[:, None]
    counts[parents] *= 1 - share
    counts[children] *= share
    means[parents] -= np.sqrt(_EXPLAINED * odds) * direction
    means[children] += np.sqrt(_EXPLAINED / odds) * direction
    if not sample.block.has_gaps:
        scatter[parents] -= _EXPLAINED * outer_like(direction, scatter)
    scatter[children] = scatter[parents]
    return Moments(counts, means, scatter)


def insert(
    sample: Sample, step: Step, rng: np.random.Generator, at_random: bool = False
) -> Moments:
    """Add a small component at one of the least likely rows, or at any row."""
    block, moments = sample.block, step.moments
    K, d = moments.means.shape
    scores = block.scores(step.estimate.terms, ["log_density", "most_likely"])
    surprise = np.zeros(len(block)) if at_random else scores.log_density.min() - scores.log_density
    odds = np.cumsum(block.row_weights * np.exp(surprise / max(d / 2, 2)))
    row = np.searchsorted(odds, rng.random() * odds[-1])

    host = min(scores.most_likely[row], K - 1)
    counts, means, scatter = moments.take(np.append(np.arange(K), host))
    counts[K], means[K] = (
        counts[host] / 10,
        np.where(np.isnan(block.X[row]), means[K], block.X[row]),
    )
    scatter[K] = step.estimate.covariances[host] * 10 ** (-rng.uniform(0.5, 3) / d)
    return Moments(counts, means, scatter)


def _projections(scatter: Stack, metric: Floats) -> Stack:
    """In rows, each component's longest and shortest principal axes under a diagonal metric."""
    if is_diagonal(scatter):
        return np.ones(scatter.shape)
    scale = np.sqrt(metric)
    axes = np.linalg.eigh(scatter / scale / scale[:, None])[1].mT / scale
    if len(metric) > _MOST_AXES:
        axes = np.concatenate([axes[:, :2], axes[:, 2 - _MOST_AXES :]], axis=1)
    return np.ascontiguousarray(axes)


def _variance_along(covariances: Stack, projections: Stack) -> Floats:
    if is_diagonal(covariances):
        return covariances[:, 0]
    return (projections @ covariances * projections).sum(axis=2)


def _shape_along(sample: Sample, step: Step, projections: Stack) -> tuple[Floats, Floats, Floats]:
    """The variance, skewness and excess kurtosis of each component's rows on each axis."""
    modelled = _variance_along(step.estimate.covariances, projections)
    scaled = projections / np.sqrt(modelled).reshape(len(modelled), projections.shape[1], -1)
    sums = np.zeros((*modelled.shape, 3))
    for rows, gamma in sample.responsibilities(step.estimate.terms):
        X = np.ascontiguousarray(rows.X)
        _add_powers(X, gamma, 0.01 * sample.unit, step.moments.means, scaled, sums)
    second, third, fourth = sums.transpose(2, 0, 1) / step.moments.sizes[:, None]
    second = np.maximum(second, 1e-6)
    flat = second < 1e-3  # Nothing to split there.
    return second * modelled, ~flat * third / second**1.5, ~flat * (fourth / second**2 - 3)


@compiled
def _add_powers(
    X: Floats, gamma: Floats, least: float, means: Floats, projections: Stack, sums: Floats
) -> None:
    keep_loops_rolled()
    K, height, d = projections.shape
    for t in range(len(X)):
        for k in range(K):
            for axis in range(sums.shape[1] if gamma[t, k] > least else 0):
                p = 0.0
                for j in range(axis if height == 1 else 0, axis + 1 if height == 1 else d):
                    r = X[t, j] - means[k, j]
                    p += projections[k, min(axis, height - 1), j] * r if r == r else 0.0
                sums[k, axis, 0] += gamma[t, k] * p**2
                sums[k, axis, 1] += gamma[t, k] * p**3
                sums[k, axis, 2] += gamma[t, k] * p**4
