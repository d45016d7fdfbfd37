"""The stages of a search over sizes and families, whose cells find optima for each other."""

import itertools
from dataclasses import replace
from functools import cache, partial

import numpy as np

from mixtura import _progress
from mixtura._arrays import Flags, Integers
from mixtura._batch import best_of_each, put, take
from mixtura._em.loop import Fit, Step
from mixtura._em.stopping import Stop
from mixtura._fit.problem import Problem
from mixtura._fit.scores import leading, scores_of, scores_on_sample
from mixtura._fit.search import Search
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._search import factor_starts, moves, policy, wide
from mixtura._search.components import Components
from mixtura._search.coordinates import coordinates
from mixtura._search.doubt import improved
from mixtura._search.pool import Pool
from mixtura._search.proposals import to_other_families, to_other_sizes
from mixtura._search.rounds import Round, challenged
from mixtura._search.unlikely import with_unlikely_rows

_EXCHANGES = to_other_families, to_other_sizes


def exchange(search: Search) -> Search:
    """Let each cell that has gained offer its fit to its neighbours."""
    problem, pool = search.problem, search.pool

    def giving(pool: Pool) -> Integers:
        if not problem.has_dear_steps:
            return pool.cells
        return np.sort(best_of_each(pool.size_keys, -scores_on_sample(problem, pool)))

    def goes_on(pool: Pool, following: Round) -> Flags:
        return (following.failures == 0) & np.isin(following.cells, giving(pool))

    n_rounds = wide.N_EXCHANGES if problem.has_factors else policy.N_EXCHANGES
    return search.with_pool(challenged(pool, _EXCHANGES, giving(pool), n_rounds, goes_on))


def improve_leaders(search: Search) -> Search:
    """Give the best cells the moves of a single fit, and pass on what they find."""
    problem, before = search.problem, search.pool
    scores, n_variants = scores_on_sample(problem, before), problem.variants.max() + 1
    if problem.has_factors:
        leader = leading(scores, before.models, 1)
        pool = challenged(before, [factor_starts.regroup], leader, before.models.K - 1)
    else:
        is_dear = problem.has_dear_steps and n_variants >= policy.MANY_VARIANTS
        n_leaders = policy.N_IMPROVED_WITH_DEAR_STEPS if is_dear else policy.N_CONTENDERS
        leaders = np.sort(leading(scores, before.models, n_leaders))
        # Among many families, or on a line, the exchanges have found most that moves could.
        is_brief = n_variants >= policy.MANY_VARIANTS or problem.tables[0].n_columns == 1
        pool = improved(before, leaders, 1 if is_brief else None)
    return search.with_pool(challenged(pool, _EXCHANGES, pool.cells[pool.scores > before.scores]))


def converge(search: Search, n_close: int | None = None) -> Search:
    """Run the leaders to the end on every row. The others come close, or are only scored there.

    After a race, so many cells are close enough to win.
    """
    _progress.report("Converging", 0)
    problem, pool, model = search.problem, search.pool, search.problem.model
    loose = policy.TOLERANCE_OF_OTHERS * problem.sample.unit[model.tables]
    stop = Stop(loose, policy.MOST_ITERATIONS_OF_OTHERS)
    n = wide.N_CONTENDERS if problem.has_factors else policy.N_CONTENDERS
    if problem.has_factors or not problem.sample.is_whole:
        stop = Stop(loose, 0)
    elif n_close:
        stop, n = Stop(pool.tolerance, policy.MOST_ITERATIONS_OF_LAGGARDS), n_close
    fit = _continued(problem, pool.best.step, pool.cells, stop)

    scores = scores_of(problem, problem.diagnosis(model, fit.step))
    leaders = leading(scores, model, n)
    if not problem.sample.is_whole and not problem.has_factors:
        # One that fitted the sample's noise may yet recover.
        leaders = np.union1d(leaders[:-1], leading(scores_on_sample(problem, pool), model, 3))
    stop = Stop(problem.tolerance[leaders], policy.MOST_ITERATIONS_OF_LEADERS)
    if n_close:  # Each must catch up with the best, and gain more than is lost in its own errors.
        unit = problem.tables[0].unit
        lags = (scores - scores.min() - policy.DECISIVE * unit) / 2
        creep = policy.TOLERANCE_PER_PARAMETER * unit * model.n_parameters()
        stop = replace(stop, rivals=(fit.step.objective + lags)[leaders], creep=creep[leaders])
    further = _continued(problem, take(fit.step, leaders), leaders, stop)
    return search.with_fit(_put(fit, leaders, further))


def resize(search: Search) -> Search:
    """Offer the winner on all rows to the next sizes, for as long as that gives a new winner.

    A rare cluster is missing from the sample, or has so few rows there that only a large model
    gave it a component. So a component is added on the unlikely rows, or a spare one merged away.
    """
    if search.problem.sample.is_whole:
        return search
    grown = _resized(search.problem, search.pool, search.fit, +1)
    return _with_replaced(search, _resized(search.problem, search.pool, grown, -1))


def keep_rising(search: Search) -> Search:
    """Let no likelihood fall as components are added, and number them from the largest down."""
    problem, fit = search.problem, _rising_with_size(search.problem, search.fit)
    return _with_replaced(search, fit._replace(step=problem.largest_first(problem.model, fit.step)))


def _with_replaced(search: Search, fit: Fit) -> Search:
    """Return the search with this fit. What it has new was reached once."""
    is_same = fit.step.log_likelihood == search.fit.step.log_likelihood
    pool = replace(search.pool, n_replicated=np.where(is_same, search.pool.n_replicated, 1))
    return search.with_pool(pool).with_fit(fit)


def _continued(problem: Problem, step: Step, cells: Integers, stop: Stop) -> Fit:
    """EM over every row for these cells, from the step's parameters for each."""
    start, sample = step.estimate, problem.sample
    if stop.max_iter and not sample.is_whole:
        pairs = zip(problem.model.parts, start.parts, strict=True)
        start = start._replace(parts=tuple(p.loosened(own, len(sample.rows)) for p, own in pairs))
    return problem.run(problem.model.take(cells), start, stop, task="Converging")


def _put(fit: Fit, cells: Integers, new: Fit) -> Fit:
    """Not every run has an origin, and none is needed from here on."""
    old, new = (
        own._replace(step=own.step._replace(estimate=own.step.estimate._replace(origin=None)))
        for own in (fit, new)
    )
    return put(old, cells, new)


def _resized(problem: Problem, pool: Pool, fit: Fit, change: int) -> Fit:
    for _ in range(problem.model.K):
        scores = scores_of(problem, problem.diagnosis(problem.model, fit.step))
        winner = leading(scores, problem.model, 1)
        if (other := pool.neighbours(change)[winner])[0] < 0:
            break
        fits = pool.described(problem.model.take(winner), take(fit.step, winner))
        start = _grown(problem, fits.model, fits.step) if change > 0 else _shrunk(fits)
        if not start:
            break
        model, stop = (
            problem.model.take(other),
            Stop(problem.tolerance[other], policy.MOST_ITERATIONS),
        )
        found = problem.run(model, start.scaled_to(problem.weight[other]), stop)
        if not scores_of(problem, problem.diagnosis(model, found.step))[0] < scores[winner[0]]:
            break
        fit = _put(fit, other, found)
    return fit


def _grown(problem: Problem, model: Model, step: Step) -> Statistics | None:
    if not (sample := with_unlikely_rows(problem.tables[0], problem.sample, model, step.estimate)):
        return None
    fits = Components(sample, cache(partial(coordinates, sample, model.K)), model, step)
    return moves.insert(fits, np.zeros(1, int), np.array([[0.5, 0.0]]), np.zeros(1, bool), model.K)


def _shrunk(fits: Components) -> Statistics | None:
    if not fits.have_spares()[0]:
        return None
    return moves.merge(fits, np.zeros(1, int), 1, np.zeros((1, fits.model.K)), fits.model.K)


def _rising_with_size(problem: Problem, fit: Fit) -> Fit:
    """A model holds every smaller one of its family, so its likelihood must not be lower.

    Where it is, the smaller fit takes its place, with its largest component cut in equal halves.
    A contender keeps its own, if all that the smaller one has more is unearned.
    """
    model = problem.model
    diagnosis = problem.diagnosis(model, fit.step)
    scores = scores_of(problem, diagnosis)
    likelihood, donors = np.nan_to_num(fit.step.log_likelihood, nan=-np.inf), np.arange(len(model))
    merit = diagnosis.penalised_log_likelihood(in_search=True)
    lowest = np.full(len(problem.tables), np.inf)
    np.minimum.at(lowest, model.tables, scores)
    contends = scores < lowest[model.tables] + policy.DECISIVE
    order = np.lexsort([model.sizes, problem.variants, model.tables])
    for smaller, larger in itertools.pairwise(order.tolist()):
        donor = donors[smaller]
        related = model.sizes[smaller] < model.sizes[larger] and (
            problem.variants[smaller],
            model.tables[smaller],
        ) == (problem.variants[larger], model.tables[larger])
        if (
            related
            and likelihood[donor] > likelihood[larger]
            and not (contends[larger] and merit[larger] > merit[donor])
        ):
            donors[larger] = donor
    if not len(cells := np.flatnonzero(donors != np.arange(len(model)))):
        return fit
    start = _with_copies(
        take(fit.step, donors[cells]), model.sizes[donors[cells]], model.take(cells)
    )
    found = problem.run(model.take(cells), start, Stop(0.0, 0))
    return _put(fit, cells, found._replace(converged=fit.converged[donors[cells]]))


def _with_copies(step: Step, sizes: Integers, model: Model) -> Estimate:
    """The same density, with the largest component repeated to fill the model's sizes."""
    places, largest = (
        np.arange(model.K),
        step.estimate.weights[:, : model.K].argmax(axis=1)[:, None],
    )
    chosen = np.where(places < sizes[:, None], places, largest)
    weights, _, parts, origin = step.components(chosen, model.has_noise).estimate
    weights[:, : model.K] *= model.used / np.where(
        chosen == largest, 1 + model.sizes[:, None] - sizes[:, None], 1
    )
    return Estimate.of(weights, parts, origin)
