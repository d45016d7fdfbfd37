"""Columns that hardly any row of a component has answered.

The component's mean there would be one person's value: that of its only answer, or with none, that
of the nearest row of another component. It takes the column's distribution from another instead.
"""

import functools
from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.dataset import Dataset
from mixtura._fit.result import Result
from mixtura._model.density import Density
from mixtura._model.emissions import Loan
from mixtura._model.mixture import density_of, variables_of, with_loans
from mixtura._rows import Block

FEWEST_ROWS_OF_A_GROUP = 3  # The mean and the spread of two give both away.
LONE = FEWEST_ROWS_OF_A_GROUP - 0.5


def with_borrowed_columns(data: Dataset, result: Result) -> Result:
    """Return the result with each such column as in the component that has most of its answers."""
    if not data.has_gaps or result.is_bayesian:  # A prior blends them already.
        return result
    unit = data.unit if data.weighting.are_counts else None
    density = result.density.for_errors(data.has_errors)
    people = np.sum(data.source.map(functools.partial(_answers, density=density, unit=unit)), 0)
    is_number = [not variable.levels for variable in variables_of(result.mixture)]
    too_few, lenders = (people < LONE) & is_number, people.argmax(axis=0)
    is_sparse = too_few.all(axis=0)
    loans = tuple(
        Loan(k, j, int(lenders[j])) for k, j in np.argwhere(too_few & ~is_sparse).tolist()
    )
    result = replace(result, loans=loans, sparse=tuple(np.flatnonzero(is_sparse).tolist()))
    if not loans:
        return result
    density = density_of(with_loans(result.mixture, loans))
    totals = data.source.expect(*density.for_errors(data.has_errors), statistics=False)
    _, (log_likelihood,), (entropy,) = totals
    return replace(
        result, density=density, log_likelihood=float(log_likelihood), entropy=float(entropy)
    )


def _answers(rows: Block, density: Density, unit: float | None) -> Floats:
    """Return (K, d): how many people of each component have answered each column."""
    gamma = density.scores(rows.unweighted, "responsibilities").responsibilities
    weights = rows.row_weights
    people = weights > 0 if unit is None else weights / unit
    return (np.nan_to_num(gamma[:, : density.model.K]).T * people) @ ~np.isnan(rows.X)
