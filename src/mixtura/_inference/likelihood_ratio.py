"""The parametric bootstrap test of K against K + 1 components (McLachlan 1987)."""

import warnings
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, read_only
from mixtura._fitting.degeneracy import DegenerateFitWarning
from mixtura._fitting.specification import Specification, as_mixture
from mixtura._inference.comparison import compare
from mixtura._inference.replicates import check_count, draw_entropy, replicate
from mixtura._kernel.block import UNKNOWN, Block
from mixtura._model.families import family_named
from mixtura._model.mixture import Mixture, Seed
from mixtura._sources.opening import open_rows
from mixtura._steps import as_column_if_flat

_MOST_CELLS = 1 << 27
_MOST_CELLS_SENT = 1 << 17  # To other processes. On more, threads do as well.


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
    covariance_type: str = "full",
    n_boot: int = 999,
    random_state: Seed = None,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    noise: bool | float = False,
    progress: bool = True,
) -> LikelihoodRatioTest:
    """Test K against K + 1, on data sets drawn from the fitted model of K components.

    Each keeps the gaps and labels of X, and is fitted by the same procedure as X. Weights must be
    counts of observations.
    """
    check_count(n_boot, 1)
    if not isinstance(n_components, int | np.integer) or n_components < 1:
        raise ValueError(f"n_components must be a whole number from 1 up, not {n_components!r}.")
    rows = _observations(open_rows(as_column_if_flat(X), sample_weight, labels).rows)
    null = Specification(n_components, family_named(covariance_type, rows.X.shape[1]), noise=noise)
    seed = draw_entropy(random_state)

    with _progress.progress_bar(progress):
        observed = compare(rows, null, np.random.default_rng(seed + 1))
        data = observed.null_task.data
        model = as_mixture(observed.null_fit.step.estimate, null.noise_box(data), data)
        title = f"K = {n_components} against {n_components + 1}"
        results = replicate(
            partial(_null_statistic, rows, model, null),
            n_boot,
            seed,
            task=f"Testing {title}",
            light=observed.null_task.sample.is_light(n_components + 1),
            portable=rows.X.size <= _MOST_CELLS_SENT,
        )
    statistic, found = observed.statistic, np.array(results)
    if not observed.sound:
        message = f"The test of {title} is unreliable, since one of its two fits is degenerate."
        warnings.warn(message, DegenerateFitWarning, stacklevel=2)
    p_value = (1 + int((found >= statistic).sum())) / (1 + len(found))
    return LikelihoodRatioTest(
        n_components, statistic, p_value, n_boot, n_boot - len(found), read_only(found)
    )


def _observations(rows: Block | None) -> Block:
    """One row for each observation, since the replicates are drawn one by one."""
    if rows is None:
        raise ValueError("The bootstrap runs in one process; pass an array or a file, not Dask.")
    if rows.weights is None:
        return rows
    if (rows.weights != np.rint(rows.weights)).any():
        raise ValueError(
            "The bootstrap test needs weights that are whole counts: a model cannot draw others."
        )
    if rows.weights.sum() * rows.X.shape[1] > _MOST_CELLS:
        raise ValueError(
            f"The weights count {rows.weights.sum():,.0f} observations, too many for the bootstrap "
            f"test to draw (the limit is {_MOST_CELLS:,} cells); choose K by the BIC."
        )
    repeated = rows[np.repeat(np.arange(len(rows)), rows.weights.astype(np.int64))]
    return Block(repeated.X, None, repeated.labels)


def _null_statistic(
    rows: Block, model: Mixture, null: Specification, rng: np.random.Generator
) -> float | None:
    comparison = compare(_drawn_like(rows, model, rng), null, rng)
    return comparison.statistic if comparison.sound else None


def _drawn_like(rows: Block, model: Mixture, rng: np.random.Generator) -> Block:
    """New values under the same gaps. A labelled row comes from its own component."""
    X, _ = model.sample(len(rows), rng)
    for k in np.unique(rows.row_labels[rows.row_labels != UNKNOWN]):
        own = rows.row_labels == k
        component = Mixture([1], model.means[[k]], model._stack[[k]])
        X[own], _ = component.sample(own.sum(), rng)
    X[np.isnan(rows.X)] = np.nan
    return Block(X, None, rows.labels)
