"""The likelihood ratio of K + 1 components to K, by one procedure for data and replicates alike."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._fitting.exploration import explore, fresh_starts, improve
from mixtura._fitting.landscape import Landscape, Peak
from mixtura._fitting.merging import merge, redundant_pairs
from mixtura._fitting.specification import Specification
from mixtura._fitting.splitting import insert, split
from mixtura._fitting.stopping import Fit, Stop
from mixtura._fitting.task import Task
from mixtura._kernel.block import Block

_STOP = Stop(0.02, max_iter=500)


class Comparison(NamedTuple):
    null_task: Task
    null_fit: Fit
    statistic: float
    sound: bool  # Whether neither fit is degenerate.


def compare(rows: Block, null: Specification, rng: np.random.Generator) -> Comparison:
    """A short search, and the full one if the larger model then wins by the BIC.

    So large a ratio may rest on a poor fit of the smaller model. It is rare under the null, which
    keeps replicates cheap; and since they follow the same rule, the p-value is not biased.
    """
    data = Dataset.in_memory(rows)
    alternative = replace(null, n_components=null.n_components + 1)
    alternative.check(data)
    small, large = Task(data, null, _STOP), Task(data, alternative, _STOP)
    patience = 3 if large.sample.is_light(alternative.n_components) else 1

    lower = small.landscape.peak(small.first_partition(rng))
    lower = _briefly_explored(small.landscape, lower, patience, rng)
    upper = large.landscape.peak(split(small.sample, lower.step, 1, rng))
    upper = large.landscape.best(upper, [insert(small.sample, lower.step, rng)])
    upper = _briefly_explored(large.landscape, upper, patience, rng)
    found = _settled(small, _merged_down(small, lower, large, upper), large, upper)

    n_extra = alternative.n_parameters(data.n_columns) - null.n_parameters(data.n_columns)
    if found.statistic < n_extra * math.log(data.weight):
        return found
    lower = max(lower, small.explore(lower.step.moments, rng), key=lambda peak: peak.merit)
    upper = large.landscape.best(upper, [split(small.sample, lower.step, 1, rng)])
    upper = explore(large.landscape, upper, rng)
    return _settled(small, _merged_down(small, lower, large, upper), large, upper)


def _briefly_explored(
    landscape: Landscape, peak: Peak, patience: int, rng: np.random.Generator
) -> Peak:
    if len(peak.step.moments.counts) == 1:
        return peak
    starts = fresh_starts(landscape.sample, peak.step.moments, (patience + 1) // 2, rng)
    return improve(landscape, landscape.best(peak, starts), patience, rng)


def _merged_down(small: Task, lower: Peak, large: Task, upper: Peak) -> Peak:
    """The larger model may have found a partition that the smaller one missed."""
    if len(lower.step.moments.counts) == 1:
        return lower
    pairs = redundant_pairs(large.sample, upper.step)[:1]
    return small.landscape.best(lower, [merge(upper.step.moments, [pair]) for pair in pairs])


def _settled(small: Task, lower: Peak, large: Task, upper: Peak) -> Comparison:
    fits = small.settle(lower.fit), large.settle(upper.fit)
    statistic = max(2 * (fits[1].step.log_likelihood - fits[0].step.log_likelihood), 0.0)
    return Comparison(small, fits[0], statistic, not any(small.n_degenerate(f.step) for f in fits))
