"""A brief search on a sample, which shows what a choice of types and tails is worth."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import best_of_each, take
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._engine import passes
from mixtura._engine.arrays import statistics_of
from mixtura._fit.plan import plan_of
from mixtura._fit.problem import Problem
from mixtura._fit.scores import scores_on_sample
from mixtura._fit.specification import Specification
from mixtura._model.density import Density
from mixtura._model.variables import logged_columns
from mixtura._parts.gaps import completion
from mixtura._parts.lognormal import log_jacobian, with_logarithms
from mixtura._parts.normal import Normal
from mixtura._search import policy
from mixtura._search.pool import Offers
from mixtura._search.proposals import k_means, to_other_families, to_other_sizes
from mixtura._search.rounds import challenged
from mixtura._search.starts import with_noise

# Enough rows to show skew or tails that would buy a component, for few components and for many.
_ROWS, _ROWS_PER_COMPONENT = 2_500, 100
_MOST_SIZES, _SIZES_AT_ONCE, _N_STARTS, _N_EXCHANGES = 9, 3, 2, 2
# Up to so many correlated columns, each component may have its own covariance. Beyond the second
# number not even one is fitted, and correlation could then not be told from heavy tails.
_MOST_COLUMNS_OF_OWN, _MOST_COLUMNS_OF_SHARED = policy.MOST_COLUMNS_OF_ONE_BATCH, 64


class Pilot(NamedTuple):
    score: float  # The criterion of its best model, in the data's own units.
    gamma: Floats | None  # (K, n), unless nothing could be fitted.
    may_have_tails: bool


def pilot_sample_size(specification: Specification) -> int:
    return max(_ROWS, _ROWS_PER_COMPONENT * max(specification.sizes))


def tries_tails(specification: Specification, n_joint: int) -> str | None:
    """Why Student's tails are not tried, if they are not."""
    if not n_joint:
        return "no column is Gaussian or lognormal"
    if n_joint > _MOST_COLUMNS_OF_SHARED:
        return f"Student's are not tried on more than {_MOST_COLUMNS_OF_SHARED} columns"
    return None


def pilot(
    data: Dataset, sample: Sample, typed: Specification, seed: int, gamma: Floats | None
) -> Pilot:
    """The groups of an earlier pilot, `gamma`, are one more start."""
    logged, specification = logged_columns(typed.variables or ()), _brief(typed, data.n_columns)
    rows = replace(with_logarithms(sample.rows, logged), reused=True)
    sample = sample.with_rows(rows, specification.parts)
    try:
        groups = plan_of(specification, data).groups
    except ValueError:  # The fit itself will say why.
        groups = ()
    best, untried, kurtotic = Pilot(math.inf, None, False), specification.sizes, False
    K = untried[0] if gamma is None else len(gamma)
    while sizes := _next_sizes(specification.sizes, untried, K):
        for cells in (tuple(c for c in own if c.n_components in sizes) for own in groups):
            if cells:
                found = _searched(Problem([data], specification, cells, sample), seed, gamma)
                kurtotic |= found.may_have_tails
                best = found if found.score < best.score else best
        untried = tuple(size for size in untried if size not in sizes)
        K = K if best.gamma is None else len(best.gamma)
    jacobian = float(np.vdot(log_jacobian(rows.X, logged), sample.weights))
    return Pilot(best.score - 2 * jacobian, best.gamma, kurtotic)


def _next_sizes(sizes: Sequence[int], untried: Sequence[int], K: int) -> Sequence[int]:
    """Some near the best so far, until both its neighbours have lost to it.

    Models that are far too large would take most of the time.
    """
    distances = {size: abs(sizes.index(size) - sizes.index(K)) for size in untried}
    nearest = sorted(untried, key=distances.__getitem__)[:_SIZES_AT_ONCE]
    return nearest if nearest and distances[nearest[0]] <= 1 else ()


def _brief(typed: Specification, n_columns: int) -> Specification:
    specification = typed.in_logarithms()
    d, sizes = len(specification.gaussian_columns(n_columns)), specification.sizes
    if len(sizes) > _MOST_SIZES:
        places = np.geomspace(1, len(sizes), _MOST_SIZES + 3).round().astype(int) - 1
        sizes = tuple(sizes[place] for place in np.unique(places))
    names = specification.covariance_types
    if d > 1 and (names is None or len(names) > 3):
        names = ("VVI", "EEE", "VVV")[
            : 1 + (d <= _MOST_COLUMNS_OF_SHARED) + (d <= _MOST_COLUMNS_OF_OWN)
        ]
    return replace(
        specification, sizes=sizes, covariance_types=names, criterion=typed.criterion or "bic"
    )


def _searched(problem: Problem, seed: int, gamma: Floats | None) -> Pilot:
    model, sample = problem.model, problem.sample
    pool = challenged(problem.pool(seed), [k_means(_N_STARTS)])
    if gamma is not None and len(cells := np.flatnonzero(model.sizes == len(gamma))):
        weighted = np.zeros((len(cells), model.K, len(sample.rows)))
        weighted[:, : len(gamma)] = gamma * sample.weights
        offered = statistics_of(sample.rows, replace(model.take(cells), noise=None), weighted)
        pool = pool.offered(Offers.of(cells, with_noise(offered, model)))
    pool = challenged(pool, [to_other_families, to_other_sizes], n_rounds=_N_EXCHANGES)
    scores = scores_on_sample(problem, pool)
    if not scores[b := int(scores.argmin())] < math.inf:
        return Pilot(math.inf, None, False)

    def fit_of(b: int) -> tuple[Density, Floats]:
        own, step = problem.alone(model, pool.best.step, b)
        found = passes.scores(sample.rows, own, step.estimate, ["responsibilities"])
        return Density(own, step.estimate), found.responsibilities[0, : own.K]

    # Components may stand in for a heavy tail, which then shows in a smaller model.
    leaders = best_of_each(model.sizes, -scores)
    smaller = leaders[(model.sizes[leaders] <= model.sizes[b]) & (scores[leaders] < math.inf)]
    return Pilot(scores[b], fit_of(b)[1], any(_is_kurtotic(sample, *fit_of(c)) for c in smaller))


def _is_kurtotic(sample: Sample, density: Density, gamma: Floats) -> bool:
    """Whether Δ⁴ exceeds its mean of d (d + 2) significantly (Mardia 1970)."""
    if not hasattr(joint := take(density.estimate.parts[0], 0), "covariances"):
        return False
    normal, X = Normal(*joint[:2]), sample.rows.X[0][:, density.model.parts[0].columns].T
    d, weights = (~np.isnan(X)).sum(axis=0), sample.weights[0] / sample.unit[0]
    distances = np.minimum(normal.distances(completion(normal, X)[0]), 1e100)
    excess = weights @ ((gamma * distances**2).sum(axis=0) - d * (d + 2))
    return bool(excess > policy.SIGNIFICANT * math.sqrt(weights @ (8 * d * (d + 2))))
