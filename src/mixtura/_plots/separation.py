"""Which columns, and which directions, tell the groups apart."""

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.forms import Dense
from mixtura._model.mixture import Mixture, matrices_of

# Past this many standard deviations a gap separates no better, and one outlier should not lead.
_DECISIVE_GAP = 6.0
_MOST_CONTRASTED = 64  # Each group is compared with all, so a cap keeps the cost linear in K.


def spreads(mixture: Mixture) -> Floats:
    """(K, d): standard deviations."""
    return np.sqrt(matrices_of(mixture).diagonal)


def overall(mixture: Mixture) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, over the groups together."""
    mean = np.average(mixture.means, axis=0, weights=mixture.weights)
    squares = spreads(mixture) ** 2 + (mixture.means - mean) ** 2
    return mean, np.sqrt(np.average(squares, axis=0, weights=mixture.weights))


def contrasts(mixture: Mixture, k: int) -> tuple[Floats, Floats]:
    """(K, d) each: by how many standard deviations k lies above each group, and log σ_k / σ."""
    sigma = spreads(mixture)
    gaps = (mixture.means[k] - mixture.means) / np.sqrt((sigma[k] ** 2 + sigma**2) / 2)
    return gaps.clip(-_DECISIVE_GAP, _DECISIVE_GAP), np.log(sigma[k] / sigma).clip(-2, 2)


def differences(mixture: Mixture) -> Floats:
    """(d,): how much the groups differ in each column, in mean or in spread."""
    weights = mixture.weights
    largest = np.argsort(-weights, kind="stable")[:_MOST_CONTRASTED]
    return np.sum([weights[k] * weights @ np.hypot(*contrasts(mixture, k)) for k in largest], 0)


def separating_directions(mixture: Mixture) -> Floats:
    """(d, 2): directions for columns divided by their overall standard deviations.

    These are Fisher's discriminants, with a term for unequal covariances after Scrucca (2010),
    which decides where the means do not. One group gets its principal axes.
    """
    weights, (centre, scale) = mixture.weights, overall(mixture)
    means = (mixture.means - centre) / scale
    covariances = mixture.covariances / np.outer(scale, scale)
    within = np.tensordot(weights, covariances, 1)
    if mixture.n_components == 1:
        _, directions = np.linalg.eigh(within)
    else:
        excess = covariances - within
        within = within + 1e-9 * np.eye(len(within))  # A column may be the sum of others.
        unequal = np.tensordot(weights, excess @ np.linalg.solve(within, excess), 1)
        (W,), _ = Dense(within).whitener()
        directions = W.T @ np.linalg.eigh(W @ ((weights * means.T) @ means + unequal / 4) @ W.T)[1]
    best = directions[:, :-3:-1]
    return best * np.sign(best[np.abs(best).argmax(axis=0), [0, 1]])
