"""A brief search on a sample, which shows what a choice of types and tails is worth."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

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
from mixtura._parts.logarithm import log_jacobian
from mixtura._parts.lognormal import with_logarithms
from mixtura._parts.normal import Normal
from mixtura._search import policy
from mixtura._search.criteria import Cell
from mixtura._search.pool import Offers, Pool
from mixtura._search.proposals import k_means, to_other_families, to_other_sizes
from mixtura._search.rounds import Round, challenged
from mixtura._search.starts import with_noise

# Enough rows to show skew or tails that would buy a component, for few components and for many.
_ROWS, _ROWS_PER_COMPONENT = 2_000, 100
# Beyond a few components, each size that is tried is so many times the last.
_GROWTH, _SIZES_AT_ONCE = 1.24, 3
# Types differ by 10 or more, so a run ends this close to its optimum, or after so many iterations.
_TOLERANCE, _MOST_ITERATIONS = 0.5, 15
_DEAR_WORK = 1e6  # From this work in one candidate's pass, only the best family goes on.
# Up to so many correlated columns, each component may have its own covariance. Beyond the second
# number not even one is fitted, and correlation could then not be told from heavy tails.
_MOST_COLUMNS_OF_OWN, _MOST_COLUMNS_OF_SHARED = policy.MOST_COLUMNS_OF_ONE_BATCH, 64
NO_JOINT_COLUMN = "no column is Gaussian, lognormal or skewed"


@dataclass(frozen=True, eq=False)
class Fitted:
    """The best model of one size."""

    score: float  # Its criterion, in the data's own units.
    cell: Cell
    density: Density
    sample: Sample

    @cached_property
    def gamma(self) -> Floats:
        """(K, n)"""
        found = passes.scores(self.sample.rows, *self.density, ["responsibilities"])
        return found.responsibilities[0, : self.cell.n_components]

    @property
    def is_clear(self) -> bool:
        """Whether hardly any row's component is in doubt."""
        certainty = np.average(self.gamma.max(axis=0), weights=self.sample.weights[0])
        return bool(certainty > policy.CLEAR_PARTITION)

    @property
    def n_parameters_of_a_component(self) -> int:
        model = self.density.model
        return int((replace(model, sizes=model.sizes + 1).n_parameters() - model.n_parameters())[0])

    @property
    def degrees(self) -> float:
        """Student's degrees of freedom."""
        return float(self.density.estimate.parts[0].degrees.max())

    @property
    def is_kurtotic(self) -> bool:
        """Whether Δ⁴ exceeds its mean of d (d + 2) significantly (Mardia 1970)."""
        (model, estimate), sample = self.density, self.sample
        if not hasattr(joint := take(estimate.parts[0], 0), "covariances"):
            return False
        normal, X = Normal(*joint[:2]), sample.rows.X[0][:, model.parts[0].columns].T
        d, weights = (~np.isnan(X)).sum(axis=0), sample.weights[0] / sample.unit[0]
        distances = np.minimum(normal.distances(completion(normal, X)[0]), 1e100)
        excess = weights @ ((self.gamma * distances**2).sum(axis=0) - d * (d + 2))
        return bool(excess > policy.SIGNIFICANT * math.sqrt(weights @ (8 * d * (d + 2))))


@dataclass(frozen=True, eq=False)
class Pilot:
    fits: Mapping[int, Fitted] = field(default_factory=dict)  # By size.

    @property
    def best(self) -> Fitted | None:
        return min(self.fits.values(), key=lambda own: own.score, default=None)

    @property
    def score(self) -> float:
        return self.best.score if self.best else math.inf

    @property
    def smaller(self) -> list[Fitted]:
        """The fits with fewer components than the best one, from the largest down."""
        most = self.best.cell.n_components if self.best else 0
        return [self.fits[K] for K in sorted(self.fits, reverse=True) if most > K]

    def with_fits(self, found: Sequence[Fitted]) -> "Pilot":
        worst_first = sorted([*self.fits.values(), *found], key=lambda own: -own.score)
        return Pilot({own.cell.n_components: own for own in worst_first})


def pilot_sample_size(specification: Specification) -> int:
    return max(_ROWS, _ROWS_PER_COMPONENT * max(specification.sizes))


def tries_tails(n_joint: int) -> str | None:
    """Return why Student's tails are not tried, if they are not."""
    if n_joint > _MOST_COLUMNS_OF_SHARED:
        return f"Student's are not tried on more than {_MOST_COLUMNS_OF_SHARED} columns"
    return None if n_joint else NO_JOINT_COLUMN


def pilot(
    data: Dataset, sample: Sample, typed: Specification, seed: int, known: Pilot, afresh: bool
) -> Pilot:
    """Climb through the sizes, from the best one of a `known` pilot and from its groups.

    Groups that other types have found may be a poor start, so `afresh` adds others.
    """
    logged, specification = logged_columns(typed.variables or ()), _brief(typed, data.n_columns)
    rows = replace(with_logarithms(sample.rows, logged), reused=True)
    sample = sample.with_rows(rows, specification.parts)
    offset = -2 * float(np.vdot(log_jacobian(rows.X, logged), sample.weights))
    try:
        groups = plan_of(specification, data).groups
    except ValueError:  # The fit itself will say why.
        groups = ()
    work = len(rows) * specification.works(data.n_columns)[1] / max(specification.sizes)
    found, untried, families = Pilot(), specification.sizes, {c[1] for own in groups for c in own}
    while sizes := _next_sizes(specification.sizes, untried, best := found.best or known.best):
        is_dear = work * max(sizes) > _DEAR_WORK and (found.best or not afresh)
        kept = {best.cell[1]} if best and is_dear and best.cell[1] in families else families
        for group in groups:
            if cells := [cell for cell in group if cell[0] in sizes and cell[1] in kept]:
                problem = Problem([data], specification, cells, sample)
                found = found.with_fits(_searched(problem, seed, known, afresh, offset))
        untried = tuple(size for size in untried if size not in sizes)
    return found


def _next_sizes(sizes: Sequence[int], untried: Sequence[int], best: Fitted | None) -> Sequence[int]:
    """Return some near the best so far, until both its neighbours have lost to it."""
    place = int(np.abs(np.subtract(sizes, best.cell.n_components)).argmin()) if best else 0
    distances = {size: abs(sizes.index(size) - place) for size in untried}
    nearest = sorted(untried, key=distances.__getitem__)[:_SIZES_AT_ONCE]
    if not nearest or distances[nearest[0]] > 1:
        return ()
    return [size for size in nearest if distances[size] <= 2 - (0 < place == len(sizes) - 1)]


def _brief(typed: Specification, n_columns: int) -> Specification:
    specification = typed.in_logarithms()
    d, (least, *larger) = len(specification.gaussian_columns(n_columns)), sorted(typed.sizes)
    sizes = [least]
    for K in larger:
        sizes += [K] * (_GROWTH * sizes[-1] <= K or larger[-1] == K)
    names = specification.covariance_types
    if d > 1 and (names is None or len(names) > 3):
        n_families = 1 + (d <= _MOST_COLUMNS_OF_SHARED) + (d <= _MOST_COLUMNS_OF_OWN)
        names = ("VVI", "EEE", "VVV")[:n_families]
    criterion = typed.criterion or "bic"
    return replace(specification, sizes=tuple(sizes), covariance_types=names, criterion=criterion)


def _searched(
    problem: Problem, seed: int, known: Pilot, afresh: bool, offset: float
) -> list[Fitted]:
    """Return the best fit of each size, after one round of starts and one of exchanges."""
    model, pool = problem.model, problem.pool(seed)
    pool = replace(pool, tolerance=np.maximum(pool.tolerance, _TOLERANCE * problem.sample.unit))
    is_new = afresh or not set(model.sizes.tolist()) <= known.fits.keys()
    brief: Callable[..., Pool] = partial(challenged, max_iter=_MOST_ITERATIONS)
    pool = brief(pool, [partial(_known_groups, known), k_means(2 * is_new)])
    if is_new:
        leaders = np.sort(best_of_each(model.sizes, -scores_on_sample(problem, pool)))
        pool = brief(pool, [to_other_families, to_other_sizes], leaders)
    scores = scores_on_sample(problem, pool)

    def fitted(b: int) -> Fitted:
        own, step = problem.alone(model, pool.best.step, b)
        density = Density(own, step.estimate)
        return Fitted(scores[b] + offset, problem.cells[b], density, problem.sample)

    return [fitted(b) for b in best_of_each(model.sizes, -scores) if scores[b] < math.inf]


def _known_groups(known: Pilot, pool: Pool, now: Round, rng: object) -> Iterator[Offers]:
    """Offer each cell the known groups of its size."""
    model, sample = pool.models, pool.sample
    if len(cells := np.flatnonzero(np.isin(model.sizes, [*known.fits]))):
        weighted = np.zeros((len(cells), model.K, len(sample.rows)))
        for own, K in zip(weighted, model.sizes[cells].tolist(), strict=True):
            own[:K] = known.fits[K].gamma * sample.weights
        offered = statistics_of(sample.rows, replace(model.take(cells), noise=None), weighted)
        yield Offers.of(cells, with_noise(offered, model))
