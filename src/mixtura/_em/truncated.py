"""EM for hundreds of components, of which each row belongs to a few (after Salwig et al. 2025).

With z held to a list of near components for each row, EM raises a lower bound on the likelihood,
and a pass costs about the same for any K. The lists are made anew for each round of iterations,
and the last pass is exact.
"""

from dataclasses import replace

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats
from mixtura._data.dataset import Dataset
from mixtura._em.loop import Fit, Step
from mixtura._em.run import run
from mixtura._em.stopping import StopOnPace
from mixtura._parts.model import Model, Statistics

# Components move most at first, so the first lists last for the fewest iterations.
_FIRST_ROUND, _LONGEST_ROUND = 4, 12
# Per row. A bound that ends further below the likelihood has lists too short for these components.
_LOOSE_BOUND = 0.05
_MOST_LISTS = 20_000_000  # In one process. They take a gigabyte.


def run_truncated(
    data: Dataset, model: Model, start: Statistics, gain: float, max_iter: int, task: str
) -> Fit:
    """For one candidate, until iterations raise the objective by less than `gain` each.

    Its history has the bound, and at the end the exact objective.
    """

    def rounds(statistics: Statistics, history: Floats, listed: bool) -> tuple[Step, Floats, bool]:
        length = _FIRST_ROUND
        while True:
            _progress.report(task, len(history))
            estimate = model.maximise(statistics)
            rough = replace(model, guide=estimate if listed else None, rough=True)
            stop = StopOnPace(gain, min(length, max_iter - len(history)))
            fit = run(data.source, rough, estimate, stop, n_rows=data.n_weighted)
            # The first lists come from the start, and may hold the run back.
            step, found, converged = fit.step, fit.history[0], fit.converged[0] and len(history) > 0
            history, statistics = np.append(history, found), step.statistics
            if converged or len(history) > max_iter or np.isnan(history[-1]):
                return _exact(data, model, step), history, converged
            length = min(2 * length, _LONGEST_ROUND)

    listed = not data.has_gaps and (data.n_rows <= _MOST_LISTS or not data.is_local)
    step, history, converged = rounds(start, np.empty(0), listed)
    if len(history) <= max_iter and step.objective[0] - history[-1] > _LOOSE_BOUND * data.weight:
        step, history, converged = rounds(step.statistics, history, listed=False)
    history[-1] = step.objective[0]
    return Fit(step, np.fromiter([history], object, 1), np.array([converged]))


def _exact(data: Dataset, model: Model, step: Step) -> Step:
    estimate, statistics = step.estimate, step.statistics
    _, log_likelihood, entropy = data.source.expect(model, estimate, statistics=False)
    objective = model.objective(estimate, statistics, log_likelihood)
    return Step(estimate, statistics, log_likelihood, entropy, objective)
