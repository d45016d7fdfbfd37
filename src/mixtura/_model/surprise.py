"""How surprising a row is under a mixture, on a scale that no unit, skew or gap changes."""

import itertools
from dataclasses import replace

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import slices
from mixtura._model.latent import Proportions
from mixtura._model.marginals import Marginal
from mixtura._model.mixture import Mixture, assembled, density_of, emissions_of, only, schema_of
from mixtura._model.support import impossible_cells
from mixtura._rows import Block
from mixtura._types.gaussian import GAUSSIAN

_ROWS_AT_ONCE = 1 << 16
_TINY = 1e-300
_DRAWS = 1_000  # The likeliest of so many rows stands for the mode of linked columns.
# A clump is a component below the first share, whose centre the heavier ones give this p-value at
# most. If clumps together exceed the last share, the table just has many small groups.
_CLUMP, _APART, _ALL_CLUMPS = 0.05, 1e-4, 0.1
# Its rows get p-values up to this part of its share. So a rate a third above the share flags them
# all, and at a lower rate they still leave some alarms for other outliers.
_DISCOUNT = 0.25


def surprise(mixture: Mixture, X: Floats, least_weight: float = 0.0, clumps: bool = True) -> Floats:
    """Return −log of the share of rows that the mixture expects to be less likely than x.

    Under component k, with m cells observed, 2 (log of its peak − log p(x)) is about χ²_m. So the
    share is about Σ_k π_k P(χ²_m ≥ 2 log peak_k − 2 log p(x)). Skewed columns count on the scale
    where they are Gaussian, so that an amount can be too small as well as too large.

    Noise and the components below `least_weight` take no part, since stray rows are what they hold.
    With `clumps`, the rows of a small component far from all others are surprising, however dense.
    """
    mixture, X, impossible = ordinary(mixture, X, least_weight)
    every = np.arange(mixture.n_components)
    apart = _clumps(mixture) if clumps else every[:0]
    found = _among(mixture, np.setdiff1d(every, apart), X)
    if len(apart):
        discount = _DISCOUNT * mixture.weights[apart].sum()
        found = np.minimum(found, _among(mixture, apart, X) - np.log(discount))
    return np.where(impossible.any(axis=1), np.finfo(float).max, np.nan_to_num(found))


def ordinary(mixture: Mixture, X: Floats, least_weight: float = 0) -> tuple[Mixture, Floats, Flags]:
    """Return the mixture without noise or strays, the rows, and which cells are impossible.

    Both hold the logarithms of the skewed columns, and the rows have gaps for those cells.
    """
    weights, emissions = mixture.weights, emissions_of(mixture)
    impossible = impossible_cells(X, emissions.variables)
    X = emissions.in_logarithms(np.where(impossible, np.nan, X))
    kept = np.flatnonzero((weights >= min(least_weight, weights.max())) & (weights > 0))
    if emissions.logged or mixture.noise or len(kept) < len(weights):
        plain = tuple(GAUSSIAN if own.is_joint else own for own in emissions.variables)
        emissions = replace(emissions.components(kept), variables=plain)
        latent = Proportions(weights[kept] / weights[kept].sum())
        mixture = assembled(schema_of(mixture), latent, emissions, None)
    return mixture, X, impossible


def deviances(mixture: Mixture, X: Floats) -> tuple[Floats, Floats]:
    """Return 2 (log peak_k − log π_k p(x | k)) and log peak_k over the observed cells, each (n, K).

    A count, or an amount outside the correlated columns, counts as its normal score would.
    """
    density, marginals = density_of(mixture), emissions_of(mixture).marginals
    scored = [j for j in emissions_of(mixture).independent if _has_scores(marginals[j])]
    rest = X.copy()
    rest[:, scored] = np.nan
    gaps = np.isnan(rest if np.isnan(X).any() else rest[:1])
    peaks = np.column_stack(
        [
            density.only(np.array([k])).scores(Block(np.where(gaps, np.nan, x)), "joint").joint
            for k, x in enumerate(_centres(mixture))
        ]
    )
    found = 2 * (peaks - density.scores(Block(rest), "joint").joint)
    return found + sum(_squared_scores(marginals[j], X[:, j]) for j in scored), peaks


def _among(mixture: Mixture, components: Integers, X: Floats) -> Floats:
    """Return the surprise under just these components."""
    from scipy.special import log_ndtr  # SciPy is slow to load.

    found, weights = np.zeros(len(X)), mixture.weights[components]
    for some in slices(len(X), _ROWS_AT_ONCE):
        D, peaks = (own[:, components] for own in deviances(mixture, X[some]))
        chi_squared = 2 * (peaks - np.logaddexp.reduce(peaks - D / 2, axis=1, keepdims=True))
        # The cube root of χ²_m / m is nearly normal (Wilson and Hilferty 1931), and far in the tail
        # the logarithm of that does not underflow.
        m = np.count_nonzero(~np.isnan(X[some]), axis=1)[:, None]
        variance = 2 / (9 * np.maximum(m, 1))
        z = (np.cbrt(chi_squared / np.maximum(m, 1)) - 1 + variance) / np.sqrt(variance)
        shares = log_ndtr(-z) + np.log(weights / weights.sum())
        found[some] = -np.logaddexp.reduce(shares, axis=1) * (m[:, 0] > 0)
    return found


def without_clumps(mixture: Mixture) -> Mixture:
    """Return an `ordinary` mixture without its clumps, which would explain their own rows."""
    return only(mixture, np.setdiff1d(range(mixture.n_components), _clumps(mixture)))


def _clumps(mixture: Mixture) -> Integers:
    is_light = mixture.weights < _CLUMP
    if not len(light := np.flatnonzero(is_light)) or is_light.all():
        return light[:0]
    centres, heavy = _centres(mixture)[light], np.flatnonzero(~is_light)
    steps, emissions = np.zeros_like(centres), emissions_of(mixture)
    if emissions.correlated:  # One long component may hold a clump at either end.
        variances = emissions.correlated.matrices.diagonal
        widest = (variances[light] / variances[mixture.weights.argmax()]).argmax(axis=1)
        S = emissions.correlated.components(light).matrices.dense[np.arange(len(light)), widest]
        steps[:, emissions.joint_columns] = S / np.sqrt(variances[light, widest, None])
    points = np.vstack([centres, centres - steps, centres + steps])
    middle, *ends = np.split(_among(mixture, heavy, points) > -np.log(_APART), 3)
    far = light[middle | np.all(ends, axis=0)]
    return far if mixture.weights[far].sum() <= _ALL_CLUMPS else far[:0]


def _centres(mixture: Mixture) -> Floats:
    """Return a typical row of each component: its means, and its likeliest levels."""
    emissions, K = emissions_of(mixture), mixture.n_components
    centres = np.empty((K, mixture.n_columns))
    if emissions.correlated:
        centres[:, emissions.joint_columns] = emissions.correlated.means
    for j, p in emissions.independent.items():
        if (variable := emissions.variables[j]).levels:
            centres[:, j] = variable.values[emissions.marginals[j]["probabilities"].argmax(axis=1)]
        else:
            centres[:, j] = variable.imputed(p, np.eye(K), 0.0)
    for columns, k in itertools.product(emissions.links, range(K)):  # They have one joint mode.
        alone = density_of(mixture).only(np.array([k]))
        drawn = alone.draw(np.zeros(_DRAWS, int), None, np.random.default_rng(0))
        drawn[:, np.setdiff1d(range(mixture.n_columns), columns)] = np.nan
        centres[k, columns] = drawn[alone.scores(Block(drawn), "joint").joint.argmax(), columns]
    return centres


def _has_scores(column: Marginal) -> bool:
    return column.variable.is_ordered and not column.variable.levels


def _squared_scores(column: Marginal, x: Floats) -> Floats:
    """Return the (n, K) squares of Φ⁻¹ of the nearer tail, with 0 for a gap.

    Each pile of equal values is like a level, and so are all the other values together.
    """
    from scipy.special import ndtri

    piles, gaps, x = np.array(column.variable.piles), np.isnan(x)[:, None], np.nan_to_num(x)
    masses = np.maximum(column.cdf(piles) - column.cdf(np.nextafter(piles, -np.inf)), _TINY)
    rest, on_pile = np.maximum(1 - masses.sum(axis=0), _TINY), x[:, None] == piles
    passed = (x[:, None] > piles) @ masses
    upto, below = ((column.cdf(own) - passed) / rest for own in (x, x - column.variable.grid))
    squares = np.square(ndtri(np.minimum(upto, 1 - below).clip(_TINY, 0.5))) - 2 * np.log(rest)
    squares = np.where(on_pile.any(axis=1)[:, None], on_pile @ (-2 * np.log(masses)), squares)
    return np.where(gaps, 0, squares + 2 * np.log(np.vstack([masses, rest]).max(axis=0)))
