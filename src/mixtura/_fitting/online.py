"""Stepwise online EM (Cappé and Moulines 2009): blend each batch's statistics into running ones."""

from dataclasses import dataclass, replace

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._data.resolution import Resolution
from mixtura._data.sampling import distinct
from mixtura._fitting.degeneracy import Inspector
from mixtura._fitting.loop import Step, expect
from mixtura._fitting.rule import Estimate, MaximumLikelihood
from mixtura._fitting.specification import Specification
from mixtura._fitting.task import Task
from mixtura._fitting.warmup import WarmUp
from mixtura._kernel.block import Block
from mixtura._model.mixture import Mixture
from mixtura._model.noise import Noise
from mixtura._model.stacks import in_form
from mixtura._model.statistics import Moments

# The first n of N rows keep the share (n / N) ** _POWER, however they came in batches. 1 is the
# plain average; a higher power forgets the poor early responsibilities, and averages fewer rows.
_POWER = 4
_ROWS_TO_SHOW_RESOLUTION = 512


@dataclass(frozen=True, eq=False)
class Stream:
    """All that is kept of the rows seen so far."""

    specification: Specification
    rule: MaximumLikelihood
    inspector: Inspector
    moments: Moments  # Their counts sum to the weight of all those rows.
    n_rows: int
    pending: Block | None = None  # Recent rows, still too few to show their resolution.
    warm_up: WarmUp | None = None

    @staticmethod
    def after(task: Task, step: Step) -> "Stream":
        assert isinstance(task.rule, MaximumLikelihood)
        n_rows = task.data.n_weighted
        return Stream(task.specification, task.rule, task.inspector, step.moments, n_rows)

    def warming_up(self, first: Dataset) -> "Stream":
        return replace(self, warm_up=WarmUp.after(first, self.specification))


def check(stream: Stream, specification: Specification, model: Mixture, batch: Dataset) -> None:
    """Refuse a batch, or settings, that cannot continue this stream."""
    if specification != stream.specification:
        raise ValueError(
            "n_components, covariance_type, reg_covar and noise cannot change between batches; "
            "restore them, or start anew with fit."
        )
    if batch.classes and not model.classes:
        raise ValueError(
            "The labels are class names, but the components have none; "
            "give the first partial_fit all the names as classes."
        )
    if batch.n_labelled > model.n_components:
        raise ValueError(f"The labels are out of range for {model.n_components} components.")


def update(
    stream: Stream, model: Mixture, batch: Dataset, forgetting_rate: float
) -> tuple[Stream, Step]:
    """s ← (1 − η) s + η s_batch, then the M step. The step's likelihood is that of the batch."""
    stream = _with_box(_with_resolution(stream, batch), batch)
    stream, searched = _warmed(stream, batch)
    rule, covariances = stream.rule, in_form(model._stack, stream.rule.diagonal)
    current = searched or rule.given(model._prior, model.means.copy(), covariances)
    own = expect(batch.source, rule, current).moments
    moments = _blended(stream.moments, own, forgetting_rate)

    estimate = rule.estimate(moments, current)
    found = batch.source.statistics(estimate.terms, estimate.means[:0], 1)
    step = Step(estimate, moments, found.log_likelihood, found.entropy, found.log_likelihood)
    return replace(stream, moments=moments, n_rows=stream.n_rows + batch.n_weighted), step


def _blended(old: Moments, new: Moments, forgetting_rate: float) -> Moments:
    before, added = old.counts.sum(), new.counts.sum()
    seen = before + added
    eta = max(-np.expm1(-_POWER * np.log1p(added / before)), forgetting_rate)
    return old.scaled((1 - eta) * seen / before).pooled_with(new.scaled(eta * seen / added))


def _warmed(stream: Stream, batch: Dataset) -> tuple[Stream, Estimate | None]:
    """The stream with the batch among its first rows, and a new estimate if a search was due."""
    if stream.warm_up is None:
        return stream, None
    warm_up = stream.warm_up.extended(batch)
    if not warm_up.is_due:
        return replace(stream, warm_up=warm_up), None
    task, found = warm_up.search(stream.specification, stream.moments)
    rule, inspector = stream.specification.rule(task.data), task.inspector
    moments = found.scaled(stream.moments.counts.sum() / found.counts.sum())
    stream = replace(stream, rule=rule, inspector=inspector, moments=moments)
    return replace(stream, warm_up=warm_up.after_search()), rule.estimate(moments)


def _with_resolution(stream: Stream, batch: Dataset) -> Stream:
    """Lower the floor where new rows are recorded more finely than the first were.

    A handful of rows would hide the grid that they lie on, so small batches wait for more.
    """
    rows = batch.sample(_ROWS_TO_SHOW_RESOLUTION)
    rows = rows if stream.pending is None else distinct(Block.joined([stream.pending, rows]))
    too_few = len(rows) < min(stream.n_rows, _ROWS_TO_SHOW_RESOLUTION // 2)
    if too_few or np.isnan(rows.X).all(axis=0).any():
        return replace(stream, pending=rows if too_few else None)
    resolution, rule = Resolution.of(rows), stream.rule
    inspector = replace(stream.inspector, resolution=resolution)
    if rule.floor is not None:
        varied = resolution.floor(rule.diagonal).copy()
        constant = np.nanmin(rows.X, axis=0) == np.nanmax(rows.X, axis=0)
        varied[constant] = rule.floor[constant]
        rule = replace(rule, floor=np.minimum(rule.floor, rule.family.floor(varied)))
    return replace(stream, rule=rule, inspector=inspector, pending=None)


def _with_box(stream: Stream, batch: Dataset) -> Stream:
    """A noise box that came from the data grows with it."""
    box = stream.rule.noise
    if box is None or stream.specification.noise is not True:
        return stream
    low, high = np.minimum(box.low, batch.extremes[0]), np.maximum(box.high, batch.extremes[1])
    return replace(stream, rule=replace(stream.rule, noise=Noise(box.weight, low, high)))
