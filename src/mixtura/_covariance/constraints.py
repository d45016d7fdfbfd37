"""The M step of the 14 families: from each component's scatter S_k to its covariance Σ_k.

Turn the scatter onto the family's axes, apply its rules for shape and volume, and turn it back.
The candidates of a batch may be of different families, so each rule is applied to those it is for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import mapped, put, take
from mixtura._covariance.families import Family
from mixtura._covariance.floor import Factored, raise_to_floor
from mixtura._covariance.forms import Dense, Matrices
from mixtura._covariance.shared import principal_axes, shared_axes, shared_shape


class Rule(IntEnum):
    OWN_SHAPE, COLUMNS_AS_AXES, OWN_AXES, SHARED_AXES = 0, 1, 2, 3
    SPHERICAL, POOLED, PROPORTIONAL, EQUAL_VOLUME = 4, 5, 6, 7


_FAMILIES_OF = {
    Rule.OWN_SHAPE: ("EVI", "EVE", "VVE", "EVV"),
    Rule.COLUMNS_AS_AXES: ("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    Rule.OWN_AXES: ("EEV", "VEV"),
    Rule.SHARED_AXES: ("EVE", "VVE"),
    Rule.SPHERICAL: ("EII", "VII"),
    Rule.POOLED: ("EII", "EEI", "EEE", "EEV"),
    Rule.PROPORTIONAL: ("VEI", "VEE", "VEV"),
    Rule.EQUAL_VOLUME: ("EVI", "EVE", "EVV"),
}
COLD_CYCLES = 4  # At least, where there are no previous covariances to start from.
NUDGE = 1e-3  # Of the floor: what gives a flat component a volume of its own.


@dataclass(frozen=True, eq=False)
class Constraints:
    """Candidate b is of the family `families[variants[b]]`."""

    families: Sequence[Family]
    variants: Integers
    cycles: int  # Of the rules that have no closed form, in one M step.

    def take(self, index: Any) -> Self:
        return type(self)(self.families, self.variants[index], self.cycles)

    def of_each(self, quantity: Callable[[Family], Any]) -> Any:
        """(B,): a property of each candidate's family."""
        return np.array([quantity(family) for family in self.families])[self.variants]

    @np.errstate(all="ignore")
    def maximise(
        self, S: Matrices, N: Floats, floor: Floats | None, previous: Factored | None
    ) -> Factored:
        """The likeliest covariances in each family, above the (B, 1, d) floor if there is one."""
        if isinstance(S, Dense):
            S = self._applied(Rule.COLUMNS_AS_AXES, _diagonal, S)
        if floor is None:
            return Factored.of(self._unbounded(S, N, previous))

        # A component's own shape, or its own volume, is undefined where its rows are flat.
        S = self._applied(Rule.PROPORTIONAL, _nudged, S, floor)
        if (own := self._members.get(Rule.OWN_SHAPE)) is None:
            return raise_to_floor(self._unbounded(S, N, previous), floor)
        raised = raise_to_floor(take(S, own), floor[own])
        found = raise_to_floor(
            self._unbounded(put(S, own, raised.matrices), N, previous),
            put(floor, own, 0 * floor[own]),
        )
        return found._replace(n_raised=put(found.n_raised, own, raised.n_raised))

    def _unbounded(self, S: Matrices, N: Floats, previous: Factored | None) -> Matrices:
        cycles = max(self.cycles, COLD_CYCLES) if previous is None else self.cycles
        turns = self._axes(S, N, previous, cycles) if isinstance(S, Dense) else []
        for members, D in turns:
            variances = np.einsum("...ij,...ij->...j", S.values[members] @ D, D)
            S = put(S, members, Dense.of_diagonal(variances))

        def proportional(S: Matrices, N: Floats, previous: Factored | None) -> Matrices:
            d = S.diagonal.shape[-1]
            volumes = (
                np.ones(N.shape) if previous is None else np.exp(previous.log_determinants / d)
            )
            return shared_shape(S, N, volumes, cycles)

        S = self._applied(Rule.SPHERICAL, _spherical, S)
        S = self._applied(Rule.POOLED, _pooled, S, N)
        S = self._applied(Rule.PROPORTIONAL, proportional, S, N, previous)
        S = self._applied(Rule.EQUAL_VOLUME, _of_equal_volume, S, N)
        for members, D in turns:
            S = put(S, members, Dense(D * S.diagonal[members][..., None, :] @ D.mT))
        return S

    def _axes(
        self, S: Dense, N: Floats, previous: Factored | None, cycles: int
    ) -> list[tuple[Any, Floats]]:
        """The candidates that must find their axes D, with those axes."""
        turns = []
        if (own := self._members.get(Rule.OWN_AXES)) is not None:
            turns.append((own, principal_axes(take(S, own))))
        if (shared := self._members.get(Rule.SHARED_AXES)) is not None:
            near = take(S if previous is None else previous.matrices, shared)
            D = shared_axes(
                take(S, shared), N[shared], self.rules[shared, Rule.EQUAL_VOLUME], near, cycles
            )
            turns.append((shared, D))
        return turns

    def _applied(self, name: Rule, rule: Callable[..., Matrices], S: Matrices, *rest: Any) -> Any:
        if (members := self._members.get(name)) is None:
            return S
        if isinstance(members, slice):
            return rule(S, *rest)
        return put(S, members, rule(*take((S, *rest), members)))

    @cached_property
    def rules(self) -> Flags:
        """(B, rules): whether each applies to each candidate."""
        return self.of_each(_rules_of)

    @cached_property
    def _members(self) -> dict[Rule, Any]:
        """For each rule that is in use, the index of the candidates that it is for."""
        users = {
            rule: self.rules[:, rule].nonzero()[0] for rule in Rule if self.rules[:, rule].any()
        }
        everyone = len(self.variants)
        return {rule: slice(None) if len(own) == everyone else own for rule, own in users.items()}


@cache
def _rules_of(family: Family) -> tuple[bool, ...]:
    return tuple(family.name in _FAMILIES_OF[rule] for rule in Rule)


def _diagonal(S: Matrices) -> Matrices:
    return S.of_diagonal(S.diagonal)


def _nudged(S: Matrices, floor: Floats) -> Matrices:
    return S.plus(S.of_diagonal(NUDGE * floor))


def _spherical(S: Matrices) -> Matrices:
    """Σ_k = tr(S_k) / d I"""
    d = S.diagonal.shape[-1]
    return S.of_diagonal(S.diagonal @ np.full((d, d), 1 / d))


def _pooled(S: Matrices, N: Floats) -> Matrices:
    """Σ_k = Σ_j π_j S_j"""
    return mapped(lambda values: values.repeat(N.shape[1], axis=1), S.pooled(N))


def _of_equal_volume(S: Matrices, N: Floats) -> Matrices:
    """Σ_k = λ S_k / λ_k, with λ_k = |S_k|^(1/d) and λ = Σ_j π_j λ_j."""
    volumes = np.exp(S.whitener()[1] / S.diagonal.shape[-1])
    return S.scaled((np.vecdot(N, volumes) / N.sum(axis=1))[:, None] / volumes)
