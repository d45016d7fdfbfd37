"""The likelihood ratio of K + 1 components to K, by one procedure for data and replicates alike."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._data.dataset import Dataset
from mixtura._em.loop import Step
from mixtura._em.stopping import Stop
from mixtura._fit.problem import Problem
from mixtura._fit.specification import Specification
from mixtura._rows import Block
from mixtura._search import policy
from mixtura._search.doubt import improved
from mixtura._search.proposals import k_means, to_other_sizes
from mixtura._search.rounds import challenged

_STOP = Stop(0.02, max_iter=500)  # A statistic is compared with others that are units apart.


class Comparison(NamedTuple):
    problem: Problem
    step: Step  # For each table, the smaller model and then the larger.
    statistics: Floats
    sound: Flags  # Whether neither fit is degenerate.


def compare(tables: Sequence[Block], pair: Specification, seed: int) -> Comparison:
    """A short search, and the full one where the larger model then wins by the BIC.

    So large a ratio may rest on a poor fit of the smaller model. It is rare under the null, which
    keeps replicates cheap; and since they follow the same rule, the p-value is not biased.
    """
    problem = Problem.of([*map(Dataset.in_memory, tables)], pair, large=True)
    model, data, pool = problem.model, problem.tables[0], problem.pool(seed)
    pool = challenged(pool, [k_means(min(policy.STARTS_OF_A_TEST, pool.effort.n_starts))])
    pool = challenged(pool, [to_other_sizes])

    n_extra = np.diff([pair.n_parameters(cell, data.n_columns) for cell in problem.cells])
    ratios = _ratios(pool.best.step) * data.weight / problem.sample.weight
    if (large := ratios > n_extra * math.log(data.weight)).any():
        cells = pool.cells[large.repeat(2)]
        pool = challenged(improved(pool, cells, pool.effort.patience), [to_other_sizes], cells, 2)

    step = pool.best.step
    if not problem.sample.is_whole:
        step = problem.run(model, step.estimate, _STOP).step
    unsound = problem.diagnosis(model, step).degenerate.any(axis=1) | np.isnan(step.objective)
    return Comparison(problem, step, _ratios(step), ~(unsound[::2] | unsound[1::2]))


def _ratios(step: Step) -> Floats:
    return np.maximum(2 * np.diff(step.log_likelihood.reshape(-1, 2))[:, 0], 0)
