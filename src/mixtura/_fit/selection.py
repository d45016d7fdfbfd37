"""The choice among the fitted cells of a grid of K and family."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixtura._covariance.families import FACTOR
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._fit import race, rank
from mixtura._fit.large_k import hundreds_apart
from mixtura._fit.plan import Plan, plan_of
from mixtura._fit.problem import Problem
from mixtura._fit.result import Result
from mixtura._fit.schedule import schedule
from mixtura._fit.scores import scores_of, smallest_share
from mixtura._fit.search import Search
from mixtura._fit.specification import Procedure, Specification
from mixtura._search.criteria import Cell, Criteria, Entry, judge
from mixtura._wording import named_columns, percent

_SAME = 0.01  # Fits whose log-likelihoods differ by less have the same density.
_SINGULAR, _LAGGARD = "a covariance became singular", "unlikely to win"


def select(
    tables: Sequence[Dataset], specification: Specification, seed: int
) -> list[Result | Exception]:
    """Return for each table the result of its best model, or why it has none."""
    if specification.has_factors(tables[0].n_columns):
        return [_best_model_and_rank(data, specification, seed) for data in tables]
    return _best_model(tables, specification, seed)


def _best_model(
    tables: Sequence[Dataset], specification: Specification, seed: int
) -> list[Result | Exception]:
    is_open_ended = specification.is_open_ended and specification.skips_laggards
    if is_open_ended and len(tables) > 1:  # Each takes its own course.
        return [_best_model([data], specification, seed)[0] for data in tables]
    plan, procedure = plan_of(specification, tables[0]), Procedure(seed)
    sample = Sample.of(tables, plan.sample_size, specification.parts)
    groups = (Problem(tables, specification, cells, sample) for cells in plan.groups)
    searches = list[Search]()
    for problem in (problem for group in groups for problem in hundreds_apart(group)):
        if is_open_ended and specification.covariance_types is None and problem.variants.any():
            searches.append(race.race(problem, procedure, searches))
            continue
        search = Search.of(problem, procedure).through(schedule(problem, procedure))
        searches += [*(race.going_on(search, searches) if is_open_ended else ()), search]
    scores = [scores_of(search.problem, search.diagnosis) for search in searches]
    return [_chosen(searches, scores, plan, t) for t in range(len(tables))]


def _best_model_and_rank(
    data: Dataset, specification: Specification, seed: int
) -> Result | Exception:
    """Search at the rank of the largest size, and again if the winner asks for another.

    The largest size cuts the clusters into pieces, whose few rows may show too few factors.
    """
    (first,) = _best_model([data], rank.with_rank(specification, data, seed), seed)
    if specification.n_factors or not isinstance(first, Result) or first.cell[1] != FACTOR:
        return first
    n_factors = rank.rank_for(Problem.of([data], first.specification, large=True), *first.density)
    if n_factors == first.specification.n_factors:
        return first
    (second,) = _best_model([data], replace(specification, n_factors=n_factors), seed)
    return second if isinstance(second, Result) and second.cell[1] == FACTOR else first


def _chosen(
    batches: Sequence[Search], scores: Sequence[np.ndarray], plan: Plan, t: int
) -> Result | Exception:
    specification, data = batches[0].problem.specification, batches[0].problem.tables[t]
    places = {
        cell: (batch, b, float(own[b]))
        for batch, own in zip(batches, scores, strict=True)
        for b, cell in enumerate(batch.problem.cells, t * len(batch.problem.cells))
        if own[b] < np.inf
    }
    if not places:
        return ValueError("Every model collapsed; leave reg_covar at its default, or raise it.")
    obstacles = dict(plan.obstacles)
    obstacles |= {cell: _SINGULAR for batch in batches for cell in batch.problem.cells}

    def entry(cell: Cell) -> Entry:
        n_parameters = specification.n_parameters(cell, data.n_columns)
        if cell in places:
            return _entry(*places[cell], n_parameters, data)
        reason = obstacles.get(cell, _LAGGARD).rstrip(".")
        criteria = Criteria(
            math.nan, math.nan, n_parameters, data.weight, data.weighting.design_effect
        )
        return Entry(criteria, math.inf, math.nan, f"not fitted: {reason}")

    assert specification.criterion is not None
    cells = dict.fromkeys([*specification.cells(data.n_columns), *sorted(places)])
    entries = {cell: entry(cell) for cell in cells}
    entries = _with_repeats_marked(entries, specification.criterion)
    selection = judge(entries, specification.criterion, data)
    for cell, (batch, b, _) in places.items():  # The tests of K compare the winner's family.
        if cell.covariance_type == selection.winner.covariance_type:
            step = batch.problem.alone(batch.problem.model, batch.fit.step, b)[1]
            entries[cell] = entries[cell]._replace(estimate=step.estimate)
    batch, b, _ = places[selection.winner]
    if entries[selection.winner].is_barred:
        return ValueError(
            f"Every model has a component below the least share, {specification.min_share:g}; "
            "lower that, or allow fewer components."
        )
    return replace(
        batch.result(b),
        specification=specification.of_cell(selection.winner),
        selection=selection._replace(notes=(*selection.notes, *plan.notes)),
    )


def _with_repeats_marked(entries: dict[Cell, Entry], criterion: str) -> dict[Cell, Entry]:
    """Let a fit that only repeats a smaller one of its family share what counts against that."""
    marked, firsts = dict(entries), dict[str, list[Entry]]()
    for cell in sorted(entries):
        entry, own = entries[cell], firsts.setdefault(cell.covariance_type, [])
        likelihood = entry.criteria.log_likelihood
        same = (other for other in own if abs(other.criteria.log_likelihood - likelihood) < _SAME)
        if (smaller := next(same, None)) is None:
            own.append(entry)
            continue
        extra = entry.criteria.effective(criterion) - smaller.criteria.effective(criterion)
        marked[cell] = entry._replace(
            score=max(entry.score, smaller.score + extra * entry.criteria.design_effect),
            fault=entry.fault or smaller.fault,
            is_barred=entry.is_barred or smaller.is_barred,
            doubt=smaller.doubt,
        )
    return marked


def _entry(batch: Search, b: int, score: float, n_parameters: int, data: Dataset) -> Entry:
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
    if is_barred := bool(least and (share := smallest_share(diagnosis)[b]) < least):
        fault = f"its smallest component holds {percent(share)} of the rows, under {100 * least:g}%"
    earned = criteria.effective(str(batch.problem.specification.criterion)) * criteria.design_effect
    unearned = (score - earned) / 2
    by_ties = 2 * diagnosis.tie_penalty[b] >= unearned
    return Entry(
        criteria,
        score,
        float(step.statistics.counts[b, :size].min()),
        fault,
        excusable=bool(
            fault and not stretched and (diagnosis.piles | diagnosis.on_ties)[b, degenerate].all()
        ),
        is_barred=is_barred,
        is_identified=is_identified,
        doubt="the rounding of the data" if by_ties else "a narrow component of very few rows",
        n_replicated=batch.n_replicated(b),
    )
