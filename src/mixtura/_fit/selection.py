"""The choice among the fitted cells of a grid of K and family."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._fit.plan import Plan
from mixtura._fit.result import Result
from mixtura._fit.scores import scores_of, smallest_share
from mixtura._fit.search import Search
from mixtura._search.criteria import Cell, Criteria, Entry, judge
from mixtura._wording import named_columns, percent


def selected(searches: Sequence[Search], plan: Plan) -> list[Result | Exception]:
    """Return for each table the result of its best model, or why it has none."""
    scores = [scores_of(search.problem, search.diagnosis) for search in searches]
    return [_chosen(searches, scores, plan, t) for t in range(len(searches[0].problem.tables))]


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
    )
