"""Standard errors and intervals by the nonparametric bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats
from mixtura._batch import joined, slices
from mixtura._covariance.forms import Dense, Diagonal, Matrices
from mixtura._fit.result import Result
from mixtura._inference.refits import Refitter, rows_in_memory
from mixtura._inference.replicates import batch_size, check_count, draw_entropy, replicate
from mixtura._inference.wald import check_level
from mixtura._model.emissions import Emissions
from mixtura._model.marginals import Marginal
from mixtura._model.mixture import Column, Seed, emissions_of, variables_of
from mixtura._parts.model import Estimate, Model

_CELLS_AT_ONCE = 1 << 22  # Of the replicates' covariances.


class SummaryName(NamedTuple):
    column: Column
    statistic: str  # Such as "mean", "median" or "share".
    level: str | None  # The category, for its share.


@dataclass(frozen=True, eq=False)
class StandardErrors:
    """Standard errors, shaped as in `Mixture`. An interval's low end is [0], its high end [1].

    Attributes
    ----------
    weights, means, covariances : in the data's own units. Named categories have no mean, so NaN.
    summaries : (K, m), of the figures that describe each column in the terms of its type, such as
        the shares of categories, a median or the share of zeros. `summary_names` says which.
    degrees_of_freedom : of Student's tails, or None.
    n_failed : replicates that collapsed or did not converge, which are left out.
    """

    weights: Floats
    means: Floats
    covariances: Floats
    weights_interval: Floats = field(repr=False)
    means_interval: Floats = field(repr=False)
    covariances_interval: Floats = field(repr=False)
    level: float
    n_boot: int
    n_failed: int
    summary_names: tuple[SummaryName, ...] = field(default=(), repr=False)
    summaries: Floats = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    summaries_interval: Floats = field(default_factory=lambda: np.empty((2, 0, 0)), repr=False)
    degrees_of_freedom: float | None = field(default=None, repr=False)
    degrees_of_freedom_interval: Floats | None = field(default=None, repr=False)


class _Figures(NamedTuple):
    """Of each replicate."""

    weights: Floats
    means: Floats
    summaries: Floats
    degrees: Floats | None
    matrices: Matrices


def standard_errors(
    estimator: Any,
    X: Any,
    n_boot: int = 999,
    random_state: Seed = None,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    errors: Any = None,
    level: float = 0.95,
    progress: bool = True,
) -> StandardErrors:
    """Refit a fitted estimator to resamples of the data that it was fitted to.

    A resample is a set of row weights, so no row is copied. Under frequencies,
    that many observations are drawn; under sampling weights, rows are drawn and keep theirs.
    Intervals are percentiles.
    """
    check_count(n_boot, 2)
    check_level(level)
    result, rows = rows_in_memory(estimator, "standard_errors", X, sample_weight, labels, errors)
    refitter, K = Refitter.of(result, rows), result.density.model.K
    model = refitter.problem.model

    def refitted(rngs: Sequence[np.random.Generator]) -> _Figures:
        return _figures(result, model, refitter.refits(rngs).estimate)[1]

    with _progress.progress_bar(progress):
        size, seed = batch_size(len(rows), K, n_boot), draw_entropy(random_state)
        draws = joined(replicate(refitted, n_boot, size, seed, "Resampling"))
    if (n_failed := n_boot - len(draws.weights)) > n_boot - 2:
        raise ValueError(f"{n_failed} of {n_boot} replicates collapsed; fit fewer components.")
    weights, means, summaries = (_spread(values, level) for values in draws[:3])
    covariances = _spread_of_matrices(draws.matrices, level)
    names = _figures(result, model, refitter.original.estimate)[0]
    for k, j, *_ in result.loans:  # The refits are back at the single rows that the loan hides.
        column = result.columns[j] if result.columns else j
        means[:, k, j] = summaries[:, k, [name.column == column for name in names]] = np.nan
        covariances[:, k, j] = covariances[:, k, :, j] = np.nan
    degrees = None if draws.degrees is None else _spread(draws.degrees, level)
    return StandardErrors(
        weights[0],
        means[0],
        covariances[0],
        weights[1:],
        means[1:],
        covariances[1:],
        level,
        n_boot,
        n_failed,
        names,
        summaries[0],
        summaries[1:],
        None if degrees is None else float(degrees[0]),
        None if degrees is None else degrees[1:],
    )


def _spread_of_matrices(draws: Matrices, level: float) -> Floats:
    """Factor analysers are made dense a few columns at a time."""
    if isinstance(draws, Diagonal | Dense):
        return type(draws)(_spread(draws.values, level)).dense
    B, K, d = draws.diagonal.shape
    columns = (draws.times(np.eye(d)[:, some]) for some in slices(d, _CELLS_AT_ONCE // (B * K * d)))
    return np.concatenate([_spread(some, level) for some in columns], axis=-1)


def _figures(
    result: Result, model: Model, estimate: Estimate
) -> tuple[tuple[SummaryName, ...], _Figures]:
    """The names of the summaries, and what each candidate says in the data's own units."""
    found = Emissions.of(variables_of(result.mixture), model, estimate, slice(None))
    each = [*map(Marginal.near, found.marginals, emissions_of(result.mixture).marginals)]
    columns: Sequence[Column] = result.columns or range(len(each))
    summaries = {
        SummaryName(column, statistic, level): values
        for column, marginal in zip(columns, each, strict=True)
        for statistic, level, values in marginal.summaries()
    }
    degrees = found.correlated.degrees if found.correlated else None
    return tuple(summaries), _Figures(
        estimate.weights[:, : model.K],
        np.stack([marginal.moments()[0] for marginal in each], axis=-1),
        np.stack([*summaries.values()], axis=-1),
        None if degrees is None else degrees[:, 0],
        found.covariances,
    )


@np.errstate(invalid="ignore", over="ignore")
def _spread(draws: Floats, level: float) -> Floats:
    """On a new first axis: the standard deviation, and the low and high percentiles.

    Those are at the ranks (B + 1) p, since NumPy's default rule is too narrow with few replicates.
    Under heavy tails a moment can be infinite.
    """
    largest, ends = np.finfo(float).max / 4, [(1 - level) / 2, (1 + level) / 2]
    interval = np.quantile(draws.clip(-largest, largest), ends, axis=0, method="weibull")
    error = np.where(np.isinf(draws).any(axis=0), np.inf, draws.std(axis=0, ddof=1))
    return np.array([error, *np.where(abs(interval) > 1e300, interval * np.inf, interval)])
