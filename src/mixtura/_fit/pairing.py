"""Which component of one fit corresponds to which of another."""

import itertools

import numpy as np

from mixtura._arrays import Floats, Integers

_MOST_PERMUTED = 6  # So few are paired sooner than SciPy is loaded.


def best_pairing(gains: Floats, n_fixed: int = 0) -> Integers:
    """Return the column for each row of a square table that maximises the sum of their entries.

    The first `n_fixed` rows keep their own columns, as labelled classes do.
    """
    gains = gains[n_fixed:, n_fixed:]
    if (K := len(gains)) <= _MOST_PERMUTED:
        orders = np.array([*itertools.permutations(range(K))], int)
        order = orders[gains[np.arange(K), orders].sum(axis=1).argmax()]
    elif len(np.unique(order := gains.argmax(axis=1))) < K:
        from scipy.optimize import linear_sum_assignment

        order = linear_sum_assignment(gains, maximize=True)[1]
    return np.append(np.arange(n_fixed), n_fixed + order)
