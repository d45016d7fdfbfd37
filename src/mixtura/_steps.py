"""The loop, as users see it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._data.weights import AUTO
from mixtura._em import loop
from mixtura._em.stopping import MAX_ITER, N_RECENT, remaining_gain
from mixtura._fit.problem import Problem
from mixtura._fit.rank import with_rank
from mixtura._fit.result import as_mixture
from mixtura._fit.specification import Procedure, Specification
from mixtura._fit.starting import first_estimate, start_at
from mixtura._model.density import Density
from mixtura._model.mixture import Mixture, Seed
from mixtura._sources.opening import as_column_if_flat, open_rows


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
    weight_type: str = AUTO,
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
    opened.warn()
    data = Dataset.of(opened.source, opened.schema, opened.classes, weight_type=weight_type)
    if given and (
        given.n_columns != data.n_columns
        or (given.columns or data.columns) != (data.columns or given.columns)
    ):
        raise ValueError(
            f"The start must have the data's columns: {data.columns or data.n_columns}."
        )

    K = start.n_components if isinstance(start, Mixture) else int(start)
    noise = noise or (given.noise.density if given and given.noise else False)
    rank = given.loadings.shape[2] if given and given.loadings is not None else None
    specification = Specification((K,), (covariance_type,), noise=noise, n_factors=rank)
    seed = int(np.random.default_rng(random_state).integers(2**63))
    problem = Problem.of([data], with_rank(specification, data, seed), exact_m_step=True)
    estimate = first_estimate(problem, Procedure(seed, start=start_at(given) if given else None))
    model = replace(problem.model, monotone=False)

    def iterate() -> Iterator[EMStep]:
        state, recent = loop.begin(data.source, model, estimate), np.full(N_RECENT, np.nan)
        for iteration in itertools.count():
            step = state.step
            mixture = as_mixture(
                Density(model, step.estimate), problem.boxes[0], data.schema, data.classes
            )
            yield EMStep(iteration, mixture, float(step.log_likelihood[0]))
            recent = np.append(recent[1:], step.objective)
            if iteration >= max_iter or remaining_gain(recent[None])[0] < problem.tolerance[0]:
                return
            state = loop.iterate(data.source, model, state, accelerated=False)

    return iterate()  # So that bad arguments are refused now, and not at the first step.
