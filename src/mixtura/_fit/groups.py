"""Groups of components: those that together trace one shape are one group.

Two components that are close are joined if the density has no valley between them (Ray and Lindsay
2005). But the slices of one shape leave valleys in the fitted density too, as deep as those between
real groups that overlap. The rows tell the two apart. Slices of a skewed cloud are skewed, and the
ripples along a flat or bent shape are far deeper in the model than in the rows.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._data.dataset import Dataset
from mixtura._fit.naming import largest_first
from mixtura._fit.result import Result
from mixtura._model.correlated import Correlated
from mixtura._model.mixture import Mixture, density_of, emissions_of
from mixtura._rows import Block

# The density in a valley, over that at the lower peak. Two equal Gaussians have these when they are
# 2.3, 2.9, 3.3 and 4.3 standard deviations apart.
_NO_VALLEY, _DIP, _DIP_BESIDE_SLICES, _SHALLOW_VALLEY = 0.95, 0.7, 0.5, 0.2
_CLOSE = 2.8  # In standard deviations. Farther out, a small group may lie on a large one's slope.
# Bhattacharyya's coefficient. A tight group within a broad one has no valley, but little overlap.
_LEAST_OVERLAP, _MUCH_OVERLAP = 0.05, 0.1
# In standard errors. The fit hides some of the last: among real groups, their spread is about 0.7.
_SIGNIFICANT, _SIGNIFICANT_RIPPLES = 3.0, 1.65
_ON_ONE_STEP = 0.9  # Of a component's rows.
_MOST_ROWS, _MOST_CELLS = 5_000, 1 << 22
_POINTS_ON_A_RIDGE = 33
# Rows are counted in windows at one mean, midway and at the other. The contrast is the depth.
_WINDOWS, _HALF_WIDTH, _DEPTH = np.array([0, 0.5, 1]), 1 / 6, np.array([0.5, -1, 0.5])


def with_groups(data: Dataset, result: Result, fewest: int) -> Result:
    """Return the result with each component's group, of which there are at least so many."""
    K = result.cell.n_components
    if max(fewest, 1) >= K:
        return replace(result, clusters=tuple(range(K)))
    rows = sample_for_groups(data.without(result.strays.places), K)
    return replace(result, clusters=tuple(groups_of(result.mixture, rows, fewest).tolist()))


def sample_for_groups(data: Dataset, K: int) -> Block:
    """Return enough rows to show valleys, weighted so that a weight of 1 is worth one row."""
    rows = data.sample(size := min(_MOST_ROWS, _MOST_CELLS // K))
    worth = data.unit * data.weighting.design_effect if data.fits_in(size) else 1
    return replace(rows, weights=rows.row_weights / worth)


def groups_of(mixture: Mixture, rows: Block, fewest: int = 1) -> Integers:
    """Return the group of each component. Known classes are never joined to each other."""
    K, joint = mixture.n_components, emissions_of(mixture).correlated
    if joint is None:  # Classes of answers have no shape to trace.
        return np.arange(K)
    landscape, groups = _Landscape(mixture, joint, rows), np.arange(K)
    is_known = np.array([own is not None for own in mixture.classes or (None,) * K])
    is_known[: int(rows.row_labels.max()) + 1] = True
    # Twice, since a link may hold only once one of its sides has turned out to trace a shape.
    for link in 2 * sorted(landscape.links, key=lambda own: -own.saddle):
        sides = groups == groups[link.a], groups == groups[link.b]
        if sides[0][link.b] or all(is_known[side].any() for side in sides):
            continue
        peak = min(landscape.peaks[side].max() for side in sides)
        dip = _DIP if np.sum(sides) == 2 else _DIP_BESIDE_SLICES
        if len(set(groups)) > fewest and landscape.is_one_shape(link, peak, dip):
            groups = np.where(sides[0] | sides[1], groups[[link.a, link.b]].min(), groups)
    groups = np.unique(groups, return_inverse=True)[1]
    is_joined = groups.max() + 1 < K
    return largest_first(groups, mixture.weights, int(is_known.sum())) if is_joined else groups


class _Link(NamedTuple):
    """The way between two components that overlap."""

    a: int
    b: int
    overlap: float
    distance: float  # Mahalanobis's, under the mean of their covariances.
    saddle: float  # The lowest log density on the ridgeline.
    observed: Floats  # Their rows in each of the windows, along Fisher's discriminant.
    expected: Floats

    @property
    def shows_a_valley(self) -> bool:
        """Whether the rows are significantly fewer midway than at either mean."""
        at_a, midway, at_b = self.observed
        lower = min(at_a, at_b)
        return bool(lower - midway > _SIGNIFICANT * math.sqrt(lower + midway))


@dataclass(frozen=True, eq=False)
class _Landscape:
    """The density over the correlated columns, on the scale where components are Gaussian."""

    mixture: Mixture
    joint: Correlated
    rows: Block

    @cached_property
    def links(self) -> list[_Link]:
        pairs = np.argwhere(np.triu(self._overlap) > _LEAST_OVERLAP)
        return [self._link(a, b, self._overlap[a, b]) for a, b in pairs]

    @cached_property
    def peaks(self) -> Floats:
        """The log density at each mean."""
        return self._gaussians.logpdf(self.joint.means)

    def is_one_shape(self, link: _Link, peak: float, dip: float) -> bool:
        """Return whether a link joins two groups, of which the lower has this peak."""
        ratio, overlaps = self._valley(link, peak), link.overlap > _MUCH_OVERLAP
        if ratio > _NO_VALLEY and overlaps and link.distance < _CLOSE:
            return True
        if overlaps and (self._is_step_of(link.a, link.b) or self._is_step_of(link.b, link.a)):
            return True
        return not link.shows_a_valley and (
            (ratio > _SHALLOW_VALLEY and self._has_ripples)
            or (ratio > dip and overlaps and self._is_skewed)
        )

    def _is_step_of(self, k: int, other: int) -> bool:
        """Return whether a component holds one value of a column, amid the other's rows.

        Between the values of a coarse scale there are no rows, so such a valley means nothing.
        """
        if self._overlap[k].argmax() != other or self._overlap_elsewhere[k, other] < _DIP:
            return False
        gamma = self._gamma[:, [k, other]].T * self.rows.row_weights
        own, others = gamma @ (self._points == self._points[gamma[0].argmax()])
        is_step = (own > _ON_ONE_STEP * gamma[0].sum()) & (others < gamma[1].sum() / 2)
        return bool(is_step.any())

    def _valley(self, link: _Link, peak: float) -> float:
        """Return the density at the saddle over that at a peak. Other columns may deepen it."""
        return math.exp(min(link.saddle - peak, 0)) * self._overlap_elsewhere[link.a, link.b]

    @cached_property
    def _has_ripples(self) -> bool:
        """Whether the model's shallow valleys are significantly deeper than the rows'."""
        shallow = [
            own
            for own in self.links
            if _SHALLOW_VALLEY < self._valley(own, self.peaks[[own.a, own.b]].min()) < _NO_VALLEY
        ]
        excess = sum(_DEPTH @ (own.expected - own.observed) for own in shallow)
        variance = sum(_DEPTH**2 @ own.expected for own in shallow)
        return bool(excess > _SIGNIFICANT_RIPPLES * math.sqrt(variance))

    @cached_property
    def _is_skewed(self) -> bool:
        """Whether the components' rows are skewed, by the scores E[(Δ² − d − 2) u] of each."""
        complete, scores = np.isfinite(self._points).all(axis=1), []
        Y, weights = self._points[complete], self.rows.row_weights[complete]
        for k, Sigma in enumerate(self._gaussians.covariances):
            u = np.linalg.solve(np.linalg.cholesky(Sigma), (Y - self.joint.means[k]).T)
            terms = self._gamma[complete, k] * (np.square(u).sum(axis=0) - len(u) - 2) * u
            scores += [*np.square(terms @ weights) / (np.square(terms) @ weights + 1e-300)]
        variance = 2 / (9 * len(scores))  # Of the cube root of χ² / df (Wilson and Hilferty).
        return bool(np.cbrt(np.mean(scores)) - 1 + variance > _SIGNIFICANT * math.sqrt(variance))

    def _link(self, a: int, b: int, overlap: float) -> _Link:
        mu, Sigma = self.joint.means[[a, b]], self._gaussians.covariances[[a, b]]
        saddle = self._gaussians.logpdf(_ridgeline(mu, Sigma)).min()
        axis = np.linalg.solve(Sigma.mean(axis=0), mu[1] - mu[0])
        squared_distance = float((mu[1] - mu[0]) @ axis) + 1e-12
        t = (self._points - mu[0]) @ axis / squared_distance  # 0 at one mean, 1 at the other.
        weights = self._gamma[:, [a, b]] * (self.rows.row_weights * np.isfinite(t))[:, None]
        observed = (np.abs(t - _WINDOWS[:, None]) < _HALF_WIDTH) @ weights.sum(axis=1)
        spreads = np.sqrt(Sigma @ axis @ axis + 1e-12) / squared_distance
        low, high = (
            (_WINDOWS[:, None] + side * _HALF_WIDTH - [0, 1]) / spreads for side in (-1, 1)
        )
        expected = (_normal_cdf(high) - _normal_cdf(low)) @ weights.sum(axis=0)
        return _Link(a, b, overlap, math.sqrt(squared_distance), saddle, observed, expected)

    def _responsibilities(self, rows: Block) -> Floats:
        scores = density_of(self.mixture).scores(rows.unweighted, "responsibilities")
        return np.nan_to_num(scores.responsibilities[:, : self.mixture.n_components])

    @cached_property
    def _gamma(self) -> Floats:
        return self._responsibilities(self.rows)

    @cached_property
    def _overlap(self) -> Floats:
        """(K, K): that of each two components, with 0 on the diagonal."""
        return _overlap(self._gamma, self.rows.row_weights) * (1 - np.eye(len(self.peaks)))

    @cached_property
    def _overlap_elsewhere(self) -> Floats:
        """(K, K): that of the components in the columns that are not correlated."""
        X = self.rows.X.copy()
        X[:, emissions_of(self.mixture).joint_columns] = np.nan
        return _overlap(self._responsibilities(Block(X)), self.rows.row_weights)

    @cached_property
    def _points(self) -> Floats:
        emissions = emissions_of(self.mixture)
        return emissions.in_logarithms(self.rows.X)[:, emissions.joint_columns]

    @cached_property
    def _gaussians(self) -> Mixture:
        weights = self.mixture.weights
        return Mixture(weights / weights.sum(), self.joint.means, self.joint.matrices.dense)


def _ridgeline(mu: Floats, Sigma: Floats) -> Floats:
    """x(α) = [(1 − α) Σ₀⁻¹ + α Σ₁⁻¹]⁻¹ [(1 − α) Σ₀⁻¹ μ₀ + α Σ₁⁻¹ μ₁], on which all modes lie."""
    L = np.linalg.cholesky(Sigma[0])
    ratios, U = np.linalg.eigh(np.linalg.solve(L, np.linalg.solve(L, Sigma[1]).T))
    alpha = np.linspace(0, 1, _POINTS_ON_A_RIDGE)[:, None]
    way = alpha / (alpha + (1 - alpha) * ratios) * (U.T @ np.linalg.solve(L, mu[1] - mu[0]))
    return mu[0] + way @ (L @ U).T


def _overlap(gamma: Floats, weights: Floats) -> Floats:
    """(K, K): Bhattacharyya's ∫ √(p_a p_b), which is Σ_n √(γ_na γ_nb) / √(N_a N_b)."""
    roots = np.sqrt(gamma * weights[:, None] / (weights @ gamma + 1e-300))
    return roots.T @ roots


def _normal_cdf(z: Floats) -> Floats:
    return np.vectorize(math.erfc)(-z / math.sqrt(2)) / 2  # SciPy is slow to load.
