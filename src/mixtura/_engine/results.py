"""What a pass over the rows gives."""

from typing import Any, NamedTuple

from mixtura._arrays import Floats, Integers
from mixtura._parts.model import Model, Statistics


class Totals(NamedTuple):
    """Sums over rows, for each candidate. They add up, wherever they were computed."""

    statistics: Statistics  # Without any parts, if only the likelihood was asked for.
    log_likelihood: Floats
    entropy: Floats  # Of the responsibilities.

    def plus(self, other: "Totals", model: Model) -> "Totals":
        mine, theirs = self.statistics, other.statistics
        both = (
            model.pooled(mine, theirs)
            if mine.parts
            else Statistics(mine.counts + theirs.counts, ())
        )
        return Totals(
            both, self.log_likelihood + other.log_likelihood, self.entropy + other.entropy
        )


class Scores(NamedTuple):
    """Results for each row, whatever its weight. Those that were not asked for are None."""

    joint: Floats | Any = None  # (B, states, n): log p(x, z).
    responsibilities: Floats | Any = None  # (B, states, n)
    log_density: Floats | Any = None  # (B, n)
    most_likely: Integers | Any = None  # (B, n)
