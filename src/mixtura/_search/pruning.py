"""Moves for a variational fit, whose bound decides how many components stay in use."""

from dataclasses import replace

import numpy as np

from mixtura import _progress
from mixtura._batch import joined, take
from mixtura._equations import TINY_COUNT
from mixtura._parts.model import Statistics
from mixtura._search import moves, policy
from mixtura._search.components import Components
from mixtura._search.driver import Driver

_PRUNING = 3  # The stage of the driver's random numbers.


def prune(driver: Driver) -> None:
    """Offer merges, deletions and splits to the driver's one cell, until none raises the bound."""
    K, only = driver.cells.K, np.zeros(1, int)
    if len(driver.sample.rows) * K > policy.MOST_RESPONSIBILITIES:
        return
    for turn in range(4 * K):
        _progress.report("Merging and deleting components", turn)
        before, statistics = driver.merit[0], _proposals(driver, turn)
        if statistics is None:
            return
        driver.offer(only.repeat(len(statistics.counts)), statistics)
        if not driver.merit[0] > before + driver.tolerance[0]:
            return


def _proposals(driver: Driver, turn: int) -> Statistics | None:
    """None if every component is in use, and plainly worth its parameters."""
    K, only, rng = driver.cells.K, np.zeros(1, int), driver.rng(_PRUNING, turn)
    step = driver.best.step
    step = step.components(np.argsort(-step.statistics.counts, kind="stable"), noise=False)
    n_used = max(int((step.statistics.counts > 0.5 * driver.sample.unit[0]).sum()), 1)
    fits = Components(driver.sample, driver.Z, replace(driver.cells, sizes=only + n_used), step)

    q, weight = driver.Z.shape[1], driver.sample.weight[0]
    charge = (q + 1) * (q + 2) / 4 * np.log(weight + 1)  # The BIC's, which the bound's is close to.
    # On many columns the bound would merge even clusters that lie far apart, to save a covariance.
    most = policy.PLAINLY_NEEDED * charge
    _, j, losses = take(fits.merging_losses, 0)
    redundant = np.unique(j[losses < most])
    if n_used == K and not len(redundant):
        return None

    def keeping(n: int, statistics: Statistics) -> Statistics:
        return statistics._replace(counts=np.where(np.arange(K) < n, statistics.counts, TINY_COUNT))

    found = [keeping(n_used - (n_used - 1 in redundant), step.statistics)]
    if (step.statistics.counts != driver.best.step.statistics.counts).any():
        found.append(step.statistics)
    if n_tried := min(driver.effort.n_moves, len(redundant)):
        handicap = np.arange(n_tried)[:, None] * np.abs(losses).min() * rng.random((n_tried, K))
        merged = moves.merge(fits, only.repeat(n_tried), 1, handicap, K, most)
        found.append(keeping(n_used - 1, merged))
    for n_pairs in sorted({len(redundant) // 3, len(redundant)} - {0, 1}):
        merged = moves.merge(fits, only, n_pairs, np.zeros((1, K)), K, most)
        found.append(keeping(n_used - n_pairs, merged))
    for n_new in sorted({min(1, K - n_used), min(n_used, K - n_used)} - {0}):
        found.append(moves.split(fits, only, n_new, np.zeros((1, K, driver.n_axes)), K))
    if n_used < K:
        found.append(moves.insert(fits, only, rng.random((1, 2)), np.zeros(1, bool), K))
    return joined(found)
