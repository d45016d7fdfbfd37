"""A row's missing cells, given its observed ones."""

from collections.abc import Iterator

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import slices, take
from mixtura._model.denoising import denoised
from mixtura._model.density import Density
from mixtura._model.noise import Noise
from mixtura._parts.factor import Factors
from mixtura._parts.gaps import Conditional, conditionals
from mixtura._rows import Block

_MOST_ENTRIES = 1 << 20


def expected(density: Density, noise: Noise | None, X: Floats) -> Floats:
    """A copy of X with each NaN replaced by its conditional mean."""
    if isinstance(density.estimate.parts[0], Factors):
        return _expected_by_factors(density, noise, X)
    filled, K = X.astype(np.float64), density.model.K
    for rows, gamma, given in _gaps(density, X):
        means = np.einsum("rk,krm->rm", gamma[:, :K], given.means)
        if noise:
            means += gamma[:, [-1]] * np.add(noise.low, noise.high)[given.columns] / 2
        filled[rows[:, None], given.columns] = means
    return filled


def drawn(density: Density, noise: Noise | None, X: Floats, rng: np.random.Generator) -> Floats:
    """A copy of X with each row's NaN drawn: first z, then x."""
    if isinstance(density.estimate.parts[0], Factors):
        return _drawn_by_factors(density, noise, X, rng)
    filled, K = X.astype(np.float64), density.model.K
    for rows, gamma, (_, columns, means, covariances, _) in _gaps(density, X):
        z = _drawn_states(gamma, rng)
        own = np.minimum(z, K - 1), np.arange(len(rows))
        normal = rng.standard_normal((*columns.shape, 1))
        draws = means[own] + (np.linalg.cholesky(covariances[own]) @ normal)[..., 0]
        if noise:
            stray = columns[z == K]
            draws[z == K] = rng.uniform(np.take(noise.low, stray), np.take(noise.high, stray))
        filled[rows[:, None], columns] = draws
    return filled


def _expected_by_factors(density: Density, noise: Noise | None, X: Floats) -> Floats:
    filled, rows = X.astype(np.float64), np.flatnonzero(np.isnan(X).any(axis=1))
    filled[rows] = np.where(np.isnan(X[rows]), denoised(density, noise, Block(X[rows])), X[rows])
    return filled


def _drawn_by_factors(
    density: Density, noise: Noise | None, X: Floats, rng: np.random.Generator
) -> Floats:
    filled, factors, K = X.astype(np.float64), density.estimate.parts[0], density.model.K
    for rows, gamma in _incomplete(density, X):
        z, draws = _drawn_states(gamma, rng), np.empty(X[rows].shape)
        for k in range(K):
            draws[z == k] = factors.analyser(0, k).drawn(X[rows[z == k]], rng)
        if noise:
            draws[z == K] = rng.uniform(noise.low, noise.high, draws[z == K].shape)
        filled[rows] = np.where(np.isnan(X[rows]), draws, X[rows])
    return filled


def _drawn_states(gamma: Floats, rng: np.random.Generator) -> Integers:
    return (np.cumsum(gamma[:, :-1], axis=1) <= rng.random((len(gamma), 1))).sum(axis=1)


def _gaps(density: Density, X: Floats) -> Iterator[tuple[Integers, Floats, Conditional]]:
    """Rows that lack equally many cells, their responsibilities, and the gaps given each z."""
    for rows, gamma in _incomplete(density, X):
        for given in conditionals(take(density.estimate.parts[0], 0), X[rows].T):
            yield rows[given.rows], gamma[given.rows], given


def _incomplete(density: Density, X: Floats) -> Iterator[tuple[Integers, Floats]]:
    """Some of the rows that have gaps at a time, with their responsibilities."""
    incomplete = np.flatnonzero(np.isnan(X).any(axis=1))
    for some in slices(len(incomplete), _MOST_ENTRIES // (density.model.K * X.shape[1])):
        rows = incomplete[some]
        yield rows, density.scores(Block(X[rows]), "responsibilities").responsibilities
