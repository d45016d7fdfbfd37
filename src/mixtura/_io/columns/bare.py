"""Warn of identifiers and codes for no answer in a frame whose numbers are fitted as they are.

It needs no Polars, and passes over a column whose extremes show that it is a plain measurement.
"""

from collections.abc import Sequence

import numpy as np

from mixtura._arrays import Floats
from mixtura._io.columns.codes import find_suspects, looks_typed, plain_codes, spelled_codes
from mixtura._io.columns.identifiers import WholeNumbers, named_as_identifier, why_no_measurement
from mixtura._io.columns.tally import sampled_rows, tallies_of, with_extremes
from mixtura._wording import listed, named_columns

_MOST_ROWS = 50_000  # So many show whether a column counts the rows.
_REMEDY = "or fit read_table(frame), which does that"


def doubts(X: Floats, extremes: Floats, names: Sequence[str]) -> list[str]:
    """Return a note on the columns that are no measurements, and one on codes for no answer."""
    reasons = dict[str, list[int]]()
    for j, (low, high) in enumerate(extremes.T.tolist()):
        may_count_rows = high - low >= len(X) / 2 or named_as_identifier(names[j])
        if not (low.is_integer() and high.is_integer() and may_count_rows):
            continue
        x = X[:_MOST_ROWS, j]
        whole = WholeNumbers().extended(x[~np.isnan(x)])
        if whole and whole.n and (why := why_no_measurement(names[j], whole, is_padded=False)):
            reasons.setdefault(why, []).append(j)
    notes = [
        f"Fitted {named_columns(columns, names)}, which looks like no measurement: {why}. "
        f"Leave it out, {_REMEDY}."
        for why, columns in reasons.items()
    ]
    if codes := _codes(X, extremes, names):
        values = listed(spelled_codes(codes), most=12)
        notes.append(
            f"Fitted {values} as a number in {named_columns(codes, names)}, where it looks like a "
            f"code for no answer. Replace it by NaN, {_REMEDY}."
        )
    return notes


def _codes(X: Floats, extremes: Floats, names: Sequence[str]) -> dict[int, Floats]:
    """Return the plain codes of each column. They lie beyond every other value."""
    columns = [
        j
        for j, (low, high) in enumerate(extremes.T.astype(X.dtype))
        if looks_typed(high) or looks_typed(low) or (low < 0 and low.is_integer())
    ]
    if not columns:
        return {}
    sample = with_extremes(X[sampled_rows(*X.shape)][:, columns], extremes[:, columns])
    tallies = dict(zip(columns, tallies_of(sample), strict=True))
    return plain_codes(find_suspects(tallies), tallies, names)
