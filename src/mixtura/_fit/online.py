"""Stepwise online EM (Cappé and Moulines 2009): blend each batch's statistics into running ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._data.labels import check_labels
from mixtura._data.sample import Sample
from mixtura._data.sampling import distinct
from mixtura._em.loop import Step
from mixtura._fit.result import Result
from mixtura._fit.specification import Specification
from mixtura._fit.typed import as_fitted
from mixtura._fit.warmup import WarmUp
from mixtura._model.density import Density
from mixtura._model.emissions import in_own_units
from mixtura._model.mixture import density_of, emissions_of
from mixtura._model.noise import Noise, log_widths, rescaled
from mixtura._model.variables import logged_columns
from mixtura._parts.deconvolution import for_errors
from mixtura._parts.factor import Factor
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.part import Part
from mixtura._refusals import Feature
from mixtura._rows import Block
from mixtura._search.degeneracy import Diagnosis, variance_floor

# The first n of N rows keep the share (n / N) ** _POWER, however they came in batches. 1 is the
# plain average; a higher power forgets the poor early responsibilities, and averages fewer rows.
_POWER = 4
_ROWS_TO_SHOW_RESOLUTION = 512


@dataclass(frozen=True, eq=False)
class Stream:
    """All that is kept of the rows seen so far."""

    model: Model
    box: Noise | None  # Like the model, over the logarithms of lognormal columns.
    statistics: Statistics  # Their counts sum to the weight of all those rows.
    n_rows: int
    unit: float
    recent: Block | None = None  # Rows that show the resolution.
    pending: Block | None = None  # Later ones, still too few to show theirs.
    warm_up: WarmUp | None = None

    @staticmethod
    def after(result: Result, first: Dataset | None = None, searches: bool = False) -> "Stream":
        """Return the stream that continues a fit. `first` is its data, if that is at hand."""
        assert result.statistics is not None
        unit = min(1.0, float(result.statistics.counts.sum()) / result.n_rows)
        box = rescaled(result.box, logged_columns(result.specification.variables or ()), np.log)
        stream = Stream(result.fitted_model, box, result.statistics, result.n_rows, unit)
        if first is None:
            return stream
        first, _ = as_fitted(first, result.specification)
        warm_up = WarmUp.after(first, result.specification) if searches else None
        return replace(stream, recent=first.sample(_ROWS_TO_SHOW_RESOLUTION), warm_up=warm_up)


def check(known: Result, specification: Specification, batch: Dataset) -> None:
    """Refuse a batch, or settings, that cannot continue this stream."""
    rank = specification.n_factors or known.specification.n_factors
    if replace(specification, n_factors=rank) != known.specification:
        raise ValueError(
            "n_components, covariance_type, n_factors, reg_covar, noise, prior and fixed cannot "
            "change between batches; restore them, or start anew with fit."
        )
    known.specification.refuse_conflicts(batch, Feature.PARTIAL_FIT)
    if batch.classes and not known.classes:
        raise ValueError(
            "The labels are class names, but the components have none; "
            "give the first partial_fit all the names as classes."
        )
    check_labels(batch.n_labelled, known.cell.n_components)


def update(
    stream: Stream, known: Result, batch: Dataset, forgetting_rate: float
) -> tuple[Stream, Result]:
    """Blend in a batch by s ← (1 − η) s + η s_batch, and take the M step.

    The result's likelihood is that of the batch.
    """
    batch, jacobian = as_fitted(batch, known.specification)
    stream = _with_resolution(stream, batch)
    if known.specification.noise is True:
        stream = _with_larger_box(stream, batch)
    stream, searched = _warmed(stream, known.specification, batch)
    model = for_errors(stream.model, batch.has_errors)
    current = searched or _as_estimate(known, model, stream.n_rows)
    own = batch.source.expect(model, current).statistics
    statistics = _blended(model, stream.statistics, own, forgetting_rate)

    estimate = model.maximise(statistics, current)
    _, log_likelihood, entropy = batch.source.expect(model, estimate, statistics=False)
    if np.isnan(log_likelihood[0]):
        raise ValueError(
            "A covariance became singular; leave reg_covar at its default, or raise it."
        )
    step = Step(estimate, statistics, log_likelihood, entropy, log_likelihood)
    rows = next(rows for rows in (stream.recent, stream.pending) if rows is not None)
    diagnosis = Diagnosis(
        Sample.of_rows(rows),
        for_errors(model, rows.errors is not None),
        step,
        np.array([stream.unit]),
    )
    stream = replace(stream, statistics=statistics, n_rows=stream.n_rows + batch.n_weighted)
    variables = known.specification.variables or ()
    return stream, replace(
        known,
        density=Density(in_own_units(model, variables), estimate),
        statistics=statistics,
        log_likelihood=float(log_likelihood[0]) + jacobian,
        box=rescaled(stream.box, logged_columns(variables), np.exp),
        causes=diagnosis.causes(0, batch.columns),
        likeness=None,  # It is that of the first batch alone.
    )


def _as_estimate(known: Result, model: Model, n_rows: int) -> Estimate:
    """Return the mixture's parameters, which the user may have edited, for the next E step."""
    mixture, joint = known.mixture, next((own for own in model.parts if own.is_joint), None)
    # The running statistics are those of the factors in their own order, and not the mixture's.
    is_factor = isinstance(joint, Factor)
    parts = known.density.estimate.parts if is_factor else emissions_of(mixture).as_batch(joint)
    loose = (part.loosened(own, n_rows) for part, own in zip(model.parts, parts, strict=True))
    return Estimate.of(density_of(mixture).estimate.weights, tuple(loose))


def _blended(model: Model, old: Statistics, new: Statistics, forgetting_rate: float) -> Statistics:
    before, added = old.counts.sum(), new.counts.sum()
    eta = max(-np.expm1(-_POWER * np.log1p(added / before)), forgetting_rate)
    seen = before + added
    return model.pooled(old.scaled_to((1 - eta) * seen), new.scaled_to(eta * seen))


def _warmed(
    stream: Stream, specification: Specification, batch: Dataset
) -> tuple[Stream, Estimate | None]:
    """Return the stream with the batch among its first rows, and a new estimate if a search ran."""
    if stream.warm_up is None:
        return stream, None
    warm_up = stream.warm_up.extended(batch)
    if not warm_up.is_due:
        return replace(stream, warm_up=warm_up), None
    problem, found = warm_up.search(specification, stream.statistics)
    statistics = found.scaled_to(stream.statistics.counts.sum())
    recent = problem.tables[0].sample(_ROWS_TO_SHOW_RESOLUTION)
    stream = replace(stream, model=problem.model, box=problem.boxes[0], statistics=statistics)
    return replace(stream, recent=recent, warm_up=warm_up.after_search()), problem.model.maximise(
        statistics
    )


def _with_resolution(stream: Stream, batch: Dataset) -> Stream:
    """Lower the floor where new rows are recorded more finely than the first were.

    A handful of rows would hide the grid that they lie on, so small batches wait for more.
    """
    rows = batch.sample(_ROWS_TO_SHOW_RESOLUTION)
    rows = rows if stream.pending is None else distinct(Block.joined([stream.pending, rows]))
    too_few = len(rows) < min(stream.n_rows, _ROWS_TO_SHOW_RESOLUTION // 2)
    low, high = rows.extent.extremes
    if too_few or (low > high).any():
        return replace(stream, pending=rows[: 2 * _ROWS_TO_SHOW_RESOLUTION])
    parts = tuple(_with_floor(part, rows, stream.model) for part in stream.model.parts)
    return replace(stream, model=replace(stream.model, parts=parts), recent=rows, pending=None)


def _with_floor(part: Part[Any, Any], rows: Block, model: Model) -> Part[Any, Any]:
    """Return the part with a floor no higher than the resolution of these rows."""
    if not isinstance(part, Gaussian | Factor) or part.floor is None:
        return part
    resolution = Sample.of_rows(rows).resolution.restricted(part.columns)
    constraints = part.constraints if isinstance(part, Gaussian) else None
    new = (
        variance_floor(resolution, constraints, model.tables) if constraints else resolution.finest
    )
    low, high = rows.extent.extremes[:, part.columns]
    floor = np.where(low == high, part.floor, np.minimum(part.floor, new))
    if constraints and constraints.of_each(lambda family: family.shape == "I")[0]:
        floor = np.full_like(floor, floor.max())
    return replace(part, floor=floor)


def _with_larger_box(stream: Stream, batch: Dataset) -> Stream:
    """Return the stream with a noise box that also covers the batch."""
    assert stream.box is not None
    low, high = (
        np.minimum(stream.box.low, batch.extremes[0]),
        np.maximum(stream.box.high, batch.extremes[1]),
    )
    box = Noise(stream.box.weight, low, high)
    return replace(stream, box=box, model=replace(stream.model, noise=log_widths(box)[None]))
