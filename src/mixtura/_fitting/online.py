"""Stepwise online EM (Cappé and Moulines 2009): blend each batch's statistics into a running set."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._fitting.loop import expect
from mixtura._fitting.rule import Estimate, MaximumLikelihood
from mixtura._model.noise import Noise
from mixtura._model.statistics import Moments

# Any power above ½ converges. Low ones forget the poor early estimates sooner.
_POWER = 0.6


class Stream(NamedTuple):
    rule: MaximumLikelihood
    moments: Moments  # Their counts sum to the weight of all rows seen.


def update(stream: Stream, batch: Dataset, current: Estimate, forgetting_rate: float) -> Stream:
    """s ← (1 − η) s + η s_batch."""
    step = expect(batch.source, stream.rule, current)
    seen = stream.moments.counts.sum() + batch.weight
    eta = min(max((batch.weight / seen) ** _POWER, forgetting_rate), 1 - 1e-12)
    old = stream.moments.scaled((1 - eta) * seen / (seen - batch.weight))
    return stream._replace(moments=old.pooled_with(step.moments.scaled(eta * seen / batch.weight)))


def widened(rule: MaximumLikelihood, batch: Dataset, box_from_data: bool) -> MaximumLikelihood:
    """The rule with what the batch shows: a finer resolution, or a larger bounding box."""
    if rule.floor is not None and batch.n_weighted > 1 and not len(batch.empty_columns):
        own = rule.family.floor(batch.resolution.floor(rule.diagonal))
        rule = replace(rule, floor=np.minimum(rule.floor, own))
    if rule.noise and box_from_data:
        low, high = (
            np.minimum(rule.noise.low, batch.extremes[0]),
            np.maximum(rule.noise.high, batch.extremes[1]),
        )
        rule = replace(rule, noise=Noise(rule.noise.weight, low, high))
    return rule
