"""The one search driver. It keeps the best optimum of each of its cells, and challenges them.

A cell is a model to fit: a table, a number of components and a variant, such as a covariance
family. A single fit has one cell, a search has many variants and sizes, and a bootstrap has many
tables. Challengers come from starts, from moves, and from neighbouring cells, and all those of a
round run as one batch. What a cell is offered never depends on the cells of other tables.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from mixtura import _progress
from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import best_of_each, joined, put, slices, take
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._em.loop import Fit, Step
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._search import moves, policy, starts
from mixtura._search.components import Components
from mixtura._search.coordinates import coordinates
from mixtura._search.crossings import crossings
from mixtura._search.degeneracy import Diagnosis

# The cells that some statistics are offered to, and those statistics.
Offers = tuple[Integers, Statistics]

_STARTS, _EXCHANGES, _MOVES = range(3)  # Each stage has its own random numbers.


class Driver:
    """`best` and `merit` run over the cells, once any have been offered something."""

    best: Fit
    _latest: Components | None = None  # Fits that have not changed need no second look.

    def __init__(
        self,
        sample: Sample,
        cells: Model,
        variants: Integers,
        seed: Sequence[int],
        data: Dataset | None = None,
    ) -> None:
        """EM runs on the sample, or on all of its `data` if that is given."""
        self.sample, self.cells, self.variants = sample, replace(cells, rough=True), variants
        self.merit = np.full(len(cells), np.nan)
        self._seed, self._all = seed, np.arange(len(cells))
        self._n_starts, self._n_agreeing = np.zeros((2, len(cells)))
        self._n_rows, self._source = len(sample.rows), data.source if data else sample.source
        self.effort = policy.effort(
            (data.n_weighted if data else self._n_rows) * cells.work, cells.K
        )
        weight = np.array([data.weight]) if data else sample.weight
        tolerance = policy.ranking_tolerance(weight, sample.unit, sample.is_whole or bool(data))
        self._weight, self.tolerance = weight[cells.tables], tolerance[cells.tables]

    def on(
        self, sample: Sample, cells: Model | None = None, data: Dataset | None = None
    ) -> "Driver":
        """A driver for the same cells on other rows, whose first fits continue these."""
        other = Driver(sample, cells or self.cells, self.variants, [*self._seed, 1], data)
        other.offer(self._all, self.best.step.statistics)
        other._n_starts, other._n_agreeing = self._n_starts, self._n_agreeing
        return other

    def start(
        self, attempts: range, cells: Integers | None = None, besides: Statistics | None = None
    ) -> None:
        """Run from k-means partitions. Cells of one table and size share them."""
        _progress.report("Trying starts", 0)
        model, cells, before = self.cells, self._all if cells is None else cells, self.merit
        firsts = row = np.arange(len(cells))
        if self.variants.any():
            keys = self._row_keys[cells]
            _, firsts, row = np.unique(keys, return_index=True, return_inverse=True)
        statistics, votes = starts.from_k_means(
            self.sample,
            self.Z,
            model.take(cells[firsts]),
            attempts,
            self.effort,
            self.rng(_STARTS, attempts.start),
        )
        place, attempt = votes[row].nonzero()
        chosen = np.searchsorted(votes.ravel().nonzero()[0], row[place] * votes.shape[1] + attempt)
        offered = cells[place]
        offers = [(offered, take(statistics, chosen)), *([(cells, besides)] if besides else [])]
        reached = self.offer(*joined(offers))[: len(offered)]

        bar = self.merit - policy.AGREEMENT * self._weight
        agreeing = np.bincount(place, votes[row[place], attempt] * (reached > bar[offered]))
        self._n_agreeing[cells] = agreeing + self._n_agreeing[cells] * (before > bar)[cells]
        self._n_starts[cells] += votes[row].sum(axis=1)

    def offer(self, cells: Integers, statistics: Statistics) -> Floats:
        """Run EM from each of the statistics for as long as it might win its cell. Returns merits.

        Where passes are dear, all run briefly, then each cell's leader goes on, and then the rest
        that might still beat it (after Biernacki et al. 2003).
        """
        statistics = statistics.scaled_to(self._weight[cells])
        if self.cells.is_bayesian:  # Stick-breaking charges for any other order.
            order = np.argsort(-statistics.counts, kind="stable")
            statistics = statistics.components(order, noise=False)
        if self.effort.is_cheap or len(set(cells.tolist())) == len(cells):
            return self._challenge(cells, *self._run(cells, statistics, policy.MOST_ITERATIONS))
        fit, merit = self._run(cells, statistics, policy.FIRST_ITERATIONS)
        if fit.converged.all():
            return self._challenge(cells, fit, merit)
        leaders = np.zeros(len(cells), bool)
        leaders[best_of_each(cells, merit)] = True
        for group in (leaders, ~leaders):
            hope = merit + policy.HOPE * np.array([h[-1] - h[-3:][0] for h in fit.history])
            going = group & ~fit.converged & (hope > self._to_beat(cells))
            if len(some := going.nonzero()[0]):
                further = self._run(
                    cells[some], take(fit.step.estimate, some), policy.MOST_ITERATIONS
                )
                fit, merit = put((fit, merit), some, further)
            self._challenge(*take((cells, fit, merit), group))
        return merit

    def _run(
        self, cells: Integers, start: Estimate | Statistics, max_iter: int
    ) -> tuple[Fit, Floats]:
        model, stop = (
            self.cells.take(cells),
            Stop(self.tolerance[cells], max_iter, self._to_beat(cells)),
        )
        fit = run(self._source, model, start, stop, n_rows=self._n_rows)
        return fit, self._merit(model, fit.step)

    def _to_beat(self, cells: Integers) -> Floats:
        return np.fmax(self.merit[cells], -np.inf)

    def _gained(self, cells: Integers, before: Floats) -> Flags:
        """Whether their merits have risen by more than further convergence would explain."""
        return self.merit[cells] > before + 3 * self.tolerance[cells]

    def _challenge(self, cells: Integers, fit: Fit, merit: Floats) -> Floats:
        leaders = best_of_each(cells, merit)
        if np.isnan(self.merit).all():
            self.best, self.merit = take(fit, leaders) if len(cells) > 1 else fit, merit[leaders]
        else:
            own = cells[leaders]
            winners = leaders[merit[leaders] > self.merit[own] + self.tolerance[own]]
            if len(winners) == len(self.cells):
                self.best, self.merit = take((fit, merit), winners)
            elif len(winners):
                new = take((fit, merit), winners)
                self.best, self.merit = put((self.best, self.merit), cells[winners], new)
        return merit

    def forget(self, cells: Integers | None = None) -> None:
        """The next offer to these cells, or else to all, is taken whatever its merit."""
        forgotten = np.nan if cells is None else np.where(np.isin(self._all, cells), -np.inf, 0)
        self.merit = self.merit + forgotten

    def exchange(
        self,
        n_rounds: int = policy.N_EXCHANGES,
        changed: Flags | None = None,
        leading: Callable[[], Integers] | None = None,
    ) -> None:
        """Each cell that has changed offers a split upward, a merge downward, and itself across.

        After the first rounds, just the `leading` ones among them do.
        """
        changed = np.ones(len(self.cells), bool) if changed is None else changed
        for turn in _progress.tracked("Passing fits between models", range(n_rounds), n_rounds):
            if leading and turn >= policy.N_EXCHANGES_OF_ALL:
                changed = changed & np.isin(self._all, leading())
            before, rng = self.merit, self.rng(_EXCHANGES, turn)
            chance = min(turn / 2, 1.5) * rng.normal(
                size=(self.variants.max() + 1, self.cells.K, self.n_axes)
            )
            draws = rng.random((self.variants.max() + 1, self.cells.K + 1, 2))
            offers = [*self._to_relatives(changed)]
            for cells, fits in self._components(self._all[changed]):
                offers += self._to_neighbours(cells, fits, chance, draws)
            if not (offers := [offer for offer in offers if len(offer[0])]):
                return
            self.offer(*joined(offers))
            changed = self._gained(self._all, before)

    def doubtful(self, cells: Integers) -> Flags:
        """Which of these cells more starts or moves might improve."""
        agreed = self.agreed(self._all)

        def are_doubtful(some: Integers, fits: Components) -> Flags:
            found = fits.look_wrong() | self._diagnosis(fits.model, fits.step).suspect().any(axis=1)
            # Many starts that agree leave no doubt. A few may share the same spare component.
            settled = found | (agreed[some] & self.effort.is_cheap)
            if settled.all():
                return found
            return found | (~settled & (fits.have_spares() | (fits.overlap() & ~agreed[some])))

        doubtful = np.zeros(len(self.cells), bool)
        for some, fits in self._components(cells):
            doubtful[some] = are_doubtful(some, fits)
        return doubtful[cells]

    def agreed(self, cells: Integers) -> Flags:
        needed = np.maximum(policy.AGREEING_SHARE * self._n_starts, policy.FEWEST_AGREEING)
        return (self._n_agreeing >= needed)[cells]

    def improve(
        self, cells: Integers, patience: int | None = None, at_unlikely_rows: bool = False
    ) -> None:
        """Add components, let them settle, and merge as many away, until that stops paying.

        With `at_unlikely_rows`, all are inserted there, and the first round's best is kept even if
        it is worse than the cell's own fit.
        """
        cells = cells[(self.cells.sizes[cells] > 1) | self.cells.has_noise]
        failures, patience = np.zeros(len(cells), int), patience or self.effort.patience
        for turn in range(patience * (4 + self.cells.K // 4)):
            if not len(cells):
                return
            _progress.report("Splitting and merging", turn)
            before, offers = self.merit[cells], []
            for n_failed in np.unique(failures).tolist():
                for some, fits in self._components(cells[failures == n_failed]):
                    offers += self._exchanged(some, fits, turn, n_failed, at_unlikely_rows)
            if offers:
                if at_unlikely_rows and not turn:
                    self.forget()
                self.offer(*joined(offers))
            gained = self._gained(cells, before)
            failures = np.where(gained, 0, failures + 1)
            going = failures < patience
            if not at_unlikely_rows and not self.effort.is_cheap and gained.any():
                going[gained] = self.doubtful(cells[gained])
            cells, failures = cells[going], failures[going]

    def part_crossings(self, cells: Integers) -> None:
        """Split two clusters that cross, and merge another pair, for as long as that pays."""
        for _ in range(self.cells.K):
            before, offers = self.merit[cells], []
            for some, fits in self._components(cells):
                b, parents, beyond = crossings(fits)
                if len(b):
                    grown = moves.halve(fits, b, parents, beyond, self.cells.K + 1)
                    shrunk = self._shrunk(fits.model.take(b), grown, 1, attempts=np.ones_like(b))
                    offers.append((some[b], shrunk))
            if not offers:
                return
            self.offer(*joined(offers))
            cells = cells[self._gained(cells, before)]

    def overlaps(self) -> bool:
        """Whether the components of any cell do."""
        return any(fits.overlap().any() for _, fits in self._components(self._all))

    @cached_property
    def Z(self) -> Floats:
        return coordinates(self.sample, self.cells.K)

    def _exchanged(
        self, cells: Integers, fits: Components, turn: int, n_failed: int, at_unlikely_rows: bool
    ) -> list[Offers]:
        """The first attempts follow the diagnostics. Later ones leave more to chance."""
        K, n_moves, rng = self.cells.K, self.effort.n_moves, self.rng(_MOVES, turn)
        attempts = n_failed * n_moves + np.arange(n_moves)
        chance = np.minimum(attempts / 2, 2)[:, None, None] * rng.normal(
            size=(n_moves, K, self.n_axes)
        )
        draws, offers = rng.random((n_moves, 2)), []
        draws[attempts < 2, 1] = 0  # The first insertions are the smallest.
        many = max(int(fits.model.sizes.min()) // 4 >> n_failed, 1)
        inserts = (attempts % (3 if K < policy.MANY_COMPONENTS else 6) == 1) | at_unlikely_rows
        n_new = np.where(inserts | (attempts > 3 * n_failed), 1, many)
        for m in np.unique(n_new).tolist():
            grown = []
            for chosen, inserting in (
                ((n_new == m) & ~inserts, False),
                ((n_new == m) & inserts, True),
            ):
                b, move = np.nonzero(np.broadcast_to(chosen, (len(cells), n_moves)))
                if len(b) and inserting:
                    anywhere = (attempts[move] % 2 == 0) & (not at_unlikely_rows)
                    grown.append(
                        (b, attempts[move], moves.insert(fits, b, draws[move], anywhere, K + m))
                    )
                elif len(b):
                    grown.append((b, attempts[move], moves.split(fits, b, m, chance[move], K + m)))
            b, attempt, statistics = joined(grown)
            offers.append((cells[b], self._shrunk(fits.model.take(b), statistics, m, attempt)))
        return offers

    def _shrunk(
        self, model: Model, grown: Statistics, n_new: int, attempts: Integers
    ) -> Statistics:
        larger = replace(model, sizes=model.sizes + n_new, K=model.K + n_new)
        stop = Stop(0.0, policy.SETTLING_ITERATIONS)
        step = run(self.sample.source, larger, grown, stop, n_rows=self._n_rows).step
        fits = Components(self.sample, self.Z, larger, step)
        # Suspects go first. After the first attempts, the new components go last: it would only
        # undo the move.
        weight = self.sample.weight[model.tables, None]
        new = (np.arange(larger.K) >= model.sizes[:, None]) & (attempts[:, None] > 0)
        handicap = weight * (10 * new - 100 * self._diagnosis(larger, step).suspect() * ~new)
        return moves.merge(fits, np.arange(len(model)), n_new, handicap, model.K)

    def _to_neighbours(
        self, cells: Integers, fits: Components, chance: Floats, draws: Floats
    ) -> Iterator[Offers]:
        K, larger, smaller = self.cells.K, self.neighbours(1)[cells], self.neighbours(-1)[cells]
        variants, sizes = self.variants[cells], self.cells.sizes[cells]
        if len(b := np.flatnonzero(larger >= 0)):
            yield larger[b], moves.split(fits, b, 1, chance[variants[b]], K)
            yield (
                larger[b],
                moves.insert(fits, b, draws[variants[b], sizes[b]], np.zeros(len(b), bool), K),
            )
        if len(b := np.flatnonzero((smaller >= 0) & ((sizes > 2) | self.cells.has_noise))):
            suspect = self._diagnosis(fits.model, fits.step).suspect()[b]
            handicap = -100 * self.sample.weight[fits.model.tables[b], None] * suspect
            yield smaller[b], moves.merge(fits, b, 1, handicap, K)

    def _to_relatives(self, changed: Flags) -> Iterator[Offers]:
        """To each cell, the fit of another variant that is new to it and suits it best."""
        n_variants, rows = self.variants.max() + 1, self._row_keys
        if n_variants == 1:
            return
        _, row = np.unique(rows, return_inverse=True)
        table = np.full((row.max() + 1, n_variants), -1)
        table[row, self.variants] = self._all
        # Fits count as the same partition if their components' sizes agree.
        sizes = np.sort(self.best.step.estimate.weights[:, : self.cells.K])[table]
        alike = np.abs(sizes[:, :, None] - sizes[:, None]).sum(axis=3) < policy.ALIKE
        fresh = (table >= 0) & changed[table] & (self.cells.sizes[table] > 1)
        donates = fresh & ~(np.triu(alike, 1) & fresh[:, None]).any(axis=2)
        r, taker, donor = np.nonzero((table >= 0)[..., None] & donates[:, None] & ~alike)
        if len(r):
            statistics = take(self.best.step.statistics, table[r, donor])
            yield self._most_promising(table[r, taker], statistics)

    def _most_promising(self, cells: Integers, statistics: Statistics) -> Offers:
        """Of each cell's offers, the one that is likeliest after its first M step."""
        step = run(
            self._source,
            self.cells.take(cells),
            statistics,
            Stop(0.0, 0),
            n_rows=self._n_rows,
        ).step
        kept = best_of_each(cells, np.nan_to_num(step.objective, nan=-np.inf))
        return cells[kept], take(step.statistics, kept)

    def _components(self, cells: Integers) -> Iterator[tuple[Integers, Components]]:
        entries, cells = self._n_rows * self.cells.K, cells[self.merit[cells] > -np.inf]
        if entries <= policy.MOST_RESPONSIBILITIES and len(cells):
            for some in slices(
                len(cells), policy.RESPONSIBILITIES_AT_ONCE // (entries * self.n_axes)
            ):
                model, step = self._held(cells[some])
                if self._latest is None or self._latest.step is not step:
                    self._latest = Components(self.sample, self.Z, model, step)
                yield cells[some], self._latest

    def _held(self, cells: Integers) -> tuple[Model, Step]:
        if len(cells) == len(self.cells):  # Sets of cells are always in order.
            return self.cells, self.best.step
        return self.cells.take(cells), take(self.best.step, cells)

    def _merit(self, model: Model, step: Step) -> Floats:
        return self._diagnosis(model, step).merit()

    def _diagnosis(self, model: Model, step: Step) -> Diagnosis:
        return Diagnosis(self.sample, model, step, self.sample.unit)

    def neighbours(self, change: int) -> Integers:
        """The cell with so many more components and all else equal, or −1."""
        keys = (self.cells.tables * (self.variants.max() + 1) + self.variants) * (self.cells.K + 2)
        keys = keys + self.cells.sizes
        order = np.argsort(keys)
        found = order[np.searchsorted(keys[order], keys + change) % len(keys)]
        return np.where(keys[found] == keys + change, found, -1)

    @property
    def _row_keys(self) -> Integers:
        """Equal for the cells that differ only in their variant."""
        return self.cells.tables * (self.cells.K + 1) + self.cells.sizes

    @property
    def n_axes(self) -> int:
        return min(self.Z.shape[1], policy.N_LONG_AXES + 1)

    def rng(self, *stage: int) -> np.random.Generator:
        return np.random.default_rng([*self._seed, *stage])
