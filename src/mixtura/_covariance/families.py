"""The covariance families of Celeux and Govaert (1995): Σ_k = λ_k D_k A_k D_kᵀ.

A family's three letters say whether the volume λ, the shape A and the orientation D are Equal
across components, Variable, or the Identity. `constraints` has their M step.
"""

from dataclasses import dataclass

from mixtura._covariance.forms import Dense, Diagonal, Matrices
from mixtura._wording import listed


@dataclass(frozen=True)
class Family:
    volume: str
    shape: str
    orientation: str

    @property
    def name(self) -> str:
        return self.volume + self.shape + self.orientation

    @property
    def is_diagonal(self) -> bool:
        return self.orientation == "I"

    def form(self, d: int) -> type[Matrices]:
        return Diagonal if self.is_diagonal or d == 1 else Dense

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


MCLUST_NAMES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
ONE_COLUMN_NAMES = {"E": "EII", "V": "VII"}
NO_COVARIANCE = "none"  # For a model without Gaussian columns.
SCIKIT_LEARN_NAMES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
FAMILIES = {
    name: Family(*letters)
    for name, letters in (
        {n: n for n in MCLUST_NAMES} | ONE_COLUMN_NAMES | SCIKIT_LEARN_NAMES
    ).items()
}

FACTOR = "factor"  # Σ_k = W_k W_kᵀ + Ψ_k. It is no family of these, but is named beside them.
COVARIANCE_TYPES = (*FAMILIES, FACTOR)


def family_named(name: str, n_columns: int) -> Family:
    """For factors, that of their uniquenesses."""
    if not isinstance(name, str) or name not in COVARIANCE_TYPES:
        choices = ", ".join(COVARIANCE_TYPES)
        raise ValueError(f"Unknown covariance type {name!r}; use one of {choices}.")
    if name in ONE_COLUMN_NAMES and n_columns > 1:
        raise ValueError(
            f"The covariance type {name!r} is for one column, but there are {n_columns}; "
            f"use {name * 3!r}."
        )
    return FAMILIES["VVI" if name == FACTOR else name]


def describe(name: str) -> str:
    """A family in plain words."""
    if name == NO_COVARIANCE:
        return "columns that are independent within each group"
    if name == FACTOR:
        return "ellipsoids whose correlations come from a few factors"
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
