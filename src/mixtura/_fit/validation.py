"""A model for prediction: the size and the shrinkage that do best on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._covariance.families import family_named
from mixtura._data.dataset import Dataset
from mixtura._fit.borrowing import FEWEST_ROWS_OF_A_GROUP
from mixtura._fit.entry import fit
from mixtura._fit.folds import Folds, rough_fits
from mixtura._fit.result import Result, as_mixture
from mixtura._fit.shrinking import first_shrinkage, tuned_shrinkage
from mixtura._fit.specification import Procedure, Specification
from mixtura._model.density import Density
from mixtura._model.mixture import Mixture
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.normal import Moments
from mixtura._parts.priors import Shrinkage
from mixtura._rows import Block
from mixtura._search import prediction

HeldOut = Sequence[tuple[Density, Block]]  # Rows, each with a fit that did not see them.
Loss = Callable[[HeldOut], Floats]  # One for each row, fold after fold.

_LEAST_LIFT = 1e-10  # Of a variance. Columns that repeat each other then still have a factor.


class Trial(NamedTuple):
    """One model on the folds."""

    shrinkage: Floats  # (3, 1, 1): ν, τ and ρ, in rows.
    held_out: HeldOut
    losses: Floats

    @property
    def weights(self) -> Floats:
        return row_weights(self.held_out)

    @property
    def loss(self) -> float:
        return float(np.average(self.losses, weights=self.weights))

    def beats(
        self, other: "Trial", lead: float = prediction.LEAD, least: float = prediction.LEAST_GAIN
    ) -> bool:
        """Whether its loss on the same rows is lower by more than chance would give."""
        gains, weights = other.losses - self.losses, self.weights
        gain = np.average(gains, weights=weights)
        error = np.sqrt(np.average(np.square(gains - gain), weights=weights) / weights.sum())
        return bool(gain > max(lead * error, least))


class Validated(NamedTuple):
    mixture: Mixture
    held_out: HeldOut  # Empty if the rows are too few for folds.
    refit: Callable[[Sequence[Block]], list[Mixture | None]]  # The same model for other rows.
    reveals_rows: bool  # Whether even the largest component has only a row or two.


def fit_validated(
    data: Dataset, sizes: Sequence[int], family: str, seed: int, targets: Sequence[int] = ()
) -> Validated:
    """Fit the mixture with the best held-out p(x), or p(targets | the other columns).

    A mixture for p(x) has no component of one or two rows, whose mean would give them away.
    """
    table = Folds.of(data, prediction.FOLDS_TO_CHOOSE * prediction.ENOUGH_TO_CHOOSE)
    K, trial = _best_size(table, sizes, family, seed, targets)
    rows = table.rows if table.is_whole else data.all_rows()
    if targets:
        procedure = Procedure(seed, tol=prediction.TOLERANCE)
        whole = fit(Dataset.in_memory(rows), Specification((K,), (family,)), procedure)
    else:  # Its scores are calibrated by those of the refits, so it must be no better than they.
        (whole,) = rough_fits([rows], K, family, seed)
    shrinkage = trial.shrinkage if trial else first_shrinkage(whole.fitted_model)
    one_row = data.weight_of_one / data.weight

    def mixture(result: Result, rows: Block, unit: float = 1.0) -> Mixture:
        density = shrunk(*_for_targets(result, targets), unit * shrinkage)
        if not targets and (lone := _are_lone(result, rows, one_row)).any() and not lone.all():
            model, estimate = density.only(np.flatnonzero(~lone))
            weights = estimate.weights / estimate.weights.sum()
            density = Density(model, Estimate.of(weights, estimate.parts))
        return as_mixture(density, None, data.schema, None)

    def refit(blocks: Sequence[Block]) -> list[Mixture | None]:
        if min(map(len, blocks)) < K:
            return [None for _ in blocks]
        return [*map(mixture, rough_fits(blocks, K, family, seed), blocks)]

    unit = 1.0 if table.is_whole else data.weight / data.n_weighted
    reveals_rows = bool(_are_lone(whole, rows, one_row).all())
    held_out = trial.held_out if trial else ()
    return Validated(mixture(whole, rows, unit), held_out, refit, reveals_rows)


def _are_lone(result: Result, rows: Block, one_row: float) -> Flags:
    """Flag the components of fewer than three rows, of which each has at most this share."""
    few = FEWEST_ROWS_OF_A_GROUP - 0.5
    if not (light := result.density.estimate.weights[0] < few * one_row).any():
        return light
    gamma = result.density.scores(rows.unweighted, "responsibilities").responsibilities
    return light & (gamma.sum(axis=0) < few)


def tuned(
    fits: Sequence[tuple[Model, Statistics, Block]],
    loss: Loss,
    starts: Sequence[Floats],
    steps: Sequence[float] = prediction.SHRINKAGE_STEPS,
) -> Trial:
    """Return the trial of the best shrinkage, searched from the best of the starts.

    Each fold gives its model, the statistics of its kept rows, and its held-out rows.
    """

    def trial(shrinkage: Floats) -> Trial:
        held_out = [(shrunk(model, kept, shrinkage), rows) for model, kept, rows in fits]
        return Trial(shrinkage, held_out, loss(held_out))

    def mean_loss(shrinkage: Floats) -> Floats:
        return np.array([trial(shrinkage).loss])

    start = min(starts, key=lambda own: trial(own).loss) if len(starts) > 1 else starts[0]
    limits = prediction.SHRINKAGE_BOUNDS, prediction.SHRINKAGE_GAIN
    return trial(tuned_shrinkage(mean_loss, start, steps, *limits) if steps else start)


class _Floored(NamedTuple):
    """Shrinkage that holds up each variance. Its correlations are short of 1 already, so this does
    the work of the usual floor, and needs no eigendecomposition."""

    shrinkage: Shrinkage
    floor: Floats

    def applied(self, moments: Moments, N: Floats) -> tuple[Moments, Floats]:
        means, S = moments
        lift = np.maximum(self.floor - S.diagonal, _LEAST_LIFT * S.diagonal)
        return self.shrinkage.applied(Moments(means, S.plus(S.of_diagonal(lift))), N)


def shrinking(model: Model, shrinkage: Floats) -> Model:
    """Return the model whose M step shrinks the covariances by these weights."""
    (part,) = model.parts
    assert isinstance(part, Gaussian)
    assert part.floor is not None
    prior: Any = _Floored(Shrinkage(*shrinkage), part.floor)
    return replace(model, parts=(replace(part, floor=None, prior=prior),), monotone=False)


def shrunk(model: Model, statistics: Statistics, shrinkage: Floats) -> Density:
    """Return the density that one such M step gives."""
    return Density(model, shrinking(model, shrinkage).maximise(statistics))


def row_weights(held_out: HeldOut) -> Floats:
    return np.concatenate([rows.row_weights for _, rows in held_out])


def log_densities(held_out: HeldOut, hidden: Sequence[int] = ()) -> Floats:
    """log p(x) of each held-out row, without the hidden columns."""
    found = []
    for density, rows in held_out:
        X = np.where(np.isin(np.arange(rows.X.shape[1]), hidden), np.nan, rows.X)
        found.append(density.scores(Block(X), "log_density").log_density)
    return np.concatenate(found)


def log_loss(held_out: HeldOut, targets: Sequence[int] = ()) -> Floats:
    """−log p(x), or −log p(targets | the other columns). No stray row can outweigh the others."""
    losses = (log_densities(held_out, targets) if targets else 0) - log_densities(held_out)
    limit = np.quantile(losses, prediction.USUAL_SHARE) + prediction.STRAY_LOSS
    return np.minimum(losses, limit) + np.log1p(np.maximum(losses - limit, 0))


def _best_size(
    table: Folds, sizes: Sequence[int], family: str, seed: int, targets: Sequence[int]
) -> tuple[int, Trial | None]:
    """Return the best of the rising sizes with its trial. They are tried only while they pay."""
    loss = partial(log_loss, targets=targets)
    folds = table.split(prediction.FOLDS_TO_CHOOSE, prediction.ENOUGH_TO_CHOOSE, seed)
    kept, size, best, failures = [fold.kept for fold in folds], sizes[0], None, 0
    d, each = table.rows.X.shape[1], prediction.ROWS_PER_COMPONENT
    each = (
        each if family_named(family, d).is_diagonal else max(each, d // prediction.COLUMNS_PER_ROW)
    )
    least = prediction.LEAST_GAIN if targets else d * prediction.LEAST_GAIN_OF_A_COLUMN
    for K in sizes:
        needed = K * (each if best else 1)
        if failures == prediction.PATIENCE or needed > min(map(len, kept), default=0):
            break
        pairs = zip(rough_fits(kept, K, family, seed), folds, strict=True)
        fits = [(*_for_targets(own, targets), fold.held_out) for own, fold in pairs]
        # The shrinkage of a smaller model is nearly right, and needs only the finer step.
        start = best.shrinkage if best else first_shrinkage(fits[0][0])
        trial = tuned(fits, loss, [start], prediction.SHRINKAGE_STEPS[-1 if best else 0 :])
        failures += 1
        if best is None or trial.beats(best, least=least):
            size, best, failures = K, trial, 0
    return size, best


def _for_targets(result: Result, targets: Sequence[int]) -> tuple[Model, Statistics]:
    """Return the fit's model, with a lower floor under any predictors, and its statistics."""
    (part,) = (model := result.fitted_model).parts
    assert result.statistics is not None
    assert isinstance(part, Gaussian)
    assert part.floor is not None
    given = np.isin(part.columns, targets, invert=True) & bool(targets)
    floor = np.where(given, prediction.FLOOR_OF_PREDICTORS, 1) * part.floor
    return replace(model, parts=(replace(part, floor=floor),)), result.statistics
