"""Fit every cell of a grid of K and family, and choose among them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, Integers
from mixtura._batch import put, take
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._em import compiled
from mixtura._em.loop import Fit, Step, expect
from mixtura._em.stopping import Stop
from mixtura._fit.hundreds import fit_of_hundreds, has_hundreds, hundreds_apart
from mixtura._fit.plan import Plan
from mixtura._fit.problem import Problem
from mixtura._fit.result import Result
from mixtura._fit.single import result_at
from mixtura._fit.specification import Procedure, Specification
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._search import moves, policy, wide
from mixtura._search.components import Components
from mixtura._search.coordinates import coordinates
from mixtura._search.criteria import Cell, Criteria, Entry, charge, design_effect_of_a_sample, judge
from mixtura._search.degeneracy import Diagnosis
from mixtura._search.driver import Driver
from mixtura._search.planes import FactorDriver
from mixtura._search.sparing import SparingDriver
from mixtura._search.unlikely import with_unlikely_rows
from mixtura._wording import named_columns, percent

_BARRED = 1e13  # Added to the score of a model that may not win. It is still fitted and reported.
_UNIDENTIFIED = 1e10  # The same for one that wins only if every model is like it.


class _Fitted(NamedTuple):
    """The cells of one batch, on all their rows."""

    problem: Problem
    fit: Fit
    approach: np.ndarray
    diagnosis: Diagnosis
    scores: Floats


def select(
    tables: Sequence[Dataset], specification: Specification, plan: Plan, seed: int
) -> list[Result | Exception]:
    """For each table, the result of its best model or why it has none."""
    sample = Sample.of(tables, plan.sample_size, specification.parts)
    groups = (Problem(tables, specification, cells, sample) for cells in plan.groups)
    batches = [_fitted(problem, seed) for group in groups for problem in hundreds_apart(group)]
    return [_chosen(batches, plan, t) for t in range(len(tables))]


def _fitted(problem: Problem, seed: int) -> _Fitted:
    if has_hundreds(problem):
        fit = fit_of_hundreds(problem, Procedure(seed))
        diagnosis = problem.diagnosis(problem.model, fit.step)
        return _Fitted(problem, fit, np.empty((1, 0)), diagnosis, _scores(problem, diagnosis))

    driver, model = problem.driver(seed), problem.model
    several = problem.variants.max() + 1 >= policy.MANY_VARIANTS
    if sparing := several and not compiled.takes(model, problem.tables[0].n_columns):
        driver = SparingDriver(problem.sample, model, problem.variants, [seed])
        driver.explore(lambda: scores_on_sample(problem, driver))
    else:
        several |= driver.Z.shape[1] == 1  # On a line, splits and merges reach every partition.
        n_leading = math.ceil(policy.SHARE_OF_LEADING_CELLS * len(problem.cells))
        driver.start(range(policy.STARTS_OF_MANY_VARIANTS if several else driver.effort.n_starts))
        driver.exchange(leading=lambda: _best(scores_on_sample(problem, driver), model, n_leading))
    on_sample = scores_on_sample(problem, driver)
    if isinstance(driver, FactorDriver):
        return _finished(problem, driver, _with_best_factors(problem, driver, on_sample))
    before, leaders = driver.merit, _best(on_sample, model, policy.N_CONTENDERS)
    leaders = _best(on_sample, model, policy.N_IMPROVED_OF_TYPED) if sparing else leaders
    driver.improve(np.sort(leaders), patience=1 if several else None)
    driver.exchange(1, changed=driver.merit > before)

    # All cells of a whole sample converge. The others are only scored on every row.
    _progress.report("Converging", 0)
    unit, everyone = problem.sample.unit[model.tables], np.arange(len(model))
    loose = policy.TOLERANCE_OF_OTHERS * unit
    most = policy.BRIEF_ITERATIONS if sparing else policy.MOST_ITERATIONS_OF_OTHERS
    n_iterations = most if problem.sample.is_whole else 0
    fit = _continued(problem, driver.best.step, everyone, Stop(loose, n_iterations))
    return _finished(problem, driver, _with_leaders_converged(problem, fit, on_sample))


def _with_best_factors(problem: Problem, driver: FactorDriver, on_sample: Floats) -> Fit:
    """Their passes are dear and their sizes far apart, so only the leaders get more."""
    model, before = problem.model, driver.merit
    driver.regroup(int(on_sample.argmin()))
    driver.exchange(1, changed=driver.merit > before)

    _progress.report("Converging", 0)
    fit = _continued(problem, driver.best.step, np.arange(len(model)), Stop(0.0, 0))
    leaders = _best(_scores(problem, problem.diagnosis(model, fit.step)), model, wide.N_CONTENDERS)
    stop = Stop(problem.tolerance[leaders], policy.MOST_ITERATIONS_OF_LEADERS)
    return _put(fit, leaders, _continued(problem, take(fit.step, leaders), leaders, stop))


def _finished(problem: Problem, driver: Driver, fit: Fit) -> _Fitted:
    model = problem.model
    if not problem.sample.is_whole:
        fit = _resized(problem, driver, _resized(problem, driver, fit, +1), -1)
    fit = _rising_with_size(problem, fit)
    fit = fit._replace(step=problem.largest_first(model, fit.step))
    diagnosis = problem.diagnosis(model, fit.step)
    return _Fitted(problem, fit, driver.best.history, diagnosis, _scores(problem, diagnosis))


def _continued(problem: Problem, step: Step, cells: Integers, stop: Stop) -> Fit:
    """EM over every row for these cells, from the step's parameters for each."""
    start, sample = step.estimate, problem.sample
    if stop.max_iter and not sample.is_whole:
        pairs = zip(problem.model.parts, start.parts, strict=True)
        start = start._replace(parts=tuple(p.loosened(own, len(sample.rows)) for p, own in pairs))
    return problem.run(problem.model.take(cells), start, stop)


def _put(fit: Fit, cells: Integers, new: Fit) -> Fit:
    """Not every run has an origin, and none is needed from here on."""
    old, new = (
        own._replace(step=own.step._replace(estimate=own.step.estimate._replace(origin=None)))
        for own in (fit, new)
    )
    return put(old, cells, new)


def _with_leaders_converged(problem: Problem, fit: Fit, on_sample: Floats) -> Fit:
    model = problem.model
    scores = _scores(problem, problem.diagnosis(model, fit.step))
    leaders = _best(scores, model, policy.N_CONTENDERS)
    if not problem.sample.is_whole:  # One that fitted the sample's noise may yet recover.
        leaders = np.union1d(leaders[:-1], _best(on_sample, model, 3))
    stop = Stop(problem.tolerance[leaders], policy.MOST_ITERATIONS_OF_LEADERS)
    return _put(fit, leaders, _continued(problem, take(fit.step, leaders), leaders, stop))


def _resized(problem: Problem, driver: Driver, fit: Fit, change: int) -> Fit:
    """Offer the winner on all rows to the next size, for as long as that gives a new winner.

    A rare cluster is missing from the sample, or has so few rows there that only a large model
    gave it a component. So a component is added on the unlikely rows, or a spare one merged away.
    """
    for _ in range(problem.model.K):
        scores = _scores(problem, problem.diagnosis(problem.model, fit.step))
        winner = _best(scores, problem.model, 1)
        other, move = driver.neighbours(change)[winner], _grown if change > 0 else _shrunk
        start = other[0] >= 0 and move(problem, problem.model.take(winner), take(fit.step, winner))
        if not start:
            break
        model, stop = (
            problem.model.take(other),
            Stop(problem.tolerance[other], policy.MOST_ITERATIONS),
        )
        found = problem.run(model, start.scaled_to(problem.weight[other]), stop)
        if not _scores(problem, problem.diagnosis(model, found.step))[0] < scores[winner[0]]:
            break
        fit = _put(fit, other, found)
    return fit


def _grown(problem: Problem, model: Model, step: Step) -> Statistics | None:
    if not (sample := with_unlikely_rows(problem.tables[0], problem.sample, model, step.estimate)):
        return None
    fits = Components(sample, coordinates(sample, model.K), model, step)
    return moves.insert(fits, np.zeros(1, int), np.array([[0.5, 0.0]]), np.zeros(1, bool), model.K)


def _shrunk(problem: Problem, model: Model, step: Step) -> Statistics | None:
    fits = Components(problem.sample, coordinates(problem.sample, model.K), model, step)
    if not fits.have_spares()[0]:
        return None
    return moves.merge(fits, np.zeros(1, int), 1, np.zeros((1, model.K)), model.K)


def _rising_with_size(problem: Problem, fit: Fit) -> Fit:
    """A model holds every smaller one of its family, so its likelihood must not be lower.

    Where it is, the smaller fit takes its place, with its largest component cut in equal halves.
    A contender keeps its own, if all that the smaller one has more is unearned.
    """
    model = problem.model
    scores = _scores(problem, problem.diagnosis(model, fit.step))
    likelihood, donors = np.nan_to_num(fit.step.log_likelihood, nan=-np.inf), np.arange(len(model))
    merit = problem.diagnosis(model, fit.step).merit(in_search=True)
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


def scores_on_sample(problem: Problem, driver: Driver) -> Floats:
    step, sample = driver.best.step, problem.sample
    if problem.specification.criterion == "icl":  # The search's passes leave out the entropy.
        step = expect(sample.source, problem.model, step.estimate)
    return _scores(problem, Diagnosis(sample, problem.model, step, sample.unit))


def _scores(problem: Problem, diagnosis: Diagnosis) -> Floats:
    """The criterion, less the credit that is owed to tied values or to suspect components."""
    merit, step, n_parameters = (
        diagnosis.merit(in_search=True),
        diagnosis.step,
        diagnosis.model.n_parameters(),
    )
    n_parameters = n_parameters + problem.specification.n_noise_parameters
    criterion, n = str(problem.specification.criterion), step.statistics.counts.sum(axis=1)
    effects = np.array([data.weighting.design_effect for data in problem.tables])
    if effects.max() > 1:
        pairs = zip(diagnosis.model.tables, n, strict=True)
        effects = np.array([design_effect_of_a_sample(problem.tables[t], own) for t, own in pairs])
    penalty = n_parameters * charge(criterion, n, effects if effects.max() > 1 else 1.0)
    scores = -2 * merit + penalty + (2 * step.entropy if criterion == "icl" else 0)
    scores = scores + _UNIDENTIFIED * (n_parameters > problem.n_free_cells)
    if problem.specification.min_share:
        scores = scores + _BARRED * (_smallest_share(diagnosis) < problem.specification.min_share)
    return np.nan_to_num(scores, nan=np.inf, posinf=np.inf)


def _smallest_share(diagnosis: Diagnosis) -> Floats:
    model, weights = diagnosis.model, diagnosis.step.estimate.weights
    return np.where(model.used, weights[:, : model.K], 1).min(axis=1)


def _best(scores: Floats, model: Model, n: int) -> Integers:
    """The n cells of each table with the lowest scores."""
    by_table = scores.reshape(model.tables[-1] + 1, -1)
    ranked = np.argsort(by_table.round(5), kind="stable")[:, :n]
    return (ranked + by_table.shape[1] * np.arange(len(by_table))[:, None]).ravel()


def _chosen(batches: Sequence[_Fitted], plan: Plan, t: int) -> Result | Exception:
    specification, data = batches[0].problem.specification, batches[0].problem.tables[t]
    places = {
        cell: (batch, t * len(batch.problem.cells) + c)
        for batch in batches
        for c, cell in enumerate(batch.problem.cells)
    }
    places = {cell: (batch, b) for cell, (batch, b) in places.items() if batch.scores[b] < np.inf}
    if not places:
        return ValueError("Every model collapsed; leave reg_covar at its default, or raise it.")
    obstacles = dict(plan.obstacles)

    def entry(cell: Cell) -> Entry:
        n_parameters = specification.n_parameters(cell, data.n_columns)
        if cell in places:
            return _entry(*places[cell], n_parameters, data)
        reason = obstacles.get(cell, "a covariance became singular").rstrip(".")
        criteria = Criteria(
            math.nan, math.nan, n_parameters, data.weight, data.weighting.design_effect
        )
        return Entry(criteria, math.inf, math.nan, f"not fitted: {reason}")

    assert specification.criterion is not None
    entries = {cell: entry(cell) for cell in specification.cells(data.n_columns)}
    selection = judge(entries, specification.criterion, data)
    batch, b = places[selection.winner]
    if entries[selection.winner].is_barred:
        return ValueError(
            f"Every model has a component below the least share, {specification.min_share:g}; "
            "lower that, or allow fewer components."
        )
    return replace(
        result_at(batch.problem, batch.diagnosis, batch.fit, batch.approach, b),
        specification=specification.of_cell(selection.winner),
        selection=selection._replace(notes=(*selection.notes, *plan.notes)),
    )


def _entry(batch: _Fitted, b: int, n_parameters: int, data: Dataset) -> Entry:
    diagnosis, step = batch.diagnosis, batch.fit.step
    degenerate, size = diagnosis.degenerate[b], diagnosis.model.sizes[b]
    criteria = Criteria(
        float(step.log_likelihood[b]),
        float(step.entropy[b]),
        n_parameters,
        data.weight,
        data.weighting.design_effect,
    )
    fault = None
    if degenerate.any():
        k = int(degenerate.argmax())
        fault = f"component {k} {diagnosis.cause(b, k, data.columns)}"
    if stretched := diagnosis.stretched[b].any():
        k, wide = next((k, wide) for k, wide in enumerate(diagnosis.stretched[b]) if wide.any())
        where = named_columns(np.array(diagnosis.model.parts[0].columns)[wide], data.columns)
        fault = f"component {k} is far wider than its rows in {where}"
    if not (is_identified := n_parameters <= (n_cells := batch.problem.n_free_cells)):
        fault = (
            f"it is not identified, with {n_parameters:,} parameters for the {n_cells:,.0f} free "
            "cells of the table of answers"
        )
    least = batch.problem.specification.min_share
    if is_barred := bool(least and (share := _smallest_share(diagnosis)[b]) < least):
        fault = f"its smallest component holds {percent(share)} of the rows, under {100 * least:g}%"
    earned = criteria.effective(str(batch.problem.specification.criterion)) * criteria.design_effect
    unearned = (batch.scores[b] - earned) / 2
    by_ties = 2 * diagnosis.owed_to_ties[b] >= unearned
    return Entry(
        criteria,
        float(batch.scores[b]),
        float(step.statistics.counts[b, :size].min()),
        fault,
        excusable=bool(
            fault and not stretched and (diagnosis.piles | diagnosis.on_ties)[b, degenerate].all()
        ),
        is_barred=is_barred,
        is_identified=is_identified,
        doubt="the rounding of the data" if by_ties else "a narrow component of very few rows",
    )
