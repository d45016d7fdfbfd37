"""How the components of an estimate lie to one another."""

import numpy as np

from mixtura._arrays import Floats
from mixtura._fitting.rule import Estimate
from mixtura._kernel.block import Block
from mixtura._model.terms import NO_NOISE


def squared_distances(estimate: Estimate) -> Floats:
    """[i, j]: from the mean of component i, in the metric of component j. Infinite for i = j."""
    K = len(estimate.means)
    terms = estimate.terms._replace(constants=np.zeros(K), noise_log_widths=NO_NOISE)
    distances = -2 * Block(estimate.means).scores(terms, ["joint"]).joint
    np.fill_diagonal(distances, np.inf)
    return distances


def are_distinct(estimate: Estimate) -> bool:
    """Whether every two components are far enough apart for a clear dip between them."""
    return bool(squared_distances(estimate).min() > 2.5**2)


def is_nested(estimate: Estimate) -> bool:
    """Whether some component's mean lies in the bulk of a clearly wider one."""
    d = estimate.means.shape[1]
    log_widths = estimate.log_determinants / (2 * d)
    wider = log_widths[None] - log_widths[:, None] > np.log(1.5)
    return bool((wider & (squared_distances(estimate) < d + 2 * np.sqrt(2 * d))).any())
