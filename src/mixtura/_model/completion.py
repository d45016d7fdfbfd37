"""The missing cells of a typed mixture's rows, given their observed ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import slices, take
from mixtura._model.density import Density
from mixtura._model.marginals import Marginal
from mixtura._model.mixture import Mixture, density_of
from mixtura._model.variables import Variable, logged_columns
from mixtura._parts import gaps
from mixtura._parts.lognormal import with_logarithms
from mixtura._parts.normal import Normal
from mixtura._rows import Block

_MOST_ENTRIES = 1 << 20


def latent(variables: Sequence[Variable], X: Floats) -> Floats:
    """The correlated columns, in logarithms where they are lognormal."""
    joint = [variable.is_joint for variable in variables]
    return with_logarithms(Block(X), logged_columns(variables)).X[:, joint]


def conditioned(joint: Mixture, degrees: float | None, y: Floats) -> tuple[Mixture, float | None]:
    """The components over the gaps of y. Given p cells at a distance Δ, a t has ν + p degrees of
    freedom, and its scale grows by (ν + Δ²) / (ν + p)."""
    if not len(known := np.flatnonzero(~np.isnan(y))):
        return joint, degrees
    rest = joint.condition(dict(zip(known.tolist(), y[known], strict=True)))
    if degrees is None:
        return rest, None
    normal = take(density_of(joint.marginal(known)).estimate.parts[0], 0)
    growth = (degrees + normal.distances(y[known, None])) / (degrees + len(known))
    covariances = rest.covariances * growth[..., None]
    return Mixture(rest.weights, rest.means, covariances), degrees + len(known)


def expected(density: Density, marginals: Sequence[Marginal], X: Floats) -> Floats:
    variables = [marginal.variable for marginal in marginals]
    means = [marginal.moments()[0] for marginal in marginals]
    filled, joint = (
        X.copy(),
        np.flatnonzero([v.is_joint for v in variables]),
    )
    logged = np.isin(joint, logged_columns(variables))
    # The exponential of a t has no mean, so there each component gives its median.
    spread = 0 if any("degrees" in marginal.parameters for marginal in marginals) else 0.5
    for rows, gamma in _incomplete(density, filled):
        for given in _conditionals(density, variables, filled[rows]):
            own, variances = logged[given.columns], given.covariances.diagonal(0, -2, -1)
            values = np.where(own, np.exp(own * (given.means + spread * variances)), given.means)
            cells = rows[given.rows, None], joint[given.columns]
            filled[cells] = np.einsum("rk,krm->rm", gamma[given.rows], values)
        for j in np.flatnonzero(np.isnan(filled[rows]).any(axis=0)).tolist():
            missing = np.isnan(filled[rows, j])
            filled[rows[missing], j] = _typical(marginals[j], means[j], gamma[missing])
    return filled


def _typical(marginal: Marginal, means: Floats, gamma: Floats) -> Floats:
    kind = marginal.variable.type
    if not marginal.variable.levels:
        return np.rint(gamma @ means) if kind == "count" else gamma @ means
    shares = gamma @ marginal["probabilities"]
    best = (shares.cumsum(axis=1) >= 0.5 if kind == "ordinal" else shares).argmax(axis=1)
    return marginal.variable.values[best]


def drawn(
    density: Density, variables: Sequence[Variable], X: Floats, rng: np.random.Generator
) -> Floats:
    """First z, then x."""
    filled, joint = (
        X.copy(),
        np.flatnonzero([v.is_joint for v in variables]),
    )
    logged = np.isin(joint, logged_columns(variables))
    for rows, gamma in _incomplete(density, filled):
        z = (np.cumsum(gamma[:, :-1], axis=1) <= rng.random((len(rows), 1))).sum(axis=1)
        known = filled[rows]
        filled[rows] = np.where(np.isnan(known), density.draw(z, None, rng), known)
        scales = _scales(density, variables, known, z, rng)
        for among, columns, means, covariances, _ in _conditionals(density, variables, known):
            own, normal = (z[among], np.arange(len(among))), rng.standard_normal(columns.shape)
            residuals = np.vecdot(np.linalg.cholesky(covariances[own]), normal[:, None])
            y = means[own] + scales[among, None] * residuals
            x = np.where(logged[columns], np.exp(y.clip(-700, 700)), y)
            filled[rows[among, None], joint[columns]] = x
    return filled


def _scales(
    density: Density,
    variables: Sequence[Variable],
    X: Floats,
    z: Integers,
    rng: np.random.Generator,
) -> Floats:
    """1 / √u, with Student's u drawn given each row's observed cells; or 1."""
    if (degrees := getattr(density.estimate.parts[0], "degrees", None)) is None:
        return np.ones(len(X))
    normal, Y = _normal(density), latent(variables, X).T
    distances = normal.distances(gaps.completion(normal, Y)[0])[z, np.arange(len(X))]
    nu, n_observed = degrees[0, 0], (~np.isnan(Y)).sum(axis=0)
    return np.sqrt((nu + distances) / rng.chisquare(nu + n_observed))


def _normal(density: Density) -> Normal:
    return Normal(*take(density.estimate.parts[0], 0)[:2])


def _conditionals(
    density: Density, variables: Sequence[Variable], X: Floats
) -> Iterator[gaps.Conditional]:
    if any(variable.is_joint for variable in variables):
        yield from gaps.conditionals(_normal(density), latent(variables, X).T)


def _incomplete(density: Density, X: Floats) -> Iterator[tuple[Integers, Floats]]:
    """Some rows that have gaps, and their responsibilities."""
    rows = np.flatnonzero(np.isnan(X).any(axis=1))
    for some in (
        slices(len(rows), _MOST_ENTRIES // (density.model.K * X.shape[1])) if len(rows) else ()
    ):
        yield rows[some], density.scores(Block(X[rows[some]]), "responsibilities").responsibilities
