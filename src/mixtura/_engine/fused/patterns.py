"""The compiled pass for a model with column types.

A part that is independent of the others given z is evaluated in NumPy, once for each distinct
pattern of its columns. The pass looks each row's patterns up beside the correlated columns, and
sums γ over the rows of each pattern, which is all that the part's statistics need.
"""

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mixtura._arrays import Integers
from mixtura._batch import joined, leaves, slices, take
from mixtura._engine.fused import passes
from mixtura._engine.fused.layout import Lookups
from mixtura._engine.results import Scores, Totals
from mixtura._engine.terms import Terms, totals_from
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.part import Part
from mixtura._rows import Block

Result = TypeVar("Result")

_ROWS_OF_A_PATTERN = 3  # With fewer on average, a part shares the look-up of each row's own sum.
_MOST_ROWS, _MOST_ENTRIES = 1 << 15, 1 << 18  # At once, so that the tables stay in the cache.
_MOST_CELLS, _MOST_BYTES = 1 << 22, 1 << 27  # A longer table's rows are encoded in each pass.


class _Piece(NamedTuple):
    """Some rows of a table, prepared for the parts of a model."""

    rows: Block
    places: Integers  # See `Lookups`.
    members: list[list[int]]  # The parts of each set of patterns.
    spans: list[slice]  # Where each set lies among all patterns.
    x: dict[int, Any]  # For each part, its patterns in its own form.
    joint: Block | None = None  # The correlated columns.

    @staticmethod
    def of(rows: Block, model: Model) -> "_Piece":
        """Return it without the forms that take as much memory as the rows: see `completed`."""
        separate = {i: part for i, part in enumerate(model.parts) if not part.is_joint}
        found = {i: own for i, part in separate.items() if (own := _patterns(rows, part))}
        x = {i: separate[i].encode(rows[examples]) for i, (examples, _) in found.items()}
        members, sets = [[i] for i in found], [*found.values()]
        if rest := [i for i in separate if i not in found]:
            members.append(rest)
            sets.append((np.arange(len(rows)), np.arange(len(rows))))
        ends = np.cumsum([0, *(len(examples) for examples, _ in sets)]).tolist()
        places = [start + of_rows for start, (_, of_rows) in zip(ends, sets, strict=False)]
        return _Piece(rows, np.array(places, np.uint32), members, [*map(slice, ends, ends[1:])], x)

    def completed(self, model: Model) -> "_Piece":
        if self.joint is not None:
            return self
        rest = {i: model.parts[i].encode(self.rows) for i in self.members[-1] if i not in self.x}
        columns = model.parts[0].columns * model.parts[0].is_joint
        return self._replace(x=self.x | rest, joint=self.rows.of_columns(columns))

    def lookups(self, model: Model, estimate: Estimate) -> Lookups:
        log_densities, counts = np.empty((2, len(model), model.K, self.spans[-1].stop))
        for own, span in zip(self.members, self.spans, strict=True):
            each = (model.parts[i].log_density(estimate.parts[i], self.x[i]) for i in own)
            log_densities[..., span] = functools.reduce(operator.iadd, each)
        return Lookups(self.places, log_densities, counts)


@np.errstate(all="ignore")
def expect(rows: Block, model: Model, estimate: Estimate, statistics: bool) -> Totals:
    def of_some(piece: _Piece, model: Model, estimate: Estimate) -> Totals:
        assert piece.joint is not None
        lookups = piece.lookups(model, estimate)
        sums = functools.partial(
            passes.sums, piece.joint, model.tables, lookups=lookups, rough=model.rough
        )
        totals = totals_from(sums, model, estimate, statistics)
        if not statistics:
            return totals
        N, found = totals.statistics.counts, dict(enumerate(totals.statistics.parts))
        for own, span in zip(piece.members, piece.spans, strict=True):
            gamma = lookups.counts[..., span]
            for i in own:
                found[i] = model.parts[i].statistics(estimate.parts[i], piece.x[i], gamma, N)
        return totals._replace(statistics=Statistics(N, tuple(map(found.get, sorted(found)))))

    pieces = _pieces(rows, model, weighted=rows.weights is not None and not rows.reused)
    each = (_of_candidates(of_some, piece, model, estimate) for piece in pieces)
    return functools.reduce(lambda a, b: a.plus(b, model), each)


@np.errstate(all="ignore")
def scores(rows: Block, model: Model, estimate: Estimate, wanted: Collection[str]) -> Scores:
    def of_some(piece: _Piece, model: Model, estimate: Estimate) -> Scores:
        assert piece.joint is not None
        terms, lookups = Terms.of(model, estimate), piece.lookups(model, estimate)
        return passes.scores(piece.joint, model.tables, terms, wanted, lookups)

    pieces = _pieces(rows, model, weighted=False)
    return joined([_of_candidates(of_some, piece, model, estimate) for piece in pieces], -1)


def _of_candidates(
    function: Callable[[_Piece, Model, Estimate], Result],
    piece: _Piece,
    model: Model,
    estimate: Estimate,
) -> Result:
    """Call the function on so few candidates at a time that its tables stay small."""
    room = max(model.parts[i].room() for i in piece.members[-1]) // 16 + 1
    n_calls = len(model) * model.K * piece.spans[-1].stop * room // _MOST_ENTRIES + 1
    piece, size = piece.completed(model), -(-len(model) // n_calls)
    if size == len(model):
        return function(piece, model, estimate)
    estimate, each = estimate._replace(origin=None), slices(len(model), size)
    return joined([function(piece, model.take(some), take(estimate, some)) for some in each])


def _pieces(rows: Block, model: Model, weighted: bool) -> Iterable[_Piece]:
    """Return the pieces of all rows, or of the `weighted` ones: the others may hold anything."""

    def prepared() -> Iterator[_Piece]:
        room = _MOST_BYTES * (rows.X.size <= _MOST_CELLS)
        for some in slices(len(rows), size):
            own = rows.part(some)
            if weighted and not own.row_weights.all():
                own = own.part(own.row_weights[0].nonzero()[0])
            if len(own):
                piece = _Piece.of(own, model)
                if rows.reused or room > 0:
                    piece = piece.completed(model)
                    room -= sum(leaf.nbytes for leaf in leaves(tuple(piece.x.values())))
                yield piece

    size = _MOST_ROWS // (1 + model.K // 32)
    if isinstance(rows.X, np.memmap):  # Nothing that grows with its length may stay in memory.
        return prepared()
    key = "pieces", weighted, size, *(part.encoding for part in model.parts)
    return rows.kept(key, lambda: [*prepared()])


def _patterns(rows: Block, part: Part[Any, Any]) -> tuple[Integers, Integers] | None:
    """Return a row of each pattern of its columns, and each row's pattern, if they repeat."""
    codes, n_patterns, most = np.zeros(len(rows), np.intp), 1, len(rows) // _ROWS_OF_A_PATTERN
    for j in part.columns:
        if len(values := np.unique(x := rows.X[0, :, j])) > most or part.is_conditional:
            return None
        codes = codes * len(values) + values.searchsorted(x)
        if n_patterns > 1:
            codes = (values := np.unique(codes)).searchsorted(codes)
        if (n_patterns := len(values)) > most:
            return None
    examples = np.empty(n_patterns, np.intp)
    examples[codes] = np.arange(len(rows))
    return examples, codes
