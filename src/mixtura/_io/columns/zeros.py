"""Where the word 'none' among numbers means 0, and is no gap."""

from collections.abc import Mapping

from mixtura._io.columns.identifiers import WholeNumbers
from mixtura._io.columns.survey import Profile
from mixtura._schema.numerals import Kind

_NEAR_ZERO = 0.2  # Of the highest value. Ages and heights start above that.
_LOW_MEAN = 0.4  # Of the range. Counts thin out upwards, and ratings seldom do.
_PYTHONS_GAP = "None"


def columns_of_zeros(profiles: Mapping[int, Profile]) -> list[int]:
    """Return the columns of counts that hold the word, and come down to near 0 with no 0.

    Python writes a gap as 'None', so that spelling must stand only in counts that thin out.
    """
    words = {j: cell.text for j, own in profiles.items() if (cell := own.earliest(Kind.NONE))}
    counts = {j: whole for j in words if (whole := profiles[j].whole) and _lacks_zero(whole)}
    doubtful = [j for j, word in words.items() if word == _PYTHONS_GAP]
    are_gaps = not all(j in counts and _thins_out(counts[j]) for j in doubtful)
    return [j for j in counts if not (are_gaps and j in doubtful)]


def _lacks_zero(values: WholeNumbers) -> bool:
    return values.n > 0 and 0 < values.lowest <= max(1, _NEAR_ZERO * values.highest)


def _thins_out(values: WholeNumbers) -> bool:
    mean = values.sums[0] / values.n
    return values.lowest == 1 and mean - 1 <= _LOW_MEAN * (values.highest - 1)
