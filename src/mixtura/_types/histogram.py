"""A density in steps, for a column of any shape, such as an evenly spread age.

A scale score gets a step for each of its values, and is cut at thresholds as a rating is. Those are
the same in all groups, so heaps on some values buy none.

Beyond each end lies a thin exponential tail, so that a new row there still gets its group.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import xlogy

from mixtura._arrays import Floats, Integers
from mixtura._parts.part import Part
from mixtura._rows import Block
from mixtura._types.levels import Answers, OwnLevels
from mixtura._types.profile import Profile
from mixtura._types.thresholds import PROBITS, Thresholded
from mixtura._types.variable import Parameters, Proposal, Variable

_TAIL, _TAIL_LENGTH = 5e-4, 0.05  # The probability of each, and its mean as a share of the range.
_INSIDE = 1 - 2 * _TAIL
_FREE = "steps"
_N_BINS = (1, 2, 3, 4, 6, 8, 11, 15, 20)


class Binned(NamedTuple):
    bins: Answers  # With a gap for a value in a tail.
    log_shape: Floats  # (T, 1, n): the rest of the log density, which no parameter touches.


@dataclass(frozen=True, eq=False)
class StepDensity(Part[Floats, Floats]):
    """p(x) = θ_l / width_l in bin l. The bins are fitted as the levels of a category are."""

    bins: OwnLevels
    edges: tuple[Floats, ...]

    def encode(self, rows: Block) -> Binned:
        X, log_shape = rows.X.astype(np.float64), np.zeros(rows.X.shape[:2])
        for j, edges in zip(self.columns, self.edges, strict=True):
            x, length = X[..., j], _tail_length(edges)
            places, beyond = (
                np.searchsorted(edges[1:-1], x),
                np.maximum(edges[0] - x, x - edges[-1]),
            )
            inside, outside = np.log(_INSIDE / np.diff(edges)), np.log(_TAIL / length)
            log_shape += np.select(
                [beyond <= 0, beyond > 0], [inside[places], outside - beyond / length]
            )
            X[..., j] = np.where(beyond <= 0, places, np.nan)
        return Binned(self.bins.encode(replace(rows, X=X)), log_shape[:, None])

    @property
    def encoding(self) -> Hashable:
        return StepDensity, self.columns, np.concatenate(self.edges).tobytes()

    def log_density(self, parameters: Floats, x: Binned) -> Floats:
        return self.bins.log_density(parameters, x.bins) + x.log_shape

    def statistics(self, given: Floats | None, x: Binned, gamma: Floats, N: Floats) -> Floats:
        return self.bins.statistics(given, x.bins, gamma, N)

    def maximise(self, averages: Floats, N: Floats, previous: Floats | None) -> Floats:
        return self.bins.maximise(averages, N, previous)

    def loosened(self, parameters: Floats, n_rows: int) -> Floats:
        return self.bins.loosened(parameters, n_rows)

    def sample(self, parameters: Floats, z: Integers, rng: np.random.Generator) -> Floats:
        X = self.bins.sample(parameters, z, rng)
        for x, edges in zip(X.T, self.edges, strict=True):
            inside = np.interp(x + rng.random(len(z)), np.arange(len(edges)), edges)
            u, beyond = rng.random(len(z)), rng.exponential(_tail_length(edges), len(z))
            x[:] = np.select(
                [u < _TAIL, u > 1 - _TAIL], [edges[0] - beyond, edges[-1] + beyond], inside
            )
        return X

    def n_parameters(self, K: Integers) -> Integers:
        return self.bins.n_parameters(K) + 2 * len(self.columns)  # The ends come from the data too.

    def work(self) -> int:
        return self.bins.work()


@dataclass(frozen=True)
class _Binned(Variable):
    """It gives each bin its own share."""

    edges: tuple[float, ...] = ()

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> Part[Any, Any]:
        places = tuple(np.arange(len(own.edges) - 1.0) for own in alike)
        bins = OwnLevels(columns, places, (True,) * len(columns))
        return StepDensity(columns, bins, tuple(np.array(own.edges) for own in alike))

    def split(self, parameters: Any, alike: Sequence[Any]) -> list[Parameters]:
        ends = np.cumsum([len(own.edges) - 1 for own in alike])
        return [{"shares": theta} for theta in np.split(parameters, ends[:-1], axis=-1)]

    def joined(self, each: Sequence[Parameters]) -> Any:
        return np.concatenate([own["shares"] for own in each], axis=-1)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return ("shares",)

    def settings(self) -> dict[str, Any]:
        return {"edges": list(self.edges)}

    def with_settings(self, entry: Mapping[str, Any]) -> Self:
        edges = tuple(map(float, entry["edges"]))
        if len(edges) < 2 or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
            raise ValueError("its edges must be two or more finite numbers that rise")
        return replace(self, edges=edges)

    def check(self, name: str, values: Floats) -> None:
        super().check(name, values)
        if name in ("shares", "probabilities") and np.abs(values.sum(axis=1) - 1).max() > 1e-6:
            raise ValueError("each component's shares must sum to 1")

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        """Return those of the mixture of the bins and the two tails."""
        edges, length = np.array(self.edges), _tail_length(self.edges)
        shares = np.insert(_INSIDE * _shares(p), [0, len(edges) - 1], _TAIL, axis=-1)
        means = np.array([edges[0] - length, *(edges[:-1] + edges[1:]) / 2, edges[-1] + length])
        variances = np.array([length**2, *np.diff(edges) ** 2 / 12, length**2])
        mean = shares @ means
        return mean, np.vecdot(shares, variances + np.square(means - mean[..., None]))

    def cdf(self, p: Parameters, x: Floats) -> Floats:
        edges, length = np.array(self.edges), _tail_length(self.edges)
        inside = ((x - edges[:-1]) / np.diff(edges)).clip(0, 1) @ _shares(p).T
        below, above = (
            np.exp(np.minimum(own, 0) / length) for own in (x - edges[0], edges[-1] - x)
        )
        return _INSIDE * inside + _TAIL * (below + 1 - above)


class Histogram(Thresholded, _Binned):
    type, takes_steps = "histogram", True
    distributions: ClassVar[Mapping[str, Any]] = dict.fromkeys([_FREE, *PROBITS])

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        """Offer it for a scale score. Any other must be shared, since it could mimic groups."""
        if column.odd_steps is not None:
            return Proposal(f"it takes {len(column.odd_steps) - 1} common values")
        is_discrete = column.n_ratings or column.large_piles or column.holds_small_counts
        return None if is_discrete or column.has_valley else Proposal(only_shared=True)

    def candidates(self, column: Profile) -> Sequence[Variable]:
        """Return it with the number of bins that BIC prefers. They hold fewer rows at the ends."""

        def bic(edges: Floats, counts: Floats) -> float:
            log_likelihood = xlogy(counts, counts / np.diff(edges)).sum()
            return len(counts) * math.log(max(counts.sum(), 2)) - 2 * log_likelihood

        if column.odd_steps is not None:
            return Variable.candidates(
                replace(self, edges=tuple(column.odd_steps.tolist())), column
            )
        levels = (np.sin(np.linspace(0, np.pi / 2, n + 1)[1:-1]) ** 2 for n in _N_BINS)
        edges, _ = min(map(column.binned, levels), key=lambda own: bic(*own))
        return [replace(self, distribution=_FREE, edges=tuple(edges.tolist()))]

    @property
    def joins_groups(self) -> bool:  # type: ignore[override]
        return self.is_frugal

    @property
    def n_levels(self) -> int:
        return len(self.edges) - 1

    @property
    def detail(self) -> str:
        steps = "evenly spread" if self.n_levels == 1 else f"in {self.n_levels} steps"
        return ", and ".join(filter(None, [steps, super().detail]))

    def shape_of(self, name: str) -> tuple[int, ...]:
        return (self.n_levels,) if name == "shares" else super().shape_of(name)


def _shares(p: Parameters) -> Floats:
    return p["shares"] if "shares" in p else p["probabilities"]


def _tail_length(edges: Floats | Sequence[float]) -> float:
    return _TAIL_LENGTH * float(edges[-1] - edges[0])
