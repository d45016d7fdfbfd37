"""A search that fits only the cells that may win, and a good one of each size up to theirs.

A few families scout the sizes from the smallest up. Then all families are tried near the leader,
and each contender at the sizes next to its own. A run is given up once it cannot catch up, and its
cell is dropped. If the range of sizes is open-ended, a leader at its top goes on to larger ones.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, Integers
from mixtura._batch import take
from mixtura._fit import grid
from mixtura._fit.problem import Problem
from mixtura._fit.scores import penalties, scores_on_sample
from mixtura._fit.search import Search
from mixtura._fit.specification import Procedure
from mixtura._search import policy
from mixtura._search.criteria import Cell
from mixtura._search.doubt import improved
from mixtura._search.proposals import given, k_means, to_other_families, to_other_sizes
from mixtura._search.rounds import Proposal, challenged


def race(problem: Problem, procedure: Procedure, rivals: Sequence[Search]) -> Search:
    """Return the search of those cells that kept up with each other, and with the rivals'."""
    sizes, scouts = sorted({K for K, _ in problem.cells}), _scouts(problem.cells)
    first = [c for c in problem.cells if c[0] in sizes[: policy.FIRST_SIZES] and c[1] in scouts]
    search = Search.of(replace(problem, cells=first), procedure)
    starts = [k_means(policy.STARTS_IN_A_RACE)]
    pool = challenged(search.pool, starts, max_iter=policy.ITERATIONS_IN_A_RACE)
    return _finished(search.with_pool(pool), problem.cells, rivals)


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
        if entrants or (fresh & {*now.contenders} and not now.is_dear):
            search = _heat(now, entrants, fresh)
        elif now.contenders and now.leader not in polished and not now.traces_a_density:
            leaders = {*(now.close if now.is_dear else now.contenders)[: policy.N_POLISHED]}
            search = _polished(search, leaders - polished)
            polished.update(leaders)
        else:
            break
        tried, fresh = tried | {*entrants}, _risen(now.search, search)
    now = _Standings(search, asked, rivals)
    converge = partial(grid.converge, n_close=len(now.close))
    return _with_cells(search, now.kept, {}).through([converge, grid.resize, grid.keep_rising])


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
        most = policy.N_RACERS // (2 if self.is_dear else 1)
        return [cell for cell, score in self.scores.items() if score < self.cut][:most]

    @property
    def close(self) -> list[Cell]:
        """The leader, and the contenders that it does not beat decisively."""
        most = self.scores[self.leader] + policy.DECISIVE * self.search.problem.sample.unit[0]
        return [self.leader, *(cell for cell in self.contenders[1:] if self.scores[cell] < most)]

    @cached_property
    def good(self) -> set[Cell]:
        """The contenders, and up to a little past the leader the best of each size and scout."""
        near = [c for c in self.scores if c[0] <= self.leader[0] + policy.SIZES_PAST_LEADER + 1]
        of_families = {cell[1]: cell for cell in reversed(near)}
        of_scouts = (of_families[name] for name in _scouts(self.asked) if name in of_families)
        return {*self.contenders, *of_scouts, *(self.best_of_size[K] for K, _ in near)}

    @cached_property
    def kept(self) -> set[Cell]:
        """With the contenders' neighbours, and the larger sizes that all the rows may prefer."""
        K, name = self.leader
        others = _beside(self.contenders) | _grid(range(K, K + 4), [name])
        return self.good | (others & {*self.scores})

    @property
    def is_at_top(self) -> bool:
        return self.leader[0] >= self._top and self.scores[self.leader] <= self._rival[0]

    @property
    def is_dear(self) -> bool:
        """Whether the rows take more of a pass's time than the interpreter does."""
        return not self.search.pool.effort.n_more

    @cached_property
    def traces_a_density(self) -> bool:
        """Whether the leader has very many components that overlap, and is dear to improve."""
        pool, leader = self.search.pool, _places(self.search, [self.leader])
        if not self.is_dear or self.leader[0] <= self._top:
            return False
        return any(fits.overlap[0] > policy.OVERLAP for _, fits in pool.components(leader))

    def entrants(self, tried: set[Cell]) -> set[Cell]:
        """Return the untried cells of the first kind that has any."""
        kinds = ({*filter(self._allows, kind - tried)} for kind in self._kinds(tried))
        return next(filter(None, kinds), set())

    def cuts(self, cells: Sequence[Cell]) -> Floats:
        """Return the score that each cell must beat, to contend or to be the best of its size."""
        last = self.leader[0] + policy.SIZES_PAST_LEADER
        of_size = {K: self.scores[cell] for K, cell in self.best_of_size.items()}
        own = [of_size.get(K, math.inf) if last >= K else -math.inf for K, _ in cells]
        return np.maximum(own, self.cut)

    def _kinds(self, tried: set[Cell]) -> Iterator[set[Cell]]:
        """Yield the cells that are worth trying, from the most urgent kind to the least."""
        (K, family), scouts, top = self.leader, _scouts(self.asked), self._top
        sizes = range(1, min(K + policy.SIZES_PAST_LEADER, top) + 1)
        further = [k for k in policy.FURTHER_SIZES if k > top and self.is_at_top]
        rungs = further[: sum(k <= K for k in further) + 1]
        few = {scouts[0], family}
        untried = {*sizes, self._rival[1]} - {k for k, name in tried if name != scouts[0]}
        yield _grid(untried, few if self.is_dear else scouts) | _grid(rungs, few)
        if self.traces_a_density:  # One size or family is then as good as the next.
            return
        if self.scores[self.leader] <= self._rival[0] and top > K:
            # Many clusters in a regular pattern show only once there is a component for each.
            yield _grid((k for k in (top, self._most) if k > max(self.best_of_size)), scouts[:1])

        names, reach = {name for _, name in self.asked}, self._most if self.is_at_top else top
        beside = {cell for cell in _beside(self.contenders) if cell[0] <= reach}
        if top < K:  # Passes are dear there, so the size settles first, and the family only once.
            yield {cell for cell in beside if cell[1] == family}
            yield _grid([K], names - {name for k, name in tried if k > top})
        else:
            first = K - 1 if self.is_dear else 1
            yield beside | _grid(range(first, min(K + 1, top) + 1), names)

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


def _heat(now: _Standings, entrants: set[Cell], fresh: Collection[Cell]) -> Search:
    """Start the entrants, and let the good cells that have news offer their fits to the others."""
    search = _with_cells(now.search, [*now.kept, *entrants], now.best_of_size)
    problem, pool = search.problem, search.pool
    charged = penalties(problem, pool.models, pool.weight, foresees=True)
    bars = (charged - now.cuts(problem.cells)) / 2
    heirs = {cell for cell in entrants if cell[0] in now.best_of_size}
    near = {cell for cell in heirs if abs(cell[0] - now.leader[0]) <= 1 and not now.is_dear}
    entered, inherits = {K for K, _ in entrants}, _places(search, heirs)

    def by(cells: Collection[Cell], propose: Proposal) -> Proposal:
        own = _places(search, cells)
        return lambda pool, now, rng: propose(pool, now._replace(cells=own), rng) if cells else ()

    proposals = [
        by(heirs, given(take(pool.best.step.statistics, inherits))),
        by(near, k_means(policy.FEW_STARTS)),
        by(
            entrants - heirs, k_means(policy.FEW_STARTS if now.is_dear else policy.STARTS_IN_A_RACE)
        ),
        by({cell for cell in now.good if cell in fresh or cell[0] in entered}, to_other_families),
        by(now.good & {*fresh, *_beside(entrants)}, to_other_sizes),
    ]
    effort = pool.effort._replace(is_cheap=not now.is_dear)
    hurried = replace(pool, bars=bars, effort=effort)
    found = challenged(hurried, proposals, max_iter=policy.ITERATIONS_IN_A_RACE)
    return search.with_pool(replace(found, bars=pool.bars, effort=pool.effort))


def _polished(search: Search, cells: Collection[Cell]) -> Search:
    """Give the cells half the moves of a single fit, since their neighbours have made many."""
    pool, effort = search.pool, search.pool.effort
    half = effort._replace(n_more=effort.n_more // 2, n_perturbations=effort.n_perturbations // 2)
    found = improved(replace(pool, effort=half), _places(search, cells), patience=1)
    return search.with_pool(replace(found, effort=effort))


def _with_cells(search: Search, cells: Collection[Cell], donors: dict[int, Cell]) -> Search:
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


def _grid(sizes: Iterable[int], names: Collection[str]) -> set[Cell]:
    return {Cell(K, name) for K in sizes for name in names}


def _beside(cells: Iterable[Cell]) -> set[Cell]:
    return {Cell(K + step, name) for K, name in cells for step in (-1, 1)}


def _scouts(cells: Sequence[Cell]) -> list[str]:
    names = [*dict.fromkeys(name for _, name in cells)]
    return [name for name in policy.SCOUTS if name in names][:3] or names[:2]


def _places(search: Search, cells: Collection[Cell]) -> Integers:
    return np.flatnonzero([cell in cells for cell in search.problem.cells])
