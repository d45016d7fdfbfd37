"""The one `fit`."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from mixtura import _progress
from mixtura._batch import slices
from mixtura._data.dataset import Dataset
from mixtura._fit.groups import with_groups
from mixtura._fit.held import fit_held
from mixtura._fit.likeness import with_likeness
from mixtura._fit.plan import plan_of
from mixtura._fit.result import Result
from mixtura._fit.selection import select
from mixtura._fit.single import fit_model
from mixtura._fit.specification import Procedure, Specification
from mixtura._fit.strays import without_strays
from mixtura._fit.window import fit_in_window, with_evident_bins
from mixtura._model.mixture import sample_rows
from mixtura._rows import Block
from mixtura._search import policy
from mixtura._threads import thread_pool

_ROWS_DRAWN = 2_000


def fit(data: Dataset, specification: Specification, procedure: Procedure = Procedure()) -> Result:  # noqa: B008
    data = data.with_levels_in_use()
    specification = with_evident_bins(data, specification)
    return _finished(data, specification, procedure, _fit(data, specification, procedure))


def _finished(
    data: Dataset, specification: Specification, procedure: Procedure, result: Result
) -> Result:
    if procedure.sets_strays_aside:
        result = without_strays(data, specification, result, partial(_fit, procedure=procedure))
    if procedure.joins_components:
        result = with_likeness(data, result, procedure.seed)
    if procedure.joins_components and specification.structure != "plain":
        if result.specification.window:  # Bins and limits would pass for ripples and skew.
            data = Dataset.in_memory(Block(sample_rows(result.mixture, _ROWS_DRAWN, 0)[0]))
        result = with_groups(data, result, min(specification.sizes))
    return result


def _fit(data: Dataset, specification: Specification, procedure: Procedure) -> Result:
    window = specification.window
    if window and (window.is_binned | window.is_cut).any():
        return fit_in_window(data, specification, partial(_one, procedure=procedure))
    return _one(data, replace(specification, window=None), procedure)


def _one(data: Dataset, specification: Specification, procedure: Procedure) -> Result:
    (outcome,) = _together([data], specification, procedure)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def fit_each(
    tables: Sequence[Dataset], specification: Specification, new_procedure: Callable[[], Procedure]
) -> list[Result | Exception]:
    """For each table what `fit` gives or raises. Small tables that are alike run as one batch.

    A procedure may use up random numbers, so each batch gets a new one.
    """
    procedure, tables = new_procedure(), [data.with_levels_in_use() for data in tables]
    outcomes: dict[int, Result | Exception] = {}
    groups: dict[Hashable, list[int]] = {}
    for t, data in enumerate(tables):
        try:
            groups.setdefault(_stack_key(data, specification, procedure) or t, []).append(t)
        except ValueError as error:
            outcomes[t] = error
    for group in groups.values():
        data = tables[group[0]]
        entries = data.n_weighted * sum(K for K, _ in specification.cells(data.n_columns))
        for some in slices(len(group), policy.ENTRIES_OF_A_STACK // entries):
            outcomes |= zip(
                group[some],
                _or_apart([tables[t] for t in group[some]], specification, new_procedure()),
                strict=True,
            )
            _progress.report("Fitting tables", len(outcomes), len(tables))
    return [
        _finished(data, specification, procedure, own)
        if isinstance(own := outcomes[t], Result)
        else own
        for t, data in enumerate(tables)
    ]


def _together(
    tables: Sequence[Dataset], specification: Specification, procedure: Procedure
) -> list[Result | Exception]:
    if specification.variables is not None:
        from mixtura._fit.typed import fit_typed  # It needs SciPy, which is slow to load.

        return fit_typed(tables, specification, procedure, _together)
    if tables[0].has_errors:
        specification = replace(specification, has_errors=True)
    if specification.fixed:
        return [
            fit_held(partial(_alone, data), specification, procedure, data.n_labelled)
            for data in tables
        ]
    return _as_specified(tables, specification, procedure)


def _alone(data: Dataset, specification: Specification, procedure: Procedure) -> Result | Exception:
    return _as_specified([data], specification, procedure)[0]


def _as_specified(
    tables: Sequence[Dataset], specification: Specification, procedure: Procedure
) -> list[Result | Exception]:
    size = len(tables) * tables[0].n_weighted * tables[0].n_columns * max(specification.sizes)
    alone = size < policy.FIT_WITHOUT_THREADS and specification.criterion is None
    with nullcontext() if alone else thread_pool():
        if specification.criterion is None:
            return fit_model(tables, specification, procedure)
        return select(tables, specification, procedure.seed)


def _or_apart(
    tables: Sequence[Dataset], specification: Specification, procedure: Procedure
) -> list[Result | Exception]:
    """So that a table that fails does not lose the others."""
    try:
        with _progress.listening(None):
            return _together(tables, specification, procedure)
    except ValueError as error:
        if len(tables) == 1:
            return [error]
        return [_or_apart([data], specification, procedure)[0] for data in tables]


def _stack_key(
    data: Dataset, specification: Specification, procedure: Procedure
) -> Hashable | None:
    """Equal for tables that get the same treatment, and of about the same length."""
    cells = specification.cells(data.n_columns)
    if specification.criterion is None:
        specification.check(cells[0], data)
    many = specification.criterion is None and cells[0].n_components >= policy.MANY_COMPONENTS
    special = (
        many
        or data.has_errors
        or data.n_columns > policy.MOST_PLAIN_COLUMNS
        or specification.priors
        or not specification.is_settled
        or specification.has_factors(data.n_columns)
        or procedure.start
        or procedure.partition
    )
    if special or not data.is_local or not data.fits_in(policy.MOST_ROWS_IN_A_STACK):
        return None
    rows, plan = data.distinct_rows, specification.criterion and plan_of(specification, data)[:2]
    shape = data.n_columns, rows.X.dtype, len(rows).bit_length(), data.has_gaps, data.n_labelled
    # Effort goes by the work of a pass, which is that of either form of covariance.
    efforts = [
        policy.effort(len(rows) * work, cells[-1].n_components)
        for work in specification.works(data.n_columns)
    ]
    return shape, plan, tuple(efforts)
