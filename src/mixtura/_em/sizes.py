"""Run the candidates of a batch by their size, where unused places would cost too much."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from mixtura._arrays import Integers
from mixtura._batch import joined, take
from mixtura._em.loop import Step
from mixtura._parts.model import Model, Statistics

Start = TypeVar("Start", Step, Statistics)

# Multiply-adds in one candidate's pass, from which its unused places cost more than the
# interpreter does for a batch of their own.
_HEAVY_WORK = 1e6


def by_size(
    model: Model,
    start: Start,
    n_rows: int,
    work: Callable[[Integers, Model, Start], tuple[Any, ...]],
) -> tuple[Any, ...]:
    """`work` gets some candidates with their places, and returns their `Fit` and further arrays."""
    places = np.arange(len(model))
    if n_rows * model.work < _HEAVY_WORK or model.sizes.min() == model.K:
        return work(places, model, start)
    found = []
    for K in np.unique(model.sizes).tolist():
        some = places[model.sizes == K]
        narrow = take(start, some).components(
            np.tile(np.arange(K), (len(some), 1)), model.has_noise
        )
        fit, *rest = work(some, replace(model.take(some), K=K), narrow)
        found.append((some, fit._replace(step=fit.step.widened(model.K, model.has_noise)), *rest))
    order, *results = joined(found)
    return take(tuple(results), np.argsort(order))
