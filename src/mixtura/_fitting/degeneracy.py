"""Which components have collapsed, why, and how much of the likelihood is owed to that."""

from dataclasses import dataclass

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._data.resolution import Resolution
from mixtura._fitting.loop import Step
from mixtura._kernel.matrices import RELATIVE_FLOOR, whiten
from mixtura._kernel.passes import precisions_of
from mixtura._model.families import Family
from mixtura._model.floor import raise_to_floor
from mixtura._model.stacks import diagonals
from mixtura._wording import named_columns

_FEW = 10  # Rows; so few can look narrow by chance in any number of columns.


class DegenerateFitWarning(UserWarning):
    """A component has collapsed, or has too few rows for its parameters."""


@dataclass(frozen=True, eq=False)
class Inspector:
    """Judges fits of one family to one table. `unit` is the weight that counts as a row."""

    family: Family
    resolution: Resolution
    unit: float
    ridged: bool = False  # A ridge hides collapse from the M step, so we must look for ourselves.

    @property
    def floor(self) -> Floats:
        return self.family.floor(self.resolution.floor(self.family.is_diagonal))

    def rows(self, step: Step) -> Floats:
        return step.moments.sizes / self.unit

    def starved(self, step: Step) -> Flags:
        needed = self.family.rows_needed(step.moments.means.shape[1])
        return self.rows(step) < needed - 1e-6

    def collapsed(self, step: Step) -> Flags:
        """On the floor in more directions than the whole table is."""
        n_raised = self._unridged(step)[1] if self.ridged else step.estimate.n_raised
        if n_raised is None:
            return np.zeros(len(step.moments.means), bool)
        d = step.moments.means.shape[1]
        return n_raised > min(self.resolution.n_flat(self.family.is_diagonal), d - 1)

    def degenerate(self, step: Step) -> Flags:
        return self.starved(step) | self.collapsed(step)

    def piles(self, step: Step) -> Flags:
        """Components whose rows are all the same point, which may be a single row."""
        tight = (diagonals(step.moments.scatter) <= self.resolution.finest).all(axis=1)
        return tight & (self.rows(step) > 0.5)

    def suspect(self, step: Step) -> Flags:
        """Degenerate, or so small that chance alone could make it look narrow."""
        rows, d = self.rows(step), step.moments.means.shape[1]
        few = max(2 * self.family.rows_needed(d), min(2 * (d + 1), _FEW))
        return self.degenerate(step) | (rows < min(few, rows.sum() / len(rows) / 2))

    def suspect_in_search(self, step: Step) -> Flags:
        """A wider net, since a hundred models give chance many more tries than one does."""
        rows, needed = self.rows(step), self.family.rows_needed(step.moments.means.shape[1])
        if "V" in self.family.name:
            few = rows < max(2 * needed + min(needed, _FEW), _FEW)
        else:  # One covariance serves all, so it is as sound as the mean size.
            few = rows.mean() < _FEW / 2 - 1e-6
        return self.suspect(step) | few & (len(rows) > 1)

    def merit(self, step: Step, in_search: bool = False) -> float:
        """The objective, with no credit to a suspect component for being narrower than the rest.

        The likelihood of a mixture is unbounded, so a better optimiser finds more spurious peaks.
        A real pile or outlier still earns its component, by what it spares the others.
        """
        suspect = self.suspect_in_search(step) if in_search else self.suspect(step)
        if not suspect.any():
            return step.objective
        sizes, log_volumes = step.moments.sizes, step.estimate.log_determinants / 2
        # A pile is worth the same to every fit, or fits would compete by narrowing the rest.
        typical = np.full(len(sizes), np.log(self.resolution.local_scale).sum())
        if not suspect.all():
            typical[~self.piles(step)] = np.average(log_volumes, weights=sizes * ~suspect)
        unearned = (sizes * suspect) @ np.maximum(typical - log_volumes, 0)
        handicap = self.unit * (step.moments.means.shape[1] + 2) * self.degenerate(step).sum()
        return float(step.objective - unearned - handicap)

    def causes(self, step: Step, columns: tuple[str, ...] | None) -> dict[int, str]:
        """For each degenerate component, the end of a sentence that starts with its name."""
        rows, starved, piles = self.rows(step), self.starved(step), self.piles(step)
        needed = self.family.rows_needed(step.moments.means.shape[1])
        causes = {}
        for k in np.flatnonzero(self.degenerate(step)).tolist():
            if rows[k] <= 0.5:
                causes[k] = "is empty"
            elif piles[k] and rows[k] > 1.5:
                everywhere = named_columns(range(step.moments.means.shape[1]), columns)
                causes[k] = (
                    f"has collapsed onto {rows[k]:,.0f} rows that are identical in {everywhere}"
                )
            elif starved[k]:
                held = f"{np.floor(rows[k] * 10 + 1e-5) / 10:g}"
                causes[k] = f"has too few rows: {held}, where its covariance needs {needed:g}"
            else:
                causes[k] = self._flatness(step, k, columns)
        return causes

    def _unridged(self, step: Step) -> tuple[Floats, np.ndarray | None]:
        moments = step.moments
        return self.family.covariances(moments.scatter, moments.sizes, self.floor, None)

    def _flatness(self, step: Step, k: int, columns: tuple[str, ...] | None) -> str:
        scatter, informative = step.moments.scatter[[k]], ~self.resolution.flat_columns
        if not informative.any():
            informative = ~informative
        constant = informative & (diagonals(scatter)[0] <= self.floor)
        if constant.any():
            where = named_columns(np.flatnonzero(constant), columns)
            return f"has collapsed: its rows are constant, to the data's resolution, in {where}"
        raised, _ = raise_to_floor(scatter, self.floor)
        pressure = diagonals(precisions_of(whiten(raised)[0]))[0] * informative
        pressure *= self.floor + RELATIVE_FLOOR * diagonals(raised)[0]
        where = named_columns(np.flatnonzero(pressure >= 0.05 * pressure.max()), columns)
        return f"has collapsed: its rows are collinear, to the data's resolution, in {where}"
