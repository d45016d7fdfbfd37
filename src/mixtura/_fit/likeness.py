"""Learn what a mixture's draws lack, to pass for its rows. The groups stay as they are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._covariance.families import NO_COVARIANCE
from mixtura._data.dataset import Dataset
from mixtura._fit.result import Result
from mixtura._fit.single import fit_model
from mixtura._fit.specification import Procedure, Specification
from mixtura._model.empirical import Empirical, Lattice
from mixtura._model.likeness import Copula, Likeness, cells_of, normal_scores, ranks
from mixtura._model.mixture import Mixture, filled, sample_rows, variables_of
from mixtura._model.variables import separate_parts
from mixtura._rows import Block
from mixtura._types.variable import type_named

_MOST_ROWS, _MOST_CELLS, _MOST_COLUMNS = 5_000, 1 << 18, 60
# With fewer people, their range says little of the bounds, and a copula would be mostly noise.
_PEOPLE_FOR_BOUNDS, _PEOPLE_FOR_A_COPULA = 100, 200
_PEOPLE_PER_CLASS, _FEWEST_OF_A_CLASS, _MOST_CLASSES, _ITERATIONS = 80, 10, 40, 30
_N_CELLS, _LARGE_HEAP = 16, 0.03  # A heap with this share has a cell of its own.
_VALLEY = 0.1  # Of the mean density.
_BEYOND = 0.05  # If more of a column's filled gaps lie beyond its bounds, those are too narrow.
_SIGNIFICANT = 4.0  # In standard errors.
_BREAKS_BY_CHANCE = 10  # An order counts if unrelated columns would break it in so many rows.


def with_likeness(data: Dataset, result: Result, seed: int) -> Result:
    """Return the result with its `likeness`, unless it describes something beneath the rows."""
    if data.has_errors or result.specification.window:
        return result
    rows = _rows(data.without(result.strays.places))
    return replace(result, likeness=_likeness(result.mixture, *rows, seed))


def _likeness(mixture: Mixture, seen: Floats, people: Floats, seed: int) -> Likeness:
    rng, are_levels = np.random.default_rng(seed), [bool(v.levels) for v in variables_of(mixture)]
    grids = [Lattice() if own else Lattice.of(x) for own, x in zip(are_levels, seen.T, strict=True)]
    if people.sum() < _PEOPLE_FOR_BOUNDS:
        return Likeness(tuple(grids))

    # The mixture fills the gaps, since the observed cells of a column may be a biased part of it.
    X, margins = filled(mixture, seen.astype(np.float64), rng), list[Empirical]()
    for j, gaps in enumerate(np.isnan(seen).T):
        if gaps.any() and not are_levels[j]:
            bounded = grids[j].within(Empirical.of(X[~gaps, j], people[~gaps], False))
            beyond = (X[gaps, j] < bounded.low) | (X[gaps, j] > bounded.high)
            X[gaps, j] = (grids[j] if beyond.mean() > _BEYOND else bounded).nearest(X[gaps, j])
        if margin := Empirical.of(X[:, j], people, are_levels[j]):
            margins.append(margin)
            grids[j] = grids[j] if are_levels[j] else grids[j].within(margin)
    if len(grids) > _MOST_COLUMNS:
        return Likeness(tuple(grids))
    numbers = [j for j, own in enumerate(are_levels) if not own]
    likeness = Likeness(tuple(grids), _orders(seen, numbers, rng))
    if people.sum() < _PEOPLE_FOR_A_COPULA or len(margins) < len(grids):
        return likeness

    drawn = likeness.recorded(sample_rows(mixture, len(X), rng)[0])
    U, V = (ranks(own, margins, grids, rng) for own in (X, drawn))
    edges = [*map(_edges, margins, are_levels)]
    if not _differ(X, U, drawn, V, margins, edges):
        return likeness
    gamma = _classes(np.array([*map(cells_of, U, edges)]), people, seed)
    return replace(likeness, copula=_copula(U, gamma, margins, edges))


def _rows(data: Dataset) -> tuple[Floats, Floats]:
    """Return rows of equal weight, and how much of a person each is. A heavy row is repeated."""
    rows = data.sample(size := max(min(_MOST_ROWS, _MOST_CELLS // data.n_columns), 500))
    total = rows.row_weights.cumsum()
    n = round(min(data.weight / data.unit, 1.5 * size if data.fits_in(size) else size))
    places = np.searchsorted(total, (np.arange(n) + 0.5) * total[-1] / n)
    return rows.X[places], np.ones(n) if data.weighting.are_counts else 1 / np.bincount(places)[
        places
    ]


def _orders(X: Floats, columns: list[int], rng: np.random.Generator) -> tuple[tuple[int, int], ...]:
    """Return the pairs of columns of which the first never exceeds the second."""
    X = X[:, columns]
    shuffled = rng.permutation(X)
    return tuple(
        (i, columns[j])
        for i, x in zip(columns, X.T[..., None], strict=True)
        for j in np.flatnonzero(
            ~(x > X).any(axis=0) & ((x > shuffled).sum(axis=0) >= _BREAKS_BY_CHANCE)
        )
        if columns[j] != i
    )


def _edges(margin: Empirical, are_levels: bool) -> Floats:
    """Cut the ranks into even cells, and at each level, large heap and valley."""
    (values, shares), even = margin, np.linspace(0, 1, _N_CELLS + 1)[:, None]
    lengths, masses = np.diff(values), np.diff(shares)
    is_cell = (lengths == 0) & ((masses > _LARGE_HEAP) | are_levels)
    low, high = shares[:-1][is_cell], shares[1:][is_cell]
    middles = shares[:-1] + masses / 2
    is_valley = (masses * np.ptp(values) < _VALLEY * lengths) & (lengths > _VALLEY * np.ptp(values))
    even = even[~((even > low - 0.02) & (even < high + 0.02)).any(axis=1), 0]
    return np.unique(np.concatenate([[0, 1], even, low, high, middles[is_valley]]).round(6))


def _differ(
    X: Floats,
    U: Floats,
    drawn: Floats,
    V: Floats,
    margins: Sequence[Empirical],
    edges: list[Floats],
) -> bool:
    """Whether rows and draws differ in a column's cells and heaps, or in a rank correlation."""
    for j, (margin, own) in enumerate(zip(margins, edges, strict=True)):
        heaps = margin.values[1:][np.diff(margin.values) == 0]
        a, b = (
            np.bincount(
                np.where(np.isin(x, heaps), len(own) + heaps.searchsorted(x), cells_of(u, own)),
                minlength=len(own) + len(heaps),
            )
            for x, u in ((X[:, j], U[j]), (drawn[:, j], V[j]))
        )
        terms = np.square(a - b)[a + b > 0] / (a + b)[a + b > 0]
        if terms.sum() > len(terms) + _SIGNIFICANT * np.sqrt(2 * len(terms)):
            return True
    first, second = (np.arctanh(0.999 * np.corrcoef(own)) for own in (U, V))
    return bool(np.max(np.abs(first - second)) > _SIGNIFICANT * np.sqrt(2 / len(X)))


def _classes(cells: Integers, people: Floats, seed: int) -> Floats:
    """Return the (K, n) responsibilities of latent classes of the (columns, n) cells."""
    if len(cells) == 1:
        return np.ones((1, len(people)))
    K, kind = int(min(people.sum() // _PEOPLE_PER_CLASS, _MOST_CLASSES)), type_named("categorical")
    variables = [kind(levels=tuple(np.unique(own).tolist())) for own in cells]
    asked = Specification((K,), (NO_COVARIANCE,), parts=separate_parts(variables))
    rows, procedure = (
        Block(cells.T.astype(float)),
        Procedure(seed, textbook=True, max_iter=_ITERATIONS),
    )
    (found,) = fit_model([Dataset.in_memory(rows)], asked, procedure)
    assert isinstance(found, Result)
    gamma = found.density.scores(rows, "responsibilities").responsibilities.T
    return gamma[gamma @ people >= _FEWEST_OF_A_CLASS]


def _copula(U: Floats, gamma: Floats, margins: Sequence[Empirical], edges: list[Floats]) -> Copula:
    """Return each class's shares of the cells, and its correlations of normal scores."""
    cells, d = [*map(cells_of, U, edges)], len(U)
    N, below = gamma.sum(axis=1), []
    for own, cell in zip(edges, cells, strict=True):
        counts = [np.bincount(cell + 1, weights, len(own)) for weights in gamma]
        below.append((np.cumsum(counts, axis=1) / N[:, None]).round(4))

    def factor(k: int) -> Floats:
        rows = np.flatnonzero(gamma[k] > 1e-3)
        Y = normal_scores(U[:, rows], edges, [own[k] for own in below])
        S = (Y * gamma[k, rows]) @ Y.T + np.eye(d)  # As if with one more row, of no correlation.
        return np.linalg.cholesky(S / np.sqrt(np.outer(S.diagonal(), S.diagonal())))[
            np.tril_indices(d)
        ]

    factors = np.array([*map(factor, range(len(N)))]).round(3)
    return Copula(N / N.sum(), tuple(margins), tuple(edges), tuple(below), factors)
