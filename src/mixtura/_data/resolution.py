"""How finely the table is recorded. Every figure here scales with its column's unit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._kernel.block import Block

_DOUBLE, _SINGLE = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)
_MAD_TO_SD = 1.4826
# The spread given to a direction in which the whole table is flat, against its columns' own:
# far above rounding error, so that the likelihood stays smooth, and far below any real spread.
_FLAT = 1e-4


@dataclass(frozen=True, eq=False)
class Resolution:
    centre: Floats  # The medians.
    scale: Floats  # From the median absolute deviation, which a gross outlier cannot swamp.
    step: Floats  # Of the grid that a column is recorded on, or 0.
    finest: Floats  # The lowest variance that a column can show.
    flat_columns: Flags  # Those that show no more than that over the whole table.
    differences: Floats  # Between pairs of complete rows, in units of the scale.

    @staticmethod
    def of(sample: Block) -> "Resolution":
        weights = sample.row_weights
        columns = (_describe(x[~np.isnan(x)], weights[~np.isnan(x)]) for x in sample.X.T)
        centre, scale, step, finest, variance = map(np.array, zip(*columns, strict=True))
        differences = _differences(sample.X) / scale
        return Resolution(centre, scale, step, finest, variance < 2 * finest, differences)

    @property
    def rounding(self) -> Floats:
        """The variance h²/12 of a value within its cell of the grid."""
        return self.step**2 / 12

    def floor(self, diagonal: bool) -> Floats:
        return self.finest if diagonal else self._floor_with_dependence

    def n_flat(self, diagonal: bool) -> int:
        """The directions in which the whole table is at its floor, through no component's fault."""
        return int(self.flat_columns.sum()) if diagonal else self._n_flat_directions

    @cached_property
    def local_scale(self) -> Floats:
        """Nearer a cluster's spread than the table's, since it comes from the closest pairs."""
        apart = [np.abs(column[column != 0]) for column in self.differences.T]
        # A tenth of the differences within a Gaussian are below 0.18 standard deviations.
        return self.scale * [min(np.quantile(a, 0.1) / 0.18, 1) if len(a) else 1 for a in apart]

    @cached_property
    def _floor_with_dependence(self) -> Floats:
        """Raised for the columns that are exact linear functions of others."""
        D = self.differences
        if not len(D):
            return self.finest
        directions = D / np.abs(D).max(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh(directions.T @ directions / len(D))
        dependent = (axes[:, variances < (_FLAT / 10) ** 2] ** 2).sum(axis=1) > 1e-6
        if not dependent.any():
            return self.finest
        return np.maximum(self.finest, dependent * (_FLAT * self.local_scale) ** 2)

    @cached_property
    def _n_flat_directions(self) -> int:
        D = self.differences
        if not len(D):
            return self.n_flat(diagonal=True)
        D = D / np.maximum(np.abs(D).max(axis=1, keepdims=True) / 10, 1)
        units = np.maximum(np.sqrt(self._floor_with_dependence) / self.scale, 1e-10)
        variances = np.linalg.svd(D / units, compute_uv=False) ** 2 / (2 * len(D))
        return max(D.shape[1] - int((variances >= 2).sum()), self.n_flat(diagonal=True))


def _differences(X: Floats) -> Floats:
    """Between random pairs of complete rows.

    They lie in whatever plane the rows lie in, and pairs from one cluster show its local spread
    however far apart the clusters are.
    """
    complete, d = np.flatnonzero(~np.isnan(X).any(axis=1)), X.shape[1]
    if len(complete) < min(len(X), 2 * d + 2):
        return X[:0]  # Too few to tell dependence from chance.
    differences = np.diff(X[np.random.default_rng(0).permutation(complete)[: 512 + 2 * d]], axis=0)
    return differences[differences.any(axis=1)]


def _describe(values: Floats, weights: Floats) -> tuple[float, ...]:
    """One column's centre, scale, step, finest variance and variance."""
    centre = _median(values, weights)
    deviations = np.abs(values - centre)
    apart = deviations > 8 * _DOUBLE * abs(centre)
    if not apart.any():
        scale = abs(centre) or 1.0
        return centre, scale, 0.0, (_FLAT * scale) ** 2, 0.0
    shares = weights / weights.sum()
    variance = shares @ (values - shares @ values) ** 2
    if weights[apart].sum() <= weights.sum() / 2:  # Most rows share one value.
        deviations, weights = deviations[apart], weights[apart]
    scale = _MAD_TO_SD * _median(deviations, weights)
    magnitude = abs(centre) + scale
    step = _grid_step(values, 8 * _DOUBLE * magnitude)
    with np.errstate(over="ignore"):
        precision = _SINGLE if (values.astype(np.float32) == values).all() else _DOUBLE
    finest = step**2 / 12 if step else (precision * magnitude) ** 2
    return centre, scale, step, max(finest, 1e-300), variance


def _median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(running, running[-1] / 2 * (1 - 1e-12))]])


def _grid_step(values: Floats, noise: float) -> float:
    gaps = np.diff(np.sort(values))
    gaps = gaps[gaps > noise]
    if not len(gaps):
        return 0.0
    multiples = gaps / gaps.min()
    near = multiples[multiples < 1000]  # Further out, the error of the step itself would show.
    if 2 * len(near) > len(gaps) and (np.abs(near - np.rint(near)) < 0.02).all():
        return float(gaps.min())
    typical = float(np.median(gaps))  # A grid with a few values off it, such as a filled-in mean.
    on_grid = (np.abs(gaps / typical - 1) < 0.002).sum()
    return typical if on_grid >= max(3, len(gaps) / 2) else 0.0
