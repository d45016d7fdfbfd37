"""Standard errors from the observed information, by differences of each row's log density."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import slices
from mixtura._data.dataset import Dataset
from mixtura._engine import passes
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block

_STEP = 1e-6
_ENTRIES_AT_ONCE = 1 << 20
_LEAD = 200  # Earlier rows that a piece of a chain is given, to forget where it was cut.


def standard_errors(
    data: Dataset,
    model: Model,
    moved: Callable[[Floats], Estimate],
    figures: Callable[[Estimate], Floats],
    P: int,
    by_curvature: bool = False,
) -> Floats:
    """Return the errors of some figures, where `moved` gives the fit moved by each θ of length P.

    The information is Σ w s sᵀ over the rows' scores s, or if asked the likelihood's curvature.
    Sampling weights make it the bread of a sandwich. The θ may be redundant. A figure that the
    rows do not bound has an infinite error.
    """
    probes = moved(_STEP * np.vstack([np.eye(P), -np.eye(P)]))
    contrasts = np.subtract(*np.split(figures(probes), 2)).T / (2 * _STEP)
    each = functools.partial(_products, model=model.take([0] * 2 * P), estimate=probes)
    information, meat = np.sum(data.source.map(each), axis=0)
    scale = 1 / np.sqrt(np.maximum(information.diagonal(), 1e-12))
    if by_curvature:
        h, (i, j) = np.minimum(scale / 100, 0.01), np.triu_indices(P)
        steps = np.diag(h)[i] + np.diag(h)[j]
        steps = np.vstack([steps, -steps, np.zeros(P)])
        values = data.source.expect(
            model.take([0] * len(steps)), moved(steps), False
        ).log_likelihood
        falls = np.empty((P, P))
        falls[i, j] = falls[j, i] = 2 * values[-1] - values[:-1].reshape(2, -1).sum(axis=0)
        curvature = (falls - np.add.outer(falls.diagonal(), falls.diagonal()) / 4) / np.outer(
            2 * h, h
        )
        is_peak = np.linalg.eigvalsh(np.nan_to_num(curvature * np.outer(scale, scale)))[0] > 1e-6
        information = curvature if is_peak else information
    sizes, axes = np.linalg.eigh(information * np.outer(scale, scale))
    is_bound, along_axes = sizes > 1e-12 * max(sizes[-1], 1), contrasts * scale @ axes
    bread = along_axes[:, is_bound] / sizes[is_bound] @ axes.T[is_bound] * scale
    variances = np.vecdot(bread @ (information if data.weighting.are_counts else meat), bread)
    is_free = np.square(along_axes) @ ~is_bound > 1e-4 * np.vecdot(along_axes, along_axes)
    return np.where(is_free, np.inf, np.sqrt(np.abs(variances)))


def _products(block: Block, model: Model, estimate: Estimate) -> Floats:
    """Return Σ w s sᵀ and Σ w² s sᵀ."""
    found, counted = np.zeros((2, len(model) // 2, len(model) // 2)), block.row_weights.nonzero()[0]
    for some in slices(len(counted), _ENTRIES_AT_ONCE // len(model) + 64) if len(counted) else ():
        lead = min(some.start, _LEAD) if model.latent else 0
        rows = replace(block[counted[some.start - lead : some.stop]], reused=True)
        log_p = passes.scores(rows, model, estimate, ["log_density"]).log_density
        above, below = np.split(log_p[:, lead:], 2)
        scores, w = np.nan_to_num(above - below) / (2 * _STEP), rows.row_weights[lead:]
        found += [w * scores @ scores.T, w * w * scores @ scores.T]
    return found
