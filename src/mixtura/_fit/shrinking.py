"""How far to shrink each covariance, by cross-validation on the partition of a first fit."""

from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.sample import Sample
from mixtura._engine import passes
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Model, Statistics
from mixtura._parts.normal import Normal
from mixtura._parts.priors import Shrinkage
from mixtura._search import wide
from mixtura._search.pool import Pool
from mixtura._search.proposals import k_means
from mixtura._search.rounds import challenged

Fold = tuple[Statistics, Statistics]  # Of the rows to fit, and of those that are held out.


def chosen_shrinkage(first: Pool) -> Floats:
    """(3, B, 1): each cell's ν, τ and ρ, in rows. The pool's cells have the first shrinkage."""
    first = challenged(first, [k_means(first.effort.n_starts)])
    model, rows = first.models, first_shrinkage(first.models)
    folds, unit = _folds(first), first.sample.unit[model.tables, None]

    def score(rows: Floats) -> Floats:
        shrunk = with_shrinkage(model, rows * unit)
        return sum(_held_out(shrunk, *fold, unit) for fold in folds) + np.zeros(len(model))

    best = score(rows)
    for step in wide.SHRINKAGE_STEPS:
        for factors in np.eye(3)[..., None, None]:
            for sign in (1, -1):
                trial = np.maximum(rows * step ** (sign * factors), wide.LEAST_SHRINKAGE)
                better = (found := score(trial)) > best + 1e-6 * unit[:, 0]
                rows, best = np.where(better[:, None], trial, rows), np.where(better, found, best)
    return rows


def first_shrinkage(model: Model) -> Floats:
    d = len(model.parts[0].columns)
    rows = [wide.FIRST_ROWS_PER_COLUMN * d, wide.FIRST_ROWS_OF_VARIANCES, d]
    return np.array(rows, float)[:, None, None].repeat(len(model), axis=1)


def with_shrinkage(model: Model, weights: Floats) -> Model:
    part, *others = model.parts
    assert isinstance(part, Gaussian)
    return replace(model, parts=(replace(part, prior=Shrinkage(*weights)), *others))


def _folds(first: Pool) -> list[Fold]:
    model, sample, estimate = first.models, first.sample, first.best.step.estimate
    dear = model.parts[0].work() * len(model.parts[0].columns) > wide.DEAR_FACTORISATION
    n_folds = wide.FEWEST_FOLDS if dear else wide.N_FOLDS
    place = np.arange(len(sample.rows)) % n_folds  # The rows are sorted, so each fold is even.

    def statistics(sample: Sample, chosen: Floats) -> Statistics:
        rows = replace(sample.rows, weights=sample.weights * (chosen + 1e-12))
        return model.trimmed(passes.expect(rows, model, estimate).statistics)

    return [
        (statistics(sample, place != fold), statistics(sample, place == fold))
        for fold in range(n_folds)
    ]


def _held_out(model: Model, fitted: Statistics, held: Statistics, unit: Floats) -> Floats:
    """(B,): Σ_n Σ_k γ_nk log N(x_n | μ_k, Σ_k) over the held-out rows, from their moments."""
    N, (means, S, *_) = fitted.counts[:, : model.K], held.parts[0]
    normal = Normal(*model.parts[0].maximise(fitted.parts[0], N, None)[:2])
    distances = normal.precisions.trace_with(S.plus(S.outer(means - normal.means)))
    # A component whose only row is held out has no mean.
    return np.vecdot(held.counts[:, : model.K] * (unit / 2 < N), normal.log_peak - distances / 2)
