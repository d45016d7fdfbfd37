"""A search that fits only the cells that may win, and a good one of each size up to theirs.

A few families scout the sizes from the smallest up. Then all families are tried near the leader,
and each contender at the sizes next to its own. A run is given up once it cannot catch up, and its
cell is dropped. If the range of sizes is open-ended, a leader at its top goes on to larger ones.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, Integers
from mixtura._batch import take
from mixtura._fit import exploring, grid
from mixtura._fit.problem import Problem
from mixtura._fit.scores import penalties, scores_on_sample
from mixtura._fit.search import Search
from mixtura._fit.specification import Procedure
from mixtura._search import policy
from mixtura._search.criteria import Cell
from mixtura._search.doubt import improved
from mixtura._search.pool import Offers, Pool
from mixtura._search.proposals import k_means, to_other_families, to_other_sizes
from mixtura._search.rounds import Round, challenged


def race(problem: Problem, procedure: Procedure, rivals: Sequence[Search]) -> Search:
    """Return the search of those cells that kept up with each other, and with the rivals'."""
    sizes, scouts = sorted({K for K, _ in problem.cells}), _scouts(problem.cells)
    first = [c for c in problem.cells if c[0] in sizes[: policy.FIRST_SIZES] and c[1] in scouts]
    search = exploring.start(Search.of(replace(problem, cells=first), procedure))
    return _finished(search, problem.cells, rivals)


def going_on(search: Search, rivals: Sequence[Search]) -> list[Search]:
    """Return the race of larger sizes, if the winner of a finished search has the largest."""
    standings = _Standings(search, search.problem.cells, rivals)
    if not standings.is_at_top:
        return []
    leader = [standings.leader]
    return [_finished(_with_cells(search, leader, standings.best_of_size), leader, rivals)]


def _finished(search: Search, asked: Sequence[Cell], rivals: Sequence[Search]) -> Search:
    tried, polished = set(search.problem.cells), set[Cell]()
    fresh = set(tried)
    for _ in range(policy.MOST_HEATS):
        _progress.report("Comparing models", len(tried))
        now = _Standings(search, asked, rivals)
        entrants = now.entrants(tried)
        if entrants or fresh & {*now.contenders}:
            search = _heat(now, entrants, fresh)
        elif now.leader in now.contenders and now.leader not in polished:
            leaders = [c for c in now.contenders[: policy.N_POLISHED] if c not in polished]
            search = search.with_pool(improved(search.pool, _places(search, leaders), 1))
            polished.update(leaders)
        else:
            break
        tried, fresh = tried | {*entrants}, _risen(now.search, search)
    now = _Standings(search, asked, rivals)
    return _with_cells(search, now.kept, now.best_of_size).through(grid.LAST_STAGES)


@dataclass(frozen=True, eq=False)
class _Standings:
    search: Search
    asked: Sequence[Cell]
    rivals: Sequence[Search]  # The finished searches of other families.

    @cached_property
    def scores(self) -> dict[Cell, float]:
        """Of each cell, from the best down."""
        problem = self.search.problem
        scores = scores_on_sample(problem, self.search.pool, foresees=True).round(5)
        return {problem.cells[b]: scores[b] for b in np.argsort(scores, kind="stable")}

    @cached_property
    def leader(self) -> Cell:
        return next(iter(self.scores))

    @cached_property
    def best_of_size(self) -> dict[int, Cell]:
        return {cell[0]: cell for cell in reversed(self.scores)}

    @cached_property
    def cut(self) -> float:
        """The score that a contender must beat. A better optimum may yet make up so much."""
        problem = self.search.problem
        n_parameters = problem.model.n_parameters()[problem.cells.index(self.leader)]
        margin = policy.DECISIVE + policy.MARGIN_PER_PARAMETER * n_parameters
        return min(self.scores[self.leader], self._rival[0]) + margin * problem.sample.unit[0]

    @cached_property
    def contenders(self) -> list[Cell]:
        return [c for c, score in self.scores.items() if score < self.cut][: policy.N_RACERS]

    @cached_property
    def kept(self) -> list[Cell]:
        """The contenders, each size's best, and the sizes that all the rows may yet prefer."""
        K, name = self.leader
        near = [c for c in self.scores if c[0] <= K + policy.SIZES_PAST_LEADER + 1]
        kept = [c for c in near if c == self.best_of_size[c[0]] or (c[1] == name and c[0] >= K - 1)]
        return [*dict.fromkeys([*self.contenders, *kept])]

    @property
    def is_at_top(self) -> bool:
        return self.leader[0] >= self._top and self.scores[self.leader] <= self._rival[0]

    def entrants(self, tried: Collection[Cell]) -> list[Cell]:
        """Return the untried cells of the first kind that has any."""
        kinds = ([c for c in cells if c not in tried and self._allows(c)] for cells in self._kinds)
        return [*dict.fromkeys(next(filter(None, kinds), []))]

    def cuts(self, cells: Sequence[Cell]) -> Floats:
        """Return the score that each cell must beat, to contend or to be the best of its size."""
        last = self.leader[0] + policy.SIZES_PAST_LEADER
        of_size = {K: self.scores[cell] for K, cell in self.best_of_size.items()}
        own = [of_size.get(K, math.inf) if last >= K else -math.inf for K, _ in cells]
        return np.maximum(own, self.cut)

    @property
    def _kinds(self) -> Iterator[list[Cell]]:
        (K, family), scouts, top = self.leader, _scouts(self.asked), self._top
        sizes = [k for k in range(1, min(K + policy.SIZES_PAST_LEADER, top) + 1)]
        cells = [Cell(k, name) for k in (*sizes, self._rival[1]) for name in scouts]
        if self.is_at_top:
            further = [k for k in policy.FURTHER_SIZES if k > top]
            rungs = further[: sum(k <= K for k in further) + 1]
            cells += [Cell(k, name) for k in rungs for name in (scouts[0], family)]
        yield cells
        if self.scores[self.leader] <= self._rival[0] and top > K:
            # Many clusters in a regular pattern show only once there is a component for each.
            yield [Cell(k, scouts[0]) for k in (top, self._most) if k > max(self.best_of_size)]
        reach = self._most if self.is_at_top else top
        cells = [Cell(k + step, name) for k, name in self.contenders for step in (-1, 1)]
        cells = [cell for cell in cells if cell[0] <= reach]
        if top < K:
            yield cells
        near = (K - 1, K, K + 1) if top > K else (K,)
        yield cells + [Cell(k, name) for k in near for _, name in self.asked]

    def _allows(self, cell: Cell) -> bool:
        if cell[0] <= self._top:
            return cell in self.asked
        problem = self.search.problem
        needed = problem.specification.rows_needed(cell, problem.tables[0].n_columns)
        is_open = Cell(self._top, cell[1]) in self.asked and cell[0] <= self._most
        return is_open and cell[0] * needed <= problem.sample.lengths[0]

    @property
    def _top(self) -> int:
        return max(self.search.problem.specification.sizes)

    @property
    def _most(self) -> int:
        n_rows = int(self.search.problem.sample.lengths[0])
        return min(policy.FURTHER_SIZES[-1], n_rows // policy.FEW_ROWS)

    @cached_property
    def _rival(self) -> tuple[float, int]:
        """The best score of the rivals, and its size."""
        others = (_Standings(own, (), ()) for own in self.rivals)
        return min(((own.scores[own.leader], own.leader[0]) for own in others), default=(np.inf, 0))


def _heat(now: _Standings, entrants: Sequence[Cell], fresh: Collection[Cell]) -> Search:
    """Start the entrants, and let the good cells that have news offer their fits to the others."""
    search = _with_cells(now.search, [*now.kept, *entrants], now.best_of_size)
    problem, pool = search.problem, search.pool
    charged = penalties(problem, pool.models, pool.weight, foresees=True)
    bars = (charged - now.cuts(problem.cells)) / 2
    heirs = _places(search, [c for c in entrants if c[0] in now.best_of_size])
    pioneers = _places(search, [c for c in entrants if c[0] not in now.best_of_size])
    good = {*now.contenders, *now.best_of_size.values()} & {*now.kept}
    beside = {Cell(K + step, name) for K, name in entrants for step in (-1, 1)}
    givers = _places(search, good & {*fresh, *beside})

    def starts(pool: Pool, round_: Round, rng: np.random.Generator) -> Iterator[Offers]:
        yield Offers.of(heirs, take(pool.best.step.statistics, heirs))
        if len(pioneers):
            yield from k_means(policy.STARTS_IN_A_RACE)(pool, round_._replace(cells=pioneers), rng)
        if len(givers):
            yield from to_other_families(pool, round_._replace(cells=givers), rng)
            yield from to_other_sizes(pool, round_._replace(cells=givers), rng)

    found = challenged(replace(pool, bars=bars), [starts], max_iter=policy.ITERATIONS_IN_A_RACE)
    return search.with_pool(replace(found, bars=pool.bars))


def _with_cells(search: Search, cells: Sequence[Cell], donors: dict[int, Cell]) -> Search:
    """Return the search of these cells. A new one holds the statistics of its size's donor."""
    old, asked = search.problem.cells, search.problem.specification
    n_columns = search.problem.tables[0].n_columns
    # The statistics keep their form if one cell with a dense covariance stays.
    dense = [cell for cell in old if not asked.family(cell, n_columns).is_diagonal][:1]
    order = {name: place for place, (_, name) in enumerate(asked.cells(n_columns))}
    cells = sorted({*cells, *dense}, key=lambda cell: (cell[0], order[cell[1]]))
    sources = [old.index(cell if cell in old else donors.get(cell[0], old[0])) for cell in cells]
    other = search.of_other(replace(search.problem, cells=cells))
    is_kept = np.array([cell in old for cell in cells])
    return other.with_pool(other.pool.holding(search.pool, np.array(sources), is_kept))


def _risen(before: Search, after: Search) -> set[Cell]:
    """Return the cells that are new, or have gained enough to tell the others."""
    old = dict(zip(before.problem.cells, before.pool.scores, strict=True))
    least = policy.CLOSE / 2 * after.problem.sample.unit[0]
    pairs = zip(after.problem.cells, after.pool.scores, strict=True)
    return {cell for cell, score in pairs if score > old.get(cell, -np.inf) + least}


def _scouts(cells: Sequence[Cell]) -> list[str]:
    names = [*dict.fromkeys(name for _, name in cells)]
    return [name for name in policy.SCOUTS if name in names][:3] or names[:2]


def _places(search: Search, cells: Collection[Cell]) -> Integers:
    return np.flatnonzero([cell in cells for cell in search.problem.cells])
