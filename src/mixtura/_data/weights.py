"""What the rows' weights mean: how often a row was observed, or how many people it stands for."""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.sampling import distinct
from mixtura._rows import Block

AUTO, FREQUENCY, SAMPLING = WEIGHT_TYPES = "auto", "frequency", "sampling"
_FEW_ROWS = 16  # So few are the cells of a table. As individuals they would fit no mixture.
_EXPECTED_REPEATS = 5  # Individual rows would then all differ in under 1 table of 100.
_EVEN_STEPS = 0.8  # The median ratio of neighbouring steps. Between random values it is 0.5.


class Weighting(NamedTuple):
    """Sampling weights are scaled to sum to the number of rows. As in Mplus, zeros count too."""

    type: str | None = None  # None without weights.
    factor: float = 1.0  # On the weights as they were given.
    design_effect: float = 1.0  # n Σw² / (Σw)²: the rows over their effective number (Kish 1965).
    reason: str = ""  # Empty if the user named the type.
    is_doubtful: bool = False  # Whole numbers were not taken for counts.

    @property
    def are_counts(self) -> bool:
        return self.type != SAMPLING

    def note(self, n_rows: int, weight: float) -> str:
        because = f", since {self.reason}" * bool(self.reason)
        if self.are_counts:
            said = f"as frequencies{because}: the rows count as {weight:,.10g} observations"
        else:
            said = (
                f"as sampling weights{because}: the {n_rows:,} rows are worth "
                f"{weight / self.design_effect:,.0f} of equal weight"
            )
        other = SAMPLING if self.are_counts else FREQUENCY
        return (
            f"Took the weights {said}"
            + f"; the weight type {other!r} overrides that" * bool(because)
            + "."
        )


def are_tallies(rows: Block) -> bool:
    """Whether the rows are patterns or bins that were counted, and no individuals.

    Individuals repeat unevenly. In a table of counts each pattern stands once, or equally often if
    the table has further columns, although its columns have so few values that rows should repeat.
    """
    if len(rows) <= _FEW_ROWS:
        return True
    repeats = distinct(rows.unweighted).row_weights
    if repeats.max() > 1:
        return bool(np.median(repeats) == repeats.max())
    n_pairs = len(rows) * (len(rows) - 1) / 2
    return bool(n_pairs * np.prod([*map(_chance_of_a_tie, rows.X.T)]) >= _EXPECTED_REPEATS)


def _chance_of_a_tie(x: Floats) -> float:
    """For two individuals. Values that all differ could tie only if they are those of a grid."""
    values, counts = np.unique(x, return_counts=True)
    if len(values) < len(x):
        return float(counts @ (counts - 1) / (len(x) * (len(x) - 1)))
    steps = np.diff(values[~np.isnan(values)])
    ratios = np.minimum(steps[1:], steps[:-1]) / np.maximum(steps[1:], steps[:-1])
    return 1 / len(x) if np.median(ratios) >= _EVEN_STEPS else 0.0
