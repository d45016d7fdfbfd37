"""A model for prediction: the size and the shrinkage that do best on held-out rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._fit.borrowing import LONE
from mixtura._fit.entry import fit
from mixtura._fit.folds import Folds, rough_fits, without_few_gaps
from mixtura._fit.result import Result
from mixtura._fit.shrinking import first_shrinkage, tuned_shrinkage
from mixtura._fit.specification import Procedure, Specification
from mixtura._model.density import Density
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.normal import Moments
from mixtura._parts.part import Part
from mixtura._parts.priors import Shrinkage
from mixtura._parts.shared import Shared, overall
from mixtura._rows import Block
from mixtura._search import prediction

HeldOut = Sequence[tuple[Density, Block]]  # Rows, each with a fit that did not see them.
Loss = Callable[[HeldOut], Floats]  # One for each row, fold after fold.

_LEAST_LIFT = 1e-10  # Of a variance. Columns that repeat each other then still have a factor.


class Trial(NamedTuple):
    """One model on the folds."""

    shrinkage: Floats  # (4, 1, 1), in rows: ν, τ and ρ, and the weight for the independent columns.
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
    density: Density
    held_out: HeldOut  # Empty if the rows are too few for folds.
    refit: Callable[[int, Block], Density | None]  # The same model for the rows of a finer fold.
    reveals_rows: bool  # Whether even the largest component has only a row or two.


def fit_validated(
    data: Dataset, asked: Specification, seed: int, targets: Sequence[int] = ()
) -> Validated:
    """Fit the mixture with the best held-out p(x), or p(targets | the other columns).

    It has no component of one or two rows, whose mean would give them away.
    """
    table = Folds.of(data, prediction.FOLDS_TO_CHOOSE * prediction.ENOUGH_TO_CHOOSE)
    fits, trial = _best_size(table, asked, seed, targets)
    rows = table.rows if table.is_whole else data.all_rows()
    unit = 1.0 if table.is_whole else data.weight / data.n_weighted
    one_row = data.weight_of_one / data.weight

    def continued(start: Result, rows: Block, unit: float = 1.0) -> tuple[Density, bool]:
        model, statistics = _on_rows(start, rows, targets)
        shrinkage = unit * (trial.shrinkage if trial else first_weights(model))
        lone = are_lone(start.density, statistics, rows, one_row)
        return without(shrunk(model, statistics, shrinkage), lone & ~lone.all()), bool(lone.all())

    def refit(fold: int, rows: Block) -> Density | None:
        """A fold's rows lie within those of a coarser one, whose fit did not see them either."""
        start = fold % prediction.FOLDS_TO_CHOOSE
        return continued(fits[start % len(fits)], rows)[0] if fits else None

    if fits and not targets:  # The refits calibrate its scores, so it must be no better than they.
        whole = fits[0]
    else:
        procedure = Procedure(seed, tol=prediction.TOLERANCE)
        sizes = fits[0].specification.sizes if fits else asked.sizes[:1]
        start = Dataset.in_memory(without_few_gaps(rows, asked))
        whole = fit(start, replace(asked, sizes=sizes), procedure)
    density, reveals_rows = continued(whole, rows, unit)
    return Validated(density, trial.held_out if trial else (), refit, reveals_rows)


def are_lone(density: Density, statistics: Statistics, rows: Block, one_row: float) -> Flags:
    """Flag the components of fewer than three rows, of which each has at most this share."""
    counts = statistics.counts[0]
    if not (light := counts < LONE * one_row * counts.sum()).any():
        return light
    gamma = density.scores(rows.unweighted, "responsibilities").responsibilities
    return light & (gamma.sum(axis=0) < LONE)


def without(density: Density, dropped: Flags) -> Density:
    """Return the density of the other components."""
    model, estimate = density.only(np.flatnonzero(~dropped))
    return Density(model, Estimate.of(estimate.weights / estimate.weights.sum(), estimate.parts))


def first_weights(model: Model) -> Floats:
    """Return the shrinkage from which the tuning starts."""
    return np.append(first_shrinkage(model), prediction.FIRST_ROWS_OF_LEVELS)[:, None, None]


def tuned(
    fits: Sequence[tuple[Model, Statistics, Block]],
    loss: Loss,
    starts: Sequence[Floats],
    steps: Sequence[float] = prediction.SHRINKAGE_STEPS,
) -> Trial:
    """Return the trial of the best shrinkage, searched from the best of the starts.

    Each fold gives its model, the statistics of its kept rows, and its held-out rows.
    """

    @lru_cache(8)  # The best is asked for again. Each holds the folds' covariances.
    def trial(*weights: float) -> Trial:
        shrinkage = np.array(weights)[:, None, None]
        held_out = [(shrunk(model, kept, shrinkage), rows) for model, kept, rows in fits]
        return Trial(shrinkage, held_out, loss(held_out))

    def mean_loss(shrinkage: Floats) -> Floats:
        return np.array([trial(*shrinkage.flat).loss])

    start = min(starts, key=lambda own: trial(*own.flat).loss)
    limits = prediction.SHRINKAGE_BOUNDS, prediction.SHRINKAGE_GAIN
    parts, lends = fits[0][0].parts, fits[0][0].K > 1  # One component has none to borrow from.
    free = ([0, 1] * lends + [2]) * parts[0].is_joint + [3] * (lends and not parts[-1].is_joint)
    return trial(*tuned_shrinkage(mean_loss, start, steps, *limits, free).flat)


class _Floored(NamedTuple):
    """Shrinkage that holds up each variance. Its correlations are short of 1 already, so this does
    the work of the usual floor, and needs no eigendecomposition."""

    shrinkage: Shrinkage
    floor: Floats

    def applied(self, moments: Moments, N: Floats) -> tuple[Moments, Floats]:
        means, S = moments
        lift = np.maximum(self.floor - S.diagonal, _LEAST_LIFT * S.diagonal)
        return self.shrinkage.applied(Moments(means, S.plus(S.of_diagonal(lift))), N)


@dataclass(frozen=True, eq=False)
class _Smoothed(Shared):
    """Independent columns, to which each component adds imaginary rows from all components.

    So a level that a component has not shown is rare in it, and not impossible.
    """

    rows: Floats

    def log_density(self, parameters: Any, x: Any) -> Floats:
        return self.inner.log_density(parameters, x)

    def statistics(self, given: Any, x: Any, gamma: Floats, N: Floats) -> Any:
        return self.inner.statistics(given, x, gamma, N)

    def maximise(self, averages: Any, N: Floats, previous: Any) -> Any:
        smoothed = self.inner.pooled(averages, overall(averages, N), self.rows / (N + self.rows))
        return self.inner.maximise(smoothed, N + self.rows, previous)


def shrinking(model: Model, shrinkage: Floats) -> Model:
    """Return the model whose M step shrinks the components towards each other by these weights."""

    def shrunk_part(part: Any) -> Part[Any, Any]:
        if not part.is_joint:
            return _Smoothed(part.columns, part, shrinkage[3])
        return replace(part, floor=None, prior=_Floored(Shrinkage(*shrinkage[:3]), part.floor))

    return replace(model, parts=tuple(map(shrunk_part, model.parts)), monotone=False)


def shrunk(model: Model, statistics: Statistics, shrinkage: Floats) -> Density:
    """Return the density that one such M step gives."""
    return Density(model, shrinking(model, shrinkage).maximise(statistics))


def row_weights(held_out: HeldOut) -> Floats:
    return np.concatenate([rows.row_weights for _, rows in held_out])


def log_densities(held_out: HeldOut, hidden: Sequence[int] = ()) -> Floats:
    """log p(x) of each held-out row, without the hidden columns."""
    found = []
    for density, rows in held_out:
        X = rows.X.copy()
        X[:, hidden] = np.nan
        found.append(density.scores(Block(X), "log_density").log_density)
    return np.concatenate(found)


def log_loss(held_out: HeldOut, targets: Sequence[int] = ()) -> Floats:
    """−log p(x), or −log p(targets | the other columns). No stray row can outweigh the others."""
    losses = (log_densities(held_out, targets) if targets else 0) - log_densities(held_out)
    limit = np.quantile(losses, prediction.USUAL_SHARE) + prediction.STRAY_LOSS
    return np.minimum(losses, limit) + np.log1p(np.maximum(losses - limit, 0))


def _best_size(
    table: Folds, asked: Specification, seed: int, targets: Sequence[int]
) -> tuple[list[Result], Trial | None]:
    """Return the folds' fits of the best size, and its trial. Sizes rise only while that pays."""
    loss, d = partial(log_loss, targets=targets), table.rows.X.shape[1]
    folds = table.split(prediction.FOLDS_TO_CHOOSE, prediction.ENOUGH_TO_CHOOSE, seed)
    kept, spare = [without_few_gaps(fold.kept, asked) for fold in folds], list[Block]()
    if folds and not targets:  # Few folds make the choice, and the others fit only the winner.
        n = math.ceil(prediction.ENOUGH_FOR_A_DENSITY / len(folds[0].held_out))
        folds, kept, spare = folds[:n], kept[:n], kept[n:]
    chosen, best, failures = list[Result](), None, 0
    each = prediction.ROWS_PER_COMPONENT
    if not asked.family(asked.cells(d)[0], d).is_diagonal:
        each = max(each, d // prediction.COLUMNS_PER_ROW)
    least = prediction.LEAST_GAIN if targets else d * prediction.LEAST_GAIN_OF_A_COLUMN
    for K in asked.sizes:
        needed = K * (each if best else 1)
        if failures == prediction.PATIENCE or needed > min(map(len, kept + spare), default=0):
            break
        pairs = zip(results := rough_fits(kept, K, asked, seed), folds, strict=True)
        fits = [(*_on_rows(own, fold.kept, targets), fold.held_out) for own, fold in pairs]
        # The shrinkage of a smaller model is nearly right, and needs only the finer step.
        start = best.shrinkage if best else first_weights(fits[0][0])
        trial = tuned(fits, loss, [start], prediction.SHRINKAGE_STEPS[-1 if best else 0 :])
        failures += 1
        if best is None or trial.beats(best, least=least):
            chosen, best, failures = results, trial, 0
    if chosen and spare:
        chosen += rough_fits(spare, chosen[0].cell.n_components, asked, seed)
    return chosen, best


def _on_rows(result: Result, rows: Block, targets: Sequence[int]) -> tuple[Model, Statistics]:
    """Return the fit's model, with a lower floor under any predictors, and its E step on rows."""
    model, part = result.fitted_model, cast(Any, result.fitted_model.parts[0])
    if targets:
        floor = np.where(np.isin(part.columns, targets), 1, prediction.FLOOR_OF_PREDICTORS)
        model = replace(model, parts=(replace(part, floor=floor * part.floor),))
    return model, LocalSource.of(rows).expect(*result.density).statistics
