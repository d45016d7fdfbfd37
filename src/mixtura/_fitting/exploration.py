"""The search for the best optimum with a given number of components."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mixtura import _progress
from mixtura._fitting import starts
from mixtura._fitting.geometry import are_distinct
from mixtura._fitting.landscape import Landscape, Peak, Sample
from mixtura._fitting.merging import disjoint, merge, redundant_pairs
from mixtura._fitting.splitting import insert, split
from mixtura._fitting.stopping import Stop
from mixtura._model.statistics import Moments
from mixtura._model.terms import SingularCovarianceError

MANY_COMPONENTS = 10
_DECISIVE = 0.04  # In log-likelihood per row.
_SETTLE = Stop(0.0, 5)  # Iterations between a split and the merge that pays for it.


def effort(sample: Sample, K: int, diagonal: bool) -> int:
    """How many starts, and failed moves, to allow: more where they are cheap."""
    work = sample.work(K, diagonal)
    return 8 if work < 1e6 else 5 if work < 2e7 else 3 if work < 1e8 else 2


def fresh_starts(
    sample: Sample, known: Moments, n_starts: int, rng: np.random.Generator
) -> Iterator[Moments]:
    """k-means under three metrics in turn, since each is blind to something."""
    if n_starts < 1:
        return
    diagonal, K = known.scatter.shape[1] == 1, len(known.means)
    metrics = (
        starts.within(sample, starts.whole(sample, diagonal)),
        starts.within(sample, known),
        starts.standardised(sample),
    )
    noise_share = starts.NOISE_SHARE if len(known.counts) > K else None
    for i in _progress.tracked("Trying starts", range(n_starts), n_starts):
        yield starts.with_noise(
            starts.k_means(sample, K, metrics[i % 3], diagonal, rng), noise_share
        )


def explore(landscape: Landscape, peak: Peak, rng: np.random.Generator) -> Peak:
    """Try other starts, then split and merge until that stops paying."""
    K = len(peak.step.moments.means)
    if K == 1 and len(peak.step.moments.counts) == 1:
        return peak
    patience = effort(landscape.sample, K, landscape.rule.diagonal)
    peak = landscape.best(
        peak, fresh_starts(landscape.sample, peak.step.moments, patience - 2, rng)
    )
    return improve(landscape, peak, patience + 1, rng)


def explore_many(
    landscape: Landscape, tied: Landscape, start: Moments, rng: np.random.Generator
) -> Peak:
    """For many components: place them under one shared covariance, then set them free.

    Where many clusters have heavy tails, a broad component under them all, or a spike inside one,
    adds slightly more likelihood than a real cluster costs to give up. Tied components cannot do
    that. If they find K distinct clusters, a nested fit must be decisively likelier to win.
    """
    K = len(start.means)
    patience = effort(landscape.sample, K, landscape.rule.diagonal)
    placed = improve(tied, tied.peak(start), patience + 1, rng).step
    peak = landscape.peak(placed.moments)
    if are_distinct(placed.estimate):
        landscape = replace(landscape, nested_bar=peak.merit + _DECISIVE * landscape.sample.weight)
    others = fresh_starts(landscape.sample, placed.moments, patience - 3, rng)
    return improve(landscape, landscape.best(peak, [start, *others]), patience, rng)


def improve(landscape: Landscape, peak: Peak, patience: int, rng: np.random.Generator) -> Peak:
    """Split and merge (after Ueda et al. 2000), until `patience` moves in a row have failed."""
    K = len(peak.step.moments.means)
    n_failed = 0
    for n_tried in range(patience * (4 + K // 4)):
        if n_failed == patience:
            break
        _progress.report("Splitting and merging", n_tried)
        before = peak.merit
        with suppress(SingularCovarianceError):
            peak = landscape.best(peak, _exchange(landscape, peak, n_failed, rng))
        n_failed = 0 if peak.merit - before > 3 * landscape.tolerance else n_failed + 1
    return peak


def _exchange(
    landscape: Landscape, peak: Peak, n_failed: int, rng: np.random.Generator
) -> Iterator[Moments]:
    """Add components, let them settle, and merge as many away. Failure makes the move bolder."""
    sample, K = landscape.sample, len(peak.step.moments.means)
    if n_failed % 3 == 1:
        grown = insert(sample, peak.step, rng, at_random=n_failed > 1)
    else:
        n_new = max(K // 4 >> n_failed, 1)
        grown = split(sample, peak.step, n_new, rng, daring=min(n_failed / 4, 1))
    step = landscape.ascend(grown, _SETTLE).step
    n_new = len(grown.means) - K

    pairs = redundant_pairs(
        sample, step, landscape.inspector.suspect(step) if n_failed % 2 else None
    )
    if n_failed > 1:  # Do not just undo the move.
        pairs = [pair for pair in pairs if pair[1] < K] or pairs
    chosen = disjoint(pairs, n_new)
    if len(chosen) == n_new:
        yield merge(step.moments, chosen)
