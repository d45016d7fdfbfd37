"""Information criteria, and the choice that they lead to. Smaller is better throughout."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mixtura._covariance.families import NO_COVARIANCE
from mixtura._data.dataset import Dataset
from mixtura._parts.model import Estimate
from mixtura._search.policy import CLOSE, DECISIVE

CRITERIA = ("bic", "icl", "aic", "sabic", "caic")
OK = "ok"

_REPORTED = ("log_likelihood", "n_parameters", "bic", "aic", "icl", "entropy")


class SelectionWarning(UserWarning):
    """The choice of model is less clear than its winner suggests."""


class Cell(NamedTuple):
    n_components: int
    covariance_type: str


def charge(criterion: str, n: Any, design_effect: Any = 1.0) -> Any:
    """Return what the criterion adds to −2 log L for each parameter.

    Unequal sampling weights multiply the gain of a spurious parameter by their design effect.
    """
    n = n / design_effect
    if criterion == "sabic":
        return design_effect * np.log((n + 2) / 24)
    return design_effect * (2.0 if criterion == "aic" else np.log(n) + (criterion == "caic"))


def design_effect_of_a_sample(data: Dataset, weight: Any) -> Any:
    """A sample is drawn in proportion to the weights, so a small one hardly feels them."""
    return 1 + (data.weighting.design_effect - 1) * np.minimum(weight / data.weight, 1)


class Criteria(NamedTuple):
    log_likelihood: float
    entropy: float
    n_parameters: int
    n: float
    design_effect: float = 1.0  # Of sampling weights.

    @property
    def bic(self) -> float:
        return -2 * self.log_likelihood + self.n_parameters * math.log(self.n)

    @property
    def aic(self) -> float:
        return -2 * self.log_likelihood + 2 * self.n_parameters

    @property
    def icl(self) -> float:
        return self.bic + 2 * self.entropy

    def effective(self, criterion: str) -> float:
        """Return the criterion for the rows' effective number, n over the design effect."""
        misfit = -2 * self.log_likelihood + (2 * self.entropy if criterion == "icl" else 0)
        penalty = self.n_parameters * charge(criterion, self.n, self.design_effect)
        return float(misfit + penalty) / self.design_effect

    @property
    def sabic(self) -> float:
        """The BIC adjusted for the sample's size (Sclove 1987)."""
        return -2 * self.log_likelihood + self.n_parameters * math.log((self.n + 2) / 24)

    @property
    def caic(self) -> float:
        """The consistent AIC (Bozdogan 1987)."""
        return self.bic + self.n_parameters

    def relative_entropy(self, n_states: int) -> float:
        """1 if every row's state is certain, and 0 if all are equally likely. NaN for one state."""
        if n_states == 1 or math.isnan(self.entropy):
            return math.nan
        return min(max(1 - self.entropy / (self.n * math.log(n_states)), 0), 1)


class Entry(NamedTuple):
    """One cell's fit, as far as the choice needs it."""

    criteria: Criteria
    score: float  # The criterion without unearned credit.
    smallest: float
    fault: str | None = None
    excusable: bool = False  # Its degenerate components all sit on tied values or on lone rows.
    doubt: str = ""  # What its unearned credit is owed to.
    is_barred: bool = False  # It has a component below the least share that the user allows.
    is_identified: bool = True  # Whether the table has a free cell for each of its parameters.
    n_replicated: int = 0  # How many starts reached its likelihood.
    estimate: Estimate | None = None  # Kept in the winner's family, for the tests of K.


class Selection(NamedTuple):
    criterion: str
    entries: Mapping[Cell, Entry]
    winner: Cell
    statuses: Mapping[Cell, str]
    notes: tuple[str, ...]
    edge: str | None = None  # "upper" or "lower", if the winner is at that end of the range of K.
    family_note: str | None = None  # The note on a close rival, if that has the winner's K.

    @property
    def is_effective(self) -> bool:
        """Whether the choice allows for unequal sampling weights."""
        return self.entries[self.winner].criteria.design_effect > 1

    @property
    def key(self) -> str:
        """The column of `rows` by which the winner was chosen."""
        return "effective_" * self.is_effective + self.criterion

    @property
    def title(self) -> str:
        return "effective " * self.is_effective + self.criterion.upper()

    def rows(self) -> list[dict[str, Any]]:
        """One for each cell, with the columns of `GaussianMixtureSearch.results_`."""
        return [
            cell._asdict()
            | {name: getattr(entry.criteria, name) for name in (*_REPORTED, self.criterion)}
            | ({self.key: entry.criteria.effective(self.criterion)} if self.is_effective else {})
            | {"smallest_component": entry.smallest, "status": self.statuses[cell]}
            for cell, entry in self.entries.items()
        ]

    def columns(self) -> dict[str, np.ndarray]:
        rows = self.rows()
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    def ranking(self) -> list[dict[str, Any]]:
        """The rows in order: the winner, then its rivals, then the excluded."""

        def rank(row: dict[str, Any]) -> tuple[bool, bool, float]:
            value, lost = row[self.key], not self.winner._asdict().items() <= row.items()
            return lost, row["status"] != OK, math.inf if math.isnan(value) else value

        return sorted(self.rows(), key=rank)


def judge(entries: Mapping[Cell, Entry], criterion: str, data: Dataset) -> Selection:
    """Choose by score. Whatever has a lower criterion than the winner is told why it lost."""
    value = {cell: entry.criteria.effective(criterion) for cell, entry in entries.items()}

    def rank(cell: Cell) -> tuple[bool, bool, bool, float]:
        entry = entries[cell]
        # A real pile or a gross outlier needs a component, or it would distort all the others.
        handicap = DECISIVE * entry.criteria.design_effect if entry.fault else 0
        is_unsound = bool(entry.fault) and not entry.excusable
        return (
            entry.is_barred,
            not entry.is_identified,
            is_unsound,
            round(entry.score + handicap, 5),
        )

    winner = min((cell for cell in entries if not math.isnan(value[cell])), key=rank)
    statuses = {cell: entry.fault or OK for cell, entry in entries.items()} | {winner: OK}
    ahead = sorted(
        (cell for cell in entries if value[cell] < value[winner] - 1e-4), key=value.__getitem__
    )
    for cell in ahead:
        statuses[cell] = entries[cell].fault or f"its lead is owed to {entries[cell].doubt}"

    name, notes = Selection(criterion, entries, winner, {}, ()).title, list[str]()
    if edge := _edge(entries, winner, data):
        notes.append(
            f"The winner is at the {edge} edge of the range (K = {winner.n_components}); "
            f"try {'more' if edge == 'upper' else 'fewer'} components."
        )
    family_note = None
    rivals = [
        cell
        for cell in entries
        if statuses[cell] == OK and 1e-4 < value[cell] - value[winner] < CLOSE
    ]
    if rivals:
        rival = min(rivals, key=lambda cell: (cell[0] == winner.n_components, value[cell]))
        gap = value[rival] - value[winner]
        notes.append(
            f"A close rival, {_title(rival)}, is within 2 of the winner ({name} {gap:+.2f}), "
            "so the data hardly favour one over the other."
        )
        family_note = notes[-1] if rival.n_components == winner.n_components else None
    if ahead:
        notes.append(
            f"An excluded fit, {_title(ahead[0])}, would have won by {name}, "
            f"but {statuses[ahead[0]]}."
        )
    if not entries[winner].is_identified:
        notes.append(
            f"The model cannot be trusted: {entries[winner].fault}. Ask for fewer components."
        )
    return Selection(criterion, entries, winner, statuses, tuple(notes), edge, family_note)


def _edge(entries: Mapping[Cell, Entry], winner: Cell, data: Dataset) -> str | None:
    sizes, K = {cell.n_components for cell in entries}, winner.n_components
    if len(sizes) > 1 and max(sizes) == K:
        return "upper"
    return "lower" if len(sizes) > 1 and K == min(sizes) > max(data.n_labelled, 1) else None


def _title(cell: Cell) -> str:
    family = f"{cell.covariance_type} with " * (cell.covariance_type != NO_COVARIANCE)
    return f"{family}K = {cell.n_components}"
