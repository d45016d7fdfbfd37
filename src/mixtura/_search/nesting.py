"""Among many clusters with heavy tails, the likeliest fit may spend components on the tails.

One broad component under all clusters, or a spike inside one, then gains a little more than a real
cluster costs to give up. Such a fit wins only if its lead is more than the sample's own noise.
"""

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import joined, take
from mixtura._data.sample import Sample
from mixtura._em.loop import Step
from mixtura._engine import passes
from mixtura._parts.model import Model
from mixtura._parts.normal import Normal
from mixtura._search import policy


def wins_only_by_nesting(sample: Sample, model: Model, best: Step, placed: Step) -> bool:
    """Whether just the best fit has a component inside another, and leads by too little.

    The lead is judged by Vuong's (1989) test, on the differences of the rows' log densities.
    """
    if not _is_nested(take(best.estimate.parts[0], 0)) or _is_nested(
        take(placed.estimate.parts[0], 0)
    ):
        return False
    both = model.take(np.zeros(2, int)), joined([best, placed]).estimate
    leads = np.subtract(*passes.scores(sample.rows, *both, ["log_density"]).log_density)
    weights = sample.weights[0] / sample.unit[0]
    variance = weights @ np.square(leads - np.average(leads, weights=weights))
    return bool(weights @ leads < policy.SIGNIFICANT * np.sqrt(variance))


def _is_nested(normal: Normal) -> bool:
    """Whether some component's mean lies in the bulk of a clearly wider one."""
    d = normal.means.shape[1]
    log_widths: Floats = normal.covariances.log_determinants / (2 * d)
    wider = log_widths[:, None] - log_widths > np.log(policy.CLEARLY_WIDER)
    # Δ² has mean d and variance 2d, so the bulk ends two standard deviations above d.
    return bool((wider & (normal.distances(normal.means.T) < d + 2 * np.sqrt(2 * d))).any())
