"""Fits of typed columns. Lognormal and skewed ones are fitted as Gaussian in their logarithms."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._data.logarithms import in_logarithms
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure, Specification
from mixtura._fit.typing import settled
from mixtura._model.emissions import in_own_units
from mixtura._model.noise import rescaled
from mixtura._model.variables import logged_columns
from mixtura._search.criteria import Entry, charge

Outcomes = list[Result | Exception]


def fit_typed(
    tables: Sequence[Dataset],
    specification: Specification,
    procedure: Procedure,
    fit: Callable[[Sequence[Dataset], Specification, Procedure], Outcomes],
) -> Outcomes:
    """Settle the types, and fit each table. Several tables must have theirs settled already."""
    specification.refuse_conflicts(tables[0])
    if not specification.is_settled:
        (data,) = tables
        specification = settled(data, specification, procedure.seed)
    working, jacobians = zip(*(as_fitted(data, specification) for data in tables), strict=True)
    outcomes = fit(working, specification.in_logarithms(), procedure)
    return [
        found if isinstance(found, Exception) else _in_own_units(found, specification, jacobian)
        for found, jacobian in zip(outcomes, jacobians, strict=True)
    ]


def as_fitted(data: Dataset, specification: Specification) -> tuple[Dataset, float]:
    """Return the data as EM sees it, and what takes its log-likelihood to the data's own units."""
    return in_logarithms(data, logged_columns(specification.variables or ()))


def _in_own_units(result: Result, specification: Specification, jacobian: float) -> Result:
    def shifted(entry: Entry) -> Entry:
        own = entry.criteria
        criteria = own._replace(
            log_likelihood=own.log_likelihood + jacobian, n_parameters=own.n_parameters + n_more
        )
        cost = n_more * float(charge(specification.criterion or "bic", own.n, own.design_effect))
        return entry._replace(criteria=criteria, score=entry.score - 2 * jacobian + cost)

    variables, selection = specification.variables or (), result.selection
    n_more = sum(own.n_fitted_settings for own in variables)
    if selection:
        entries = {cell: shifted(entry) for cell, entry in selection.entries.items()}
        selection = selection._replace(entries=entries)
    return replace(
        result,
        specification=replace(result.specification, variables=variables),
        density=result.density._replace(model=in_own_units(result.density.model, variables)),
        box=rescaled(result.box, logged_columns(variables), np.exp),
        log_likelihood=result.log_likelihood + jacobian,
        history=result.history + jacobian,
        approach=result.approach + jacobian,
        selection=selection,
    )
