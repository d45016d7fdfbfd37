"""A model for prediction: the size and the shrinkage that do best on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.families import family_named
from mixtura._data.dataset import Dataset
from mixtura._fit.entry import fit
from mixtura._fit.folds import Deck
from mixtura._fit.result import as_mixture
from mixtura._fit.rough import rough_fits
from mixtura._fit.shrinking import first_shrinkage
from mixtura._fit.specification import Procedure, Specification
from mixtura._model.density import Density
from mixtura._model.mixture import Mixture
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Model, Statistics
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
        """By more than chance would give, on the same rows."""
        gains, weights = other.losses - self.losses, self.weights
        gain = np.average(gains, weights=weights)
        error = np.sqrt(np.average(np.square(gains - gain), weights=weights) / weights.sum())
        return bool(gain > max(lead * error, least))


class Validated(NamedTuple):
    mixture: Mixture
    held_out: HeldOut  # Empty if the rows are too few for folds.
    refit: Callable[[Sequence[Block]], list[Mixture | None]]  # The same model for other rows.


def fit_validated(
    data: Dataset, sizes: Sequence[int], family: str, seed: int, targets: Sequence[int] = ()
) -> Validated:
    """For p(x), or for p(targets | the other columns)."""
    deck = Deck.of(data, prediction.FOLDS_TO_CHOOSE * prediction.ENOUGH_TO_CHOOSE)
    K, trial = _best_size(deck, sizes, family, seed, targets)
    if deck.is_whole:
        data = replace(Dataset.in_memory(deck.rows), schema=data.schema)
    if targets:
        result = fit(
            data, Specification((K,), (family,)), Procedure(seed, tol=prediction.TOLERANCE)
        )
        model, statistics = result.fitted_model, result.statistics
    else:  # Its scores are calibrated by those of the refits, so it must be no better than they.
        (only,) = rough_fits([data.all_rows()], K, family, seed)
        model, statistics = only.model, only.step.statistics
    shrinkage = trial.shrinkage if trial else first_shrinkage(model)

    def mixture(model: Model, statistics: Statistics, unit: float = 1.0) -> Mixture:
        density = shrunk(_for_targets(model, targets), statistics, unit * shrinkage)
        return as_mixture(density, None, data.schema, None)

    def refit(blocks: Sequence[Block]) -> list[Mixture | None]:
        if min(map(len, blocks)) < K:
            return [None for _ in blocks]
        return [
            mixture(own.model, own.step.statistics) for own in rough_fits(blocks, K, family, seed)
        ]

    assert statistics is not None
    unit = 1.0 if deck.is_whole else data.weight / data.n_weighted
    whole = mixture(model, statistics, unit)
    return Validated(whole, trial.held_out if trial else (), refit)


def tuned(
    fits: Sequence[tuple[Model, Statistics, Block]],
    loss: Loss,
    starts: Sequence[Floats],
    steps: Sequence[float] = prediction.SHRINKAGE_STEPS,
) -> Trial:
    """From each fold's model, the statistics of its kept rows, and its held-out ones.

    A change of shrinkage needs only an M step, so each weight is moved in turn while that gains.
    """

    def trial(shrinkage: Floats) -> Trial:
        held_out = [(shrunk(model, kept, shrinkage), rows) for model, kept, rows in fits]
        return Trial(shrinkage, held_out, loss(held_out))

    best = min(map(trial, starts), key=lambda own: own.loss)
    seen = {tuple(start.flat) for start in starts}
    for step, which, sign in product(steps, np.eye(3), (1, -1)):
        while True:
            factors = step ** (sign * which[:, None, None])
            moved = np.clip(best.shrinkage * factors, *prediction.SHRINKAGE_BOUNDS)
            if tuple(moved.flat) in seen:
                break
            seen.add(tuple(moved.flat))
            if not (found := trial(moved)).loss < best.loss - prediction.SHRINKAGE_GAIN:
                break
            best = found
    return best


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
    (part,) = model.parts
    assert isinstance(part, Gaussian)
    assert part.floor is not None
    prior: Any = _Floored(Shrinkage(*shrinkage), part.floor)
    return replace(model, parts=(replace(part, floor=None, prior=prior),), monotone=False)


def shrunk(model: Model, statistics: Statistics, shrinkage: Floats) -> Density:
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
    deck: Deck, sizes: Sequence[int], family: str, seed: int, targets: Sequence[int]
) -> tuple[int, Trial | None]:
    """The sizes rise, and are tried only while they pay."""
    loss = partial(log_loss, targets=targets)
    folds = deck.folds(prediction.FOLDS_TO_CHOOSE, prediction.ENOUGH_TO_CHOOSE, seed)
    kept, size, best, failures = [fold.kept for fold in folds], sizes[0], None, 0
    d, each = deck.rows.X.shape[1], prediction.ROWS_PER_COMPONENT
    each = (
        each if family_named(family, d).is_diagonal else max(each, d // prediction.COLUMNS_PER_ROW)
    )
    least = prediction.LEAST_GAIN if targets else d * prediction.LEAST_GAIN_OF_A_COLUMN
    for K in sizes:
        needed = K * (each if best else 1)
        if failures == prediction.PATIENCE or needed > min(map(len, kept), default=0):
            break
        pairs = zip(rough_fits(kept, K, family, seed), folds, strict=True)
        fits = [
            (_for_targets(own.model, targets), own.step.statistics, fold.held_out)
            for own, fold in pairs
        ]
        # The shrinkage of a smaller model is nearly right, and needs only the finer step.
        start = best.shrinkage if best else first_shrinkage(fits[0][0])
        trial = tuned(fits, loss, [start], prediction.SHRINKAGE_STEPS[-1 if best else 0 :])
        failures += 1
        if best is None or trial.beats(best, least=least):
            size, best, failures = K, trial, 0
    return size, best


def _for_targets(model: Model, targets: Sequence[int]) -> Model:
    (part,) = model.parts
    assert isinstance(part, Gaussian)
    assert part.floor is not None
    given = np.isin(part.columns, targets, invert=True) & bool(targets)
    floor = np.where(given, prediction.FLOOR_OF_PREDICTORS, 1) * part.floor
    return replace(model, parts=(replace(part, floor=floor),))
