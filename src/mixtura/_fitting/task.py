"""One fit from beginning to end: a start, the search on a sample, the last passes on every row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, Integers, Stack
from mixtura._data.dataset import Dataset
from mixtura._fitting import starts
from mixtura._fitting.degeneracy import Inspector
from mixtura._fitting.exploration import MANY_COMPONENTS, explore, explore_many, improve
from mixtura._fitting.landscape import Landscape, Peak, Sample, sample_size
from mixtura._fitting.loop import Step, steps
from mixtura._fitting.rule import Estimate, Rule
from mixtura._fitting.specification import Specification
from mixtura._fitting.stopping import Fit, Stop, run
from mixtura._model.families import FAMILIES
from mixtura._model.mixture import Mixture
from mixtura._model.stacks import in_form
from mixtura._model.statistics import Moments

# A smaller max_iter asks for just those few steps, as in a loop of warm starts.
_ENOUGH_TO_EXPLORE = 20
# An early leap can cross to another optimum. Where passes are cheap, a given start goes without.
_PLAIN_ITERATIONS, _FEW_ROWS = 50, 10_000
_ROWS_PER_PARAMETER = 20
_MOST_SAMPLE_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class Task:
    """Maximum likelihood for one specification."""

    data: Dataset
    specification: Specification
    stop: Stop
    textbook: bool = False  # Plain EM from the start: no acceleration, no other starts, no moves.
    sample_rows: int | None = None

    @cached_property
    def rule(self) -> Rule:
        return self.specification.rule(self.data)

    @cached_property
    def inspector(self) -> Inspector:
        return self.specification.inspector(self.data, self.data.unit)

    @cached_property
    def sample(self) -> Sample:
        K, d = self.specification.n_components, self.data.n_columns
        size = sample_size(self.data.n_weighted, K, self.specification.n_parameters(d) // K)
        return Sample.of(self.data, self.sample_rows or size)

    @cached_property
    def landscape(self) -> Landscape:
        inspector = self.specification.inspector(self.data, self.sample.unit)
        return Landscape(self.sample, self.rule, inspector)

    def first_partition(self, rng: np.random.Generator) -> Moments:
        K, metric = self.specification.n_components, starts.standardised(self.sample)
        return self.with_noise(starts.k_means(self.sample, K, metric, self.rule.diagonal, rng))

    def with_noise(self, moments: Moments) -> Moments:
        return starts.with_noise(moments, starts.NOISE_SHARE if self.specification.noise else None)

    def solve(self, start: Moments, rng: np.random.Generator) -> Fit:
        """The best fit that can be found, beginning with this partition."""
        if self.textbook or self.stop.max_iter < _ENOUGH_TO_EXPLORE:
            return self.finish(self.scaled_up(start))
        if (larger := self.with_enough_rows(start)) is not self:
            return larger.solve(larger.first_partition(rng), rng)
        return self.settle(self.explore(start, rng).fit)

    def settle(self, found: Fit, stop: Stop | None = None) -> Fit:
        """Finish a fit that was found on the sample, with the largest components first."""
        fit = self.finish(self.scaled_up(self.largest_first(found.step.moments)), stop)
        sizes = fit.step.estimate.weights[: self.specification.n_components]
        if fit.converged and (np.diff(size_order(sizes, self.data.n_labelled)) < 0).any():
            fit = self.finish(self.scaled_up(self.largest_first(fit.step.moments)), stop)
        return fit._replace(approach=found.history) if self.sample.is_whole else fit

    def with_enough_rows(self, start: Moments) -> "Task":
        """Overlapping components say less per row, and on a small sample would fit its noise."""
        wanted = _ROWS_PER_PARAMETER * self.specification.n_parameters(self.data.n_columns)
        wanted = min(wanted, self.data.n_weighted // 4, _MOST_SAMPLE_CELLS // self.data.n_columns)
        if self.sample.is_whole or self.sample_rows or wanted < 2 * self.sample.weight:
            return self
        glimpse = self.landscape.ascend(start, Stop(0.0, 4)).step
        overlapping = glimpse.entropy > 0.25 * self.sample.weight
        return replace(self, sample_rows=wanted) if overlapping else self

    def explore(self, start: Moments, rng: np.random.Generator) -> Peak:
        specification = self.specification
        many = specification.n_components >= MANY_COMPONENTS and specification.family.volume == "V"
        if not many or self.sample_rows:  # Tying helps to place clusters, but not overlapping ones.
            return explore(self.landscape, self.landscape.peak(start), rng)
        shared = replace(specification, family=FAMILIES["EEI" if self.rule.diagonal else "EEE"])
        tied = Landscape(
            self.sample, shared.rule(self.data), shared.inspector(self.data, self.sample.unit)
        )
        return explore_many(self.landscape, tied, start, rng)

    def resume(self, start: Estimate, rng: np.random.Generator) -> Fit:
        """The optimum that a given start leads to. Only components that die are moved."""
        fit = self.finish(start, delay=_PLAIN_ITERATIONS if self.data.fits_in(_FEW_ROWS) else 0)
        if self.textbook or not fit.converged or not self.inspector.starved(fit.step).any():
            return fit
        peak = improve(self.landscape, self.landscape.peak(fit.step.estimate), 4, rng)
        revived = self.finish(self.scaled_up(peak.step.moments))
        fewer_dead = (
            self.inspector.starved(revived.step).sum() < self.inspector.starved(fit.step).sum()
        )
        return revived if fewer_dead and self.merit(revived) > self.merit(fit) else fit

    def finish(self, start: Estimate, stop: Stop | None = None, delay: int = 0) -> Fit:
        """Iterate over every row."""
        iterations = _progress.tracked("EM iterations", self.steps(start, delay))
        return run(iterations, stop or self.stop, self.rule.monotone and not self.textbook)

    def steps(self, start: Estimate, delay: int = 0) -> Iterator[Step]:
        return steps(self.data.source, self.rule, start, not self.textbook, delay)

    def given(
        self, weights: Floats, means: Floats, covariances: Stack, noise_share: float | None = None
    ) -> Estimate:
        """A start with just these parameters, and room for noise if the model has any."""
        weights = weights / weights.sum()
        if self.specification.noise:
            share = noise_share or starts.NOISE_SHARE
            weights = np.append((1 - share) * weights, share)
        covariances = in_form(covariances, self.rule.diagonal).copy()
        return self.specification.rule(self.data).given(weights, means.copy(), covariances)

    def starting_at(self, mixture: Mixture) -> Estimate:
        noise_share = mixture.noise.weight if mixture.noise else None
        return self.given(mixture.weights, mixture.means, mixture._stack, noise_share)

    def n_degenerate(self, step: Step) -> int:
        return int(self.inspector.degenerate(step).sum())

    def merit(self, fit: Fit) -> float:
        return self.inspector.merit(fit.step)

    def scaled_up(self, moments: Moments) -> Estimate:
        """The M step, from the moments of the sample as if they were those of all rows."""
        moments = moments.in_form(self.rule.diagonal)
        return self.rule.estimate(moments.scaled(self.data.weight / moments.counts.sum()))

    def largest_first(self, moments: Moments) -> Moments:
        """Labelled classes keep their places."""
        return moments.take(size_order(moments.sizes, self.data.n_labelled))


def size_order(sizes: Floats, n_fixed: int) -> Integers:
    # Rounding lets equal sizes keep their order, whatever the last digits say.
    free = np.round(sizes[n_fixed:] / sizes.sum(), 10)
    return np.append(np.arange(n_fixed), n_fixed + np.argsort(-free, kind="stable"))
