"""The parametric bootstrap test of K against K + 1 components (McLachlan 1987)."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, read_only
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._data.weights import AUTO
from mixtura._fit.entry import fit_each
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure, Specification
from mixtura._inference.refits import rows_in_memory
from mixtura._inference.replicates import batch_size, check_count, draw_entropy, replicate
from mixtura._model.mixture import Seed, density_of
from mixtura._parts.deconvolution import drawn_errors
from mixtura._rows import UNKNOWN, Block
from mixtura._search.degeneracy import DegenerateFitWarning
from mixtura._sources.opening import as_column_if_flat, open_rows

_MOST_CELLS = 1 << 27
_ROUGH_STARTS = 4  # More would raise the statistics of the data and of its replicates alike.


@dataclass(frozen=True, eq=False)
class LikelihoodRatioTest:
    """A small `p_value` says that `n_components` are too few."""

    n_components: int
    statistic: float  # 2 (log L of K + 1 components − log L of K)
    p_value: float
    n_boot: int
    n_failed: int  # Replicates with a degenerate fit, which the p-value leaves out.
    null_statistics: Floats = field(repr=False)


def bootstrap_lrt(
    X: Any,
    n_components: int,
    covariance_type: str | None = None,
    n_boot: int = 999,
    random_state: Seed = None,
    *,
    model: Any = None,
    sample_weight: Any = None,
    labels: Any = None,
    errors: Any = None,
    noise: bool | float = False,
    progress: bool = True,
) -> LikelihoodRatioTest:
    """Test K against K + 1, on data sets drawn from the fitted model of K components.

    Each keeps the gaps, labels and measurement errors of X, and is fitted by the same procedure
    as X. Weights must be counts of observations.

    `model` is a fitted estimator, whose column types, tails, prior, factors, ridge and noise both
    sides of the test take. The `covariance_type` is by default the model's, or without one "full".
    """
    check_count(n_boot, 1)
    if not isinstance(n_components, int | np.integer) or n_components < 1:
        raise ValueError(f"n_components must be a whole number from 1 up, not {n_components!r}.")
    if model is None:
        opened = open_rows(as_column_if_flat(X), sample_weight, labels, errors=errors)
        opened.warn()
        rows, kind = _observations(opened.rows, AUTO), Specification(())
    else:
        result, given = rows_in_memory(model, "bootstrap_lrt", X, sample_weight, labels, errors)
        if result.is_bayesian:
            raise ValueError(
                "A variational model has no likelihood ratio, since it empties the components that "
                "it does not need; test a fit by maximum likelihood."
            )
        rows, kind = _observations(given, result.weighting.type or AUTO), result.specification
    if rows.row_labels.max(initial=0) >= n_components:
        raise ValueError(f"The labels are out of range for {n_components} components.")
    pair = replace(
        kind,
        sizes=(n_components, n_components + 1),
        covariance_types=(covariance_type,) if covariance_type else kind.covariance_types,
        noise=noise or kind.noise,
    )
    data = Dataset.in_memory(rows)
    for cell in pair.cells(data.n_columns):
        pair.check(cell, data)
    seed, title = draw_entropy(random_state), f"K = {n_components} against {n_components + 1}"

    with _progress.progress_bar(progress):
        (observed,) = compare([rows], pair, seed)
        if observed is None:
            raise ValueError(f"One of the models of {title} cannot be fitted to these rows.")

        def null_statistics(rngs: Sequence[np.random.Generator]) -> list[float]:
            tables = [_drawn_like(rows, observed.smaller, rng) for rng in rngs]
            return [own.statistic for own in compare(tables, pair, seed) if own and own.is_sound]

        size = batch_size(len(rows), 2 * n_components + 2, n_boot)
        found = np.concatenate(replicate(null_statistics, n_boot, size, seed, f"Testing {title}"))
    statistic = observed.statistic
    if not observed.is_sound:
        message = f"The test of {title} is unreliable, since one of its two fits is degenerate."
        warnings.warn(message, DegenerateFitWarning, stacklevel=2)
    p_value = (1 + int((found >= statistic).sum())) / (1 + len(found))
    return LikelihoodRatioTest(
        n_components, statistic, p_value, n_boot, n_boot - len(found), read_only(found)
    )


class Comparison(NamedTuple):
    """The fits of K and of K + 1 components to one table."""

    smaller: Result
    larger: Result

    @property
    def statistic(self) -> float:
        return max(2 * (self.larger.log_likelihood - self.smaller.log_likelihood), 0.0)

    @property
    def is_sound(self) -> bool:
        return not (self.smaller.causes or self.larger.causes or math.isnan(self.statistic))


def compare(tables: Sequence[Block], pair: Specification, seed: int) -> list[Comparison | None]:
    """Fit both sizes to each table roughly, and in full where the larger then wins by the BIC.

    So large a ratio may rest on a poor fit of the smaller model. It is rare under the null, which
    keeps replicates cheap; and since they follow the same rule, the p-value is not biased.
    """

    def fitted(some: Sequence[Block], procedure: Procedure) -> list[Comparison | None]:
        own = [*map(Dataset.in_memory, some)]
        fits = (fit_each(own, replace(pair, sizes=(K,)), lambda: procedure) for K in pair.sizes)
        return [
            Comparison(a, b) if isinstance(a, Result) and isinstance(b, Result) else None
            for a, b in zip(*fits, strict=True)
        ]

    n, d = tables[0].X.shape
    charge = np.ptp([pair.n_parameters(cell, d) for cell in pair.cells(d)]) * math.log(n)
    found = fitted(tables, Procedure(seed, rough_starts=_ROUGH_STARTS))
    large = [t for t, own in enumerate(found) if own and own.statistic > charge]
    for t, own in zip(large, fitted([tables[t] for t in large], Procedure(seed)), strict=True):
        found[t] = own
    return found


def _observations(rows: Block | None, weight_type: str) -> Block:
    """Return one row for each observation, since the replicates are drawn one by one."""
    if rows is None:
        raise ValueError("The bootstrap runs in one process; pass an array or a file, not Dask.")
    data = Dataset.of(LocalSource((rows,)), weight_type=weight_type)
    if (rows := data.all_rows()).weights is None:
        return rows
    if not data.weighting.are_counts or (rows.weights != np.rint(rows.weights)).any():
        raise ValueError(
            "The bootstrap test needs weights that are whole counts, of the weight type "
            "'frequency': a model cannot draw others."
        )
    if rows.weights.sum() * rows.X.shape[1] > _MOST_CELLS:
        raise ValueError(
            f"The weights count {rows.weights.sum():,.0f} observations, too many for the bootstrap "
            f"test to draw (the limit is {_MOST_CELLS:,} cells); choose K by the BIC."
        )
    return rows[np.repeat(np.arange(len(rows)), rows.weights.astype(np.int64))].unweighted


def _drawn_like(rows: Block, fitted: Result, rng: np.random.Generator) -> Block:
    """Draw new values under the same gaps. A labelled row comes from its own component."""
    null = density_of(fitted.mixture)
    z = rng.choice(null.n_states, len(rows), p=null.estimate.weights[0])
    if rows.labels is not None:
        z = np.where(rows.labels == UNKNOWN, z, rows.labels)
    X = null.draw(z, fitted.box, rng)
    if rows.errors is not None:
        X += drawn_errors(rows, rng)
    X[np.isnan(rows.X)] = np.nan
    return replace(rows, X=X)
