"""The loop, as users see it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._fitting.specification import Specification, as_mixture
from mixtura._fitting.stopping import MAX_ITER, Stop, default_tolerance
from mixtura._fitting.task import Task
from mixtura._inputs import library_of
from mixtura._model.families import family_named
from mixtura._model.mixture import Mixture, Seed
from mixtura._sources.opening import is_path, open_rows


@dataclass(frozen=True)
class EMStep:
    """The model after so many iterations, and its total log-likelihood."""

    iteration: int
    mixture: Mixture
    log_likelihood: float


def em_steps(
    X: Any,
    start: Mixture | int,
    *,
    covariance_type: str = "full",
    sample_weight: Any = None,
    labels: Any = None,
    noise: bool | float = False,
    max_iter: int = MAX_ITER,
    random_state: Seed = None,
) -> Iterator[EMStep]:
    """Textbook EM, a step at a time: the start, then each iteration until it converges.

    `start` is a `Mixture`, or a number of components to start by k-means++. The other arguments
    are those of `GaussianMixture` and its `fit`.
    """
    given = start if isinstance(start, Mixture) else None
    if not given and not (isinstance(start, int | np.integer) and start >= 1):
        raise ValueError(f"start must be a Mixture or a number of components, not {start!r}.")
    opened = open_rows(as_column_if_flat(X), sample_weight, labels, keep=True)
    data = Dataset.of(opened.source, opened.columns, opened.classes)
    if given and (
        given.n_columns != data.n_columns
        or (given.columns or data.columns) != (data.columns or given.columns)
    ):
        raise ValueError(
            f"The start must have the data's columns: {data.columns or data.n_columns}."
        )

    K = start.n_components if isinstance(start, Mixture) else int(start)
    noise = noise or (given.noise.density if given and given.noise else False)
    specification = Specification(K, family_named(covariance_type, data.n_columns), noise=noise)
    specification.check(data)
    task = Task(data, specification, Stop(default_tolerance(data), max_iter), textbook=True)
    if given:
        estimate = task.starting_at(given)
    else:
        estimate = task.scaled_up(task.first_partition(np.random.default_rng(random_state)))

    def iterate() -> Iterator[EMStep]:
        history, box = [], specification.noise_box(data)
        for iteration, step in enumerate(task.steps(estimate)):
            yield EMStep(iteration, as_mixture(step.estimate, box, data), step.log_likelihood)
            history.append(step.objective)
            if iteration >= max_iter or task.stop.reached(history):
                return

    return iterate()  # So that bad arguments are refused now, and not at the first step.


def as_column_if_flat(X: Any) -> Any:
    flat = library_of(X) in ("numpy", "builtins") and not is_path(X) and np.ndim(X) == 1
    return np.reshape(X, (-1, 1)) if flat else X
