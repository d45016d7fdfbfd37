"""How the rows of each component lie: where a fit looks wrong, and which components are redundant.

All of it comes from the responsibilities and the coordinates, so it serves any part.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import each, take
from mixtura._covariance.forms import Dense
from mixtura._data.sample import Sample
from mixtura._em.loop import Step
from mixtura._engine import passes
from mixtura._engine.terms import is_gaussian
from mixtura._equations import TINY_COUNT, effective_counts
from mixtura._parts.model import Model
from mixtura._parts.normal import Moments
from mixtura._search import policy
from mixtura._search.coordinates import FARTHEST

_MOST_PRODUCTS = 1 << 17


class Shapes(NamedTuple):
    """Of each component's rows, along a few of its principal axes: (B, K, axes)."""

    directions: Floats  # (B, K, axes, q), scaled so that the rows have unit variance along them.
    excess: Floats  # That variance, against the one within components on average.
    skewness: Floats
    kurtosis: Floats  # Beyond a Gaussian's.


@dataclass(frozen=True, eq=False)
class Components:
    sample: Sample
    points: Callable[[], Floats]  # (T, q, n)
    model: Model
    step: Step

    @cached_property
    def Z(self) -> Floats:
        """(B or 1, q, n)"""
        return Z if len(Z := self.points()) == 1 else Z[self.model.tables]

    @cached_property
    def weights(self) -> Floats:
        """(B, n)"""
        return self.sample.weights[self.model.tables]

    @property
    def gamma(self) -> Floats:
        """(B, K, n), without the rows' weights."""
        return self._scores[0]

    @property
    def log_density(self) -> Floats:
        """(B, n)"""
        return self._scores[1]

    @cached_property
    def weighted(self) -> Floats:
        return (
            self.gamma if self.sample.rows.weights is None else self.gamma * self.weights[:, None]
        )

    @cached_property
    def N(self) -> Floats:
        if self._has_own_moments:
            return self.step.statistics.counts[:, : self.model.K] + TINY_COUNT
        return effective_counts(self.weighted)

    @cached_property
    def overlap(self) -> Floats:
        """(B,): the share of the rows that a second draw from γ would give another component."""
        return 1 - np.vecdot(self.weighted, self.gamma).sum(axis=1) / self.N.sum(axis=1)

    def have_spares(self) -> Flags:
        """(B,): whether some component earns little more than fitting noise does."""
        q, unit = self.Z.shape[1], self.sample.unit[self.model.tables]
        # Without component k, each row keeps 1 − γ_k of its density, over 1 − π_k.
        rest = np.log(np.maximum(1 - self._single_gamma, 1e-30))
        weight = self.weights.sum(axis=1, keepdims=True)
        deleting = weight * np.log(np.maximum(1 - self.N / weight, 1e-30)) - np.vecdot(
            self._single_weights, rest
        )
        losses = np.hstack(
            [self.merging_losses[2], np.where(self.model.sizes[:, None] > 1, deleting, np.inf)]
        )
        cheapest = losses.min(axis=1) / unit
        return cheapest < policy.SPARE_GAIN * (q + 1) * (q + 2) / 2

    @cached_property
    def moments(self) -> Moments:
        means, S = self._of_e_step() if self._has_own_moments else self._of_points()
        # The ridge covers the rounding of the difference, and components that are flat.
        ridge = Dense.of_diagonal(1e-12 * (S.diagonal + np.square(means)) + 1e-9)
        return Moments(means, S.plus(ridge))

    @cached_property
    def _has_own_moments(self) -> bool:
        """Whether the points are the standardised rows, and the E step has summed their moments."""
        model, sample, (counts, (first, *_)) = self.model, self.sample, self.step.statistics
        d = sample.rows.X.shape[2]
        return bool(
            is_gaussian(model, d)
            and d <= policy.MOST_PLAIN_COLUMNS
            and (d == 1 or isinstance(first.scatter, Dense))
            and not sample.rows.has_gaps
            and (np.abs(counts.sum(axis=1) / sample.weight[model.tables] - 1) < 1e-6).all()
            and not np.isnan(self.step.objective.sum())
            and np.abs(self.points()).max() < FARTHEST
        )

    def _of_e_step(self) -> Moments:
        (means, S), resolution = self.step.statistics.parts[0], self.sample.resolution
        centre, scale = (a[self.model.tables, None] for a in (resolution.centre, resolution.scale))
        return Moments((means - centre) / scale, Dense(S.dense / Dense.outer(scale).values))

    def _of_points(self) -> Moments:
        Z, q = self.Z, self.Z.shape[1]
        means = self.weighted @ Z.mT / self.N[..., None]
        if len(Z) > 1 or Z.size * q < _MOST_PRODUCTS:
            products = (Z[:, :, None] * Z[:, None]).reshape(len(Z), q * q, -1)
            squares = (self.weighted @ products.mT).reshape(*means.shape, q)
        else:
            squares = np.empty((*means.shape, q))
            for b, k in np.ndindex(*self.N.shape):
                own = np.flatnonzero(self.gamma[b, k] > 1e-4)  # The others add next to nothing.
                rows, gamma = self._points[b % len(Z), own], self.weighted[b, k, own] * self.N[b, k]
                gamma /= self.weighted[b, k, own].sum() + TINY_COUNT
                means[b, k], squares[b, k] = gamma @ rows / self.N[b, k], (gamma * rows.T) @ rows
        return Moments(means, Dense(squares / self.N[..., None, None] - Dense.outer(means).values))

    @cached_property
    def shapes(self) -> Shapes:
        means, S = self.moments
        within = S.pooled(self.N)
        scale = np.sqrt(within.diagonal)[..., None, :]
        q, used = means.shape[2], self.model.used
        relative, axes = S.values / (scale * scale.mT), np.ones(S.values.shape)
        variances = relative.diagonal(0, 2, 3).copy()
        if q > 1:
            variances[used], axes[used] = np.linalg.eigh(relative[used])
        chosen = [0, *range(max(q - policy.N_LONG_AXES, 1), q)]
        directions = (axes.mT / (scale * np.sqrt(np.abs(variances))[..., None]))[:, :, chosen]

        skewness, kurtosis = self._higher_moments(directions, means) / self.N[..., None]
        kurtosis -= 3
        excess = 1 / np.vecdot(directions @ within.values, directions)
        spread = (variances[..., chosen] > 1e-6) & self.model.used[
            ..., None
        ]  # Else nothing to split.
        return Shapes(
            directions, np.where(spread, excess, 0), *np.where(spread, [skewness, kurtosis], 0)
        )

    def _higher_moments(self, directions: Floats, means: Floats) -> Floats:
        """Σ γ t³ and Σ γ t⁴ along each direction."""
        B, K, n_axes, q = directions.shape
        Z, shifts = self.Z.astype(np.float32), (directions @ means[..., None]).astype(np.float32)
        t = (directions.astype(np.float32).reshape(B, -1, q) @ Z).reshape(B, K, n_axes, -1)
        t -= shifts
        # A row that is too far to square has no responsibility, and the product comes first.
        cubes = (self._single_gamma * self._single_weights)[:, :, None] * t
        cubes *= t
        third = np.vecdot(cubes, t)
        cubes *= t
        return np.array([third, np.vecdot(cubes, t)], np.float64)

    def look_wrong(self) -> Flags:
        """(B,): whether some component is far from Gaussian."""
        _, _, skewness, kurtosis = self.shapes
        rows = self.N / self.sample.unit[self.model.tables, None]
        jarque_bera = rows[..., None] * (skewness**2 / 6 + kurtosis**2 / 24)
        return jarque_bera.max(axis=(1, 2)) > policy.MISFIT

    @cached_property
    def merging_losses(self) -> tuple[Integers, Integers, Floats]:
        """(B, pairs) each: neighbours i < j, and about what likelihood merging them would lose.

        The loss is infinite for a pair that must not be merged, such as two labelled classes.
        """
        i, j = self._neighbours()
        N, moments = self.N, self.moments
        both = N[each(i)] + N[each(j)]
        merged = take(moments, each(i)).pooled(take(moments, each(j)), N[each(j)] / both)

        def expected_log_joint(N: Floats, of: Moments) -> Floats:
            return N * (np.log(N) - of.scatter.whitener()[1] / 2)  # Up to a constant for each row.

        apart = expected_log_joint(N, moments)
        entropy = self._pair_entropies()[each(i)[0], i, j]
        losses = apart[each(i)] + apart[each(j)] - expected_log_joint(both, merged) + entropy
        allowed = (i < j) & (j >= self.sample.n_labelled) & (j < self.model.sizes[:, None])
        return i, j, np.where(allowed, np.fmin(losses, 1e300), np.inf)

    def _pair_entropies(self) -> Floats:
        """(B, K, K): about how much the entropy of z falls if two components become one.

        The entropy of (p, 1 − p) is log 2 × (4 p (1 − p))^¾ to within 0.01, and that is a product.
        """
        gamma = self._single_gamma
        powers = np.sqrt(gamma * np.sqrt(gamma))
        return np.log(2) * 4**0.75 * (powers * self._single_weights) @ powers.mT

    @cached_property
    def _single_gamma(self) -> Floats:
        """Single precision serves the diagnostics, at twice the speed."""
        gamma = self.gamma.astype(np.float32)
        gamma *= gamma > 1e-12
        return gamma

    @property
    def _single_weights(self) -> Floats:
        return self.weights[:, None].astype(np.float32)

    def _neighbours(self) -> tuple[Integers, Integers]:
        (B, K), n_labelled = self.N.shape, self.sample.n_labelled
        if K <= 2 * policy.N_NEIGHBOURS + 1:
            i, j = np.nonzero(np.arange(K)[:, None] < np.arange(K))
            return i[None].repeat(B, axis=0), j[None].repeat(B, axis=0)
        means, S = self.moments
        points = S.pooled(self.N).whitener()[0].times(means[..., None])[..., 0]
        distances = np.vecdot(points, points)[:, None] - 2 * points @ points.mT
        distances[:, :n_labelled, :n_labelled] = distances[:, *np.diag_indices(K)] = np.inf
        distances = np.where(self.model.used[:, None], distances, np.inf)
        nearest = np.argpartition(distances, policy.N_NEIGHBOURS)[..., : policy.N_NEIGHBOURS]
        own = np.arange(K)[:, None]
        return np.minimum(own, nearest).reshape(B, -1), np.maximum(own, nearest).reshape(B, -1)

    @cached_property
    def _points(self) -> Floats:
        return np.ascontiguousarray(self.Z.mT)

    @cached_property
    def _scores(self) -> tuple[Floats, Floats]:
        wanted = "responsibilities", "log_density"
        scores = passes.scores(
            self.sample.rows, replace(self.model, rough=True), self.step.estimate, wanted
        )
        gamma = np.ascontiguousarray(scores.responsibilities[:, : self.model.K])
        failed = np.isnan(self.step.objective)  # Such a fit gets moves like any other, which lose.
        gamma[failed], scores.log_density[failed] = 1 / self.model.K, 0
        return gamma, scores.log_density
