"""Where each row belongs: among the components, and among clusters of them."""

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._model.density import Density
from mixtura._model.mixture import NOISE
from mixtura._rows import UNKNOWN, Block


def posterior(rows: Block, density: Density) -> tuple[Floats, Floats]:
    """Responsibilities, in which labelled rows keep their labels, and log p(x)."""
    scores = density.scores(rows.unlabelled.unweighted, "responsibilities", "log_density")
    gamma = scores.responsibilities
    if rows.labels is not None:
        known = rows.labels != UNKNOWN
        gamma[known] = rows.labels[known, None] == np.arange(gamma.shape[1])
    return gamma, scores.log_density


def cluster_responsibilities(gamma: Floats, clusters: Integers) -> Floats:
    """The sums over each cluster's components. A last column for noise stays as it is."""
    n_noise = gamma.shape[1] - len(clusters)
    targets = np.append(clusters, np.full(n_noise, clusters.max() + 1))
    like_gamma = getattr(gamma, "new_tensor", np.asarray)  # It may be a tensor, or lazy.
    return gamma @ like_gamma(np.eye(targets.max() + 1)[targets])


def most_likely_cluster(gamma: Floats, clusters: Integers) -> Integers:
    """It need not be the cluster of the most likely component."""
    found = cluster_responsibilities(gamma, clusters).argmax(axis=1)
    return found + (NOISE - found) * (found > int(clusters.max()))
