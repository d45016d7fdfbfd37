"""How far to shrink each covariance: the three weights ν, τ and ρ, by cross-validation.

A change of shrinkage needs only an M step on each fold's statistics, and no new fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.sample import Sample
from mixtura._engine import passes
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.normal import Normal
from mixtura._parts.priors import Shrinkage
from mixtura._search import wide


def tuned_shrinkage(
    loss: Callable[[Floats], Floats],
    start: Floats,
    steps: Sequence[float],
    bounds: tuple[float, float],
    least_gain: Floats | float,
    free: Sequence[int] = range(3),
) -> Floats:
    """Return the (weights, B, 1) that minimise a (B,) loss, by coordinate descent.

    Each `free` one in turn is multiplied or divided by each step, for as long as that gains.
    """
    best, lowest, seen = start, loss(start), {start.tobytes()}
    for step, which, sign in product(steps, np.eye(len(start))[[*free], :, None, None], (1, -1)):
        while (moved := np.clip(best * step ** (sign * which), *bounds)).tobytes() not in seen:
            seen.add(moved.tobytes())
            better = (found := loss(moved)) < lowest - least_gain
            best, lowest = np.where(better[:, None], moved, best), np.where(better, found, lowest)
    return best


def first_shrinkage(model: Model) -> Floats:
    """Return the (3, B, 1) weights from which the tuning starts, in rows."""
    d = len(model.parts[0].columns)
    rows = [wide.FIRST_ROWS_PER_COLUMN * d, wide.FIRST_ROWS_OF_VARIANCES, d]
    return np.array(rows, float)[:, None, None].repeat(len(model), axis=1)


def with_shrinkage(model: Model, weights: Floats) -> Model:
    part, *others = model.parts
    assert isinstance(part, Gaussian)
    return replace(model, parts=(replace(part, prior=Shrinkage(*weights)), *others))


def chosen_shrinkage(sample: Sample, model: Model, estimate: Estimate) -> Floats:
    """Return the weights of `prior="auto"` in rows, on the partition that a first fit gives."""
    dear = model.parts[0].work() * len(model.parts[0].columns) > wide.DEAR_FACTORISATION
    n_folds = wide.FEWEST_FOLDS if dear else wide.N_FOLDS
    place = np.arange(len(sample.rows)) % n_folds  # The rows are sorted, so each fold is even.
    unit = sample.unit[model.tables, None]

    def statistics(chosen: Floats) -> Statistics:
        rows = replace(sample.rows, weights=sample.weights * (chosen + 1e-12))
        return model.trimmed(passes.expect(rows, model, estimate).statistics)

    def loss(rows: Floats) -> Floats:
        shrunk = with_shrinkage(model, rows * unit)
        return -np.sum([_held_out(shrunk, *fold, unit) for fold in folds], axis=0)

    folds = [(statistics(place != fold), statistics(place == fold)) for fold in range(n_folds)]
    start, least_gain = first_shrinkage(model), wide.SHRINKAGE_GAIN * unit[:, 0]
    return tuned_shrinkage(loss, start, wide.SHRINKAGE_STEPS, wide.SHRINKAGE_BOUNDS, least_gain)


def _held_out(model: Model, fitted: Statistics, held: Statistics, unit: Floats) -> Floats:
    """(B,): Σ_n Σ_k γ_nk log N(x_n | μ_k, Σ_k) over the held-out rows, from their moments."""
    N, (means, S, *_) = fitted.counts[:, : model.K], held.parts[0]
    normal = Normal(*model.parts[0].maximise(fitted.parts[0], N, None)[:2])
    distances = normal.precisions.trace_with(S.plus(S.outer(means - normal.means)))
    # A component whose only row is held out has no mean.
    return np.vecdot(held.counts[:, : model.K] * (unit / 2 < N), normal.log_peak - distances / 2)
