"""The starts, the move and the rank of mixtures of factor analysers."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import take
from mixtura._covariance.low_rank import LowRank
from mixtura._data.sample import Sample
from mixtura._engine import passes
from mixtura._parts.analyser import Analyser
from mixtura._parts.factor import Cells, Factor
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block
from mixtura._search import starts, wide
from mixtura._search.neighbours import graph_coordinates, on_sphere
from mixtura._search.pool import Offers, Pool
from mixtura._search.rounds import Round
from mixtura._threads import parallel_map


def from_graph(pool: Pool, now: Round, rng: np.random.Generator) -> Iterator[Offers]:
    """Propose a partition of the graph of neighbours. The pool has one table."""
    cells = now.cells[pool.models.sizes[now.cells] > 1]
    graph = graph_coordinates(pool.sample.correlated, pool.models.K) if len(cells) else np.empty(0)
    for cell in cells[:, None]:
        model, effort = pool.models.take(cell), wide.GRAPH_EFFORT
        Z = on_sphere(graph[: model.sizes[0]])[None]
        statistics, _ = starts.from_k_means(
            pool.sample, Z, model, range(effort.n_starts), effort, rng
        )
        yield Offers.of(cell, statistics)


def regroup(pool: Pool, now: Round, rng: np.random.Generator) -> Iterator[Offers]:
    """Halve the components that gain most by it, and drop as many that lose least.

    An analyser can cover two clusters by spending a factor on their distance. That need not
    show in the principal components of the table, which guide the other moves.
    """
    is_open = (pool.scores > -np.inf) & (pool.models.sizes > 1)
    for cell in now.cells[is_open[now.cells], None]:
        model, estimate = pool.models.take(cell), take(pool.best.step.estimate, cell)
        if (z := _regrouped(pool.sample, model, estimate)) is not None:
            yield Offers.of(cell, starts.from_partition(pool.sample, model, z[None]))


def _regrouped(sample: Sample, model: Model, estimate: Estimate) -> Integers | None:
    """A partition in which some components serve elsewhere."""
    (joint,), log_weights = (
        passes.scores(sample.rows, model, estimate, ["joint"]).joint,
        estimate.log_weights[0],
    )
    K, z, rows = model.sizes[0], joint.argmax(axis=0), sample.correlated.rows.table(0)
    part: Any = model.parts[0]
    second, first = np.sort(joint[:K], axis=0)[-2:]
    losses = np.bincount(z, rows.row_weights * (first - second), K)[:K]
    losses[: sample.n_labelled] = np.inf
    groups, given_z = [np.flatnonzero(z == k) for k in range(K)], first - log_weights[z]
    halves = [*parallel_map(lambda own: _halved(rows[own], given_z[own], part), groups)]
    gains = np.array([gain for gain, _ in halves])

    moved, spares = dict[int, int](), np.argsort(losses).tolist()
    for k in np.argsort(-gains).tolist():
        spare = next((j for j in spares if j != k and j not in (*moved, *moved.values())), k)
        # A loss overstates that of a merge, so the best pair is always worth a try.
        bar = losses[spare] if moved else -np.inf
        if k not in moved.values() and spare != k and gains[k] > bar and losses[spare] < np.inf:
            moved[k] = spare
    gone = np.isin(np.arange(len(joint)), [*moved.values()])
    z = np.where(gone[:, None], -np.inf, joint).argmax(axis=0)
    for k, spare in moved.items():
        z[groups[k][halves[k][1]]] = spare
    return z if moved else None


def _halved(rows: Block, log_density: Floats, part: Factor) -> tuple[float, Flags]:
    """What two analysers gain over the rows' one, and the rows of the first."""
    assert part.floor is not None
    if len(rows) < 2 * part.rows_needed():
        return -np.inf, np.empty(0, bool)
    points = on_sphere(graph_coordinates(Sample.of_rows(rows), 2))
    points -= points.mean(axis=1, keepdims=True)
    side = np.linalg.eigh(points @ points.T)[1][:, -1] @ points > 0
    if min(side.sum(), (~side).sum()) < part.rows_needed():
        return -np.inf, side
    pair = [
        np.log(own.mean())
        + _log_density(rows, *_fitted(rows[own.nonzero()[0]], part.rank, part.floor[0, 0]))
        for own in (side, ~side)
    ]
    return rows.row_weights @ (np.logaddexp(*pair) - log_density), pair[0] > pair[1]


def best_rank(sample: Sample, groups: Sequence[Integers], floor: Floats) -> int:
    """The rank at which these groups of rows best predict those of theirs that are held out."""
    rows, d = sample.rows.table(0), sample.rows.X.shape[2]
    groups = [own for own in groups if len(own) >= wide.RANK_FOLDS]
    if not groups:
        return 1
    limit = wide.highest_rank(d, len(rows) // len(groups))

    def scores(own: Integers, most: int) -> Floats:
        n_folds = min(-(-wide.ROWS_HELD_OUT * wide.RANK_FOLDS // len(rows)), wide.RANK_FOLDS)
        total = np.zeros(most)
        for fold in range(n_folds):
            held = np.arange(len(own)) % wide.RANK_FOLDS == fold
            fitted, tested = rows[own[~held]], rows[own[held]]
            for q, analyser in enumerate(_of_each_rank(fitted, most, floor)):
                total[q] += tested.row_weights @ _log_density(tested, *analyser)
        return total

    for most in wide.RANKS_TRIED:
        most = min(most, limit)
        total = np.sum([*parallel_map(partial(scores, most=most), groups)], axis=0)
        if (best := int(total.argmax()) + 1) < most - 1 or most == limit:
            break
    return best


def _of_each_rank(rows: Block, most: int, floor: Floats) -> list[tuple[Floats, LowRank]]:
    """The strongest factors of one fit, unless its spare ones could take over whole columns."""
    if rows.X.shape[1] < wide.COLUMNS_PER_FACTOR_TO_TRUNCATE * most:
        return [_fitted(rows, q + 1, floor) for q in range(most)]
    mean, covariance = _fitted(rows, most, floor)
    return [(mean, covariance.truncated(q + 1)) for q in range(most)]


def _log_density(rows: Block, mean: Floats, covariance: LowRank) -> Floats:
    cells = Cells(rows.X[None], take(rows.errors, None)).of(0, slice(None))
    return Analyser(mean, covariance.loadings, covariance.uniquenesses).log_density(*cells)


def _fitted(rows: Block, rank: int, floor: Floats) -> tuple[Floats, LowRank]:
    """One analyser, with its strongest factor first."""
    part = Factor(tuple(range(rows.X.shape[1])), rank, floor[None, None])
    x, gamma, factors = part.encode(rows.stack), rows.row_weights[None, None], None
    for _ in range(wide.RANK_ITERATIONS):
        N = gamma.sum(axis=2)
        factors = part.maximise(part.statistics(factors, x, gamma, N), N, factors)
    assert factors is not None
    return factors.means[0, 0], take(factors.covariances, (0, 0)).ordered()
