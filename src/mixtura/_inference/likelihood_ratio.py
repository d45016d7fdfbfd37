"""The parametric bootstrap test of K against K + 1 components (McLachlan 1987)."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, read_only
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._data.weights import AUTO
from mixtura._fit.result import required_result
from mixtura._fit.specification import Specification
from mixtura._inference.comparison import compare
from mixtura._inference.refits import as_fitted, rows_in_memory
from mixtura._inference.replicates import batch_size, check_count, draw_entropy, replicate
from mixtura._model.density import Density
from mixtura._model.mixture import Seed
from mixtura._model.noise import Noise
from mixtura._parts.deconvolution import drawn_errors
from mixtura._rows import UNKNOWN, Block
from mixtura._search.degeneracy import DegenerateFitWarning
from mixtura._sources.opening import as_column_if_flat, open_rows

_MOST_CELLS = 1 << 27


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

    `model` is a fitted estimator, whose column types, tails, prior, factors and noise both sides of
    the test take. The `covariance_type` is by default the model's, or without one "full".
    """
    check_count(n_boot, 1)
    if not isinstance(n_components, int | np.integer) or n_components < 1:
        raise ValueError(f"n_components must be a whole number from 1 up, not {n_components!r}.")
    if model is None:
        opened = open_rows(as_column_if_flat(X), sample_weight, labels, errors=errors)
        opened.warn()
        rows, kind = _observations(opened.rows, AUTO), Specification(())
    else:
        result = required_result(model, "bootstrap_lrt")
        result, given = rows_in_memory(result, X, sample_weight, labels, errors)
        rows = _observations(given, result.weighting.type or AUTO)
        rows, kind = as_fitted(rows, replace(result.specification, priors=None))
    if rows.row_labels.max(initial=0) >= n_components:
        raise ValueError(f"The labels are out of range for {n_components} components.")
    pair = replace(
        kind,
        sizes=(n_components, n_components + 1),
        covariance_types=(covariance_type,) if covariance_type else kind.covariance_types,
        noise=noise or kind.noise,
    )
    seed, title = draw_entropy(random_state), f"K = {n_components} against {n_components + 1}"

    with _progress.progress_bar(progress):
        observed = compare([rows], pair, seed)
        problem = observed.problem
        smaller, step = problem.alone(problem.model, observed.step, 0)
        null = Density(smaller, step.estimate)

        def null_statistics(rngs: Sequence[np.random.Generator]) -> Floats:
            tables = [_drawn_like(rows, null, problem.boxes[0], rng) for rng in rngs]
            comparison = compare(tables, pair, seed)
            return comparison.statistics[comparison.sound]

        alone = pair.has_factors(rows.X.shape[1])  # Their starts take one table at a time.
        size = 1 if alone else batch_size(len(rows), 2 * n_components + 2, n_boot)
        found = np.concatenate(replicate(null_statistics, n_boot, size, seed, f"Testing {title}"))
    statistic = float(observed.statistics[0])
    if not observed.sound[0]:
        message = f"The test of {title} is unreliable, since one of its two fits is degenerate."
        warnings.warn(message, DegenerateFitWarning, stacklevel=2)
    p_value = (1 + int((found >= statistic).sum())) / (1 + len(found))
    return LikelihoodRatioTest(
        n_components, statistic, p_value, n_boot, n_boot - len(found), read_only(found)
    )


def _observations(rows: Block | None, weight_type: str) -> Block:
    """One row for each observation, since the replicates are drawn one by one."""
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


def _drawn_like(rows: Block, null: Density, box: Noise | None, rng: np.random.Generator) -> Block:
    """New values under the same gaps. A labelled row comes from its own component."""
    z = rng.choice(null.n_states, len(rows), p=null.estimate.weights[0])
    if rows.labels is not None:
        z = np.where(rows.labels == UNKNOWN, z, rows.labels)
    X = null.draw(z, box, rng)
    if rows.errors is not None:
        X += drawn_errors(rows, rng)
    X[np.isnan(rows.X)] = np.nan
    return replace(rows, X=X)
