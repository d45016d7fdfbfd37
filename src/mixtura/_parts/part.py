"""What the distribution of some columns must offer, to be a part of a mixture."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import along, mapped
from mixtura._parts.uniform import Uniform
from mixtura._rows import Block

Parameters = TypeVar("Parameters")
Averages = TypeVar("Averages")


@dataclass(frozen=True, eq=False)
class Part(ABC, Generic[Parameters, Averages]):
    """Given z, the parts of a row are independent, so log p(x | z) is the sum of theirs.

    A part's parameters and its statistics are arrays of shape (B, K, …), or named tuples of them.
    Statistics are averages over a component's rows. `x` is what `encode` returned, and γ is
    (B, K, n), with the rows' weights and labels already in it.
    """

    columns: tuple[int, ...]

    is_joint: ClassVar[bool] = False  # Whether its columns are correlated. A model has at most one.
    has_tails: ClassVar[bool] = False  # Whether they follow Student's t.
    is_monotone: ClassVar[bool] = True  # Whether its M step never lowers the likelihood.
    is_conditional: ClassVar[bool] = False  # Whether it depends on predictors, or on other rows.

    @abstractmethod
    def log_density(self, parameters: Parameters, x: Any) -> Floats:
        """(B, K, n): log p(x | z_k = 1), over the cells of each row that are observed."""

    @abstractmethod
    def statistics(self, given: Parameters | None, x: Any, gamma: Floats, N: Floats) -> Averages:
        """1/N_k Σ_n γ_nk E[t(x_n)], for the sufficient statistics t.

        `given` are the parameters that γ came from, or None if it came from a partition.
        """

    @abstractmethod
    def maximise(self, averages: Averages, N: Floats, previous: Parameters | None) -> Parameters:
        """The M step."""

    @abstractmethod
    def sample(self, parameters: Parameters, z: Integers, rng: np.random.Generator) -> Floats:
        """(n, columns): a row from each of the components z. The parameters have no batch axis."""

    @abstractmethod
    def n_parameters(self, K: Integers) -> Integers:
        """(B,): the free parameters of each candidate's K components."""

    def encode(self, rows: Block) -> Any:
        """The form in which the methods above get a stack of tables: by default (T, columns, n).

        It may be any named tuple of arrays over the tables. It is made once for rows in memory.
        """
        return np.array(rows.X[..., self.columns].mT, np.float64, order="C")

    @property
    def encoding(self) -> Hashable:
        """All that `encode` depends on besides the rows."""
        return type(self), self.columns

    def noise(self, i: int, low: float, high: float) -> Uniform:
        """The distribution of its i-th column in the noise, whose box has these sides there."""
        return Uniform(low, high)

    def log_noise(self, X: Floats, log_widths: Floats) -> Floats:
        """(B, 1, n): the log density of those, for (T, n, columns) cells and (B, columns) sides."""
        return -log_widths[:, None] @ ~np.isnan(X).mT

    def pooled(self, mine: Averages, theirs: Averages, share: Floats) -> Averages:
        """The statistics of two sets of rows together, of which the second holds this share."""
        return mapped(lambda a, b: a + along(share, a) * (b - a), mine, theirs)

    def scales(self, averages: Averages) -> Averages:
        """For each statistic, a change that is large for one row. Acceleration measures by it."""
        return mapped(lambda values: np.sqrt(np.abs(values)) + 1e-3, averages)

    def restrained(self, leap: Averages, step: Averages) -> Averages:
        """Statistics that were extrapolated beyond an EM step, kept where the M step is defined."""
        return mapped(
            lambda far, near: np.where(far * near > near**2 / 10, far, near / 10), leap, step
        )

    def unexpanded(self, averages: Averages) -> Averages:
        """The statistics for an M step that may not rescale the covariances, which are held."""
        return averages

    def loosened(self, parameters: Parameters, n_rows: int) -> Parameters:
        """Those from a sample of so many rows, off any bound that EM would be slow to leave."""
        return parameters

    def coordinates(self, X: Floats) -> Floats:
        """(T, any, n): from the (T, columns, n) cells, points whose distances can guide a start."""
        return X

    def take(self, candidates: Any) -> Self:
        """The part for some candidates of the batch, if it has settings for each."""
        return self

    def rows_needed(self) -> Floats | float:
        """The fewest rows that determine a component's own parameters."""
        return 0.5

    def optimism(self, parameters: Any, N: Floats) -> Floats | float:
        """What components of N rows gain by chance, beyond what a criterion charges."""
        return 0.0

    @property
    def n_patterns(self) -> float:
        """How many different rows its columns can hold."""
        return math.inf

    @property
    def is_plain(self) -> bool:
        """Whether the M step is that of maximum likelihood, with no prior and nothing held."""
        return True

    def work(self) -> int:
        """Roughly, the multiply-adds that a pass spends on one row and one component."""
        return 4 * len(self.columns)

    def room(self) -> int:
        """The numbers that a pass holds at once for one row and one component."""
        return len(self.columns)
