"""The covariance families of Celeux and Govaert (1995): Σ_k = λ_k D_k A_k D_kᵀ.

A family's three letters say whether the volume λ, the shape A and the orientation D are Equal
across components, Variable, or the Identity. Its M step composes one rule for each letter.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixtura._arrays import Floats, Integers, Stack
from mixtura._kernel.matrices import principal_axes, whiten
from mixtura._model.floor import raise_to_floor
from mixtura._model.shared import shared_axes, shared_shape
from mixtura._model.stacks import diagonal_like, diagonals, pooled
from mixtura._wording import listed


@dataclass(frozen=True)
class Family:
    volume: str
    shape: str
    orientation: str

    @property
    def name(self) -> str:
        return self.volume + self.shape + self.orientation

    @cached_property
    def is_diagonal(self) -> bool:
        return self.orientation == "I"

    def n_parameters(self, K: int, d: int) -> int:
        """The free parameters of K covariances."""
        copies = {"I": 0, "E": 1, "V": K}
        return (
            copies[self.volume]
            + copies[self.shape] * (d - 1)
            + copies[self.orientation] * d * (d - 1) // 2
        )

    def rows_needed(self, d: int) -> float:
        """The fewest rows that determine a component's own parameters."""
        if "V" in self.shape + self.orientation and not self.is_diagonal:
            return d + 1
        return 2 if "V" in self.name else 0.5

    def floor(self, resolution: Floats) -> Floats:
        """The lowest variances of the columns. A sphere has one variance, their mean."""
        return np.full_like(resolution, resolution.mean()) if self.shape == "I" else resolution

    def covariances(
        self, scatter: Stack, counts: Floats, floor: Floats | None, previous: Stack | None
    ) -> tuple[Stack, Integers | None]:
        """The M step, and in how many directions each component met the floor (None: in none).

        Rules without a closed form start from the previous covariances.
        """
        if floor is None:
            return self._maximise(scatter, counts, previous), None
        if self.shape == "V":  # A component's own shape is undefined where its rows are flat.
            scatter, n_raised = raise_to_floor(scatter, floor)
            return self._maximise(scatter, counts, previous), n_raised
        if self.volume == "V" and self.shape == "E":  # So is its volume, if that is zero.
            scatter = scatter + diagonal_like(1e-3 * floor, scatter)
        return raise_to_floor(self._maximise(scatter, counts, previous), floor)

    def _maximise(self, scatter: Stack, counts: Floats, previous: Stack | None) -> Stack:
        if self.orientation in ("I", self.shape) or scatter.shape[2] == 1:
            return self._volume_and_shape(scatter, counts, previous)  # No need to find the axes.
        if self.orientation == "V":
            axes, variances = principal_axes(scatter)
        else:
            axes, variances = shared_axes(scatter, counts, self.volume == "E", previous)
        return (axes * self._volume_and_shape(variances, counts, previous)) @ axes.mT

    def _volume_and_shape(self, scatter: Stack, counts: Floats, previous: Stack | None) -> Stack:
        if self.shape == "I":
            own = diagonals(scatter).sum(axis=1) / scatter.shape[2]
            return self._volumes(own, counts) * np.ones(scatter.shape)
        if self.shape == "E":
            if self.volume == "E":
                return pooled(scatter, counts).repeat(len(counts), axis=0)
            return shared_shape(scatter, counts, previous)
        if self.volume == "V":
            return scatter
        own = np.exp(whiten(scatter)[1] / scatter.shape[2])
        return self._volumes(own, counts) * scatter / own[:, None, None]

    def _volumes(self, own: Floats, counts: Floats) -> Floats:
        return own[:, None, None] if self.volume == "V" else own @ counts / counts.sum()


MCLUST_NAMES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
ONE_COLUMN_NAMES = {"E": "EII", "V": "VII"}
SCIKIT_LEARN_NAMES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
FAMILIES = {
    name: Family(*letters)
    for name, letters in (
        {n: n for n in MCLUST_NAMES} | ONE_COLUMN_NAMES | SCIKIT_LEARN_NAMES
    ).items()
}


def family_named(name: str, n_columns: int) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"Unknown covariance type {name!r}; use one of {', '.join(FAMILIES)}.")
    if name in ONE_COLUMN_NAMES and n_columns > 1:
        raise ValueError(
            f"The covariance type {name!r} is for one column, but there are {n_columns}; "
            f"use {name * 3!r}."
        )
    return FAMILIES[name]


def describe(name: str) -> str:
    """A family in plain words."""
    if name in ONE_COLUMN_NAMES:
        return "equal variances" if name == "E" else "unequal variances"
    family = FAMILIES[name]
    form = "spheres" if family.shape == "I" else "ellipsoids"
    if family.is_diagonal and family.shape != "I":
        form = "axis-aligned ellipsoids"
    aspects = dict(zip(("volume", "shape", "orientation"), family.name, strict=True))
    groups = [
        f"{word} {listed(aspect for aspect, rule in aspects.items() if rule == letter)}"
        for word, letter in (("equal", "E"), ("varying", "V"))
        if letter in family.name
    ]
    return f"{form} of {' but '.join(groups)}"
