"""The formulas, a row at a time in plain NumPy and SciPy. It shares no code with mixtura."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def joint(X, weights, means, covariances, noise=None):
    """log p(x, z) over each row's observed columns. `noise` is a weight and the box's widths."""
    table = np.empty((len(X), len(means) + (noise is not None)))
    patterns, pattern_of_row = np.unique(~np.isnan(X), axis=0, return_inverse=True)
    for p, seen in enumerate(patterns):
        rows = pattern_of_row == p
        for k, (weight, mean, covariance) in enumerate(
            zip(weights, means, covariances, strict=True)
        ):
            table[rows, k] = np.log(weight)
            if seen.any():
                marginal = multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
                table[rows, k] += marginal.logpdf(X[np.ix_(rows, seen)])
        if noise is not None:
            table[rows, -1] = np.log(noise[0]) - np.log(noise[1][seen]).sum()
    return table


def e_step(X, parameters, row_weights=None, labels=None):
    """The weighted responsibilities, and the log-likelihood."""
    table = joint(X, *parameters)
    if labels is not None:
        table[(labels[:, None] >= 0) & (labels[:, None] != np.arange(table.shape[1]))] = -np.inf
    w = np.ones(len(X)) if row_weights is None else row_weights
    log_density = logsumexp(table, axis=1)
    return w[:, None] * np.exp(table - log_density[:, None]), w @ log_density


def conditional(x, mean, covariance):
    """The row with its gaps at their conditional mean, and its conditional covariance."""
    gap, seen = np.isnan(x), ~np.isnan(x)
    filled, spread = x.copy(), np.zeros_like(covariance)
    slopes = covariance[np.ix_(gap, seen)] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
    filled[gap] = mean[gap] + slopes @ (x[seen] - mean[seen])
    spread[np.ix_(gap, gap)] = covariance[np.ix_(gap, gap)] - slopes @ covariance[np.ix_(seen, gap)]
    return filled, spread


def em_step(X, parameters, family="VVV", row_weights=None, labels=None):
    _, old_means, old_covariances, noise = parameters
    gamma, _ = e_step(X, parameters, row_weights, labels)
    counts, K = gamma.sum(axis=0), len(old_means)
    means, scatters = [], []
    for k in range(K):
        rows = (conditional(x, old_means[k], old_covariances[k]) for x in X)
        filled, spreads = map(np.array, zip(*rows, strict=True))
        means.append(gamma[:, k] @ filled / counts[k])
        r = filled - means[k]
        scatters.append((gamma[:, k] * r.T) @ r + np.tensordot(gamma[:, k], spreads, 1))
    shares = counts / counts.sum()
    covariances = M_STEPS[family](np.array(scatters), counts[:K])
    return shares[:K], np.array(means), covariances, noise and (shares[K], noise[1])


def _equal_volumes(W, n):
    volumes = np.linalg.det(W) ** (1 / W.shape[1])
    return volumes.sum() / n.sum() * W / volumes[:, None, None]


M_STEPS = {
    "VVV": lambda W, n: W / n[:, None, None],
    "VVI": lambda W, n: W * np.eye(W.shape[1]) / n[:, None, None],
    "EVV": _equal_volumes,
}
