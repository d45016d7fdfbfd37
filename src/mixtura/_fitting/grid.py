"""Optima for a grid of K and family on one sample. Cells offer their partitions to each other."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._fitting import starts
from mixtura._fitting.exploration import effort, fresh_starts, improve
from mixtura._fitting.landscape import Landscape, Peak, Sample
from mixtura._fitting.loop import Step, expect
from mixtura._fitting.merging import disjoint, merge, redundant_pairs
from mixtura._fitting.splitting import insert, split
from mixtura._kernel.threads import parallel_map
from mixtura._model.stacks import diagonals, pooled
from mixtura._model.statistics import Moments
from mixtura._model.terms import SingularCovarianceError

_N_CONTENDERS = 6


class Cell(NamedTuple):
    n_components: int
    covariance_type: str


@dataclass(eq=False)
class Grid:
    """Each round reads the peaks of earlier rounds only, so the threads cannot change a result."""

    sample: Sample
    landscapes: Mapping[str, Landscape]
    cells: Sequence[Cell]
    noise_share: float | None
    seed: int
    peaks: dict[Cell, Peak] = field(default_factory=dict)
    _offered: dict[Cell, float] = field(default_factory=dict)
    _n_rounds: int = 0

    def search(self, score: Callable[[Cell, Step], float]) -> dict[Cell, Peak]:
        """Go up in K by splits, down by merges, then work on the cells with the lowest scores."""
        sizes = sorted({cell.n_components for cell in self.cells})
        for K, smaller in _progress.tracked(
            "Searching, upward in K", zip(sizes, [0, *sizes], strict=False), len(sizes)
        ):
            self._grow(K, smaller)
            self._share(K)
        for K, larger in _progress.tracked(
            "Searching, downward in K",
            zip(sizes[-2::-1], sizes[::-1], strict=False),
            len(sizes) - 1,
        ):
            self._shrink(K, larger)
            self._share(K)

        ranked = sorted(self.peaks, key=lambda cell: score(cell, self.peaks[cell].step))
        contenders = [cell for cell in ranked[:_N_CONTENDERS] if cell.n_components > 1]
        _progress.report("Refining the best models", 0)
        self._round(contenders, self._improved)
        for K in sorted({cell.n_components for cell in contenders}):
            self._share(K)
        return self.peaks

    @property
    def _diagonal(self) -> bool:
        return all(landscape.rule.diagonal for landscape in self.landscapes.values())

    def _effort(self, K: int) -> int:
        """A short list of families has less to share, so each must try more by itself."""
        return effort(self.sample, K, self._diagonal) + (4 if len(self.landscapes) < 5 else 0)

    def _row(self, K: int) -> list[Cell]:
        return [cell for cell in self.cells if cell.n_components == K]

    def _round(
        self, cells: Sequence[Cell], work: Callable[[Cell, np.random.Generator], Peak | None]
    ) -> None:
        self._n_rounds += 1

        def attempt(cell: Cell) -> Peak | None:
            key = cell.n_components, zlib.crc32(cell.covariance_type.encode())
            with suppress(SingularCovarianceError, np.linalg.LinAlgError):
                return work(cell, np.random.default_rng([self.seed, self._n_rounds, *key]))
            return None

        K = max((cell.n_components for cell in cells), default=1)
        found = list(parallel_map(attempt, cells, inline=self.sample.is_light(K)))
        self.peaks |= {cell: peak for cell, peak in zip(cells, found, strict=True) if peak}

    def _challenge(self, cell: Cell, challengers: Iterable[Moments]) -> Peak | None:
        return self.landscapes[cell.covariance_type].best(self.peaks.get(cell), challengers)

    def _improved(self, cell: Cell, rng: np.random.Generator) -> Peak:
        landscape = self.landscapes[cell.covariance_type]
        return improve(landscape, self.peaks[cell], self._effort(cell.n_components), rng)

    def _grow(self, K: int, smaller: int) -> None:
        rng = np.random.default_rng([self.seed, K])
        first = starts.k_means(
            self.sample, K, starts.standardised(self.sample), self._diagonal, rng
        )
        first = starts.with_noise(first, self.noise_share)
        shared = [
            first,
            *fresh_starts(self.sample, first, self._effort(K) // 4 if K > 1 else 0, rng),
        ]

        def challengers(cell: Cell, rng: np.random.Generator) -> Iterator[Moments]:
            below = self.peaks.get(cell._replace(n_components=smaller))
            if below and 2 * smaller >= K:
                yield split(self.sample, below.step, K - smaller, rng)
                if smaller + 1 == K:
                    yield insert(self.sample, below.step, rng)
            yield from shared

        self._round(self._row(K), lambda cell, rng: self._challenge(cell, challengers(cell, rng)))

    def _shrink(self, K: int, larger: int) -> None:
        def challengers(cell: Cell) -> Iterator[Moments]:
            above = self.peaks.get(cell._replace(n_components=larger))
            if above and K > 1:
                suspect = self.landscapes[cell.covariance_type].inspector.suspect(above.step)
                pairs = redundant_pairs(self.sample, above.step, suspect)
                for skipped in range(math.ceil(self._effort(K) / 8)):
                    if len(chosen := disjoint(pairs[skipped:], larger - K)) == larger - K:
                        yield merge(above.step.moments, chosen)

        self._round(self._row(K), lambda cell, _: self._challenge(cell, challengers(cell)))

    def _share(self, K: int) -> None:
        """Offer the partitions that are new in this row to the other families."""
        row = [cell for cell in self._row(K) if cell in self.peaks]
        offers: list[Moments] = []
        for cell in reversed(row if K > 1 and len(row) > 1 else []):
            step = self.peaks[cell].step
            if self._offered.get(cell) != step.objective and not any(
                _alike(step.moments, o) for o in offers
            ):
                offers.append(self._in_full(step))
            self._offered[cell] = step.objective

        def challengers(cell: Cell) -> list[Moments]:
            rule = self.landscapes[cell.covariance_type].rule
            new = [
                o.in_form(rule.diagonal)
                for o in offers
                if not _alike(self.peaks[cell].step.moments, o)
            ]
            new.sort(key=lambda o: -expect(self.sample.source, rule, rule.estimate(o)).objective)
            return new[: math.ceil(self._effort(K) / 4)]

        self._round(row if offers else [], lambda cell, _: self._challenge(cell, challengers(cell)))

    def _in_full(self, step: Step) -> Moments:
        """With the correlations, which a diagonal family's pass leaves out."""
        means, d = step.moments.means, step.moments.means.shape[1]
        if self._diagonal or step.moments.scatter.shape[1] == d:
            return step.moments
        return self.sample.source.statistics(step.estimate.terms, means, d).moments(means)[0]


def _alike(a: Moments, b: Moments) -> bool:
    """Whether the means pair off, each within half a standard deviation or so of its partner."""
    variances = diagonals(pooled(a.scatter, a.sizes))[0] + 1e-300
    with np.errstate(over="ignore"):
        gaps = ((a.means[:, None] - b.means) ** 2 / variances).mean(axis=2)
    return bool(max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 0.1)
