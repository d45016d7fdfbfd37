"""A row's missing cells, given its observed ones."""

from collections.abc import Iterator

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import slices
from mixtura._model.density import Density
from mixtura._model.emissions import Emissions
from mixtura._model.noise import Noise
from mixtura._parts.logarithm import antilogarithms
from mixtura._parts.nodes import drawn_places
from mixtura._rows import Block
from mixtura._types.variable import Parameters

_MOST_ENTRIES = 1 << 20


def expected(emissions: Emissions, density: Density, noise: Noise | None, X: Floats) -> Floats:
    """Return a copy of X with each gap at its conditional mean, or its type's stand-in for that."""
    filled, K, joint = X.astype(np.float64), density.model.K, emissions.joint_columns
    centres = np.array([own.mean for own in density.uniforms(noise)] or [0.0] * X.shape[1])
    for rows, gamma in _incomplete(density, X, K * X.shape[1]):
        known, found = filled[rows], np.empty((len(rows), X.shape[1]))
        found[:, joint] = gamma[:, K:].sum(axis=1, keepdims=True) * centres[joint]
        for own, columns, means in _conditional_means(emissions, known):
            found[own, columns] += np.einsum("rk,krm->rm", gamma[own[:, 0], :K], means)
        for j, parameters in {**emissions.independent, **_linked(emissions, known)}.items():
            found[:, j] = emissions.variables[j].imputed(parameters, gamma[:, :K], centres[j])
        filled[rows] = np.where(np.isnan(known), found, known)
    return filled


def drawn(
    emissions: Emissions, density: Density, noise: Noise | None, X: Floats, rng: np.random.Generator
) -> Floats:
    """Return a copy of X with each row's gaps drawn: first z, then x."""
    filled, joint, K = X.astype(np.float64), emissions.joint_columns, density.model.K
    entries = K * X.shape[1] if emissions.links else max(K, X.shape[1])
    for rows, gamma in _incomplete(density, X, entries):
        z = drawn_places(gamma, rng)
        known, found = filled[rows], density.draw(z, noise, rng)
        for k in np.unique(z[z < K]).tolist() if emissions.correlated else ():
            found[np.ix_(z == k, joint)] = _conditional_draws(emissions, k, known[z == k], rng)
        inside = np.flatnonzero(z < K)
        for columns in emissions.links:  # One cell after another, each given those before it.
            for j in columns:
                own = inside[np.isnan(known[inside, j])]
                theta = dict(emissions.linked(columns, known[own]))[j]["probabilities"]
                places = drawn_places(theta[np.arange(len(own)), z[own]], rng)
                known[own, j] = emissions.variables[j].values[places]
        filled[rows] = np.where(np.isnan(known), found, known)
    return filled


def _conditional_means(
    emissions: Emissions, X: Floats
) -> Iterator[tuple[Integers, Integers, Floats]]:
    """Yield the rows and columns of correlated gaps, and each component's means for them."""
    if not (joint := emissions.correlated):
        return
    Y = emissions.in_logarithms(X)[:, emissions.joint_columns]
    for rows, places, means, variances in joint.gaps_of(Y):
        columns = emissions.joint_columns[places]
        for j, logarithm in emissions.logged.items():
            # The exponential of a t has no mean, so there each component gives its median.
            amounts = logarithm.moments(means, 0.0 if joint.nu else variances)[0]
            means = np.where(columns == j, amounts, means)
        yield rows, columns, means


def _conditional_draws(emissions: Emissions, k: int, X: Floats, rng: np.random.Generator) -> Floats:
    assert emissions.correlated
    columns, Y = emissions.joint_columns, emissions.in_logarithms(X)
    Y[:, columns] = emissions.correlated.drawn(k, Y[:, columns], rng)
    return antilogarithms(Y, emissions.logged)[:, columns]


def _linked(emissions: Emissions, X: Floats) -> dict[int, Parameters]:
    return {j: own for columns in emissions.links for j, own in emissions.linked(columns, X)}


def _incomplete(density: Density, X: Floats, entries: int) -> Iterator[tuple[Integers, Floats]]:
    """Yield rows that have gaps and their responsibilities, as many as there is room for."""
    rows = np.flatnonzero(np.isnan(X).any(axis=1))
    for some in slices(len(rows), _MOST_ENTRIES // entries) if len(rows) else ():
        yield rows[some], density.scores(Block(X[rows[some]]), "responsibilities").responsibilities
