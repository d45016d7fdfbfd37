"""Groups of components: those that together trace one shape are one group.

Two components that overlap are joined if the density has no valley between them (Ray and Lindsay
2005). But slices of a flat or bent shape leave ripples in the fitted density, as deep as the valley
between real groups that overlap. So across a shallow valley they are joined only if they misfit
their rows, and the rows themselves show no valley there.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._data.dataset import Dataset
from mixtura._fit.result import Result
from mixtura._model.correlated import Correlated
from mixtura._model.mixture import Mixture, density_of, emissions_of
from mixtura._rows import Block

# The density in a valley, over that at the lower peak. Two equal Gaussians have the first when they
# are 2.4 standard deviations apart, and the second at 4.3.
_NO_VALLEY, _SHALLOW_VALLEY = 0.9, 0.2
_LEAST_OVERLAP = 0.1  # Bhattacharyya's coefficient, which those have at 4.3 too.
_SIGNIFICANT = 2.5  # In standard errors.
_MOST_ROWS, _MOST_CELLS = 5_000, 1 << 22
_POINTS_ON_A_RIDGE = 33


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
    for a, b, saddle in sorted(landscape.passes, key=lambda own: -own.saddle):
        sides = groups == groups[a], groups == groups[b]
        if groups[a] == groups[b] or all(is_known[side].any() for side in sides):
            continue
        ratio = math.exp(min(saddle - min(landscape.peaks[side].max() for side in sides), 0))
        ratio *= landscape.likeness_elsewhere[a, b]
        is_ripple = ratio > _SHALLOW_VALLEY and landscape.is_ripple(a, b)
        if (ratio > _NO_VALLEY or is_ripple) and len(set(groups)) > fewest:
            groups = np.where(sides[0] | sides[1], min(groups[a], groups[b]), groups)
    return np.unique(groups, return_inverse=True)[1]


class _Pass(NamedTuple):
    a: int
    b: int
    saddle: float  # The lowest log density on the ridgeline between the two components.


@dataclass(frozen=True, eq=False)
class _Landscape:
    """The density over the correlated columns, on the scale where components are Gaussian."""

    mixture: Mixture
    joint: Correlated
    rows: Block

    @cached_property
    def passes(self) -> list[_Pass]:
        """Those between components that overlap."""
        touching = np.triu(_overlap(self._gamma, self.rows.row_weights) > _LEAST_OVERLAP, 1)
        pairs = np.argwhere(touching).tolist()
        return [_Pass(a, b, float(self._height(self._ridgeline(a, b)).min())) for a, b in pairs]

    @cached_property
    def peaks(self) -> Floats:
        return self._height(self.joint.means)

    @cached_property
    def likeness_elsewhere(self) -> Floats:
        """(K, K): the overlap in the other columns, whose differences deepen a valley."""
        X = self.rows.X.copy()
        X[:, emissions_of(self.mixture).joint_columns] = np.nan
        return _overlap(self._responsibilities(Block(X)), self.rows.row_weights)

    def is_ripple(self, a: int, b: int) -> bool:
        """Return whether the valley between two components is only in the model."""
        return self._misfits(self._neighbourhood(a)) and not self._rows_show_a_valley(a, b)

    def _ridgeline(self, a: int, b: int) -> Floats:
        """x(α) = [(1 − α) Σ_a⁻¹ + α Σ_b⁻¹]⁻¹ [(1 − α) Σ_a⁻¹ μ_a + α Σ_b⁻¹ μ_b]"""
        mu, L = self.joint.means, np.linalg.cholesky(self._covariances[a])
        ratios, U = np.linalg.eigh(np.linalg.solve(L, np.linalg.solve(L, self._covariances[b]).T))
        alpha = np.linspace(0, 1, _POINTS_ON_A_RIDGE)[:, None]
        way = alpha / (alpha + (1 - alpha) * ratios) * (U.T @ np.linalg.solve(L, mu[b] - mu[a]))
        return mu[a] + way @ (L @ U).T

    def _neighbourhood(self, k: int) -> Flags:
        """Flag the components that a chain of overlaps connects to this one."""
        found = np.arange(self.mixture.n_components) == k
        for a, b, _ in self.passes * len(found):
            found[[a, b]] = found[a] | found[b]
        return found

    def _misfits(self, components: Flags) -> bool:
        """Return whether the rows are significantly skewed or flat within these components."""
        statistic, df = self._misfit[components].sum(), self._misfit[components].size
        root, variance = np.cbrt(statistic / df), 2 / (9 * df)  # Wilson and Hilferty's χ².
        return bool(root - 1 + variance > _SIGNIFICANT * math.sqrt(variance))

    @cached_property
    def _misfit(self) -> Floats:
        """(K, d + 1): squared scores for skewness and kurtosis, each χ² with one degree."""
        (Y, gamma, weights), found = self._complete, []
        for k, (mu, Sigma) in enumerate(zip(self.joint.means, self._covariances, strict=True)):
            u = np.linalg.solve(np.linalg.cholesky(Sigma), (Y - mu).T)
            d, r = len(u), np.square(u).sum(axis=0)
            terms = gamma[:, k] * np.vstack([(r - d - 2) * u, r**2 - (d + 2) * (2 * r - d)])
            found.append(np.square(terms @ weights) / (np.square(terms) @ weights + 1e-300))
        return np.array(found)

    def _rows_show_a_valley(self, a: int, b: int) -> bool:
        """Compare the rows midway between two means with those at either, on Fisher's axis."""
        (Y, gamma, weights), mu = self._complete, self.joint.means
        axis = np.linalg.solve(self._covariances[a] + self._covariances[b], mu[b] - mu[a])
        t = (Y - mu[a]) @ axis / ((mu[b] - mu[a]) @ axis + 1e-300)
        near = np.abs(t - np.array([[0], [0.5], [1]])) < 1 / 6
        at_a, midway, at_b = near @ (weights * (gamma[:, a] + gamma[:, b]))
        lower = min(at_a, at_b)
        return bool(lower - midway > _SIGNIFICANT * math.sqrt(lower + midway))

    def _height(self, Y: Floats) -> Floats:
        return self._gaussians.logpdf(Y)

    def _responsibilities(self, rows: Block) -> Floats:
        gamma = density_of(self.mixture).scores(rows.unweighted, "responsibilities")
        return np.nan_to_num(gamma.responsibilities[:, : self.mixture.n_components])

    @cached_property
    def _gamma(self) -> Floats:
        return self._responsibilities(self.rows)

    @cached_property
    def _complete(self) -> tuple[Floats, Floats, Floats]:
        """The rows with all their correlated columns, their responsibilities and their weights."""
        emissions = emissions_of(self.mixture)
        Y = emissions.in_logarithms(self.rows.X)[:, emissions.joint_columns]
        kept = np.isfinite(Y).all(axis=1)
        return Y[kept], self._gamma[kept], self.rows.row_weights[kept]

    @cached_property
    def _covariances(self) -> Floats:
        return self.joint.matrices.dense

    @cached_property
    def _gaussians(self) -> Mixture:
        weights = self.mixture.weights
        return Mixture(weights / weights.sum(), self.joint.means, self._covariances)


def _overlap(gamma: Floats, weights: Floats) -> Floats:
    """(K, K): Bhattacharyya's ∫ √(p_a p_b), which is Σ_n √(γ_na γ_nb) / √(N_a N_b)."""
    roots = np.sqrt(gamma * weights[:, None] / (weights @ gamma + 1e-300))
    return roots.T @ roots
