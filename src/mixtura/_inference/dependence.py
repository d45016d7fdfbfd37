"""Whether columns are related within the components, where the model takes them as independent."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._data.sampling import distinct
from mixtura._inference.frames import frame_of
from mixtura._inference.information import Information
from mixtura._inference.replicates import drawn_like
from mixtura._inference.score_test import orthonormal, score_test
from mixtura._inference.study import Study
from mixtura._inference.wald import Test
from mixtura._model.density import Density
from mixtura._model.marginals import Marginal
from mixtura._model.mixture import emissions_of, schema_of
from mixtura._rows import Block

if TYPE_CHECKING:
    from polars import DataFrame

_MOST_COLUMNS = 200
# Rows to draw from the model. The most show a variance to about 2%; a large model gets fewer.
_FEWEST_DRAWN, MOST_DRAWN, _WORK = 5_000, 20_000, 5e8
_UNSEEN = 1e-6  # A score with this share of the largest variance is of a level that they lack.
# A category is tested apart from the rest if it is among the commonest, and has so many rows.
_MOST_CATEGORIES, _FEWEST_ROWS = 4, 20


def bivariate_residuals(
    model: Any,
    X: Any,
    *,
    sample_weight: Any = None,
    strata: Any = None,
    psu: Any = None,
    labels: Any = None,
    errors: Any = None,
) -> "DataFrame":
    """Test each pair of columns that the model takes as independent within its components.

    It is the score test of one association that all components share: between the ranks of ordered
    values, and between categories.

    Parameters
    ----------
    model : a fitted estimator, a `Mixture`, or the path of a model file.
    X, labels, errors : the rows that it was fitted to, as `fit` took them.
    sample_weight, strata, psu : the survey's design, as arrays or names. By default, the fit's.

    Returns
    -------
    A Polars table with the worst pair first: the columns `first` and `second`, the χ² `statistic`,
    its `p_value` and its `df`. The p-values are not adjusted for their number. They are empty for a
    pair that the rows cannot test.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import GaussianMixture, bivariate_residuals
    >>> X = load_iris().data
    >>> model = GaussianMixture(3, covariance_type="diag", random_state=0).fit(X)
    >>> worst = bivariate_residuals(model, X).row(0, named=True)
    >>> worst["p_value"] < 0.001
    True
    """
    roles = sample_weight, labels, errors, strata, psu
    result, rows, design = study = Study.of(model, "bivariate_residuals", X, *roles)
    if rows.errors is not None or result.specification.window:
        raise ValueError("bivariate_residuals takes no measurement errors, bins or limits.")
    if (d := rows.X.shape[1]) > _MOST_COLUMNS:
        raise ValueError(f"{d:,} columns have too many pairs; the limit is {_MOST_COLUMNS}.")
    cells = np.where(design.weights[:, None] > 0, rows.X, np.nan).astype(np.float64)
    pairs = np.argwhere(np.triu(~_are_related(result.density, cells), 1)).tolist()
    tests = [*_tests(study, pairs)] if pairs else []
    names = [column.name for column in schema_of(result.mixture)]
    order = sorted(range(len(pairs)), key=lambda place: _rank(tests[place]))
    table = [(*(names[j] for j in pairs[place]), *tests[place]) for place in order]
    places = {"first": 0, "second": 1, "statistic": 2, "p_value": 4, "df": 3}
    return frame_of({name: [row[j] for row in table] for name, j in places.items()})


def _tests(study: Study, pairs: Sequence[Sequence[int]]) -> Iterator[Test]:
    result, rows, design = study
    information, rng = Information.of(result, rows), np.random.default_rng(0)
    p, work = len(information.matrix) + 1, information.refitter.problem.model.work
    n = max(int(np.clip(_WORK / (p * work), _FEWEST_DRAWN, MOST_DRAWN)), 10 * p)
    like = distinct(rows[np.flatnonzero(design.weights)])  # So their order decides nothing.
    like = like[rng.choice(len(like), n, p=like.row_weights / like.row_weights.sum())]
    drawn = distinct(drawn_like(like.unweighted, result, rng))
    both = Block.joined([rows, drawn])
    weights = np.append(design.weights, np.zeros(len(drawn)))
    expected = np.append(np.zeros(len(rows)), drawn.row_weights * weights.sum() / (n - p))

    scores = information.scores_of(information.refitter.as_fitted(both))
    basis = orthonormal(scores, expected, least=_UNSEEN)
    gamma = result.density.scores(both.unweighted, "responsibilities").responsibilities
    gamma = np.nan_to_num(gamma[:, : result.density.model.K, None])
    cells = np.where(both.row_weights[:, None] > 0, both.X, np.nan).astype(np.float64)
    marginals = emissions_of(result.mixture).marginals
    each = [_deviations(*own, weights) for own in zip(marginals, cells.T, strict=True)]
    for i, j in pairs:
        products = ((gamma * each[i]).mT @ each[j]).reshape(len(both), -1)
        yield score_test(products, basis, expected, design)


def _rank(test: Test) -> tuple[float, float]:
    return (math.inf, 0) if math.isnan(test.p_value) else (test.p_value, -test.statistic)


def _deviations(marginal: Marginal, x: Floats, weights: Floats) -> Floats:
    """Return (n, K, any) functions of a column whose mean is 0 in each component. A gap has 0."""
    seen = ~np.isnan(x)
    values, places = np.unique(x[seen], return_inverse=True)
    below, up_to = marginal.cdf(np.nextafter(values, -np.inf)), marginal.cdf(values)
    ranks = (below + up_to - 1)[..., None] / 2
    if marginal.variable.is_ordered:
        found = ranks
    elif marginal.variable.levels:
        sizes = np.bincount(places, weights[seen])
        n_own = np.clip((sizes >= _FEWEST_ROWS).sum() - 1, 1, _MOST_CATEGORIES)
        own = np.argsort(-sizes, kind="stable")[:n_own]
        found = (np.arange(len(values))[:, None, None] == own) - (up_to - below)[own].T
    else:  # Values without an order or names lie on a circle.
        found = np.concatenate([np.cos(math.tau * ranks), np.sin(math.tau * ranks)], axis=2)
    deviations = np.zeros((len(x), *found.shape[1:]))
    deviations[seen] = found[places]
    return deviations


def _are_related(density: Density, X: Floats) -> Flags:
    """Return for each two columns whether the model relates them within a component.

    It does if changing both moves the log density by more than the sum of changing each.
    """
    values = [np.unique(x[~np.isnan(x)]) for x in X.T]
    low, high = np.array([own[[len(own) // 4, 3 * len(own) // 4]] for own in values]).T
    d = len(values)
    changed = np.array([*itertools.product(np.eye(d + 1, d, dtype=bool), repeat=2)]).any(axis=1)
    cells: Any = np.where(changed, high, low)
    joint = density.scores(Block(cells), "joint").joint
    joint = joint[:, density.used].reshape(d + 1, d + 1, -1)
    excess = joint[:d, :d] - joint[:d, d:] - joint[d:, :d] + joint[d, d]
    linked = (abs(excess) > 1e-10 * (1 + abs(joint[:d, :d]))).any(axis=2)
    linked |= np.eye(d, dtype=bool)
    for _ in range(d.bit_length()):  # So are those at the ends of a chain of links.
        linked = linked @ linked
    return linked
