"""The loop, as users see it."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._data.weights import AUTO
from mixtura._em import loop
from mixtura._em.stopping import MAX_ITER, N_RECENT, remaining_gain
from mixtura._fit.given import starting_at
from mixtura._fit.problem import Problem
from mixtura._fit.rank import with_rank
from mixtura._fit.result import as_mixture
from mixtura._fit.specification import PRIORS, Procedure, Specification, parameter_names
from mixtura._fit.starting import first_estimate
from mixtura._fit.typed import as_fitted
from mixtura._model.density import Density
from mixtura._model.mixture import Mixture, Seed, is_gaussian
from mixtura._model.noise import rescaled
from mixtura._model.variables import logged_columns
from mixtura._parts.held import Known
from mixtura._refusals import Feature
from mixtura._sources.fitted import open_to_continue
from mixtura._sources.opening import as_column_if_flat, open_rows


@dataclass(frozen=True)
class EMStep:
    """One step of `em_steps`: the `mixture` after an `iteration`, and its `log_likelihood`."""

    iteration: int
    mixture: Mixture
    log_likelihood: float


def em_steps(
    X: Any,
    start: Mixture | int,
    *,
    covariance_type: str | None = None,
    sample_weight: Any = None,
    weight_type: str = AUTO,
    labels: Any = None,
    errors: Any = None,
    noise: bool | float = False,
    prior: str | None = None,
    fixed: str | Iterable[str] = (),
    max_iter: int = MAX_ITER,
    random_state: Seed = None,
) -> Iterator[EMStep]:
    """Run textbook EM, and yield an `EMStep` for the start and for each iteration.

    Parameters
    ----------
    X, sample_weight, labels, errors : as for `GaussianMixture.fit`.
    start : a number of components to start by k-means++, or a `Mixture`, whose column types, tails
        and noise the steps keep.
    covariance_type : by default "full", or "factor" for a start that has factors.
    max_iter : the steps end here, if they have not converged before.
    weight_type, noise, prior, fixed, random_state : as for `GaussianMixture`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import em_steps
    >>> X = load_iris().data
    >>> first, *_, last = em_steps(X, 3, random_state=0)
    >>> first.iteration, last.log_likelihood > first.log_likelihood
    (0, True)
    """
    given = start if isinstance(start, Mixture) else None
    if not given and not (isinstance(start, int | np.integer) and start >= 1):
        raise ValueError(f"start must be a Mixture or a number of components, not {start!r}.")
    if prior not in (None, *PRIORS):
        raise ValueError(f"prior must be None or one of {PRIORS}, not {prior!r}.")
    if (held := parameter_names("fixed", fixed, Known._fields)) and not given:
        raise ValueError("fixed holds parameters at their start, so give a Mixture as start.")
    if given and not is_gaussian(given):
        opened = open_to_continue(given, X, sample_weight, labels, errors)
    else:
        opened = open_rows(as_column_if_flat(X), sample_weight, labels, errors=errors, keep=True)
        opened.warn()
    data = Dataset.of(opened.source, opened.schema, opened.classes, weight_type=weight_type)
    if given and (
        given.n_columns != data.n_columns
        or (given.columns or data.columns) != (data.columns or given.columns)
    ):
        raise ValueError(
            f"The start must have the data's columns: {data.columns or data.n_columns}."
        )

    names = (covariance_type,) if covariance_type else None
    asked = Specification((), names, noise=noise, prior=prior, fixed=held)
    seed = int(np.random.default_rng(random_state).integers(2**63))
    if isinstance(start, Mixture):
        specification, first = starting_at(start, data, asked)
        return steps_of(data, specification, Procedure(seed, max_iter=max_iter, start=first))
    specification = replace(asked, sizes=(int(start),), covariance_types=names or ("full",))
    return steps_of(data, specification, Procedure(seed, max_iter=max_iter))


def steps_of(data: Dataset, specification: Specification, procedure: Procedure) -> Iterator[EMStep]:
    """Return the steps of one settled model. Bad arguments are refused now, not at the first."""
    specification.refuse_conflicts(data, Feature.EM_STEPS)
    working, jacobian = as_fitted(data, specification)
    ranked = with_rank(specification.in_logarithms(), working, procedure.seed)
    problem = Problem.of([working], ranked, exact_m_step=True)
    model, estimate = replace(problem.model, monotone=False), first_estimate(problem, procedure)
    box = rescaled(problem.boxes[0], logged_columns(specification.variables or ()), np.exp)
    about = box, data.schema, data.classes, specification.variables

    def iterate() -> Iterator[EMStep]:
        state, recent = loop.begin(working.source, model, estimate), np.full(N_RECENT, np.nan)
        for iteration in itertools.count():
            step = state.step
            mixture = as_mixture(Density(model, step.estimate), *about)
            yield EMStep(iteration, mixture, float(step.log_likelihood[0]) + jacobian)
            recent = np.append(recent[1:], step.objective)
            has_converged = remaining_gain(recent[None])[0] < problem.tolerance[0]
            if has_converged or iteration >= procedure.max_iter:
                return
            state = loop.iterate(working.source, model, state, accelerated=False)

    return iterate()
