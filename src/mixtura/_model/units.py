"""Which rows belong together, and in what order."""

import re
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._wording import named_row

_MONTH = 365.25 / 12  # Days.
_MOST_SKIPPED = 2  # Visits for each one that took place. With more, the times are merely uneven.


class Units(NamedTuple):
    """They are numbered in the order of their first rows."""

    of_rows: Integers
    names: Any  # An array, with one for each unit.

    def each(self, weights: Floats | None) -> Floats | None:
        """Return each unit's weight, which all its rows must have."""
        if weights is None:
            return None
        own = np.empty(len(self.names))
        own[self.of_rows] = weights
        if (wrong := weights != own[self.of_rows]).any():
            row = int(wrong.argmax())
            raise ValueError(
                f"The rows of {self.named(row)} have different weights, {weights[row]:g} and "
                f"{own[self.of_rows[row]]:g}; a unit has one weight, so give it to all its rows."
            )
        return own

    def named(self, row: int) -> str:
        (name,) = self.names[self.of_rows[[row]]].tolist()
        return f"unit {name!r}" if len(self.names) > 1 else "the series"


class Steps(NamedTuple):
    """The steps of a chain: one unit's after another's, each in time order."""

    of_rows: Integers  # Each row's step. A visit that was skipped is a step without a row.
    starts: Flags  # Whether a step is its unit's first.
    interval: float | None = None  # The time of one step, if the times are on an even grid.

    @staticmethod
    def of(units: Units, time: Any = None, interval: float | None = None) -> "Steps":
        """Order the rows. Without an interval, one is found from the times. Dates count days."""
        keys = [units.of_rows] if time is None else [time, units.of_rows]
        order = np.lexsort(keys)
        is_first = np.diff(units.of_rows[order], prepend=-1) != 0
        lengths = np.ones(len(order), np.int64)
        if time is not None:
            gaps = np.diff(time[order], prepend=time[:1])[~is_first]
            if not gaps.astype(bool).all():
                place = np.flatnonzero(~is_first)[gaps.astype(bool).argmin()]
                row = order[place]
                when = re.sub(r"(T00:00:00)?(\.0+)?$", "", str(time[row]))
                raise ValueError(
                    f"The time {when} is repeated in {units.named(row)}, in "
                    f"{named_row(order[place - 1])} and {named_row(row)}; a chain takes one step "
                    "at a time, so keep one of the rows, or tell the units apart."
                )
            gaps = gaps if gaps.dtype.kind == "f" else gaps / np.timedelta64(1, "D")
            if not interval and len(gaps):
                interval = (
                    _interval_of_dates(time, gaps) if time.dtype.kind == "M" else _interval(gaps)
                )
            if interval:
                lengths[~is_first] = np.maximum(np.rint(gaps / interval), 1)
        places, of_rows = np.cumsum(lengths) - 1, np.empty_like(order)
        of_rows[order], starts = places, np.zeros(lengths.sum(), bool)
        starts[places[is_first]] = True
        return Steps(of_rows, starts, interval)

    def spread(self, values: Floats, otherwise: float) -> Floats:
        """Return the values of the rows as those of the steps."""
        found = np.full((len(self.starts), *values.shape[1:]), otherwise)
        found[self.of_rows] = values
        return found


def _interval_of_dates(dates: Any, gaps: Floats) -> float | None:
    """Months count as equally long. A series of weekdays does not skip its weekends."""
    if gaps.min() >= 28 and np.abs(gaps - _MONTH * (months := np.rint(gaps / _MONTH))).max() < 3:
        return (own := _interval(months)) and own * _MONTH
    if gaps.min() <= 1 and np.is_busday(dates.astype("datetime64[D]")).all() and gaps.max() > 2:
        return None
    return _interval(gaps)


def _interval(gaps: Floats) -> float | None:
    multiples = gaps / gaps.min()
    is_even = np.abs(multiples - np.rint(multiples)).max() < 0.01 and np.median(multiples) < 1.6
    return float(gaps.min()) if is_even and multiples.mean() <= 1 + _MOST_SKIPPED else None
