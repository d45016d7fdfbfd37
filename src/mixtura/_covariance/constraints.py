"""The M step of the 14 families: from each component's scatter S_k to its covariance Σ_k.

Turn the scatter onto the family's axes, apply its rules for shape and volume, and turn it back.
The candidates of a batch may be of different families, so each rule is applied to those it is for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import mapped, put, take
from mixtura._covariance.families import Family
from mixtura._covariance.floor import Factored, raise_to_floor
from mixtura._covariance.forms import Dense, Matrices
from mixtura._covariance.shared import principal_axes, shared_axes, shared_shape

_RULES = {
    "own shape": ("EVI", "EVE", "VVE", "EVV"),
    "columns as axes": ("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    "own axes": ("EEV", "VEV"),
    "shared axes": ("EVE", "VVE"),
    "spherical": ("EII", "VII"),
    "pooled": ("EII", "EEI", "EEE", "EEV"),
    "proportional": ("VEI", "VEE", "VEV"),
    "equal volume": ("EVI", "EVE", "EVV"),
}
_COLD_CYCLES = 4  # At least, where there are no previous covariances to start from.


@dataclass(frozen=True, eq=False)
class Constraints:
    """Candidate b is of the family `families[variants[b]]`."""

    families: Sequence[Family]
    variants: Integers
    cycles: int  # Of the rules that have no closed form, in one M step.

    def take(self, index: Any) -> "Constraints":
        return Constraints(self.families, self.variants[index], self.cycles)

    def of_each(self, quantity: Callable[[Family], Any]) -> Any:
        """(B,): a property of each candidate's family."""
        return np.array([quantity(family) for family in self.families])[self.variants]

    @np.errstate(all="ignore")
    def maximise(
        self, S: Matrices, N: Floats, floor: Floats | None, previous: Factored | None
    ) -> Factored:
        """The likeliest covariances in each family, above the (B, 1, d) floor if there is one."""
        if isinstance(S, Dense):
            S = self._applied("columns as axes", _diagonal, S)
        if floor is None:
            return Factored.of(self._unbounded(S, N, previous))

        # A component's own shape, or its own volume, is undefined where its rows are flat.
        S = self._applied("proportional", _nudged, S, floor)
        if (own := self._members.get("own shape")) is None:
            return raise_to_floor(self._unbounded(S, N, previous), floor)
        raised = raise_to_floor(take(S, own), floor[own])
        found = raise_to_floor(
            self._unbounded(put(S, own, raised.matrices), N, previous),
            put(floor, own, 0 * floor[own]),
        )
        return found._replace(n_raised=put(found.n_raised, own, raised.n_raised))

    def _unbounded(self, S: Matrices, N: Floats, previous: Factored | None) -> Matrices:
        cycles = max(self.cycles, _COLD_CYCLES) if previous is None else self.cycles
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

        S = self._applied("spherical", _spherical, S)
        S = self._applied("pooled", _pooled, S, N)
        S = self._applied("proportional", proportional, S, N, previous)
        S = self._applied("equal volume", _of_equal_volume, S, N)
        for members, D in turns:
            S = put(S, members, Dense(D * S.diagonal[members][..., None, :] @ D.mT))
        return S

    def _axes(
        self, S: Dense, N: Floats, previous: Factored | None, cycles: int
    ) -> list[tuple[Any, Floats]]:
        """The candidates that must find their axes D, with those axes."""
        turns = []
        if (own := self._members.get("own axes")) is not None:
            turns.append((own, principal_axes(take(S, own))))
        if (shared := self._members.get("shared axes")) is not None:
            near = take(S if previous is None else previous.matrices, shared)
            D = shared_axes(take(S, shared), N[shared], self._equal_volumes[shared], near, cycles)
            turns.append((shared, D))
        return turns

    def _applied(self, name: str, rule: Callable[..., Matrices], S: Matrices, *rest: Any) -> Any:
        if (members := self._members.get(name)) is None:
            return S
        if isinstance(members, slice):
            return rule(S, *rest)
        return put(S, members, rule(*take((S, *rest), members)))

    @cached_property
    def _equal_volumes(self) -> Flags:
        return self.of_each(lambda family: family.volume == "E")

    @cached_property
    def _members(self) -> dict[str, Any]:
        """For each rule that is in use, the index of the candidates that it is for."""
        names = [family.name for family in self.families]
        if len(names) == 1:
            return {rule: slice(None) for rule, users in _RULES.items() if names[0] in users}
        uses = np.array([[name in users for name in names] for users in _RULES.values()])
        members = dict(
            zip(_RULES, (row.nonzero()[0] for row in uses[:, self.variants]), strict=True)
        )
        return {rule: index for rule, index in members.items() if len(index)}


def _diagonal(S: Matrices) -> Matrices:
    return S.of_diagonal(S.diagonal)


def _nudged(S: Matrices, floor: Floats) -> Matrices:
    return S.plus(S.of_diagonal(1e-3 * floor))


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
