"""The parametric bootstrap test of K against K + 1 components (McLachlan 1987)."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, read_only
from mixtura._data.dataset import Dataset
from mixtura._fitting.degeneracy import DegenerateFitWarning
from mixtura._fitting.exploration import explore
from mixtura._fitting.specification import Specification, as_mixture
from mixtura._fitting.splitting import split
from mixtura._fitting.stopping import Fit, Stop
from mixtura._fitting.task import Task
from mixtura._inference.replicates import check_count, draw_entropy, replicate
from mixtura._inputs import as_floats
from mixtura._kernel.block import Block
from mixtura._model.families import family_named
from mixtura._model.mixture import Seed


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
    noise: bool | float = False,
    progress: bool = True,
) -> LikelihoodRatioTest:
    """Test K against K + 1, on data sets drawn from the fitted model of K components.

    Each keeps the pattern of gaps in X, and is fitted by the same procedure as X.
    """
    check_count(n_boot, 1)
    if not isinstance(n_components, int | np.integer) or n_components < 1:
        raise ValueError(f"n_components must be a whole number from 1 up, not {n_components!r}.")
    X = as_floats(X)
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D table of rows and columns, but got shape {X.shape}.")
    null = Specification(n_components, family_named(covariance_type, X.shape[1]), noise=noise)
    seed, gaps = draw_entropy(random_state), np.isnan(X)

    with _progress.progress_bar(progress):
        task, fit, statistic, sound = _compare(X, null, np.random.default_rng(seed + 1))
        model = as_mixture(fit.step.estimate, null.noise_box(task.data), task.data)

        def work(rng: np.random.Generator) -> float | None:
            drawn, _ = model.sample(len(X), rng)
            drawn[gaps] = np.nan
            *_, statistic, sound = _compare(drawn, null, rng)
            return statistic if sound else None

        title = f"Testing K = {n_components} against {n_components + 1}"
        inline = task.sample.is_light(n_components + 1)
        found = np.array(replicate(work, n_boot, seed, task=title, inline=inline))
    if not sound:
        message = f"A fit of {n_components} or {n_components + 1} components is degenerate, so the test is unreliable."
        warnings.warn(message, DegenerateFitWarning, stacklevel=2)
    p_value = (1 + int((found >= statistic).sum())) / (1 + len(found))
    return LikelihoodRatioTest(
        n_components, statistic, p_value, n_boot, n_boot - len(found), read_only(found)
    )


def _compare(
    X: Floats, null: Specification, rng: np.random.Generator
) -> tuple[Task, Fit, float, bool]:
    """The smaller model's task and fit, the statistic, and whether both fits are sound."""
    data = Dataset.in_memory(Block(X))
    alternative = replace(null, n_components=null.n_components + 1)
    alternative.check(data)
    small = Task(data, null, Stop(0.02, max_iter=500))
    large = replace(small, specification=alternative)

    peak = small.explore(small.first_partition(rng), rng)
    grown = large.landscape.peak(split(small.sample, peak.step, 1, rng))
    fits = small.settle(peak.fit), large.settle(explore(large.landscape, grown, rng).fit)
    statistic = max(2 * (fits[1].step.log_likelihood - fits[0].step.log_likelihood), 0.0)
    return (
        small,
        fits[0],
        statistic,
        not any(small.inspector.degenerate(fit.step).any() for fit in fits),
    )
