"""Whether the rows of each group have the shape that the model gives them.

A criterion only says which model fits least badly. Where the shape is wrong, it pays for more
components to trace it. Each fault must be both large and beyond chance, so a large table is not
faulted for a trifle.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._model.posterior import cluster_responsibilities
from mixtura._plots.features import Feature
from mixtura._plots.scene import Scene
from mixtura._rows import Block

_SKEWNESS, _KURTOSIS = 1.25, 2.0  # The second is the excess over a Gaussian's.
_STANDARD_ERRORS = 4.0, 8.0  # For each. The second has a long tail of its own.
_LOPSIDED = 0.05  # The share below the mean is this far from a half. Stray rows alone leave it.
_CDF_GAP = 0.1  # Between a typed column's distribution function and its rows', beyond chance.
_AFFECTED = 0.2  # The share of the rows that must lie in groups with the fault.
_GAIN_BY_LOGARITHMS = 0.75  # Not 1, since a component on a lone far row gains without limit.
_PILE = 0.2  # The share of a column at its lowest or highest value.
_FEW_VALUES = 5
_FEWEST_ROWS = 20
_MOST_ROWS, _MOST_CELLS, _MOST_GROUPS = 20_000, 1 << 20, 20
_MOST_COLUMNS_IN_LOGARITHMS = 50


class Faults(NamedTuple):
    """The table's columns that have each. A column is listed under the first that it has."""

    few_values: Integers
    piled: Integers
    skewed: Integers
    heavy_tailed: Integers
    unlike_type: Integers

    def __bool__(self) -> bool:
        return any(map(len, self))


def faults_of(scene: Scene, clusters: Integers | None, n_parameters: int) -> Faults:
    """Find the columns' faults. `clusters` are also checked whole, since their parts may fit."""
    scene = scene.head(min(_MOST_ROWS, _MOST_CELLS // scene.mixture.n_columns))
    rows, d = scene.table_rows, scene.model.n_columns
    found = np.zeros((len(Faults._fields), d), bool)
    if len(rows) >= _FEWEST_ROWS and rows.errors is None:  # Measurement errors hide the shapes.
        X: Floats = rows.X.astype(np.float64)
        weights = rows.row_weights / rows.row_weights.mean()
        gamma = scene.responsibilities[:, scene.used] * weights[:, None]
        X, normal, found[4] = _by_type(scene, X, gamma)
        found[:2] = _coarseness(X, weights)
        found[2:4] = _moment_faults(X, gamma)
        if not scene.typed and len(scene.used) > 1:
            found[2] |= _better_in_logarithms(scene, X, weights, n_parameters)
            if clusters is not None:
                found[2] |= _moment_faults(X, cluster_responsibilities(gamma, clusters))[0]
        found[:4] &= normal
    first = found & (found.cumsum(axis=0) == 1)
    return Faults(*map(np.flatnonzero, first))


def _coarseness(X: Floats, weights: Floats) -> Flags:
    """(2, d): which columns have few values, and which pile up at an end. A constant does not."""
    observed, low, high = weights @ ~np.isnan(X), np.fmin.reduce(X), np.fmax.reduce(X)
    n_values = 1 + (np.diff(np.sort(X, axis=0), axis=0) > 0).sum(axis=0)
    at_an_end = np.maximum(weights @ np.equal(X, low), weights @ np.equal(X, high))
    telling = (n_values > 1) & (observed >= _FEWEST_ROWS)
    return telling & np.array([n_values <= _FEW_VALUES, at_an_end >= _PILE * observed])


@np.errstate(all="ignore")
def _moment_faults(X: Floats, gamma: Floats) -> Flags:
    """(2, d): which columns are skewed within groups, and which have heavy tails."""
    affected = np.zeros((2, X.shape[1]))
    for x, w in _groups(X, gamma):
        N = w @ ~np.isnan(x)
        r = np.nan_to_num(x - w @ np.nan_to_num(x) / N)
        r /= np.sqrt(w @ (r * r) / N)
        squares = r * r
        figures = np.array([abs(w @ (squares * r) / N), w @ (squares * squares) / N - 3])
        figures[0] *= abs(w @ np.sign(r) / N) / 2 > _LOPSIDED
        chance = np.sqrt(np.outer([6, 24], 1 / N)) * np.c_[[*_STANDARD_ERRORS]]
        varies = np.fmin.reduce(x) < np.fmax.reduce(x)
        affected += w.sum() * (figures > np.maximum(chance, [[_SKEWNESS], [_KURTOSIS]])) * varies
    return affected >= _AFFECTED * gamma.sum()


def _groups(X: Floats, gamma: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The rows of each large group, with their weights in it."""
    for k in _largest(gamma):
        own = gamma[:, k] > 1e-6
        yield X[own], gamma[own, k]


def _largest(gamma: Floats) -> Sequence[int]:
    sizes = gamma.sum(axis=0)
    return [k for k in np.argsort(-sizes)[:_MOST_GROUPS].tolist() if sizes[k] >= _FEWEST_ROWS]


@np.errstate(all="ignore")
def _better_in_logarithms(scene: Scene, X: Floats, weights: Floats, n_parameters: int) -> Flags:
    """The columns whose logarithms do for one Gaussian most of what the mixture does, by BIC."""
    complete, d = ~np.isnan(X).any(axis=1), X.shape[1]
    X, w, none = X[complete], weights[complete] / weights[complete].sum(), np.zeros(d, bool)
    if d > _MOST_COLUMNS_IN_LOGARITHMS or len(X) < max(_FEWEST_ROWS, 3 * d):
        return none

    def covariance(Y: Floats) -> Floats:
        return np.atleast_2d(np.cov(Y.T, aweights=w, bias=True))

    logs = np.log(X)
    gains = np.log(covariance(X).diagonal() / covariance(logs).diagonal()) / 2 - w @ logs
    if not (logged := gains > max(0.05, 5 / len(X))).any():
        return none

    def one_gaussian(Y: Floats) -> float:
        """Its mean log-likelihood."""
        sign, log_determinant = np.linalg.slogdet(covariance(Y))
        return -(d * math.log(2 * math.pi * math.e) + log_determinant) / 2 if sign > 0 else math.nan

    plain = one_gaussian(X)
    by_logs = one_gaussian(np.where(logged, logs, X)) - (w @ logs[:, logged]).sum() - plain
    charge = (n_parameters - d * (d + 3) / 2) * math.log(scene.n_rows) / (2 * scene.n_rows)
    by_mixture = w @ scene.density.scores(Block(X), "log_density").log_density - charge - plain
    return logged if by_logs > _GAIN_BY_LOGARITHMS * max(by_mixture, 0) else none


def _by_type(scene: Scene, X: Floats, gamma: Floats) -> tuple[Floats, Flags, Flags]:
    """Return X with logarithms where they are modelled, the columns that should then be Gaussian,
    and those of the others that do not follow their distribution (Kolmogorov's distance)."""
    X, (normal, unlike) = X.copy(), np.zeros((2, X.shape[1]), bool)
    for j, feature in {feature.column: feature for feature in scene.features}.items():
        own = ~np.isnan(X[:, j])
        if feature.is_normal:
            X[:, j], normal[j] = feature.axis.drawn(X[:, j]), True
        elif not feature.variable.levels and own.any():  # Levels may have any shares.
            x, sizes = X[own, j], gamma[own].sum(axis=0) + 1e-9
            y = feature.axis.drawn(x)
            grid, expected = _expected_shares(feature, y)
            found = (y <= grid[:, None]) @ gamma[own] / sizes
            gaps = np.abs(found - expected[:, scene.used]).max(axis=0, initial=0)
            unlike[j] = sizes @ (gaps > _CDF_GAP + 1 / np.sqrt(sizes)) >= _AFFECTED * sizes.sum()
    return X, normal, unlike


def _expected_shares(feature: Feature, y: Floats) -> tuple[Floats, Floats]:
    """Return places on the axis, and the model's share of each state's rows up to them.

    The places lie half a step above recorded values, so that rounding is no fault.
    """
    values = np.unique(y)
    places = np.searchsorted(values, np.quantile(y, np.linspace(0.02, 0.98, 33), method="lower"))
    places = np.unique(places[places < len(values) - 1])
    grid = values[places] + np.diff(values).min(initial=np.inf) / 2
    return grid, feature.axis.mass_below(grid, feature.cdf)
