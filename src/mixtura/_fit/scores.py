"""The scores by which the cells of a search are ranked. Smaller is better."""

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._em.loop import expect
from mixtura._fit.problem import Problem
from mixtura._parts.model import Model
from mixtura._search import policy
from mixtura._search.criteria import charge, design_effect_of_a_sample
from mixtura._search.degeneracy import Diagnosis
from mixtura._search.pool import Pool

_BARRED = 1e13  # Added to the score of a model that is fitted and reported, but may not win.
_UNIDENTIFIED = 1e10  # The same for one that wins only if every model is like it.


def scores_of(problem: Problem, diagnosis: Diagnosis, foresees: bool = False) -> Floats:
    """Return the criterion, less the credit for tied values and for suspect components."""
    step, asked = diagnosis.step, problem.specification
    penalty = penalties(problem, diagnosis.model, step.statistics.counts.sum(axis=1), foresees)
    scores = penalty - 2 * diagnosis.penalised_log_likelihood(in_search=True)
    if asked.criterion == "icl":
        scores = scores + 2 * step.entropy
    if asked.min_share:
        scores = scores + _BARRED * (smallest_share(diagnosis) < asked.min_share)
    return np.nan_to_num(scores, nan=np.inf, posinf=np.inf)


def penalties(problem: Problem, model: Model, n: Floats, foresees: bool) -> Floats:
    """Return what the criterion charges each candidate on rows of this weight.

    If it `foresees` the choice on all the rows, a sample of them charges less.
    """
    n_parameters = model.n_parameters() + problem.specification.n_noise_parameters
    effects: Floats | float = 1.0
    if any(data.weighting.design_effect > 1 for data in problem.tables):
        pairs = zip(model.tables, n, strict=True)
        effects = np.array([design_effect_of_a_sample(problem.tables[t], own) for t, own in pairs])
    each = charge(str(problem.specification.criterion), n, effects)
    if foresees and not problem.sample.is_whole:
        share = len(problem.sample.rows) / problem.tables[0].n_weighted
        each = np.minimum(each, policy.CHARGE_ON_A_SAMPLE * effects + share * each)
    return n_parameters * each + _UNIDENTIFIED * (n_parameters > problem.n_free_cells)


def scores_on_sample(problem: Problem, pool: Pool, foresees: bool = False) -> Floats:
    step, sample = pool.best.step, problem.sample
    if problem.specification.criterion == "icl":  # The search's passes leave out the entropy.
        step = step._replace(entropy=expect(sample.source, problem.model, step.estimate).entropy)
    return scores_of(problem, Diagnosis(sample, problem.model, step, sample.unit), foresees)


def smallest_share(diagnosis: Diagnosis) -> Floats:
    model, weights = diagnosis.model, diagnosis.step.estimate.weights
    return np.where(model.used, weights[:, : model.K], 1).min(axis=1)


def leading(scores: Floats, model: Model, n: int) -> Integers:
    """Return the n cells of each table with the lowest scores."""
    by_table = scores.reshape(model.tables[-1] + 1, -1)
    ranked = np.argsort(by_table.round(5), kind="stable")[:, :n]
    return (ranked + by_table.shape[1] * np.arange(len(by_table))[:, None]).ravel()
