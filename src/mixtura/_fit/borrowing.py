"""Columns that hardly any row of a component has answered.

The component's mean there would be one person's value: that of its only answer, or with none, that
of the nearest row of another component. It takes the column's distribution from another instead.
The same goes for a single amount among zeros, where the share of zeros stays the component's own.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.dataset import Dataset
from mixtura._fit.result import Result
from mixtura._model.density import Density
from mixtura._model.emissions import Emissions, Loan
from mixtura._model.mixture import density_of, emissions_of, variables_of, with_loans
from mixtura._rows import Block

FEWEST_ROWS_OF_A_GROUP = 3  # The mean and the spread of two give both away.
LONE = FEWEST_ROWS_OF_A_GROUP - 0.5


def with_borrowed_columns(data: Dataset, result: Result) -> Result:
    """Return the result with each such column as in the component that has most of its answers."""
    variables = result.specification.variables or ()
    piles = {j: own.piles for j, own in enumerate(variables) if own.piles and not own.levels}
    if result.is_bayesian or not (data.has_gaps or piles):  # A prior blends the components already.
        return result
    unit = data.unit if data.weighting.are_counts else None
    density = result.density.for_errors(data.has_errors)
    count = functools.partial(_answers, density=density, unit=unit, piles=piles)
    answers, amounts = np.sum(data.source.map(count), axis=0)
    few = (answers < LONE) & [not own.levels for own in variables_of(result.mixture)]
    few_amounts = (amounts > 0.5) & (amounts < LONE) & (amounts.max(axis=0) >= LONE)
    is_sparse, emissions = few.all(axis=0), emissions_of(result.mixture)
    needed = (
        Loan(k, j, int(amounts[:, j].argmax()), keeps_piles=not few[k, j])
        for k, j in np.argwhere((few | few_amounts) & ~is_sparse).tolist()
    )
    loans = tuple(own for own in needed if not own.keeps_piles or _changes(own, emissions))
    result = replace(result, loans=loans, sparse=tuple(np.flatnonzero(is_sparse).tolist()))
    if not loans:
        return result
    density = density_of(with_loans(result.mixture, loans))
    totals = data.source.expect(*density.for_errors(data.has_errors), statistics=False)
    _, (log_likelihood,), (entropy,) = totals
    return replace(
        result, density=density, log_likelihood=float(log_likelihood), entropy=float(entropy)
    )


def _changes(loan: Loan, emissions: Emissions) -> bool:
    """Whether any parameter can be lent. Those of a censored column all bear on its piles."""
    return (
        emissions.with_loan(loan).independent[loan.column] is not emissions.independent[loan.column]
    )


def _answers(
    rows: Block, density: Density, unit: float | None, piles: Mapping[int, Sequence[float]]
) -> Floats:
    """Return (2, K, d): the people who have answered each column, and those off its piles."""
    gamma = density.scores(rows.unweighted, "responsibilities").responsibilities
    weights = rows.row_weights
    people = np.nan_to_num(gamma[:, : density.model.K]).T * (
        weights / unit if unit else weights > 0
    )
    answered = ~np.isnan(rows.X)
    off_piles = answered.copy()
    for j, values in piles.items():
        off_piles[:, j] &= ~np.isin(rows.X[:, j], values)
    return np.array([people @ answered, people @ off_piles])
