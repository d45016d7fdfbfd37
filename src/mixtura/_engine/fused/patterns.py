"""The compiled pass for a model with column types.

A part that is independent of the others given z is evaluated in NumPy, once for each distinct
pattern of its columns. The pass looks each row's patterns up beside the correlated columns, and
sums γ over the rows of each pattern, which is all that the part's statistics need.
"""

import functools
import operator
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Integers
from mixtura._engine import arrays
from mixtura._engine.fused import passes
from mixtura._engine.fused.layout import Lookups
from mixtura._engine.results import Scores, Totals
from mixtura._engine.terms import Terms, totals_from
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.part import Part
from mixtura._rows import Block

_ROWS_OF_A_PATTERN = (
    3  # With fewer on average, a look-up of its own costs a part more than it saves.
)


class _Patterns(NamedTuple):
    """A table, prepared for the parts of a model."""

    joint: Block  # The correlated columns.
    places: Integers  # See `Lookups`.
    members: list[list[int]]  # The parts of each set of patterns.
    spans: list[slice]  # Where each set lies among all patterns.
    x: dict[int, Any]  # For each of those parts, its set's patterns in its own form.

    @staticmethod
    def of(rows: Block, model: Model) -> "_Patterns":
        places, members, spans, x = list[Integers](), list[list[int]](), list[slice](), {}

        def add(parts: list[int], patterns: Block, of_rows: Integers) -> None:
            start = spans[-1].stop if spans else 0
            places.append(start + of_rows)
            members.append(parts)
            spans.append(slice(start, start + len(patterns)))
            x.update({i: model.parts[i].encode(patterns) for i in parts})

        for i, part in enumerate(model.parts):
            if not part.is_joint and (found := _distinct(rows, part)):
                add([i], rows[found[0]], found[1])
        if rest := [i for i, part in enumerate(model.parts) if not part.is_joint and i not in x]:
            add(rest, rows, np.arange(len(rows)))
        columns = model.parts[0].columns * model.parts[0].is_joint
        joint = replace(rows, X=rows.X[..., columns])
        return _Patterns(joint, np.array(places, np.uint32), members, spans, x)

    def lookups(self, model: Model, estimate: Estimate) -> Lookups:
        log_densities, counts = np.empty((2, len(model), model.K, self.spans[-1].stop))
        for own, span in zip(self.members, self.spans, strict=True):
            each = (model.parts[i].log_density(estimate.parts[i], self.x[i]) for i in own)
            log_densities[..., span] = functools.reduce(operator.iadd, each)
        return Lookups(self.places, log_densities, counts)


def expect(rows: Block, model: Model, estimate: Estimate, statistics: bool) -> Totals:
    def of_some(rows: Block, model: Model, estimate: Estimate) -> Totals:
        table = _prepared(rows, model)
        lookups = table.lookups(model, estimate)
        sums = functools.partial(passes.sums, table.joint, model.tables, lookups=lookups)
        totals = totals_from(sums, model, estimate, statistics)
        if not statistics:
            return totals
        N, found = totals.statistics.counts, dict(enumerate(totals.statistics.parts))
        for own, span in zip(table.members, table.spans, strict=True):
            gamma = lookups.counts[..., span]
            for i in own:
                found[i] = model.parts[i].statistics(estimate.parts[i], table.x[i], gamma, N)
        return totals._replace(statistics=Statistics(N, tuple(map(found.get, sorted(found)))))

    return arrays.summed(of_some, rows, model, estimate)


def scores(rows: Block, model: Model, estimate: Estimate, wanted: Collection[str]) -> Scores:
    def of_some(rows: Block, model: Model, estimate: Estimate) -> Scores:
        table = _prepared(rows, model)
        terms, lookups = Terms.of(model, estimate), table.lookups(model, estimate)
        return passes.scores(table.joint, model.tables, terms, wanted, lookups)

    return arrays.scored(of_some, rows, model, estimate)


def _prepared(rows: Block, model: Model) -> _Patterns:
    if not rows.reused:
        return _Patterns.of(rows, model)
    key = "patterns", *(part.encoding for part in model.parts)
    return rows.kept(key, lambda: _Patterns.of(rows, model))


def _distinct(rows: Block, part: Part[Any, Any]) -> tuple[Integers, Integers] | None:
    """Return a row of each pattern of the part's columns and each row's pattern, if they are few."""
    if not rows.reused or part.is_conditional:
        return None
    codes = np.zeros(len(rows), np.intp)
    for j in part.columns:
        values, own = np.unique(rows.X[0, :, j], return_inverse=True)
        distinct, codes = np.unique(codes * len(values) + own, return_inverse=True)
        if _ROWS_OF_A_PATTERN * len(distinct) > len(rows):
            return None
    examples = np.empty(len(distinct), np.intp)
    examples[codes] = np.arange(len(rows))
    return examples, codes
