"""What the fitted rows looked like, so that new rows of another kind can be noticed.

Responsibilities sum to 1 however far a row lies from every component, so they never show it.
"""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._model.mixture import Mixture, density_of, variables_of
from mixtura._rows import Block
from mixtura._wording import counted, listed

_TAIL = 0.01  # The usual range of a column leaves out this share at each end.
_HIDDEN = 2  # And so many rows at least.
_LEAST_MARGIN = 10.0  # A far row is e¹⁰ times less likely than any usual one, or less yet.
_FEWEST_OUTSIDE = 5  # Cells, before a column is suspected on its own account.
_MOST_DESCRIBED = 3


class Departures(NamedTuple):
    """Counts over new rows. They add up."""

    n_rows: int
    n_far: int
    observed: Integers  # (d,) each.
    outside: Integers
    outside_in_far_rows: Integers

    def plus(self, other: "Departures") -> "Departures":
        return Departures(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator]


@dataclass(frozen=True)
class Training:
    n_rows: int  # That it was measured on.
    low: tuple[float, ...]  # The usual range of each column.
    high: tuple[float, ...]
    far_log_density: float  # A row below this lies far outside.
    far_share: float  # Of the fitted rows themselves.

    @staticmethod
    def of(mixture: Mixture, rows: Block, optimism: float = 0.0) -> "Training":
        """Measure the rows. A new row's log density is expected to be `optimism` lower: p / n."""
        X, log_density = rows.X, _completed(mixture, rows, _log_density(mixture, rows))
        unusual, median = np.quantile(log_density, [_TAIL, 0.5], method="lower")
        far = unusual - max(_LEAST_MARGIN, 2 * (median - unusual)) - 2 * optimism
        # A rare column may have no value in a sample of the rows.
        X = np.where(np.isnan(X).all(axis=0), mixture.sample_missing(X[:1], 0, exact=True), X)
        low, high = (list(own) for own in zip(*map(_usual_range, X.T), strict=True))
        for j, variable in enumerate(variables_of(mixture)):
            if variable.levels:  # None is out of range.
                low[j], high[j] = variable.values[[0, -1]].tolist()
        return Training(len(X), (*low,), (*high,), float(far), float((log_density < far).mean()))

    @staticmethod
    def from_json(fields: Any, n_columns: int) -> "Training":
        try:
            low, high = np.array([fields["low"], fields["high"]], float).reshape(2, n_columns)
            far, share = float(fields["far_log_density"]), float(fields["far_share"])
            return Training(max(int(fields["n_rows"]), 1), (*low,), (*high,), far, abs(share))
        except (KeyError, TypeError, ValueError, OverflowError):
            raise ValueError('its "training" is damaged; remove it, or fit again.') from None

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def departures(self, mixture: Mixture, rows: Block, log_density: Floats) -> Departures:
        held = np.flatnonzero(~rows.ungrouped)  # The others have a warning of their own.
        rows, log_density = rows[held], log_density[held]
        X, far = rows.X, ~(_completed(mixture, rows, log_density) >= self.far_log_density)
        outside = np.less(X, self.low) | np.greater(X, self.high)
        counts = (cells.sum(axis=0) for cells in (~np.isnan(X), outside, outside[far]))
        return Departures(len(X), int(far.sum()), *counts)

    def warning(self, found: Departures, names: tuple[str, ...]) -> str | None:
        """Return a warning if too many rows are far, or if a column has moved as a whole."""
        expected = self.far_share * found.n_rows
        has_far_rows = found.n_far > expected + 4 * math.sqrt(expected)
        by_chance = 2 * _TAIL + 2 * _HIDDEN / self.n_rows
        suspect = found.outside > np.maximum(
            max(0.5, 3 * by_chance) * found.observed, _FEWEST_OUTSIDE - 1
        )
        if has_far_rows:
            culprits = found.outside_in_far_rows
            suspect |= culprits >= max(culprits.max() / 2, found.n_far / 4)
        elif not suspect.any():
            return None

        rows = f"{found.n_far:,} of {counted(found.n_rows, 'row')}"
        subject = (
            f"{rows} {'lies' if found.n_far == 1 else 'lie'} far outside"
            if has_far_rows
            else "The rows lie outside"
        )
        opening = f"{subject} what the model was fitted to, so the assignments may mean little."
        columns = sorted(np.flatnonzero(suspect).tolist(), key=lambda j: -found.outside[j])
        if not columns:
            return (
                f"{opening} No one column is out of range, but the values do not go together as "
                "they did; check that no columns are swapped."
            )
        ranges = [
            f"{names[j]!r} ({found.outside[j]:,} outside {self.low[j]:.4g} to {self.high[j]:.4g})"
            for j in columns
        ]
        return f"{opening} Check the units and the codes in {listed(ranges, _MOST_DESCRIBED + 1)}."


def _usual_range(x: Floats) -> tuple[float, float]:
    """The 1st and 99th percentiles, rounded outwards so that they are no one's own values."""
    x = np.sort(x[~np.isnan(x)]).astype(np.float64)
    rank = min(max(int(_TAIL * (len(x) - 1)), _HIDDEN), (len(x) - 1) // 2)
    low, high = x[rank], x[-1 - rank]
    digits = 1 - math.floor(math.log10(high - low or abs(high) or 1))
    step = 10.0**-digits
    return round(math.floor(low / step) * step, digits), round(
        math.ceil(high / step) * step, digits
    )


def _log_density(mixture: Mixture, rows: Block) -> Floats:
    return density_of(mixture).scores(rows.unlabelled.unweighted, "log_density").log_density


def _completed(mixture: Mixture, rows: Block, log_density: Floats) -> Floats:
    """Return the log densities with gaps drawn from the model, so that all rows compare."""
    if not len(gaps := np.flatnonzero(np.isnan(rows.X).any(axis=1))):
        return log_density
    completed = np.array(log_density, np.float64)
    filled = replace(rows[gaps], X=mixture.sample_missing(rows.X[gaps], 0, exact=True))
    completed[gaps] = _log_density(mixture, filled)
    return completed
