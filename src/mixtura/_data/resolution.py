"""How finely tables are recorded. Every figure here scales with its column's unit.

Arrays are (T, d), over a stack of T tables. They come from the distinct rows, without weights.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._rows import Block

_DOUBLE, _SINGLE = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)
# The spread given to a direction in which the whole table is flat, against its columns' own:
# far above rounding error, so that the likelihood stays smooth, and far below any real spread.
_FLAT = 1e-4
_ENOUGH_COMPLETE = 10  # Times the rows that determine a covariance.
_MOST_ROWS, _MOST_CELLS = 2048, 1 << 17  # That are looked at.
_LEVELS = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])


@dataclass(frozen=True, eq=False)
class Resolution:
    X: Floats  # (T, d, n): the rows that were looked at, with NaN in those that only pad.
    ordered: Floats  # The same, with each column sorted.
    centre: Floats  # The medians.
    scale: Floats  # From quantiles, which a gross outlier cannot swamp.
    step: Floats  # Of the even grid that a column is recorded on, or 0.
    finest: Floats  # The lowest variance that a column can show.
    _subsets: dict[tuple[int, ...], "Resolution"] = field(default_factory=dict, init=False)

    @staticmethod
    @np.errstate(all="ignore")
    def of(rows: Block) -> "Resolution":
        X = _columns(rows)
        ordered = np.sort(X)
        lowest, p5, p25, centre, p75, p95, highest = _quantiles(ordered, _LEVELS)
        noise = 8 * _DOUBLE * np.abs(centre)
        # Either is σ for a Gaussian. Where most rows share one value, only the second is not tiny.
        scale = np.maximum((p75 - p25) / 1.35, (p95 - p5) / 3.29)
        constant = ~(highest - lowest > noise)
        if not (scale > noise).all():
            centre = np.nan_to_num(centre)
            scale = np.where(scale > noise, scale, (highest - lowest) / 4)
            scale = np.where(constant, np.abs(centre) + (centre == 0), scale)

        magnitude = np.abs(centre) + scale
        step = _grid_step(ordered, 8 * _DOUBLE * magnitude)
        is_double = (np.abs(ordered.astype(np.float32) - ordered) > 0).any(axis=2)
        least = np.where(
            step > 0, step / 12**0.5, np.where(is_double, _DOUBLE, _SINGLE) * magnitude
        )
        finest = np.maximum(np.square(np.where(constant, _FLAT * scale, least)), 1e-300)
        return Resolution(X, ordered, centre, scale, step, finest)

    def restricted(self, columns: tuple[int, ...]) -> "Resolution":
        if columns == tuple(range(self.X.shape[1])):
            return self
        if columns not in self._subsets:
            arrays = self.X, self.ordered, self.centre, self.scale, self.step, self.finest
            self._subsets[columns] = Resolution(*(array[:, columns] for array in arrays))
        return self._subsets[columns]

    @cached_property
    def flat_columns(self) -> Flags:
        """Those that show little more than their finest variance over the whole table."""
        return _mean(np.square(self.X - _mean(self.X)[..., None])) < 2 * self.finest

    @cached_property
    def local_scale(self) -> Floats:
        """Nearer a cluster's spread than the table's, since it comes from the closest pairs."""
        apart = np.abs(self._differences(np.zeros_like(self.X[:, 0], bool)))
        (tenth,) = _quantiles(np.sort(np.where(apart > 0, apart, np.nan)), np.array([0.1]))
        # A tenth of the differences within a Gaussian are below 0.18 standard deviations.
        return self.scale * np.fmin(tenth / 0.18, 1)

    @cached_property
    def finest_jointly(self) -> Floats:
        """`finest`, raised for the columns that are exact linear functions of others.

        It is raised for all where gaps leave few complete rows, since a plane through those then
        has a likelihood without bound, however many rows are incomplete.
        """
        (D, n_pairs), missing = self._complete_differences, np.isnan(self.X)
        directions = D / np.maximum(np.abs(D).max(axis=1, keepdims=True), 1e-300)
        variances, axes = np.linalg.eigh(directions @ directions.mT)
        flat = variances < (_FLAT / 10) ** 2 * n_pairs[:, None]
        has_gaps = np.any(missing.any(axis=1) & ~missing.all(axis=1), axis=1)
        scarce = has_gaps & (n_pairs < _ENOUGH_COMPLETE * (D.shape[1] + 1))
        dependent = ((axes**2 * flat[:, None]).sum(axis=2) > 1e-6) | scarce[:, None]
        if not dependent.any():
            return self.finest
        return np.maximum(self.finest, dependent * (_FLAT * self.local_scale) ** 2)

    @cached_property
    def n_flat_directions(self) -> Integers:
        """(T,): those in which the whole table is at its floor, through no component's fault."""
        (D, n_pairs), n_columns = self._complete_differences, self.flat_columns.sum(axis=1)
        D = D / np.maximum(np.abs(D).max(axis=1, keepdims=True) / 10, 1)
        units = np.maximum(np.sqrt(self.finest_jointly) / self.scale, 1e-10)
        squares = np.linalg.svd(D / units[..., None], compute_uv=False) ** 2
        n_flat = D.shape[1] - (squares >= 4 * n_pairs[:, None]).sum(axis=1)
        return np.where(n_pairs > 0, np.maximum(n_flat, n_columns), n_columns)

    @cached_property
    def _complete_differences(self) -> tuple[Floats, Integers]:
        """Between pairs of complete rows, with zeros beyond the (T,) numbers of such pairs.

        They lie in whatever plane the rows lie in, and pairs from one cluster show its local spread
        however far apart the clusters are.
        """
        missing, d = np.isnan(self.X), self.X.shape[1]
        incomplete = missing.max(axis=1)
        D = self._differences(incomplete)
        if not incomplete.any():
            return D, np.full(len(D), D.shape[2] * (self.X.shape[2] > 1))
        # Too few complete rows cannot tell dependence from chance.
        enough = (~incomplete).sum(axis=1) >= np.minimum(
            (~missing.all(axis=1)).sum(axis=1), 2 * d + 2
        )
        usable = ~np.isnan(D).any(axis=1) & enough[:, None]
        return np.where(usable[:, None], D, 0), usable.sum(axis=1)

    def _differences(self, last: Flags) -> Floats:
        """Between neighbours in a fixed, scrambled order of the rows, in units of the scale."""
        T, d, n = self.X.shape
        keys = (
            np.square(np.arange(n)) * 0.6180339887498949 % 1 + last + np.isnan(self.X).all(axis=1)
        )
        order = np.argsort(keys)[:, : 512 + 2 * d].repeat(1 + (n == 1), axis=1)
        rows = self.X[np.arange(T)[:, None], :, order].mT
        return (rows[..., 1:] - rows[..., :-1]) / self.scale[..., None]


def _columns(rows: Block) -> Floats:
    n, d = rows.X.shape[1:]
    most = max(min(_MOST_ROWS, _MOST_CELLS // d), 256) + (2 * d if d <= 512 else 0)
    if n > most and rows.n_tables == 1 and not rows.has_gaps:
        rows = rows[np.linspace(0, n - 1, most).astype(int)]
    X = np.array(rows.X.mT, np.float64, order="C")
    return X if rows.weights is None else np.where(rows.weights[:, None] > 0, X, np.nan)


def _quantiles(ordered: Floats, levels: Floats) -> Floats:
    """(levels, T, d), of sorted columns that end in their NaN."""
    T, d, n = ordered.shape
    last = np.maximum(n - 1 - np.isnan(ordered).sum(axis=2), 0)
    places = (levels[:, None, None] * last + 0.5).astype(int)
    return ordered[np.arange(T)[:, None], np.arange(d), places]


def _mean(X: Floats) -> Floats:
    observed = ~np.isnan(X)
    return X.sum(axis=2, where=observed) / np.maximum(observed.sum(axis=2), 1)


def _grid_step(ordered: Floats, noise: Floats) -> Floats:
    gaps = ordered[..., 1:] - ordered[..., :-1]
    apart = gaps > noise[..., None]
    n_gaps, smallest = apart.sum(axis=2), gaps.min(axis=2, where=apart, initial=np.inf)
    multiples = gaps / smallest[..., None]
    near = apart & (multiples < 1000)  # Further out, the error of the step itself would show.
    off = (near & (np.abs(multiples - np.rint(multiples)) >= 0.02)).any(axis=2)
    step = np.where(~off & (2 * near.sum(axis=2) > n_gaps), smallest, 0)
    if not (off & (gaps <= noise[..., None]).any(axis=2)).any():
        return step

    # A grid with a few values off it, such as a filled-in mean.
    (typical,) = _quantiles(np.sort(np.where(apart, gaps, np.nan)), np.array([0.5]))
    n_typical = (np.abs(gaps / typical[..., None] - 1) < 0.002).sum(axis=2)
    return np.where((step == 0) & (n_typical >= np.maximum(3, n_gaps / 2)), typical, step)
