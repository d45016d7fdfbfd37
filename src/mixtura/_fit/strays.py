"""Rows that a fit gives a component of their own. They are strays, and no group.

The mean of such a component is a person's own row, so it must not reach the model file. The rows
are set aside, and the model is fitted to the others.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._data.dataset import Dataset
from mixtura._fit.borrowing import FEWEST_ROWS_OF_A_GROUP, LONE, with_borrowed_columns
from mixtura._fit.result import Result, Strays
from mixtura._fit.specification import Specification
from mixtura._model.density import Density
from mixtura._rows import Block

_ROUNDS = 3  # A long tail has ever more strays. After so many rounds, a search bars their models.
_MOST_SHARE = 0.1


def without_strays(
    data: Dataset,
    specification: Specification,
    result: Result,
    fit: Callable[[Dataset, Specification], Result],
) -> Result:
    """Return the result, or a new one without the rows to which it gave components of their own.

    If no such fit has a real group in each component, the result keeps its `lone` components.
    """
    first, strays, rounds = None, Strays.none(data.n_columns), 0
    room = min(
        max(2, _MOST_SHARE * data.n_weighted),
        data.n_weighted - FEWEST_ROWS_OF_A_GROUP * min(specification.sizes),
    )
    while True:
        lone, found = _lone_components(data, result)
        if not lone:
            return with_borrowed_columns(data, replace(result, strays=strays))
        first, rounds = first or replace(result, lone=lone), rounds + 1
        if min(lone) < data.n_labelled:  # A known class keeps its component and its rows.
            return first
        is_searched = len(specification.sizes) > 1
        if len(strays.places) + len(found.places) <= room and not (
            is_searched and rounds > _ROUNDS
        ):
            data, strays = data.without(found.places), strays.plus(found)
        elif is_searched and specification.min_share < (share := LONE * data.unit / data.weight):
            specification = replace(specification, min_share=share)
        else:
            return first
        try:
            result = fit(data, specification)
        except ValueError:
            return first


def _lone_components(data: Dataset, result: Result) -> tuple[tuple[int, ...], Strays]:
    """The components of one or two rows, and those rows. Answers from a few levels are no one's."""
    assert result.statistics is not None
    K, variables = result.cell.n_components, result.specification.variables
    small = np.flatnonzero(result.statistics.counts[0, :K] < LONE * data.weight_of_one)
    if K == 1 or not len(small) or (variables and all(own.levels for own in variables)):
        return (), Strays.none(data.n_columns)
    unit = data.unit if data.weighting.are_counts else None
    look = functools.partial(_members, density=result.density, components=small, unit=unit)
    sizes, places, owners, X = zip(*data.source.map(look), strict=True)
    index = np.concatenate([start + own for start, own in zip(data.starts, places, strict=True)])
    owner = np.concatenate(owners)
    lone = np.intersect1d(small[np.sum(sizes, axis=0) < LONE], owner)
    chosen = np.isin(owner, lone)
    return tuple(lone.tolist()), Strays(index[chosen], np.concatenate(X)[chosen])


def _members(
    rows: Block, density: Density, components: Integers, unit: float | None
) -> tuple[Floats, Integers, Integers, Floats]:
    """The components' sizes in people, and the places, components and values of their rows."""
    z, weights = density.scores(rows.unweighted, "most_likely").most_likely, rows.row_weights
    places = np.flatnonzero(np.isin(z, components) & (weights > 0))
    people = np.ones(len(places)) if unit is None else weights[places] / unit
    return (z[places] == components[:, None]) @ people, places, z[places], rows.X[places]
