"""The box of the uniform component."""

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.dataset import Dataset
from mixtura._fit.specification import Specification
from mixtura._model.noise import Noise
from mixtura._rows import Block
from mixtura._search.policy import NOISE_SHARE

# A value is a gross outlier if it lies this many ranges beyond the range of its column, taken
# without a few values at each end. It would widen the box until no stray row is likely under it.
_FAR, _MOST_TRIMMED, _ROWS_PER_TRIMMED = 2.0, 10, 50


def noise_box(specification: Specification, data: Dataset, finest: Floats) -> Noise | None:
    """Return the bounding box. A given density scales its Gaussian sides about their middles."""
    if not (noise := specification.noise):
        return None
    if isinstance(noise, Noise):
        return noise
    low, high = _without_gross_outliers(data)
    gaussian = np.isin(range(data.n_columns), specification.gaussian_columns(data.n_columns))
    high += (high == low) & ~gaussian
    widths = np.maximum(high - low, np.sqrt(2 * np.pi * finest) * (high == low))
    if noise is not True:
        if not gaussian.any():
            raise ValueError(
                "A number as noise is its density over the Gaussian and lognormal columns, of "
                "which there are none; use noise=True."
            )
        excess = np.log(noise) + np.log(widths[gaussian]).sum()
        widths[gaussian] *= np.exp(-excess / gaussian.sum())
    margin = (widths - (high - low)) / 2
    return Noise(NOISE_SHARE, low - margin, high + margin)


def _without_gross_outliers(data: Dataset) -> Floats:
    box, n_trimmed = (
        data.extremes.copy(),
        min(data.n_weighted // _ROWS_PER_TRIMMED + 1, _MOST_TRIMMED),
    )
    for j, ends in enumerate(zip(*data.source.map(_ends), strict=True)):
        values = np.unique(np.concatenate(ends))
        if len(values) > 2 * n_trimmed + 4:
            low, high = values[n_trimmed], values[-1 - n_trimmed]
            near = values[np.abs(values - (low + high) / 2) <= (_FAR + 0.5) * (high - low)]
            box[:, j] = near[0], near[-1]
    return box


def _ends(block: Block) -> list[Floats]:
    """The lowest and the highest distinct values of each column."""
    counted, n = block.row_weights > 0, _MOST_TRIMMED + 3
    columns = (np.unique(column[counted & ~np.isnan(column)]) for column in block.X.T)
    return [np.append(values[:n], values[-n:]).astype(np.float64) for values in columns]
