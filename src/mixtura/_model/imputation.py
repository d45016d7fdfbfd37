"""A row's missing cells, given its observed ones."""

from collections.abc import Iterator

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import slices, take
from mixtura._model.density import Density
from mixtura._model.noise import Noise
from mixtura._parts.gaps import Conditional, conditionals
from mixtura._rows import Block

_MOST_ENTRIES = 1 << 20


def expected(density: Density, noise: Noise | None, X: Floats) -> Floats:
    """A copy of X with each NaN replaced by its conditional mean."""
    filled, K = X.astype(np.float64), density.model.K
    for rows, gamma, given in _gaps(density, X):
        means = np.einsum("rk,krm->rm", gamma[:, :K], given.means)
        if noise:
            means += gamma[:, [-1]] * np.add(noise.low, noise.high)[given.columns] / 2
        filled[rows[:, None], given.columns] = means
    return filled


def drawn(density: Density, noise: Noise | None, X: Floats, rng: np.random.Generator) -> Floats:
    """A copy of X with each row's NaN drawn: first z, then x."""
    filled, K = X.astype(np.float64), density.model.K
    for rows, gamma, (_, columns, means, covariances, _) in _gaps(density, X):
        z = (np.cumsum(gamma[:, :-1], axis=1) <= rng.random((len(rows), 1))).sum(axis=1)
        own = np.minimum(z, K - 1), np.arange(len(rows))
        normal = rng.standard_normal((*columns.shape, 1))
        draws = means[own] + (np.linalg.cholesky(covariances[own]) @ normal)[..., 0]
        if noise:
            stray = columns[z == K]
            draws[z == K] = rng.uniform(np.take(noise.low, stray), np.take(noise.high, stray))
        filled[rows[:, None], columns] = draws
    return filled


def _gaps(density: Density, X: Floats) -> Iterator[tuple[Integers, Floats, Conditional]]:
    """Rows that lack equally many cells, their responsibilities, and the gaps given each z."""
    incomplete, normal = np.flatnonzero(np.isnan(X).any(axis=1)), take(density.estimate.parts[0], 0)
    for some in slices(len(incomplete), _MOST_ENTRIES // normal.means.size):
        rows = incomplete[some]
        gamma = density.scores(Block(X[rows]), "responsibilities").responsibilities
        for given in conditionals(normal, X[rows].T):
            yield rows[given.rows], gamma[given.rows], given
