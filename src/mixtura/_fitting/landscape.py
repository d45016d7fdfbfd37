"""The likelihood of one family over rows in memory: the ground that starts and moves explore."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.dataset import Dataset
from mixtura._data.resolution import Resolution
from mixtura._data.source import LocalSource
from mixtura._fitting.degeneracy import Inspector
from mixtura._fitting.geometry import is_nested
from mixtura._fitting.loop import Step, steps
from mixtura._fitting.rule import Estimate, Rule
from mixtura._fitting.stopping import Fit, Stop, run
from mixtura._kernel.block import Block
from mixtura._kernel.layout import Terms
from mixtura._model.statistics import Moments
from mixtura._model.terms import SingularCovarianceError

_TABLE_ENTRIES = 1 << 17


def sample_size(n_rows: int, n_components: int, n_parameters_each: int) -> int:
    """Enough rows to tell the components apart: all of a small table, a share of a large one."""
    enough = n_components * max(200, min(4 * n_parameters_each, 1000))
    return max(8000, enough, min(n_rows // 50, 20_000))


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in memory that stand for a data set."""

    block: Block
    resolution: Resolution
    unit: float
    n_labelled: int
    is_whole: bool

    @staticmethod
    def of(data: Dataset, size: int) -> "Sample":
        whole = data.fits_in(size)
        return Sample(
            data.sample(size), data.resolution, data.unit if whole else 1.0, data.n_labelled, whole
        )

    @cached_property
    def source(self) -> LocalSource:
        return LocalSource((self.block,))

    @cached_property
    def weight(self) -> float:
        return float(self.block.row_weights.sum())

    @cached_property
    def class_means(self) -> dict[int, Floats]:
        """The mean of the labelled rows of each component that has any."""
        means = {}
        for k in np.unique(self.block.row_labels[self.block.row_labels >= 0]).tolist():
            own = self.block[np.flatnonzero(self.block.row_labels == k)]
            means[k] = np.average(self.filled(own.X), axis=0, weights=own.row_weights)
        return means

    def work(self, K: int, diagonal: bool = False) -> int:
        """Roughly, the multiply-adds of one pass."""
        n, d = self.block.X.shape
        return n * K * (30 + d * (3 if diagonal else d + 3))

    def is_light(self, K: int) -> bool:
        """Whether Python's share of an iteration is so large that threads would only queue."""
        return self.work(K) < 1e6

    def filled(self, X: Floats) -> Floats:
        """Rows as places for a seed, which needs a value in every column."""
        return np.where(np.isnan(X), self.resolution.centre, X)

    def responsibilities(self, terms: Terms) -> Iterator[tuple[Block, Floats]]:
        """Rows with their weighted responsibilities, a bounded table at a time."""
        size = max(_TABLE_ENTRIES // len(terms.constants), 256)
        for start in range(0, len(self.block), size):
            part = self.block if size >= len(self.block) else self.block[start : start + size]
            yield part, part.scores(terms, ["responsibilities"]).responsibilities


class Peak(NamedTuple):
    fit: Fit
    merit: float

    @property
    def step(self) -> Step:
        return self.fit.step


Holder = TypeVar("Holder", bound=Peak | None)


@dataclass(frozen=True, eq=False)
class Landscape:
    sample: Sample
    rule: Rule
    inspector: Inspector
    max_iter: int = 300
    nested_bar: float = -math.inf  # A fit with one component inside another must have this merit.

    @property
    def tolerance(self) -> float:
        """Enough to rank peaks. A sample's own noise makes finer differences meaningless."""
        return self.sample.weight * (2e-5 if self.sample.is_whole else 1e-4)

    def ascend(self, start: Moments | Estimate, stop: Stop) -> Fit:
        if isinstance(start, Moments):
            start = self.rule.estimate(start.in_form(self.rule.diagonal))
        return run(steps(self.sample.source, self.rule, start, True), stop, self.rule.monotone)

    def peak(self, start: Moments | Estimate, rival: float = -math.inf) -> Peak:
        fit = self.ascend(start, Stop(self.tolerance, self.max_iter, rival))
        return Peak(fit, self.inspector.merit(fit.step))

    def best(self, holder: Holder, challengers: Iterable[Moments]) -> Peak | Holder:
        """Climb from each challenger in turn, for as long as it might win."""
        leader: Peak | Holder = holder
        rival = holder.merit if isinstance(holder, Peak) else -math.inf
        for start in challengers:
            try:
                peak = self.peak(start, rival)
            except SingularCovarianceError:
                continue
            barred = peak.merit < self.nested_bar and is_nested(peak.step.estimate)
            if peak.merit > rival + self.tolerance and not barred:
                leader, rival = peak, peak.merit
        return leader
