"""A pass over rows in memory, by the engine that suits their shape.

Loading the compiled pass takes half a second, so small jobs go without. `compiling` decides whether
a large one waits for the compiler.
"""

import functools
import math
from collections.abc import Collection

from mixtura._covariance.forms import Diagonal
from mixtura._engine import arrays
from mixtura._engine.compiling import PASS, PASS_WITH_ERRORS, can_compile, is_avoided, is_worthwhile
from mixtura._engine.results import Scores, Totals
from mixtura._engine.terms import Terms, has_terms, is_elliptical, totals_from
from mixtura._parts.deconvolution import Deconvolved
from mixtura._parts.model import Estimate, Model
from mixtura._rows import IMPOSSIBLE, Block
from mixtura._threads import stop_if_abandoned

# In multiply-adds, from where the compiled pass repays its loading: for one candidate that will
# have many passes, for a batch of them, and for a pass that may be the only one.
_LARGE_FIT, _LARGE_BATCH, _LARGE_PASS = 8e5, 2e7, 2e7
_LARGE_TYPED = 2e5  # With column types or tails, NumPy makes many more calls.
_FEWEST_ROWS_OF_A_BATCH = 500  # On fewer, NumPy's products over all candidates are as fast.
_COST_OF_GAPS, _COST_OF_ERRORS = 4, 30  # In NumPy, against plain rows.
# Rows with errors each have a matrix to invert, at which NumPy is slow. It is the faster only where
# the matrices are large, or diagonal and not small.
_LARGE_WITH_ERRORS, _MOST_COLUMNS_WITH_ERRORS, _MOST_DIAGONAL_COLUMNS = 1e6, 48, 8
_OF_IMPOSSIBLE_ROWS = {"joint": -math.inf, "log_density": -math.inf, "responsibilities": math.nan}


def expect(rows: Block, model: Model, estimate: Estimate, statistics: bool = True) -> Totals:
    stop_if_abandoned()
    if model.guide is not None and can_compile():  # Otherwise every row visits every component.
        from mixtura._engine.fused import near

        sums = functools.partial(near.sums, rows, Terms.of(model, model.guide))
        return totals_from(sums, model, estimate, statistics)
    if _is_large_with_errors(rows, model):
        from mixtura._engine.fused import deconvolution

        return deconvolution.expect(rows.stack, model, estimate, statistics)
    if not _is_large(rows, model, once=not statistics):
        return arrays.expect(rows.stack, model, estimate, statistics)
    from mixtura._engine.fused import passes, patterns

    if not is_elliptical(model, rows.X.shape[-1]):
        return patterns.expect(rows.stack, model, estimate, statistics)
    sums = functools.partial(passes.sums, rows.stack, model.tables, rough=model.rough)
    return totals_from(sums, model, estimate, statistics)


def scores(rows: Block, model: Model, estimate: Estimate, wanted: Collection[str]) -> Scores:
    """Score every row. One that the model cannot hold has no responsibilities."""
    found = _scores(rows, model, estimate, wanted)
    if rows.faults is not None and (impossible := rows.faults == IMPOSSIBLE).any():
        for name in _OF_IMPOSSIBLE_ROWS.keys() & wanted:
            getattr(found, name)[..., impossible] = _OF_IMPOSSIBLE_ROWS[name]
    return found


def _scores(rows: Block, model: Model, estimate: Estimate, wanted: Collection[str]) -> Scores:
    if _is_large_with_errors(rows, model):
        from mixtura._engine.fused import deconvolution

        return deconvolution.scores(rows.stack, model, estimate, wanted)
    if not _is_large(rows, model, once=not (rows.reused or model.rough)):
        return arrays.scores(rows.stack, model, estimate, wanted)
    from mixtura._engine.fused import passes, patterns

    if not is_elliptical(model, rows.X.shape[-1]):
        return patterns.scores(rows.stack, model, estimate, wanted)
    return passes.scores(rows.stack, model.tables, Terms.of(model, estimate), wanted)


def _is_large_with_errors(rows: Block, model: Model) -> bool:
    if rows.errors is None or not isinstance(part := model.parts[model.joint], Deconvolved):
        return False
    diagonal = part.form is Diagonal and not rows.has_correlated_errors
    most = _MOST_DIAGONAL_COLUMNS if diagonal else _MOST_COLUMNS_WITH_ERRORS
    work = len(model) * len(rows) * model.work
    is_large = len(part.columns) <= most and work > _LARGE_WITH_ERRORS
    return is_large and is_worthwhile(PASS_WITH_ERRORS, rows, _COST_OF_ERRORS * work)


def _is_large(rows: Block, model: Model, once: bool) -> bool:
    first, is_typed = model.parts[0], not is_elliptical(model, rows.X.shape[-1])
    work = len(rows) * model.work * (_COST_OF_GAPS if rows.has_gaps else 1)
    slow_in_numpy, total = rows.has_gaps or len(rows) >= _FEWEST_ROWS_OF_A_BATCH, len(model) * work
    is_large = work > _LARGE_FIT or (slow_in_numpy and total > _LARGE_BATCH)
    if first.is_joint and (is_typed or first.has_tails):
        is_large |= total > _LARGE_TYPED and not is_avoided()
    if not (total > _LARGE_PASS if once else is_large):
        return False
    if not is_typed:
        return is_worthwhile(PASS, rows, total)
    has_gaps = any(rows.extent.has_gaps[[*first.columns] * first.is_joint])
    return _has_patterns(rows, model) and is_worthwhile(PASS, rows, total, has_gaps=has_gaps)


def _has_patterns(rows: Block, model: Model) -> bool:
    """Whether the compiled pass can serve these column types."""
    first, last = model.parts[0], model.parts[-1]
    is_plain = not (last.is_joint or model.latent or model.has_noise) and rows.n_tables == 1
    has_weight = rows.weights is None or bool(rows.weights.any())
    return is_plain and has_weight and (has_terms(first) or not first.is_joint)
