"""The order and the names of a model's groups. The components stay as they were fitted."""

from collections.abc import Sequence

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._model.mixture import Mixture, emissions_of
from mixtura._schema.names import find_columns
from mixtura._wording import counted

Order = Sequence[int] | str | None


def largest_first(groups: Integers, weights: Floats, n_labelled: int = 0) -> Integers:
    """Return the components' groups, numbered by size. Those of labelled components lead."""
    by_size = np.argsort(-np.bincount(groups, weights), kind="stable")
    return np.argsort([*dict.fromkeys([*groups[:n_labelled], *by_size])])[groups]


def arranged(
    mixture: Mixture,
    groups: Integers,
    known: Sequence[str] | None,
    names: Sequence[str] | None,
    order: Order,
) -> tuple[tuple[int, ...], tuple[str, ...] | None]:
    """Return each component's group in the new order, and the groups' names in that order.

    Without new `names`, each group keeps the one that is `known` for it.
    """
    places = _places(mixture, groups, order)
    names = [known[g] for g in places] if names is None and known else names
    renumbered = tuple(np.argsort(places)[groups].tolist())
    return renumbered, None if names is None else checked_names(names, len(places))


def checked_names(names: object, n_groups: int) -> tuple[str, ...]:
    """Return the names as a tuple, if each group has a text of its own."""
    if not isinstance(names, list | tuple | np.ndarray) or not all(
        isinstance(name, str) and name.strip() for name in names
    ):
        raise ValueError(f"The groups' names must be a list of texts, not {names!r}.")
    if not len(names) == len({*names}) == n_groups:
        raise ValueError(
            f"The model has {counted(n_groups, 'group')}, but there "
            f"{'is' if len({*names}) == 1 else 'are'} {counted(len({*names}), 'different name')}; "
            "give each group one."
        )
    return tuple(map(str, names))


def _places(mixture: Mixture, groups: Integers, order: Order) -> list[int]:
    """Return the groups' present numbers, in the wanted order."""
    present = [*range(groups.max() + 1)]
    if isinstance(order, str):
        falls = order.startswith("-") and order not in (mixture.columns or ())
        (j,) = find_columns([order[falls:]], mixture.columns or ())
        marginal = emissions_of(mixture).marginals[j]
        means, levels = marginal.moments()[0], marginal.variable
        if levels.has_names:  # The mean place among the levels.
            means = (1 - marginal.cdf(levels.values)).sum(axis=0)
        weights = mixture.weights + np.finfo(float).tiny
        means = np.bincount(groups, weights * means) / np.bincount(groups, weights)
        return np.argsort(-means if falls else means, kind="stable").tolist()
    if order is not None and (len(order) != len(present) or {*order} != {*present}):
        raise ValueError(
            f"The order must have each group from 0 to {present[-1]} once, or name one column."
        )
    return present if order is None else [*map(int, order)]
