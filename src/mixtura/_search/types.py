"""Which types a column could have, going by its values. The criterion chooses among them."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._model.variables import LEVELLED
from mixtura._rows import Block
from mixtura._types import AUTO, TYPES
from mixtura._types.profile import MOST_RATINGS, Frequencies, Profile
from mixtura._types.variable import Variable, type_named


def profiles_of(data: Dataset, sample: Sample, asked: Sequence[Variable]) -> list[Profile]:
    """Return each column's profile. What a sample cannot show is looked up in all the rows."""
    tallies = [Frequencies.of(x, sample.weights[0] / sample.unit[0]) for x in sample.rows.X[0].T]
    whole = [j for j, (values, _) in enumerate(tallies) if not (values % 1).any()]
    listed = [
        j
        for j, (values, _) in enumerate(tallies)
        if len(values) <= MOST_RATINGS or asked[j].type in LEVELLED
    ]
    levels = {j: tallies[j] for j in listed}
    if not sample.is_whole and (whole or listed):
        blocks = data.source.map(functools.partial(_look, whole=whole, listed=listed))
        whole = [j for j in whole if all(j in own for own, _ in blocks)]
        levels = {j: Frequencies.of(*np.hstack([own[j] for _, own in blocks])) for j in listed}
    steps, (low, high) = sample.resolution.step[0].tolist(), data.extremes.tolist()
    names, n = data.columns or range(data.n_columns), data.weight / data.unit
    return [
        Profile(names[j], x, counts, low[j], high[j], j in whole, levels.get(j), steps[j], n)
        for j, (x, counts) in enumerate(tallies)
    ]


def _look(
    block: Block, whole: list[int], listed: list[int]
) -> tuple[list[int], dict[int, Frequencies]]:
    """Return which of the first columns hold only whole numbers, and the levels of the second."""
    tallies = {j: Frequencies.of(block.X[:, j], block.row_weights) for j in {*whole, *listed}}
    return [j for j in whole if not (tallies[j].values % 1).any()], {j: tallies[j] for j in listed}


def candidates(
    asked: Variable, column: Profile, is_plain: bool = False, is_unrelated: bool = False
) -> list[Variable]:
    """Return the variables to try. The first is kept unless another type is decisively better.

    A column that is unrelated to all others may also have one distribution for all components.
    """
    if asked.distribution:
        return [replace(asked, scale=asked.scale_for(column))]
    kinds = _proposed(column) if asked.type == AUTO else [asked]
    found = [own for kind in kinds for own in kind.candidates(column)]
    separating = [own for own in found if not own.is_shared]
    shared = [replace(own, is_shared=True) for own in found if own.may_be_shared]
    if is_plain:
        found = [own for own in separating if not own.is_frugal]
    elif found[0].is_costly(column):
        found = shared + separating
    else:
        found = separating + shared * is_unrelated
    return [replace(own, scale=own.scale_for(column)) for own in found]


def _proposed(column: Profile) -> list[Variable]:
    """Return the types that offer themselves, of which the first is the default and says why."""
    offers = [(kind, own) for kind in map(type_named, TYPES) if (own := kind.proposal(column))]
    if (
        column.odd_steps is not None
    ):  # Only the correlated columns are kept from narrowing onto one.
        offers = [(kind, own) for kind, own in offers if kind().is_joint or kind.takes_steps]
    offers.sort(key=lambda offer: not offer[1].goes_first)
    return [
        kind(own.distribution, is_shared=own.only_shared, reason=own.reason * (place == 0))
        for place, (kind, own) in enumerate(offers)
    ]
